"""The gradient rungs, against plain autograd on the checkpoint itself."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional as F

import nearfit
from nearfit.training.paper.methods import stepper
from tests import samples

TEXTS, LABELS = (part[::4] for part in samples.weather())  # few enough that all are neighbours
ASKED = "it might clear up later in the afternoon"


@pytest.fixture(scope="module")
def path(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("steps") / "model"
    nearfit.fit(TEXTS, LABELS, encoder=encoder, frozen=True).save(path)
    return path


def tuned_plainly(encoder, path, layers, steps):
    """Give the probabilities of rain and sun."""
    model = transformers.AutoModel.from_pretrained(encoder).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    head = load_file(next(path.rglob("weights.safetensors")))

    def logits(texts):
        means = [model(**tokenizer(t, return_tensors="pt"))[0].mean(1) for t in texts]
        return F.linear(torch.cat(means), head["head.0.weight"], head["head.0.bias"])

    linears = (m for m in model.encoder.layer[layers].modules() if isinstance(m, torch.nn.Linear))
    weights = [linear.weight.requires_grad_() for linear in linears]
    optimiser = torch.optim.SGD(weights, lr=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        F.cross_entropy(logits(TEXTS), torch.tensor([x == "sun" for x in LABELS]).long()).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
    return logits([ASKED]).softmax(1)[0].detach().numpy()


@pytest.mark.parametrize(("rung", "layers"), [("top", slice(-2, None)), ("all", slice(None))])
def test_a_rung_is_three_steps_on_the_neighbours(encoder, path, rung, layers):
    expected, untuned = (tuned_plainly(encoder, path, layers, steps) for steps in (3, 0))
    assert np.abs(expected - untuned).max() > 0.005

    snapshot = nearfit.load(path)._handle.snapshot()
    (item,), columns = snapshot.base.encoder.items([ASKED]), snapshot.view.columns
    logits = stepper(snapshot.base).tuned(item, list(snapshot.store), columns, rung, 0.1, np.inf)
    np.testing.assert_allclose(columns.from_head(logits)[0], expected, atol=1e-4)


@pytest.mark.parametrize("method", ["top", "all", "paper", "full"])
def test_tuning_never_changes_the_base(path, method):
    model = nearfit.load(path)
    before, first, again, after = (
        model.predict(ASKED, method=name, k=4)[0] for name in ("base", method, method, "base")
    )
    assert first.rung == method
    assert (first.scores, before.scores) == (again.scores, after.scores)
