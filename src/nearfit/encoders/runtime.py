"""Run a backbone's graph in ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from nearfit.core import threads
from nearfit.core.arrays import Floats, Ints, Weights
from nearfit.encoders import bert
from nearfit.encoders.encoder import DEPTH, layer_name
from nearfit.encoders.tokens import Tokens


def open_session(
    graph: bytes, values: dict[str, onnxruntime.OrtValue], table: str | None = None
) -> onnxruntime.InferenceSession:
    """It copies the `values`, but for the table, which must outlive it."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # A failure is raised as well.
    options.intra_op_num_threads = threads.count()
    # Threads that spin on after a run would take the cores from NumPy.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_external_initializers(list(values), list(values.values()))
    if table:
        options.add_initializer(table, values[table])
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def padded_inputs(tokens: Tokens, config: dict[str, Any] | None) -> dict[str, Ints]:
    """Give the inputs of a `transformers` model, and the marks."""
    spread = tokens.padded.spread
    return {
        "input_ids": spread(tokens.ids, (config or {}).get("pad_token_id") or 0),
        "attention_mask": tokens.real.astype(np.int64),
        "token_type_ids": spread(tokens.segments),
        "position_ids": spread(tokens.positions),
        "marks": spread(tokens.marks),
    }


class Session:
    tokens_at_once = 512

    def __init__(
        self,
        graph: bytes,
        weights: Weights,
        config: dict[str, Any] | None,
        table: str | None = None,
    ) -> None:
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self._values, self._config = {name: wrap(array) for name, array in weights.items()}, config
        self._session = open_session(graph, self._values, table)
        self._inputs = {given.name: given.type for given in self._session.get_inputs()}
        self._outputs = [output.name for output in self._session.get_outputs()]

    def states(self, tokens: Tokens, depths: Sequence[int] = (DEPTH,)) -> Floats:
        """Give each token's states at these depths, side by side: [T, depths * D].

        A graph that came ready has only its output, which then stands for every depth.
        """
        if "input_ids" in self._inputs:
            offered = padded_inputs(tokens, self._config)
            given = {name: offered[name].astype(kind[7:-1]) for name, kind in self._inputs.items()}
        else:
            given = bert.inputs(self._config or {}, tokens)
        names = [n if n in self._outputs else self._outputs[0] for n in map(layer_name, depths)]
        outputs = self._session.run(names, given)
        states = np.concatenate(outputs, -1) if outputs[1:] else outputs[0]
        return states[tokens.real].astype(np.float32, copy=False) if states.ndim == 3 else states
