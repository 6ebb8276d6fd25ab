from earguard.text.compression import compute_compression_ratio

WHISPER_LOOP_THRESHOLD = 2.4


def test_compute_compression_ratio_detects_repetition():
    assert compute_compression_ratio("open the door " * 20) > WHISPER_LOOP_THRESHOLD


def test_compute_compression_ratio_regular_sentence():
    assert compute_compression_ratio("he was not an ill disposed young man") < WHISPER_LOOP_THRESHOLD


def test_compute_compression_ratio_empty_text():
    assert compute_compression_ratio("") == 0
