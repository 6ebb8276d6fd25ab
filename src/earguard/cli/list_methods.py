"""The `earguard list` command."""

from typer import echo

from earguard.attacks import ATTACKS
from earguard.detectors import DETECTORS
from earguard.purifiers import PURIFIERS
from earguard.recognizers import ENGINES


def list_methods() -> None:
    """List the available methods, engines and built-in profiles."""
    from earguard.calibration.builtin_profiles import load_builtin_profiles

    echo(f"Detectors (--detector): {', '.join(DETECTORS.list_names())}")
    echo(f"Purifiers (--with, or --detector): {', '.join(PURIFIERS.list_names())}")
    echo(f"Attacks (--with): {', '.join(ATTACKS.list_names())}")
    echo(f"Recognizers (--asr): any Whisper or CTC model, or ENGINE:MODEL with {', '.join(ENGINES.list_names())}")
    echo("Built-in profiles:")
    for profile in load_builtin_profiles():
        echo(f"  {profile.subject.asr:<30}{profile.subject.detector:<26}{len(profile.scores)} clips")
