"""How many images are drawn, and what may be compared with what."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import definition, weights
from planted import STYLE, Planted
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from test_advice import FULL_SIZE

from condlab.ablations import analyze, sweep
from condlab.analysis import diagnose, load_results
from condlab.analysis.compare.entries import read_entries
from condlab.analysis.compare.grouping import experiments
from condlab.analysis.measure import budget
from condlab.analysis.measure.metrics import SAME_QUALITY
from condlab.core import load_data
from condlab.core.store.study import Study
from condlab.reports import write_report


@pytest.fixture(scope="module")
def planted(digits):
    return Planted(digits)


def drawn(planted, name, count):
    torch.manual_seed(0)
    labels = torch.arange(10).repeat(count)
    images = planted.models()[name]["decode"](torch.randn(len(labels), STYLE + 1), labels)
    return images.view(-1, 8, 8).numpy(), labels.numpy()


def of_study(path):
    return experiments(study := Study(Path(path)), read_entries(study))


@pytest.mark.parametrize(
    ("name", "expected"), [("healthy generator", []), ("smeared", ["poor_samples"])]
)
def test_one_generator_has_one_score_and_one_finding_at_any_count(planted, name, expected):
    model = planted.models()[name] | {"dataset": planted.data}
    found = [diagnose(**model, samples=count) for count in (500, 100, 20)]
    assert [one.metrics["sample_count"] for one in found] == [500, 100, 20]
    assert np.ptp([one.metrics["quality"] for one in found]) < 0.05
    assert [one.findings for one in found] == [expected] * 3


def test_both_splits_share_one_set_of_samples(planted):
    sizes = []

    def decode(z, y):
        sizes.append(len(z))
        return planted.draw(z, y)

    for count, most in ((None, 6500), (20, 700)):
        sizes.clear()
        diagnose(decode=decode, latent_dim=STYLE, dataset=planted.data, samples=count)
        assert 10 * (count or 500) <= sum(sizes) < most


def test_a_slow_model_gets_fewer_samples_by_its_arithmetic_and_shows_progress(
    planted, monkeypatch, capsys
):
    def costing(steps):
        def decode(z, y):
            for _ in range(steps):
                z = z @ torch.eye(STYLE)
            return planted.draw(z, y)

        return diagnose(decode=decode, latent_dim=STYLE, dataset=planted.data)

    monkeypatch.setattr(budget, "OPERATIONS", 2e7)
    assert [costing(n).metrics["sample_count"] for n in (1, 30, 300)] == [500, 100, 20]
    assert "Measuring" not in capsys.readouterr().err
    monkeypatch.setattr(budget, "QUIET_SECONDS", -1)
    costing(300)
    assert "Measuring: 20 of 200 samples are drawn" in capsys.readouterr().err


def test_the_setting_trains_nothing_and_other_counts_are_not_compared(epochs):
    sweep(definition(), out="s")
    trained = len(epochs)
    sweep(definition(samples=(20, 100), top={"name": "counts"}), out="s")
    assert len(epochs) == trained and len(weights("s")) == 3
    assert sorted(load_results("s")[0]["sample_count"]) == [20, 100, 500]
    few, many = next(x for x in of_study("s") if x.factors == ["samples"]).cells
    assert few.by_seed("quality") and many.by_seed("quality")
    for name in ("recall", "val_class_fid", "fd"):
        assert many.by_seed(name) and not few.by_seed(name)
    write_report("s", columns="quality,recall")
    table = next(Path("s/tables").glob("counts*-cells.tex")).read_text()
    assert "100 samples and 36 real images" in table and "other counts are left out" in table


def test_the_earlier_quality_is_shown_as_stored_and_ranked_apart(planted):
    runs = [
        diagnose(**planted.models()[name], dataset=planted.data).save("s", {"kind": name})
        for name in ("healthy generator", "blurred generator")
    ]
    path = runs[0].path / "measurements.json"
    stored = json.loads(path.read_text()) | {"version": SAME_QUALITY - 1}
    path.write_text(json.dumps(stored))
    assert [[e.run.id for e in x.entries] for x in of_study("s")] == [[runs[1].id], [runs[0].id]]
    results, classes = (table.set_index("run_id") for table in load_results("s"))
    assert results["old_quality"].dropna().to_dict() == {runs[0].id: stored["metrics"]["quality"]}
    assert list(results["quality"].dropna().index) == [runs[1].id]
    assert classes.loc[runs[0].id, "quality"].isna().all()
    page = write_report("s").with_suffix(".md").read_text()
    assert "earlier measurements" in page and "The models compared" not in page


def test_a_search_is_ranked_by_what_was_measured_last(tasks):
    top = {"run_cap": 3}
    sweep(definition("random", top, kl_weight={"min": 0.1, "max": 1.0}), out="s")
    for path in Path("s").glob("sweeps/*/trials/*.json"):
        old = {"values": [9.0], "bands": {"1": 9.0}, "bands_version": 0}
        path.write_text(json.dumps(json.loads(path.read_text()) | old))
    analyze("s", workers=1)
    (search,) = of_study("s")
    now = load_results("s")[0].set_index("run_id")["val_quality"]
    assert [(t.values, t.bands) for t in search.trials] == [
        ([now[t.run_ids[0]]], {}) for t in search.trials
    ]


def test_several_generators_get_one_report_and_one_table(planted, condlab):
    for name, kind, count in (("good", "healthy generator", 200), ("poor", "smeared", 30)):
        images, labels = drawn(planted, kind, count)
        np.savez(f"{name}.npz", x=images, y=labels)
    Path("mine.py").write_text(
        "def kinds(samples, real, labels):\n    return len(labels.unique())\n"
    )
    said = condlab(
        "diagnose", "poor.npz", "good.npz", "--dataset", "digits", "--metrics", "mine.py:kinds"
    )
    results = load_results("diagnosis")[0].set_index("model")
    assert results["sample_count"].tolist() == [30, 30] and set(results["kinds"]) == {10}
    assert results["fd"].idxmin() == results["kd"].idxmin() == results["quality"].idxmax() == "good"
    (table,) = Path("diagnosis/tables").glob("*-cells.tex")
    text = table.read_text()
    assert text.index("\ngood") < text.index("\npoor") and "fd" in text and "30 samples" in text
    assert "poor_samples" in said and Path("diagnosis/report.html").exists()
    assert "given twice" in condlab(
        "diagnose", "good.npz", "./good.npz", "--dataset", "digits", expect=2
    )
    assert "none: " in condlab("diagnose", "good.npz", "none.npz", "--dataset", "digits", expect=2)


def test_a_metric_with_labels_is_called_once_a_split_on_all_classes(planted):
    calls = []

    def same_class(samples, real, labels):
        calls.append(len(labels))
        nearest = [torch.cdist(x.flatten(1), planted.means).argmin(1) for x in (samples, real)]
        return min((one == labels).float().mean() for one in nearest)

    found = diagnose(
        **planted.models()["healthy generator"], dataset=planted.data, metrics=[same_class]
    )
    assert len(calls) == 2 and calls[0] == len(planted.data.test)
    assert found.metrics["same_class"] > 0.8 and "same_class" not in found.per_class


def test_a_model_with_no_label_is_scored_as_what_it_is(planted):
    models, shared = planted.models(), {"dataset": planted.data, "conditional": False}
    found = diagnose(**models["deaf"], **shared)
    labelled = diagnose(**models["healthy generator"], dataset=planted.data)
    assert found.metrics["quality"] == pytest.approx(labelled.metrics["quality"], abs=0.05)
    assert "takes no label" in str(found) and "No failure" not in str(found)
    few = diagnose(
        decode=lambda z, y: planted.draw(z, (z[:, STYLE] > 0).long()),
        latent_dim=STYLE + 1,
        **shared,
    )
    assert few.metrics["quality"] < 0.25 and few.findings == ["poor_samples"]


def test_latent_use_pairs_no_image_with_itself(digits):
    count = 600
    images = digits.train.images[:count]
    bits = np.random.default_rng(0).integers(0, 2, (count, 11))
    data = load_data((images, bits))
    found = diagnose(
        encode=lambda x, y: (x.flatten(1), torch.full((len(x), 64), -20.0)),
        decode=lambda z, y: z.clamp(0.01, 0.99),
        latent_dim=64,
        dataset=data,
        samples=20,
    )
    test = torch.from_numpy(data.test.images).flatten(1) / 255
    loss = torch.nn.functional.binary_cross_entropy
    gain = 64 * (loss(test.roll(1, 0).clamp(0.01, 0.99), test) - loss(test.clamp(0.01, 0.99), test))
    assert math.isclose(found.metrics["latent_use"], gain, rel_tol=0.2)


def test_validation_and_test_agree_where_both_are_random_draws(tasks):
    """The built-in `digits` has other writers in its test split."""
    digits = load_digits()
    grid = definition(**FULL_SIZE, conditioning="embedding", kl_weight=0.3, val_fraction=0.25)
    (row,) = sweep(grid, dataset=(digits.images / 16, digits.target)).results.itertuples()
    assert row.quality > 0.5 and row.val_quality == pytest.approx(row.quality, abs=0.05)


def test_rare_classes_are_ranked_by_their_samples_and_not_by_their_counts(digits):
    x, y = digits.train.images, digits.train.labels[:, 0]
    counts = np.geomspace(70, 15, 10).astype(int)
    rows = np.concatenate([np.flatnonzero(y == c)[:count] for c, count in enumerate(counts)])
    others = np.concatenate([np.flatnonzero(y == c)[70:] for c in range(10)])
    samples, labels = x[others], y[others]
    samples[labels == 9] = gaussian_filter(samples[labels == 9], (0, 0, 1.5, 1.5))
    real = {"train": (x[rows], y[rows]), "test": (digits.test.images, digits.test.labels)}
    found = diagnose(samples=(samples, labels), dataset=real)
    scores = found.per_class["quality"]
    assert scores.iloc[9] < scores.iloc[:9].min() / 2 and found.findings == ["weak_classes"]
