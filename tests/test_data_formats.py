"""Datasets in the forms in which they are published."""

import functools
import gzip
import hashlib
import io
import json
import pickle
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import scipy.io
from helpers import TINY, idx_files
from PIL import Image

from condlab.ablations import cli
from condlab.core import InputError, load_data
from condlab.core.data.labelled import with_sorted_classes
from condlab.reports.contact_sheet import contact_sheet

COLOUR = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
GREY = COLOUR[:, :6, :6, 0].copy()
INDEX = np.arange(40) % 2
NAMES = np.array(["cat", "dog"])[INDEX]
TESTED = np.arange(40) >= 30
SPLIT = {"train": (GREY[:30], NAMES[:30]), "test": (GREY[30:], NAMES[30:])}


def same(a, b):
    return load_data(a).info.fingerprint == load_data(b).info.fingerprint


def files(pattern, images=GREY, rows=range(40), **parts):
    """`parts` has two words for a field: one for the training images, and one for the others."""
    for i in rows:
        words = {key: pair[int(TESTED[i])] for key, pair in parts.items()}
        path = Path(pattern.format(i=i, name=NAMES[i], **words))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[i]).save(path, "PNG")


def png(image):
    content = io.BytesIO()
    Image.fromarray(image).save(content, "PNG")
    return content.getvalue()


@pytest.mark.parametrize(
    ("pattern", "splits"),
    [
        ("d/{s}/{name}/{i}.png", ("TrainSet", "TestSet")),
        ("d/{s}/{name}/{i}.png", ("trainingdata", "val2017")),
        ("d/{s}/{s}/{name}/{i}.png", ("seg_train", "seg_test")),
        ("d/archive/pets/{s}/{name}/images/{i}.heic", ("train", "test")),
        ("d/{name}/{s}/{i}.png", ("train", "test")),
    ],
)
def test_splits_under_other_names(pattern, splits):
    files(pattern, s=splits)
    assert same("d", SPLIT)


@pytest.mark.parametrize("folder", ["test", "val/images", "seg_pred/seg_pred"])
def test_unlabelled_images_are_told_and_left_out(folder):
    files("d/train/{name}/{i}.png", rows=range(30))
    files(f"d/{folder}/{{i}}.png", rows=range(30, 40))
    assert same("d", SPLIT["train"]) and "10 images in" in load_data("d").summary()


def test_tiny_imagenet():
    files("d/train/{name}/images/{i}.JPEG", rows=range(30))
    for folder in ("val", "test"):
        files(f"d/{folder}/images/{{i}}.JPEG", rows=range(30, 40))
    Path("d/train/cat/cat_boxes.txt").write_text("0.JPEG 1 2 3 4")
    lines = (f"{i}.JPEG\t{NAMES[i]}\t0\t1\t2\t3\n" for i in range(30, 40))
    Path("d/val/val_annotations.txt").write_text("".join(lines))
    assert same("d", SPLIT) and "1 .txt" in load_data("d").summary()


def test_folders_that_would_be_misread_are_refused():
    files("levels/{s}/{name}/{i}.png", s=("A", "B"))
    files("case/{name}/{i}.png")
    files("case/Cat/{i}.png", rows=[0])
    files("heic/{name}/{i}.png")
    Path("heic/cat/x.HEIC").write_bytes(b"ftypheic")
    files("deep/{name}/{i}.png", rows=range(0, 40, 2))
    files("deep/{name}/{i}.png", GREY.astype(np.uint16) * 16, range(1, 40, 2))
    for split in ("train", "test"):
        files(f"twice/{split}/{{name}}/{{i}}.png")
    Path("data.pkl").write_bytes(pickle.dumps(SPLIT))
    for name, words in {
        "levels": "either level could be the classes",
        "case": "'cat' is also written 'Cat'",
        "heic": r"(?s)x.HEIC.*would be lost.*np.savez",
        "deep": "dog/.*12-bit",
        "twice": "every test image is also a training image",
        "data.pkl": r"(?s)only if you trust it.*np.savez",
    }.items():
        with pytest.raises(InputError, match=words):
            load_data(name)


def test_no_ink_vanishes_and_a_folder_may_be_called_na():
    ink = np.stack([np.zeros_like(GREY)] * 3 + [GREY], -1)
    files("d/NA/{i}.png", 255 - GREY, range(0, 40, 2))
    files("d/EU/{i}.png", ink, range(1, 40, 2))
    assert same("d", (255 - GREY, np.array(["NA", "EU"])[INDEX]))
    ink[::2, ..., :3] = 255
    assert load_data((ink, NAMES)).train.images.std((1, 2, 3)).min() > 20


@pytest.mark.parametrize(
    "more",
    [
        {"partition": [0] * 25 + [1] * 5 + [2] * 10},
        {"fold": np.arange(40) % 5, "is_valid": TESTED},
        {"Is Train": 1 - TESTED, "id": range(40)},
        {"Usage": np.where(TESTED, "PublicTest", "Training")},
        {"where": np.where(TESTED, "test", "train")},
    ],
)
def test_a_tables_split_is_kept_and_is_no_label(more):
    files("images/{i:03}.png")
    table = {"file": [f"images/{i:03}.png" for i in range(40)], "label": NAMES} | more
    pd.DataFrame(table).to_csv("t.csv", index=False)
    assert same("t.csv", SPLIT)


def test_tables_of_ids_and_celebas_lists():
    files("train/{i:03}.png")
    files("test/{i:03}.png", 255 - GREY)
    for ids in ([f"{i:03}" for i in range(40)], range(40), [f"{i:03}.png" for i in range(40)]):
        pd.DataFrame({"label": INDEX, "id": ids}).to_csv("train.csv")
        assert same("train.csv", (GREY, INDEX))
    Path("train.csv").rename("labels.csv")
    with pytest.raises(InputError, match=r"may be .*test/000.png or .*train/000.png"):
        load_data("labels.csv")

    files("celeba/img/{i:03}.jpg")
    rows = "".join(f"{i:03}.jpg {2 * INDEX[i] - 1:2} {1 if i % 4 else -1:2}\n" for i in range(40))
    Path("celeba/list_attr_celeba.txt").write_text(f"40\nSmiling Young \n{rows}")
    parts = (f"{i:03}.jpg {2 if TESTED[i] else int(i > 25)}\n" for i in range(40))
    Path("celeba/list_eval_partition.txt").write_text("".join(parts))
    data = load_data("celeba/list_attr_celeba.txt")
    assert [a.name for a in data.attributes] == ["Smiling", "Young"]
    assert {x.tobytes() for x in data.test.images} == {x.tobytes() for x in GREY[30:]}


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"split": TESTED * 1}, "line 2: '0' is not train, val or test"),
        ({"split": "train"}, "in both train and test"),
    ],
)
def test_unclear_splits_are_refused(more, words):
    files("{i}.png")
    table = pd.DataFrame({"file": [f"{i}.png" for i in range(40)], "label": NAMES} | more)
    pd.concat([table, table[:1].replace("train", "test")]).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=words):
        load_data("t.csv")


def test_tables_of_pixels():
    flat = pd.DataFrame(GREY.reshape(40, -1))
    kaggle = pd.concat([pd.Series(NAMES, name="label"), flat.add_prefix("pixel")], axis=1)
    forms = [
        kaggle.to_csv(index=False),
        "My images\n\n" + kaggle.to_csv(sep=";").replace("\n", "\r\n\r\n"),
        kaggle.to_csv(index=False, header=False, sep="\t"),
        flat.assign(label=NAMES).to_csv(index=False),
        (flat / 255).assign(Label=NAMES).to_csv(sep=";", decimal=","),
    ]
    for text in forms:
        Path("p.csv.gz").write_bytes(gzip.compress(text.encode()))
        assert same("p.csv.gz", (GREY, NAMES)), text[:200]
    Path("d").mkdir()
    kaggle[:30].to_csv("d/mnist_train.csv", index=False)
    kaggle[30:].to_csv("d/mnist_test.csv", index=False)
    assert same("d", SPLIT)
    kaggle[30:].drop(columns="label").to_csv("d/mnist_test.csv", index=False)
    assert same("d", SPLIT["train"])
    for text, words in [
        (forms[0].replace(f"dog,{GREY[1, 0, 0]},", "dog,,", 1), "line 3: a pixel is missing"),
        (kaggle.drop(columns="pixel0").to_csv(), r"(?s)no square.*np.savez"),
        (flat.assign(y=INDEX).to_csv(index=False, header=False), "first column or its last"),
    ]:
        Path("p.csv").write_text(text)
        with pytest.raises(InputError, match=words):
            load_data("p.csv")


def test_hugging_face_files_and_rows():
    rows = [
        {"img": {"bytes": png(x), "path": None}, "label": y}
        for x, y in zip(GREY, INDEX, strict=True)
    ]
    about = {"info": {"features": {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}}}
    Path("d/data").mkdir(parents=True)
    hidden = [row | {"label": -1} for row in rows[:5]]
    for name, some in {
        "train-0": rows[:9],
        "train-1": rows[9:30],
        "validation-0": rows[30:],
        "test-0": hidden,
    }.items():
        table = pyarrow.Table.from_pylist(some).replace_schema_metadata(
            {"huggingface": json.dumps(about)}
        )
        pyarrow.parquet.write_table(table, f"d/data/{name}.parquet")
    assert (
        same("d", SPLIT) and "5 images in test-0.parquet have no labels" in load_data("d").summary()
    )
    assert same(pd.DataFrame(rows), (GREY, INDEX))

    class Rows(list):
        features = {"label": SimpleNamespace(names=["cat", "dog"])}

    opened = [
        {"image": Image.fromarray(x), "label": y, "caption": f"{y}{x.sum()}"}
        for x, y in zip(GREY, INDEX, strict=True)
    ]
    assert same({"train": Rows(opened[:30]), "test": Rows(opened[30:])}, SPLIT)
    Path("bad.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="cannot be read as parquet"):
        load_data("bad.parquet")


def test_palette_and_cmyk_images_in_a_dataset():
    for mode in ("P", "CMYK"):
        pictures = [Image.fromarray(x).convert(mode) for x in COLOUR]
        seen = np.stack([picture.convert("RGB") for picture in pictures])
        assert same(list(zip(pictures, NAMES, strict=True)), (seen, NAMES))
        assert same((pictures, NAMES), (seen, NAMES))


def test_cifar_batches_and_svhn_files():
    Path("d").mkdir()
    rows = np.hstack([INDEX[:, None], COLOUR.transpose(0, 3, 1, 2).reshape(40, -1)]).astype(
        np.uint8
    )
    for name, some in (
        ("data_batch_1", rows[:10]),
        ("data_batch_2", rows[10:30]),
        ("test_batch", rows[30:]),
    ):
        some.tofile(f"d/{name}.bin")
    Path("d/batches.meta.txt").write_text("cat\ndog\n\n")
    assert same("d", {"train": (COLOUR[:30], NAMES[:30]), "test": (COLOUR[30:], NAMES[30:])})
    np.hstack([INDEX[:, None] * 0 + np.arange(40)[:, None] % 4, rows]).astype(np.uint8).tofile(
        "c.bin"
    )
    assert [len(a.classes) for a in load_data("c.bin").attributes] == [4, 2]
    rows.ravel()[:-1].tofile("c.bin")
    with pytest.raises(InputError, match="no whole CIFAR batch"):
        load_data("c.bin")

    scipy.io.savemat("s.mat", {"X": COLOUR.transpose(1, 2, 3, 0), "y": 10 - INDEX[:, None]})
    assert same("s.mat", (COLOUR, 9 * INDEX))
    Path("s.mat").write_bytes(b"x" * 200)
    with pytest.raises(InputError, match="cannot be read as a MATLAB"):
        load_data("s.mat")


def test_classes_of_arrays_can_be_named_and_emnist_is_upright():
    labels = INDEX.astype(np.uint8)
    idx_files("d", (GREY[:30], labels[:30], GREY[30:], labels[30:]))
    assert not same("d", SPLIT)
    Path("d/classes.txt").write_text("cat\r\ndog")
    assert same("d", SPLIT)
    np.savez("a.npz", x=GREY, y=1 - INDEX, classes=["dog", "cat"])
    named = load_data("a.npz")
    assert named.attributes[0].classes == ("dog", "cat")
    assert with_sorted_classes(named).info.fingerprint == load_data((GREY, NAMES)).info.fingerprint
    np.savez("b.npz", x=GREY, y=1 + INDEX)
    Path("b.classes.txt").write_text("cat\ndog\n")
    with pytest.raises(InputError, match="one label from 0 to 1"):
        load_data("b.npz")

    sideways = GREY.swapaxes(1, 2)
    idx_files("e", (sideways[:30], labels[:30] + 1, sideways[30:], labels[30:] + 1))
    for path in Path("e").iterdir():
        path.rename(f"e/emnist-letters-{path.name.replace('t10k', 'test')}")
    Path("e/emnist-letters-mapping.txt").write_text("1 65 97\n2 66 98\n")
    letters = np.array(["A", "B"])[INDEX]
    assert same("e", {"train": (GREY[:30], letters[:30]), "test": (GREY[30:], letters[30:])})

    class EMNIST(list):
        data = sideways

    for served in (sideways, GREY):  # with and without a transform that turns it
        assert same(EMNIST(zip(served / 255, NAMES, strict=True)), (GREY, NAMES))


def test_cifar10_and_svhn_come_from_a_mirror_and_no_other_pickle_is_opened(monkeypatch, tmp_path):
    from torchvision.datasets import CIFAR10, SVHN

    def md5(path):
        return hashlib.md5(Path(path).read_bytes()).hexdigest()

    folder, labels = Path("mirror", CIFAR10.base_folder), np.arange(40) % 10
    folder.mkdir(parents=True)
    flat = COLOUR.transpose(0, 3, 1, 2).reshape(40, -1)
    contents = {"meta": {"label_names": list("abcdefghij")}}
    for split, rows in (("train", slice(30)), ("test", slice(30, 40))):
        contents[split] = {"data": flat[rows], "labels": labels[rows].tolist()}
        arrays = {"X": COLOUR[rows].transpose(1, 2, 3, 0), "y": np.where(labels, labels, 10)[rows]}
        scipy.io.savemat(f"mirror/{split}.mat", arrays)
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content))
    with tarfile.open("mirror/c.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in {
        "url": f"{url}/c.tar.gz",
        "tgz_md5": md5("mirror/c.tar.gz"),
        "meta": {"filename": "meta", "key": "label_names", "md5": md5(folder / "meta")},
        **{f"{s}_list": [[s, md5(folder / s)]] for s in ("train", "test")},
    }.items():
        monkeypatch.setattr(CIFAR10, name, value)
    listed = {s: [f"{url}/{s}.mat", f"{s}.mat", md5(f"mirror/{s}.mat")] for s in ("train", "test")}
    monkeypatch.setattr(SVHN, "split_list", listed)
    for name, zero in (("CIFAR-10", "airplane"), ("svhn", "0")):
        data = load_data(name, data_dir="d")
        assert np.array_equal(data.test.images, COLOUR[30:].transpose(0, 3, 1, 2))
        assert data.test.labels[:, 0].tolist() == [*range(10)]
        assert data.attributes[0].classes[0] == zero
    Path("mine").mkdir()
    Path("mine", CIFAR10.filename).write_bytes(b"my own")
    with pytest.raises(InputError, match="not what was published"):
        load_data("cifar10", data_dir="mine")
    server.shutdown()


def test_what_was_read_is_shown_before_training_and_any_name_is_legible(tasks, digits, capsys):
    long = "a very long name that differs only at its end: "
    names = np.array(["猫", "犬", long + "one", long + "two", "ok"])[digits.train.labels[:, 0] % 5]
    np.savez("d.npz", images=digits.train.images, labels=names)
    assert cli.main(["data", "d.npz"]) == 0
    said = capsys.readouterr().out
    assert "8×8 and grey" in said and "a fixed fifth" in said and Path("d-sheet.png").exists()
    reading = contact_sheet(load_data("d.npz")).reading
    assert f"[2] is {long}two; [3] is 犬; [4] is 猫." in reading
    assert (
        cli.main(["train", *(f"--{k}={v}" for k, v in (TINY | {"dataset": "d.npz"}).items())]) == 0
    )
    assert capsys.readouterr().err.startswith(said.partition("\n")[0])


def test_no_row_or_image_is_lost_or_exchanged():
    files("{name}/{i}.png")
    rows = "".join(f"{NAMES[i]}/{i}.png,{NAMES[i]}\n" for i in range(40))
    Path("t.csv").write_text('file,"class\nname"\n' + rows)
    assert same("t.csv", (GREY, NAMES))
    masks = "".join(f"cat/0.png,{row}" for row in rows.splitlines(keepends=True))
    Path("t.csv").write_text("mask,image,label\n" + masks)
    assert same("t.csv", (GREY, NAMES))

    files("ids/x{i}.png", rows=range(1, 40))
    pd.DataFrame({"id": [f"x{i}" for i in range(40)], "label": NAMES}).to_csv(
        "ids/t.csv", index=False
    )
    files("bare/a/{i}.png", rows=range(11))
    files("bare/b/{i}.png", 255 - GREY, range(10))
    Path("bare/t.csv").write_text(
        "".join(f"{i}.png,{c}\n" for c, n in (("a", 11), ("b", 10)) for i in range(n))
    )
    files("k/train/{i}.png", rows=range(39))
    files("k/test/{i}.png", 255 - GREY)
    pd.DataFrame({"id": range(40), "label": NAMES}).to_csv("k/trainLabels.csv", index=False)
    for name, words in {
        "ids/t.csv": "line 2: 'x0'",
        "bare/t.csv": "may be",
        "k/trainLabels.csv": "no file '39'",
    }.items():
        with pytest.raises(InputError, match=words):
            load_data(name)


def test_pixels_go_by_their_numbers_and_a_sorted_label_is_no_pixel():
    flat = pd.DataFrame(GREY.reshape(40, -1)).add_prefix("pixel")
    flat.assign(label=NAMES).sort_index(axis=1).to_csv("p.csv", index=False)
    assert same("p.csv", (GREY, NAMES))
    rows = np.tile(GREY.reshape(40, -1), (10, 1))
    np.savetxt("p.csv", np.hstack([np.arange(400)[:, None] // 250, rows]), "%d", ",")
    with pytest.raises(InputError, match="first column or its last"):
        load_data("p.csv")


def test_a_split_is_kept_in_every_form():
    words = np.where(TESTED, "test", "train")
    assert same((GREY, pd.DataFrame({"label": NAMES, "fold": INDEX, "split": words})), SPLIT)
    np.savez("a.npz", x=GREY, y=NAMES, split=words)
    np.savez("b.npz", x=GREY[:30], y=NAMES[:30], xtest=GREY[30:], ytest=NAMES[30:], ids=INDEX)
    np.savez("c.npz", x_train=GREY[:30], y_train=NAMES[:30], x_test=GREY[30:])
    files("{s}/{i}.png", s=("train", "test"))
    table = pd.DataFrame({"file": [f"{s}/{i}.png" for i, s in enumerate(words)], "label": NAMES})
    table.to_csv("t.csv")
    assert all(same(name, SPLIT) for name in ("a.npz", "b.npz", "t.csv"))
    assert "not used: ids" in load_data("b.npz").summary()
    table.assign(label=np.where(TESTED, "", NAMES), split=words).to_csv("t.csv")
    assert same("t.csv", SPLIT["train"]) and same("c.npz", SPLIT["train"])


def test_the_splits_get_one_background():
    ink = np.stack(
        [np.where(TESTED, 70, 60).astype(np.uint8)[:, None, None] + 0 * GREY] * 3 + [GREY], -1
    )
    pairs = list(zip(map(Image.fromarray, ink), NAMES, strict=True))
    rows = [{"image": image, "label": label} for image, label in pairs]
    for some in (pairs, rows):
        data = load_data({"train": some[:30], "test": some[30:]})
        assert abs(data.train.images.mean() - data.test.images.mean()) < 20


def test_words_that_only_look_like_splits_or_names():
    labels = np.array(["bullet_train", "test_tube"])[INDEX]
    for i in range(40):
        files(f"d/{labels[i]}/{{i}}.png", rows=[i])
    table = pd.DataFrame({"file": [f"d/{label}/{i}.png" for i, label in enumerate(labels)]})
    table.assign(kind=labels).to_csv("t.csv")
    assert same("d", (GREY, labels)) and same("t.csv", (GREY, labels))
    kinds = np.array(["train"] * 30 + ["car", "bus"] * 5)
    table.join(pd.get_dummies(kinds, dtype=int)).to_csv("t.csv")
    assert same("t.csv", (GREY, kinds))

    np.savez("a.npz", x=GREY, y=INDEX, classes=NAMES)
    assert same("a.npz", (GREY, INDEX))
    Path("a.classes.txt").write_text("1 dog\n0 cat\n")
    assert same("a.npz", (GREY, NAMES))
    Path("a.classes.txt").write_text("class\ncat\ndog\n")
    with pytest.raises(InputError, match="Remove that title"):
        load_data("a.npz")


def test_rows_of_tensors_and_lists():
    import torch

    rows = [
        {"image": torch.tensor(x), "label": torch.tensor(y), "boxes": [[1], [2, 3]]}
        for x, y in zip(GREY, INDEX, strict=True)
    ]
    assert same(rows, (GREY, INDEX))
    for row, words in (
        ({"label": 0}, "row 41 has no image"),
        ({"image": GREY[0]}, "line 41: 'label' is empty"),
    ):
        with pytest.raises(InputError, match=words):
            load_data([*rows, row])
