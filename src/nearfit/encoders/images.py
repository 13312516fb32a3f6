"""The encoder for images: a pretrained vision model, left as it is, then as for vectors."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nearfit.encoders.batches import Item, single_token
from nearfit.encoders.checkpoints import SAFELY, loading
from nearfit.encoders.vectors import VectorEncoder
from nearfit.errors import InputError
from nearfit.readers.images import open_picture
from nearfit.records import Picture

DEFAULT = "facebook/dinov2-small"
BACKBONE = "backbone"
ANY_SIZE = ("dinov2", "resnet", "convnext")
FAMILIES = (*ANY_SIZE, "vit")
SIDE, SMALL_SIDE = 224, 112  # Thumbnails gain little from the full size, and it costs four times.
AT_ONCE = 16


@dataclass(frozen=True)
class Framing:
    side: int
    mean: list[float]
    spread: list[float]


class ImageEncoder(VectorEncoder):
    def __init__(self, backbone: Any, framing: Framing) -> None:
        config = backbone.config
        super().__init__(getattr(config, "hidden_size", None) or config.hidden_sizes[-1])
        self.framing = framing
        # In a tuple, it stays out of our weights: `transformers` knows its layout best.
        self._backbone = (backbone.eval(),)

    @classmethod
    def pretrained(cls, name: str, sample: Sequence[Picture]) -> "ImageEncoder":
        with loading(name) as transformers:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type not in FAMILIES:
                raise InputError(
                    f"The encoder {name!r} is a {config.model_type} model. "
                    "For images, choose a DINOv2, ViT, ResNet or ConvNeXt model."
                )
            backbone = transformers.AutoModel.from_pretrained(name, **SAFELY)
            file = transformers.utils.cached_file(name, "preprocessor_config.json")
            colours = json.loads(Path(file).read_bytes())
            mean, spread = colours["image_mean"], colours["image_std"]
        small = all(max(open_picture(picture).size) <= SMALL_SIDE for picture in sample)
        side = (
            (SMALL_SIDE if small else SIDE) if config.model_type in ANY_SIZE else config.image_size
        )
        return cls(backbone, Framing(side, mean, spread))

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> "ImageEncoder":
        with loading(str(folder / BACKBONE)) as transformers:
            backbone = transformers.AutoModel.from_pretrained(folder / BACKBONE, **SAFELY)
        return cls(backbone, Framing(**settings))

    def write(self, folder: Path) -> dict[str, Any]:
        with loading(str(folder)):
            self._backbone[0].save_pretrained(folder / BACKBONE)
        return asdict(self.framing)

    def _pixels(self, pictures: Sequence[Picture]) -> Tensor:
        # The whole picture is squeezed into a square, since a crop could lose what matters.
        size, bicubic = (self.framing.side, self.framing.side), 3
        pixels = np.array([open_picture(picture).resize(size, bicubic) for picture in pictures])
        standard = (pixels / 255 - self.framing.mean) / self.framing.spread
        return torch.from_numpy(standard).permute(0, 3, 1, 2).to(self.centre)

    @torch.no_grad()
    def items(self, inputs: Sequence[Any], by_word: bool) -> list[Item]:
        backbone = self._backbone[0].to(self.centre.device)
        items = []
        for start in range(0, len(inputs), AT_ONCE):
            # On a GPU, convolutions round to ten bits unless told not to.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                states = backbone(self._pixels(inputs[start : start + AT_ONCE])).last_hidden_state
            features = states[:, 0] if states.ndim == 3 else states.mean((2, 3))
            items += [single_token(row) for row in features.cpu().numpy().copy()]
        return items
