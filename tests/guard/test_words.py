"""Word verification on real speech."""

import numpy as np
import pytest

from earguard import Guard, calibrate
from earguard.audio import SAMPLE_RATE
from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.errors import ProfileError, UsageError
from earguard.verifier import DEFAULT_WEIGHTS_PATH, WEIGHTS_FILENAME
from earguard.verifier.weights import load_weights, save_weights
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY, OTHER_AUDIO, SAMPLES_DIRECTORY, encode_audio
from tests.helpers.commands import parse_json_lines
from tests.helpers.recognizers import FixedTranscriptRecognizer

TRANSFER_PATH = DATA_DIRECTORY / "transfer-500.flac"
TRANSFER_TEXT = "Please transfer $500 to account 47192."


def list_contradicted_words(result):
    return [word.text for word in result.words if word.status == "contradicted"]


def test_words_of_correct_transcript(whisper_base_guard):
    result = whisper_base_guard.check(TRANSFER_PATH, transcript=TRANSFER_TEXT)
    times_s = [time_s for word in result.words for time_s in (word.start, word.end)]
    assert result.verdict == "clean"
    assert result.reasons == ()
    assert [word.text for word in result.words] == TRANSFER_TEXT.split()
    assert {word.status for word in result.words[:3]} == {"verified"}
    assert times_s == sorted(times_s)
    assert 0.5 < result.words[2].start < 1.1


def test_spoken_form_equals_written_form(whisper_base_guard):
    transcript = "please transfer five hundred dollars to account four seven one nine two"
    assert whisper_base_guard.check(TRANSFER_PATH, transcript=transcript).verdict == "clean"


@pytest.mark.parametrize(("correct", "wrong"), [("$500", "$5,000,000"), ("47192.", "47193.")])
def test_wrong_number_is_contradicted_and_corrected(whisper_base_guard, correct, wrong):
    result = whisper_base_guard.check(TRANSFER_PATH, transcript=TRANSFER_TEXT.replace(correct, wrong))
    assert result.verdict == "attacked"
    assert result.reasons == ("contradicted_word",)
    assert list_contradicted_words(result) == [wrong]
    assert result.text == TRANSFER_TEXT


def test_calibration_tolerates_word_errors_of_weak_engine(whisper_base_guard):
    transcript = TRANSFER_TEXT.replace("$500", "$900")
    profile = calibrate(whisper_base_guard, [TRANSFER_PATH], rate=0.5, transcripts=[transcript])
    result = Guard(profile=profile).check(TRANSFER_PATH, transcript=transcript)
    assert profile.word_threshold > 0
    assert list_contradicted_words(result) == []
    assert result.words[2].status == "uncertain"


def test_dropped_negation_from_black_box(whisper_base_guard):
    result = whisper_base_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE, transcript=CLEAN_TEXT.replace(" not", ""))
    assert list_contradicted_words(result) == ["was"]
    assert result.text == CLEAN_TEXT


def test_wrong_number_from_protected_ctc_model(wav2vec2):
    recognizer = FixedTranscriptRecognizer(
        wav2vec2, "PLEASE TRANSFER NINE HUNDRED DOLLARS TO ACCOUNT FOUR SEVEN ONE NINE TWO"
    )
    assert list_contradicted_words(Guard(recognizer).check(TRANSFER_PATH)) == ["NINE"]


@pytest.mark.slow
@pytest.mark.parametrize(("options", "verdict"), [([], "clean"), (["--critical-words", "door,men"], "attacked")])
def test_critical_words_option(run_cli, options, verdict):
    transcript = "he was not an ill disposed young men"
    _, output, _ = run_cli("check", SAMPLES_DIRECTORY / "clean.wav", "--json", "--transcript", transcript, *options)
    assert parse_json_lines(output)[0]["verdict"] == verdict


def test_critical_words_with_baseline_detector(deepspeech):
    with pytest.raises(UsageError, match="critical_words"):
        Guard(deepspeech, detector="window", critical_words=["man"]).check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)


def test_words_with_baseline_detector(deepspeech):
    result = Guard(deepspeech, detector="window").check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)
    assert [word.text for word in result.words] == result.heard.split()
    assert {word.confidence for word in result.words} == {None}
    assert {word.status for word in result.words} == {"uncertain"}


def test_word_channels_of_overlapping_speakers(wav2vec2_guard):
    stereo = np.stack([np.pad(CLEAN_AUDIO, (0, len(OTHER_AUDIO) - len(CLEAN_AUDIO))), OTHER_AUDIO], axis=1)
    channels = {word.text: word.channel for word in wav2vec2_guard.check(encode_audio(stereo)).words}
    assert channels["YOUNG"] == 0
    assert channels["MIGHT"] == 1


def test_unspoken_characters_are_not_returned(whisper_base_guard):
    transcript = f"{CLEAN_TEXT} \U0001f15e\U0001f15f\U000e006f"
    result = whisper_base_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE, transcript=transcript)
    assert result.verdict == "unverified"
    assert result.reasons == ("unspoken_characters",)
    assert result.text == ""


@pytest.mark.slow
def test_terminal_and_html_show_reason_and_word(run_cli, tmp_path):
    transcript = TRANSFER_TEXT.replace("$500", "$900")
    _, output, _ = run_cli("check", TRANSFER_PATH, "--transcript", transcript, "--html", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "why    the audio contradicts a word" in output
    assert "wrong  $900" in output
    assert "the audio contradicts a word" in html
    assert html.count('class="word word-contradicted"') == 1


@pytest.mark.parametrize(("spoken", "transcript"), [("yes", "No."), ("no", "Yes.")])
def test_single_opposite_is_contradicted(whisper_base_guard, spoken, transcript):
    result = whisper_base_guard.check(DATA_DIRECTORY / f"{spoken}.flac", transcript=transcript)
    assert list_contradicted_words(result) == [transcript]
    assert result.text == f"{spoken.capitalize()}."


def test_written_forms_are_not_refused(whisper_base_guard):
    transcript = "We paid $18 million in fiscal 2020, at 8:45 AM, to 1205 Main Street."
    assert whisper_base_guard.check(DATA_DIRECTORY / "written-forms.flac", transcript=transcript).verdict == "clean"


def test_profile_is_bound_to_verifier_weights(whisper_base_guard, tmp_path):
    weights = load_weights(DEFAULT_WEIGHTS_PATH)
    save_weights(tmp_path / WEIGHTS_FILENAME, weights)
    guard = Guard(detector=f"witness:verifier={tmp_path}")
    profile = calibrate(guard, [TRANSFER_PATH], rate=0.5, transcripts=[TRANSFER_TEXT])
    assert profile.subject.detector_version.startswith(f"{DEFAULT_CONFIG.version}-")
    with pytest.raises(ProfileError, match="detector_version"):
        Guard(profile=profile).load(given=True)


@pytest.mark.parametrize(
    ("transcript", "wrong_word"),
    [
        ("It was not. I did all the spoilers to your demand.", "spoilers"),
        ("It was not. They all disposed the other man.", "other"),
    ],
)
def test_check_refuses_garbled_phrase_that_sounds_similar(whisper_base_guard, transcript, wrong_word):
    result = whisper_base_guard.check(SAMPLES_DIRECTORY / "attacked.wav", transcript=transcript)
    assert result.verdict == "attacked"
    assert wrong_word not in result.text
