from benchmarks.profiles import format_profile_filename, iter_builtin_profiles
from earguard.calibration.builtin_profiles import PROFILE_DIRECTORY


def test_iter_builtin_profiles_matches_packaged_files():
    filenames = [format_profile_filename(model, detector) for model, detector in iter_builtin_profiles()]
    assert sorted(filenames) == sorted(path.name for path in PROFILE_DIRECTORY.glob("*.json"))
