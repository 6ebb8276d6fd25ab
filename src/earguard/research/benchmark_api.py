"""`earguard.benchmark`: the command `earguard bench` as a function, with Python objects in its config."""

import os
from pathlib import Path
from typing import Any

from earguard.attacks.spec import AttackLike
from earguard.bench import DEFAULT_CONFIG_PATH
from earguard.bench.clips import clear_clip_set_cache
from earguard.bench.config import BenchmarkConfig, read_settings
from earguard.bench.context import RunContext
from earguard.bench.result_cache import ResultCache
from earguard.bench.run import evaluate_config
from earguard.detectors.spec import DefenseLike
from earguard.errors import UsageError
from earguard.recognizers.resolution import RecognizerLike
from earguard.research.arguments import create_worker_config
from earguard.research.benchmark_report import BenchmarkReport
from earguard.research.benchmark_settings import (
    ClipSets,
    Entries,
    convert_path,
    create_attack_sections,
    create_clip_sets,
    create_defense_sections,
    create_recognizer_sections,
)
from earguard.research.progress import show_progress

_PARAMETERS_BY_KEY = {"recognizers": "asr", "defences": "defenses"}


def benchmark(
    config: str | os.PathLike[str] | None = None,
    *,
    asr: Entries[RecognizerLike] | None = None,
    attacks: Entries[AttackLike] | None = None,
    defenses: Entries[DefenseLike] | None = None,
    clips: ClipSets | None = None,
    calibration_clips: ClipSets | None = None,
    training_clips: ClipSets | None = None,
    cache: str | os.PathLike[str] = "runs/cache",
    device: str | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> BenchmarkReport:
    """Evaluate defenses against attacks. Only the results that are not in the cache are computed.

    Each of `asr`, `attacks` and `defenses` is one entry, a list of entries, or a dictionary of entries by name. An
    entry is a name, a class, an instance or a function; or a dictionary with the keys of its TOML section, such as
    `{"with": "cw", "goal": "word", "against": my_defense}` or `{"use": "witness", "profile": "shipped"}`.

    Args:
        config: A TOML file. `attacks` and `defenses` are added to its own, and the other arguments override it.
            Without a file, an omitted argument has its value in the small built-in benchmark.
        asr: The recognizers.
        attacks: The attacks.
        defenses: The detectors and purifiers.
        clips: The benign test clips, which are also the carriers: a file, directory or manifest with an optional
            slice, or a dictionary of those by condition. If any clips are given, no built-in ones are used.
        calibration_clips: The benign clips on which profiles are fitted.
        training_clips: The benign clips for trainable detectors.
        cache: The directory of the result cache, which `earguard bench` can share.
        device: A PyTorch device name. The default is CUDA if available.
        jobs: The number of local worker processes. By default the benchmark runs in this process.
        ray: The address of a running Ray cluster, such as `ray://HOST:10001`. The audio is sent to its nodes.
        progress: Whether to show a progress bar on standard error.
        **settings: Other top-level keys of a config, such as `data`, `rate`, `seed` and `tries`.

    Raises:
        EarguardError: An argument is invalid, or a clip or a model cannot be loaded.
    """
    for key, parameter_name in _PARAMETERS_BY_KEY.items():
        if key in settings:
            raise UsageError(f"{key}= is not a parameter of benchmark; pass {parameter_name}=")
    clips_by_split = {"test": clips, "calibrate": calibration_clips, "train": training_clips}
    clip_sets = {split: create_clip_sets(sets) for split, sets in clips_by_split.items() if sets is not None}
    if config is None:
        # Only the directory of this path is used, as the base of relative paths.
        config_path = Path.cwd() / DEFAULT_CONFIG_PATH.name
        merged_settings = _read_default_settings(includes_clips=not clip_sets and "data" not in settings)
    else:
        config_path = Path(config)
        merged_settings = read_settings(config_path)

    merged_settings |= {key: convert_path(value) for key, value in settings.items()}
    merged_settings["clips"] = merged_settings.get("clips", {}) | clip_sets
    if asr is not None:
        merged_settings["recognizers"] = create_recognizer_sections(asr)
    if defenses is not None:
        inherited_defenses = {} if config is None else merged_settings.get("defences", {})
        merged_settings["defences"] = inherited_defenses | create_defense_sections(defenses)
    if attacks is not None:
        inherited_attacks = {} if config is None else merged_settings.get("attacks", {})
        new_attacks = create_attack_sections(attacks, merged_settings.get("defences", {}))
        merged_settings["attacks"] = inherited_attacks | new_attacks
    benchmark_config = BenchmarkConfig.from_settings(merged_settings, "invalid benchmark")

    # The files may have changed since an earlier call in this process.
    clear_clip_set_cache()
    with show_progress(is_enabled=progress) as on_progress:
        context = RunContext(ResultCache(Path(cache).absolute()), create_worker_config(jobs, ray), device, on_progress)
        return BenchmarkReport(evaluate_config(benchmark_config, config_path, context))


def _read_default_settings(*, includes_clips: bool) -> dict[str, Any]:
    """Return the built-in benchmark. Its `rate` suits only its own few calibration clips."""
    settings = read_settings(DEFAULT_CONFIG_PATH)
    if includes_clips:
        return settings | {"data": os.fspath(DEFAULT_CONFIG_PATH.parent)}
    return {key: settings[key] for key in ("recognizers", "attacks", "defences")}
