"""What is chosen on validation images, and which judge reads them."""

from pathlib import Path

import numpy as np
import pytest
from helpers import definition
from test_advice import FULL_SIZE

from condlab.ablations import sweep
from condlab.analysis.measure import judge
from condlab.core import Study, load_data


def test_a_blurred_model_is_not_recommended_and_neither_is_one_without_labels(tasks):
    found = sweep(definition(kl_weight=(0.1, 0.6), **FULL_SIZE), out="s")
    assert found.best["kl_weight"] == 0.1 and found.best["findings"] == ""
    assert (
        sweep(definition(conditioning=("none", "concat"), **FULL_SIZE), out="s").best.conditioning
        == "concat"
    )
    assert sweep(definition(val_fraction=0), out="s").best is None


@pytest.mark.parametrize(("each", "recommends"), [(100, True), (50, False)])
def test_small_classes_get_a_recommendation_or_are_told_first(
    tasks, digits, capsys, each, recommends
):
    rows = np.concatenate([np.flatnonzero(digits.train.labels == c)[:each] for c in range(3)])
    data = digits.train.images[rows], digits.train.labels[rows]
    assert (sweep(definition(kl_weight=(0.1, 1)), dataset=data).best is not None) == recommends
    first = capsys.readouterr().err.partition("[1/2 runs")[0]
    assert ("recommend no setting" in first and "val_fraction to 0.25" in first) != recommends


def test_no_judge_reads_validation_images_that_it_learnt_from(tasks, monkeypatch):
    learnt, real = [], judge.train_judge
    monkeypatch.setenv("CONDLAB_CACHE", "cache")
    monkeypatch.setattr(judge, "train_judge", lambda i, s, k: learnt.append(s[k]) or real(i, s, k))
    data = load_data((np.random.default_rng(0).random((200, 6, 6)), np.arange(200) % 2))
    sweep(definition(val_fraction=0.3), dataset=data, out="s")
    held = {image.tobytes() for image in data.train.images[data.hold_out(0.3)[1]]}
    assert [bool(held & {x.tobytes() for x in split.images}) for split in learnt] == [True, False]
    study = Study(Path("s"))
    second = judge.judge_for(data, study, 0.3)
    assert study.runs()[0].measurements().val_judge == second.hash != judge.judge_for(data).hash


def test_a_judge_that_another_machine_stored_meanwhile_is_kept(digits, monkeypatch):
    study, real = Study(Path("s")), judge.lock
    path = study.judge(digits.info.fingerprint)
    theirs = judge.safetensors.torch.save(judge.Judge(digits.info).state_dict())

    def arrives_first(place):
        if not path.exists():
            judge.publish_checked(path, theirs)
        return real(place)

    monkeypatch.setattr(judge, "lock", arrives_first)
    assert judge.judge_for(digits, study).hash == judge.judge_hash(theirs)
    assert path.read_bytes() == theirs
