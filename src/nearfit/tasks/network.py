"""A base model: an encoder, a head and the space of its neighbours; and its files."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from nearfit.encoders.batches import Batch, Item, by_length, place
from nearfit.encoders.encoder import Encoder
from nearfit.encoders.images import ImageEncoder
from nearfit.encoders.pooling import LeadPool, LengthPool, PairPool, Pool
from nearfit.encoders.text import TextEncoder
from nearfit.encoders.vectors import VectorEncoder
from nearfit.records import Schema
from nearfit.tasks import OUTPUTS
from nearfit.tasks.head import Head, HeadShape
from nearfit.tasks.space import Space
from nearfit.tasks.tagger import Tagger

ENCODERS: dict[str, Any] = {
    "text": TextEncoder,
    "pair": TextEncoder,
    "image": ImageEncoder,
    "vector": VectorEncoder,
}
HEADS = {"linear": Head, "bilstm-crf": Tagger}
CONFIG, WEIGHTS, PRETRAINED = "config.json", "weights.safetensors", "pretrained.safetensors"
TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 32768}
# Other processors emulate bfloat16, which is slower than float32.
QUICK_BFLOAT16 = bool(getattr(torch.cpu, "get_capabilities", dict[str, bool])().get("avx512_bf16"))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Reading:
    """What one pass of the encoder gives for each row."""

    views: Tensor  # [R, V, D]: the last layer, and for text the words out of context
    logits: Tensor  # [R, H]


class Network(nn.Module):
    def __init__(self, schema: Schema, encoder: Encoder, head: Head, space: Space) -> None:
        super().__init__()
        self.output, self.paired = OUTPUTS[schema.task], schema.kind == "pair"
        self.encoder, self.head, self.space = encoder, head, space
        self.to(best_device()).eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.head.scale.device

    @property
    def trainable(self) -> nn.Module:
        return self.head if self.head.reads_in_order else self

    @property
    def tunable(self) -> bool:
        """Say whether gradient steps on the encoder's layers can change an answer."""
        return bool(self.encoder.layers and self.head.shape.codes) and self.trainable is self

    def items(self, inputs: Sequence[Any]) -> list[Item]:
        return self.encoder.items(inputs, self.output.by_word)

    def states(self, batch: Batch, rough: bool = False) -> Tensor:
        """Run the encoder. `rough` is quicker, and only for what is neither stored nor answered."""
        with torch.autocast("cpu", torch.bfloat16, enabled=rough and QUICK_BFLOAT16):
            return self.encoder.run(self.encoder.embed(batch), batch)

    def pool(self, states: Tensor, batch: Batch, rows: int) -> Pool:
        """Gather what the head reads."""
        return self._pool(rows, self.head.shape.first_token).add(states, batch)

    def _pool(self, rows: int, first_token: bool = False) -> Pool:
        mean = PairPool if self.paired else LengthPool if self.head.shape.length else Pool
        return (LeadPool if first_token else mean)(rows, self.encoder.width, self.device)

    @torch.no_grad()
    def read(self, items: Sequence[Item], rough: bool = False) -> Reading:
        rows = sum(map(len, items))
        last, words, first = self._pool(rows), self._pool(rows), self._pool(rows, first_token=True)
        views = [last]
        for group in by_length(place(items), TOKENS_AT_ONCE[self.device.type]):
            batch = Batch([group], self.device)
            states = self.states(batch, rough)
            last.add(states, batch)
            if self.head.shape.first_token:
                first.add(states, batch)
            if (
                not self.output.by_word
                and (plain := self.encoder.vocabulary_states(batch)) is not None
            ):
                views = [last, words.add(plain, batch)]
        means = torch.stack([view.mean() for view in views], 1)
        pooled = first.mean() if self.head.shape.first_token else means[:, 0]
        return Reading(means, self.head(pooled, items))

    def write(self, folder: Path, pretrained: dict[str, Tensor]) -> None:
        """Write the files. `pretrained` has the encoder's weights that training changed."""
        config = {
            "encoder": self.encoder.write(folder),
            "head": asdict(self.head.shape),
            "views": len(self.space.maps),
        }
        (folder / CONFIG).write_text(json.dumps(config), encoding="utf-8")
        for name, weights in ((WEIGHTS, self.state_dict()), (PRETRAINED, pretrained)):
            if weights:
                (folder / name).write_bytes(
                    save({k: v.cpu().contiguous() for k, v in weights.items()})
                )

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> "Network":
        config = json.loads((folder / CONFIG).read_bytes())
        encoder = ENCODERS[schema.kind].read(folder, config["encoder"])
        shape = HeadShape(**config["head"])
        head = HEADS[shape.kind](encoder.width, shape)
        network = cls(schema, encoder, head, Space(encoder.width, config["views"]))
        network.load_state_dict(load_file(folder / WEIGHTS))
        return network


def pretrained_encoder(folder: Path, schema: Schema) -> Encoder:
    """Load a base's encoder as it was before it was trained."""
    encoder = Network.load(folder, schema).encoder
    if (folder / PRETRAINED).exists():
        encoder.load_state_dict(load_file(folder / PRETRAINED), strict=False)
    return encoder
