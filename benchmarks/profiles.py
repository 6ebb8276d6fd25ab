"""Fit the built-in profiles on the dev clips.

Usage: python -m benchmarks.profiles [MODEL[/DETECTOR]...]

The profile for `kaldi` requires the directory of vosk-model-small-en-us-0.15 in EARGUARD_KALDI_MODEL.
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.data import (
    BENCHMARKS_DIRECTORY,
    create_default_context,
    create_evaluator,
    get_data_directory,
    load_benign_clips,
    load_clips,
)
from earguard import Guard, calibrate
from earguard.audio import SAMPLE_RATE
from earguard.bench.clips import Clip, load_clip_set
from earguard.bench.config import BenchmarkConfig
from earguard.bench.context import RunContext
from earguard.bench.jobs import DefenseRun
from earguard.calibration import DEFAULT_FALSE_POSITIVE_RATE
from earguard.calibration.builtin_profiles import PROFILE_DIRECTORY
from earguard.calibration.fitting import fit_profile
from earguard.calibration.profile import Profile
from earguard.detectors.spec import DefenseSpec

_WITNESS_DETECTOR = "witness"
_WITNESS_MARGIN = 2.0
# Most transcripts of these models really have a wrong word.
_WEAK_MODELS = ("deepspeech-small",)
# A slow model is calibrated on fewer clips.
_WITNESS_CLIPS_PER_CONDITION = {
    "whisper-base": 90,
    "wav2vec2-base-960h": 90,
    "whisper-tiny": 70,
    "whisper-small": 16,
    "deepspeech-small": 70,
}

# The model name of the profile for `check --transcript`.
_EXTERNAL_TRANSCRIPT_MODEL = "transcript"
# At 0.01, one in seven sentence attacks passes as clean.
_EXTERNAL_TRANSCRIPT_FALSE_POSITIVE_RATE = 0.02

# These engines' wrong words would be contradicted in a third of the clips, so their word threshold is fitted.
_WEAK_ENGINES = ("sphinx", "kaldi")
_WEAK_ENGINE_CLIPS_PER_CONDITION = 9
_WEAK_ENGINE_FALSE_POSITIVE_RATE = 0.02
_KALDI_MODEL_VARIABLE = "EARGUARD_KALDI_MODEL"
_KALDI_MODEL_NAME = "kaldi:vosk-model-small-en-us-0.15"

_BASELINE_MODELS = ("whisper-base", "wav2vec2-base-960h", "deepspeech-small")
_BASELINE_DETECTORS = (
    "window",
    "window:by=wer",
    "window:scale=0.5",
    "window:by=wer,scale=0.5",
    "decoy",
    "temporal",
    "waveguard",
    "ensemble",
    "rsd-gan",
)


@dataclass(frozen=True)
class CalibrationPlan:
    """The data and the parameters of one built-in profile."""

    clips_by_model: dict[str, list[Clip]]
    """The clips that each recognizer transcribes."""
    seed: int
    false_positive_rate: float = DEFAULT_FALSE_POSITIVE_RATE
    margin: float = 1
    external_transcript: bool = False
    word_threshold: float | None = None
    """Not fitted: the parameters of the contrastive test were tuned so that 0 suits an accurate engine."""


def iter_builtin_profiles() -> Iterator[tuple[str, str]]:
    """Yield the model and the detector of each built-in profile."""
    for model in (*_WITNESS_CLIPS_PER_CONDITION, _EXTERNAL_TRANSCRIPT_MODEL):
        yield model, _WITNESS_DETECTOR
    yield "sphinx", "window"
    for engine in _WEAK_ENGINES:
        yield engine, _WITNESS_DETECTOR
    for model in _BASELINE_MODELS:
        for detector in _BASELINE_DETECTORS:
            yield model, detector


def format_profile_filename(model: str, detector: str) -> str:
    return f"{re.sub('[:=,]', '-', detector)}-{model}.json"


def create_calibration_plan(model: str, detector: str) -> CalibrationPlan:
    if model == _EXTERNAL_TRANSCRIPT_MODEL:
        clips_by_model = {
            "sphinx": load_clips("dev", "read")[:100],
            "whisper-tiny": load_benign_clips("dev", 30, includes_foreign=False),
        }
        rate = _EXTERNAL_TRANSCRIPT_FALSE_POSITIVE_RATE
        return CalibrationPlan(
            clips_by_model, seed=0, false_positive_rate=rate, external_transcript=True, word_threshold=0.0
        )

    is_multilingual = model.startswith("whisper")
    if detector == _WITNESS_DETECTOR:
        clips = load_benign_clips("dev", _WITNESS_CLIPS_PER_CONDITION[model], includes_foreign=is_multilingual)
        word_threshold = None if model in _WEAK_MODELS else 0.0
        return CalibrationPlan({model: clips}, seed=0, margin=_WITNESS_MARGIN, word_threshold=word_threshold)

    # A baseline uses the calibration clips of the benchmark that reports it.
    config = BenchmarkConfig.load(BENCHMARKS_DIRECTORY / ("sphinx.toml" if model == "sphinx" else "detectors.toml"))
    clips = []
    for condition, set_name in config.clip_sets["calibrate"].items():
        if is_multilingual or condition != "foreign":
            clips += load_clip_set(get_data_directory(), set_name)
    return CalibrationPlan({model: clips}, seed=config.seed)


def fit_builtin_profile(context: RunContext, detector: str, plan: CalibrationPlan) -> Profile:
    defenses = {detector: DefenseRun(DefenseSpec.parse(detector), plan.external_transcript)}
    samples = []
    for model, clips in plan.clips_by_model.items():
        # External transcripts are English, so Whisper must not mistake an accent for another language.
        language = "en" if plan.external_transcript and model.startswith("whisper") else None
        evaluator = create_evaluator(context, model, plan.seed, language)
        samples += evaluator.collect_calibration_samples(clips, defenses)[detector]
    # Only a profile for external transcripts has several models, and its key depends on none of them.
    profile_key = evaluator.load_defenses(defenses)[detector]
    profile = fit_profile(profile_key, samples, plan.false_positive_rate)
    return profile.model_copy(update={"margin": plan.margin, "word_threshold": plan.word_threshold})


def fit_weak_engine_profile(engine: str) -> Profile:
    """Fit the word threshold too, as `earguard calibrate` does."""
    model_directory = os.environ[_KALDI_MODEL_VARIABLE] if engine == "kaldi" else None
    guard = Guard(engine if model_directory is None else f"{engine}:{model_directory}", seed=0)
    clips = load_benign_clips("dev", _WEAK_ENGINE_CLIPS_PER_CONDITION, includes_foreign=False)
    audio = [clip.read_audio() for clip in clips]
    profile = calibrate(guard, audio, rate=_WEAK_ENGINE_FALSE_POSITIVE_RATE, sample_rate=SAMPLE_RATE)
    if model_directory is None:
        return profile
    return profile.model_copy(update={"subject": profile.subject.model_copy(update={"asr": _KALDI_MODEL_NAME})})


def main() -> None:
    selectors = set(sys.argv[1:])
    context = create_default_context()
    for model, detector in iter_builtin_profiles():
        if selectors and selectors.isdisjoint({model, f"{model}/{detector}"}):
            continue
        if model in _WEAK_ENGINES and detector == _WITNESS_DETECTOR:
            profile = fit_weak_engine_profile(model)
        else:
            profile = fit_builtin_profile(context, detector, create_calibration_plan(model, detector))
        profile.save(PROFILE_DIRECTORY / format_profile_filename(model, detector))
        print(model, detector, f"{len(profile.scores)} clips; highest scores:", profile.scores[-5:], flush=True)


if __name__ == "__main__":
    main()
