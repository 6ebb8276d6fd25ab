import io

import numpy as np
import pytest
import torch

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.errors import AudioError, LimitError, NotFoundError, UsageError
from tests.helpers.audio import CLEAN_AUDIO, SAMPLES_DIRECTORY, NonSeekableStream, make_silence


@pytest.mark.parametrize(
    "create_source",
    [
        pytest.param(lambda path: path, id="path"),
        pytest.param(str, id="string"),
        pytest.param(lambda path: path.read_bytes(), id="bytes"),
        pytest.param(lambda path: io.BytesIO(path.read_bytes()), id="file"),
        pytest.param(lambda path: NonSeekableStream(path.read_bytes()), id="pipe"),
    ],
)
def test_read_source_types(create_source):
    assert np.array_equal(read(create_source(SAMPLES_DIRECTORY / "clean.wav")), CLEAN_AUDIO)


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(CLEAN_AUDIO.astype(np.float64), id="float64"),
        pytest.param(torch.tensor(CLEAN_AUDIO), id="tensor"),
        pytest.param((CLEAN_AUDIO * 2**15).astype(np.int16), id="int16"),
        pytest.param((CLEAN_AUDIO * 2**15).astype(np.int64), id="pcm16_in_int64"),
        pytest.param((CLEAN_AUDIO * 2**31).astype(np.int32), id="int32"),
        pytest.param((CLEAN_AUDIO * 2**15 + 2**15).astype(np.uint16), id="uint16"),
        pytest.param(np.stack([CLEAN_AUDIO, CLEAN_AUDIO]), id="channels_first"),
        pytest.param(np.stack([CLEAN_AUDIO, CLEAN_AUDIO], axis=1), id="channels_last"),
        pytest.param(np.stack([CLEAN_AUDIO, -CLEAN_AUDIO], axis=1), id="inverted_polarity"),
    ],
)
def test_read_array_types_and_layouts(array):
    assert np.allclose(read(array, SAMPLE_RATE), CLEAN_AUDIO, atol=1e-6)


def test_read_empty_array():
    samples = read(np.zeros(0), SAMPLE_RATE)
    assert samples.shape == (0,)
    assert samples.dtype == np.float32


def test_read_leaves_file_object_open():
    with (SAMPLES_DIRECTORY / "clean.wav").open("rb") as file:
        read(file)
        assert not file.closed


def test_read_enforces_max_s():
    assert len(read(make_silence(2), sample_rate=SAMPLE_RATE, max_s=2)) == 2 * SAMPLE_RATE
    with pytest.raises(LimitError, match="limit of 1 s"):
        read(make_silence(2), sample_rate=SAMPLE_RATE, max_s=1)


@pytest.mark.parametrize(
    ("source", "sample_rate", "error_type", "message"),
    [
        pytest.param(b"", None, AudioError, "empty", id="empty"),
        pytest.param(b"not audio at all" * 20, None, AudioError, "not audio", id="not_audio"),
        pytest.param("no/such.wav", None, NotFoundError, "No such file", id="missing_file"),
        pytest.param(CLEAN_AUDIO, None, UsageError, "sample_rate", id="array_without_sample_rate"),
        pytest.param(b"RIFF", 8000, UsageError, "sample_rate=8000", id="bytes_with_sample_rate"),
        pytest.param(np.array([0.0, np.nan]), SAMPLE_RATE, AudioError, "NaN", id="nan"),
        pytest.param(np.zeros((2, 2, 2)), SAMPLE_RATE, AudioError, "shape", id="three_dimensions"),
        pytest.param(np.zeros(9, bool), SAMPLE_RATE, AudioError, "bool", id="unsupported_dtype"),
        pytest.param(np.zeros((100, 100)), SAMPLE_RATE, LimitError, "channels", id="too_many_channels"),
        pytest.param(CLEAN_AUDIO, 1, LimitError, "sample rate", id="sample_rate_too_low"),
        pytest.param(io.StringIO("text"), None, UsageError, "binary", id="text_file"),
    ],
)
def test_read_invalid_input(source, sample_rate, error_type, message):
    with pytest.raises(error_type, match=message):
        read(source, sample_rate)
