import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earguard import Guard
from earguard.detectors.spec import DefenseSpec
from earguard.errors import ProfileError, UsageError

VALID_SPECS = st.one_of(
    st.builds("window:scale={}, by={}".format, st.floats(0.25, 4) | st.just("any"), st.sampled_from(["cer", "wer"])),
    st.builds("noise:snr_db={}".format, st.floats(-100, 100)),
    st.builds("logit-lstm:weights,learning_rate={},frames={}".format, st.floats(1e-9, 1), st.integers(1, 1500)),
)


def assert_label_round_trip(spec):
    reparsed = DefenseSpec.parse(spec.label)
    assert reparsed.label == spec.label
    assert reparsed.options == spec.options


@pytest.mark.parametrize(
    ("text", "expected_label"),
    [
        pytest.param("window:scale=2,by=cer", "window", id="defaults_omitted"),
        pytest.param("window:scale=.50, by=wer", "window:by=wer,scale=0.5", id="sorted_and_normalized"),
    ],
)
def test_label_is_canonical(text, expected_label):
    assert DefenseSpec.parse(text).label == expected_label


def test_parse_converts_plugin_option_to_type_of_default():
    assert DefenseSpec.parse("python:examples.my_defences:Shifted:samples=80").options == {"samples": 80}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("window:size=2", "valid options: scale, by", id="unknown_option"),
        pytest.param("window:scale=0", "invalid option scale=0", id="value_out_of_range"),
        pytest.param("windows", "no detector is named 'windows'", id="unknown_name"),
        pytest.param("logit-lstm", "earguard train detector", id="missing_weights"),
        pytest.param("python:math:pi", "not a class", id="not_a_class"),
    ],
)
def test_guard_rejects_invalid_spec(text, message, deepspeech):
    with pytest.raises(UsageError, match=message):
        Guard(deepspeech, detector=text).load()


def test_function_with_builtin_name_gets_no_builtin_profile():
    def witness(clip, heard):
        return 0

    with pytest.raises(ProfileError, match="no built-in profile"):
        Guard(lambda clip: "text", detector=witness).load()


@given(VALID_SPECS)
def test_label_round_trip_valid_options(text):
    assert_label_round_trip(DefenseSpec.parse(text))


@given(st.sampled_from(["window", "noise", "logit-lstm", ""]), st.text("scale=by,: .05anywr-", max_size=20))
@example("window", "scale=.5,by=wer")
def test_parse_arbitrary_options_round_trips_or_raises_usage_error(name, arguments):
    try:
        spec = DefenseSpec.parse(f"{name}:{arguments}")
    except UsageError:
        return
    assert_label_round_trip(spec)
