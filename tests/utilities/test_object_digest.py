import os
import subprocess
import sys
from types import ModuleType

import cloudpickle
import pytest

from earguard.object_digest import compute_object_digest, compute_source_digest
from tests.helpers.notebook import run_cell

# Each cell defines `value`, with behavior that depends on the number in place of NUMBER.
CELLS = {
    "constant": "def value(clip): return clip * NUMBER",
    "default": "def value(clip, gain=NUMBER): return clip * gain",
    "keyword_default": "def value(clip, *, gain=NUMBER): return clip * gain",
    "global": "gain = NUMBER\ndef value(clip): return clip * gain",
    "global_in_lambda": "gain = NUMBER\ndef value(clip): return map(lambda sample: sample * gain, clip)",
    "closure": "value = (lambda gain: lambda clip: clip * gain)(NUMBER)",
    "helper": "def get_gain(): return NUMBER\ndef value(clip): return clip * get_gain()",
    "cached_helper": "import functools\n@functools.cache\ndef get_gain(): return NUMBER\nvalue = lambda: get_gain()",
    "recursion": "def value(depth): return value(depth - 1) if depth else NUMBER",
    "library_decorator": "import torch\n@torch.no_grad()\ndef value(clip): return clip * NUMBER",
    "partial": "import functools\nvalue = functools.partial(round, ndigits=NUMBER)",
    "array": "import numpy as np\nkernel = np.zeros(10_000)\nkernel[5000] = NUMBER\nvalue = lambda: kernel",
    "weights": "import torch\nvalue = torch.nn.Linear(2, 2, bias=False)\ntorch.nn.init.constant_(value.weight, NUMBER)",
    "scalar_tensor": "import torch\nvalue = torch.tensor(NUMBER, dtype=torch.bfloat16)",
    "set": "value = {'alpha', 'beta', 'gamma', NUMBER}",
    "method": "class value:\n def purify(self): return NUMBER",
    "property": "class value:\n @property\n def gain(self): return NUMBER",
    "static_method": "class value:\n @staticmethod\n def get_gain(): return NUMBER",
    "base_class": "class Base:\n gain = NUMBER\nclass value(Base): pass",
    "unchanged_version": "class value:\n version = '1'\n def purify(self): return NUMBER",
    "instance": "class Gain: pass\nvalue = Gain()\nvalue.gain = NUMBER\nvalue.owner = value",
    "bound_method": "class Gain:\n def get(self): return self.db\ngain = Gain()\ngain.db = NUMBER\nvalue = gain.get",
    "enum": "import enum\nclass Mode(enum.Enum):\n A = NUMBER\nvalue = Mode.A",
    "generic_class": "import abc\nclass value[Item](abc.ABC):\n def get(self) -> Item: return NUMBER",
}
OPAQUE_CELL = "import threading\nclass Engine: pass\nvalue = Engine()\nvalue.lock = threading.Lock()"


def compute_cell_digest(code, number=1):
    return compute_object_digest(run_cell(code.replace("NUMBER", str(number)))["value"])


@pytest.mark.parametrize("code", CELLS.values(), ids=CELLS)
def test_object_digest_changes_with_behavior(code):
    assert compute_cell_digest(code, 1) != compute_cell_digest(code, 2)


@pytest.mark.parametrize("code", CELLS.values(), ids=CELLS)
def test_object_digest_ignores_cell_name_and_comments(code):
    assert compute_cell_digest(code) == compute_cell_digest(f"# A comment\n\nunrelated = 3\n{code}")


def test_object_digest_ignores_global_with_name_of_attribute():
    code = "text = NUMBER\ndef value(heard): return heard.text"
    assert compute_cell_digest(code, 1) == compute_cell_digest(code, 2)


def test_object_digest_covers_attributes_of_user_module():
    helpers = ModuleType("user_helpers")
    function = run_cell("def value(): return helpers.get_gain()", {"helpers": helpers})["value"]
    digests = set()
    for gain in (1, 2):
        run_cell(f"def get_gain(): return {gain}", vars(helpers))
        digests.add(compute_object_digest(function))
    assert len(digests) == 2


def test_object_digest_unchanged_by_pickling():
    instance = run_cell(CELLS["instance"].replace("NUMBER", "1"))["value"]
    expected_digest = compute_object_digest(instance)
    cloudpickle.dumps(instance)
    assert compute_object_digest(instance) == expected_digest


def test_object_digest_identifies_unpicklable_object_by_identity():
    engine = run_cell(OPAQUE_CELL)["value"]
    assert compute_object_digest(engine) == compute_object_digest(engine)
    assert compute_object_digest(engine) != compute_cell_digest(OPAQUE_CELL)


def test_object_digest_uses_version_for_unpicklable_object():
    code = f"{OPAQUE_CELL}\nvalue.version = 'NUMBER'"
    assert compute_cell_digest(code, 1) == compute_cell_digest(code, 1)
    assert compute_cell_digest(code, 1) != compute_cell_digest(code, 2)


@pytest.mark.slow
def test_object_digest_equal_across_processes():
    script = """
import dataclasses, re
from earguard.object_digest import compute_object_digest

@dataclasses.dataclass
class Filter:
    words: set[str] = dataclasses.field(default_factory=lambda: {"open", "the", "door"})
    def purify(self, clip):
        return re.escape(clip) in {"a", "b", "c"}

print(compute_object_digest(Filter()))
"""
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(digests) == 1


def test_source_digest_without_source_file():
    assert compute_source_digest(run_cell("class value: pass")["value"]) is None
