"""Whisper's input features."""

from dataclasses import dataclass
from typing import Self

from earguard.audio import MAX_SEGMENT_S, MAX_SEGMENT_SAMPLES, SAMPLE_RATE
from earguard.backends.checkpoint import Checkpoint
from earguard.dsp.arrays import Array, pad_last_axis
from earguard.dsp.mel import compute_log_mel, create_mel_filterbank
from earguard.errors import LimitError

_DEFAULT_FFT_SIZE = 400
_DEFAULT_HOP_SAMPLES = 160
_SHORT_PADDING_SAMPLES = SAMPLE_RATE // 2


@dataclass(frozen=True)
class WhisperFeatureExtractor:
    """The front end of one checkpoint, for arrays and tensors."""

    band_count: int
    fft_size: int
    hop_samples: int

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        config = checkpoint.read_feature_config()
        return cls(
            checkpoint.read_json("config.json")["num_mel_bins"],
            config.get("n_fft", _DEFAULT_FFT_SIZE),
            config.get("hop_length", _DEFAULT_HOP_SAMPLES),
        )

    def __call__(self, waveform: Array, *, pad_to_segment: bool = True, window_scale: float = 1.0) -> Array:
        """Compute the differentiable log-mel spectrogram, shape (bands, frames).

        Args:
            waveform: Shape (samples,).
            pad_to_segment: Pad with silence to 30 s. Otherwise, append at most half a second of silence.
            window_scale: The length of the STFT window, relative to the default.

        Raises:
            LimitError: The waveform is longer than 30 s.
        """
        if len(waveform) > MAX_SEGMENT_SAMPLES:
            duration_s = len(waveform) / SAMPLE_RATE
            raise LimitError(f"the clip is {duration_s:.1f} s long; Whisper accepts at most {MAX_SEGMENT_S} s")
        padding_samples = MAX_SEGMENT_SAMPLES - len(waveform)
        if not pad_to_segment:
            padding_samples = min(padding_samples, _SHORT_PADDING_SAMPLES)
        waveform = pad_last_axis(waveform, 0, padding_samples)

        window_samples = 2 * round(self.fft_size * window_scale / 2)
        # A shorter window is zero-padded to the default FFT size.
        mel_filters = create_mel_filterbank(max(window_samples, self.fft_size), self.band_count, 0, SAMPLE_RATE / 2)
        # The power in a band is proportional to both the window length and the FFT size.
        power_gain = window_scale * max(window_scale, 1)
        return compute_log_mel(waveform, mel_filters / power_gain, window_samples, self.hop_samples)
