"""Pictures, in folders, archives, tables and memory."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from nearfit.core.errors import InputError
from nearfit.core.pictures import open_picture
from nearfit.core.records import Picture, Schema
from nearfit.formats.readers import as_inputs, read_examples, read_inputs

SCHEMA = Schema("image", "class")


def test_one_grey_square_has_the_same_pixels_in_every_form(png):
    forms = [png(mode=mode) for mode in ("RGB", "RGBA", "P", "L", "LA")]
    forms += [png(format="BMP"), png(format="GIF"), png(mode="CMYK", format="TIFF")]
    forms += [Image.fromarray(np.full((8, 8), 128 * 257, np.uint16)), np.full((8, 8, 3), 128, "u1")]
    for picture in as_inputs(forms, SCHEMA):
        np.testing.assert_array_equal(open_picture(picture), np.full((8, 8, 3), 128))


def test_what_is_transparent_is_white():
    (picture,) = as_inputs(Image.new("RGBA", (2, 2)), SCHEMA)
    assert open_picture(picture).getpixel((0, 0)) == (255, 255, 255)


def test_a_photo_is_turned_upright(png):
    exif = Image.Exif()
    exif[0x0112] = 6  # on its side
    data = png(size=(16, 8), format="JPEG", exif=exif)
    for picture in as_inputs([data, Image.open(io.BytesIO(data))], SCHEMA):
        assert open_picture(picture).size == (8, 16)


def test_a_folder_its_zip_and_a_table_of_paths_give_the_same_examples(file, png, warned, tmp_path):
    file("set/red/a.PNG", png("red"))
    file("set/tan/more/b.png", png("tan"))
    file("set/red/.DS_Store", "x")
    file("set/notes.txt", "x")
    table = file("a.csv", "file,label\nset/red/a.PNG,red\nset\\tan\\more\\b.png,tan\n")
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    for source in (tmp_path / "set", archive, table):
        pairs = [(e.input.data, e.target) for e in read_examples(source)[1]]
        assert pairs == [(png("red"), "red"), (png("tan"), "tan")]
    assert "notes.txt" in warned() and "DS_Store" not in warned()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["red/a.png", "b.png"], "b.png has no label"),
        (["train/red/a.png", "test/red/b.png"], "splits"),
        (["notes.txt"], "holds no images"),
    ],
)
def test_a_folder_laid_out_otherwise_is_refused(file, png, tmp_path, names, words):
    for name in names:
        file(name, png())
    with pytest.raises(InputError, match=words):
        read_examples(tmp_path)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_an_image_cut_short_is_refused_by_name(png, format):
    data = png(size=(300, 300), format=format)
    with pytest.raises(InputError, match="item 1: cut is damaged"):
        as_inputs(Picture("cut", data[: len(data) * 2 // 3]), SCHEMA)


def test_a_missing_image_is_refused_by_line(refusal):
    assert "line 2: there is no image file" in refusal("a.csv", "image,label\ngone.png,x\n")


@pytest.mark.parametrize(
    ("kind", "white"),
    [
        ("f4", 1),
        ("f4", 255),
        ("f4", 1e-3),
        ("i4", 65_535),
        ("i4", 10**6),
        ("u2", 4095),
        ("u2", 255),
    ],
)
def test_deep_greys_are_scaled(kind, white):
    image, buffer = Image.fromarray(np.array([[0, white / 2, white]]).astype(kind)), io.BytesIO()
    image.save(buffer, "TIFF")
    for picture in as_inputs([buffer.getvalue(), image], SCHEMA):
        np.testing.assert_allclose(np.array(open_picture(picture))[0, :, 0], [0, 128, 255], atol=1)


@pytest.mark.parametrize(
    "splits", ["train validation test", "Training Testing", "seg_train seg_test pred", "dev eval"]
)
def test_splits_are_never_labels(file, png, tmp_path, splits):
    for split in splits.split():
        file(f"{split}/red/a.png", png())
    with pytest.raises(InputError, match="splits"):
        read_examples(tmp_path)


def test_a_label_may_be_called_like_a_split(file, png, tmp_path):
    for label in ("bus", "train", "contest"):
        file(f"{label}/a.png", png())
        file(f"{label}/a.txt", "a caption")
    assert read_examples(tmp_path)[0].kind == "image"


def test_a_folder_of_texts_and_its_zip_give_labelled_texts(file, png, warned, tmp_path):
    file("news/sport/1.txt", "\ufeffa goal\r\nlate on\r\n")
    file("news/money/20417", "café shares")
    file("news/money/2.txt", "a loan")
    for stray in ("README.txt", "notes.txt", "sport/README", "sport/.DS_Store"):
        file(f"news/{stray}", "x")
    texts = ["a loan", "café shares", "a goal\nlate on"]
    for source in (tmp_path / "news", shutil.make_archive(tmp_path / "a", "zip", tmp_path, "news")):
        pairs = [(e.input, e.target) for e in read_examples(source)[1]]
        assert pairs == list(zip(texts, ["money", "money", "sport"], strict=True))
    assert "notes.txt" in warned()
    rows = read_inputs(tmp_path / "news/money", Schema("text", "class"))
    assert next((row.columns["file"], row.input) for row in rows) == ("2.txt", "a loan")
    file("news/money/3.txt", "é".encode("cp1252"))
    with pytest.raises(InputError, match=r"money/3\.txt, line 1 is not UTF-8.*--encoding"):
        read_examples(tmp_path / "news")


def test_a_terminals_escape_in_a_name_is_never_printed_raw(file, tmp_path):
    for source in (file("set/red/\x1b[2J.png", "x").parents[1], file("\x1b[2J.csv", "text,label")):
        with pytest.raises(InputError, match=r"\\u001b\[2J") as caught:
            read_examples(source)
        assert "\x1b" not in str(caught.value)
