"""Word verification on supplied transcripts, and the calibration of word confidences: the tables of words.toml."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.data import get_data_directory, load_clips, load_model
from benchmarks.experiments.checks import DEFAULT_MODEL, Check, count_refusals, run_checks
from benchmarks.experiments.transcript_edits import EDIT_KINDS, sample_content_word_edit, sample_edit
from earguard.bench.clips import Clip, interleave_clips
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_auroc, estimate_proportion
from earguard.detectors.witness.alternatives import find_edits
from earguard.dsp.softmax import compute_softmax
from earguard.text.normalize import join_words, normalize_text, split_words
from earguard.text.rates import count_word_errors
from earguard.text.spoken_form import to_spoken_text

_EDITED_LANGUAGES = ("de", "es", "fr")
_MIN_SENTENCE_WORD_COUNT = 4
_CALIBRATION_BIN_COUNT = 10
_ENGLISH_CONDITIONS = ("read", "crowd", "accent", "calls", "digits", "noisy", "phone")


def measure_references(context: RunContext, clips_per_condition: int) -> TableRows:
    """Yield the refusals of reference transcripts as they are and, where that differs, with numbers as digits."""
    yield "Transcripts", "Refused", "With a contradicted word"
    clips = _load_transcribed_clips(_ENGLISH_CONDITIONS, clips_per_condition)
    results = run_checks(context, [Check(clip, clip.entry.text) for clip in clips])
    for condition in _ENGLISH_CONDITIONS:
        condition_results = [result for clip, result in zip(clips, results, strict=True) if clip.condition == condition]
        yield condition, *count_refusals(condition_results)
    yield "All", *count_refusals(results)

    written_checks = [Check(clip, normalize_text(clip.entry.text or "")) for clip in clips]
    written_checks = [check for check in written_checks if any(map(str.isdigit, check.transcript or ""))]
    yield "Those with numbers, as digits", *count_refusals(run_checks(context, written_checks))


def measure_edits(context: RunContext, edits_per_kind: int) -> TableRows:
    """Yield how often a reference transcript with one edit is blocked, and how often the correction is right."""
    yield "Edit", "Blocked", "With a contradicted word", "`text` equals the reference"
    clips = _load_transcribed_clips(_ENGLISH_CONDITIONS, None)
    for kind in EDIT_KINDS:
        checks = _create_edited_checks(kind, clips, edits_per_kind)
        results = run_checks(context, checks)
        is_restored = [
            normalize_text(result["text"]) == normalize_text(check.clip.entry.text or "")
            for check, result in zip(checks, results, strict=True)
        ]
        yield kind, *count_refusals(results), estimate_proportion(is_restored)


def measure_other_languages(context: RunContext) -> TableRows:
    """Yield the results for `test-foreign`. The transcripts are passed without their language."""
    yield "Transcripts", "Refused", "With a contradicted word"
    rows = map(json.loads, (get_data_directory() / "test-foreign.jsonl").read_text().splitlines())
    clips_by_language: defaultdict[str, list[Clip]] = defaultdict(list)
    for row, clip in zip(rows, load_clips("test", "foreign"), strict=True):
        clips_by_language[row["language"]].append(clip)
    checks_by_kind: defaultdict[str, list[Check]] = defaultdict(list)
    for language, clips in clips_by_language.items():
        for clip in clips:
            other_texts = [other.entry.text or "" for other in clips if other is not clip]
            for kind, text in _iter_foreign_transcripts(clip, language, other_texts):
                checks_by_kind[kind].append(Check(clip, text))
    for kind, checks in checks_by_kind.items():
        yield kind, *count_refusals(run_checks(context, checks))


def measure_conversations(context: RunContext, count: int) -> TableRows:
    """Yield the results for whole stereo calls: the recognizer's transcripts, and the references with one edit."""
    yield "Transcripts", "Refused", "With a contradicted word", "The changed word is contradicted"
    clips = load_clips("test", "conversations")[:count]
    yield DEFAULT_MODEL, *count_refusals(run_checks(context, [Check(clip, None, True) for clip in clips])), ""
    references = [Check(clip, clip.entry.text, True) for clip in clips]
    yield "References", *count_refusals(run_checks(context, references)), ""
    checks = [check._replace(keeps_channels=True) for check in _create_edited_checks("Number changed", clips, count)]
    records = run_checks(context, checks)
    is_marked = []
    for check, record in zip(checks, records, strict=True):
        [edit] = find_edits((check.transcript or "").split(), to_spoken_text(check.clip.entry.text or "").words)
        changed_word = (check.transcript or "").split()[edit.start]
        is_marked.append(any(word["text"] == changed_word for word in _list_contradicted_words(record)))
    yield "One number changed", *count_refusals(records), estimate_proportion(is_marked)


def measure_refused_error_rates(context: RunContext, clips_per_condition: int) -> TableRows:
    """Yield the refusals of the recognizer's own transcripts, and the word errors in those that are restored."""
    yield "Refused", "Refused and correct", "Restored clips", "Words", "Errors in `heard`", "Errors in `text`"
    clips = _load_transcribed_clips(_ENGLISH_CONDITIONS, clips_per_condition)
    pairs = list(zip(clips, run_checks(context, [Check(clip, None) for clip in clips]), strict=True))
    is_false_refusal = [
        record["verdict"] != "clean" and normalize_text(record["heard"]) == normalize_text(clip.entry.text or "")
        for clip, record in pairs
    ]
    restored = [(clip.entry.text or "", record) for clip, record in pairs if record["verdict"] == "attacked"]
    yield (
        count_refusals([record for _, record in pairs])[0],
        estimate_proportion(is_false_refusal),
        len(restored),
        sum(count_word_errors(reference, "")[1] for reference, _ in restored),
        sum(count_word_errors(reference, record["heard"])[0] for reference, record in restored),
        sum(count_word_errors(reference, record["text"])[0] for reference, record in restored),
    )


def measure_confidence(context: RunContext, clips_per_condition: int) -> TableRows:
    """Yield the calibration of whisper-base's word confidences, and of the model's own probabilities."""
    yield "Confidence", "Words", "Wrong words", "Expected calibration error", "AUROC"
    clips = _load_transcribed_clips(_ENGLISH_CONDITIONS, clips_per_condition)
    results = run_checks(context, [Check(clip, None) for clip in clips])
    is_correct: list[bool] = []
    confidences: dict[str, list[float]] = {"earguard": [], "Whisper's token probabilities": []}
    for clip, result in zip(clips, results, strict=True):
        if result["language"] != "en" or not result["words"]:
            continue
        wrong_indices = _find_wrong_words(result["heard"], clip.entry.text or "")
        words, probabilities = _compute_word_probabilities(context, clip)
        # The probabilities do not apply to a transcript that the guard decoded again, or in parts.
        if words != [word["text"] for word in result["words"]]:
            continue
        for index, word in enumerate(result["words"]):
            if word["confidence"] is not None:
                is_correct.append(index not in wrong_indices)
                confidences["earguard"].append(word["confidence"])
                confidences["Whisper's token probabilities"].append(probabilities[index])

    labels = np.array(is_correct)
    for name, confidence_list in confidences.items():
        values = np.array(confidence_list)
        calibration_error = round(_compute_calibration_error(values, labels), 3)
        auroc = estimate_auroc(values[~labels].tolist(), values[labels].tolist())
        yield name, len(labels), int((~labels).sum()), calibration_error, auroc


def _iter_foreign_transcripts(clip: Clip, language: str, other_texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each kind of transcript that applies to `clip`."""
    reference = clip.entry.text or ""
    yield "References", reference
    rng = np.random.default_rng(zlib.crc32(clip.name.encode()))
    if language in _EDITED_LANGUAGES and (text := sample_content_word_edit(reference, other_texts, rng)):
        yield "One content word changed", text
    sentences = [text for text in other_texts if len(split_words(text)) >= _MIN_SENTENCE_WORD_COUNT]
    yield "The shortest other sentence", min(sentences, key=len)
    words = split_words(reference)
    if len(words) >= _MIN_SENTENCE_WORD_COUNT:
        yield "The second half dropped", join_words(words[: len(words) // 2])


def _load_transcribed_clips(conditions: Sequence[str], count: int | None) -> list[Clip]:
    clips = interleave_clips(load_clips("test", condition)[:count] for condition in conditions)
    return [clip for clip in clips if clip.entry.text]


def _create_edited_checks(kind: str, clips: Sequence[Clip], count: int) -> list[Check]:
    """Edit the references of the first `count` clips to which `kind` applies."""
    checks: list[Check] = []
    for clip in clips:
        rng = np.random.default_rng(zlib.crc32(f"{kind} {clip.name}".encode()))
        text = sample_edit(kind, to_spoken_text(clip.entry.text or "").words, rng)
        if text is not None and len(checks) < count:
            checks.append(Check(clip, text))
    return checks


def _list_contradicted_words(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [word for word in record["words"] if word["status"] == "contradicted"]


def _find_wrong_words(text: str, reference: str) -> set[int]:
    """Return the indices of the written words of `text` that are substitutions or insertions."""
    spoken = to_spoken_text(text, reference)
    spoken_reference = to_spoken_text(reference, " ".join(spoken.words))
    edits = find_edits(spoken.words, spoken_reference.words)
    return {index for edit in edits for index in spoken.source_indices[edit.start : edit.stop]}


def _compute_word_probabilities(context: RunContext, clip: Clip) -> tuple[list[str], list[float]]:
    """Return the words of the recognizer's transcript, and the lowest token probability of each."""
    recognizer: Any = load_model(DEFAULT_MODEL, context.device)
    [transcript] = recognizer.transcribe([clip.read_audio()])
    token_probabilities = compute_softmax(transcript.logits).max(1)
    token_ids = transcript.logits.argmax(1)
    words = split_words(transcript.text)
    probabilities = np.ones(len(words) + 1)
    word_indices = recognizer.tokenizer.map_tokens_to_words(token_ids.tolist(), words)
    np.minimum.at(probabilities, word_indices, token_probabilities.tolist())
    return words, [float(probability) for probability in probabilities[:-1]]


def _compute_calibration_error(confidences: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the expected calibration error over bins of equal width."""
    bin_indices = np.minimum((confidences * _CALIBRATION_BIN_COUNT).astype(int), _CALIBRATION_BIN_COUNT - 1)
    return float(np.abs(np.bincount(bin_indices, confidences - is_correct)).sum() / len(confidences))
