"""The files that a user's code has read. Its runs count only while those files stay the same."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml

from ..data.builtin import TORCHVISION
from ..data.loading import data_for
from ..errors import InputError
from ..files import cache_dir, data_folder, digest, publish
from ..models.family import parse_settings
from ..user_code import audit
from ..user_code.code import Code, file_of, meaning_of
from ..user_code.workspace import Workspace
from .run_records import Inputs
from .study import Study, lock

# A place is a whole path, or starts with one of these, so that a project can move.
WORKING, BESIDE, DATASET = "working:", "beside:", "dataset:"
EDITED = "edited"  # the checksum of a file that changed after it was read
SINCE = "CONDLAB_SWEEP_BEGAN"  # a variable with that time, in nanoseconds
MOST_COPIES = 200  # of the small files that the study keeps
PARSED_BYTES = 50_000
SCRATCH_BYTES = 500_000_000  # of the other files, which a load copies from where they lie
STUDY_FOLDERS = ("runs", "trainings", "sweeps", "judges", "code", "locks")


def _place_of(path: Path, relative: bool, code: Code, working: Path) -> str:
    beside = file_of(code.name).parent
    if not relative and path.is_relative_to(beside):
        return BESIDE + path.relative_to(beside).as_posix()
    if relative or path.is_relative_to(working):
        return WORKING + Path(os.path.relpath(path, working)).as_posix()
    return str(path)


def _path_of(place: str, code: Code, working: Path) -> Path:
    if place.startswith(BESIDE):
        return file_of(code.name).parent / place.removeprefix(BESIDE)
    return working / place.removeprefix(WORKING)


@lru_cache(maxsize=1 << 20)
def _checksum(path: Path, *_stamps: int) -> str:
    """Of Python, YAML and JSON, it leaves out the comments and the layout."""
    if path.suffix == ".py":
        return meaning_of(path.read_text("utf-8", "replace"))
    if path.suffix in (".yaml", ".yml", ".json") and path.stat().st_size <= PARSED_BYTES:
        with suppress(yaml.YAMLError, RecursionError):
            events = yaml.parse(path.read_bytes(), yaml.SafeLoader)
            return digest([[repr(e), getattr(e, "style", None)] for e in events])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _checksum_at(place: str, code: Code, working: Path) -> str:
    """Empty for what is missing."""
    with suppress(OSError, InputError):
        if place.startswith(DATASET):
            given = json.loads(place.removeprefix(DATASET))
            given["dataset"] = _path_of(given["dataset"], code, working)
            return data_for(parse_settings(given)).info.fingerprint
        path = _path_of(place, code, working)
        if path.is_file():
            return _checksum(path, *audit.stamp_of(path), path.stat().st_ctime_ns)
    return ""


def _places_here(code: Code, working: Path) -> Iterator[str]:
    for start, top in ((WORKING, working), (BESIDE, file_of(code.name).parent)):
        for folder, below, names in os.walk(top):
            below[:] = [name for name in below if name[0] != "." and name not in audit.FOLDERS]
            for name in names:
                yield start + Path(folder, name).relative_to(top).as_posix()


def changed_inputs(inputs: Inputs, code: Code, working: Path) -> dict[str, str]:
    """The places that no longer hold what was read, each with today's checksum."""
    places = inputs.places
    if inputs.checksums.keys() - places.keys():  # a pulled run comes without the names
        places = {digest(place): place for place in _places_here(code, working)} | places
    changed = {}
    for key, checksum in inputs.checksums.items():
        now = _checksum_at(places[key], code, working) if key in places else ""
        if now != checksum:
            changed[places.get(key, "a file that the code reads")] = now
    return changed


def changed_meanwhile(place: str) -> InputError:
    name = place.removeprefix(WORKING).removeprefix(BESIDE)
    name = "the dataset" if name.startswith(DATASET) else name
    return InputError(
        f"{name} changed while the sweep ran. Undo that and run the sweep again, or run it again "
        "as it is to train new runs."
    )


def was_followed(workspace: Workspace) -> bool:
    return json.dumps(audit.MISSED) not in workspace.log.read_text("ascii").splitlines()


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(4096)


def _opened(
    workspace: Workspace, study: Study
) -> Iterator[tuple[Path, bool, list[int] | None, bool]]:
    """Each file, whether its path was relative, its stamp if it was read first, and if written."""
    lines = [json.loads(line) for line in workspace.log.read_bytes().split(b"\n")[:-1]]
    opened = [line for line in lines if line != audit.MISSED]
    written = {name for name, _, stamp in opened if not stamp}
    seen = {module.path for code in workspace.codes.values() for module in code.modules.values()}
    ours = [cache_dir().absolute(), *(study.path / name for name in STUDY_FOLDERS)]
    ours += (data_folder() / name for name in TORCHVISION.values())
    for name, relative, stamp in opened:
        path = Path(name)
        if not (name in seen or path.is_dir() or any(map(path.is_relative_to, ours))):
            yield path, relative, stamp, name in written
        seen.add(name)


def _is_output(path: Path, stamp: list[int] | None, written: bool, workspace: Workspace) -> bool:
    """Whether this run has made the file or changed it."""
    if written:
        before = audit.copy_before_writing(workspace.log, path)
        if not (stamp and before.is_file() and path.is_file()):
            return True
        return _checksum(before) != _checksum(path, *audit.stamp_of(path))
    now = audit.stamp_of(path)
    # torch.save writes past the hook. A text file that changes is the user's edit.
    return (now != stamp or now[1] >= workspace.started) and path.is_file() and not _is_text(path)


def keep_inputs(
    study: Study, version: str, code: Code, workspace: Workspace, dataset: dict[str, object]
) -> None:
    """Adds what a run has read. `dataset` has the settings of one that the code itself chose."""
    found, known = Inputs(followed=was_followed(workspace)), study.inputs(version)
    working, small = workspace.working, []
    began = int(workspace.variables.get(SINCE, workspace.started))
    for path, relative, stamp, written in _opened(workspace, study):
        place, now = _place_of(path, relative, code, working), audit.stamp_of(path)
        # What another run or a shell script has just made for this one is no input either.
        fresh = now[1] >= workspace.started or (now[1] >= began and not _is_text(path))
        if _is_output(path, stamp, written, workspace):
            found.outputs.add(digest(place))
        elif now != stamp and not written:
            found.add(place, EDITED)
        elif written or not fresh or digest(place) in known.checksums:
            found.add(place, _checksum_at(place, code, working))
            if path.is_file() and now[0] <= audit.COPY_BYTES and path.name[0] != ".":
                small.append((not _is_text(path), path, found.checksums[digest(place)]))
    if dataset:
        named = _place_of(Path(str(dataset["dataset"])), False, code, working)
        place = DATASET + json.dumps(dataset | {"dataset": named})
        found.add(place, _checksum_at(place, code, working))
    for _, path, checksum in sorted(small)[:MOST_COPIES]:
        if not study.input_copy(checksum).exists():
            publish(study.input_copy(checksum), path.read_bytes())
    add_inputs(study, version, found)


def contradictions(old: Inputs, new: Inputs) -> list[str]:
    shared = (old.checksums.keys() & new.checksums.keys()) - old.outputs - new.outputs
    return sorted(key for key in shared if new.checksums[key] not in (old.checksums[key], EDITED))


def add_inputs(study: Study, version: str, new: Inputs) -> None:
    with lock(study.path / "locks" / f"inputs-{version}"):
        old = study.inputs(version)
        differing = contradictions(old, new)
        if differing:
            raise changed_meanwhile(new.places.get(differing[0], "a file that the code reads"))
        outputs = old.outputs | new.outputs
        both = Inputs(
            checksums={
                k: v for k, v in (new.checksums | old.checksums).items() if k not in outputs
            },
            places={k: v for k, v in (new.places | old.places).items() if k not in outputs},
            outputs=outputs,
            followed=new.followed and old.followed,
        )
        if both != old:
            study.store_inputs(version, both)


def restore_inputs(study: Study, version: str, code: Code, workspace: Workspace) -> None:
    """Fills a scratch folder. The audit hook fetches any other file when the code opens it."""
    inputs, working, room = study.inputs(version), Path(code.folder), SCRATCH_BYTES
    large: list[Path] = []
    for key, place in inputs.places.items():
        path, copy = _path_of(place, code, working), study.input_copy(inputs.checksums[key])
        if copy.is_file():
            workspace.place(path, copy.read_bytes())
        elif path.is_file():
            large.append(path)
    # Code may look whether a file, or all of a dataset's, is there. The hook does not see that.
    folders = {path.parent for path in large} - {working, file_of(code.name).parent}
    for path in (*large, *(path for folder in sorted(folders) for path in folder.iterdir())):
        placed = audit.stand_in(workspace.scratch, path).exists()
        if not placed and path.is_file() and path.stat().st_size <= room:
            room -= path.stat().st_size
            workspace.place(path, path.read_bytes())
