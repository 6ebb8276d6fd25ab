"""The loss of an adaptive attack on the witness detector, derived from its scoring terms."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from earguard.detectors.base import AdaptiveLoss, create_target_loss
from earguard.detectors.witness.config import ScoringTerm
from earguard.detectors.witness.model_inputs import ModelRole
from earguard.detectors.witness.transforms import RandomTransforms
from earguard.recognizers.base import Recognizer, Transcript


def create_term_loss(
    terms: Iterable[ScoringTerm],
    target: Transcript,
    load_model: Callable[[ModelRole], Recognizer],
    create_transforms: Callable[[Tensor, np.random.Generator], RandomTransforms],
) -> AdaptiveLoss:
    """Return the weighted sum of each term's negative log-likelihood of `target`, under new transforms per call (EOT).

    Args:
        terms: The terms that the attack must defeat.
        target: The transcript to force.
        load_model: Returns the differentiable model for a role.
        create_transforms: Returns the defense's transforms of a waveform.
    """
    role_order = list(ModelRole)
    ordered_terms = sorted(terms, key=lambda term: role_order.index(term.input.model))
    loss_functions = [create_target_loss(load_model(term.input.model), target) for term in ordered_terms]

    def compute_loss(waveform: Tensor, logits: Tensor, rng: np.random.Generator) -> Tensor:
        transforms = create_transforms(waveform, rng)
        losses = []
        for term, loss_function in zip(ordered_terms, loss_functions, strict=True):
            weight = term.weight if term.attack_weight is None else term.attack_weight
            transformed = transforms.apply_transform(term.input.transform)
            losses.append(weight * loss_function(transformed[None]).nll[0])
        return torch.stack(losses).sum()

    return compute_loss
