"""What holds for every kind of input and output."""

import json
import shutil

import numpy as np
import pytest

import nearfit


def plain(answer):
    fields = answer.to_dict()
    if "entities" in fields:
        return [{key: e[key] for key in ("start", "end", "label")} for e in fields["entities"]]
    return next(fields[key] for key in ("label", "labels", "value") if key in fields)


def test_new_inputs_get_the_right_answers(saved, model):
    assert [plain(answer) for answer in model.predict(saved.queries)] == saved.expected


@pytest.mark.parametrize("method", ["base", "vote", "local", "top", "all"])
def test_every_rung_can_be_chosen(saved, model, method):
    answers = model.predict(saved.queries, method=method)
    reached = method if saved.text or method not in ("top", "all") else "local"
    assert [answer.rung for answer in answers] == [reached] * 2
    json.dumps([answer.to_dict() for answer in answers], allow_nan=False)


def test_evidence_is_stored_examples_with_the_most_similar_first(saved, model):
    stored = {example["id"]: example for example in model.examples()}
    for answer in model.predict(saved.queries):
        similarities = [item.similarity for item in answer.evidence]
        assert len(similarities) == 5
        assert similarities == sorted(similarities, reverse=True)
        assert all(item.text == stored[item.id].get("text") for item in answer.evidence)


@pytest.mark.parametrize("method", ["single", "fast"])
def test_a_correction_counts_at_once_for_a_paraphrase(saved, model, method):
    asked = [saved.paraphrase(1)]
    if method == "fast" and saved.task not in ("class", "multilabel"):
        with pytest.raises(nearfit.InputError, match="for classes and label sets"):
            model.predict(asked, method=method)
        return
    assert plain(model.predict(asked, method=method)[0]) == saved.expected[0]
    # A word, a vector or a shape has many stored near twins, which one correction cannot outweigh.
    twins = not saved.text or saved.task == "entities"
    inputs = [saved.queries[0], *map(saved.paraphrase, range(2, 10 if twins else 0))]
    ids = model.add(inputs, [saved.wrong] * len(inputs))
    (answer,) = model.predict(asked, method=method)
    assert answer.rung in ("local", "words")
    assert plain(answer) == saved.wrong
    assert answer.evidence[0].id in ids


def test_the_very_same_input_gets_its_newest_example(saved, model):
    for target in (saved.wrong, saved.expected[0], saved.wrong):
        (number,) = model.add(saved.queries[:1], [target])
        (answer,) = model.predict(saved.queries[:1])
        assert plain(answer) == target
        assert answer.evidence[0].id == number


def test_adding_never_changes_the_base(saved, model, figures):
    before = figures(model.predict(saved.queries, method="base"))
    model.add(saved.queries[:1], [saved.wrong])
    np.testing.assert_array_equal(figures(model.predict(saved.queries, method="base")), before)


def test_removing_undoes_adding(saved, model, figures):
    before = model.predict(saved.queries)
    ids = model.add(saved.queries[:1], [saved.wrong])
    assert plain(model.predict(saved.queries)[0]) != plain(before[0])
    model.remove(ids)
    after = model.predict(saved.queries)
    np.testing.assert_allclose(figures(after), figures(before), atol=1e-6)
    assert [e.id for e in after[0].evidence] == [e.id for e in before[0].evidence]


@pytest.mark.parametrize("method", ["single", "top"])
def test_an_answer_depends_on_neither_the_batch_nor_the_order(saved, model, figures, method):
    together = model.predict([*saved.queries, *saved.inputs[:3]], method=method)[:2]
    alone = [model.predict([query], method=method)[0] for query in saved.queries[::-1]][::-1]
    np.testing.assert_allclose(figures(alone), figures(together), atol=1e-4)


def test_a_moved_model_with_no_cache_gives_the_same_answers(saved, copy_of, figures):
    path = copy_of(saved.path)
    before = figures(nearfit.load(path).predict(saved.queries))
    moved = path.rename(path.with_name("elsewhere"))
    shutil.rmtree(next(moved.glob("data-*/cache")))
    after = figures(nearfit.load(moved).predict(saved.queries))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_a_spent_budget_stops_at_the_base_and_says_so(saved, model):
    (answer,) = model.predict(saved.queries[:1], budget="0ms")
    assert (answer.rung, answer.stopped_early) == ("base", True)
    assert not model.predict(saved.queries[:1], budget="60s")[0].stopped_early


def test_a_batch_with_one_bad_example_changes_nothing(saved, model):
    before = model.info()
    with pytest.raises(nearfit.InputError, match="item 2"):
        model.add([saved.queries[0], None], [saved.wrong] * 2)
    with pytest.raises(nearfit.InputError, match="9999"):
        model.remove([1, 9999])
    assert model.info() == before


def test_export_then_fit_gives_the_same_examples(saved, model, encoder, tmp_path):
    model.export(tmp_path / "examples.jsonl")
    options = {"encoder": encoder} if saved.text else {}
    again = nearfit.fit(tmp_path / "examples.jsonl", frozen=True, **options)
    assert list(again.examples()) == list(model.examples())
    assert again.predict(saved.inputs[:1])[0].rung == "memory"


def test_evaluation_counts_what_was_fixed_and_broken(saved, model):
    model.add(saved.queries[:1], [saved.wrong])
    right = plain(model.predict(saved.queries[:1], method="base")[0]) == saved.expected[0]
    single = model.evaluate(saved.queries[:1], saved.expected[:1])["methods"]["single"]
    lost = len(saved.expected[0]) if saved.task == "entities" else 1
    assert (single["fixed"], single["broken"]) == (0, right * lost)


def test_check_finds_an_example_that_a_newer_one_contradicts(saved, model):
    (old,) = model.add(saved.queries[:1], [saved.wrong])
    model.add(saved.queries[:1], saved.expected[:1])
    first = model.check()[0]
    assert (first.example.id, first.reason) == (old, "contradiction")


def test_check_finds_a_wrong_label_by_its_neighbours(saved, model):
    (number,) = model.add(saved.queries[:1], [saved.wrong])
    suspects = {suspect.example.id: suspect for suspect in model.check(limit=3)}
    assert plain(suspects[number].suggestion) == saved.expected[0]
    json.dumps(suspects[number].to_dict(), allow_nan=False)


def test_one_example_is_enough_to_fit(saved, encoder):
    options = {"encoder": encoder} if saved.text else {}
    model = nearfit.fit(saved.inputs[1:2], saved.targets[1:2], task=saved.task, **options)
    assert plain(model.predict(saved.inputs[1:2])[0]) == saved.targets[1]
    json.dumps(model.predict(saved.queries)[0].to_dict(), allow_nan=False)
    assert model.check() == []


def test_an_empty_memory_leaves_a_fine_tuned_base_and_no_label_of_a_frozen_one(saved, model):
    model.remove(example["id"] for example in model.examples())
    if not saved.text and saved.task != "score":
        with pytest.raises(nearfit.InputError, match="no labels to answer with"):
            model.predict(saved.queries[:1])
        return
    for method in ("single", "vote", "top"):
        (answer,) = model.predict(saved.queries[:1], method=method)
        assert (answer.adapted, answer.evidence) == (False, ())
