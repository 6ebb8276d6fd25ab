import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from earguard.purifiers.gan.patches import PATCH_BINS, merge_patches, split_patches


@pytest.mark.slow
@given(st.integers(1, 300))
def test_merge_patches_inverts_split_patches(frame_count):
    levels = torch.rand(PATCH_BINS, frame_count, generator=torch.Generator().manual_seed(frame_count))
    torch.testing.assert_close(merge_patches(split_patches(levels), frame_count), levels)
