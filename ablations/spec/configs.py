"""From a user's settings to runs that are ready to train."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...analysis.measure.judge_choice import pretrained_name
from ...analysis.measure.own_metrics import try_out
from ...analysis.measure.pretrained_weights import weights_of
from ...core.checksums import is_whole
from ...core.data.dataset import Data
from ...core.data.info import DataInfo
from ...core.data.labelled import with_sorted_classes
from ...core.data.loading import Where, data_for, load_data
from ...core.files import digest
from ...core.models.family import Allowance, Family, allowances_of, default_model, parse_settings
from ...core.models.network_family import NetworkFamily
from ...core.models.user_family import conditioning_in
from ...core.models.vocabulary import Vocabulary, as_references, common_name
from ...core.settings import DATA_SETTINGS, DATASETS, EXTRA
from ...core.store.config import Config, UserCode
from ...core.store.study import Study
from ...core.store.versions import Versions
from ...core.user_code.code import Code, file_of, is_reference
from ...core.user_code.importing import record, their_errors
from ..execute.options import Options
from ..execute.progress import say
from . import variants
from .sweepfile import anchored, canonical


class Configs:
    """Makes runs from settings. It loads each dataset, and each piece of a user's code, once."""

    def __init__(
        self,
        data_dir: Where,
        vocabulary: Vocabulary | None = None,
        *,
        out: Where = None,
        load: bool = True,
    ) -> None:
        self.data_dir, self.vocabulary = data_dir, vocabulary or Vocabulary()
        self.out, self.load = out, load
        self._infos: dict[tuple[Any, ...], DataInfo] = {}
        self._conditionings: dict[str, tuple[Code, list[Allowance]]] = {}
        self._judges: dict[str, UserCode] = {}
        self._fetched: set[str] = set()  # the pretrained judges whose weights are there
        self._versions: Versions | None = None

    def __call__(
        self, given: Mapping[str, Any], repeats: int = 1, folder: Path = Path()
    ) -> list[Config]:
        settings = self.vocabulary.parse(anchored(variants.applied(given), folder))
        configs = self._over_seeds(settings, repeats)
        name = pretrained_name(settings.judge, configs[0].data)
        if name and self.load and name not in self._fetched:
            weights_of(name)  # so that a missing network shows before any training
            self._fetched.add(name)
        return configs

    def plain(self, given: Mapping[str, Any], folder: Path) -> Config:
        """A run of the default model, for its id alone."""
        return self._over_seeds(parse_settings(anchored(given, folder)), 1)[0]

    @property
    def versions(self) -> Versions:
        """Those of the study, which the first run's data names by default."""
        if not self._versions:
            self._versions = Versions(Study.at(self.out, next(iter(self._infos.values())).name))
        return self._versions

    def _over_seeds(self, first: Family, repeats: int) -> list[Config]:
        data, code = self._data_of(first), self._code_of(first)
        code |= self._judge_of(first.judge)
        seeds = range(first.seed, first.seed + repeats)
        return [Config.of(first.model_copy(update={"seed": s}), data, code) for s in seeds]

    def _data_of(self, settings: Family) -> DataInfo:
        key = tuple(getattr(settings, name) for name in DATA_SETTINGS)
        if key not in self._infos:
            if settings.script and settings.code:
                self._infos[key] = DataInfo.unread(file_of(settings.code.name).stem)
            elif self.load or settings.dataset not in DATASETS:
                data = _as_the_study_has_it(data_for(settings, self.data_dir), self.out)
                self._infos[key] = data.info
                say(data.summary())
            else:  # a listing is no reason to download
                self._infos[key] = DataInfo.unread(settings.dataset, digest(key))
        return self._infos[key]

    def _code_of(self, settings: Family) -> dict[str, UserCode]:
        named = {"model": (settings.code, settings.allowances())} if settings.code else {}
        if isinstance(settings, NetworkFamily) and is_reference(settings.conditioning):
            if settings.conditioning not in self._conditionings:
                program = record(settings.conditioning)
                allows = allowances_of(conditioning_in(program))
                self._conditionings[settings.conditioning] = program.code, allows
            named["conditioning"] = self._conditionings[settings.conditioning]
        return {
            setting: self.versions.current(code).model_copy(update={"allows": allows})
            for setting, (code, allows) in named.items()
        }

    def _judge_of(self, judge: str) -> dict[str, UserCode]:
        if not is_reference(judge):
            return {}
        if judge not in self._judges:
            code = record(judge).code
            self._judges[judge] = UserCode(
                name=code.name, version=code.meaning, meaning=code.meaning
            )
        return {"judge": self._judges[judge]}


def _as_the_study_has_it(data: Data, out: Where) -> Data:
    """A study that has trained on these classes in sorted order goes on with that."""
    earlier = with_sorted_classes(data)
    return earlier if Study.at(out, data.name).judge(earlier.info.fingerprint).exists() else data


def read_settings(given: Mapping[str, Any]) -> tuple[dict[str, Any], Vocabulary]:
    """One trial's parameters, checked and in their one form."""
    named = {common_name(key, EXTRA): value for key, value in as_references(given).items()}
    vocabulary = Vocabulary(
        variants.models_in([named.get("variant")], [named.get("model", default_model())])
    )
    named = {vocabulary.name(key, EXTRA): value for key, value in named.items()}
    return {name: canonical(name, value, vocabulary) for name, value in named.items()}, vocabulary


def check_metrics(metrics: list[Code], config: Config, data_dir: Where) -> None:
    """Tries a user's metrics on real images, so that a mistake shows before any training."""
    for code in metrics:
        with their_errors(code):
            try_out(code, data_for(config.data_settings, data_dir))


def with_dataset(settings: dict[str, Any], dataset: Any, options: Options) -> dict[str, Any]:
    """Names the dataset. Arrays are stored in the study first, for workers and for later."""
    dataset = settings.get("dataset") if dataset is None else dataset
    if dataset is None or isinstance(dataset, str | Path):
        return settings if dataset is None else settings | {"dataset": str(dataset)}
    data = load_data(dataset, image_size=settings.get("image_size"), labels=settings.get("labels"))
    data = _as_the_study_has_it(data, options.out)
    path = Study.at(options.out, data.name).data(data.info.fingerprint)
    # Formats 1 and 2 left the known copies out of the file.
    if not is_whole(path) or data.known_copies is not None:
        data.write(path)
    applied = {name: None for name in ("image_size", "labels") if name in settings}
    return settings | applied | {"dataset": str(path)}
