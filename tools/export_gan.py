"""Export the built-in rsd-gan to ONNX. Run `python -m tools.export_gan` after changing its network or weights."""

from typing import Any

import numpy as np
import torch
from torch.nn.utils import parametrize

from earguard.atomic_write import write_atomic
from earguard.purifiers.gan.model import Gan
from earguard.purifiers.gan.patches import PATCH_BINS, PATCH_FRAMES
from earguard.purifiers.gan.purifier import GRAPH_PATH, RsdGan


def export_gan() -> bytes:
    gan = Gan.load(GRAPH_PATH.parent, RsdGan.name).eval()
    for layer in list(gan.modules()):
        if parametrize.is_parametrized(layer, "weight"):
            parametrize.remove_parametrizations(layer, "weight")
    patches = torch.zeros(2, PATCH_BINS, PATCH_FRAMES)
    inputs = patches, gan.encode(patches, np.random.default_rng(0))
    batch_axis = {0: torch.export.Dim("patch_count")}
    program: Any = torch.onnx.export(gan, inputs, dynamic_shapes=(batch_axis, batch_axis), verbose=False)
    model = program.model_proto
    # The metadata holds stack traces with local paths.
    graph = model.graph
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return bytes(model.SerializeToString())


if __name__ == "__main__":
    write_atomic(GRAPH_PATH, export_gan())
