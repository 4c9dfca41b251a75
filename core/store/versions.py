"""A version of a user's code: one meaning, and one content of each file that it reads."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..files import digest
from ..settings import DATA_SETTINGS
from ..user_code.code import Code, Module, file_of, meaning_of, title_in, untrusted
from ..user_code.importing import record, recorded
from ..user_code.workspace import Workspace
from . import inputs
from .config import Config, UserCode
from .run_records import Inputs
from .study import Study


def _is_same(study: Study, known: UserCode, code: Code) -> bool:
    if known.meaning:
        return known.meaning == code.meaning
    # Formats 1 and 2 stored no meaning.
    if known.text is not None:
        same_text = meaning_of(known.text) == meaning_of(code.modules[code.main].text)
        return same_text and title_in(known.name) == title_in(code.name)
    stored = study.code(known.version)
    return stored.meaning == code.meaning if stored else known.version == code.text_digest


class Versions:
    """Those that a study's runs have."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._current: dict[str, UserCode] = {}  # by the code's name

    @cached_property
    def _known(self) -> dict[str, UserCode]:
        configs = filter(None, (Config.read(run.path / "config.json") for run in self.study.runs()))
        return {code.version: code for config in configs for code in config.code.values()}

    def _with_inputs(self, some: list[UserCode]) -> list[tuple[UserCode, Inputs]]:
        """Those that are known best come first."""
        pairs = [(known, self.study.inputs(known.version)) for known in some]
        return sorted(pairs, key=lambda pair: (-len(pair[1].checksums), pair[0].version))

    def current(self, code: Code) -> UserCode:
        """The version that this code is today, with its files as they are."""
        if code.name not in self._current:
            self._current[code.name] = self._find_current(code)
        return self._current[code.name]

    def _find_current(self, code: Code) -> UserCode:
        own = UserCode(name=code.name, version=code.meaning, meaning=code.meaning)
        same = [known for known in self._known.values() if _is_same(self.study, known, code)]
        outdated = {}
        for known, read in self._with_inputs(same):
            changed = inputs.changed_inputs(read, code, Path(code.folder))
            if read.followed and not changed:
                return own.model_copy(update={"version": known.version, "text": known.text})
            outdated[known.version] = changed
        if outdated:
            own.version = digest([code.meaning, outdated])
        return own

    def adopt(self, fetched: UserCode, read: Inputs) -> UserCode:
        """For a run from another study, whose versions may go by other names."""
        if fetched.meaning and read.followed:
            same = [known for known in self._known.values() if known.meaning == fetched.meaning]
            fitting = [
                known
                for known, ours in self._with_inputs(same)
                if ours.followed and not inputs.contradictions(ours, read)
            ]
            if fitting:
                named = {"version": fitting[0].version, "text": fitting[0].text}
                fetched = fetched.model_copy(update=named)
            elif fetched.version in self._known:
                other = digest([fetched.version, read.checksums])
                fetched = fetched.model_copy(update={"version": other})
        self._known[fetched.version] = fetched
        inputs.add_inputs(self.study, fetched.version, read)
        return fetched

    def name_metric(self, code: Code) -> None:
        """A metric that format 2 stored keeps its name, so that it is not measured again."""
        if any(code.text_digest in one.own_metrics.values() for one in self.study.manifests()):
            code.version = code.text_digest


def _code_of(study: Study, config: Config, setting: str, trust_code: bool) -> Code:
    known, label = config.code[setting], config.settings[setting]
    code = study.code(known.version) or recorded.get(known.meaning)
    if not code and known.text is not None:
        file = Module(path=str(file_of(known.name).absolute()), text=known.text)
        code = Code(name=known.name, main="condlab_user", modules={"condlab_user": file})
    if not (trust_code or (code and code.meaning in recorded)):
        raise untrusted(label)
    if code:
        return code
    for name in (known.name, label):  # a pulled run comes without its code
        if file_of(name).is_file():
            code = record(name).code
            if _is_same(study, known, code):
                study.store_code(known.version, code)
                return code
    raise InputError(
        f"this study lacks the code of {label}. Run the command in the folder that has it, as it "
        "was when the run was trained."
    )


def _codes_of(study: Study, config: Config, trust_code: bool) -> Mapping[str, Code]:
    return {setting: _code_of(study, config, setting, trust_code) for setting in config.code}


def workspace_to_train(study: Study, config: Config, folder: Path | None = None) -> Workspace:
    """Refused if a file that the code reads is no longer the one that its other runs had."""
    workspace = Workspace(_codes_of(study, config, trust_code=True))
    workspace.folder = folder or workspace.folder
    check_inputs(study, config, workspace)
    return workspace


def check_inputs(study: Study, config: Config, workspace: Workspace) -> None:
    for setting, code in workspace.codes.items():
        read = study.inputs(config.code[setting].version)
        changed = inputs.changed_inputs(read, code, workspace.working)
        if changed:
            raise inputs.changed_meanwhile(min(changed))


def workspace_to_load(study: Study, config: Config, *, trust_code: bool) -> Workspace:
    workspace = Workspace(_codes_of(study, config, trust_code), loading=True)
    for setting, code in workspace.codes.items():
        inputs.restore_inputs(study, config.code[setting].version, code, workspace)
    return workspace


def keep_inputs(study: Study, config: Config, workspace: Workspace) -> None:
    # The id of a script's run does not hold its data, so a dataset on disk counts as an input.
    on_disk = config.script and Path(config.settings["dataset"]).is_absolute()
    dataset = {k: v for k, v in config.settings.items() if on_disk and k in DATA_SETTINGS}
    for setting, code in workspace.codes.items():
        inputs.keep_inputs(study, config.code[setting].version, code, workspace, dataset)
