def test_encode_punctuation_inside_number_is_spoken(whisper_tiny):
    assert set(whisper_tiny.tokenizer.encode("1.50").is_spoken) == {True}


def test_encode_punctuation_after_word_is_not_spoken(whisper_tiny):
    assert whisper_tiny.tokenizer.encode("Yes, no.").is_spoken == [True, False, True, False]
