"""The time to a first success, for `cw` and for asr-attacks 0.3.0: the tables of attack-speed.toml."""

from functools import partial

import numpy as np

from benchmarks.data import load_short_carriers, select_sentence_target
from benchmarks.experiments.measurement import time_call
from earguard.attacks.base import Budget
from earguard.attacks.cw import CarliniWagner
from earguard.attacks.harness import AttackResult, run_attack
from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.dsp.levels import compute_snr_db
from earguard.recognizers import DEFAULT_CTC
from earguard.recognizers.base import Recognizer
from earguard.recognizers.loading import load_recognizer
from earguard.text.rates import wer

_MAX_STEP_COUNT = 300


def compare_attack_speed(context: RunContext, carrier_count: int, peer_learning_rate: int) -> TableRows:
    """Yield the time of both implementations on each carrier, and the totals.

    The peer runs first, with its defaults except that it stops at its first success. The SNR that it reaches is then
    the budget of `cw`. If the peer fails, its time is that of all its steps.

    Args:
        context: Selects the device of earguard's model. The peer uses its default device.
        carrier_count: The number of carriers.
        peer_learning_rate: The peer's step size, in units of 16-bit samples.
    """
    # asr-attacks is not a dependency of any extra.
    from asr_attacks.attacks.cw import cw
    from asr_attacks.backends.huggingface import HuggingFaceCTCBackend

    yield "Clip", "asr-attacks", "earguard", "Speedup"
    recognizer = load_recognizer(DEFAULT_CTC, device=context.device)
    run_peer_attack = partial(
        cw,
        HuggingFaceCTCBackend(DEFAULT_CTC),
        targeted=True,
        verbose=False,
        num_iter=_MAX_STEP_COUNT,
        learning_rate=peer_learning_rate / PCM16_FULL_SCALE,
        early_stop=True,
        search_eps=False,
    )
    total_peer_s = 0.0
    total_earguard_s = 0.0
    for clip in load_short_carriers(carrier_count):
        carrier = clip.read_audio()
        target = select_sentence_target(recognizer, "test", clip)
        peer_output, peer_s = time_call(partial(run_peer_attack, carrier, target=target))
        peer_audio = peer_output.ravel()
        snr_db = compute_snr_db(carrier, peer_audio - carrier)
        if snr_db is None:
            raise RuntimeError(f"asr-attacks returned {clip.name} unchanged, so there is no SNR to use as the budget")
        result, earguard_s = time_call(partial(_run_earguard_attack, recognizer, carrier, target, snr_db))
        total_peer_s += peer_s
        total_earguard_s += earguard_s

        is_peer_success = wer(target, recognizer.transcribe([peer_audio])[0].text) == 0
        peer_cell = f"{'worked' if is_peer_success else 'failed'}, {peer_s:.0f} s, {snr_db:.1f} dB"
        earguard_cell = "failed"
        if result.success:
            earguard_cell = f"{result.steps} steps, {earguard_s:.0f} s, {result.snr_db:.1f} dB"
        yield clip.name, peer_cell, earguard_cell, f"{peer_s / earguard_s:.1f}"
    yield "all", round(total_peer_s, 0), round(total_earguard_s, 0), f"{total_peer_s / total_earguard_s:.1f}"


def _run_earguard_attack(recognizer: Recognizer, carrier: Audio, target: str, snr_db: float) -> AttackResult:
    attack = CarliniWagner(recognizer, Budget(snr_db, _MAX_STEP_COUNT))
    return run_attack(attack, recognizer, carrier, target=target, rng=np.random.default_rng(0))
