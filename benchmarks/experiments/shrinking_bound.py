"""Carlini and Wagner's attack with its original optimizer and defaults, batched for `deepspeech:small`.

`cw` stops at its first success. This attack continues, and reduces its peak bound after each success.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from earguard.attacks.gradient import apply_perturbation
from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE, quantize_pcm16
from earguard.dsp.mfcc import compute_tensorflow_mfcc
from earguard.recognizers.ctc.loss import CtcLoss
from earguard.recognizers.deepspeech.model import TOKENIZER, DeepSpeechModel, stack_context_frames

# Amplitudes are in 16-bit units.
INITIAL_BOUND = 2000
BOUND_DECAY = 0.8
CHECK_INTERVAL_STEPS = 10
_LEARNING_RATE = 100
_NOISE_DEVIATION = 2


class Candidate(NamedTuple):
    """An iterate that decoded to its target with noise added. The caller must verify it without the noise."""

    carrier_index: int
    step_index: int
    audio: Audio
    """The carrier plus the perturbation, quantized to 16 bits."""


def iter_candidates(
    model: DeepSpeechModel, carriers: Sequence[Audio], targets: Sequence[str], step_count: int
) -> Iterator[Candidate]:
    """Run Adam on the sign of the CTC gradient, and yield each success in the order of the steps.

    Args:
        model: A model on the CPU with the MFCCs of release 0.9.3.
        carriers: One batch. Similar lengths minimize the padding.
        targets: The target transcript of each carrier, in the model's alphabet.
        step_count: The number of gradient steps.
    """
    generator = torch.Generator().manual_seed(0)
    loss_functions = [CtcLoss(nn.Identity(), TOKENIZER, target) for target in targets]
    variables = [torch.zeros(len(carrier), requires_grad=True) for carrier in carriers]
    bounds = [float(INITIAL_BOUND)] * len(carriers)
    optimizer = torch.optim.Adam(variables, _LEARNING_RATE, fused=True)

    for step_index in range(step_count):
        # The variables keep their range, so the effective learning rate decreases with the bound.
        perturbations = [
            variable.clamp(-INITIAL_BOUND, INITIAL_BOUND) * (bound / INITIAL_BOUND)
            for variable, bound in zip(variables, bounds, strict=True)
        ]
        noisy_waveforms = []
        for carrier, perturbation in zip(carriers, perturbations, strict=True):
            noise = _NOISE_DEVIATION * torch.randn(len(carrier), generator=generator)
            noisy_waveforms.append(apply_perturbation(carrier, (perturbation + noise) / PCM16_FULL_SCALE))
        outputs = [
            compute_loss(logits[None])
            for compute_loss, logits in zip(loss_functions, compute_batch_logits(model, noisy_waveforms), strict=True)
        ]

        gradients = torch.autograd.grad([output.loss[0] for output in outputs], variables)
        for variable, gradient in zip(variables, gradients, strict=True):
            variable.grad = gradient.sign()
        optimizer.step()

        if step_index % CHECK_INTERVAL_STEPS:
            continue
        for index, output in enumerate(outputs):
            if output.matches_target[0]:
                perturbation = perturbations[index].detach()
                bounds[index] = BOUND_DECAY * perturbation.abs().max().item()
                waveform = apply_perturbation(carriers[index], perturbation / PCM16_FULL_SCALE)
                yield Candidate(index, step_index, quantize_pcm16(waveform.numpy()))


def compute_batch_logits(model: DeepSpeechModel, waveforms: Sequence[Tensor]) -> list[Tensor]:
    """Return the logits of waveforms of different lengths, each of shape (frames, vocabulary), from one LSTM call.

    The padding follows the context stacking and the LSTM is unidirectional, so it does not change any logit.
    """
    inputs = [stack_context_frames(compute_tensorflow_mfcc(waveform[None]))[0] for waveform in waveforms]
    frame_counts = [len(frames) for frames in inputs]
    embeddings = model.embed_frames(torch.cat(inputs)).split(frame_counts)
    padded_logits = model.compute_logits(pad_sequence(list(embeddings), batch_first=True))
    return [logits[:frame_count] for logits, frame_count in zip(padded_logits, frame_counts, strict=True)]
