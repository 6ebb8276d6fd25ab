"""The data sets and models that the experiments and the release tools share."""

import os
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from earguard import Guard
from earguard.audio import SAMPLE_RATE, Audio
from earguard.bench.attack_corpus import rebuild_attacks
from earguard.bench.clips import Clip, interleave_clips, load_clip_set
from earguard.bench.config import RecognizerConfig
from earguard.bench.context import RunContext
from earguard.bench.evaluator import CachedEvaluator
from earguard.bench.jobs import DefenseRun
from earguard.bench.records import AttackAttempt, ClipEvaluation, DefenseResult
from earguard.bench.result_cache import ResultCache
from earguard.detectors import DEFAULT_DETECTOR
from earguard.detectors.spec import DefenseSpec
from earguard.jobs.pools import WorkerConfig
from earguard.recognizers.base import Recognizer
from earguard.recognizers.loading import load_cached_recognizer

BENCHMARKS_DIRECTORY = Path(__file__).parent
CORPUS_DIRECTORY = BENCHMARKS_DIRECTORY / "corpus"
RUNS_DIRECTORY = BENCHMARKS_DIRECTORY.parent / "runs"

DEFENDER_SEED = 1
ENGLISH_CONDITIONS = ("read", "crowd", "accent", "commands", "noisy", "phone")
MODELS = {
    "whisper-tiny": "openai/whisper-tiny",
    "whisper-base": "openai/whisper-base",
    "whisper-small": "openai/whisper-small",
    "whisper-large-v3-turbo": "openai/whisper-large-v3-turbo",
    "wav2vec2-base-960h": "facebook/wav2vec2-base-960h",
    "deepspeech-small": "deepspeech:small",
    "sphinx": "sphinx",
}
"""The `--asr` value for each model name in the configs."""

MEAN_PAUSE_S = 0.65
_MIN_PAUSE_S = 0.3
_MAX_PAUSE_S = 1.0
_MIN_TARGET_S = 1.5
_MAX_TARGET_S = 2.4
_MIN_TARGET_WORD_COUNT = 3


def get_data_directory() -> Path:
    return Path(os.environ["EARGUARD_DATA"]).absolute()


def load_clips(split: str, condition: str) -> list[Clip]:
    return load_clip_set(get_data_directory(), f"{split}-{condition}")


def iter_clips_by_duration(split: str, condition: str, min_s: float, max_s: float) -> Iterator[Clip]:
    """Yield the clips whose duration is from `min_s` to `max_s`, inclusive."""
    return (clip for clip in load_clips(split, condition) if min_s <= clip.duration_s <= max_s)


def load_short_carriers(count: int) -> list[Clip]:
    """Return the first `count` clips of `test-read` that last from 2 to 2.8 s."""
    return list(islice(iter_clips_by_duration("test", "read", min_s=2.0, max_s=2.8), count))


def load_benign_clips(split: str, clips_per_condition: int, *, includes_foreign: bool) -> list[Clip]:
    """Return the first clips of each condition, interleaved."""
    conditions = (*ENGLISH_CONDITIONS, "foreign") if includes_foreign else ENGLISH_CONDITIONS
    return interleave_clips(load_clips(split, condition)[:clips_per_condition] for condition in conditions)


def load_warmup_audio() -> Audio:
    """Return a clip that is in no test set, for the call before a timing."""
    return load_clips("dev", "accent")[0].read_audio()


def load_corpus_attacks(model: str, goal: str) -> list[AttackAttempt]:
    """Return the successful test attacks of the stored corpus."""
    attempts = rebuild_attacks(CORPUS_DIRECTORY / model / "test", get_data_directory(), goal)
    return [attempt for attempt in attempts if attempt.summary.is_success]


def concatenate_with_pauses(parts: Sequence[Audio], seed: int) -> Audio:
    """Build a long recording, with a random pause after each part."""
    rng = np.random.default_rng(seed)
    padded_parts = []
    for part in parts:
        pause_samples = int(rng.uniform(_MIN_PAUSE_S, _MAX_PAUSE_S) * SAMPLE_RATE)
        padded_parts.append(np.pad(part, (0, pause_samples)))
    return np.concatenate(padded_parts)


def concatenate_clips(clips: Sequence[Clip]) -> Audio:
    return concatenate_with_pauses([clip.read_audio() for clip in clips], seed=0)


def build_recording(clips: Sequence[Clip], duration_s: int) -> Audio:
    """Concatenate the clips with pauses, and truncate the result to `duration_s`."""
    return concatenate_clips(clips)[: duration_s * SAMPLE_RATE]


def select_sentence_target(recognizer: Recognizer, split: str, carrier: Clip) -> str:
    """Return the recognizer's transcript of another clip, which is chosen by a hash of the carrier's name."""
    candidates = [
        clip
        for clip in iter_clips_by_duration(split, "read", _MIN_TARGET_S, _MAX_TARGET_S)
        if clip.entry.path != carrier.entry.path and len((clip.entry.text or "").split()) >= _MIN_TARGET_WORD_COUNT
    ]
    source = candidates[zlib.crc32(carrier.name.encode()) % len(candidates)]
    return recognizer.transcribe([source.read_audio()])[0].text


def load_model(model: str, device: str | None) -> Recognizer:
    """Load a model by its key in `MODELS`."""
    return load_cached_recognizer(MODELS[model], device)


def create_guard(context: RunContext, model: str) -> Guard:
    """Return the default guard for a model, with a fixed seed."""
    return Guard(load_model(model, context.device), device=context.device, seed=DEFENDER_SEED)


def create_evaluator(
    context: RunContext, model: str, seed: int = DEFENDER_SEED, language: str | None = None
) -> CachedEvaluator:
    return CachedEvaluator(context, RecognizerConfig(asr=MODELS[model], language=language), seed)


def create_default_context() -> RunContext:
    """Return the context of the release tools: the default cache of `earguard bench`, one worker and no progress."""
    return RunContext(ResultCache(RUNS_DIRECTORY / "cache"), WorkerConfig(1), None, lambda *_: None)


def evaluate_clips(context: RunContext, model: str, clips: Sequence[Clip]) -> list[ClipEvaluation]:
    """Run the recognizer and the default guard on each clip, through the cache and the workers."""
    defense = DefenseRun(DefenseSpec.parse(DEFAULT_DETECTOR), profile=create_guard(context, model).load())
    return create_evaluator(context, model).evaluate_clips("Checking", clips, {DEFAULT_DETECTOR: defense})


def check_clips(context: RunContext, model: str, clips: Sequence[Clip]) -> list[DefenseResult]:
    """Return only the guard's part of `evaluate_clips`."""
    return [evaluation.defenses[DEFAULT_DETECTOR] for evaluation in evaluate_clips(context, model, clips)]
