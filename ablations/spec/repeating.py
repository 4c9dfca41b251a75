"""Writes a sweep's file and its code into the study, as ordinary files with no absolute path."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ...core.errors import InputError
from ...core.models.vocabulary import anchor
from ...core.settings import DATASETS
from ...core.store.config import Config
from ...core.store.inputs import BESIDE, WORKING
from ...core.store.study import Study
from ...core.user_code.code import Code, file_of, is_reference, label_of, title_in
from ...core.user_code.importing import recorded
from .agent_command import options_in
from .sweepfile import SweepFile


class Layout:
    """The files of a repeat, by their paths from the folder in which it is run."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.files: dict[Path, bytes] = {}
        self.lacking: set[str] = set()  # that the code reads, and of which the study has no copy

    def add(self, code: Code, version: str = "") -> Path:
        """Returns where its main file now lies."""
        main, top = file_of(code.name), Path()
        base = Path(code.folder) if main.is_relative_to(code.folder) else main.parent
        text = next(one.text for one in code.modules.values() if Path(one.path) == main).encode()
        if self.files.get(main.relative_to(base), text) != text:  # a namesake from another folder
            top = Path(f"{main.parent.name}-{code.meaning[:4]}")
        beside = top / main.parent.relative_to(base)
        for name, module in code.modules.items():
            path = Path(module.path)
            if path.is_relative_to(base):
                target = top / path.relative_to(base)
            elif path.name == "__init__.py":
                target = beside.joinpath(*name.split("."), path.name)
            else:
                target = beside.joinpath(*name.split(".")[:-1], path.name)
            self.files[target] = module.text.encode()
        if version:
            self._add_inputs(version, beside)
        return beside / main.name

    def _add_inputs(self, version: str, beside: Path) -> None:
        inputs = self.study.inputs(version)
        for key, place in inputs.places.items():
            copy = self.study.input_copy(inputs.checksums[key])
            path = Path(place.removeprefix(WORKING).removeprefix(BESIDE))
            if copy.is_file() and not path.is_absolute() and ".." not in path.parts:
                target = beside / path if place.startswith(BESIDE) else path
                self.files[target] = copy.read_bytes()
            elif inputs.checksums[key]:  # else the code only looked for it
                self.lacking.add(path.name)


def _relative(path: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return Path(path).name


def _definition(sweep: SweepFile, places: dict[str, Path], folder: Path) -> dict[str, Any]:
    """`places` has the new place of each file of code, by its whole path."""

    def moved(value: Any, is_data: bool = False) -> Any:
        if isinstance(value, dict):
            return {k: moved(v, is_data or k == "dataset") for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [moved(item, is_data) for item in value]
        if not isinstance(value, str | Path) or value in DATASETS:
            return value
        value = str(value)
        whole = anchor(value, Path(sweep.script.folder) if sweep.script else sweep.folder)
        place = places.get(str(file_of(whole)))
        if is_reference(value):
            return f"{place.as_posix()}:{title_in(value)}" if place else label_of(value)
        if place and sweep.script:
            return place.as_posix()
        is_path = Path(value).is_absolute() or (is_data and not sweep.script)
        return _relative(whole, folder) if is_path and os.path.lexists(whole) else value

    definition: dict[str, Any] = {"name": sweep.name} | sweep.definition
    if sweep.metrics:
        listed = {"metrics": {"value": [code.name for code in sweep.metrics]}}
        definition["parameters"] = definition["parameters"] | listed
    if not sweep.script:  # its other options name this machine's folders and devices
        full = ["--full"] if options_in(definition).get("full") else []
        definition.pop("program", None)
        definition["command"] = ["condlab", "trial", "${args_json}", *full]
    return dict(moved(definition))


def write_repeat(study: Study, sweep_id: str, sweep: SweepFile, configs: Iterable[Config]) -> None:
    folder, layout, places = study.sweep(sweep_id) / "repeat", Layout(study), {}
    named = {
        code.name: code
        for config in configs
        for code in (*config.code.values(), config.judge)
        if code
    }
    for name, known in named.items():
        code = study.code(known.version) or recorded.get(known.meaning)
        if code:  # a pulled run comes without it
            places[str(file_of(name))] = layout.add(code, known.version)
    for code in sweep.metrics:
        places[str(file_of(code.name))] = layout.add(code)
    text = "# `condlab sweep sweep.yaml`, run in this folder, repeats the sweep.\n"
    if layout.lacking:
        some = ascii(sorted(layout.lacking)[:5])[1:-1]
        text += f"# The code also reads files that are not here, such as {some}.\n"
    definition = _definition(sweep, places, folder)
    text += yaml.safe_dump(definition, sort_keys=False, default_flow_style=None, allow_unicode=True)
    outputs = study.outputs()
    for path, content in (layout.files | {Path("sweep.yaml"): text.encode()}).items():
        with suppress(InputError):  # the user has edited it, and it stays theirs
            outputs.write(folder / path, content)
