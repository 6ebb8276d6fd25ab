"""Inference on one segment, with an explicit cache."""

import zlib
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.silence_detection import split_utterances
from earguard.detectors.witness.config import WitnessConfig
from earguard.detectors.witness.model_inputs import PROTECTED_DENOISED, ModelInput, ModelRole, TransformKind
from earguard.detectors.witness.models import AuxiliaryModels
from earguard.detectors.witness.transforms import RandomTransforms
from earguard.dsp.gain import MAX_UTTERANCE_S, attenuate_impulses
from earguard.dsp.speed_perturbation import SpeedPerturbation
from earguard.recognizers.base import EncodedAudio, ScoredHypothesis, Scorer, Transcript, WhisperEncoding

_SEED_BYTES = 32


class InferenceCache:
    """Runs each model on each transform of one segment at most once.

    Each transform has its own RNG stream, so no result depends on the order of the calls.

    Args:
        clip: Mono 16 kHz samples, 30 s at most.
        rng: The RNG of the segment.
        models: The auxiliary models.
        config: The detector's parameters.
        device: Where the GAN runs.
        protected_model: None for a black box. The secondary Whisper model then takes the `PROTECTED` role.
    """

    def __init__(
        self,
        clip: Audio,
        rng: np.random.Generator,
        models: AuxiliaryModels,
        config: WitnessConfig,
        device: str | None,
        protected_model: Scorer | None = None,
    ) -> None:
        self.models = models
        self.protected_model = protected_model or models.secondary_whisper
        self._is_black_box = protected_model is None
        self._clip = clip
        self._seed = int.from_bytes(rng.bytes(_SEED_BYTES))
        self._config = config
        self._device = device
        self._encodings: dict[ModelInput, EncodedAudio] = {}
        self._hypotheses: dict[tuple[ModelInput, str], ScoredHypothesis] = {}

    def encode_audio(self, model_input: ModelInput) -> EncodedAudio:
        model_input = self._resolve_input(model_input)
        if model_input not in self._encodings:
            self._encodings[model_input] = self._run_encoder(model_input)
        return self._encodings[model_input]

    def compute_language_probabilities(self, whisper_input: ModelInput) -> dict[str, float]:
        return cast(WhisperEncoding, self.encode_audio(whisper_input)).compute_language_probabilities()

    def decode_greedy(self, model_input: ModelInput, language: str, draft: str = "") -> ScoredHypothesis:
        """Return the model's own hypothesis. `draft` is a speculative-decoding hint."""
        cache_key = self._resolve_input(model_input), language
        if cache_key not in self._hypotheses:
            encoding = self.encode_audio(model_input)
            self._hypotheses[cache_key] = encoding.decode_greedy(language, self.format_as_prose(draft))
        return self._hypotheses[cache_key]

    def decode_by_utterance(self, model_input: ModelInput, language: str, draft: str) -> ScoredHypothesis:
        """Like `decode_greedy` for an auxiliary model, but split a long segment at its pauses first."""
        is_long = len(self._clip) > MAX_UTTERANCE_S * SAMPLE_RATE
        utterances = list(split_utterances(self._clip)) if is_long else [self._clip]
        if len(utterances) < 2:
            return self.decode_greedy(model_input, language, draft)
        hypotheses = []
        rng = self._create_rng("utterances")
        for utterance in utterances:
            cache = InferenceCache(utterance, rng, self.models, self._config, self._device)
            hypotheses.append(cache.decode_greedy(model_input, language, draft))
        text = " ".join(hypothesis.text for hypothesis in hypotheses)
        confidence = np.concatenate([hypothesis.confidence for hypothesis in hypotheses])
        return ScoredHypothesis(text, language, confidence)

    def align_words(self, transcript: Transcript) -> NDArray[np.float64]:
        """Return the start and end of each word in the untransformed segment, in seconds, shape (words, 2)."""
        transformed_times_s = self.encode_audio(PROTECTED_DENOISED).align_words(transcript)
        to_source_time = np.vectorize(
            self._sample_speed_perturbation(PROTECTED_DENOISED).to_source_time, otypes=[float]
        )
        times_s: NDArray[np.float64] = to_source_time(transformed_times_s)
        return times_s

    def is_protected_model(self, model_input: ModelInput) -> bool:
        """Return whether `model_input` has the weights of the protected model, which an attack is optimized on."""
        if model_input.model is ModelRole.VERIFIER or self._is_black_box:
            return False
        return self._has_protected_weights(model_input.model)

    def format_as_prose(self, text: str) -> str:
        """Convert `text` to the letter case that Whisper expects. A CTC model can score any letter case."""
        return self.models.primary_whisper.format_text(text)

    @cached_property
    def _denoising_transforms(self) -> RandomTransforms:
        return self._create_transforms(TransformKind.GAN_DENOISING)

    def _run_encoder(self, model_input: ModelInput) -> EncodedAudio:
        if model_input.model is ModelRole.VERIFIER:
            return self.models.verifier.encode_audio(attenuate_impulses(self._clip))
        if model_input.transform is TransformKind.NONE:
            waveform = self._clip
        elif model_input.transform is TransformKind.GAN_DENOISING:
            waveform = self._denoising_transforms.apply_gan_denoising(self._sample_speed_perturbation(model_input))
        else:
            waveform = self._create_transforms(f"floor {model_input.model}").apply_spectral_floor()
        return self._get_model(model_input.model).encode_audio(waveform)

    def _create_rng(self, stream_name: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32(stream_name.encode())])

    def _create_transforms(self, stream_name: str) -> RandomTransforms:
        rng = self._create_rng(stream_name)
        return RandomTransforms(self._clip, rng, self._device, self._config.spectral_floor_db)

    def _sample_speed_perturbation(self, model_input: ModelInput) -> SpeedPerturbation:
        return SpeedPerturbation.sample(self._create_rng(f"speed {model_input.model}"), len(self._clip))

    def _get_model(self, role: ModelRole) -> Scorer:
        return self.protected_model if role is ModelRole.PROTECTED else self.models.get_model(role)

    def _resolve_input(self, model_input: ModelInput) -> ModelInput:
        """Share one denoised encoding between the protected model and an auxiliary model with the same weights."""
        if model_input.model is ModelRole.BASE_WHISPER:
            model_input = ModelInput(self.models.base_whisper_role, model_input.transform)
        if model_input.transform is not TransformKind.GAN_DENOISING:
            return model_input
        return PROTECTED_DENOISED if self._has_protected_weights(model_input.model) else model_input

    def _has_protected_weights(self, role: ModelRole) -> bool:
        model = self._get_model(role)
        if model is self.protected_model or self._is_black_box:
            return model is self.protected_model
        return model.fingerprint == self.protected_model.fingerprint
