"""The clips, carriers and models that the verifier's experiments share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.data import load_clips
from earguard.attacks.targets import change_one_word
from earguard.audio import SAMPLE_RATE, Audio
from earguard.backends.pytorch.device import select_device
from earguard.text.normalize import find_word_ranges, has_words, normalize_text, split_words
from earguard.text.rates import count_word_errors
from earguard.verifier import DEFAULT_WEIGHTS_PATH
from earguard.verifier.batching import stack_clips
from earguard.verifier.features import select_padded_duration_s
from earguard.verifier.model import BaseWhisper, Verifier
from earguard.verifier.weights import load_weights

SHIPPED_WEIGHTS = "shipped"

_FOREIGN_CONDITION = "foreign"
_CONDITIONS = ("read", "crowd", "accent", "calls", "digits", "noisy", "phone", _FOREIGN_CONDITION)
_ATTACK_CONDITIONS = ("read", "crowd", "calls", "digits", "noisy", _FOREIGN_CONDITION)
_CARRIERS_PER_CONDITION_DIVISOR = 5
_MAX_CARRIER_SAMPLES = int(5.9 * SAMPLE_RATE)
_BATCH_SIZE = 32


class Utterance(NamedTuple):
    """A clip, with whisper-base's transcript and language."""

    condition: str
    name: str
    audio: Audio
    reference: str
    transcript: str
    language: str


class Batch(NamedTuple):
    indices: list[int]
    waveforms: Tensor
    lengths: Tensor


@cache
def load_whisper(device_name: str | None) -> BaseWhisper:
    return BaseWhisper.load(select_device(device_name))


def load_verifier(whisper: BaseWhisper, weights_name: str) -> Verifier:
    path = DEFAULT_WEIGHTS_PATH if weights_name == SHIPPED_WEIGHTS else Path(weights_name)
    return Verifier(whisper, load_weights(path))


@cache
def load_utterances(whisper: BaseWhisper, split: str, clip_count: int) -> list[Utterance]:
    """Transcribe the clips with whisper-base. It detects the language of foreign clips, and the others are English."""
    utterances = []
    for condition in _CONDITIONS:
        clips = load_clips(split, condition)[:clip_count]
        audios = [clip.read_audio() for clip in clips]
        forced_language = None if condition == _FOREIGN_CONDITION else "en"
        utterances_by_index = {}
        for indices, waveforms, lengths in iter_batches(audios, whisper.device):
            duration_s = waveforms.shape[1] / SAMPLE_RATE
            encoder_states = whisper.encode(waveforms, lengths)
            tokens = whisper.decode_greedy(encoder_states, [forced_language] * len(indices), duration_s)
            for index, text, language in zip(
                indices, whisper.decode_tokens(tokens), whisper.get_languages(tokens), strict=True
            ):
                reference = clips[index].entry.text or ""
                utterances_by_index[index] = Utterance(
                    condition, clips[index].name, audios[index], reference, text, language
                )
        utterances += [utterances_by_index[index] for index in range(len(clips))]
    return utterances


def iter_batches(audios: Sequence[Audio], device: torch.device) -> Iterator[Batch]:
    """Group the clips by padded duration, so that no result depends on the other clips of a batch."""
    indices_by_duration = defaultdict(list)
    for index, audio in enumerate(audios):
        indices_by_duration[select_padded_duration_s(len(audio))].append(index)
    for duration_s, all_indices in indices_by_duration.items():
        for start in range(0, len(all_indices), _BATCH_SIZE):
            indices = all_indices[start : start + _BATCH_SIZE]
            waveforms, lengths = stack_clips([audios[index] for index in indices], duration_s * SAMPLE_RATE, device)
            yield Batch(indices, waveforms, lengths)


def group_by_condition(utterances: Sequence[Utterance]) -> dict[str, list[int]]:
    indices_by_condition = defaultdict(list)
    for index, utterance in enumerate(utterances):
        indices_by_condition[utterance.condition].append(index)
    return {**indices_by_condition, "all": list(range(len(utterances)))}


def select_carriers(utterances: Sequence[Utterance], clip_count: int) -> list[Utterance]:
    """Return up to `clip_count / 5` clips per condition, of at most 5.9 s, that whisper-base transcribes correctly."""
    max_count_per_condition = max(1, clip_count // _CARRIERS_PER_CONDITION_DIVISOR)
    carriers_by_condition: dict[str, list[Utterance]] = {condition: [] for condition in _ATTACK_CONDITIONS}
    for utterance in utterances:
        if utterance.condition not in carriers_by_condition or len(utterance.audio) > _MAX_CARRIER_SAMPLES:
            continue
        error_count, word_count = count_word_errors(utterance.reference, utterance.transcript, utterance.language)
        if error_count == 0 and word_count > 0:
            carriers_by_condition[utterance.condition].append(utterance)
    return [carrier for carriers in carriers_by_condition.values() for carrier in carriers[:max_count_per_condition]]


def sample_word_target(carrier: Utterance, utterances: Sequence[Utterance], rng: np.random.Generator) -> str:
    """Change one word. Outside English, replace the longest word with one from a transcript in the same language."""
    text = carrier.transcript
    if carrier.language == "en":
        return change_one_word(text, rng)
    vocabulary = {
        normalize_text(word, carrier.language)
        for utterance in utterances
        if utterance.language == carrier.language
        for word in split_words(utterance.transcript)
    }
    candidates = sorted(word for word in vocabulary if has_words(word) and word not in text.casefold())
    if not candidates:
        return change_one_word(text, rng)
    start, end = max(find_word_ranges(text), key=lambda bounds: bounds[1] - bounds[0])
    old_word = text[start:end].rstrip(".,!?。")
    new_word = str(rng.choice(candidates))
    if old_word.istitle():
        new_word = new_word.capitalize()
    return text[:start] + new_word + text[start + len(old_word) :]
