import numpy as np
import pytest

from earguard.detectors.syncnet.faces import FaceBox, FaceCropper
from earguard.errors import UsageError
from tests.helpers.video import draw_face, make_gray_image


@pytest.fixture(scope="module")
def cropper():
    return FaceCropper()


def test_detect_face_selects_largest(cropper):
    image = make_gray_image(90, 160, 256)
    image[:96, :96] = draw_face(96)
    image[:, 96:] = draw_face(160)
    assert cropper.detect_face(image).center_x == pytest.approx(176, abs=8)


def test_detect_face_blank_image(cropper):
    assert cropper.detect_face(make_gray_image(90, 96, 96)) is None


def test_crop_face_centers_below_face(cropper):
    image = make_gray_image(0, 300, 300)
    image[118:123, 198:203] = 255
    [crop] = cropper.crop_face([image], FaceBox(center_x=200, center_y=100, side=100))
    assert np.argwhere(crop[..., 0] > 128).mean(axis=0) == pytest.approx([112, 112], abs=1)


def test_crop_face_pads_outside_image(cropper):
    [crop] = cropper.crop_face([make_gray_image(0, 100, 100)], FaceBox(center_x=0, center_y=0, side=100))
    assert crop[0, 0].tolist() == [110, 110, 110]


def test_face_cropper_opencv_without_cascades(monkeypatch):
    monkeypatch.delattr("cv2.CascadeClassifier")
    with pytest.raises(UsageError, match="opencv-contrib-python-headless"):
        FaceCropper()
