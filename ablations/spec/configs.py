"""From a user's settings to runs that are ready to train."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...analysis.measure.own_metrics import try_out
from ...core.data.info import DataInfo
from ...core.data.loading import Where, data_for, load_data
from ...core.errors import InputError
from ...core.files import digest
from ...core.models.family import Family, default_model, parse_settings
from ...core.models.vocabulary import Vocabulary, as_references, common_name
from ...core.settings import DATA_SETTINGS, DATASETS, EXTRA
from ...core.store.config import Config
from ...core.store.study import Study
from ...core.user_code.code import Code
from ...core.user_code.importing import their_errors
from ..execute.options import Options
from ..execute.progress import say
from . import variants
from .sweepfile import anchored, canonical


class Configs:
    """Makes runs from settings, loading each dataset once."""

    def __init__(
        self, data_dir: Where, vocabulary: Vocabulary | None = None, *, load: bool = True
    ) -> None:
        self.data_dir, self.vocabulary, self.load = data_dir, vocabulary or Vocabulary(), load
        self._infos: dict[tuple[Any, ...], DataInfo] = {}

    def __call__(
        self, given: Mapping[str, Any], repeats: int = 1, folder: Path = Path()
    ) -> list[Config]:
        return self._over_seeds(
            self.vocabulary.parse(anchored(variants.applied(given), folder)), repeats
        )

    def plain(self, given: Mapping[str, Any], folder: Path) -> Config:
        """A run of the default model."""
        return self._over_seeds(parse_settings(anchored(given, folder)), 1)[0]

    def _over_seeds(self, first: Family, repeats: int) -> list[Config]:
        key = tuple(getattr(first, name) for name in DATA_SETTINGS)
        if key not in self._infos:
            if self.load or first.dataset not in DATASETS:
                data = data_for(first, self.data_dir)
                self._infos[key] = data.info
                say(data.summary())
            else:  # a listing is no reason to download
                self._infos[key] = DataInfo(
                    name=first.dataset,
                    fingerprint=digest(key),
                    shape=(0, 0, 0),
                    attributes=(),
                    train_size=0,
                    test_size=0,
                )
        seeds = range(first.seed, first.seed + repeats)
        return [Config.of(first.model_copy(update={"seed": s}), self._infos[key]) for s in seeds]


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


def check_code(configs: Iterable[Config]) -> None:
    """Runs users' conditioning files once, so that a mistake in one shows before any training."""
    for name, source in {
        (c.settings["conditioning"], c.source) for c in configs if c.source is not None
    }:
        from ...core.models.conditioning.base import find_method

        try:
            find_method(name, source)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"conditioning: {name}: {type(error).__name__}: {error}") from None


def with_dataset(settings: dict[str, Any], dataset: Any, options: Options) -> dict[str, Any]:
    """Names the dataset. Arrays are stored in the study first, for workers and for later."""
    dataset = settings.get("dataset") if dataset is None else dataset
    if dataset is None or isinstance(dataset, str | Path):
        return settings if dataset is None else settings | {"dataset": str(dataset)}
    data = load_data(dataset, image_size=settings.get("image_size"), labels=settings.get("labels"))
    path = Study.at(options.out, data.name).data(data.info.fingerprint)
    if not path.exists():
        data.write(path)
    applied = {name: None for name in ("image_size", "labels") if name in settings}
    return settings | applied | {"dataset": str(path)}
