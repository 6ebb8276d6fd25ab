import subprocess
import sys

import pytest

from earguard.errors import ProfileError
from earguard.schema import check_schema_version


@pytest.mark.parametrize("actual_version", [2, "1", None])
def test_check_schema_version_mismatch(actual_version):
    with pytest.raises(ProfileError, match=rf"profile\.json has format {actual_version!r}, not 1"):
        check_schema_version("profile.json", actual_version, 1, ProfileError)


@pytest.mark.slow
def test_schema_does_not_import_torch():
    script = "import sys, earguard.schema; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
