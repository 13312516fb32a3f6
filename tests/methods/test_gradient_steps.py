"""The cached, batched gradient steps, against plain autograd on a copy of the model."""

import copy
import math

import pytest
import torch
from torch.nn import functional as F

import nearfit
from nearfit.adapt.gradient import STEPS, TUNED_LAYERS, Job, Tuner
from nearfit.encoders.batches import Batch, place
from tests import samples

RATE = 0.1
CASES = {
    "class": (samples.weather, ["grey", "it might clear up later in the afternoon", "so hot"]),
    "entities": (samples.trips, ["Rome", "Lisbon is where Paul and Anna met", "Emma left"]),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, encoder):
    examples, queries = CASES[request.param]
    model = nearfit.fit(*examples(), encoder=encoder, frozen=True)
    state = model._live.state()
    stored = list(state.engine.store.visible(state.view.clock).items())
    # The inputs have unlike numbers of neighbours, and share some of them.
    neighbours = [dict(stored[::9]), dict(stored[::18]), dict(stored[5:6])]
    items = state.engine.network.items(queries)
    return model, queries, state, [Job(*pair) for pair in zip(items, neighbours, strict=True)]


def forward(network, item):
    batch = Batch([place([item])], network.device)
    states = network.encoder.run(network.encoder.embed(batch), batch)
    return network.head(network.pool(states, batch, len(item)).mean())


def tuned_plainly(state, job, rung):
    original = state.engine.network
    network = copy.deepcopy(original, {id(original.encoder.cutter): original.encoder.cutter})
    layers = torch.nn.ModuleList(network.encoder.layers[TUNED_LAYERS[rung]])
    weights = [
        m.weight.requires_grad_() for m in layers.modules() if isinstance(m, torch.nn.Linear)
    ]
    items = network.items([example.input for example in job.neighbours.values()])
    targets = state.view.columns.targets([e.target for e in job.neighbours.values()], items)
    optimiser = torch.optim.SGD(weights, lr=RATE)
    for _ in range(STEPS):
        optimiser.zero_grad()
        logits = torch.cat([forward(network, item) for item in items])
        F.cross_entropy(logits, targets.argmax(1)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
    return forward(network, job.query).detach()


@pytest.mark.parametrize("rung", TUNED_LAYERS)
def test_steps_on_a_batch_equal_steps_on_a_copy_for_each_input(case, rung):
    *_, state, jobs = case
    network = state.engine.network
    expected = torch.cat([tuned_plainly(state, job, rung) for job in jobs])
    untuned = torch.cat([forward(network, job.query) for job in jobs])
    assert (expected - untuned).abs().max() > 0.05

    tuner = Tuner(network)
    for _cache in ("cold", "warm"):
        found = tuner.logits(jobs, state.view.columns, rung, RATE, math.inf, 0.0)
        torch.testing.assert_close(torch.cat(found), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("method", ["top", "all", "paper", "full"])
def test_tuning_never_changes_the_base_weights(case, method):
    model, queries, state, _ = case
    before = copy.deepcopy(state.engine.network.state_dict())
    assert model.predict(queries[:1], method=method, k=4)[0].rung == method
    after = state.engine.network.state_dict()
    assert all(torch.equal(after[name], weights) for name, weights in before.items())
