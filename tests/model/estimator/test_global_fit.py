"""The global fit's arithmetic, against enumeration and against torch's gradients."""

import itertools

import numpy as np
import torch

from nearfit.encoders.ngrams import Sparse
from nearfit.model.estimator.crf import marginals
from nearfit.model.estimator.global_fit import DILATIONS, Batch, GlobalFit

SIZES = [3, 1, 6, 2]  # of the sentences
SENTENCES = np.arange(len(SIZES)).repeat(SIZES)


def test_the_marginals_are_those_of_all_paths():
    random = np.random.default_rng(0)
    logits, transitions = random.normal(size=(len(SENTENCES), 3)), random.normal(size=(3, 3))
    words, moves = np.zeros_like(logits), np.zeros_like(transitions)
    for sentence in np.split(np.arange(len(logits)), np.cumsum(SIZES)[:-1]):
        paths = np.array([*itertools.product(range(3), repeat=len(sentence))])
        odds = np.exp(
            logits[sentence, paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
        )
        for path, share in zip(paths, odds / odds.sum(), strict=True):
            words[sentence, path] += share
            np.add.at(moves, (path[:-1], path[1:]), share)
    ours = marginals(logits, SENTENCES, transitions)
    np.testing.assert_allclose(ours[0], words, atol=1e-6)
    np.testing.assert_allclose(ours[1], moves, atol=1e-5)


def test_the_network_and_its_gradients_are_torchs():
    random, count, width = np.random.default_rng(0), len(SENTENCES), 6
    shapes = {"in": (5, width), "out": (width, 3)}
    shapes |= {f"near{step}": (3 * width, width) for step in DILATIONS}
    shapes |= {f"{name}.bias": shape[1:] for name, shape in shapes.items()} | {"table": (4, 2)}
    weights = {name: random.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    dense, gradients = (random.normal(size=(count, n)).astype("f4") for n in (5, 3))
    grams = random.integers(5, size=(count, 2))  # The last of them is not in the table.
    fit = GlobalFit([0, 1, 2], [], weights | {"ngrams": np.arange(4), "transitions": np.eye(3)})
    logits, backward = fit.forward(
        Batch(dense, Sparse(grams.ravel(), 2 * np.arange(count + 1)), SENTENCES)
    )
    by_name, rows, table = backward(gradients)

    tensors = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}
    looked_up = torch.nn.functional.pad(tensors["table"], (0, width - 2, 0, 1))[grams].sum(1)
    parts = list(
        (torch.tensor(dense) @ tensors["in"] + tensors["in.bias"] + looked_up).relu().split(SIZES)
    )
    for step, number in itertools.product(DILATIONS, range(len(SIZES))):
        kernel = tensors[f"near{step}"].reshape(3, width, width)[[1, 0, 2]].permute(2, 1, 0)
        change = torch.conv1d(parts[number].T, kernel, tensors[f"near{step}.bias"], 1, step, step)
        parts[number] = parts[number] + change.T.relu()
    wanted = torch.cat(parts) @ tensors["out"] + tensors["out.bias"]
    wanted.backward(torch.tensor(gradients))

    np.testing.assert_allclose(logits, wanted.detach(), atol=1e-4)
    assert rows.tolist() == [0, 1, 2, 3]
    for name, values in tensors.items():
        np.testing.assert_allclose(by_name.get(name, table), values.grad, atol=1e-3, err_msg=name)
