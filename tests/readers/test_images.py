"""Pictures, in folders, archives, tables and memory."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from nearfit.errors import InputError
from nearfit.readers import as_inputs, read_examples
from nearfit.readers.images import open_picture
from nearfit.records import Picture, Schema

SCHEMA = Schema("image", "class")


def test_f23_one_grey_square_has_the_same_pixels_in_every_form(png):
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
        found = [(e.input.data, e.target) for e in read_examples(source)[1]]
        assert found == [(png("red"), "red"), (png("tan"), "tan")]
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
