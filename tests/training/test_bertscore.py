"""The similarity by which `paper` finds neighbours, against the `bert_score` package."""

import bert_score
import pytest

import nearfit

STORED = [
    "my card has not arrived",
    "The bus is red, and it's late!",
    "why was I charged twice for one unbelievably small purchase",
    "rain",
    "the card was charged in Zürich",
]
QUERIES = ["I am still waiting for the card", "bus"]
LAYER = 2  # five sixths of the way up an encoder of three


@pytest.fixture(scope="module")
def model(encoder):
    return nearfit.fit(STORED, [*"ababa"], encoder=encoder, frozen=True)


@pytest.mark.parametrize("idf", [False, True])
def test_the_similarity_is_bertscore_f(model, encoder, idf):
    scorer = bert_score.BERTScorer(encoder, LAYER, idf=idf, idf_sents=STORED, nthreads=0)
    for query, answer in zip(QUERIES, model.predict(QUERIES, method="full", idf=idf), strict=True):
        # One pair at a time, since in a batch the package lets padding match with a cosine of 0.
        expected = {text: scorer.score([query], [text])[2].item() for text in STORED}
        similarities = {item.text: item.similarity for item in answer.evidence}
        assert similarities == pytest.approx(expected, abs=1e-4)
        assert list(similarities) == sorted(expected, key=expected.get, reverse=True)
