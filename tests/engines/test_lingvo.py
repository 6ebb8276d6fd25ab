"""The Lingvo engine, on a small untrained instance of Lingvo's ASR model, exported with its standard exporter."""

import shutil

import pytest
import tensorflow as tf
from absl import flags

from earguard import Guard
from earguard.audio.wav import encode_wav
from earguard.errors import ModelError
from earguard.recognizers.loading import load_recognizer
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, SAMPLES_DIRECTORY

try:
    from lingvo.core import base_model, inference_graph_exporter, predictor, tokenizers
    from lingvo.tasks.asr import model, model_test_input_generator
except tf.errors.NotFoundError as error:
    if "GLIBC" not in str(error):
        raise
    pytest.skip("Lingvo's wheel requires glibc 2.38 or later", allow_module_level=True)

pytestmark = pytest.mark.slow

GRAPH_FILENAME = "inference.pbtxt"
CHECKPOINT_PREFIX = "ckpt-0"
VOCABULARY_SIZE = 32


def create_model_params():
    task = model.AsrModel.Params().Set(name="asr")
    task.input = model_test_input_generator.TestInputGenerator.Params().Set(
        tokenizer=tokenizers.AsciiTokenizer.Params()
    )
    task.encoder.Set(input_shape=[None, None, 80, 1], lstm_cell_size=8, num_lstm_layers=1, num_conv_lstm_layers=0)
    task.encoder.Set(conv_filter_shapes=[(3, 3, 1, 2), (3, 3, 2, 2)], conv_filter_strides=[(2, 2), (2, 2)])
    task.decoder.Set(source_dim=16, rnn_cell_dim=8, emb_dim=8, target_seq_len=12)
    task.decoder.emb.vocab_size = VOCABULARY_SIZE
    task.decoder.softmax.num_classes = VOCABULARY_SIZE
    task.decoder.beam_search.Set(num_hyps_per_beam=2, force_eos_in_last_step=True, valid_eos_max_logit_delta=0.0)
    return base_model.SingleTaskModel.Params(task)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    flags.FLAGS.mark_as_parsed()
    directory = tmp_path_factory.mktemp("lingvo")
    graph = inference_graph_exporter.InferenceGraphExporter.Export(
        create_model_params(), export_path=str(directory / GRAPH_FILENAME), random_seed=1
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph.graph_def, name="")
        session.run("init_all_variables")
        saver = graph.saver_def
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(directory / CHECKPOINT_PREFIX)})
    return directory


def test_transcribe_matches_top_predictor_hypothesis(model_directory):
    reference_predictor = predictor.Predictor(
        str(model_directory / GRAPH_FILENAME), checkpoint=str(model_directory / CHECKPOINT_PREFIX), device_type="cpu"
    )
    clips = [CLEAN_AUDIO, OTHER_AUDIO]
    expected = []
    for clip in clips:
        [hypotheses] = reference_predictor.Run(["hypotheses"], wav=encode_wav(clip))
        expected.append(hypotheses[0, 0].decode().strip())
    transcripts = load_recognizer(f"lingvo:{model_directory}").transcribe(clips)
    assert "" not in expected
    assert [transcript.text for transcript in transcripts] == expected


def test_guard_flags_untrained_model_output(model_directory):
    result = Guard(f"lingvo:{model_directory}").check(SAMPLES_DIRECTORY / "clean.wav")
    assert result.verdict == "attacked"
    assert result.text.lower().endswith("young man.")


def test_load_recognizer_missing_checkpoint(model_directory, tmp_path):
    """Without a checkpoint, Lingvo would run the graph with random weights."""
    shutil.copy(model_directory / GRAPH_FILENAME, tmp_path)
    with pytest.raises(ModelError, match="checkpoint"):
        load_recognizer(f"lingvo:{tmp_path}")
