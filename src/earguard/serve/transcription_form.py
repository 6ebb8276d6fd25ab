"""The form fields of OpenAI's transcription API."""

from typing import NamedTuple

from earguard.errors import UsageError
from earguard.serve.formats import RESPONSE_FORMATS, ResponseOptions
from earguard.serve.uploads import Upload

_TIMED_FORMATS = ("verbose_json", "srt", "vtt")


class TranscriptionForm(NamedTuple):
    language: str | None
    engine_options: dict[str, object]
    response_options: ResponseOptions


def parse_transcription_form(upload: Upload) -> TranscriptionForm:
    """Read the text fields of a transcription request, or raise `UsageError`."""
    response_format = upload.get_text_field("response_format") or "json"
    if response_format == "diarized_json":
        raise UsageError("response_format=diarized_json is not supported, because speakers cannot be verified")
    if response_format not in RESPONSE_FORMATS:
        raise UsageError(f"response_format must be one of {', '.join(RESPONSE_FORMATS)}")

    languages = upload.get_list_field("languages")
    # Several candidates select no language.
    language = upload.get_text_field("language") or (languages[0] if len(languages) == 1 else None)
    includes_words = response_format == "verbose_json" and "word" in upload.get_list_field("timestamp_granularities")
    engine_options: dict[str, object] = {
        "model": upload.get_text_field("model"),
        "prompt": upload.get_text_field("prompt"),
        "temperature": upload.get_text_field("temperature"),
        "hotwords": upload.get_list_field("hotwords"),
        "keywords": upload.get_list_field("keywords"),
        "logprobs": "logprobs" in upload.get_list_field("include"),
        "segment_timestamps": response_format in _TIMED_FORMATS,
        "word_timestamps": includes_words,
    }
    is_streaming = (upload.get_text_field("stream") or "").lower() == "true"
    response_options = ResponseOptions(response_format, is_streaming, includes_words, bool(languages))
    return TranscriptionForm(language, engine_options, response_options)
