"""A reader for OpenFst's `const` and `olabel_lookahead` transducers, and for their symbol tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earguard.recognizers.kaldi.binary_reader import ByteReader, translate_parse_errors

_FST_MAGIC_NUMBER = 2_125_659_606
_HAS_INPUT_SYMBOLS = 1
_HAS_OUTPUT_SYMBOLS = 2
_IS_ALIGNED = 4
_ALIGNMENT_BYTES = 16
_STATE_DTYPE = np.dtype([("final_cost", "<f4"), ("first_arc", "<u4"), ("arc_count", "<u4"), ("epsilons", "<u4", 2)])
_ARC_DTYPE = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("destination", "<i4")])


@dataclass(frozen=True)
class Fst:
    """A transducer in the tropical semiring. Every array except `final_costs` has one element for each arc."""

    start_state: int
    final_costs: NDArray[np.float32]
    """Infinite for a state that is not final."""
    sources: NDArray[np.int32]
    destinations: NDArray[np.int32]
    input_labels: NDArray[np.int32]
    output_labels: NDArray[np.int32]
    costs: NDArray[np.float32]


class FstHeader(NamedTuple):
    fst_type: str
    is_aligned: bool
    start_state: int
    state_count: int
    arc_count: int
    output_symbols: dict[str, int]
    """Empty if the file has no output symbol table."""


def read_fst_header(path: Path) -> FstHeader:
    with translate_parse_errors(path):
        return _read_header(ByteReader(path))


def read_fst(path: Path) -> Fst:
    """Memory-map a transducer, or raise `ModelError` if it is malformed or has another type."""
    with translate_parse_errors(path):
        reader = ByteReader(path)
        header = _read_header(reader)
        if header.fst_type == "olabel_lookahead":  # It wraps a `const` FST, after a magic number of its own.
            reader.read_struct("i")
            header = _read_header(reader)
        if header.fst_type != "const":
            raise ValueError(f"the FST type is {header.fst_type!r}; supported types are const and olabel_lookahead")
        arrays = []
        for dtype, element_count in ((_STATE_DTYPE, header.state_count), (_ARC_DTYPE, header.arc_count)):
            if header.is_aligned:
                reader.read_bytes(-reader.offset % _ALIGNMENT_BYTES)
            arrays.append(reader.read_array(dtype, element_count))
        states, arcs = arrays
        if states["arc_count"].sum() != len(arcs):
            raise ValueError(f"the states have {states['arc_count'].sum()} arcs, but the header has {len(arcs)}")
        sources = np.repeat(np.arange(len(states), dtype=np.int32), states["arc_count"])
    return Fst(
        start_state=header.start_state,
        final_costs=states["final_cost"],
        sources=sources,
        destinations=arcs["destination"],
        input_labels=arcs["input"],
        output_labels=arcs["output"],
        costs=arcs["cost"],
    )


def read_text_symbols(path: Path) -> dict[str, int]:
    """Read a symbol table such as `words.txt`."""
    with translate_parse_errors(path):
        return {symbol.decode(): int(label) for symbol, label in map(bytes.split, path.read_bytes().splitlines())}


def _read_header(reader: ByteReader) -> FstHeader:
    if reader.read_struct("i") != (_FST_MAGIC_NUMBER,):
        raise ValueError("it is not an OpenFst file")
    fst_type = _read_string(reader)
    arc_type = _read_string(reader)
    if arc_type != "standard":
        raise ValueError(f"the arc type is {arc_type!r}; only standard is supported")
    _version, flags, _properties, start_state, state_count, arc_count = reader.read_struct("iiQqqq")
    if flags & _HAS_INPUT_SYMBOLS:
        _read_symbols(reader)
    output_symbols = _read_symbols(reader) if flags & _HAS_OUTPUT_SYMBOLS else {}
    return FstHeader(fst_type, bool(flags & _IS_ALIGNED), start_state, state_count, arc_count, output_symbols)


def _read_symbols(reader: ByteReader) -> dict[str, int]:
    reader.read_struct("i")  # The magic number.
    _read_string(reader)  # The name of the table.
    _next_label, symbol_count = reader.read_struct("qq")
    return {_read_string(reader): reader.read_struct("q")[0] for _ in range(symbol_count)}


def _read_string(reader: ByteReader) -> str:
    [byte_count] = reader.read_struct("i")
    return str(reader.read_bytes(byte_count), "utf-8", "replace")
