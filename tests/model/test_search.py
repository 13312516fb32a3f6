"""The short cuts of the exact search find what a plain sort does."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import nearfit
from nearfit.core.arrays import top
from nearfit.model.memory import clusters, quantized, units


@pytest.mark.parametrize(("width", "k"), [(5, 5), (40, 0), (999, 3), (4001, 97)])
def test_top_agrees_with_a_sort(width, k):
    values = np.random.default_rng(width).normal(size=(7, width)).round(2)
    values[:, ::5] = -np.inf
    largest, places = top(values, k)
    np.testing.assert_array_equal(largest, -np.sort(-values)[:, :k])
    np.testing.assert_array_equal(largest, np.take_along_axis(values, places, 1))
    assert all(len(set(row)) == k for row in places)


def test_the_graph_of_the_integer_product_is_what_onnx_writes():
    kinds = {"a": TensorProto.UINT8, "b": TensorProto.INT8}
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["product"])],
        "product",
        [helper.make_tensor_value_info(name, kind, [None, None]) for name, kind in kinds.items()],
        [helper.make_empty_tensor_value_info("product")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    assert model.SerializeToString() == quantized.INTEGER_PRODUCT


def test_few_inputs_are_answered_through_bytes_as_in_a_batch(monkeypatch):
    monkeypatch.setattr(quantized, "FEWEST_FLOATS", 0)
    monkeypatch.setattr(quantized, "SCANS_TO_COPY", 1)
    used, candidates = [], quantized.Quantized.candidates
    monkeypatch.setattr(
        quantized.Quantized, "candidates", lambda *given: used.append(1) or candidates(*given)
    )
    vectors = np.random.default_rng(0).normal(size=(3040, 48))
    labels, asked = (vectors[:, 0] > 0).astype(int), vectors[3000:]
    model = nearfit.fit(vectors[:100], labels[:100])
    model.add(vectors[100:3000], labels[100:3000])
    nearest = {answer.evidence[0].id for answer in model.predict(asked)}
    model.predict(asked[:1])
    model.remove(nearest)
    model.add(asked[:10] + 0.1, labels[:10])
    with monkeypatch.context() as patch:
        patch.setattr(units, "MOST_QUERIES", 0)
        together = model.predict(asked, evidence=40)
    used.clear()
    parts = np.split(asked, [1, 2, 3, 5, 8, 13, 18, 23, 28, 33, 38])
    apart = [answer for part in parts for answer in model.predict(part, evidence=40)]
    for alone, wanted in zip(apart, together, strict=True):
        listed, exact = ({e.id: e.similarity for e in a.evidence} for a in (alone, wanted))
        assert listed == pytest.approx(exact, abs=1e-6)
        assert alone.score == pytest.approx(wanted.score, abs=1e-5)
    assert len(used) == len(parts)


def test_check_finds_flipped_labels_cell_by_cell(monkeypatch):
    monkeypatch.setattr(clusters, "POOL", 300)
    monkeypatch.setattr(clusters, "CELL", 40)
    random = np.random.default_rng(0)
    groups = random.integers(20, size=1200)
    vectors = random.normal(size=(20, 16))[groups] + 0.3 * random.normal(size=(1200, 16))
    groups[:25] = (groups[:25] + 1) % 20
    suspects = nearfit.fit(vectors, groups.astype(str)).check(limit=25)
    assert sorted(suspect.example.id for suspect in suspects) == [*range(1, 26)]
