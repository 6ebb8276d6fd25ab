"""Face detection and cropping, with OpenCV."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earguard.audio.video import Image
from earguard.detectors.syncnet.network import CROP_SIZE
from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional

_CASCADE_FILENAME = "haarcascade_frontalface_alt2.xml"
_MIN_FACE_PIXELS = 48
_MIN_FACE_FRACTION = 0.1
"""The minimum side of a face, relative to the shorter side of the image."""
# The side of the crop, and the downward shift of its center, relative to the side of the detected face.
_CROP_SCALE = 1.4
_CROP_SHIFT = 0.2
_PADDING_COLOR = (110, 110, 110)


class FaceBox(NamedTuple):
    """A square in pixels."""

    center_x: float
    center_y: float
    side: float


class FaceCropper:
    """Finds frontal faces with the Haar cascade that OpenCV includes. It is not thread-safe."""

    def __init__(self) -> None:
        self._cv2 = import_optional("cv2", "syncnet")
        if not hasattr(self._cv2, "CascadeClassifier"):
            raise UsageError(
                "the installed cv2 has no CascadeClassifier; uninstall every OpenCV package, "
                "then install opencv-contrib-python-headless"
            )
        self._cascade = self._cv2.CascadeClassifier(str(Path(self._cv2.data.haarcascades) / _CASCADE_FILENAME))

    def detect_face(self, image: Image) -> FaceBox | None:
        """Return the largest face, or None if there is none."""
        min_side = max(_MIN_FACE_PIXELS, round(_MIN_FACE_FRACTION * min(image.shape[:2])))
        rectangles = self._cascade.detectMultiScale(image, minSize=(min_side, min_side))
        boxes = [FaceBox(left + side / 2, top + side / 2, float(side)) for left, top, side, _ in rectangles]
        return max(boxes, key=lambda box: box.side, default=None)

    def crop_face(self, images: Sequence[Image], box: FaceBox) -> NDArray[np.uint8]:
        """Return the same region of each image, shape (images, `CROP_SIZE`, `CROP_SIZE`, 3)."""
        scale = CROP_SIZE / (_CROP_SCALE * box.side)
        translation_x = CROP_SIZE / 2 - scale * box.center_x
        translation_y = CROP_SIZE / 2 - scale * (box.center_y + _CROP_SHIFT * box.side)
        transform = np.array([[scale, 0, translation_x], [0, scale, translation_y]])
        size = (CROP_SIZE, CROP_SIZE)
        return np.stack([self._cv2.warpAffine(image, transform, size, borderValue=_PADDING_COLOR) for image in images])
