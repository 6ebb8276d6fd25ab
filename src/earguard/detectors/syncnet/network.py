"""The two-stream network of Chung and Zisserman, "Out of time: automated lip sync in the wild" (2016)."""

from torch import Tensor, nn

WINDOW_FRAMES = 5
"""The number of video frames that one embedding covers."""
CROP_SIZE = 224

_HIDDEN_SIZE = 512
_EMBEDDING_SIZE = 1024


class SyncNet(nn.Module):
    """Maps 0.2 s of audio and of video to embeddings that are close if the two are synchronized.

    The attribute names and the layer indices are those of the published checkpoint. Its 3-D convolutions have an output
    depth of 1, so they are implemented in 2-D, with the frames as input channels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.netcnnaud = nn.Sequential(
            *_create_convolution_block(1, 64, 3, padding=1),
            nn.Identity(),
            *_create_convolution_block(64, 192, 3, padding=1),
            nn.MaxPool2d(3, stride=(1, 2)),
            *_create_convolution_block(192, 384, 3, padding=1),
            *_create_convolution_block(384, 256, 3, padding=1),
            *_create_convolution_block(256, 256, 3, padding=1),
            nn.MaxPool2d(3, stride=2),
            *_create_convolution_block(256, _HIDDEN_SIZE, (5, 4)),
        )
        self.netfcaud = _create_projection()
        self.netcnnlip = nn.Sequential(
            *_create_convolution_block(3 * WINDOW_FRAMES, 96, 7, stride=2),
            nn.MaxPool2d(3, stride=2),
            *_create_convolution_block(96, 256, 5, stride=2, padding=1),
            nn.MaxPool2d(3, stride=2, padding=1),
            *_create_convolution_block(256, 256, 3, padding=1),
            *_create_convolution_block(256, 256, 3, padding=1),
            *_create_convolution_block(256, 256, 3, padding=1),
            nn.MaxPool2d(3, stride=2),
            *_create_convolution_block(256, _HIDDEN_SIZE, 6),
        )
        self.netfclip = _create_projection()

    def embed_audio(self, mfccs: Tensor) -> Tensor:
        """Map MFCCs of shape (windows, 13, 20) to shape (windows, 1024)."""
        embeddings: Tensor = self.netfcaud(self.netcnnaud(mfccs[:, None]).flatten(1))
        return embeddings

    def embed_video(self, crops: Tensor) -> Tensor:
        """Map BGR face crops from 0 to 255, shape (windows, 5, 224, 224, 3), to shape (windows, 1024)."""
        channels = crops.permute(0, 4, 1, 2, 3).flatten(1, 2).float()
        embeddings: Tensor = self.netfclip(self.netcnnlip(channels).flatten(1))
        return embeddings


def _create_convolution_block(
    input_channels: int, output_channels: int, kernel_size: int | tuple[int, int], *, stride: int = 1, padding: int = 0
) -> list[nn.Module]:
    convolution = nn.Conv2d(input_channels, output_channels, kernel_size, stride, padding)
    return [convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True)]


def _create_projection() -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE),
        nn.BatchNorm1d(_HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(_HIDDEN_SIZE, _EMBEDDING_SIZE),
    )
