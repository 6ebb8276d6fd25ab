"""Selection of the example clips that the HTML report embeds."""

from itertools import chain, groupby, zip_longest
from typing import NamedTuple

from earguard.audio import SAMPLE_RATE
from earguard.bench.config import BENIGN
from earguard.bench.experiment import ExperimentResults
from earguard.bench.records import ClipRecord
from earguard.guard.result import Verdict
from earguard.report.clip_view import AudioPreview, ClipView, TranscriptDiff


class _Category(NamedTuple):
    """The stratum of a clip. The field order is the order in the report."""

    is_benign: bool
    is_misclassified: bool
    attack_name: str


def select_examples(results: ExperimentResults) -> list[ClipView]:
    """Pick test clips round-robin from each attack and the benign clips, both correctly and incorrectly classified.

    The classification is that of the first defense that gives verdicts.
    """
    if not results.defenses_with_verdicts:
        return []
    defense_name = results.defenses_with_verdicts[0]

    def categorize_record(record: ClipRecord) -> _Category:
        is_benign = record.attack_name == BENIGN
        is_passed = record.get_decision(defense_name).verdict is Verdict.CLEAN
        return _Category(is_benign, is_passed != is_benign, record.attack_name)

    test_records = sorted((record for record in results.records if record.split == "test"), key=categorize_record)
    groups = [list(group) for _, group in groupby(test_records, categorize_record)]
    interleaved_records = [record for record in chain(*zip_longest(*groups)) if record is not None]
    selected_records = sorted(interleaved_records[: results.config.example_count], key=categorize_record)
    return [_build_clip_view(results, record, defense_name) for record in selected_records]


def _build_clip_view(results: ExperimentResults, record: ClipRecord, defense_name: str) -> ClipView:
    clip = record.clip
    decision = record.get_decision(defense_name)
    transcript = record.baseline.transcript
    label = "Attacked" if clip.carrier else ""
    previews = [AudioPreview.from_source(clip.read_audio(), SAMPLE_RATE, label, decision.spans)]
    diffs = []
    details = {}
    if clip.carrier:
        previews.append(AudioPreview.from_source(clip.carrier.read_audio(), SAMPLE_RATE, "Before the attack"))
        diffs.append(
            TranscriptDiff.from_texts(("heard", transcript), ("before", record.clean_transcript), record.language)
        )
    else:
        details["heard"] = transcript
    if decision.verdict is Verdict.ATTACKED:
        details["restored"] = decision.text
    if record.ground_truth:
        details["truth"] = record.ground_truth
    flagging_defenses = [
        name for name in results.defenses_with_verdicts if record.get_decision(name).verdict is Verdict.ATTACKED
    ]
    details["flagged by"] = ", ".join(flagging_defenses) or "none"
    return ClipView(f"{clip.name}, checked by {defense_name}", decision.verdict, previews, diffs, details)
