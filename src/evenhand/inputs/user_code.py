"""A function that the user hands over, or names as `file.py:function` or `module:function`."""

import ast
import asyncio
import hashlib
import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from threading import Lock, Thread
from types import CodeType, ModuleType
from typing import Any, ClassVar, Self
from uuid import uuid4

from evenhand.errors import InputError, first_line, unknown
from evenhand.records import digest

# Answers from code that we cannot match to its files are reused in this process at most.
_THIS_PROCESS = uuid4().hex
_HASHES_WHEN_IMPORTED: dict[str, str] = {}
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_MAY_BE_SECRET = re.compile(
    r"\w+://\S+|\b(?:sk|pk|hf|gh[pos]|xox.)[-_]\S+|(?:bearer|basic) \S{8,}|(?<![\w+/=-])(?=[\w+/=-]*\d)[\w+/=-]{12,}"
    r"|(?:key|token|secret|password|passwd|pwd|authorization)['\"]? ?[:=] ?\S+",
    re.IGNORECASE,
)
_MAX_MESSAGE = 200


class ModuleSpace:
    """The modules that were imported from one folder. Only the active space's are in `sys.modules`.

    This keeps apart two versions of one application, such as `v1/policy.py` and `v2/policy.py`.
    """

    _active: ClassVar["ModuleSpace | None"] = None

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[str, ModuleType] = {}
        self._imported_before: set[str] = set()

    def activate(self) -> None:
        if ModuleSpace._active is self:
            return
        if ModuleSpace._active is not None:
            ModuleSpace._active._put_away()
        ModuleSpace._active = self
        sys.path.insert(0, str(self._root))
        importlib.invalidate_caches()
        self._imported_before = set(sys.modules)
        sys.modules.update(self._modules)

    def _put_away(self) -> None:
        names = [name for name in sys.modules.keys() - self._imported_before if self._holds(name)]
        self._modules = {name: sys.modules.pop(name) for name in names}
        if str(self._root) in sys.path:
            sys.path.remove(str(self._root))

    def _holds(self, name: str) -> bool:
        """Whether the name itself leads into the folder, which rules out a virtual environment in it."""
        package, attributes = name.partition(".")[0], getattr(sys.modules.get(name), "__dict__", {})
        place = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
        return isinstance(place, str) and place.startswith(str(self._root / package)) and package != "evenhand"


@dataclass(frozen=True)
class UserFunction:
    function: Callable[..., Any]
    modules: ModuleSpace | None
    source_hash: str
    """Covers the file, its place, and the modules beside it that it imports."""

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "UserFunction":
        """Takes one that is in memory. Its hash covers its code, and the plain values that are bound to it."""
        inner = inspect.unwrap(getattr(function, "func", function))
        bound = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
        with suppress(TypeError, ValueError):
            bound += inspect.getclosurevars(inner).nonlocals.values()
        code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
        plain = [x for x in (*bound, *(code.co_consts if code else ())) if isinstance(x, str | int | float)]
        name = getattr(inner, "__qualname__", type(inner).__qualname__)
        return cls(function, None, digest([name, code and [code.co_code.hex(), code.co_names], plain]))

    def call(self, *arguments: Any, **settings: Any) -> Any:
        if self.modules:
            self.modules.activate()
        return self.function(*arguments, **settings)


class EventLoop:
    """Runs the user's coroutines. It has a thread of its own, since a notebook's is running a loop already."""

    def __init__(self) -> None:
        self._running: tuple[asyncio.AbstractEventLoop, Thread] | None = None
        self._starting = Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, awaited: Awaitable[Any], timeout: float | None = None) -> Any:
        """Returns what it gives. If that takes too long, it is cancelled, and `futures.CancelledError` is raised."""

        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaited, None
            except (SystemExit, KeyboardInterrupt) as error:  # They would end the loop, and leave the caller waiting.
                return None, error

        with self._starting:
            if self._running is None:
                loop = asyncio.new_event_loop()
                self._running = (
                    loop,
                    Thread(target=_run_until_stopped, args=(loop,), name="evenhand-async", daemon=True),
                )
                self._running[1].start()
            future = asyncio.run_coroutine_threadsafe(outcome(), self._running[0])
        try:
            futures.wait([future], timeout)
        finally:
            future.cancel()
        value, error = future.result()
        if error:
            raise error
        return value

    def close(self) -> None:
        if self._running:
            (loop, thread), self._running = self._running, None
            loop.call_soon_threadsafe(loop.stop)
            thread.join(timeout=5)


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    # The runner cancels what is left, and closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()


def load_function(reference: str) -> UserFunction:
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"'python:{reference}' should be python:file.py:function or python:module:function.")
    is_file = place.endswith(".py") or "/" in place
    path = Path(place).expanduser().resolve()
    if is_file and not path.is_file():
        raise InputError(f"There is no file {place}. Check the path in 'python:{reference}'.")
    root = path.parent if is_file else Path.cwd()
    modules = ModuleSpace(root)
    modules.activate()
    imported_before = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    try:
        with redirect_stdout(sys.stderr):
            module = _run_file(path) if is_file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {place} raised {describe_exception(error)}: {first_line(error)}") from None
    function = getattr(module, name, None)
    if not callable(function):
        defined = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{place}: {unknown('function', name, defined)}" if defined else f"{place} has no function.")
    source = getattr(module, "__file__", None)
    if source and not is_file:
        root = Path(source).resolve().parents[place.count(".") + source.endswith("__init__.py")]
    hashes = _source_hashes(Path(source).resolve(), root) if source else {}
    # A file that is named is run again, whether or not it was imported.
    modules_beside = {file: hashed for file, hashed in hashes.items() if not (is_file and file == str(path))}
    is_verifiable = _is_as_imported(modules_beside, imported_before)
    return UserFunction(function, modules, digest([name, hashes, None if is_verifiable else _THIS_PROCESS]))


def _is_as_imported(hashes: dict[str, str], imported_before: list[Any]) -> bool:
    """Whether the files are as they were when imported. The code in memory may be older than its file."""
    names = tuple({Path(file).name for file in hashes})
    in_memory = {
        str(Path(file).resolve()) for file in imported_before if isinstance(file, str) and file.endswith(names)
    }
    _HASHES_WHEN_IMPORTED.update({file: hashed for file, hashed in hashes.items() if file not in in_memory})
    return hashes.items() <= _HASHES_WHEN_IMPORTED.items()


def describe_exception(error: BaseException) -> str:
    """The error's type and place. The message is left out, because it may quote a key or a password."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    users = [frame for frame in outside if not frame.filename.startswith((sys.prefix, sys.base_prefix))]
    place = f" at {Path(users[-1].filename).name}, line {users[-1].lineno}" if users else ""
    return type(error).__name__ + place


def message_of(error: BaseException) -> str:
    """The start of the error's message, less whatever may be a key, a password or an address."""
    message = next(iter(str(error).strip().splitlines()), "")[: 10 * _MAX_MESSAGE]
    for name, value in os.environ.items():
        if len(value) > 5 and _SECRET_VARIABLE.search(name):
            message = message.replace(value, "[hidden]")
    return _MAY_BE_SECRET.sub("[hidden]", message)[:_MAX_MESSAGE].rstrip(".")


class _UncachedLoader(SourceFileLoader):
    """Always compiles: Python's bytecode cache misses an edit that keeps the file's size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _run_file(path: Path) -> ModuleType:
    module = ModuleType(f"evenhand_user_{digest(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _UncachedLoader(module.__name__, str(path)).exec_module(module)
    return module


def _source_hashes(start: Path, root: Path) -> dict[str, str]:
    hashes: dict[str, str] = {}
    waiting = [start]
    while waiting:
        path = waiting.pop()
        if str(path) not in hashes and path.is_file():
            source = path.read_bytes()
            hashes[str(path)] = hashlib.sha256(source).hexdigest()
            if path == start or root.name != "site-packages":
                waiting.extend(_imported_files(source, path, root))
    return hashes


def _imported_files(source: bytes, path: Path, root: Path) -> Iterator[Path]:
    """Every file under `root` that an import statement in the source could mean."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
            for alias in node.names:
                folder = path.parents[min(level, len(path.parents)) - 1] if level else root
                for part in f"{package}.{alias.name}".strip(".").split("."):
                    yield folder / f"{part}.py"
                    folder /= part
                    yield folder / "__init__.py"
