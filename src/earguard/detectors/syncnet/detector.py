"""The `syncnet` detector."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from earguard.audio import Audio
from earguard.audio.segments import Segment
from earguard.audio.video import FRAME_RATE, VideoReader
from earguard.backends.pytorch.device import select_device
from earguard.detectors.base import Evidence, VideoScorer
from earguard.detectors.syncnet.faces import FaceCropper
from earguard.detectors.syncnet.model import MAX_OFFSET_FRAMES, SAMPLES_PER_FRAME, SyncModel, compute_confidence
from earguard.detectors.syncnet.network import WINDOW_FRAMES
from earguard.detectors.syncnet.weights import WEIGHTS_FILENAME, load_network
from earguard.errors import UsageError
from earguard.recognizers.base import Recognizer, Transcript

_MIN_SEGMENT_FRAMES = FRAME_RATE
"""A shorter segment has too few distinct offsets to estimate the distance of unsynchronized pairs."""


class SyncNetDetector:
    """Scores a segment by the negative of SyncNet's confidence that its audio belongs to the face in its video.

    Based on the detector of Ma et al. (2019). It does not test the transcript. Unlike SyncNet's reference pipeline, it
    finds faces with a Haar cascade, embeds every fifth video window, and wraps the audio around instead of padding it.

    Args:
        recognizer: Unused.
        device: Where the network runs.
        weights_directory: Contains the user's copy of the published checkpoint.
        max_offset_frames: The largest audio-video offset that counts as synchronized, in frames of 40 ms.
    """

    version = "1"

    def __init__(
        self,
        recognizer: Recognizer | None,
        device: str | None,
        *,
        weights_directory: Path | None = None,
        max_offset_frames: int = MAX_OFFSET_FRAMES,
    ) -> None:
        if not 0 <= max_offset_frames <= MAX_OFFSET_FRAMES:
            raise UsageError(f"max_offset_frames must be from 0 to {MAX_OFFSET_FRAMES}, got {max_offset_frames}")
        if weights_directory is None:
            raise UsageError(
                f"the detector syncnet has no weights; pass syncnet:DIRECTORY, where DIRECTORY has {WEIGHTS_FILENAME}"
            )
        face_cropper = FaceCropper()
        self.model = SyncModel(load_network(Path(weights_directory)), face_cropper, select_device(device))
        self._max_offset_frames = max_offset_frames

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        """Report that audio without video cannot be scored."""
        return Evidence(0.0, heard.language, is_supported=False, missing_input="video")

    def create_video_scorer(self, video: VideoReader) -> VideoScorer:
        # The separated channels of one interval are consecutive segments with the same video.
        embed_video = lru_cache(maxsize=1)(partial(self.model.embed_video, video))

        def score_segment(segment: Segment, transcript: Transcript) -> Evidence:
            start_frame = round(segment.start_s * FRAME_RATE)
            frame_count = len(segment.samples) // SAMPLES_PER_FRAME
            video_embeddings = embed_video(start_frame, max(frame_count, WINDOW_FRAMES))
            if isinstance(video_embeddings, str):
                return Evidence(0.0, transcript.language, is_supported=False, missing_input=video_embeddings)
            if frame_count < _MIN_SEGMENT_FRAMES:
                return Evidence(0.0, transcript.language, is_supported=False)
            audio_embeddings = self.model.embed_audio(segment.samples)
            confidence = compute_confidence(video_embeddings, audio_embeddings, self._max_offset_frames)
            return Evidence(-confidence, transcript.language)

        return score_segment
