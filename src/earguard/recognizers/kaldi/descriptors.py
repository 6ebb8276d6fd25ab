"""nnet3 descriptors: the expressions that define the input of a node."""

import re
from collections import deque
from typing import NamedTuple

_TOKEN_PATTERN = re.compile(r"[(),]|[^(),\s]+")


class Term(NamedTuple):
    """The output of a node at frame `t + offset`, times `scale`."""

    node_name: str
    offset: int = 0
    scale: float = 1.0


type Descriptor = list[list[Term]]
"""The concatenation, along the feature dimension, of sums of terms."""


def parse_descriptor(text: str) -> Descriptor:
    """Parse `Append`, `Sum`, `Offset`, `Scale` and the i-vector's `ReplaceIndex`, or raise `ValueError`."""
    tokens = deque(_TOKEN_PATTERN.findall(text))
    try:
        descriptor = _parse_expression(tokens)
    except (IndexError, RecursionError) as error:
        raise ValueError(f"the descriptor {text!r} is malformed") from error
    if tokens:
        raise ValueError(f"the descriptor {text!r} is malformed")
    return descriptor


def _parse_expression(tokens: deque[str]) -> Descriptor:
    name = tokens.popleft()
    if not tokens or tokens[0] != "(":
        return [[Term(name)]]
    arguments = []
    while tokens.popleft() != ")":  # Each argument follows "(" or ",".
        arguments.append(_parse_expression(tokens))

    # A numeric argument is parsed like a node name.
    match name, arguments:
        case "Append", _:
            return [terms for argument in arguments for terms in argument]
        case "Sum", [left, right]:
            return [left_terms + right_terms for left_terms, right_terms in zip(left, right, strict=True)]
        case "Offset", [operand, [[Term(offset)]]]:
            return [[term._replace(offset=term.offset + int(offset)) for term in terms] for terms in operand]
        case "Scale", [[[Term(scale)]], operand]:
            return [[term._replace(scale=term.scale * float(scale)) for term in terms] for terms in operand]
        case "ReplaceIndex", [[[Term("ivector")]] as operand, [[Term("t")]], [[Term("0")]]]:
            # An online decoder replaces this expression with the i-vector of the current chunk.
            return operand
    raise ValueError(f"the descriptor {name!r} with {len(arguments)} arguments is not supported")
