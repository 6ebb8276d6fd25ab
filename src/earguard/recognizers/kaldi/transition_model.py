"""Kaldi's transition model, which maps the input labels of a decoding graph to network outputs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earguard.recognizers.kaldi.binary_reader import KaldiReader

type _Topology = list[list[int]]
"""The destination of each transition of each HMM state."""


@dataclass(frozen=True)
class TransitionModel:
    """Arrays that are indexed by transition ID. Element 0 stands for epsilon, and is -1."""

    pdf_ids: NDArray[np.int64]
    phone_ids: NDArray[np.int64]


def read_transition_model(reader: KaldiReader) -> TransitionModel:
    reader.expect_token("<TransitionModel>")
    topologies_by_phone = _read_topologies(reader)
    has_self_loop_pdfs = reader.read_token() == "<Tuples>"
    pdf_ids = [-1]
    phone_ids = [-1]
    for _ in range(reader.read_int()):
        phone_id = reader.read_int()
        state_index = reader.read_int()
        forward_pdf_id = reader.read_int()
        self_loop_pdf_id = reader.read_int() if has_self_loop_pdfs else forward_pdf_id
        for destination_index in topologies_by_phone[phone_id][state_index]:
            pdf_ids.append(self_loop_pdf_id if destination_index == state_index else forward_pdf_id)
            phone_ids.append(phone_id)
    reader.expect_token("</Tuples>" if has_self_loop_pdfs else "</Triples>")
    reader.expect_token("<LogProbs>")
    reader.read_tensor()  # The graph's weights include the transition probabilities.
    reader.expect_token("</LogProbs>")
    reader.expect_token("</TransitionModel>")
    return TransitionModel(np.array(pdf_ids), np.array(phone_ids))


def _read_topologies(reader: KaldiReader) -> dict[int, _Topology]:
    reader.expect_token("<Topology>")
    phone_ids = reader.read_int_vector()
    topology_indices = reader.read_int_vector()
    topology_count = reader.read_int()
    pdf_classes_per_state = 1
    if topology_count == -1:  # This marks the format in which a self-loop has its own PDF class.
        pdf_classes_per_state = 2
        topology_count = reader.read_int()
    topologies = []
    for _ in range(topology_count):
        state_count = reader.read_int()
        topologies.append([_read_state_destinations(reader, pdf_classes_per_state) for _ in range(state_count)])
    reader.expect_token("</Topology>")
    return {phone_id: topologies[topology_indices[phone_id]] for phone_id in phone_ids}


def _read_state_destinations(reader: KaldiReader, pdf_class_count: int) -> list[int]:
    for _ in range(pdf_class_count):
        reader.read_int()
    destinations = []
    for _ in range(reader.read_int()):
        destinations.append(reader.read_int())
        reader.read_float()
    return destinations
