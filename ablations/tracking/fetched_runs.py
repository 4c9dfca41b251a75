"""Takes a run that came from W&B into a study, and restores what did not leave its machine."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.numpy

from ...analysis.compare.entries import read_entries
from ...core.checksums import publish_checked
from ...core.errors import InputError
from ...core.models.family import parse_settings
from ...core.store.config import Config
from ...core.store.run_records import Inputs
from ...core.store.study import Run, Study
from ...core.store.versions import Versions
from ...core.user_code.code import is_reference
from ...core.user_code.scripts import settings_of
from ..execute.options import Where
from ..spec import variants
from ..spec.sweepfile import anchored
from .agent import flattened
from .outgoing import without_paths


def _with_paths(config: Config, params: Mapping[str, Any]) -> None:
    """As the sweep file has them, from the current folder."""
    if config.script:
        given = settings_of(config.script, params)
    else:
        given = anchored(variants.applied(dict(flattened(params))), Path())
    for name, value in given.items():
        if name in config.code and is_reference(value):
            config.code[name].name = value
        elif name in config.settings and config.settings[name] != value:
            stored = config.settings[name]
            if stored == without_paths(value) or (name == "dataset" and stored.startswith("./")):
                config.settings[name] = value


def keep(fetched: Run, params: Mapping[str, Any], versions: Versions) -> Config:
    config, study = fetched.config(), versions.study
    if not config.declared:
        parse_settings(config.settings)
    _with_paths(config, params)
    for setting, code in config.code.items():
        # The same code may be another version here, or the same under another name.
        read = Inputs.read(fetched.path / f"{setting}.inputs.json") or Inputs()
        config.code[setting] = versions.adopt(code, read)
    config = config.changed() if config.code else config
    fetched.store(config)
    for judge in fetched.path.glob("judges/*.safetensors"):
        if not (study.path / "judges" / judge.name).exists():
            publish_checked(study.path / "judges" / judge.name, judge.read_bytes())
    run = study.run(config.run_id)
    with run.lock():
        if run.outcome().status not in ("complete", "diverged") or not run.is_whole():
            run.copy_from(fetched)
    return config


def restore_class_means(study: Study, data_dir: Where) -> None:
    """For runs of a user's code, which `pull` does not run and so cannot measure again."""
    for entry in read_entries(study):
        if not (entry.measured and entry.measured.pictures_withheld):
            continue
        from ...analysis.measure.gallery import class_means
        from ...analysis.measure.real_images import reference_for
        from ...analysis.measure.trained_run import data_of

        gallery = safetensors.numpy.load_file(entry.run.samples)
        with suppress(InputError):  # the images are not on this machine
            if "class_means" not in gallery:
                data = data_of(entry.run, data_dir)
                reference = reference_for(data, study, entry.settings["val_fraction"], by="small")
                gallery["class_means"] = class_means(reference, gallery["samples"].shape[1])
                publish_checked(entry.run.samples, safetensors.numpy.save(gallery))
