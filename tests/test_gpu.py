"""The lanes on a real card. Each test trains in worker processes, as a sweep does."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SETTINGS_OF_EVERY_KIND, definition, weights

from condlab.ablations import analyze, sweep
from condlab.ablations.execute.executor import Executor
from condlab.ablations.execute.options import Options
from condlab.ablations.spec.configs import Configs
from condlab.core import Study

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]
SIZE = {"dataset": "digits-pairs", "epochs": 3, "batch_size": 64}
# Runs when a worker starts, and spoils the CVAE's step.
SPOILER = """
import sys
if "worker" in sys.orig_argv[-1]:
    import torch
    from condlab.core.families.cvae.model import CVAEModel
    {}
"""


def train(out, kinds, *, graphs=True, alone=False, first=None):
    configs = [Configs(None)(SIZE | kind)[0] for kind in kinds]
    with Executor(Study(Path(out).absolute()), Options(device="cuda")) as executor:
        executor.devices.gpus.graphs = graphs
        executor.start(configs)
        for card in executor.devices.gpus.cards if alone else ():
            card.lanes = 1
        if first:  # to an earlier epoch, from whose snapshot the runs then go on
            executor.each(lambda config: executor.value_at(first, "val_quality", [config]), configs)
        executor.each(executor.finish, configs)
        assert executor.devices.gpus.graphs == graphs
    runs = Study(Path(out)).runs()
    assert {run.outcome().status for run in runs} <= {"complete", "diverged"}
    assert {run.training().device for run in runs} == {"cuda"}
    return weights(out)


def test_the_same_bits_with_and_without_graphs_alone_among_32_and_resumed():
    kinds = SETTINGS_OF_EVERY_KIND
    plain = train("plain", kinds, graphs=False, alone=True)
    assert len(plain) == len(kinds) - 1  # one diverges
    assert train("alone", kinds, alone=True) == plain
    crowd = [kind | {"seed": seed} for seed in range(4) for kind in kinds]
    crowded = train("crowded", crowd)
    assert plain.items() < crowded.items() and train("resumed", crowd, first=1) == crowded


def test_a_study_finds_on_the_gpu_what_it_finds_on_the_cores():
    given = {"epochs": 50, "hidden": [256, 256], "latent_dim": 16, "seed": (0, 1, 2)}
    grid = definition(kl_weight=(0, 0.3, 4), **given)
    gpu, cpu = (
        sweep(grid, out=device, device=device).results.set_index("run_id")
        for device in ("cuda", "cpu")
    )
    assert gpu["findings"].equals(cpu["findings"]) and not gpu["recon"].equals(cpu["recon"])
    means = [table.groupby("kl_weight")["recon"].mean() for table in (gpu, cpu)]
    assert np.allclose(*means, atol=0.3)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("CVAEModel.kl_weight = lambda self, epoch: 1 + 0 * epoch.item()", "could not be recorded"),
        (
            "import itertools; calls = itertools.count(); "
            "CVAEModel.kl_weight = lambda self, epoch: 1 + next(calls) % 16",
            "other weights than plain ones",
        ),
        (
            "torch.cuda.set_per_process_memory_fraction(2.5e8 / torch.cuda.mem_get_info()[1])",
            "ran out of memory",
        ),
    ],
    ids=["capture", "python-state", "memory"],
)
def test_trouble_on_the_card_fails_no_run(monkeypatch, capfd, fault, words):
    Path("spoilt").mkdir()
    Path("spoilt/sitecustomize.py").write_text(SPOILER.format(fault))
    paths = [str(Path("spoilt").absolute()), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    table = sweep(definition(seed=tuple(range(12))), device="cuda", workers=3).results
    assert words in capfd.readouterr().err and list(table["status"]) == ["complete"] * 12


def test_measuring_on_the_card_gives_the_figures_of_a_core():
    given = {"epochs": 50, "hidden": [256, 256], "latent_dim": 16, "prior": ("standard", "fitted")}
    sweep(definition(kl_weight=(0, 0.3, 4), **given), out="s", device="cuda")
    runs = Study(Path("s")).runs()
    on_card = [run.measurements() for run in runs]
    assert analyze("s") == {}  # which leaves so small a study to the cores
    for first, run in zip(on_card, runs, strict=True):
        second = run.measurements()
        assert (first.device, second.device) == ("cuda", "cpu")
        assert [f.name for f in first.findings] == [f.name for f in second.findings]
        for name, error in first.errors.items():
            assert abs(first.metrics[name] - second.metrics[name]) <= 2 * error + 1e-4, name
