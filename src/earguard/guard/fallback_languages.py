"""The languages in which a refused segment may be decoded again.

Forced into a language that is not spoken, Whisper translates or hallucinates, and the other Whisper models agree.
"""

from dataclasses import dataclass
from functools import cached_property

from earguard.guard.coverage import CoverageAnalyzer
from earguard.guard.result import Reason
from earguard.guard.segment_check import CheckedSegment


@dataclass(frozen=True)
class FallbackLanguages:
    """Selects the languages for one segment. The auxiliary models run only when a fallback needs a language."""

    analyzer: CoverageAnalyzer
    original: CheckedSegment
    first_pass_language: str
    dominant_language: str | None
    """The language of most of the recording's accepted speech so far."""

    def get_most_probable_language(self) -> str:
        return self._plausible_languages[0]

    def list_alternative_languages(self) -> list[str]:
        """Return the languages to try instead of the one that the recognizer detected, most probable first."""
        if not self._may_have_wrong_language():
            return []
        return [language for language in self._plausible_languages if language != self.original.transcript.language]

    def _may_have_wrong_language(self) -> bool:
        """Whisper mistakes accents for other languages. A high score of English text is more probably an attack."""
        if self.original.transcript.language == "en":
            return self.original.has_only_language_mismatch
        return self.original.result.language != "en" or Reason.LANGUAGE_MISMATCH in self.original.result.reasons

    @cached_property
    def _plausible_languages(self) -> list[str]:
        """The languages that may be spoken, most probable first. The list is not empty."""
        original = self.original
        # The auxiliary models confuse related languages, on which a larger recognizer is right.
        trusts_recognizer = original.has_only_language_mismatch and not self.analyzer.has_better_language_id
        identified_language = None if trusts_recognizer else self.first_pass_language
        candidates = dict.fromkeys(filter(None, [identified_language, self.dominant_language, "en"]))
        detected_language = original.transcript.language or original.result.language or "en"
        other_languages = [language for language in candidates if language != detected_language]
        plausible_languages = self.analyzer.filter_plausible_languages(original.segment.samples, other_languages)
        allowed_languages = {detected_language, *plausible_languages}
        return [language for language in candidates if language in allowed_languages] or [detected_language]
