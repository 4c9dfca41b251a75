"""Where a run's code executes: in the working folder to train, and in a scratch folder to load."""

import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from ..files import cache_dir, data_folder
from ..process import TEMPORARY, environment
from . import audit
from .code import Code, file_of
from .importing import PROGRAMS, Program

STARTUP = Path(__file__).with_name("startup")  # gives child processes the code and the hook
MOST_FOLDERS = 2000  # of the working folder that a scratch folder has too


class Workspace:
    """A fresh execution of each piece of code, so that nothing is left over from another run."""

    def __init__(self, codes: Mapping[str, Code], *, loading: bool = False) -> None:
        """`codes` go by the setting that names each. With none, there is nothing to set up."""
        self.codes, self.folder = codes, Path.cwd()
        self.loading = loading
        self.programs: dict[str, Program] = {}
        self.variables: dict[str, str] = {}  # of the environment in which the code runs
        if not codes:
            return
        made = tempfile.mkdtemp(prefix=audit.WORKSPACE, dir=os.environ.get(TEMPORARY))
        self.temporary = Path(made).resolve()
        weakref.finalize(self, _remove, self.temporary, os.getpid())
        self.log, self.scratch = self.temporary / "opened", self.temporary / "scratch"
        self.log.touch()
        self.started = self.log.stat().st_mtime_ns
        listed = ",".join(code.model_dump_json() for code in codes.values())
        (self.temporary / "code.json").write_text(f"[{listed}]", "utf-8")
        search = [str(STARTUP), os.environ.get("PYTHONPATH", "")]
        self.variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, search)),
            # Whole paths, since the code may run in another folder.
            "CONDLAB_DATA": str(data_folder()),
            "CONDLAB_CACHE": str(cache_dir().absolute()),
            audit.LOG: str(self.log),
        }
        if loading:
            self._make_scratch()
        for setting, code in codes.items():
            self.programs[setting] = Program(code, self.scratch if loading else None)

    def _make_scratch(self) -> None:
        for code in self.codes.values():
            working = Path(code.folder)
            self.folder = audit.stand_in(self.scratch, working)
            self.folder.mkdir(parents=True, exist_ok=True)
            for module in code.modules.values():
                self.place(Path(module.path), module.text.encode())
            # Empty, for code that saves into a folder without making it first.
            for top in (working, file_of(code.name).parent):
                below = itertools.chain(top.glob("[!.]*/"), top.glob("[!.]*/[!.]*/"))
                for folder in itertools.islice(below, MOST_FOLDERS):
                    audit.stand_in(self.scratch, folder).mkdir(parents=True, exist_ok=True)
        self.variables[audit.SCRATCH] = str(self.scratch)

    @property
    def working(self) -> Path:
        """The folder that a scratch folder stands in for."""
        inside = self.folder.relative_to(self.scratch) if self.loading else self.folder
        return Path(self.folder.anchor, inside)

    def place(self, path: Path, content: bytes) -> None:
        """Puts a file into the scratch folder, where the code will look for `path`."""
        target = Path(os.path.normpath(audit.stand_in(self.scratch, path)))
        if target.is_relative_to(self.scratch):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)

    @contextmanager
    def active(self) -> Iterator[None]:
        """All use of the code goes inside."""
        with ExitStack() as stack:
            if self.codes:
                audit.follow()
                for_children = self.variables | {PROGRAMS: str(self.temporary / "code.json")}
                stack.enter_context(environment(for_children))
                stack.enter_context(chdir(self.folder))
            for program in self.programs.values():
                stack.enter_context(program.active())
            yield


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)
