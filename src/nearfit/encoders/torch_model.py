"""A backbone in `transformers`: to train it, to export it, or to run it on a GPU."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PretrainedConfig, PreTrainedModel

from nearfit.core import devices, threads
from nearfit.core.arrays import Weights, like, to_numpy
from nearfit.core.errors import InputError
from nearfit.encoders import bert
from nearfit.encoders.encoder import DEPTH, at_depth
from nearfit.encoders.runtime import padded_inputs
from nearfit.encoders.tokens import MARK_TABLE, MARKS, Tokens

SAFELY = {"trust_remote_code": False, "use_safetensors": True, "dtype": torch.float32}
ATTENTION_DROPOUT = ("attention_probs_dropout_prob", "attention_dropout")  # It is slow on a CPU.
TOKENS_AT_ONCE = 1024  # on a CPU

_marks: ContextVar[Tensor] = ContextVar("marks")


@contextmanager
def quiet() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_whole(loader: Any, folder: Path | None, **options: object) -> PreTrainedModel:
    """Load a model. `transformers` would fill what a checkpoint lacks with random numbers."""
    if threads.quota() < torch.get_num_threads():  # torch counts the machine's cores.
        torch.set_num_threads(threads.count())
    with quiet():
        model, report = loader.from_pretrained(folder, output_loading_info=True, **SAFELY | options)
    bare = model.base_model is model  # Its pooler is not used.
    if missing := sorted(k for k in report["missing_keys"] if not (bare and "pooler." in k)):
        others = sorted(report["unexpected_keys"])
        raise InputError(
            f"The encoder in {folder} lacks {len(missing)} of its weights, such as "
            f"{', '.join(missing[:3])}{f'; it has {others[0]} instead' if others else ''}. "
            "Save it again with save_pretrained, from a model that is not compiled or wrapped."
        )
    return model.eval().requires_grad_(False)


def bare_loader(config: PretrainedConfig) -> type[PreTrainedModel]:
    """Give the class of the model without a head. For T5, that has no decoder either."""
    if type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        return transformers.MODEL_FOR_TEXT_ENCODING_MAPPING[type(config)]
    return transformers.MODEL_MAPPING[type(config)]


def _add_marks(_: nn.Module, __: object, words: Tensor) -> Tensor:
    marks = _marks.get()  # Some models pad their input further.
    return words + F.pad(marks, (0, 0, 0, words.shape[1] - marks.shape[1]))


class TorchModel(nn.Module):
    def __init__(self, model: PreTrainedModel, config: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.config, self.tokens_at_once = model, config, TOKENS_AT_ONCE
        self.packs = bert.is_bert(config)  # Short windows can share a line.
        self.depth = getattr(model.config, "num_hidden_layers", None) or len(self.layers)
        self.table = self._encoder.get_input_embeddings().weight
        self.mark_embeddings = nn.Parameter(torch.zeros(MARKS, self.table.shape[1]), False)
        for module in self._encoder.modules():  # T5 has two modules over one table.
            if getattr(module, "weight", None) is self.table:
                module.register_forward_hook(_add_marks)
        self.eval()

    @classmethod
    def of(cls, config: dict[str, Any], weights: Weights) -> "TorchModel":
        """Make a model that reads these weights where they are, or on the GPU."""
        no_dropout = {name: 0.0 for name in ATTENTION_DROPOUT if name in config}
        with quiet():
            model_config = transformers.CONFIG_MAPPING[config["model_type"]].from_dict(
                config | no_dropout
            )
        state = {name: torch.from_numpy(values) for name, values in weights.items()}
        marks = state.pop(MARK_TABLE)
        model = cls(
            load_whole(bare_loader(model_config), None, config=model_config, state_dict=state),
            config,
        )
        model.mark_embeddings.copy_(marks)
        if device := devices.gpu():
            model.to(device)
        if device == "cuda":
            free = torch.cuda.mem_get_info()[0]
            model.tokens_at_once = devices.tokens_that_fit(
                free, model.depth, model_config.hidden_size
            )
        return model

    @property
    def _encoder(self) -> PreTrainedModel:
        return self.model.get_encoder() if hasattr(self.model, "decoder") else self.model

    @property
    def layers(self) -> list[nn.Module]:
        lists = (m for m in self._encoder.modules() if isinstance(m, nn.ModuleList))
        return list(max(lists, key=lambda stack: sum(p.numel() for p in stack.parameters())))

    def named_weights(self) -> dict[str, Tensor]:
        """Give each weight once, by its name in a backbone."""
        names: dict[int, tuple[str, Tensor]] = {}
        for name, values in self.model.state_dict(keep_vars=True).items():
            if "pooler." not in name:
                names.setdefault(id(values), (name, values))
        return dict(names.values()) | {MARK_TABLE: self.mark_embeddings}

    def weights(self) -> Weights:
        return {name: to_numpy(values) for name, values in self.named_weights().items()}

    def forward(self, given: Mapping[str, Tensor], depths: Sequence[int]) -> list[Tensor]:
        """Give the states at each depth: [W, L, D]."""
        unused = {"marks"} | (
            {"token_type_ids"} if self.config.get("type_vocab_size", 0) < 2 else set()
        )
        token = _marks.set(F.embedding(given["marks"], self.mark_embeddings))
        try:
            output = self._encoder(
                **{name: values for name, values in given.items() if name not in unused},
                output_hidden_states=min(depths) < DEPTH,
                return_dict=True,
            )
        finally:
            _marks.reset(token)
        last = output.last_hidden_state
        return [
            last if depth == DEPTH else at_depth(output.hidden_states, depth) for depth in depths
        ]

    def states(self, tokens: Tokens, depths: Sequence[int] = (DEPTH,)) -> Tensor:
        """Give each token's states at these depths, side by side: [T, depths * D]."""
        if self.packs:
            lines = tokens.packed
            given = {
                "input_ids": lines.spread(tokens.ids),
                "attention_mask": lines.bias(),
                "token_type_ids": lines.spread(tokens.segments),
                "position_ids": lines.spread(bert.positions(self.config, tokens)),
                "marks": lines.spread(tokens.marks),
            }
        else:
            lines, given = tokens.padded, padded_inputs(tokens, self.config)
            del given["position_ids"]
        outputs = self({name: like(values, self.table) for name, values in given.items()}, depths)
        states = torch.cat([output[:, : lines.shape[1]] for output in outputs], 2).flatten(0, 1)
        return states.index_select(0, like(lines.places, states)).float()
