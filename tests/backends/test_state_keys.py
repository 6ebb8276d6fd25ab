import torch
from torch import nn

from earguard.backends.pytorch.state_keys import register_stored_names


def create_nested_module():
    child = nn.Module()
    child.scale = nn.Parameter(torch.rand(2))
    child.projection = nn.Linear(2, 2, bias=False)
    register_stored_names(child, {"scale": "stored_scale", "projection": "stored_projection"})
    return nn.ModuleDict({"child": child, "projection": nn.Linear(2, 2, bias=False)})


def test_state_dict_renames_only_keys_of_registered_module():
    expected_keys = ["child.stored_scale", "child.stored_projection.weight", "projection.weight"]
    assert list(create_nested_module().state_dict()) == expected_keys


def test_load_state_dict_accepts_stored_names():
    state = create_nested_module().state_dict()
    module = create_nested_module()
    module.load_state_dict(state)
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
