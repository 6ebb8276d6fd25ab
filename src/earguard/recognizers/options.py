"""Decoding options, and the protocol of the engines that accept them."""

from collections.abc import Mapping
from typing import Annotated, Protocol, runtime_checkable

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from earguard.errors import UsageError
from earguard.recognizers.base import Recognizer

MAX_PHRASE_COUNT = 1_000

_MAX_MODEL_NAME_LENGTH = 256
_MAX_PROMPT_LENGTH = 20_000
_MAX_BEAM_SIZE = 100

type _Phrases = Annotated[
    tuple[Annotated[str, Field(max_length=_MAX_PROMPT_LENGTH)], ...],
    Field(max_length=MAX_PHRASE_COUNT),
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
]


class EngineOptions(BaseModel):
    """The field names are public: they are the keys of `engine_options`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = Field(default=None, max_length=_MAX_MODEL_NAME_LENGTH)
    prompt: str | None = Field(default=None, max_length=_MAX_PROMPT_LENGTH)
    hotwords: _Phrases = ()
    keywords: _Phrases = ()
    """OpenAI's name for hotwords. A server with that API receives each under its own name."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    beam_size: int = Field(default=1, ge=1, le=_MAX_BEAM_SIZE)
    segment_timestamps: bool = False
    word_timestamps: bool = False
    logprobs: bool = False

    def apply_overrides(self, overrides: EngineOptions) -> EngineOptions:
        """Return a copy with the fields that were set explicitly in `overrides`."""
        return self.model_copy(update=overrides.model_dump(exclude_unset=True))


@runtime_checkable
class SupportsEngineOptions(Protocol):
    """A recognizer with configurable decoding."""

    supported_options: frozenset[str]
    """The names of the `EngineOptions` fields that have an effect."""

    def with_options(self, options: EngineOptions) -> Recognizer:
        """Return a recognizer that shares this one's model or connections, and overrides the fields that are set."""
        ...


def parse_engine_options(options: Mapping[str, object]) -> EngineOptions:
    """Validate `options`, or raise `UsageError`. The message omits the value, which may be a confidential prompt."""
    if not isinstance(options, Mapping):
        raise UsageError(f"engine_options must be a mapping, not {type(options).__name__}")
    try:
        return EngineOptions.model_validate(dict(options))
    except ValidationError as error:
        first_error = error.errors()[0]
        name = first_error["loc"][0] if first_error["loc"] else ""
        if name not in EngineOptions.model_fields:
            valid_names = ", ".join(EngineOptions.model_fields)
            raise UsageError(f"{name!r} is not an engine option; valid names are {valid_names}") from None
        raise UsageError(f"the value of `{name}` is invalid: {first_error['msg']}") from None


def get_supported_options(recognizer: Recognizer) -> frozenset[str]:
    return recognizer.supported_options if isinstance(recognizer, SupportsEngineOptions) else frozenset()


def apply_engine_options(recognizer: Recognizer, options: EngineOptions) -> Recognizer:
    """Return `recognizer` with `options`, or raise `UsageError` if it does not support one of those that are set."""
    supported_options = get_supported_options(recognizer)
    unsupported_options = sorted(options.model_fields_set - supported_options)
    if unsupported_options:
        raise UsageError(
            f"{recognizer.name} does not support the engine option `{unsupported_options[0]}`; "
            f"supported options: {', '.join(sorted(supported_options)) or 'none'}"
        )
    if options.model_fields_set and isinstance(recognizer, SupportsEngineOptions):
        return recognizer.with_options(options)
    return recognizer
