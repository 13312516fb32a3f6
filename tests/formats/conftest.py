import gzip
import io
import logging

import pytest
from PIL import Image

from nearfit.core.errors import InputError
from nearfit.formats.readers import ReadOptions, read_examples


@pytest.fixture
def file(tmp_path):
    """Write text or bytes under a name, and give the path."""

    def write(name, content):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write


@pytest.fixture
def read(file):
    """Give the (input, target) pairs of a file with this name and content."""

    def pairs(name, content, schema=None, **options):
        _, examples = read_examples(file(name, content), None, ReadOptions(**options), schema)
        return [(example.input, example.target) for example in examples]

    return pairs


@pytest.fixture
def refusal(read):
    """Give the message that a file is refused with."""

    def message(*arguments, **options):
        with pytest.raises(InputError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return message


@pytest.fixture
def warned(caplog):
    """Give the warnings so far, as one string."""
    logger = logging.getLogger("nearfit")
    logger.addHandler(caplog.handler)  # The command may have cut it off from the root.
    yield lambda: "\n".join(r.getMessage() for r in caplog.records if r.levelname == "WARNING")
    logger.removeHandler(caplog.handler)


@pytest.fixture
def png():
    """Give the bytes of an image file of one colour."""

    def encode(colour="grey", mode="RGB", size=(8, 8), format="PNG", **settings):
        buffer = io.BytesIO()
        image = Image.new("RGB", size, colour)
        (image.quantize() if mode == "P" else image.convert(mode)).save(buffer, format, **settings)
        return buffer.getvalue()

    return encode
