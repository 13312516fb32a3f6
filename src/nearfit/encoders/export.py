"""Export any `transformers` encoder to an ONNX graph, and trust it only once it has been tried."""

import io
import logging
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from nearfit.core.arrays import to_numpy
from nearfit.encoders.encoder import DEPTHS, Window, layer_name
from nearfit.encoders.graphs import OPSET, declared
from nearfit.encoders.runtime import Session, padded_inputs
from nearfit.encoders.tokens import Tokens
from nearfit.encoders.torch_model import TorchModel, quiet

log = logging.getLogger("nearfit")

INPUTS = ("input_ids", "attention_mask", "token_type_ids", "marks")
OUTPUTS = [*map(layer_name, DEPTHS)]
TOLERANCE = 1e-3  # as a share of the largest state


class _Positional(nn.Module):
    def __init__(self, model: TorchModel) -> None:
        super().__init__()
        self.inner = model

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.inner(dict(zip(INPUTS, given, strict=True)), DEPTHS))


def sample(vocabulary: int, *lengths: int) -> Tokens:
    random, limits = np.random.default_rng(0), [vocabulary, 1, 1, 1, 1]
    return Tokens([(Window(random.integers(limits, size=(length, 5))), 0) for length in lengths])


def _traced(model: TorchModel) -> bytes:
    given, stream = padded_inputs(sample(len(model.table), 7, 4), model.config), io.BytesIO()
    wrapper = _Positional(model).eval()
    # The tracing exporter takes a second or two, and the newer one ten times as long.
    torch.onnx.export(
        wrapper,
        tuple(torch.from_numpy(given[name]) for name in INPUTS),
        stream,  # type: ignore[arg-type]
        dynamo=False,
        export_params=False,
        do_constant_folding=False,
        opset_version=OPSET,
        input_names=list(INPUTS),
        output_names=OUTPUTS,
        dynamic_axes={name: {0: "windows", 1: "tokens"} for name in (*INPUTS, *OUTPUTS)},
    )
    # The weights come out as inputs, under their names in the wrapper.
    exported, state = onnx.load_from_string(stream.getvalue()), wrapper.state_dict(keep_vars=True)
    graph, names = exported.graph, {id(v): k for k, v in model.named_weights().items()}
    for weight in [entry for entry in graph.input if entry.name in state]:
        graph.input.remove(weight)
        source = names[id(state[weight.name])]
        graph.node.insert(0, onnx.helper.make_node("Identity", [source], [weight.name]))
    used = {name for node in graph.node for name in node.input}
    for name, values in model.weights().items():
        graph.initializer.append(declared(name, values))
        if name not in used:  # ONNX Runtime would drop it, and then refuse to be given it.
            graph.node.append(onnx.helper.make_node("Size", [name], [f"{name}.size"]))
            graph.output.append(onnx.helper.make_empty_tensor_value_info(f"{name}.size"))
    return exported.SerializeToString()


def export(model: TorchModel, name: str, longest: int) -> bytes | None:
    """Give the graph, or None if it cannot be made or gives other states than torch."""
    try:
        with quiet(), warnings.catch_warnings(action="ignore"):
            model.model.set_attn_implementation("eager")
            graph = _traced(model)
        session = Session(graph, model.weights(), model.config)
        # Tracing can fix a length, or a branch that depends on one, without a word.
        for lengths in ((3,), (9, 2, 5), (longest, longest // 2)):
            tokens = sample(len(model.table), *lengths)
            wanted = to_numpy(model.states(tokens, DEPTHS))
            difference = np.abs(session.states(tokens, DEPTHS) - wanted).max()
            if not difference <= TOLERANCE * np.abs(wanted).max():  # It may be NaN.
                raise ValueError("its graph gives other states than torch does")
    except Exception as error:  # torch and ONNX Runtime raise many kinds.
        cause = str(error).strip().partition("\n")[0][:200]
        log.warning("%s does not export to ONNX (%s). It will run on torch.", name, cause)
        return None
    return graph
