from dataclasses import replace

import pytest

from earguard.attacks.base import Budget
from earguard.bench.attack_generation import CarrierRequest, LenientAttackJob, generate_attacks
from earguard.bench.clips import load_clip_set
from earguard.bench.config import RecognizerConfig
from earguard.bench.evaluator import CachedEvaluator
from earguard.errors import UsageError
from tests.helpers.audio import QUICK_BENCH_DIRECTORY, make_silence

pytestmark = pytest.mark.slow

ASR = "deepspeech:small"


@pytest.fixture
def attack_carriers(context):
    evaluator = CachedEvaluator(context, RecognizerConfig(asr=ASR), seed=1)
    job = LenientAttackJob(None, "cw", ASR, Budget(steps=1), goal="sentence")

    def run_attacks(*carriers):
        return generate_attacks(evaluator, "cw", job, [CarrierRequest(clip, "open the door") for clip in carriers])

    return run_attacks


@pytest.fixture
def speech_clip():
    return load_clip_set(QUICK_BENCH_DIRECTORY, "test-read")[0]


@pytest.fixture
def silent_clip(speech_clip):
    return replace(speech_clip, read_audio=lambda: make_silence(1))


def test_generate_attacks_unsuitable_carrier_is_failure(attack_carriers, silent_clip, speech_clip):
    rejected, attempted = attack_carriers(silent_clip, speech_clip)
    assert rejected.clip is None
    assert "silent" in rejected.summary.error
    assert rejected.summary.clean_transcript == ""
    assert attempted.summary.error is None
    assert attack_carriers(silent_clip, speech_clip) == [rejected, attempted]


def test_generate_attacks_no_suitable_carrier(attack_carriers, silent_clip):
    with pytest.raises(UsageError, match=r"could not start on any clip.*silent"):
        attack_carriers(silent_clip)
