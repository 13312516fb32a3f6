"""The published tagger, as a choice of head."""

import itertools

import numpy as np
import pytest
import torch

import nearfit
from nearfit.model.tagger.crf import Crf
from tests import samples

TAGS, LENGTHS = 3, (4, 1, 3)
ASKED = ["Maria left Rome", "Peter flew to Oslo today"]


@pytest.fixture
def chain():
    """A random CRF, padded scores, and for each sentence the score of every path."""
    torch.manual_seed(0)
    crf = Crf(TAGS).requires_grad_(False)
    for weights in crf.parameters():
        weights.normal_()
    scores = torch.randn(len(LENGTHS), max(LENGTHS), TAGS)
    paths = [
        {
            path: crf.first[path[0]]
            + sum(sentence[word, tag] for word, tag in enumerate(path))
            + sum(crf.moves[move] for move in itertools.pairwise(path))
            + crf.last[path[-1]]
            for path in itertools.product(range(TAGS), repeat=length)
        }
        for sentence, length in zip(scores, LENGTHS, strict=True)
    ]
    return crf, scores, torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None], paths


def test_the_likelihood_is_a_paths_share_of_all_paths(chain):
    crf, scores, real, paths = chain
    tags = torch.randint(TAGS, real.shape)
    expected = [
        torch.stack(list(sentence.values())).logsumexp(0) - sentence[tuple(gold[:length].tolist())]
        for sentence, gold, length in zip(paths, tags, LENGTHS, strict=True)
    ]
    torch.testing.assert_close(crf.losses(scores, real, tags), torch.stack(expected))


def test_each_tag_scores_as_the_best_path_through_it(chain):
    crf, scores, real, paths = chain
    expected = [
        [max(score for path, score in sentence.items() if path[word] == tag) for tag in range(TAGS)]
        for sentence, length in zip(paths, LENGTHS, strict=True)
        for word in range(length)
    ]
    torch.testing.assert_close(crf.best_scores(scores, real)[real], torch.tensor(expected))


@pytest.fixture(scope="module")
def tagger(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("tagger") / "model"
    nearfit.fit(*samples.trips(), encoder=encoder, head="bilstm-crf", epochs=12).save(path)
    return nearfit.load(path)


@pytest.mark.parametrize("method", ["base", "full", "paper", "single"])
def test_it_tags_by_every_method(tagger, method):
    answer = tagger.predict(ASKED, method=method)[0]
    assert [(e.text, e.label) for e in answer.entities] == [("Maria", "PER"), ("Rome", "LOC")]


def test_the_papers_loop_tunes_it_and_drops_the_tuning(tagger):
    before, tuned, after = (tagger.predict(ASKED, method=m)[0] for m in ("base", "paper", "base"))
    assert tuned.score != before.score == after.score


def test_a_batch_changes_no_answer(tagger, figures):
    mixed = tagger.predict([ASKED[0], "\u200b", "so " * 100 + "Oslo", ASKED[1]], method="base")
    alone = [tagger.predict(text, method="base")[0] for text in ASKED]
    np.testing.assert_allclose(figures(mixed[::3]), figures(alone), atol=1e-4)


def test_it_is_refused_for_classes(encoder):
    with pytest.raises(nearfit.InputError, match="tags entities"):
        nearfit.fit(*samples.weather(), encoder=encoder, head="bilstm-crf")
