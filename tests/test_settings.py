import ast
import graphlib
import tomllib

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from condlab.core import InputError
from condlab.core.data.info import DataInfo
from condlab.core.models.family import parse_settings
from condlab.core.store.config import Config
from condlab.core.store.run_records import Outcome

LAYERS = ["ablations", "reports", "analysis", "core"]
DATA = DataInfo(
    name="x", fingerprint="ab", shape=(1, 8, 8), attributes=(), train_size=1, test_size=1
)


def run_id(data=DATA, **settings):
    return Config.of(parse_settings(settings), data).run_id


def test_identity_is_pinned():
    assert (run_id(), run_id(model="cgan", seed=1)) == ("4542a94f0597", "dbb6d57f4d2d")


def test_identity_ignores_spelling_paths_and_what_does_not_apply():
    assert run_id() == run_id(kl_weight="1e0") == run_id(**{"KL-Weight": 1, "latent_dim": "16.0"})
    assert run_id() == run_id(hidden="256, 256", dataset="/elsewhere", gan_loss="hinge")
    assert run_id(model="cGAN", kl_weight=4) == run_id(model="cgan")
    assert run_id(kl_weight=-0.0, free_bits=1) == run_id(kl_weight=0)
    assert run_id(conditioning=None, label_scale=2) == run_id(conditioning="None")
    changed = DATA.model_copy(update={"fingerprint": "cd"})
    assert len({run_id(), run_id(seed=1), run_id(model="cgan"), run_id(changed)}) == 4


@given(st.floats(0, 1e6))
def test_a_number_and_its_text_are_one_value(weight):
    assert run_id(kl_weight=weight) == run_id(kl_weight=f"{weight:.17e}")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"kl_wieght": 1}, "Did you mean 'kl_weight'"),
        ({"lr": 1}, "Did you mean 'learning_rate'"),
        ({"kl_weight": -1}, "kl_weight: -1"),
        ({"kl_weight": "nan"}, "kl_weight"),
        ({"latent_dim": 2.5}, "latent_dim"),
        ({"latent_dim": True}, "should be a number"),
        ({"conditioning": "flim"}, "Did you mean 'film'"),
        ({"hidden": [0]}, "hidden"),
        ({"hidden": [], "conditioning": "film"}, "hidden layers"),
        ({"image_size": 257}, "image_size"),
    ],
)
def test_bad_settings_are_named(given, words):
    with pytest.raises(InputError, match=words):
        parse_settings(given)


def test_a_damaged_record_is_absent_and_a_newer_one_is_refused(tmp_path):
    (path := tmp_path / "status.json").write_text('{"status": "compl')
    assert Outcome.read(path) is None
    path.write_text('{"format": 99, "status": "complete"}')
    with pytest.raises(InputError, match="newer"):
        Outcome.read(path)


def test_imports_go_only_down_the_layers():
    for depth, layer in enumerate(LAYERS):
        banned = {*LAYERS[:depth], *(["wandb", "optuna"] if depth else [])}
        for path in (ROOT / layer).rglob("*.py"):
            inside = len(path.relative_to(ROOT).parts)
            for node in ast.walk(ast.parse(path.read_text())):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                if isinstance(node, ast.ImportFrom) and node.level in (0, inside):
                    names = [node.module] if node.module else [alias.name for alias in node.names]
                assert not banned & {n.removeprefix("condlab.").split(".")[0] for n in names}, path


def test_no_module_imports_one_that_imports_it():
    imports = {}
    for path in (p for layer in LAYERS for p in (ROOT / layer).rglob("*.py")):
        imports[path] = found = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for alias in node.names:
                    places = (
                        base / f"{alias.name}.py",
                        base.with_suffix(".py"),
                        base / "__init__.py",
                    )
                    found.add(next(place for place in places if place.exists()))
    graphlib.TopologicalSorter(imports).prepare()  # raises on a circle
    assert len(imports) > 100


def test_a_wheel_has_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        p.parent.relative_to(ROOT) for top in LAYERS for p in (ROOT / top).rglob("__init__.py")
    ]
    names = {".".join(["condlab", *path.parts]) for path in found}
    assert {name for name in names if ".families." not in name} == set(listed) - {"condlab"}
