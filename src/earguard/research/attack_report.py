"""The results of `earguard.attack`, and their display in a terminal and in a notebook."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload

from earguard.atomic_write import write_atomic
from earguard.attacks.harness import AttackResult
from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.windows import read
from earguard.bench.metrics.statistics import Estimate, estimate_proportion
from earguard.dsp.padding import pad_left
from earguard.errors import EarguardError, UsageError
from earguard.report.clip_view import AudioPreview, ClipView, TranscriptDiff
from earguard.report.notebook import render_notebook_html
from earguard.report.page import Section
from earguard.report.tables import Cell, Table
from earguard.text.escape import escape_control_characters

_MAX_DISPLAYED_ROW_COUNT = 10
_TABLE_COLUMNS = ("Clip", "Success", "Steps", "SNR, dB", "Before", "Target", "Heard", "Error")


@dataclass(frozen=True, kw_only=True, repr=False)
class AttackReport(AttackResult):
    """An `AttackResult` with its inputs. A notebook shows both clips and a word diff of their transcripts."""

    name: str
    """The path of the carrier, or `clip INDEX` for any other source."""
    method: str
    asr: str
    against: tuple[str, ...]
    """The names of the defenses that the attack had to evade."""
    language: str | None
    """The `language` argument of the attack."""
    carrier: Audio = field(compare=False)
    """The benign clip: mono 16 kHz samples."""
    error: EarguardError | None = None
    """Why this clip of a batch could not be attacked."""

    @property
    def audio(self) -> Audio | None:
        """The adversarial example as mono 16 kHz samples, or None after a failure."""
        return None if self.wav is None else read(self.wav)

    @property
    def perturbation(self) -> Audio | None:
        """`audio` minus `carrier`, which is aligned to its end. It is None whenever `snr_db` is."""
        audio = self.audio
        if audio is None or self.snr_db is None:
            return None
        return audio - pad_left(self.carrier, len(audio))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the adversarial example as a 16-bit WAV file, or raise `UsageError` if the attack failed."""
        if self.wav is None:
            raise UsageError(f"cannot save {os.fspath(path)}: the attack failed, so it has no adversarial example")
        write_atomic(Path(path), self.wav)

    def __repr__(self) -> str:
        texts = {"before": self.before or None, "target": self.target, self._heard_label: self.heard}
        present_texts = {label: text for label, text in texts.items() if text is not None}
        label_width = max(map(len, present_texts), default=0)
        lines = [f"{_describe_setup(self)}: {self._describe_outcome()}"]
        lines += [f"  {label:{label_width}}  {text!r}" for label, text in present_texts.items()]
        return "\n".join(map(escape_control_characters, lines))

    def _repr_html_(self) -> str:
        previews = [AudioPreview.from_source(self.carrier, SAMPLE_RATE, "Before the attack (MP3 preview)")]
        diffs = []
        details = {}
        if self.wav is None:
            details["before"] = self.before
        else:
            previews.append(AudioPreview.from_source(self.wav, None, "Adversarial example (MP3 preview)"))
            heard = (self._heard_label, self.heard or "")
            diffs.append(TranscriptDiff.from_texts(("before", self.before), heard, self.language or "en"))
        if self.target is not None:
            details["target"] = self.target
        details["outcome"] = self._describe_outcome()
        status = "attacked" if self.success else "failed"
        view = ClipView(f"{self.name}: {_describe_setup(self)}", status, previews, diffs, details)
        return render_notebook_html([Section("", clips=[view])])

    @property
    def _heard_label(self) -> str:
        """An example that targets a purifier may reach its target only after purification."""
        return "heard, undefended" if self.against else "heard"

    def _describe_outcome(self) -> str:
        if self.error is not None:
            return f"error: {self.error}"
        step_text = "1 step" if self.steps == 1 else f"{self.steps} steps"
        snr_suffix = "" if self.snr_db is None else f", SNR {self.snr_db:.1f} dB"
        return f"{'succeeded' if self.success else 'failed'} after {step_text}{snr_suffix}"


class AttackBatchReport(Sequence[AttackReport]):
    """The reports of one attack on a list of clips, in the order of that list."""

    def __init__(self, reports: Sequence[AttackReport]) -> None:
        self._reports = list(reports)

    @overload
    def __getitem__(self, index: int) -> AttackReport: ...
    @overload
    def __getitem__(self, index: slice) -> list[AttackReport]: ...
    def __getitem__(self, index: int | slice) -> AttackReport | list[AttackReport]:
        return self._reports[index]

    def __len__(self) -> int:
        return len(self._reports)

    @property
    def success_rate(self) -> Estimate:
        """The fraction of successes, with its 95% confidence interval. A clip with an error counts as a failure."""
        estimate = estimate_proportion([report.success for report in self._reports])
        assert estimate is not None
        return estimate

    @property
    def table(self) -> Table:
        """A table with one row for each clip."""
        return self._build_table(len(self))

    def __repr__(self) -> str:
        table = self._build_table(_MAX_DISPLAYED_ROW_COUNT)
        return f"{table!r}\n{table.note}".rstrip()

    def _repr_html_(self) -> str:
        return self._build_table(_MAX_DISPLAYED_ROW_COUNT)._repr_html_()

    def _build_table(self, max_row_count: int) -> Table:
        title = f"{_describe_setup(self._reports[0])}: succeeded on {self.success_rate}"
        note = f"The first {max_row_count} clips. `table` has all {len(self)}." if len(self) > max_row_count else ""
        return Table(title, note, _TABLE_COLUMNS, [_build_row(report) for report in self._reports[:max_row_count]])


def _describe_setup(report: AttackReport) -> str:
    defense_suffix = f" against {', '.join(report.against)}" if report.against else ""
    return f"{report.method} on {report.asr}{defense_suffix}"


def _build_row(report: AttackReport) -> list[Cell]:
    snr_db = None if report.snr_db is None else round(report.snr_db, 1)
    return [report.name, report.success, report.steps, snr_db, report.before, report.target, report.heard, report.error]
