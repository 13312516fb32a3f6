"""The benchmarks' data: word vectors, dictionaries, and image features that are cached."""

import csv
import io
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from benchmarks import provenance

CACHE = provenance.CACHES / f"features-{provenance.code(__name__)}"  # nearfit has no part in them.
PART = 500  # Images in each cached file, so that a run that is stopped loses little.
Named = tuple[list[str], np.ndarray]
Pairs = list[tuple[str, str]]


@contextmanager
def quiet() -> Iterator[None]:
    """Each fit would count its lost pairs. Later jobs in this process keep their warnings."""
    log = logging.getLogger("nearfit")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def word_vectors(data: Path, language: str) -> Named:
    folder = data / ("en-vectors" if language == "en" else f"en-{language}")
    parts = [np.load(path) for path in sorted(folder.glob(f"{language}.int8.part*.npy"))]
    return lines(folder / f"{language}.words.txt"), np.concatenate(parts, dtype=np.float32)


def dictionary(data: Path, language: str, name: str) -> tuple[Named, Named, Pairs, Pairs]:
    """The vectors of English and of the language, and the training and test pairs."""

    def pairs(part: str) -> Pairs:
        cells = (line.split("\t") for line in lines(data / f"en-{language}/{name}.{part}.tsv"))
        return [(word, translation) for word, translation in cells]

    return word_vectors(data, "en"), word_vectors(data, language), pairs("train"), pairs("test")


def image_features(data: Path, name: str) -> tuple[list[str], list[str], np.ndarray]:
    """Each image's file name, its class's word, and its DINOv2-small vector at 112 pixels."""
    with (data / name / "classes.tsv").open(encoding="utf-8", newline="") as file:
        word = {row["class"]: row["word"] for row in csv.DictReader(file, delimiter="\t")}
    CACHE.mkdir(parents=True, exist_ok=True)
    parts = []
    with FileLock(CACHE / f"{name}.lock"), zipfile.ZipFile(data / name / "images.zip") as archive:
        files = sorted(file for file in archive.namelist() if not file.endswith("/"))
        for start in range(0, len(files), PART):
            cached = CACHE / f"{name}-dinov2-small-112-{start}.npy"
            if not cached.exists():
                np.save(cached, _encode(list(map(archive.read, files[start : start + PART]))))
            parts.append(np.load(cached))
    return files, [word[file.split("/")[0]] for file in files], np.concatenate(parts)


def _encode(images: list[bytes]) -> np.ndarray:
    import torch
    from PIL import Image
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    mean, spread = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    features = []
    for start in range(0, len(images), 50):
        batch = [
            Image.open(io.BytesIO(image)).convert("RGB").resize((112, 112), Image.BICUBIC)
            for image in images[start : start + 50]
        ]
        pixels = (np.stack(batch).astype(np.float32) / 255 - mean) / spread
        with torch.inference_mode():
            output = model(pixel_values=torch.from_numpy(pixels).permute(0, 3, 1, 2))
        features.append(output.pooler_output.numpy())
    return np.concatenate(features)
