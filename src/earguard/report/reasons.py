"""Descriptions of a result's reasons, for the terminal and for HTML."""

from earguard.guard.result import Reason, Result

_DESCRIPTIONS = {
    Reason.NO_SPEECH: "no speech was detected",
    Reason.HIGH_SCORE: "the transcript does not match the audio",
    Reason.CONTRADICTED_WORD: "the audio contradicts a word",
    Reason.MUTED_SPEECH: "some speech has no transcript",
    Reason.UNSUPPORTED_SPEECH: "the detector cannot verify this speech (language: {language})",
    Reason.LANGUAGE_MISMATCH: "the speech is in another language than the transcript (language: {language})",
    Reason.INSUFFICIENT_EVIDENCE: "the speech is too unclear to support the transcript",
    Reason.REPETITION_LOOP: "the recognizer entered a repetition loop",
    Reason.UNSPOKEN_CHARACTERS: "the transcript has characters that cannot be spoken",
    Reason.NO_VIDEO: "some speech has no video",
    Reason.NO_FACE: "no face was detected during some speech",
}


def describe_reasons(result: Result) -> str:
    return "; ".join(_DESCRIPTIONS[reason].format(language=result.language) for reason in result.reasons)
