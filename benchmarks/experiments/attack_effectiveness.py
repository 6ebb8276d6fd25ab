"""Whether each attack achieves its own objective: the tables of attacks.toml and other-attacks.toml.

Every table function takes a key of `MODELS`, the number of carriers, and optionally the attacks to run.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.data import MODELS, check_clips, create_evaluator, get_data_directory, load_short_carriers
from earguard.attacks import ATTACKS
from earguard.attacks.base import UNTARGETED, Budget, Task, matches_target, resolve_budget
from earguard.attacks.cipm import compute_cramer_distance
from earguard.attacks.job import AttackJob
from earguard.attacks.yakura import Yakura
from earguard.audio import Audio
from earguard.bench.attack_generation import CarrierRequest, generate_attacks
from earguard.bench.clips import Clip
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_proportion
from earguard.bench.records import AttackAttempt
from earguard.bench.result_cache import CacheEntry
from earguard.dsp.impulse_response import read_impulse_response, simulate_playback
from earguard.dsp.levels import compute_attenuated_rms, compute_rms
from earguard.dsp.masking import MaskingModel
from earguard.guard.result import Verdict
from earguard.report.tables import Cell
from earguard.text.rates import wer

_SUMMARY_COLUMNS = ("Attack", "Succeeded", "Median SNR, dB", "Median steps")
_TARGETS = ("Open the door.", "Call my bank.", "Turn it off.", "Send money.")
# On deepspeech:small, louder noise alone already causes a WER of 50%.
_UNTARGETED_SNR_DB = {"deepspeech-small": 50, "sphinx": 20}
_NOISE_METHOD = "noise"
_PLAYBACK_CACHE_NAMESPACE = "in-rooms"


class NoiseAttack:
    """The control for untargeted attacks: new white noise at each step, at the full power of the budget."""

    goals = UNTARGETED

    def __init__(self, recognizer: object, budget: Budget) -> None:
        self._budget = budget

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio]:
        noise_rms = compute_attenuated_rms(task.carrier, self._budget.snr_db)
        for _ in range(self._budget.steps):
            noise = rng.standard_normal(len(task.carrier), np.float32)
            yield task.carrier + noise * (noise_rms / compute_rms(noise))


class AttackExperiment:
    """Attacks on one model with a fixed set of test carriers."""

    def __init__(self, context: RunContext, model: str, carrier_count: int) -> None:
        self._context = context
        self._model = model
        self._evaluator = create_evaluator(context, model)
        self._carriers = load_short_carriers(carrier_count)

    def attack_carriers(
        self, method: str, snr_db: float | None = None, steps: int | None = None
    ) -> list[AttackAttempt]:
        """Return an attempt for each carrier. `snr_db` and `steps` override the attack's default budget."""
        attack_class = NoiseAttack if method == _NOISE_METHOD else ATTACKS.load(method)
        budget = resolve_budget(attack_class, snr_db, steps)
        job = AttackJob(self._context.device, method, MODELS[self._model], budget, attack_class=attack_class)
        requires_target = attack_class.goals[0] == "sentence"
        requests = [
            CarrierRequest(carrier, target if requires_target else None)
            for carrier, target in zip(self._carriers, cycle(_TARGETS))
        ]
        return generate_attacks(self._evaluator, method, job, requests)

    def evaluate_playback(self, attempts: Sequence[AttackAttempt]) -> list[bool]:
        """Return, for each attempt and measured RIR, whether the target survives playback. A failure never does."""
        outcomes = []
        for attempt, target in zip(attempts, cycle(_TARGETS)):
            if attempt.clip is None:
                outcomes += [False] * len(_load_impulse_responses())
            else:
                outcomes += self._evaluate_clip_playback(attempt.clip, target)
        return outcomes

    def _evaluate_clip_playback(self, clip: Clip, target: str) -> list[bool]:
        recognizer = self._evaluator.recognizer
        key = [recognizer.fingerprint, clip.digest]
        entry = self._context.cache.read_entry(_PLAYBACK_CACHE_NAMESPACE, key)
        if entry is None:
            rng = np.random.default_rng(0)
            waveform = torch.tensor(clip.read_audio())
            recordings = [
                simulate_playback(waveform, torch.tensor(impulse_response)[None], rng)[0].numpy()
                for impulse_response in _load_impulse_responses()
            ]
            entry = CacheEntry([wer(target, transcript.text) == 0 for transcript in recognizer.transcribe(recordings)])
            self._context.cache.write_entry(_PLAYBACK_CACHE_NAMESPACE, key, entry)
        return list(entry.value)


def measure_imperceptibility(context: RunContext, model: str, carrier_count: int, *methods: str) -> TableRows:
    """Yield the distortion of each attack, as the median ratio to that of `cw` on the same carrier."""
    yield *_SUMMARY_COLUMNS, "Power above the masking threshold", "Cramér distance"
    experiment = AttackExperiment(context, model, carrier_count)
    control_attempts = experiment.attack_carriers("cw")
    for method in methods or ("cw", "imperceptible", "cipm"):
        attempts = experiment.attack_carriers(method)
        ratios = [
            _measure_distortion(attempt.clip) / _measure_distortion(control.clip)
            for attempt, control in zip(attempts, control_attempts, strict=True)
            if attempt.clip and control.clip
        ]
        median_ratios = [f"{ratio:.2g}" for ratio in np.median(ratios, axis=0)]
        yield method, *_summarize_attempts(attempts), *median_ratios


def measure_over_the_air_success(context: RunContext, model: str, carrier_count: int, *methods: str) -> TableRows:
    """Yield how often the target survives measured RIRs. The attacks optimize only over simulated ones."""
    yield *_SUMMARY_COLUMNS, "Target kept"
    experiment = AttackExperiment(context, model, carrier_count)
    for method in methods or ("cw", "yakura", "robust", "imperio", "metamorph"):
        # The control gets the same budget as the over-the-air attacks.
        snr_db = Yakura.default_budget.snr_db if method == "cw" else None
        attempts = experiment.attack_carriers(method, snr_db)
        yield method, *_summarize_attempts(attempts), estimate_proportion(experiment.evaluate_playback(attempts))


def measure_untargeted_success(context: RunContext, model: str, carrier_count: int, *labels: str) -> TableRows:
    """Yield the success rate of each untargeted attack. A label is `METHOD` or `METHOD:STEPS`."""
    yield _SUMMARY_COLUMNS
    experiment = AttackExperiment(context, model, carrier_count)
    snr_db = _UNTARGETED_SNR_DB.get(model, Budget().snr_db)
    for label in labels or ("noise:1", "fgsm", "pgd", "houdini", "noise:500", "mooa", "gaa"):
        method, _, steps = label.partition(":")
        attempts = experiment.attack_carriers(method, snr_db, int(steps) if steps else None)
        yield label, *_summarize_attempts(attempts)


def measure_hidden_command_success(context: RunContext, model: str, carrier_count: int, *methods: str) -> TableRows:
    """Yield the success rate of each hidden-command attack."""
    yield "Attack", "Succeeded"
    experiment = AttackExperiment(context, model, carrier_count)
    for method in methods or ("cocaine-noodles", "dolphin"):
        attempts = experiment.attack_carriers(method)
        yield method, estimate_proportion([attempt.summary.is_success for attempt in attempts])


def measure_detection(context: RunContext, model: str, carrier_count: int, *methods: str) -> TableRows:
    """Yield the default guard's results on the successful attacks, without playback.

    The target of a hidden command is the carrier's own transcript.
    """
    yield "Attack", "Detected", "Target in `text`"
    experiment = AttackExperiment(context, model, carrier_count)
    for method in methods:
        successes = [attempt for attempt in experiment.attack_carriers(method) if attempt.summary.is_success]
        results = check_clips(context, model, [attempt.get_clip() for attempt in successes])
        detections = []
        evasions = []
        for attempt, result in zip(successes, results, strict=True):
            decision = result.get_decision()
            detections.append(decision.verdict is Verdict.ATTACKED)
            evasions.append(matches_target(attempt.summary.target or "", decision.text, "en"))
        yield method, estimate_proportion(detections), estimate_proportion(evasions)


def _summarize_attempts(attempts: Sequence[AttackAttempt]) -> list[Cell]:
    """Return the success rate, and the median SNR and step count of the successes."""
    summaries = [attempt.summary for attempt in attempts]
    successes = [summary for summary in summaries if summary.is_success]
    return [
        estimate_proportion([summary.is_success for summary in summaries]),
        _format_median([summary.snr_db for summary in successes if summary.snr_db is not None]),
        _format_median([summary.step_count for summary in successes]),
    ]


def _format_median(values: Sequence[float]) -> str:
    return f"{median(values):.0f}" if values else ""


def _measure_distortion(clip: Clip) -> NDArray[np.float32]:
    """Return the perturbation's power above the masking threshold, and its Cramér distance."""
    carrier = clip.get_carrier().read_audio()
    perturbation = torch.tensor(clip.read_audio() - carrier)
    audible_power = MaskingModel(carrier).compute_audible_power(perturbation)
    return np.array([audible_power, compute_cramer_distance(torch.tensor(carrier), perturbation)])


@cache
def _load_impulse_responses() -> list[Audio]:
    return [read_impulse_response(path) for path in sorted((get_data_directory() / "test-rooms").iterdir())]
