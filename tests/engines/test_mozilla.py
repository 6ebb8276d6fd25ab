"""Parity of DeepSpeech with TensorFlow: its MFCC operators, and checkpoints that it writes and runs."""

from dataclasses import dataclass

import numpy as np
import pytest
import python_speech_features
import tensorflow as tf
import torch

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import to_pcm16
from earguard.dsp.mfcc import compute_tensorflow_mfcc
from earguard.errors import ModelError
from earguard.recognizers.loading import load_recognizer
from tests.helpers.audio import CLEAN_AUDIO, make_silence

pytestmark = pytest.mark.slow

WIDTH = 48
VOCABULARY_SIZE = 29
MFCC_COUNT = 26
CONTEXT_FRAMES_PER_SIDE = 9
RELU_CLIP = 20
TOLERANCE = 2e-3


def compute_reference_tensorflow_mfcc(clip, window_samples=512):
    power = tf.raw_ops.AudioSpectrogram(
        input=clip[:, None], window_size=window_samples, stride=320, magnitude_squared=True
    )
    mfccs = tf.raw_ops.Mfcc(
        spectrogram=power,
        sample_rate=SAMPLE_RATE,
        dct_coefficient_count=MFCC_COUNT,
        upper_frequency_limit=SAMPLE_RATE / 2,
    )
    return mfccs[0].numpy()


def compute_reference_psf_mfcc(clip):
    return python_speech_features.mfcc(
        to_pcm16(clip), SAMPLE_RATE, winlen=0.032, winstep=0.02, numcep=MFCC_COUNT, winfunc=np.hamming
    )


@dataclass(frozen=True)
class Release:
    """The file name, variable names and forget bias of a Mozilla release."""

    checkpoint_name: str
    weight_template: str
    bias_template: str
    lstm_scope: str
    forget_bias: float


RELEASE_0_4_1 = Release(
    checkpoint_name="model.v0.4.1",
    weight_template="h{}",
    bias_template="b{}",
    lstm_scope="lstm_fused_cell",
    forget_bias=1.0,
)
RELEASE_0_9_3 = Release(
    checkpoint_name="best_dev-1466475",
    weight_template="layer_{}/weights",
    bias_template="layer_{}/bias",
    lstm_scope="cudnn_lstm/rnn/multi_rnn_cell/cell_0/cudnn_compatible_lstm_cell",
    forget_bias=0.0,
)


def stack_context_frames(mfccs):
    padded = np.pad(mfccs, ((CONTEXT_FRAMES_PER_SIDE, CONTEXT_FRAMES_PER_SIDE), (0, 0)))
    window_frames = 2 * CONTEXT_FRAMES_PER_SIDE + 1
    return np.stack([padded[start : start + window_frames].ravel() for start in range(len(mfccs))]).astype(np.float32)


def save_and_run_random_model(release, mfccs, checkpoint_prefix):
    """Save a narrow TensorFlow model with the layout of `release`, and return its logits for `mfccs`."""
    rng = np.random.default_rng(0)

    def create_variable(name, *shape):
        initial_value = rng.standard_normal(shape) / np.sqrt(shape[0])
        return tf.compat.v1.Variable(initial_value.astype(np.float32), name=name)

    def apply_linear(inputs, layer_number, output_size):
        weight = create_variable(release.weight_template.format(layer_number), inputs.shape[1], output_size)
        bias = create_variable(release.bias_template.format(layer_number), output_size)
        return inputs @ weight + bias

    def apply_hidden_layer(inputs, layer_number):
        return tf.clip_by_value(apply_linear(inputs, layer_number, WIDTH), 0, RELU_CLIP)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        hidden = tf.constant(stack_context_frames(mfccs))
        for layer_number in (1, 2, 3):
            hidden = apply_hidden_layer(hidden, layer_number)
        initial_state = tf.zeros([1, WIDTH])
        peephole_weight = tf.zeros([WIDTH])
        lstm_outputs = tf.raw_ops.BlockLSTM(
            seq_len_max=len(mfccs),
            x=hidden[:, None],
            w=create_variable(f"{release.lstm_scope}/kernel", 2 * WIDTH, 4 * WIDTH),
            b=create_variable(f"{release.lstm_scope}/bias", 4 * WIDTH),
            forget_bias=release.forget_bias,
            cell_clip=-1,
            cs_prev=initial_state,
            h_prev=initial_state,
            wci=peephole_weight,
            wcf=peephole_weight,
            wco=peephole_weight,
        )
        hidden = apply_hidden_layer(lstm_outputs.h[:, 0], layer_number=5)
        logits = apply_linear(hidden, layer_number=6, output_size=VOCABULARY_SIZE)
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver().save(session, str(checkpoint_prefix))
        return session.run(logits)


@pytest.mark.parametrize(
    "clip",
    [
        pytest.param(CLEAN_AUDIO, id="speech"),
        pytest.param(CLEAN_AUDIO[:512], id="one_frame"),
        pytest.param(CLEAN_AUDIO[:5000], id="partial_last_frame"),
        pytest.param(np.concatenate([make_silence(0.2), CLEAN_AUDIO]), id="digital_silence"),
    ],
)
def test_compute_tensorflow_mfcc_matches_tensorflow(clip):
    expected = compute_reference_tensorflow_mfcc(clip)
    assert compute_tensorflow_mfcc(torch.tensor(clip)).numpy() == pytest.approx(expected, abs=TOLERANCE)


def test_compute_tensorflow_mfcc_double_window_matches_except_first_coefficient():
    expected = compute_reference_tensorflow_mfcc(CLEAN_AUDIO, window_samples=1024)
    mfccs = compute_tensorflow_mfcc(torch.tensor(CLEAN_AUDIO), window_scale=2).numpy()
    assert mfccs[:, 1:] == pytest.approx(expected[:, 1:], abs=TOLERANCE)


@pytest.mark.parametrize(
    ("release", "compute_reference_mfcc"),
    [
        pytest.param(RELEASE_0_4_1, compute_reference_psf_mfcc, id="0.4.1"),
        pytest.param(RELEASE_0_9_3, compute_reference_tensorflow_mfcc, id="0.9.3"),
    ],
)
def test_checkpoint_logits_match_tensorflow(tmp_path, release, compute_reference_mfcc):
    checkpoint_prefix = tmp_path / release.checkpoint_name
    expected = save_and_run_random_model(release, compute_reference_mfcc(CLEAN_AUDIO), checkpoint_prefix)
    for path in (tmp_path, checkpoint_prefix):
        logits = load_recognizer(f"deepspeech:{path}").compute_logits(torch.tensor(CLEAN_AUDIO)[None])[0]
        assert logits.numpy() == pytest.approx(expected, abs=TOLERANCE)


@pytest.fixture
def unrelated_checkpoint_directory(tmp_path):
    tf.train.Checkpoint(weight=tf.Variable(1.0)).write(str(tmp_path / "unrelated"))
    return tmp_path


def test_load_recognizer_unknown_layout(unrelated_checkpoint_directory):
    with pytest.raises(ModelError, match="variable layout"):
        load_recognizer(f"deepspeech:{unrelated_checkpoint_directory}")


def test_load_recognizer_corrupt_index(unrelated_checkpoint_directory):
    (unrelated_checkpoint_directory / "unrelated.index").write_bytes(b"corrupt")
    with pytest.raises(ModelError, match="cannot read"):
        load_recognizer(f"deepspeech:{unrelated_checkpoint_directory}")
