"""Which labels the images have, and which number a model gives each class."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import definition
from PIL import Image
from planted import Planted

from condlab.ablations import analyze, cli, sweep
from condlab.analysis import diagnose
from condlab.core import InputError, load_data
from condlab.core.data import labelled, loading

ROWS = [(f"{i // 20:03}/img{i}.png", ["cat", "dog", "fox"][i % 3]) for i in range(40)]
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def shards(root="d", rows=ROWS):
    for file, _ in rows:
        Path(root, file).parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(int(re.findall(r"\d+", file)[-1]))
        Image.fromarray(random.integers(0, 255, (8, 8), dtype="uint8")).save(Path(root, file))


def metadata(folder, rows, name):
    lines = ["file_name,label", *map(",".join, rows)]
    if name.endswith("jsonl"):
        lines = [json.dumps({"file_name": f, "label": c, "boxes": [[0, 1]]}) for f, c in rows]
    Path(folder, name).write_text("\n".join(lines) + "\n")


def test_hugging_faces_metadata_gives_the_labels():
    found = []
    for name in ("metadata.csv", "metadata.jsonl"):
        shards(root := f"one-{name[-3:]}")
        metadata(root, ROWS, name)
        found.append(load_data(root).info)
        for split, rows in (("train", ROWS[:30]), ("test", ROWS[30:])):
            shards(f"two-{name[-3:]}/{split}", rows)
            metadata(f"two-{name[-3:]}/{split}", rows, name)
        parted = load_data(f"two-{name[-3:]}")
        assert len(parted.test) == 10 and parted.attributes == found[0].attributes
    assert found[0].attributes[0].classes == ("cat", "dog", "fox")
    assert found[0].fingerprint == found[1].fingerprint


@pytest.mark.parametrize("name", ["labels.json", "list.txt", "ids.csv", "sheet.xlsx"])
def test_another_table_of_the_images_is_named(name):
    shards()
    text = {
        "labels.json": json.dumps({"labels": ROWS}),
        "list.txt": "\n".join(map(" ".join, ROWS)),
        "ids.csv": "id;kind\n" + "\n".join(f"{Path(f).stem};{c}" for f, c in ROWS),
    }
    if name in text:
        Path("d", name).write_text(text[name])
    else:
        with zipfile.ZipFile(Path("d", name), "w", zipfile.ZIP_DEFLATED) as sheet:
            sheet.writestr("xl/sharedStrings.xml", "".join(f"<t>{f}</t>" for f, _ in ROWS))
    with pytest.raises(InputError, match=f"{name} lists these images"):
        load_data("d")
    assert load_data("d", labels=["folder"]).attributes[0].classes == ("000", "001")


def test_notes_beside_the_classes_are_no_table():
    shards(rows=[(f"{c}/{i}.png", c) for i, (_, c) in enumerate(ROWS)])
    Path("d/README.txt").write_text("See 3.png. " + " ".join(map(str, range(30))))
    assert load_data("d").attributes[0].classes == ("cat", "dog", "fox")


def test_numbered_splits_and_paths_from_the_parent_folder():
    shards()

    def table(title, value, start=""):
        lines = [f"{start}{f},{c},{value(i)}" for i, (f, c) in enumerate(ROWS)]
        Path("d/t.csv").write_text("\n".join([f"file,label,{title}", *lines]))
        return "d/t.csv"

    data = load_data(table("Train_Val_Test", lambda i: 1 + i // 15, "d/"))
    assert (len(data.attributes), len(data.test)) == (1, 10)
    with pytest.raises(InputError, match="'set' may be a label, or give the split"):
        load_data(table("set", lambda i: 1 + i // 15))
    assert len(load_data("d/t.csv", labels=["label", "set"]).attributes) == 2
    assert len(load_data(table("grade", lambda i: 1 + i // 15)).attributes) == 2


def test_the_lines_that_convert_one_cell_of_pixels_work(digits):
    pairs = zip(digits.test.labels[:, 0], digits.test.images, strict=True)
    rows = [f"{y},{' '.join(map(str, x.ravel()))},Training" for y, x in pairs]
    Path("t.csv").write_text("\n".join(["emotion,pixels,Usage", *rows]))
    with pytest.raises(InputError, match="in one cell, under 'pixels'") as refusal:
        load_data("t.csv")
    exec("\n".join(line.strip() for line in str(refusal.value).splitlines()[1:]), {})
    assert load_data("data.npz").info.shape == (1, 8, 8)


def named_digits(digits):
    parts = {"train": digits.train, "test": digits.test}
    arrays = {f"x_{name}": part.images for name, part in parts.items()}
    arrays |= {f"y_{name}": part.labels[:, 0] for name, part in parts.items()}
    np.savez("words.npz", **arrays, classes=WORDS)
    return "words.npz"


def test_a_model_that_goes_by_the_files_own_numbers_is_understood(digits):
    data = load_data(named_digits(digits))
    assert list(data.attributes[0].classes) == WORDS
    assert diagnose(**Planted().models()["healthy"], dataset=data).findings == []


def test_a_study_that_has_the_classes_sorted_goes_on_with_them(epochs, digits, monkeypatch):
    given = definition(dataset=named_digits(digits))
    with monkeypatch.context() as earlier:
        earlier.setattr(labelled, "_order_of", lambda attribute, _: attribute.classes)
        earlier.setattr(loading, "DECODER", 0)
        before = sweep(given, out="s").results
    assert load_data("words.npz").attributes[0].classes[0] == "zero"
    assert analyze("s", workers=1) == {} and sweep(given, out="s").results.equals(before)
    assert len(epochs) == 2 and not sweep(definition(dataset="words.npz", seed=1), out="s").failed


@pytest.mark.parametrize("order", [[0, 9, *range(1, 9)], [0, 1, 2, 8, 4, 5, 6, 7, 3, 9]])
@pytest.mark.parametrize("name", ["healthy", "healthy generator"])
def test_another_order_is_found_and_can_be_given(order, name):
    sound, drawn = Planted().models()[name], torch.tensor(order)
    model = sound | {"decode": lambda z, y: sound["decode"](z, drawn[y]), "dataset": "digits"}
    if "encode" in sound:
        model["encode"] = lambda x, y: sound["encode"](x, drawn[y])
    (finding,) = diagnose(**model).evidence
    assert finding.name == "labels_permuted" and f"3 is {order[3]}, not 3" in finding.evidence
    advised = finding.advice.rpartition("It is ")[2].rstrip(".")
    mended = diagnose(**model, classes=advised)
    assert mended.metrics == diagnose(**sound, dataset="digits").metrics


def test_samples_in_another_order(digits, capsys):
    np.savez("x.npz", images=digits.test.images, labels=(digits.test.labels[:, 0] + 1) % 10)
    words = ["diagnose", "x.npz", "--dataset", named_digits(digits)]
    assert cli.main(words) == 0 and "label 0 is nine, not zero" in capsys.readouterr().out
    assert cli.main([*words, "--classes", ",".join(["nine", *WORDS[:9]])]) == 0
    assert "No failure was found" in capsys.readouterr().out
    assert cli.main([*words, "--classes", "nine,zero"]) == 2
