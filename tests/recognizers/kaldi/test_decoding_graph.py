import numpy as np
import pytest

from earguard.errors import LimitError, ModelError, UsageError
from earguard.recognizers.kaldi.loss import DifferentiableModel
from tests.helpers.kaldi import GRAPH_ARCS, PDF_COUNT, WORD_LABELS, serialize_fst_header


@pytest.fixture
def graph(model_directory):
    return DifferentiableModel(model_directory).graph


def iter_paths(state, frame_count):
    """Yield the PDFs and the word labels of every path from `state` to the final state."""
    if state == 0 and frame_count == 0:
        yield [], []
    for _, destination, transition_id, word_label in GRAPH_ARCS[state]:
        pdf_ids = [transition_id if transition_id % 2 else transition_id - 2] if transition_id else []
        if len(pdf_ids) <= frame_count:
            for later_pdf_ids, later_labels in iter_paths(destination, frame_count - len(pdf_ids)):
                yield pdf_ids + later_pdf_ids, [word_label, *later_labels] if word_label else later_labels


def convert_to_lookahead(model_directory, grammar_type):
    graph_directory = model_directory / "graph"
    wrapper = serialize_fst_header("olabel_lookahead") + bytes(4)
    (graph_directory / "HCLr.fst").write_bytes(wrapper + (graph_directory / "HCLG.fst").read_bytes())
    (graph_directory / "Gr.fst").write_bytes(serialize_fst_header(grammar_type, symbols={"first": 1, "second": 2}))
    (graph_directory / "HCLG.fst").unlink()


@pytest.mark.parametrize("text", ["", "one", "two", "two one", "one one two"])
def test_align_frames_equals_exhaustive_search(graph, text):
    frame_count = 6
    scores = np.random.default_rng(0).standard_normal((2, frame_count, PDF_COUNT), np.float32)
    target_labels = [WORD_LABELS[word] for word in text.split()]
    paths = np.array([pdf_ids for pdf_ids, labels in iter_paths(0, frame_count) if labels == target_labels])
    path_scores = scores[:, np.arange(frame_count), paths].sum(2)
    alignment = graph.compile_alignment_graph(text.split()).align_frames(scores)
    np.testing.assert_array_equal(alignment.pdf_ids, paths[path_scores.argmax(1)])
    np.testing.assert_array_equal(alignment.phone_ids, 1 + alignment.pdf_ids // 2)
    np.testing.assert_allclose(alignment.log_likelihoods, path_scores.max(1), atol=1e-5)


def test_align_frames_too_few_frames(graph):
    with pytest.raises(LimitError, match="3 frames"):
        graph.compile_alignment_graph(["two", "two"]).align_frames(np.zeros((1, 3, PDF_COUNT), np.float32))


def test_compile_alignment_graph_word_without_path(graph):
    with pytest.raises(UsageError, match="no path"):
        graph.compile_alignment_graph(["one", "unreachable"])


def test_tokenize_text_written_form(graph):
    assert graph.tokenize_text("One, - 2!", "en") == ["one", "two"]


def test_tokenize_text_unknown_word(graph):
    with pytest.raises(UsageError, match="'three' is not in the vocabulary"):
        graph.tokenize_text("one three", "en")


def test_lookahead_graph_uses_grammar_symbols(model_directory):
    convert_to_lookahead(model_directory, "ngram")
    alignment_graph = DifferentiableModel(model_directory).graph.compile_alignment_graph(["second"])
    assert alignment_graph.align_frames(np.zeros((1, 2, PDF_COUNT), np.float32)).phone_ids.tolist() == [[3, 2]]


def test_lookahead_graph_unsupported_grammar(model_directory):
    convert_to_lookahead(model_directory, "const")
    with pytest.raises(ModelError, match="type ngram, got 'const'"):
        DifferentiableModel(model_directory)
