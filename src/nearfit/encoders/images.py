"""The encoder for images: a pretrained vision model, left as it is, then as for vectors."""

import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from nearfit.core import devices
from nearfit.core.arrays import Weights, to_numpy
from nearfit.core.pictures import open_picture
from nearfit.core.records import Picture
from nearfit.encoders.encoder import Item
from nearfit.encoders.hub import loading
from nearfit.encoders.torch_model import load_whole, quiet
from nearfit.encoders.vectors import VectorEncoder

DEFAULT = "facebook/dinov2-small"
BACKBONE = "backbone"
ANY_SIZE = ("dinov2", "resnet", "convnext")
FAMILIES = (*ANY_SIZE, "vit")
SIDE, SMALL_SIDE = 224, 112  # Thumbnails gain little from the full size, and it costs four times.
AT_ONCE = 16


@contextmanager
def _full_precision() -> Iterator[None]:
    """On a GPU, convolutions round to ten bits unless told not to."""
    # Once this switch has been set, torch refuses to read the older one.
    owner = getattr(torch.backends.cudnn, "conv", torch.backends.cudnn)
    newer = owner is not torch.backends.cudnn
    name, value = ("fp32_precision", "ieee") if newer else ("allow_tf32", False)
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@dataclass(frozen=True, eq=False)
class ImageEncoder(VectorEncoder):
    model: transformers.PreTrainedModel = field(repr=False)
    side: int
    mean: list[float]
    spread: list[float]
    runtime = "torch"

    @classmethod
    def pretrained(cls, name: str, sample: Sequence[Picture]) -> "ImageEncoder":
        with loading(name) as source:
            folder = source.file("config.json").parent
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if config.model_type not in FAMILIES:
                raise source.refuse(
                    f"is a {config.model_type} model. "
                    "For images, choose a DINOv2, ViT, ResNet or ConvNeXt model."
                )
            if not source.safetensors():
                raise source.no_weights()
            model = load_whole(transformers.AutoModel, folder)
            colours = json.loads(source.file("preprocessor_config.json").read_bytes())
            mean, spread = colours["image_mean"], colours["image_std"]
        small = all(max(open_picture(picture).size) <= SMALL_SIDE for picture in sample)
        side = (
            (SMALL_SIDE if small else SIDE) if config.model_type in ANY_SIZE else config.image_size
        )
        size = getattr(config, "hidden_size", None) or config.hidden_sizes[-1]
        return cls.unscaled(size, model=model, side=side, mean=mean, spread=spread)

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any], weights: Weights) -> "ImageEncoder":
        with loading(str(folder / BACKBONE)):
            model = load_whole(transformers.AutoModel, folder / BACKBONE)
        return cls(weights["centre"], weights["scale"], model, **settings)

    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        with quiet():
            self.model.save_pretrained(folder / BACKBONE)
        settings = {"side": self.side, "mean": self.mean, "spread": self.spread}
        return settings, super().write(folder)[1]

    def size(self) -> tuple[Hashable, int]:
        return id(self), 4 * self.model.num_parameters()

    @devices.or_on_cpu
    def items(self, inputs: Sequence[Picture]) -> list[Item]:
        model, items = self.model.to(devices.gpu() or "cpu"), []
        # The whole picture is squeezed into a square, since a crop could lose what matters.
        size, bicubic = (self.side, self.side), 3
        for start in range(0, len(inputs), AT_ONCE):
            pictures = map(open_picture, inputs[start : start + AT_ONCE])
            pixels = np.array([picture.resize(size, bicubic) for picture in pictures])
            standard = torch.from_numpy((pixels / 255 - self.mean) / self.spread).float()
            with _full_precision():
                states = model(standard.permute(0, 3, 1, 2).to(model.device)).last_hidden_state
            features = states[:, 0] if states.ndim == 3 else states.mean((2, 3))
            items += [Item(vector=row) for row in to_numpy(features).copy()]
        return items
