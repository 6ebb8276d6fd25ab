"""The `earguard download` command."""

from earguard.cli import options
from earguard.cli.output import print_notice
from earguard.detectors import DEFAULT_DETECTOR
from earguard.recognizers import DEFAULT_ASR


def download_models(
    asr: options.Asr = DEFAULT_ASR,
    detector: options.Detector = DEFAULT_DETECTOR,
    language: options.Language = None,
    device: options.Device = None,
) -> None:
    """Download the models that these options need, and load them as a test.

    Afterward, `check`, `calibrate` and `serve` need no network for them. An interrupted download can be repeated.
    """
    from earguard.guard.guard import Guard

    Guard(asr, detector=detector, language=language, device=device).get_pipeline().preload_models()
    print_notice("The models are ready.")
