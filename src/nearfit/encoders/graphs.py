"""Write ONNX graphs that name their weights and hold none."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nearfit.core.arrays import Floats, Weights
from nearfit.core.errors import InputError

OPSET, IR_VERSION = 17, 8
KNOWN_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


def declared(name: str, values: Floats) -> onnx.TensorProto:
    """Stand for a weight that is given when the graph is opened."""
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = onnx.TensorProto(name=name, dims=values.shape, data_type=kind)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    return tensor


class Builder:
    """Call it with an operator, its inputs and its attributes. It gives the result's name."""

    def __init__(self, weights: Weights) -> None:
        self._offered = weights
        self._used: Weights = {}
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        (domain, _, kind), name = operator.rpartition("."), f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], domain=domain, **attributes))
        return name

    def input(self, name: str, axes: int, dtype: type = np.int64) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, [None] * axes))
        return name

    def weight(self, name: str) -> str:
        self._used[name] = self._offered[name]
        return name

    def weight_and_bias(self, layer: str) -> tuple[str, str]:
        return self.weight(f"{layer}.weight"), self.weight(f"{layer}.bias")

    def finish(self, outputs: dict[str, str]) -> tuple[bytes, Weights]:
        nodes = [helper.make_node("Identity", [result], [name]) for name, result in outputs.items()]
        graph = helper.make_graph(
            self._nodes + nodes,
            "encoder",
            self._inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [declared(name, values) for name, values in self._used.items()],
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString(), self._used


def external_files(file: Path) -> set[str]:
    """Name the files beside an ONNX file that hold its weights."""
    tensors = onnx.load(file, load_external_data=False).graph.initializer
    return {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}


def take_apart(file: Path, beside: dict[str, Path]) -> tuple[bytes, Weights, str | None]:
    """Give an ONNX file's graph, its weights, and which of them holds the tokens' vectors."""
    model = onnx.load(file, load_external_data=False)
    graph, weights = model.graph, {}
    inputs = {given.name for given in graph.input} - {tensor.name for tensor in graph.initializer}
    if "input_ids" not in inputs or not inputs.issubset(KNOWN_INPUTS):
        raise InputError(
            f"{file} takes {', '.join(sorted(inputs))}, and nearfit gives "
            f"{', '.join(KNOWN_INPUTS)}. Export the encoder for feature extraction."
        )
    for tensor in graph.initializer:
        if tensor.external_data:  # onnx would refuse the links in the hub's cache.
            place = {entry.key: entry.value for entry in tensor.external_data}
            start, count = int(place.get("offset", 0)), int(place.get("length", -1))
            content = np.fromfile(beside[place["location"]], np.uint8, count, offset=start)
            tensor.raw_data, tensor.data_location = content.tobytes(), onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
        if len(tensor.dims) > 1 and tensor.data_type == onnx.TensorProto.FLOAT:
            weights[tensor.name] = values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(declared(tensor.name, values))
    lookups = (node.input for node in graph.node if node.op_type == "Gather")
    table = next(
        (weight for weight, ids in lookups if ids == "input_ids" and weight in weights), None
    )
    return model.SerializeToString(), weights, table
