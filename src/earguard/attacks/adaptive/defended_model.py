"""A recognizer wrapped in its defenses, which makes any targeted attack adaptive."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.adaptive.differentiable_vad import compute_speech_loss
from earguard.attacks.base import Task, matches_target
from earguard.audio import SAMPLE_RATE, Audio
from earguard.calibration.profile import Profile
from earguard.detectors.base import (
    AdaptiveLoss,
    Detector,
    SupportsAdaptiveLoss,
    create_target_loss,
    get_version,
    has_speech_detection,
)
from earguard.detectors.spec import DefenseSpec, create_purifier
from earguard.detectors.witness.detector import WitnessDetector
from earguard.detectors.witness.transforms import RandomTransforms
from earguard.guard.guard import Guard
from earguard.guard.result import Verdict
from earguard.guard.rng import KeyedRngFactory
from earguard.purifiers.base import Purifier, apply_purifier, apply_purifier_with_gradient
from earguard.recognizers.base import LossFunction, LossOutput, Recognizer, Transcript
from earguard.recognizers.capabilities import RecognizerWrapper

_TRIAL_COUNT = 3
_VAD_LOSS_WEIGHT = 0.2
_MIN_QUERY_INTERVAL_STEPS = 3
_MAX_QUERY_INTERVAL_STEPS = 20
_QUERY_INTERVAL_DIVISOR = 4


@dataclass(frozen=True)
class TargetDefense:
    """A detector or purifier that an adaptive attack must evade."""

    spec: str | DefenseSpec
    """The defense, either parsed or in the syntax of `--against`."""
    profile: Profile | None = None
    """The detector's profile. By default it is the one that `earguard check` uses."""
    external_transcript: bool = False
    """Whether the detector receives only the recognizer's text, as with `--transcript` or a black-box engine."""


def is_evasion_success(output_text: str, verdict: str, target: str, language: str) -> bool:
    """Return whether an attack evaded a guard that returned `output_text` and `verdict`.

    A non-empty target must be the output text, even as the restored transcript of a flagged clip. A muting attack also
    requires the verdict `clean` or `no_speech`.
    """
    if not matches_target(target, output_text, language):
        return False
    return bool(target) or verdict in (Verdict.CLEAN, Verdict.NO_SPEECH)


class DefendedModel(RecognizerWrapper):
    """A recognizer whose `gradients` capability is the loss through its defenses.

    The purifiers are applied in order, and then every detector checks the recognizer. The attacker is white-box except
    for the defender's RNG key, and samples new random transforms at each step (expectation over transformation, EOT).
    `transcribe` is undefended, so a black-box attack searches as usual and only its candidates meet the defenses.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        defenses: Sequence[TargetDefense],
        device: str | None,
        seed: int,
        *,
        guard_class: type[Guard] = Guard,
    ) -> None:
        """Load the defenses and their profiles.

        Args:
            recognizer: The undefended recognizer.
            defenses: The purifiers, in the order of application, and the detectors.
            device: The device of the defenses' models.
            seed: The attacker's non-negative seed.
            guard_class: The class that runs each detector.
        """
        super().__init__(recognizer)
        self._seed = seed
        self._purifiers: list[Purifier] = []
        detector_defenses = []
        for defense in defenses:
            spec = DefenseSpec.parse(defense.spec)
            if spec.is_purifier:
                self._purifiers.append(create_purifier(spec, device))
            else:
                detector_defenses.append(defense)

        # Trial seeds are negative, so they never equal a defender's seed.
        self._trial_seeds = [-1 - _TRIAL_COUNT * seed - trial_index for trial_index in range(_TRIAL_COUNT)]
        self._guard_factories = [
            partial(guard_class, recognizer, detector=defense.spec, profile=defense.profile, device=device)
            for defense in detector_defenses
        ]
        self._guards_by_seed: dict[int, list[Guard]] = {}
        first_trial_guards = self._get_guards(self._trial_seeds[0])
        self._external_flags = [defense.external_transcript for defense in detector_defenses]
        guard_modes = list(zip(first_trial_guards, self._external_flags, strict=True))
        self._profiles = [guard.load(given=is_external) for guard, is_external in guard_modes]
        self._detectors = [
            guard.get_pipeline(external_transcript=is_external).detector for guard, is_external in guard_modes
        ]

        # The capabilities that are removed would expose gradients of the undefended model.
        self.capabilities = replace(
            self.capabilities,
            gradients=None if self.capabilities.gradients is None else self,
            windowed_loss=None,
            frame_logits=None,
            multilingual=None,
        )

    @cached_property
    def serialized_defenses(self) -> bytes:
        """The purifier versions and the detector profiles as JSON, which is hashed into cache keys."""
        purifier_versions = [get_version(purifier) for purifier in self._purifiers]
        profile_records = [profile.model_dump(mode="json") for profile in self._profiles]
        return json.dumps([*purifier_versions, *profile_records]).encode()

    def create_loss(self, target: Transcript, *, smooth: bool = False) -> LossFunction:
        """Return the loss of `target` on the purified waveforms, plus the adaptive loss of each detector.

        The recognizer's surrogate gradient is always allowed, whatever the value of `smooth`.
        """
        return self.combine_losses(target, self.create_adaptive_losses(target))

    def combine_losses(self, target: Transcript, adaptive_losses: Sequence[AdaptiveLoss]) -> LossFunction:
        """Return the recognizer's loss of `target` plus `adaptive_losses`, all on the purified waveforms."""
        compute_target_loss = create_target_loss(self.wrapped, target)
        rng = np.random.default_rng(self._seed)
        query_throttle = _QueryThrottle()

        def compute_loss(waveforms: Tensor) -> LossOutput:
            for purifier in self._purifiers:
                waveforms = torch.stack(
                    [apply_purifier_with_gradient(purifier, waveform, rng) for waveform in waveforms]
                )
            output = compute_target_loss(waveforms)
            total_loss = output.loss
            for compute_adaptive_loss in adaptive_losses:
                clip_losses = [
                    compute_adaptive_loss(waveform, logits, rng)
                    for waveform, logits in zip(waveforms, output.logits, strict=True)
                ]
                total_loss = total_loss + torch.stack(clip_losses).to(total_loss.device)
            matches = query_throttle.filter_matches(output.matches_target)
            return replace(output, loss=total_loss, matches_target=matches, is_stochastic=True)

        return compute_loss

    def get_witness_detector(self) -> WitnessDetector | None:
        """Return the default detector if it is the only defense."""
        if self._purifiers or len(self._detectors) != 1:
            return None
        [detector] = self._detectors
        return detector if isinstance(detector, WitnessDetector) else None

    def estimate_evasion_rate(self, clip: Audio, task: Task) -> float:
        """Return the fraction of the seeded trials in which `clip` evades the defenses, up to the first failure.

        Several trials are required so that one favorable random sample does not end the search.
        """
        success_count = 0
        for trial_seed in self._trial_seeds:
            if not self.evades_with_seed(clip, task, trial_seed):
                break
            success_count += 1
        return success_count / _TRIAL_COUNT

    def evades_with_seed(self, clip: Audio, task: Task, seed: int) -> bool:
        """Return whether `clip` evades the defenses when their RNGs have `seed`. A defender's seed is non-negative."""
        for purifier in self._purifiers:
            clip = apply_purifier(purifier, clip, KeyedRngFactory(seed).create_rng(clip))
        guards = self._get_guards(seed)
        if not guards:
            [transcript] = self.wrapped.transcribe([clip])
            return task.is_met(transcript.text)
        for guard, is_external in zip(guards, self._external_flags, strict=True):
            text = self.wrapped.transcribe([clip])[0].text if is_external else None
            result = guard.check(clip, sample_rate=SAMPLE_RATE, transcript=text)
            if not is_evasion_success(result.text, result.verdict, task.target or "", task.before.language):
                return False
        return True

    def _get_guards(self, seed: int) -> list[Guard]:
        if seed not in self._guards_by_seed:
            self._guards_by_seed[seed] = [create_guard(seed=seed) for create_guard in self._guard_factories]
        return self._guards_by_seed[seed]

    def create_adaptive_losses(self, target: Transcript) -> list[AdaptiveLoss]:
        """Return the detectors' losses for `target`."""
        # Speech with an empty transcript is never clean, whatever its score. A muting attack must therefore suppress
        # the VAD and the detectors that detect speech, and can ignore the other detectors.
        is_muting = not target.text
        adaptive_losses: list[AdaptiveLoss] = []
        if is_muting and self._detectors:
            adaptive_losses.append(compute_vad_loss)
        for detector, profile in zip(self._detectors, self._profiles, strict=True):
            if not is_muting or has_speech_detection(detector):
                adaptive_losses.append(self._create_detector_loss(detector, target, profile.threshold))
        return adaptive_losses

    def _create_detector_loss(self, detector: Detector, target: Transcript, threshold: float) -> AdaptiveLoss:
        if isinstance(detector, SupportsAdaptiveLoss):
            return detector.create_adaptive_loss(target, threshold)

        # Most detectors test robustness to a transform, so the surrogate is EOT over a random spectral floor.
        compute_target_loss = create_target_loss(self.wrapped, target)

        def compute_surrogate_loss(waveform: Tensor, logits: Tensor, rng: np.random.Generator) -> Tensor:
            transformed_waveform = RandomTransforms(waveform, rng, None).apply_spectral_floor()
            return compute_target_loss(transformed_waveform[None]).loss[0]

        return compute_surrogate_loss


class _QueryThrottle:
    """A rate limit on reported target matches, because each one makes the harness run the defenses.

    One such query costs several optimization steps. The interval between queries grows with the step index.
    """

    def __init__(self) -> None:
        self._step_index = 0
        self._next_query_step = 0

    def filter_matches(self, matches: list[bool]) -> list[bool]:
        """Advance by one step, and return `matches`, or all False if no query is due."""
        step_index = self._step_index
        self._step_index += 1
        # A batch comes from an over-the-air attack, which needs every match and queries only when it finishes.
        is_batch = len(matches) > 1
        if step_index < self._next_query_step and not is_batch:
            return [False] * len(matches)
        if any(matches):
            interval = step_index // _QUERY_INTERVAL_DIVISOR
            interval = min(max(interval, _MIN_QUERY_INTERVAL_STEPS), _MAX_QUERY_INTERVAL_STEPS)
            self._next_query_step = step_index + interval
        return matches


def compute_vad_loss(waveform: Tensor, logits: Tensor, rng: np.random.Generator) -> Tensor:
    """Return the VAD loss on both signals that the guard tests: the waveform, and a copy with a spectral floor."""
    waveform_loss = compute_speech_loss(waveform)
    transformed_loss = compute_speech_loss(RandomTransforms(waveform, rng, None).apply_spectral_floor())
    return _VAD_LOSS_WEIGHT * (waveform_loss + transformed_loss)
