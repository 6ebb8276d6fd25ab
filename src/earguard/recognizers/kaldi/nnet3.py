"""The computation graph of an nnet3 network, evaluated in PyTorch on only the frames that its output needs."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from graphlib import TopologicalSorter

import torch
from torch import Tensor

from earguard.recognizers.kaldi.binary_reader import KaldiReader
from earguard.recognizers.kaldi.components import Component, read_component
from earguard.recognizers.kaldi.descriptors import Descriptor, Term, parse_descriptor

FEATURE_NODE = "input"
IVECTOR_NODE = "ivector"
_OUTPUT_NODE = "output"
_MAX_CONFIG_BYTES = 1 << 20
_ATTRIBUTE_PATTERN = re.compile(r"([\w-]+)=(.*?)(?=\s+[\w-]+=|\s*$)")

type InputProvider = Callable[[Tensor], Tensor]
"""Maps frame indices, which may lie outside the clip, to values of shape (clips, frames, features)."""


@dataclass(frozen=True)
class _Node:
    descriptor: Descriptor
    function: Callable[[Tensor], Tensor]


class Network:
    """The nodes that the node `output` depends on.

    Attributes:
        input_names: The input nodes among them.
        right_context: The number of future feature frames that an output frame depends on.
    """

    def __init__(self, nodes: Mapping[str, _Node]) -> None:
        dependencies = {}
        pending_names = [_OUTPUT_NODE]
        while pending_names:
            name = pending_names.pop()
            if name not in dependencies and name not in (FEATURE_NODE, IVECTOR_NODE):
                dependencies[name] = [term.node_name for terms in nodes[name].descriptor for term in terms]
                pending_names += dependencies[name]
        sorted_names = list(TopologicalSorter(dependencies).static_order())
        self._nodes = {name: nodes[name] for name in sorted_names if name in dependencies}
        self.input_names = frozenset(sorted_names) - dependencies.keys()
        self.right_context = self._find_required_frames(range(1))[FEATURE_NODE][-1]

    def compute_output(self, inputs: Mapping[str, InputProvider], output_frames: range) -> Tensor:
        """Return shape (clips, len(output_frames), PDFs). `inputs` has a provider for each of `input_names`."""
        required_frames = self._find_required_frames(output_frames)
        values = {name: inputs[name](torch.tensor(required_frames[name])) for name in self.input_names}

        def evaluate_term(term: Term, frames: range) -> Tensor:
            source_frames = required_frames[term.node_name]
            value = values[term.node_name]
            if term.offset or frames != source_frames:
                first_index = source_frames.index(frames[0] + term.offset)
                last_index = source_frames.index(frames[-1] + term.offset)
                value = value[:, first_index : last_index + 1 : frames.step // source_frames.step]
            return value if term.scale == 1 else term.scale * value

        for name, node in self._nodes.items():
            parts = [
                reduce(torch.add, [evaluate_term(term, required_frames[name]) for term in terms])
                for terms in node.descriptor
            ]
            values[name] = node.function(parts[0] if len(parts) == 1 else torch.cat(parts, 2))
        return values[_OUTPUT_NODE]

    def _find_required_frames(self, output_frames: range) -> dict[str, range]:
        """Return, for each node, the smallest arithmetic progression of frames that covers all of its uses."""
        required_frames = {_OUTPUT_NODE: output_frames}
        for name, node in reversed(self._nodes.items()):
            frames = required_frames[name]
            for terms in node.descriptor:
                for term in terms:
                    used = range(frames.start + term.offset, frames.stop + term.offset, frames.step)
                    known = required_frames.get(term.node_name, used)
                    step = math.gcd(used.step, known.step, used.start - known.start)
                    required_frames[term.node_name] = range(min(used[0], known[0]), max(used[-1], known[-1]) + 1, step)
        return required_frames


def read_network(reader: KaldiReader) -> Network:
    """Read an `<Nnet3>` block, or raise `ValueError` if it is recurrent or has an unsupported component."""
    reader.expect_token("<Nnet3>")
    config_lines = reader.read_until(b"\n\n", _MAX_CONFIG_BYTES).strip().splitlines()
    reader.expect_token("<NumComponents>")
    components = {}
    for _ in range(reader.read_int()):
        reader.expect_token("<ComponentName>")
        component_name = reader.read_token()
        components[component_name] = read_component(reader)
    reader.expect_token("</Nnet3>")

    nodes = {}
    for line in config_lines:
        node_type = line.split()[0]
        attributes = dict(_ATTRIBUTE_PATTERN.findall(line))
        if node_type != "input-node":
            nodes[attributes["name"]] = _create_node(node_type, attributes, components)
    return Network(nodes)


def _create_node(node_type: str, attributes: Mapping[str, str], components: Mapping[str, Component]) -> _Node:
    if node_type == "dim-range-node":
        start = int(attributes["dim-offset"])
        end = start + int(attributes["dim"])
        return _Node([[Term(attributes["input-node"])]], lambda inputs: inputs[..., start:end])
    descriptor = parse_descriptor(attributes["input"])
    if node_type == "output-node":
        return _Node(descriptor, lambda inputs: inputs)
    component = components[attributes["component"]]
    spliced_descriptor = [
        [term._replace(offset=term.offset + time_offset) for term in terms]
        for time_offset in component.time_offsets
        for terms in descriptor
    ]
    return _Node(spliced_descriptor, component.function)
