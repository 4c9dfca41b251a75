"""Imports a user's modules from their recorded text, so that no edit reaches a running sweep."""

import ast
import importlib
import importlib.abc
import importlib.util
import linecache
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import InputError, suggest
from .code import Code, Module, file_of, label_of, title_in

MAX_MODULES, MAX_BYTES = 2000, 20_000_000


@cache
def _holds_libraries(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def users_file(spec: ModuleSpec | None) -> Path | None:
    """Where a module lies, unless it belongs to Python, to condlab or to an installed library."""
    if not spec or spec.name.partition(".")[0] in (*sys.stdlib_module_names, "condlab", "torch"):
        return None
    if spec.origin is None and spec.submodule_search_locations:  # a folder with no __init__.py
        path = Path(next(iter(spec.submodule_search_locations)), "__init__.py").absolute()
    elif spec.origin and spec.origin.endswith(".py"):
        path = Path(spec.origin).absolute()
    else:
        return None
    depth = spec.name.count(".") + (path.name == "__init__.py")
    own = path.is_relative_to(Path(traceback.__file__).parent)  # as Python's _sysconfigdata is
    return (
        None if own or _holds_libraries(path.parents[min(depth, len(path.parents) - 1)]) else path
    )


def _read(path: Path) -> Module:
    try:
        if path.name == "__init__.py" and not path.exists():
            return Module(path=str(path), text="")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        return Module(path=str(path), text=importlib.util.decode_source(path.read_bytes()))
    except (OSError, UnicodeError, SyntaxError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


class Program(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """One execution of a user's code. Its modules are importable only inside `active`."""

    def __init__(self, code: Code, *, recording: bool = False) -> None:
        self.code, self.recording = code, recording
        self.modules: dict[str, ModuleType] = {}

    def _elsewhere(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if not isinstance(finder, Program))
        return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)

    def _add(self, name: str, file: Path) -> None:
        if len(self.code.modules) >= MAX_MODULES:
            raise InputError(f"{self.code.name} imports more than {MAX_MODULES:,} of your modules")
        self.code.modules[name] = _read(file)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        if name not in self.code.modules:
            if not (file := users_file(spec := self._elsewhere(name, path))):
                return spec
            if not self.recording:
                raise ImportError(
                    f"condlab cannot see that {label_of(self.code.name)} uses {file}, and would "
                    f"miss an edit to it. Add `import {name}` to {file_of(self.code.name).name}."
                )
            self._add(name, file)
        file = Path(self.code.modules[name].path)
        inside = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.code.modules[module.__name__]
        # So that a traceback shows the lines that ran, whatever the file holds now.
        lines = source.text.splitlines(keepends=True)
        linecache.cache[source.path] = len(source.text), None, lines, source.path
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))

    @contextmanager
    def active(self) -> Iterator[None]:
        """The caller's own copies of these modules are set aside, and are back afterwards."""
        if self in sys.meta_path:
            yield
            return
        loaded = dict(sys.modules)
        names = loaded.keys() & self.code.modules.keys()
        if self.recording:
            specs = {n: vars(m).get("__spec__") for n, m in loaded.items() if type(m) is ModuleType}
            names |= {name for name, spec in specs.items() if users_file(spec)} - {"__main__"}
        hidden = {name: sys.modules.pop(name) for name in names}
        path, argv = list(sys.path), sys.argv
        top = Path(self.code.modules[self.code.main].path)
        folders = [str(top.parent), str(top.parents[self.code.main.count(".")])]
        sys.path[:] = [*folders, *path, str(Path.cwd())] if self.recording else [*path, *folders]
        sys.argv = [str(top)]  # for a script that reads its flags
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:], sys.argv = path, argv
            self.modules = {n: sys.modules.pop(n) for n in self.code.modules if n in sys.modules}
            sys.modules.update(hidden)

    def target(self) -> Any:
        """The function or class. Call this inside `active`."""
        found, title = vars(importlib.import_module(self.code.main)), title_in(self.code.name)
        if not callable(found.get(title)):
            own = [k for k, v in found.items() if getattr(v, "__module__", "") == self.code.main]
            hint = suggest(title, own) if own else ""
            raise InputError(f"{file_of(self.code.name)} has no function or class {title}. {hint}")
        return found[title]

    def _add_later_imports(self) -> None:
        """Those inside functions, which have not run yet."""
        waiting = list(self.code.modules)
        while waiting:
            for dotted in _imported_by(name := waiting.pop(), self.code.modules[name]):
                parts, inside = dotted.split("."), None
                for module in (".".join(parts[: n + 1]) for n in range(len(parts))):
                    if module not in self.code.modules:
                        if not (file := users_file(self._elsewhere(module, inside))):
                            break
                        self._add(module, file)
                        waiting.append(module)
                    if (file := Path(self.code.modules[module].path)).name != "__init__.py":
                        break
                    inside = [str(file.parent)]


def _imported_by(name: str, module: Module) -> Iterator[str]:
    package = name if module.path.endswith("__init__.py") else name.rpartition(".")[0]
    with suppress(SyntaxError):  # it shows when the module is imported
        for node in ast.walk(ast.parse(module.text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = importlib.util.resolve_name(
                        "." * node.level + (node.module or ""), package
                    )
                    yield from (f"{base}.{alias.name}" for alias in node.names)


def record(reference: str) -> Program:
    """Runs FILE.py, and keeps the text of it and of the user's modules that it imports."""
    file = file_of(reference).absolute()
    packages: list[str] = []
    while (file.parents[len(packages)] / "__init__.py").exists():
        packages.insert(0, file.parents[len(packages)].name)
    # Under its own name, a file such as code.py would hide the module that Python has.
    dotted = [*packages, file.stem]
    proper = packages and all(map(str.isidentifier, dotted))
    main = ".".join(dotted) if proper else f"condlab_user_{file.stem.replace('.', '_')}"
    code = Code(name=f"{file}:{title_in(reference)}", main=main, modules={main: _read(file)})
    program = Program(code, recording=True)
    try:
        with program.active(), their_errors(code):
            program.target()
            program._add_later_imports()
    finally:
        for module in code.modules.values():
            linecache.cache.pop(module.path, None)
    program.recording = False
    return program


def their_traceback(error: BaseException, *codes: Code) -> str:
    """From the first line of the user's on. It is whole if none of their lines is in it."""
    paths = {module.path for code in codes for module in code.modules.values()}
    shown = traceback.TracebackException.from_exception(error)
    first = next((i for i, frame in enumerate(shown.stack) if frame.filename in paths), None)
    if first is not None or isinstance(error, SyntaxError):
        frames = shown.stack[len(shown.stack) if first is None else first :]
        shown.stack[:] = [
            f for f in frames if f.filename != __file__ and "<frozen" not in f.filename
        ]
    return "".join(shown.format())


@contextmanager
def their_errors(code: Code) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        text = their_traceback(error, code).rstrip()
        raise InputError(f"{label_of(code.name)} raised an error.\n{text}") from None
