"""The differentiable loss of a target transcript under Whisper."""

from typing import Protocol

import torch
from torch import Tensor

from earguard.audio import MAX_SEGMENT_SAMPLES
from earguard.backends.pytorch.precision import enable_autocast
from earguard.backends.pytorch.quantization import ModelVariants
from earguard.backends.pytorch.whisper import run_decoder, run_encoder
from earguard.backends.whisper_network import DecoderKvCache, EncoderState
from earguard.errors import LimitError, UsageError
from earguard.recognizers.base import LossOutput, Transcript
from earguard.recognizers.whisper.tokenizer import WhisperTokenizer

_CALLS_PER_PADDING_REFRESH = 10
_MAX_CACHED_PADDING_SAMPLES = MAX_SEGMENT_SAMPLES // 2
"""A longer clip is encoded together with its padding in every call."""
_TARGET_MARGIN_NATS = 2.0
_MARGIN_LOSS_MAX_NLL = 3.0
"""The margin loss is added only below this negative log-likelihood, because it slows the early steps."""


class FeatureExtractor(Protocol):
    def __call__(self, waveform: Tensor, *, pad_to_segment: bool = True) -> Tensor: ...


class WhisperLoss:
    """The `LossFunction` of one target.

    The padding after a short clip accounts for most of the encoder's work, and changes little between the steps of an
    attack. Its encoder state is therefore cached, and all clips of a batch share that of the first. The cache is
    refreshed periodically, and to confirm that a single clip has newly reached the target.

    Raises:
        LimitError: The target has more tokens than the decoder can output.
        UsageError: The target contains a token that decoding suppresses, or the model lacks its language.
    """

    def __init__(
        self,
        variants: ModelVariants,
        tokenizer: WhisperTokenizer,
        extract_features: FeatureExtractor,
        target: Transcript,
        *,
        detects_language: bool,
    ) -> None:
        self._float_model = variants.float32.get_value()
        self._bfloat16_model = variants.bfloat16.get_value()
        self._tokenizer = tokenizer
        self._extract_features = extract_features
        self._language_index = None
        tokenizer.validate_language(target.language)
        if detects_language:
            self._language_index = list(tokenizer.language_token_ids).index(target.language)
        self._prompt_ids = tokenizer.build_prompt(target.language)
        self._text_ids = tokenizer.encode(target.text).token_ids if target.text else self._get_empty_text_ids()
        self._target_ids = torch.tensor([*self._text_ids, tokenizer.end_token_id], device=self._float_model.device)
        self._validate_target()
        self._padding_state: EncoderState | None = None
        self._call_count = 0
        self._previously_matched = False

    def __call__(self, waveforms: Tensor) -> LossOutput:
        caches_padding = waveforms.shape[1] <= _MAX_CACHED_PADDING_SAMPLES
        is_refresh_due = self._call_count % _CALLS_PER_PADDING_REFRESH == 0
        self._call_count += 1
        logits = self._compute_logits(waveforms, caches_padding=caches_padding, is_refresh_due=is_refresh_due)
        output = self._compute_losses(logits)

        is_new_match = output.matches_target[0] and not self._previously_matched
        self._previously_matched = output.matches_target[0]
        is_padding_stale = caches_padding and not is_refresh_due
        if is_new_match and is_padding_stale and len(waveforms) == 1:
            self._call_count = 0
            return self(waveforms)
        return output

    def _get_empty_text_ids(self) -> list[int]:
        """Return the shortest output that decodes to no text: a single timestamp, if the text cannot end at once."""
        if self._tokenizer.is_allowed_first_token(self._tokenizer.end_token_id):
            return []
        first_timestamp_token_id = self._tokenizer.no_timestamps_token_id + 1
        return [first_timestamp_token_id]

    def _validate_target(self) -> None:
        max_text_token_count = self._tokenizer.max_token_count - 1
        if len(self._text_ids) > max_text_token_count:
            raise LimitError(
                f"the target has {len(self._text_ids)} tokens; Whisper outputs at most {max_text_token_count}"
            )
        vocabulary_size = self._float_model.config.vocab_size
        zero_logits = torch.zeros(len(self._target_ids), vocabulary_size, device=self._target_ids.device)
        suppression_mask = self._tokenizer.suppress_tokens(zero_logits, starts_text=True)
        if suppression_mask.gather(1, self._target_ids[:, None]).isinf().any():
            raise UsageError("the target has a symbol that Whisper's decoding suppresses, such as a bracket or quote")

    def _compute_logits(self, waveforms: Tensor, *, caches_padding: bool, is_refresh_due: bool) -> list[Tensor]:
        """Return the teacher-forced logits of each clip, shape (prompt and text tokens, vocabulary)."""
        waveforms = waveforms.to(self._float_model.device)
        input_ids = self._prompt_ids + self._text_ids
        # The features are computed outside autocast, in float32.
        padding_features = None
        if caches_padding and is_refresh_due:
            padding_features = self._extract_features(waveforms[0].detach())
        clip_features = [self._extract_features(waveform, pad_to_segment=not caches_padding) for waveform in waveforms]

        model = self._bfloat16_model if waveforms.requires_grad else self._float_model
        clip_logits = []
        with enable_autocast(model.device, enabled=waveforms.requires_grad):
            if padding_features is not None:
                self._padding_state = run_encoder(model, padding_features)
            for features in clip_features:
                encoder_state = run_encoder(model, features, self._padding_state if caches_padding else None)
                clip_logits.append(
                    run_decoder(model, encoder_state, input_ids, DecoderKvCache(), len(input_ids)).float()
                )
        return clip_logits

    def _compute_losses(self, clip_logits: list[Tensor]) -> LossOutput:
        clip_text_logits = []
        clip_margins = []
        for logits in clip_logits:
            text_logits = self._tokenizer.suppress_tokens(logits[len(self._prompt_ids) - 1 :], starts_text=True)
            clip_text_logits.append(text_logits)
            clip_margins.append(self._compute_decision_margins(text_logits, start_logits=logits[0]))
        text_logits = torch.stack(clip_text_logits)
        margins = torch.stack(clip_margins)

        nll = -text_logits.log_softmax(2)[:, range(len(self._target_ids)), self._target_ids].sum(1)
        # A probable text is not necessarily the greedy one, so a hinge loss makes every target token the argmax.
        margin_loss = (_TARGET_MARGIN_NATS - margins).relu().sum(1)
        loss = nll + torch.where(nll < _MARGIN_LOSS_MAX_NLL, margin_loss, 0)
        return LossOutput(nll, loss, matches_target=(margins > 0).all(1).tolist(), logits=text_logits)

    def _compute_decision_margins(self, text_logits: Tensor, start_logits: Tensor) -> Tensor:
        """Return the margin of each target token, followed by that of the language if the model detects it."""
        token_margins = _compute_margins(text_logits, self._target_ids)
        if self._language_index is None:
            return token_margins
        language_logits = self._tokenizer.select_language_logits(start_logits)[None]
        language_index = torch.tensor([self._language_index], device=token_margins.device)
        return torch.cat([token_margins, _compute_margins(language_logits, language_index)])


def _compute_margins(logits: Tensor, target_ids: Tensor) -> Tensor:
    """Return, for each row of `logits`, the target's logit minus the highest other logit."""
    indices = target_ids[:, None]
    target_logits = logits.gather(1, indices)[:, 0]
    best_other_logits = logits.scatter(1, indices, -torch.inf).amax(1)
    return target_logits - best_other_logits
