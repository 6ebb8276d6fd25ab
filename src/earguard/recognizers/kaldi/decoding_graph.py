"""The decoding graph of a Vosk model, and its restriction to one word sequence."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from earguard.errors import ModelError, UsageError
from earguard.recognizers.kaldi.alignment import AlignmentGraph, Arc
from earguard.recognizers.kaldi.fst import read_fst, read_fst_header, read_text_symbols
from earguard.recognizers.kaldi.transition_model import TransitionModel
from earguard.text.normalize import has_words
from earguard.text.spoken_form import to_spoken_text


class DecodingGraph:
    """`HCLG.fst` or, for a lookahead graph, `HCLr.fst`, which has the pronunciations but no language model."""

    def __init__(self, graph_directory: Path, transition_model: TransitionModel) -> None:
        self._transition_model = transition_model
        graph_path = graph_directory / "HCLG.fst"
        if graph_path.exists():
            self._word_labels = read_fst_header(graph_path).output_symbols
        else:
            graph_path = graph_directory / "HCLr.fst"
            grammar_header = read_fst_header(graph_directory / "Gr.fst")
            # Only an `ngram` FST is an acceptor, whose output symbols are also the relabeled outputs of HCLr.fst.
            if grammar_header.fst_type != "ngram":
                raise ModelError(f"Kaldi gradients require a Gr.fst of type ngram, got {grammar_header.fst_type!r}")
            self._word_labels = grammar_header.output_symbols
        self._word_labels = self._word_labels or read_text_symbols(graph_directory / "words.txt")

        self._fst = read_fst(graph_path)
        self._has_no_output = self._fst.output_labels == 0
        state_count = len(self._fst.final_costs)
        endpoints = (self._fst.sources[self._has_no_output], self._fst.destinations[self._has_no_output])
        self._successors = csr_array((np.ones(len(endpoints[0]), bool), endpoints), shape=(state_count, state_count))
        self._predecessors = self._successors.T.tocsr()

    def tokenize_text(self, text: str, language: str) -> list[str]:
        """Split `text` into vocabulary words. A word that is not one verbatim is converted to its spoken form.

        Raises:
            UsageError: The vocabulary has neither form of a word.
        """
        words = []
        for written_word in filter(has_words, text.split()):
            is_known = written_word in self._word_labels
            for word in [written_word] if is_known else to_spoken_text(written_word, language=language).words:
                if not self._word_labels.get(word):
                    raise UsageError(f"the target word {word!r} is not in the vocabulary of the Kaldi model")
                words.append(word)
        return words

    def compile_alignment_graph(self, words: Sequence[str]) -> AlignmentGraph:
        """Return the paths that output exactly `words`, with every pronunciation and optional silence.

        This is a composition with a linear acceptor. A state of the result is a pair of the number of words that were
        output and a state of the graph.

        Raises:
            UsageError: The graph has no such path.
        """
        fst = self._fst
        final_states = np.flatnonzero(np.isfinite(fst.final_costs))
        entry_states: NDArray[np.integer] = np.array([fst.start_state])
        exit_states: NDArray[np.integer]
        arcs = []
        for position, word in enumerate([*words, None]):
            is_reachable = _find_reachable_states(self._successors, entry_states)
            if word is None:
                word_arcs = np.zeros(0, np.int64)
                final_states = final_states[is_reachable[final_states]]
                exit_states = final_states
            else:
                word_arcs = np.flatnonzero(fst.output_labels == self._word_labels[word])
                word_arcs = word_arcs[is_reachable[fst.sources[word_arcs]]]
                exit_states = fst.sources[word_arcs]
            if not len(exit_states):
                raise UsageError(f"the Kaldi model's graph has no path for the target {' '.join(words)!r}")
            is_on_path = _find_reachable_states(self._predecessors, exit_states, is_reachable)
            inner_arcs = np.flatnonzero(self._has_no_output & is_on_path[fst.sources] & is_on_path[fst.destinations])
            arcs += [self._create_arc(arc_index, position, position) for arc_index in inner_arcs.tolist()]
            arcs += [self._create_arc(arc_index, position, position + 1) for arc_index in word_arcs.tolist()]
            entry_states = fst.destinations[word_arcs]
        final_costs = {(len(words), int(state)): float(fst.final_costs[state]) for state in final_states}
        return AlignmentGraph(arcs, (0, fst.start_state), final_costs, self._transition_model)

    def _create_arc(self, arc_index: int, source_position: int, destination_position: int) -> Arc:
        fst = self._fst
        input_label = int(fst.input_labels[arc_index])
        is_disambiguation_symbol = input_label >= len(self._transition_model.pdf_ids)
        return Arc(
            source=(source_position, int(fst.sources[arc_index])),
            destination=(destination_position, int(fst.destinations[arc_index])),
            transition_id=0 if is_disambiguation_symbol else input_label,
            cost=float(fst.costs[arc_index]),
        )


def _find_reachable_states(
    adjacency: csr_array, start_states: NDArray[np.integer], is_allowed: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """Return the mask of a breadth-first search, which enters only the states where `is_allowed` is True."""
    is_reached = np.zeros(adjacency.shape[0], bool)
    frontier = start_states
    while len(frontier):
        is_reached[frontier] = True
        neighbors = adjacency[frontier].indices
        if is_allowed is not None:
            neighbors = neighbors[is_allowed[neighbors]]
        frontier = np.unique(neighbors[~is_reached[neighbors]])
    return is_reached
