"""The one loader of users' code. It imports recorded text, so no edit reaches a running sweep."""

import ast
import importlib
import importlib.abc
import importlib.util
import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter

from ..errors import InputError, suggest
from .audit import stand_in
from .code import Code, Module, file_of, label_of, title_in

MAX_MODULES, MAX_BYTES = 2000, 20_000_000
PROGRAMS = "CONDLAB_PROGRAMS"  # names the file from which a child process takes its parent's code
recorded: dict[str, Code] = {}  # by its meaning, the code that this process was asked to run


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


def users_modules() -> list[str]:
    """Those that this process has imported."""
    loaded = {n: m for n, m in list(sys.modules.items()) if type(m) is ModuleType}
    return [n for n, m in loaded.items() if n != "__main__" and users_file(vars(m).get("__spec__"))]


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

    def __init__(self, code: Code, scratch: Path | None = None, *, recording: bool = False) -> None:
        """With `scratch`, the modules see themselves as lying in that folder."""
        self.code, self.scratch, self.recording = code, scratch, recording
        self.sources = code.modules if recording else dict(code.modules)
        self.modules: dict[str, ModuleType] = {}

    def _file(self, name: str) -> Path:
        file = Path(self.sources[name].path)
        return stand_in(self.scratch, file) if self.scratch and name in self.code.modules else file

    def _elsewhere(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if not isinstance(finder, Program))
        return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)

    def _add(self, name: str, file: Path) -> None:
        if len(self.sources) >= MAX_MODULES:
            raise InputError(f"{self.code.name} imports more than {MAX_MODULES:,} of your modules")
        self.sources[name] = _read(file)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        if name not in self.sources:
            spec = self._elsewhere(name, path)
            file = users_file(spec)
            if not file:
                return spec
            self._add(name, file)  # once the code is recorded, this counts as a file that it read
        file = self._file(name)
        inside = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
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
        names = {*self.sources, *(users_modules() if self.recording else ())}
        hidden = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        path, argv, top = list(sys.path), sys.argv, self._file(self.code.main)
        folders = [str(top.parent), str(top.parents[self.code.main.count(".")])]
        sys.path[:] = [*folders, *path] if self.recording else [*path, *folders]
        sys.path.append(str(Path.cwd()))
        sys.argv = [str(top)]  # for a file that reads its flags
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:], sys.argv = path, argv
            self.modules = {n: sys.modules.pop(n) for n in self.sources if n in sys.modules}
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
            name = waiting.pop()
            for dotted in _imported_by(name, self.code.modules[name]):
                parts, inside = dotted.split("."), None
                for module in (".".join(parts[: n + 1]) for n in range(len(parts))):
                    if module not in self.code.modules:
                        file = users_file(self._elsewhere(module, inside))
                        if not file:
                            break
                        self._add(module, file)
                        waiting.append(module)
                    file = Path(self.code.modules[module].path)
                    if file.name != "__init__.py":
                        break
                    inside = [str(file.parent)]


def _imported_by(name: str, module: Module) -> Iterator[str]:
    package = name if module.path.endswith("__init__.py") else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError):  # it shows when the module is imported
        for node in ast.walk(ast.parse(module.text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = importlib.util.resolve_name(
                        "." * node.level + (node.module or ""), package
                    )
                    yield from (f"{base}.{alias.name}" for alias in node.names)


def _unrun(name: str) -> Program:
    file = file_of(name).absolute()
    packages: list[str] = []
    while (file.parents[len(packages)] / "__init__.py").exists():
        packages.insert(0, file.parents[len(packages)].name)
    # Under its own name, a file such as code.py would hide the module that Python has.
    dotted = [*packages, file.stem]
    proper = packages and all(map(str.isidentifier, dotted))
    main = ".".join(dotted) if proper else f"condlab_user_{file.stem.replace('.', '_')}"
    code = Code(
        name=str(file.with_name(label_of(name))),
        main=main,
        modules={main: _read(file)},
        folder=str(Path.cwd()),
    )
    return Program(code, recording=True)


def record(reference: str) -> Program:
    """Runs FILE.py, and keeps the text of it and of the user's modules that it imports."""
    program = _unrun(reference)
    try:
        with program.active(), their_errors(program.code):
            program.target()
            program._add_later_imports()
    finally:
        for module in program.sources.values():
            linecache.cache.pop(module.path, None)
    program.recording, program.sources = False, dict(program.sources)
    recorded[program.code.meaning] = program.code
    return program


def read_script(file: Path, command: list[str], folder: Path) -> Code:
    """The same text for a script, which is not run, as that would train it."""
    program = _unrun(str(file))
    program.code.command, program.code.folder = command, str(folder)
    with program.active():
        program._add_later_imports()
    for word in command:  # a shell script that starts it, which no audit hook sees
        if word.endswith((".sh", ".bash", ".bat", ".ps1")) and (folder / word).is_file():
            program.code.modules[word] = _read(folder / word)
    return program.code


def inherit_programs() -> None:
    """In a child process, such as a DataLoader's, makes the parent's modules importable."""
    with suppress(FileNotFoundError):  # the run has ended
        for code in TypeAdapter(list[Code]).validate_json(Path(os.environ[PROGRAMS]).read_bytes()):
            sys.meta_path.insert(0, Program(code))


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
