"""Readers for the little-endian serialization formats of Kaldi and OpenFst."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from earguard.errors import ModelError

_BINARY_HEADER = b"\0B"
_MAX_TOKEN_BYTES = 256
_FLOAT_TYPES = {"F": "<f4", "D": "<f8"}
_INT32_BYTES = 4


class ByteReader:
    """A cursor in a memory-mapped file. Every method raises `ValueError` if the file ends too early."""

    def __init__(self, path: Path) -> None:
        self._content = np.asarray(np.memmap(path, np.uint8, "r")).data
        self.offset = 0

    def peek_bytes(self, byte_count: int) -> bytes:
        """Return up to `byte_count` bytes without advancing."""
        return bytes(self._content[self.offset : self.offset + byte_count])

    def read_bytes(self, byte_count: int) -> memoryview:
        if not 0 <= byte_count <= len(self._content) - self.offset:
            raise ValueError(f"cannot read {byte_count} bytes at offset {self.offset} of {len(self._content)}")
        self.offset += byte_count
        return self._content[self.offset - byte_count : self.offset]

    def read_struct(self, layout: str) -> tuple[Any, ...]:
        """Read fields in the notation of `struct`, without padding."""
        return struct.unpack(f"<{layout}", self.read_bytes(struct.calcsize(f"<{layout}")))

    def read_array(self, dtype: DTypeLike, element_count: int) -> NDArray[Any]:
        """Return a read-only view of the file."""
        return np.frombuffer(self.read_bytes(np.dtype(dtype).itemsize * element_count), dtype)


class KaldiReader(ByteReader):
    """A reader of Kaldi's tokens, scalars, vectors and matrices."""

    def read_token(self) -> str:
        return self.read_until(b" ", _MAX_TOKEN_BYTES)

    def read_until(self, delimiter: bytes, max_bytes: int) -> str:
        """Return the text before `delimiter`, and advance past the delimiter."""
        text, found_delimiter, _ = self.peek_bytes(max_bytes).partition(delimiter)
        if not found_delimiter:
            raise ValueError(f"expected {delimiter!r} within {max_bytes} bytes of offset {self.offset}")
        self.offset += len(text) + len(delimiter)
        return text.decode()

    def expect_token(self, expected: str) -> None:
        token = self.read_token()
        if token != expected:
            raise ValueError(f"expected the token {expected}, got {token!r}")

    def read_scalar_bytes(self) -> bytes:
        """Read a size-prefixed scalar, whose type the format does not record."""
        return bytes(self.read_bytes(self.read_bytes(1)[0]))

    def read_int(self) -> int:
        return int.from_bytes(self.read_scalar_bytes(), "little", signed=True)

    def read_float(self) -> float:
        return decode_float(self.read_scalar_bytes())

    def read_int_vector(self) -> list[int]:
        element_bytes, element_count = self.read_struct("bi")
        if element_bytes != _INT32_BYTES:
            raise ValueError(f"expected 4-byte integers at offset {self.offset}, got {element_bytes}-byte ones")
        return list(self.read_array("<i4", element_count).tolist())

    def read_tensor(self) -> NDArray[np.float64]:
        """Read a vector, a matrix or a packed symmetric matrix, of either precision."""
        token = self.read_token()
        if token not in ("FV", "FM", "FP", "DV", "DM", "DP"):
            raise ValueError(f"expected an uncompressed vector or matrix, got the token {token!r}")
        dtype = _FLOAT_TYPES[token[0]]
        row_count = self.read_int()
        if token[1] == "V":
            return self.read_array(dtype, row_count).astype(np.float64)
        if token[1] == "M":
            column_count = self.read_int()
            values = self.read_array(dtype, row_count * column_count)
            return values.astype(np.float64).reshape(row_count, column_count)
        lower_triangle = self.read_array(dtype, row_count * (row_count + 1) // 2)
        rows, columns = np.tril_indices(row_count)
        matrix = np.empty((row_count, row_count))
        matrix[rows, columns] = lower_triangle
        matrix[columns, rows] = lower_triangle
        return matrix


def decode_float(content: bytes) -> float:
    """Decode a float32 or a float64."""
    [value] = struct.unpack("<f" if len(content) == _INT32_BYTES else "<d", content)
    return float(value)


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    """Raise `ModelError` for an I/O error, or for an error that malformed content of `path` causes."""
    try:
        yield
    except (OSError, ValueError, LookupError, struct.error) as error:
        raise ModelError(f"cannot read {path} for Kaldi gradients: {error}") from error


@contextmanager
def open_kaldi_file(path: Path) -> Iterator[KaldiReader]:
    """Yield a reader that is positioned after the binary header."""
    with translate_parse_errors(path):
        reader = KaldiReader(path)
        if reader.read_bytes(len(_BINARY_HEADER)) != _BINARY_HEADER:
            raise ValueError("it is not in Kaldi's binary format")
        yield reader


def read_matrix_file(path: Path) -> NDArray[np.float64]:
    """Read a file that holds one matrix, in the binary or the text format."""
    with translate_parse_errors(path):
        content = path.read_bytes()
        if not content.startswith(_BINARY_HEADER):
            return np.loadtxt(content.decode().strip("[] \r\n").splitlines(), ndmin=2)
    with open_kaldi_file(path) as reader:
        return reader.read_tensor()
