"""The embeddings of a segment's audio and video, and the confidence that they are synchronized."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.video import FRAME_RATE, VideoReader
from earguard.detectors.base import MissingInput
from earguard.detectors.syncnet.faces import FaceCropper
from earguard.detectors.syncnet.features import HOP_SAMPLES, compute_mfcc
from earguard.detectors.syncnet.network import WINDOW_FRAMES, SyncNet

SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
MAX_OFFSET_FRAMES = 15

_MFCCS_PER_FRAME = SAMPLES_PER_FRAME // HOP_SAMPLES
_AUDIO_BATCH_SIZE = 64
# Audio without a face is not checked, so these two limit how much of it a scored segment can contain.
_MAX_MISSING_FRACTION = 0.25
_MAX_GAP_WINDOWS = FRAME_RATE // WINDOW_FRAMES

type Embeddings = NDArray[np.float32]
"""Shape (windows, dimensions)."""


@dataclass(frozen=True)
class VideoEmbeddings:
    """The embeddings of the windows that have a face."""

    frame_indices: NDArray[np.intp]
    """The first frame of each window, relative to the segment."""
    values: Embeddings


class SyncModel:
    """Runs SyncNet on decoded audio and video."""

    def __init__(self, network: SyncNet, face_cropper: FaceCropper, device: torch.device) -> None:
        self._network = network.to(device)
        self._face_cropper = face_cropper
        self._device = device

    @torch.inference_mode()
    def embed_audio(self, samples: Audio) -> Embeddings:
        """Embed the window that starts at each video frame. `samples` must have at least one window."""
        windows = sliding_window_view(compute_mfcc(samples), WINDOW_FRAMES * _MFCCS_PER_FRAME, axis=0)
        batches = torch.tensor(windows[::_MFCCS_PER_FRAME], device=self._device).split(_AUDIO_BATCH_SIZE)
        return torch.cat([self._network.embed_audio(batch) for batch in batches]).numpy(force=True)

    @torch.inference_mode()
    def embed_video(self, video: VideoReader, start_frame: int, frame_count: int) -> VideoEmbeddings | MissingInput:
        """Embed consecutive windows that do not overlap, or return the input that too many of them lack."""
        window_starts = np.arange(0, frame_count - WINDOW_FRAMES + 1, WINDOW_FRAMES)
        has_video = []
        has_face = []
        embeddings = []
        for window_start in (start_frame + window_starts).tolist():
            candidates = map(video.read_image, range(window_start, window_start + WINDOW_FRAMES))
            images = [image for image in candidates if image is not None]
            is_complete = len(images) == WINDOW_FRAMES
            box = self._face_cropper.detect_face(images[WINDOW_FRAMES // 2]) if is_complete else None
            has_video.append(is_complete)
            has_face.append(box is not None)
            if box is not None:
                crops = torch.tensor(self._face_cropper.crop_face(images, box), device=self._device)
                embeddings.append(self._network.embed_video(crops[None]))
        if not _has_sufficient_coverage(has_video):
            return "video"
        if not _has_sufficient_coverage(has_face):
            return "face"
        return VideoEmbeddings(window_starts[has_face], torch.cat(embeddings).numpy(force=True))


def compute_confidence(video: VideoEmbeddings, audio: Embeddings, max_offset_frames: int) -> float:
    """Return the median of the mean distances at all offsets, minus their minimum within `max_offset_frames`.

    The audio index wraps around, so that every offset averages the same number of pairs.
    """
    offsets = np.arange(-MAX_OFFSET_FRAMES, MAX_OFFSET_FRAMES + 1)
    shifted_audio = audio[(video.frame_indices + offsets[:, None]) % len(audio)]
    mean_distances = np.linalg.norm(shifted_audio - video.values, axis=2).mean(axis=1)
    return float(np.median(mean_distances) - mean_distances[np.abs(offsets) <= max_offset_frames].min())


def _has_sufficient_coverage(is_present: Sequence[bool]) -> bool:
    gap_lengths = [len(list(run)) for is_run_present, run in groupby(is_present) if not is_run_present]
    is_mostly_present = sum(gap_lengths) <= _MAX_MISSING_FRACTION * len(is_present)
    return is_mostly_present and max(gap_lengths, default=0) <= _MAX_GAP_WINDOWS
