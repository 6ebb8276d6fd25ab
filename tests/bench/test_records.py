import json

import pytest

from earguard.bench.records import AttackSummary, BaselineResult, DefenseResult

QUALITY = {"snr_db": 20.0, "segmental_snr_db": 12.5, "stoi": None}
BASELINE = {"heard": "open the door", "language": "en", "seconds": 0.1}
SCORE = {"score": None, "speech_s": 2.0, "seconds": 0.3}
DECISION = {"verdict": "attacked", "text": "two", "spans": [{"start": 0.0, "end": 0.5, "heard": "ten", "text": "two"}]}
FAILED_ATTACK = {"goal": "word", "target": None, "heard": None, "snr_db": None}


@pytest.mark.parametrize(
    ("record_class", "fields"),
    [
        pytest.param(BaselineResult, BASELINE, id="benign_baseline"),
        pytest.param(BaselineResult, BASELINE | QUALITY, id="attacked_baseline"),
        pytest.param(DefenseResult, SCORE, id="score_only"),
        pytest.param(DefenseResult, DECISION | SCORE | {"reading": ""} | QUALITY, id="purifier_with_verdict"),
    ],
)
def test_to_dict_preserves_stored_fields(record_class, fields):
    assert json.dumps(record_class.from_dict(fields).to_dict()) == json.dumps(fields)


def test_attack_summary_parses_stored_error():
    summary = AttackSummary.from_dict(FAILED_ATTACK | {"before": "refused: no word to change", "steps": 0})
    assert summary.error == "no word to change"
    assert summary.clean_transcript == ""
    assert not summary.is_success


def test_attack_summary_keeps_transcript_with_error_prefix():
    summary = AttackSummary.from_dict(FAILED_ATTACK | {"before": "refused: twice", "steps": 5})
    assert summary.error is None
    assert summary.clean_transcript == "refused: twice"
