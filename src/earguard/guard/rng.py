"""Random number generators that are reproducible for a clip, but unpredictable without a secret key."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_data_path

from earguard.audio import Audio
from earguard.errors import UsageError

KEY_ENVIRONMENT_VARIABLE = "EARGUARD_KEY"
_KEY_FILENAME = "key"
_SEEDED_KEY_FORMAT = "seed {seed}"
_MIN_KEY_LENGTH = 16
_GENERATED_KEY_BYTES = 32


class KeyedRngFactory:
    """Creates RNGs that are seeded by an HMAC of the audio, so resubmitting a clip gives the same result.

    Args:
        seed: Replaces the secret key of this installation with a public one, for experiments.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._key = _load_secret_key() if seed is None else _SEEDED_KEY_FORMAT.format(seed=seed).encode()

    def create_rng(self, clip: Audio) -> np.random.Generator:
        digest = hmac.digest(self._key, clip.tobytes(), "sha256")
        return np.random.default_rng(int.from_bytes(digest))


def _load_secret_key() -> bytes:
    key_path = user_data_path("earguard") / _KEY_FILENAME
    try:
        key = os.environ.get(KEY_ENVIRONMENT_VARIABLE, "").encode() or _read_or_create_key(key_path)
    except OSError as error:
        raise UsageError(
            f"cannot store a secret key at {key_path} ({error.strerror}); set {KEY_ENVIRONMENT_VARIABLE}"
        ) from error
    if len(key) < _MIN_KEY_LENGTH:
        raise UsageError(
            f"the secret key in {KEY_ENVIRONMENT_VARIABLE} or {key_path} has {len(key)} characters; "
            f"the minimum is {_MIN_KEY_LENGTH}"
        )
    return key


def _read_or_create_key(key_path: Path) -> bytes:
    if not key_path.exists():
        key_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary_path = key_path.with_name(f".{secrets.token_hex(8)}.part")
        try:
            temporary_path.touch(0o600)
            temporary_path.write_text(secrets.token_hex(_GENERATED_KEY_BYTES))
            # Unlike a rename, a hard link never replaces a file, so concurrent processes agree on one key.
            with suppress(FileExistsError):
                key_path.hardlink_to(temporary_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    return key_path.read_bytes().strip()
