import pytest

from earguard.attacks.harness import AttackResult
from earguard.attacks.runner import create_serial_executor, iter_cached_attacks, run_cached_attacks
from earguard.errors import AudioError, UsageError


class MemoryCache:
    """An `AttackCache` whose requests are target texts, and whose entries are the transcripts of the results."""

    def __init__(self, **entries):
        self.entries = entries

    def create_key(self, request):
        if request == "unreadable":
            raise AudioError("cannot decode the carrier")
        return request

    def read_entry(self, key):
        if key == "conflicting":
            raise UsageError("the output exists")
        return self.entries.get(key)

    def write_entry(self, key, result):
        if key == "unwritable":
            raise OSError("the disk is full")
        self.entries[key] = result.heard
        return result.heard


def run_fake_attack(target):
    if target == "invalid":
        raise UsageError("the target is invalid")
    return AttackResult("sentence", target, "", steps=1, heard=target.upper())


def reject_execution(requests):
    pytest.fail(f"the executor must not run, but received {requests}")


def test_run_cached_attacks_runs_only_misses_and_keeps_request_order():
    def execute_in_reverse(requests):
        return reversed(list(enumerate(map(run_fake_attack, requests))))

    cache = MemoryCache(b="cached")
    assert run_cached_attacks(["a", "b", "c"], cache, execute_in_reverse) == ["A", "cached", "C"]
    assert cache.entries == {"a": "A", "b": "cached", "c": "C"}


def test_run_cached_attacks_skips_executor_without_misses():
    assert run_cached_attacks(["a"], MemoryCache(a="cached"), reject_execution) == ["cached"]


def test_run_cached_attacks_raises_first_error():
    with pytest.raises(UsageError, match="invalid"):
        run_cached_attacks(["a", "invalid", "unreadable"], MemoryCache(), create_serial_executor(run_fake_attack))


def test_iter_cached_attacks_writes_out_of_order_result_before_interruption():
    def execute_until_interrupted(requests):
        yield 1, run_fake_attack(requests[1])
        raise RuntimeError("interrupted")

    cache = MemoryCache()
    with pytest.raises(RuntimeError, match="interrupted"):
        list(iter_cached_attacks(["a", "b"], cache, execute_until_interrupted))
    assert cache.entries == {"b": "B"}


@pytest.mark.parametrize(
    ("failing_request", "error_type"), [("unreadable", AudioError), ("invalid", UsageError), ("unwritable", OSError)]
)
def test_iter_cached_attacks_isolates_error(failing_request, error_type):
    cache = MemoryCache()
    error, entry = iter_cached_attacks([failing_request, "b"], cache, create_serial_executor(run_fake_attack))
    assert isinstance(error, error_type)
    assert entry == "B"
    assert cache.entries == {"b": "B"}


def test_iter_cached_attacks_raises_lookup_error_before_any_attack():
    with pytest.raises(UsageError, match="exists"):
        iter_cached_attacks(["a", "conflicting"], MemoryCache(), reject_execution)
