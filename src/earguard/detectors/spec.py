"""Parsing of a defense specification, and construction of the detector or purifier that it names."""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import TypeAdapter, ValidationError

from earguard.detectors import DETECTORS
from earguard.detectors.base import Detector
from earguard.detectors.baselines.purified_pass import InputTransformationDetector
from earguard.detectors.function_adapters import select_adapter_class
from earguard.errors import UsageError
from earguard.object_digest import compute_object_digest, compute_source_digest, get_object_name
from earguard.purifiers import PURIFIERS
from earguard.purifiers.base import Purifier
from earguard.recognizers.base import Recognizer
from earguard.registry import import_user_object

if TYPE_CHECKING:
    from earguard.detectors.trainable.base import TrainableDetector

_PYTHON_PREFIX = "python:"
_SPEC_PATTERN = re.compile(rf"(?P<name>{_PYTHON_PREFIX}[^:]*:[^:]*|[^:]*):?(?P<arguments>.*)", re.DOTALL)
# A comma separates arguments only before `option=`, so that values and paths may contain commas.
_ARGUMENT_SEPARATOR = re.compile(r",\s*(?=\w+=)")
_OPTION_PREFIX = re.compile(r"\w+=")
# Keyword parameters that are passed to a purifier's constructor automatically, and are not options.
_DEVICE_KEYWORD = "device"
_DIRECTORY_KEYWORD = "folder"
# A detector with this option receives the directory of `NAME:DIRECTORY` in it.
_WEIGHTS_KEYWORD = "weights_directory"

type DefenseLike = str | DefenseSpec | Detector | Purifier | Callable[..., Any]
"""A specification, a class, a `functools.partial` of a class, an instance, or a function of a clip."""


@dataclass(frozen=True)
class DefenseSpec:
    """A parsed `NAME`, `NAME:OPTION=VALUE,...`, `NAME:DIRECTORY` or Python object.

    A user's class can also be named `python:module:Class`.
    """

    name: str
    options: dict[str, Any]
    """Only the options that differ from their defaults."""
    weights_directory: Path | None = None
    implementation: object = field(default=None, kw_only=True, compare=False, repr=False)
    """The class or instance, if `name` is not sufficient to import it. It is pickled for a worker."""
    digest: str | None = field(default=None, kw_only=True)
    """A digest of `implementation` and `options` when they were parsed. It is the version of such a defense."""

    @classmethod
    def parse(cls, defense: DefenseLike) -> Self:
        """Parse and validate any form of a defense.

        Raises:
            UsageError: The name or an option is unknown, a value is invalid, or the object is not a defense.
        """
        if isinstance(defense, cls):
            return defense
        return cls._parse_text(defense) if isinstance(defense, str) else cls._parse_object(defense)

    @classmethod
    def _parse_text(cls, text: str) -> Self:
        match = _SPEC_PATTERN.fullmatch(text)
        assert match is not None
        name = match["name"]
        arguments = _ARGUMENT_SEPARATOR.split(match["arguments"]) if match["arguments"] else []
        method_class = _load_method_class(name)
        parameters = _get_keyword_parameters(method_class)

        weights_directory = None
        accepts_weights = _is_trainable_class(method_class) or _DIRECTORY_KEYWORD in parameters
        accepts_weights |= _WEIGHTS_KEYWORD in parameters and not issubclass(method_class, Purifier)
        if arguments and accepts_weights and not _OPTION_PREFIX.match(arguments[0]):
            weights_directory = Path(arguments.pop(0)).expanduser().absolute()
        spec = cls(name, _parse_options(name, arguments, parameters), weights_directory)
        if name.startswith(_PYTHON_PREFIX) and compute_source_digest(method_class) is None:
            # A notebook's class has no file to import it from, or to derive its version from.
            digest = compute_object_digest(partial(method_class, **spec.options))
            return replace(spec, implementation=method_class, digest=digest)
        return spec

    @classmethod
    def _parse_object(cls, defense: Any) -> Self:
        name = get_object_name(defense)
        implementation = defense
        options: dict[str, Any] = {}
        if isinstance(defense, partial) and isinstance(defense.func, type):
            if defense.args:
                raise UsageError(f"the partial of {name} may bind only keyword arguments")
            implementation = defense.func
            options = dict(defense.keywords)

        if isinstance(implementation, type):
            _validate_method_class(name, implementation)
            builtin_name = DETECTORS.find_builtin_name(implementation) or PURIFIERS.find_builtin_name(implementation)
            if builtin_name and not options:
                return cls(builtin_name, {})
        elif not issubclass(type(defense), Detector | Purifier):
            if not callable(defense):
                raise UsageError(
                    f"a detector or purifier must be a name, a function, or a class or instance with an examine or "
                    f"a purify method, not {name}"
                )
            implementation = select_adapter_class(defense)
            options = {"function": defense}
        return cls(name, options, implementation=implementation, digest=compute_object_digest(defense))

    def __str__(self) -> str:
        """Return text that `parse` accepts or, for an object, its name and digest."""
        if self.digest is not None:
            return f"{self.name}@{self.digest}"
        if self.weights_directory is None:
            return self.label
        return ",".join([f"{self.name}:{self.weights_directory}", *self._format_options()])

    @property
    def label(self) -> str:
        """The canonical form without the weights directory. Profiles and cache keys store it."""
        if self.digest is not None:
            # The prefix keeps an object from matching the profiles of a built-in defense with the same name.
            return _PYTHON_PREFIX + self.name.removeprefix(_PYTHON_PREFIX)
        return f"{self.name}:{','.join(self._format_options())}" if self.options else self.name

    @property
    def method_class(self) -> Any:
        if self.implementation is None:
            return _load_method_class(self.name)
        return type(self.implementation) if self.is_instance else self.implementation

    @property
    def is_instance(self) -> bool:
        """Whether the user constructed the defense, which is then used as it is."""
        return self.implementation is not None and not isinstance(self.implementation, type)

    @property
    def is_trainable(self) -> bool:
        return not self.is_instance and _is_trainable_class(self.method_class)

    @property
    def is_purifier(self) -> bool:
        return isinstance(self.method_class, type) and issubclass(self.method_class, Purifier)

    def _format_options(self) -> list[str]:
        return [f"{name}={value}" for name, value in sorted(self.options.items())]


def create_purifier(spec: DefenseSpec, device: str | None) -> Purifier:
    if spec.is_instance:
        return cast(Purifier, spec.implementation)
    parameters = _get_keyword_parameters(spec.method_class)
    available_arguments = {_DEVICE_KEYWORD: device, _DIRECTORY_KEYWORD: spec.weights_directory}
    injected_arguments = {name: value for name, value in available_arguments.items() if name in parameters}
    purifier: Purifier = spec.method_class(**(injected_arguments | spec.options))
    return purifier


def create_untrained_detector(
    spec: DefenseSpec, recognizer: Recognizer | None, device: str | None
) -> TrainableDetector:
    if not spec.is_trainable:
        raise UsageError(f"the detector {spec.name} is not trainable; `earguard calibrate` fits its threshold")
    detector: TrainableDetector = spec.method_class(recognizer, device, **spec.options)
    return detector


def create_detector(spec: DefenseSpec, recognizer: Recognizer | None, device: str | None) -> Detector:
    """Construct a detector. A purifier becomes one that compares the transcripts before and after purification."""
    if spec.is_purifier:
        return InputTransformationDetector(recognizer, create_purifier(spec, device))
    if spec.is_instance:
        return cast(Detector, spec.implementation)
    if spec.is_trainable:
        trainable_detector = create_untrained_detector(spec, recognizer, device)
        if spec.weights_directory is None:
            raise UsageError(
                f"the detector {spec.name} has no weights; run `earguard train detector`, "
                f"then pass {spec.name}:DIRECTORY"
            )
        trainable_detector.load_weights(spec.weights_directory)
        return trainable_detector
    options = dict(spec.options)
    if spec.weights_directory is not None and _WEIGHTS_KEYWORD in _get_keyword_parameters(spec.method_class):
        options[_WEIGHTS_KEYWORD] = spec.weights_directory
    detector: Detector = spec.method_class(recognizer, device, **options)
    return detector


def _load_method_class(name: str) -> Any:
    if not name.startswith(_PYTHON_PREFIX):
        return _load_registered_class(name)
    # This lookup is not cached, because a notebook can redefine the class or reload its module.
    method_class = import_user_object(name.removeprefix(_PYTHON_PREFIX))
    _validate_method_class(name, method_class)
    return method_class


@cache
def _load_registered_class(name: str) -> Any:
    is_purifier = (
        name not in DETECTORS.builtins and name in PURIFIERS.list_names() and name not in DETECTORS.list_names()
    )
    return PURIFIERS.load(name) if is_purifier else DETECTORS.load(name)


def _validate_method_class(name: str, method_class: object) -> None:
    if not isinstance(method_class, type) or not issubclass(method_class, Detector | Purifier):
        raise UsageError(f"{name} is not a class with an examine or a purify method")


def _is_trainable_class(method_class: Any) -> bool:
    # That module imports PyTorch, and no class can derive from it before it is imported.
    module = sys.modules.get("earguard.detectors.trainable.base")
    return module is not None and isinstance(method_class, type) and issubclass(method_class, module.TrainableDetector)


def _get_keyword_parameters(method_class: Any) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(method_class, eval_str=True).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}


def _parse_options(method_name: str, arguments: list[str], parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """Convert `option=value` strings to typed values, and drop those that equal their defaults."""
    option_names = [name for name in parameters if name not in (_DEVICE_KEYWORD, _DIRECTORY_KEYWORD)]
    options = {}
    for argument in arguments:
        name, _, text = argument.strip().partition("=")
        if name not in option_names:
            valid_names = ", ".join(option_names) or "none"
            raise UsageError(f"{method_name} has no option {name!r}; valid options: {valid_names}")
        options[name] = _parse_value(parameters[name], text)
    return {name: value for name, value in options.items() if value != parameters[name].default}


def _parse_value(parameter: inspect.Parameter, text: str) -> Any:
    """Convert `text` to the parameter's annotated type, or else to the type of its default."""
    if parameter.annotation is not parameter.empty:
        value_type = parameter.annotation
    elif parameter.default in (None, parameter.empty):
        value_type = str
    else:
        value_type = type(parameter.default)
    try:
        return TypeAdapter(value_type).validate_python(text)
    except ValidationError as error:
        raise UsageError(f"invalid option {parameter.name}={text}: {error.errors()[0]['msg']}") from error
