import functools
import hashlib
import struct
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import idx_files
from PIL import Image

from condlab.core import InputError, load_data
from condlab.core.data import builtin, pixels
from condlab.core.data.copies import find_copies
from condlab.core.data.dataset import stratify
from condlab.core.data.readers import on_disk
from condlab.core.data.readers.idx import FILES

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 6, 9, 3), np.uint8)
GREY = IMAGES[..., 0]
WORDS = np.repeat(["cat", "dog 2", "dog 10"], [15, 10, 5])


def same(a, b):
    return load_data(a).info.fingerprint == load_data(b).info.fingerprint


def write_folders(root="pets", images=IMAGES):
    for index, (image, word) in enumerate(zip(images, WORDS, strict=True)):
        Path(root, word).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(root, word, f"{index}.png"))
    return [f"{root}/{word}/{index}.png" for index, word in enumerate(WORDS)]


def write_idx(folder, packed=False):
    labels = np.arange(30, dtype=np.uint8) % 10
    idx_files(folder, (GREY[:20], labels[:20], GREY[20:], labels[20:]), packed)


def test_folders_npz_csv_arrays_and_a_torch_dataset_load_alike():
    paths = write_folders()
    for hidden in ("pets/.DS_Store", "pets/cat/._0.png", "pets/cat/Thumbs.db", "pets/README.txt"):
        Path(hidden).write_text("x")
    np.savez("pets.npz", images=IMAGES[::-1], labels=WORDS[::-1])
    pd.DataFrame({"file": paths, "animal": WORDS}).to_csv("pets.csv")
    pairs = [
        (torch.from_numpy(image).permute(2, 0, 1) / 255, word)
        for image, word in zip(IMAGES, WORDS, strict=True)
    ]
    for other in (
        "pets.npz",
        "pets.csv",
        (IMAGES, WORDS),
        torch.utils.data.Subset(pairs, range(30)),
    ):
        assert same("pets", other)
    data = load_data("pets")
    assert data.attributes[0].classes == ("cat", "dog 2", "dog 10")
    assert np.bincount(data.test.labels[:, 0]).tolist() == [3, 2, 1]
    truth = {image.tobytes(): word for image, word in zip(IMAGES, WORDS, strict=True)}
    for image, (label,) in zip(data.train.images, data.train.labels, strict=True):
        assert truth[image.transpose(1, 2, 0).tobytes()] == data.attributes[0].classes[label]


@pytest.mark.parametrize(
    "form",
    [
        GREY / 255,
        GREY / 127.5 - 1,
        GREY.astype(np.float32),
        GREY.astype(np.uint16) * 257,
        GREY[:, None],
        GREY[..., None],
        GREY[..., None].repeat(3, 3),
        GREY.tolist(),
    ],
)
def test_ranges_and_layouts(form):
    assert same((form, WORDS), (GREY, WORDS))


def test_labels_keep_their_names():
    index = np.arange(30) % 3

    def classes(labels):
        return [attribute.classes for attribute in load_data((GREY, labels)).attributes]

    assert classes(index + 1.0) == [("1", "2", "3")]
    assert classes(np.array([-1, 2, 10])[index]) == [("-1", "2", "10")]
    assert same((GREY, np.eye(3)[index]), (GREY, index[:, None]))
    assert classes({"size": index, "odd": index == 1}) == [("0", "1", "2"), ("false", "true")]


@pytest.mark.parametrize(
    "keys",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("train_images", "train_labels", "test_images", "test_labels"),
    ],
)
def test_given_splits_are_kept(keys):
    np.savez(
        "set.npz", **dict(zip(keys, (GREY[::2], WORDS[::2], GREY[1::2], WORDS[1::2]), strict=True))
    )
    for index, (image, word) in enumerate(zip(GREY, WORDS, strict=True)):
        (folder := Path("set", ("Train", "test")[index % 2], word)).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image).save(folder / f"{index}.PNG")
    assert same("set.npz", "set")
    assert {x.tobytes() for x in load_data("set").test.images} == {x.tobytes() for x in GREY[1::2]}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
        lambda text: "My pets, 2020\n\n" + text.replace("\n", "\n,\n").replace(",", " , "),
        lambda text: text.partition("\n")[2],
        lambda text: text.replace("animal\n", "animal\n(path),(kind)\n"),
    ],
)
def test_tables_as_people_save_them(change):
    text = pd.DataFrame({"file": write_folders(), "animal": WORDS}).to_csv(index=False)
    Path("pets.csv").write_bytes(change(text).encode())
    assert same("pets.csv", "pets")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("cat/3.png,cat", "cat/3.png,Cat", "line 5: 'Cat' is also written 'cat'"),
        ("cat/3.png,cat", "cat/3.png,", "line 5: 'animal' is empty"),
        ("cat/3.png,cat", "cat/3.png,cat,x", "line 5: more cells"),
        ("cat/3.png,cat", "cat/3.png,#N/A", "image 4 has no 'animal'"),
        ("file,animal", "a,b\nc,d", "lines 1 and 2 could both be the header"),
        ("cat/3.png", "cat/33.png", "line 5: there is no file"),
    ],
)
def test_ambiguous_tables_name_the_line(old, new, words):
    text = pd.DataFrame({"file": write_folders(), "animal": WORDS}).to_csv(index=False)
    Path("pets.csv").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=words):
        load_data("pets.csv")


def test_label_columns_can_be_chosen():
    pd.DataFrame(
        {"size": range(30), "file": write_folders(), "animal": WORDS, "odd": np.arange(30) % 2}
    ).to_csv("p.csv")
    with pytest.raises(InputError, match="'size' has 30 different"):
        load_data("p.csv")
    assert [a.name for a in load_data("p.csv", labels=["Animal", "odd"]).attributes] == [
        "animal",
        "odd",
    ]


def test_sixteen_bits_transparency_and_rotation():
    write_folders("deep", GREY.astype(np.uint16) * 257)
    assert same("deep", (GREY, WORDS))
    for ink, expected in ((255, GREY), (0, 255 - GREY)):  # light ink on black, dark ink on white
        write_folders(f"ink{ink}", np.stack([np.full_like(GREY, ink)] * 3 + [GREY], -1))
        assert same(f"ink{ink}", (expected, WORDS))
    upright = np.zeros((30, 8, 16), np.uint8)
    upright[:, :, :8] = 255
    paths = write_folders("turned", upright)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright[0])).save(
        paths[0].replace(".png", ".jpg"), exif=exif, quality=100
    )
    Path(paths[0]).unlink()
    assert same("turned", (upright, WORDS))


def test_files_are_decoded_once_and_again_when_they_change(monkeypatch):
    paths, calls, decode = write_folders(), [], on_disk.read_pictures
    monkeypatch.setattr(on_disk, "read_pictures", lambda *a: calls.append(1) or decode(*a))
    before = load_data("pets").info
    assert load_data("pets").info == before and len(calls) == 1
    Image.fromarray(255 - IMAGES[0]).save(paths[0])
    assert load_data("pets").info.fingerprint != before.fingerprint


def test_bad_images_are_named():
    paths = write_folders()
    Image.new("RGB", (100, 80)).save(paths[4])
    with pytest.raises(InputError, match=r"cat/4\.png is 80×100.*image_size"):
        load_data("pets")
    assert load_data("pets", image_size=(4, 6)).info.shape == (3, 4, 6)
    Path(paths[4]).write_bytes(b"no picture")
    with pytest.raises(InputError, match=r"cat/4\.png cannot be read"):
        load_data("pets")


@pytest.mark.parametrize(
    ("images", "labels", "words"),
    [
        (GREY / 16, WORDS, "pixels run from"),
        ((GREY - 100.0) / 30, WORDS, "pixels run from"),
        (np.full((30, 6, 6), np.nan), WORDS, "NaN"),
        (np.zeros((30, 3, 8, 3)), WORDS, "cannot tell"),
        (GREY, WORDS[1:], "30 images but 29 labels"),
        (GREY, np.zeros(30), "1 different value"),
        (GREY, WORDS.astype(object), "astype"),
    ],
)
def test_ambiguous_arrays_name_the_file_and_the_cause(images, labels, words):
    np.savez("bad.npz", x=images, y=labels)
    with pytest.raises(InputError, match=rf"bad\.npz.*{words}"):
        load_data("bad.npz")


def test_too_much_data_is_refused_before_it_is_read(monkeypatch):
    Path("huge").mkdir()
    for name in FILES:
        Path("huge", name).write_bytes(struct.pack(">HBB3I", 0, 8, 3, 10**9, 28, 28))
    with pytest.raises(InputError, match="the limit is"):
        load_data("huge")
    Path(write_folders()[-1]).write_bytes(b"never reached")
    monkeypatch.setattr(pixels, "MAX_VALUES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        load_data("pets")


@pytest.mark.parametrize(
    ("folder", "packed"), [("d/KMNIST/raw", False), ("d/KMNIST/raw", True), ("d/kmnist", True)]
)
def test_a_data_folder_is_read_and_never_written(folder, packed):
    write_idx(folder, packed)
    before = sorted(Path("d").rglob("*"))
    assert np.array_equal(load_data("KMNIST", data_dir="d").train.images[:, 0], GREY[:20])
    assert sorted(Path("d").rglob("*")) == before
    assert load_data(folder).info.test_size == 10


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    import torchvision

    write_idx("mirror", packed=True)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sums = [
        (path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in Path("mirror").iterdir()
    ]
    monkeypatch.setattr(
        torchvision.datasets.KMNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"]
    )
    monkeypatch.setattr(torchvision.datasets.KMNIST, "resources", sums)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield Path("mirror")
    server.shutdown()


def test_missing_data_is_downloaded(mirror):
    assert np.array_equal(load_data("kmnist", data_dir="d").test.images[:, 0], GREY[20:])


def test_a_failed_download_says_where_files_go_and_other_data_is_not_used(mirror, monkeypatch):
    write_idx("d")
    known = hashlib.sha256(bytes(range(10))).hexdigest()[:16]
    monkeypatch.setattr(builtin, "KNOWN_LABELS", {known: "mnist"})
    (mirror / f"{FILES[2]}.gz").unlink()
    with pytest.raises(InputError, match=rf"(?s)are mnist, not kmnist.*d/KMNIST/raw.*{FILES[3]}"):
        load_data("kmnist", data_dir="d")
    assert not list(Path("d/KMNIST").rglob("*ubyte*"))


def test_validation_is_stratified_and_apart(digits):
    kept, held = digits.hold_out(0.1)
    assert sorted([*kept, *held]) == list(range(len(digits.train)))
    assert set(np.bincount(digits.train.labels[held, 0])) <= {14, 15}
    assert len(digits.hold_out(0)[1]) == 0


def test_derived_sets(digits):
    pairs = load_data("digits-pairs").test
    label_of = {
        x.tobytes(): y for x, (y,) in zip(digits.test.images, digits.test.labels, strict=True)
    }
    for image, (label,) in zip(pairs.images[:50], pairs.labels, strict=False):
        assert label == 10 * label_of[image[..., :8].tobytes()] + label_of[image[..., 8:].tobytes()]
    styled = load_data("digits-style").train
    ink = [styled.images[styled.labels[:, 1] == level].mean() for level in range(3)]
    assert ink == sorted(ink) and styled.labels.shape[1] == 3


def test_no_class_or_split_is_dropped_or_invented():
    write_folders("kaggle/seg_train")
    write_folders("kaggle/seg_test", 255 - IMAGES)
    assert load_data("kaggle").info.test_size == 30
    paths = write_folders()
    Path("pets.csv").write_text(
        "file,label\npets/cat/0,cat\n"
        + "".join(f"{p},{w}\n" for p, w in zip(paths, WORDS, strict=True))
    )
    with pytest.raises(InputError, match="line 2: 'pets/cat/0'"):
        load_data("pets.csv")
    Path("pets/fox").mkdir()
    Path("pets/fox/a.heic").touch()
    with pytest.raises(InputError, match="fox has files, but no image"):
        load_data("pets")
    write_folders("Digits")
    with pytest.raises(InputError, match="both a built-in set and a folder"):
        load_data("Digits")
    assert len(load_data((GREY, ["1", "1,000"] * 15)).attributes[0].classes) == 2
    with pytest.raises(InputError, match="image 1 has no"):
        load_data((GREY, [None, "a", "b"] * 10))


def test_ranges_are_not_guessed():
    assert load_data((GREY / 255 - 0.002, WORDS)).train.images.min() == 0
    with pytest.raises(InputError, match="Give them one range"):
        load_data({"train": (GREY / 127.5 - 1, WORDS), "test": (GREY / 255, WORDS)})
    write_folders("dim", GREY.astype(np.uint16) * 16)
    with pytest.raises(InputError, match="nearly black"):
        load_data("dim")


def test_a_torch_dataset_with_names_and_uneven_sizes():
    class Pets(list):
        classes = np.array(["cat", "dog"])

    for first, names in ((0, ("cat", "dog")), (1, ("1", "2"))):
        pets = Pets((torch.rand(3, 70 + i, 80), first + i % 2) for i in range(20))
        data = load_data(pets, image_size=8)
        assert (data.info.shape, data.attributes[0].classes) == ((3, 8, 8), names)


def straddling(first, second):
    """How many images of the second split lie next to one of the first."""
    a, b = (torch.from_numpy(split.images).flatten(1).float() for split in (first, second))
    return int((torch.cdist(b, a).min(1).values < 70).sum())  # other digits are 84 apart or more


@pytest.mark.parametrize(("times", "noise"), [(2, 0), (7, 0), (2, 4), (5, 3), (30, 2)])
def test_copies_and_near_copies_stay_on_one_side_of_each_split(digits, times, noise):
    some = digits.train[: 900 if times < 10 else 200]
    images = some.images.repeat(times, 0)
    images = (images + np.random.default_rng(0).normal(0, noise, images.shape)).clip(0, 255)
    data = load_data((images.astype(np.uint8), some.labels.repeat(times, 0)))
    kept, held = data.hold_out(0.1)
    assert straddling(data.train, data.test) == straddling(data.train[kept], data.train[held]) == 0
    assert len(data.test) / len(images) == pytest.approx(0.2, abs=0.02 + times / 500)
    assert len(held) / len(data.train) == pytest.approx(0.1, abs=0.02 + times / 500)
    assert set(held) <= set(data.hold_out(0.3)[1])
    data.write(Path("kept.safetensors"))
    assert load_data("kept.safetensors").info.fingerprint == data.info.fingerprint


def test_distinct_images_have_no_copies_and_a_class_of_one_image_is_still_split():
    assert load_data((IMAGES, WORDS)).train.copies is None
    data = load_data((IMAGES[:2].repeat(50, 0), np.repeat(["a", "b"], 50)))
    assert np.bincount(data.test.labels[:, 0]).tolist() == [10, 10]


def test_size_and_labels_apply_to_loaded_data():
    data = load_data(load_data("digits-style"), image_size=6, labels=["slant"])
    assert data.info.shape == (1, 6, 6) and [a.name for a in data.attributes] == ["slant"]


def test_a_published_set_keeps_its_training_rows_and_validates_on_no_copy(digits):
    def twice(split):
        return [
            np.concatenate([a, a[:500]]).astype(np.uint8)
            for a in (split.images[:, 0], split.labels[:, 0])
        ]

    idx_files("data/kmnist", [*twice(digits.train), *twice(digits.test)])
    data = load_data("kmnist", data_dir="data")
    (kept, held), plain = data.hold_out(0.1), stratify(data.train.labels, data.train.copies, 0.1)
    assert (
        np.array_equal(kept, plain[0]) and straddling(data.train[kept], data.train[plain[1]]) > 50
    )
    assert len(held) > 50 and straddling(data.train[kept], data.train[held]) == 0


def test_unknown_files_in_a_flat_folder_pass_for_no_built_in_set(mirror):
    write_idx("published", packed=True)
    idx_files("other", (255 - GREY, np.arange(30, dtype=np.uint8) % 10) * 2)
    for name in FILES:
        (mirror / f"{name}.gz").replace(f"published/{name}.gz")
    assert load_data("kmnist", data_dir="published").info.test_size == 10
    with pytest.raises(InputError, match="not known to be kmnist"):
        load_data("kmnist", data_dir="other")


def test_copies_are_found_among_many_images():
    random = np.random.default_rng(0)
    basis = random.normal(0, 8, (20, 64))
    images = (128 + random.normal(size=(6000, 20)) @ basis).clip(0, 255)
    images[3000:] = images[:3000] + random.normal(0, 3, (3000, 64))
    groups = find_copies(images.clip(0, 255).astype(np.uint8), np.zeros(6000, int))
    assert np.array_equal(groups[:3000], groups[3000:]) and len(set(groups)) == 3000
