"""Extraction of a trainable detector's features from recordings."""

from torch import Tensor

from earguard.audio import AudioSource
from earguard.audio.decode import open_audio
from earguard.audio.segments import split_segments
from earguard.detectors.trainable.base import TrainableDetector
from earguard.recognizers.base import Recognizer, Transcript

_EMPTY_TRANSCRIPT = Transcript("", "")


def extract_features(
    detector: TrainableDetector, recognizer: Recognizer, source: AudioSource, sample_rate: int | None
) -> list[Tensor]:
    """Return one tensor of shape (frames, feature count) for each non-blank segment, split as the guard does."""
    features = []
    with open_audio(source, sample_rate) as stream_blocks:
        for segment in split_segments(stream_blocks()):
            if segment.is_blank:
                continue
            transcript = recognizer.transcribe([segment.samples])[0] if detector.reads_logits else _EMPTY_TRANSCRIPT
            features.append(detector.compute_clip_features(segment.samples, transcript))
    return features
