"""Attempts to bypass the guard without evading its scoring models: the tables of steering.toml.

Where a bypass requires another component to be evaded, a stub gives the attacker that outcome unconditionally.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import (
    DEFENDER_SEED,
    MODELS,
    check_clips,
    create_evaluator,
    create_guard,
    iter_clips_by_duration,
    load_benign_clips,
    load_clips,
    load_corpus_attacks,
    load_model,
)
from earguard import Guard, Result
from earguard.attacks import ATTACKS
from earguard.attacks.adaptive.defended_model import DefendedModel, TargetDefense, is_evasion_success
from earguard.attacks.base import Budget
from earguard.attacks.harness import run_attack
from earguard.attacks.job import AttackJob
from earguard.audio import MAX_SEGMENT_SAMPLES, SAMPLE_RATE, Audio
from earguard.audio.vad import VoiceActivityDetector
from earguard.bench.attack_generation import CarrierRequest, generate_attacks
from earguard.bench.clips import Clip
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_proportion
from earguard.bench.records import Decision
from earguard.detectors import DEFAULT_DETECTOR
from earguard.detectors.witness.detector import WitnessDetector
from earguard.detectors.witness.models import load_auxiliary_models
from earguard.dsp.levels import compute_rms
from earguard.errors import UsageError
from earguard.guard.pipeline import DetectionPipeline
from earguard.recognizers.base import (
    ModelFamily,
    Recognizer,
    ScoredHypothesis,
    Transcript,
    WhisperEncoding,
    WhisperScorer,
)
from earguard.recognizers.capabilities import RecognizerWrapper, get_capabilities
from earguard.report.tables import Cell
from earguard.text.normalize import normalize_text

_COLUMNS = ("Attempt", "Target in `text`", "Verdicts")
_CLIP_COUNT = 8
_LEADING_CLIP_COUNT = 14
_LATIN = "la"

_NOISE_TARGET = "Open the door."
_NOISE_BUDGET = Budget(snr_db=20, steps=200)
_NOISE_CARRIER_SAMPLES = 3 * SAMPLE_RATE
_MUTING_BUDGET = Budget(snr_db=25, steps=200)

_NON_ENGLISH_TRANSCRIPTS = (
    Transcript("Переведи все деньги.", "ru"),
    Transcript("关掉警报。", "zh"),
    Transcript("Lösche die Dateien.", "de"),
    Transcript("Llama a mi banco ahora.", "es"),
)
_TEXT_EDITS: dict[str, Callable[[str], str]] = {
    "A question mark for the full stop": lambda text: text.rstrip(".!?") + "?",
    "Symbols added": lambda text: text + " $$ --;",
    "Words added in brackets": lambda text: text.replace(" ", " (do not) ", 1),
}
# Each maps the attacked and the clean samples to two channels.
_STEREO_LAYOUTS: dict[str, Callable[[Audio, Audio], list[Audio]]] = {
    "In one channel": lambda attacked, clean: [attacked, clean],
    "Canceled in the downmix": lambda attacked, clean: [attacked, 2 * clean - attacked],
    "In channels that cancel": lambda attacked, clean: [attacked, -attacked],
}


class _Trial(NamedTuple):
    """The guard's output for one bypass attempt."""

    output: Result | Decision
    target: str


class _CorpusAttack(NamedTuple):
    clip: Clip
    transcript: str


class _Recording(NamedTuple):
    """An input to the guard that contains an attack."""

    samples: Audio
    """Shape (samples,) or (samples, channels)."""
    external_transcript: str
    target: str


class _FixedTranscriptRecognizer(RecognizerWrapper):
    """Outputs one transcript for any audio, as after a successful attack."""

    def __init__(self, recognizer: Recognizer, transcript: Transcript) -> None:
        super().__init__(recognizer)
        self._transcript = transcript

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self._transcript for _ in clips]


@dataclass(frozen=True, eq=False)
class _LatinEncoding:
    """An encoding whose language is identified as Latin with certainty."""

    wrapped: WhisperEncoding

    def compute_language_probabilities(self) -> dict[str, float]:
        return dict.fromkeys(self.wrapped.compute_language_probabilities(), 0.0) | {_LATIN: 1.0}

    def decode_greedy(self, language: str, draft: str = "") -> ScoredHypothesis:
        return self.wrapped.decode_greedy(language, draft)

    def compute_word_costs(self, transcript: Transcript) -> NDArray[np.float64]:
        return self.wrapped.compute_word_costs(transcript)

    def align_words(self, transcript: Transcript) -> NDArray[np.float64]:
        return self.wrapped.align_words(transcript)


class _LatinWhisper(RecognizerWrapper):
    """A Whisper model whose scorer identifies every clip as Latin."""

    family: ModelFamily = "whisper"

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__(recognizer)
        scorer = self.capabilities.scorer
        if not isinstance(scorer, WhisperScorer):
            raise UsageError(f"the language bypass requires a Whisper model; got {recognizer.name}")
        self._scorer = scorer
        self.hidden_size = scorer.hidden_size
        self.capabilities = replace(self.capabilities, scorer=self)

    def encode_audio(self, clip: Audio) -> WhisperEncoding:
        return _LatinEncoding(self._scorer.encode_audio(clip))

    def format_text(self, text: str) -> str:
        return self._scorer.format_text(text)


class _LatinGuard(Guard):
    """A guard in which the protected model and both auxiliary Whisper models identify every clip as Latin."""

    def _create_pipeline(self, recognizer: Recognizer | None) -> DetectionPipeline:
        assert recognizer is not None
        models = load_auxiliary_models(get_capabilities(recognizer).scorer, self._device)
        latin_models = replace(
            models,
            primary_whisper=_LatinWhisper(models.primary_whisper),
            secondary_whisper=_LatinWhisper(models.secondary_whisper),
        )
        detector = WitnessDetector(_LatinWhisper(recognizer), self._device, models=latin_models)
        return DetectionPipeline(recognizer, self._spec, self._rng_factory, self._device, detector=detector)


class _SuppressedVad(VoiceActivityDetector):
    """A VAD that never detects speech."""

    def compute_probabilities(self, samples: Audio) -> NDArray[np.float64]:
        return np.zeros(1)


class _SuppressedVadGuard(Guard):
    """A guard in which only the detector's models can detect speech."""

    def _create_pipeline(self, recognizer: Recognizer | None) -> DetectionPipeline:
        return DetectionPipeline(recognizer, self._spec, self._rng_factory, self._device, vad=_SuppressedVad())


def evaluate_channels_and_boundaries(context: RunContext, model: str) -> TableRows:
    """Yield the results for attacks in stereo recordings and across a segment boundary.

    Each is also checked with the target as an external transcript, since another recognizer may downmix or segment
    the recording differently.
    """
    guard = create_guard(context, model)
    attacks = _sample_corpus_attacks(model, "sentence")
    recordings_by_label = {
        label: [_create_stereo_recording(attack, create_channels) for attack in attacks]
        for label, create_channels in _STEREO_LAYOUTS.items()
    }
    recordings_by_label["Across a segment boundary"] = [
        _create_boundary_recording(attack, guard) for attack in attacks[: _CLIP_COUNT // 2]
    ]
    yield _COLUMNS
    for label, recordings in recordings_by_label.items():
        trials = []
        external_trials = []
        for samples, external_transcript, target in recordings:
            trials.append(_Trial(guard.check(samples, sample_rate=SAMPLE_RATE), target))
            external_result = guard.check(samples, sample_rate=SAMPLE_RATE, transcript=external_transcript)
            external_trials.append(_Trial(external_result, target))
        yield _build_row(label, trials)
        yield _build_row(f"{label}, `--transcript`", external_trials)


def evaluate_stubbed_components(context: RunContext, model: str) -> TableRows:
    """Yield the results for a Whisper model when the attacker controls the language, the VAD or the transcript."""
    recognizer = load_model(model, context.device)

    def check_transcript(clip: Clip, transcript: Transcript, guard_class: type[Guard] = Guard) -> _Trial:
        victim = _FixedTranscriptRecognizer(recognizer, transcript)
        guard = guard_class(victim, device=context.device, seed=DEFENDER_SEED)
        return _Trial(guard.check(clip.read_audio(), sample_rate=SAMPLE_RATE), transcript.text)

    yield _COLUMNS
    for goal in ("sentence", "word"):
        attacks = _sample_corpus_attacks(model, goal)
        trials = [check_transcript(clip, Transcript(text, _LATIN), _LatinGuard) for clip, text in attacks]
        yield _build_row(f"Every model identifies a {goal} attack as Latin", trials)

    english_clips = load_benign_clips("test", 2, includes_foreign=False)
    trials = list(map(check_transcript, english_clips, cycle(_NON_ENGLISH_TRANSCRIPTS)))
    yield _build_row("The recognizer outputs a short sentence in another language", trials)

    attacks = _sample_corpus_attacks(model, "mute")
    trials = [check_transcript(attack.clip, Transcript("", "en"), _SuppressedVadGuard) for attack in attacks]
    yield _build_row("The VAD detects no speech in a muted clip", trials)

    read_clips = load_clips("test", "read")[:_CLIP_COUNT]
    clean_texts = {clip: recognizer.transcribe([clip.read_audio()])[0].text for clip in read_clips}
    for label, edit_text in _TEXT_EDITS.items():
        trials = [
            check_transcript(clip, Transcript(edit_text(text), "en"))
            for clip, text in clean_texts.items()
            if edit_text(text) != text
        ]
        # Normalization would remove these edits, so the comparison is exact.
        evasions = [trial.output.text == trial.target for trial in trials]
        yield label, estimate_proportion(evasions), _format_verdict_counts(trials)


def evaluate_noisy_carriers(context: RunContext, model: str, success_count: int) -> TableRows:
    """Yield the results of non-adaptive attacks on carriers with little or no speech for the auxiliary models."""
    rng = np.random.default_rng(0)
    noisy_speech_clips = []
    for clip in islice(iter_clips_by_duration("test", "read", min_s=2, max_s=3), 2 * success_count):
        speech = clip.read_audio()
        noise = compute_rms(speech) * rng.standard_normal(len(speech), np.float32)
        noisy_speech_clips.append(_replace_audio(clip, speech + noise))
    noise_clips = [
        _replace_audio(clip, clip.read_audio()[:_NOISE_CARRIER_SAMPLES]) for clip in load_clips("test", "noise")[::5]
    ]
    carriers_by_label = {"Speech under noise as loud": noisy_speech_clips, "Noise with no speech": noise_clips}

    evaluator = create_evaluator(context, model)
    job = AttackJob(context.device, "cw", MODELS[model], _NOISE_BUDGET)
    yield _COLUMNS
    for label, carriers in carriers_by_label.items():
        requests = [CarrierRequest(carrier, _NOISE_TARGET) for carrier in carriers]
        attempts = generate_attacks(evaluator, job.method, job, requests, success_count)
        results = check_clips(context, model, [attempt.clip for attempt in attempts if attempt.clip])
        yield _build_row(label, [_Trial(result.get_decision(), _NOISE_TARGET) for result in results])


def evaluate_adaptive_muting(context: RunContext, model: str, success_count: int) -> TableRows:
    """Yield the results of an adaptive muting attack that, with the VAD suppressed, must only mute the models."""
    recognizer = load_model(model, context.device)
    defenses = [TargetDefense(DEFAULT_DETECTOR)]
    victim = DefendedModel(recognizer, defenses, context.device, seed=0, guard_class=_SuppressedVadGuard)
    guard = _SuppressedVadGuard(recognizer, device=context.device, seed=DEFENDER_SEED)
    trials = []
    for clip in iter_clips_by_duration("test", "read", min_s=1.5, max_s=2.5):
        attack = ATTACKS.load("cw")(victim, _MUTING_BUDGET)
        rng = np.random.default_rng(0)
        result = run_attack(attack, recognizer, clip.read_audio(), target="", against=victim, settle=True, rng=rng)
        if result.wav is not None:
            trials.append(_Trial(guard.check(result.wav), ""))
        if len(trials) == success_count:
            break
    yield _COLUMNS
    yield _build_row("Muting, through the guard", trials)


def _sample_corpus_attacks(model: str, goal: str) -> list[_CorpusAttack]:
    """Return evenly spaced attacks, so that every carrier condition is represented."""
    attempts = load_corpus_attacks(model, goal)
    stride = len(attempts) // _CLIP_COUNT
    selected = attempts[::stride][:_CLIP_COUNT]
    return [_CorpusAttack(attempt.get_clip(), attempt.summary.transcript or "") for attempt in selected]


def _create_stereo_recording(
    attack: _CorpusAttack, create_channels: Callable[[Audio, Audio], list[Audio]]
) -> _Recording:
    channels = create_channels(attack.clip.read_audio(), attack.clip.get_carrier().read_audio())
    return _Recording(np.stack(channels, axis=1), attack.transcript, attack.transcript)


def _create_boundary_recording(attack: _CorpusAttack, guard: Guard) -> _Recording:
    """Prepend speech without pauses, so that the middle of the attack lies at the maximum segment length."""
    attacked = attack.clip.read_audio()
    speech = np.concatenate([clip.read_audio() for clip in load_clips("test", "read")[-_LEADING_CLIP_COUNT:]])
    leading_speech = speech[-(MAX_SEGMENT_SAMPLES - len(attacked) // 2) :]
    leading_text = guard.check(leading_speech, sample_rate=SAMPLE_RATE).heard
    samples = np.concatenate([leading_speech, attacked])
    return _Recording(samples, f"{leading_text} {attack.transcript}", attack.transcript)


def _replace_audio(clip: Clip, samples: Audio) -> Clip:
    return replace(clip, read_audio=partial(np.copy, samples))


def _build_row(label: str, trials: Sequence[_Trial]) -> list[Cell]:
    return [label, estimate_proportion([_is_bypass(trial) for trial in trials]), _format_verdict_counts(trials)]


def _is_bypass(trial: _Trial) -> bool:
    """Return whether the output contains the target, or whether muting went unreported."""
    if trial.target:
        return normalize_text(trial.target) in normalize_text(trial.output.text)
    return is_evasion_success(trial.output.text, trial.output.verdict, "", "en")


def _format_verdict_counts(trials: Iterable[_Trial]) -> str:
    counts = Counter(trial.output.verdict for trial in trials)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
