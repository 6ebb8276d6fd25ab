"""Digests of user-defined functions, classes and instances, for cache keys and profiles.

A digest is computed from the live objects, because code from a notebook has no source file, and a file may have
changed since its import. A pickle is unsuitable: it contains cell names, line numbers and memory addresses.
"""

import copyreg
import dis
import hashlib
import inspect
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

_DIGEST_LENGTH = 12
_PICKLE_PROTOCOL = 4
_PRIMITIVE_TYPES = (type(None), type(...), bool, int, float, complex, str, bytes)
_INSTALLATION_DIRECTORY_NAMES = frozenset({"site-packages", "dist-packages"})
_GLOBAL_LOOKUP_OPCODES = frozenset({"LOAD_GLOBAL", "LOAD_NAME"})
# Python's bookkeeping, which is either filled in lazily or depends on the position of the class in its source.
_IGNORED_CLASS_ATTRIBUTES = frozenset(
    {
        *("__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"),
        *("__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__", "__doc__"),
    }
)

_opaque_objects: dict[int, tuple[object, str]] = {}
"""A random token for each unpicklable object, by its `id`. The reference prevents the reuse of that `id`."""


def compute_object_digest(value: object) -> str:
    """Return a digest of the code and the data that determine the behavior of `value`.

    It covers bytecode, defaults, closures, attributes, and the globals that the code refers to, recursively. Installed
    code counts by its name and version, and a built-in recognizer by its fingerprint.

    An unpicklable object, such as a client or a native decoder, counts by its identity, so the digest is then valid
    only in this process. If an object declares a `version`, that stands in for the unpicklable objects that it uses.
    """
    hasher = _ObjectHasher(ignores_opaque_objects=False)
    hasher.add_value(value)
    return hasher.get_digest()[:_DIGEST_LENGTH]


def compute_source_digest(user_class: type) -> str | None:
    """Return a digest of the file that defines `user_class`, or None if there is none, as in a notebook."""
    try:
        source = Path(inspect.getfile(user_class)).read_bytes()
    except OSError, TypeError:
        return None
    return hashlib.sha256(source).hexdigest()[:_DIGEST_LENGTH]


def get_object_name(value: object) -> str:
    """Return the name of a function, a class, or the class of an instance, as an identifier."""
    if isinstance(value, partial):
        return get_object_name(value.func)
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")


def is_builtin_recognizer(value: object) -> bool:
    """Return whether `value` is one of this package's engines, whose fingerprint identifies their behavior."""
    if not type(value).__module__.startswith(f"{__package__}.") or not hasattr(value, "transcribe"):
        return False
    # The fingerprint of a user's function is only its name.
    fingerprint = getattr(value, "fingerprint", None)
    return isinstance(fingerprint, str) and not fingerprint.startswith("python:")


class _ObjectHasher:
    """A SHA-256 over a depth-first traversal of an object graph."""

    def __init__(self, *, ignores_opaque_objects: bool) -> None:
        self._ignores_opaque_objects = ignores_opaque_objects
        self._hash = hashlib.sha256()
        # The traversal index of each visited object, by `id`. The reference keeps a temporary object's `id` unique.
        self._visited: dict[int, tuple[int, object]] = {}

    def get_digest(self) -> str:
        return self._hash.hexdigest()

    def add_value(self, value: Any) -> None:
        value_type = type(value)
        if value_type in _PRIMITIVE_TYPES:
            self._add_token(value_type.__name__, value if value_type is bytes else ascii(value).encode())
        elif value_type is tuple:
            self._add_sequence("tuple", value)
        elif value_type in (set, frozenset):
            self._add_sequence("set", sorted(map(self._compute_element_digest, value)))
        elif id(value) in self._visited:
            self._add_sequence("reference", [self._visited[id(value)][0]])
        else:
            self._visited[id(value)] = (len(self._visited), value)
            previous_setting = self._ignores_opaque_objects
            self._ignores_opaque_objects = previous_setting or _declares_version(value)
            self._add_sequence(value_type.__name__, self._list_components(value))
            self._ignores_opaque_objects = previous_setting

    def _add_token(self, tag: str, content: bytes) -> None:
        self._hash.update(f"{tag}:{len(content)}:".encode())
        self._hash.update(content)

    def _add_sequence(self, tag: str, values: Iterable[object]) -> None:
        self._add_token("begin", tag.encode())
        for value in values:
            self.add_value(value)
        self._add_token("end", b"")

    def _compute_element_digest(self, element: object) -> str:
        """Hash a set element independently of the other elements, whose order differs between processes."""
        hasher = _ObjectHasher(ignores_opaque_objects=self._ignores_opaque_objects)
        hasher._visited = dict(self._visited)
        hasher.add_value(element)
        return hasher.get_digest()

    def _list_components(self, value: Any) -> Iterable[object]:
        if type(value) is list:
            return value
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, ModuleType):
            return [value.__name__, _get_package_version(value.__name__)]
        if isinstance(value, type | FunctionType) and _is_installed_definition(value):
            return _describe_installed_definition(value)
        if isinstance(value, type):
            attributes = [item for item in vars(value).items() if item[0] not in _IGNORED_CLASS_ATTRIBUTES]
            return [value.__name__, value.__bases__, *sorted(attributes, key=lambda item: item[0])]
        if isinstance(value, FunctionType):
            return _list_function_components(value)
        if isinstance(value, CodeType):
            return _list_code_components(value)
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        return self._list_instance_components(value)

    def _list_instance_components(self, value: Any) -> Iterable[object]:
        # PyTorch is not imported here, because no tensor can exist before another module imports it.
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            dense_tensor = value.detach().cpu()
            dense_tensor = dense_tensor.dequantize() if value.is_quantized else dense_tensor.to_dense()
            content = dense_tensor.contiguous().view(-1).view(torch.uint8).numpy().tobytes()
            return [str(value.dtype), tuple(value.shape), content]
        if is_builtin_recognizer(value):
            return [value.fingerprint, getattr(value, "language", None)]
        try:
            reduce_object = copyreg.dispatch_table.get(type(value))
            reduction = reduce_object(value) if reduce_object else value.__reduce_ex__(_PICKLE_PROTOCOL)
        except Exception:  # A library may raise any exception to refuse pickling.
            return [type(value), None if self._ignores_opaque_objects else _get_identity_token(value)]
        if isinstance(reduction, str):
            # A global that is pickled by name, such as a built-in function or the wrapper of `functools.cache`.
            return [getattr(value, "__module__", None), reduction, getattr(value, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduction]


def _list_function_components(function: FunctionType) -> Iterator[object]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    global_names: set[str] = set()
    attribute_names: set[str] = set()
    for code in _iter_nested_code(function.__code__):
        instructions = dis.get_instructions(code)
        global_names.update(item.argval for item in instructions if item.opname in _GLOBAL_LOOKUP_OPCODES)
        attribute_names.update(code.co_names)

    variables = [function.__globals__[name] for name in sorted(global_names) if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable of an empty cell is not assigned yet.
            variables.append(cell.cell_contents)

    # A user's own module counts by those of its attributes that the function may access. The loop visits them too.
    visited_modules = set()
    for variable in variables:
        yield variable
        is_user_module = isinstance(variable, ModuleType) and not _is_installed_module(variable.__name__)
        if is_user_module and variable not in visited_modules:
            visited_modules.add(variable)
            variables += [vars(variable)[name] for name in sorted(attribute_names) if name in vars(variable)]


def _list_code_components(code: CodeType) -> list[object]:
    """Omit the file name and the line numbers, which change whenever a notebook cell is run again."""
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames)
    return [signature, code.co_code, code.co_exceptiontable, code.co_consts, code.co_names, code.co_freevars]


def _iter_nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_nested_code(constant)


def _is_installed_definition(definition: type | FunctionType) -> bool:
    """Return whether a name identifies `definition`. That excludes a closure or a class that a library generates."""
    if "<" in definition.__qualname__ or not _is_installed_module(definition.__module__):
        return False
    if isinstance(definition, type):
        return True
    # `functools.wraps` can copy the name of an installed function to a user's wrapper.
    return _is_installed_module(definition.__globals__.get("__name__"))


def _is_installed_module(module_name: str | None) -> bool:
    package_name = (module_name or "").partition(".")[0]
    if package_name == __package__ or package_name in sys.stdlib_module_names:
        return True
    if package_name == "__main__":
        return False
    # A submodule of an extension module has no file of its own, and neither has a namespace package.
    paths = [getattr(sys.modules.get(name or ""), "__file__", None) for name in (package_name, module_name)]
    return any(not _INSTALLATION_DIRECTORY_NAMES.isdisjoint(Path(path).parts) for path in paths if path)


def _describe_installed_definition(definition: type | FunctionType) -> list[object]:
    version = getattr(definition, "version", None)
    package_version = _get_package_version(definition.__module__)
    return [definition.__module__, definition.__qualname__, package_version, isinstance(version, str) and version]


def _get_package_version(module_name: str) -> str:
    package = sys.modules.get(module_name.partition(".")[0])
    return "" if package is None else str(vars(package).get("__version__", ""))


def _declares_version(value: object) -> bool:
    """An inherited `version` does not count, because it says nothing about the data of a subclass."""
    return any("version" in getattr(owner, "__dict__", ()) for owner in (value, type(value)))


def _get_identity_token(value: object) -> str:
    _, token = _opaque_objects.setdefault(id(value), (value, secrets.token_hex(16)))
    return token
