import numpy as np
import pytest

import nearfit
from tests import samples

VECTORS, GROUPS = samples.clusters()
A, B = {"shop": "a"}, {"shop": "b"}


def rows(**more):
    return [
        {"vector": vector, "label": "xyz"[group], "shop": "ab"[number % 2]} | more
        for number, (vector, group) in enumerate(zip(VECTORS, GROUPS, strict=True))
    ]


@pytest.fixture
def model():
    return nearfit.fit(rows(), tenant="shop")


def test_keys_and_identical_inputs_are_each_customers_own(model):
    row = {"vector": VECTORS[0] + 9, "key": "1"}
    (first,) = model.add([row | {"label": "x"}], where=A)
    (second,) = model.add([row | {"label": "y", "shop": "b"}])
    assert [model.predict([row["vector"]], where=shop)[0].label for shop in (A, B)] == ["x", "y"]
    assert not [suspect for suspect in model.check() if suspect.reason == "contradiction"]
    with pytest.raises(nearfit.InputError, match="--where shop="):
        model.remove(keys="1")
    with pytest.raises(nearfit.InputError, match="No example has the id"):
        model.remove(second, where=A)
    model.remove(keys="1", where=A)
    assert {first, second} & {example["id"] for example in model.examples()} == {second}


def test_a_label_is_shared_once_two_customers_use_it(model):
    def labels():
        return {*model.predict(VECTORS[:1] + 1, where={"shop": "new"})[0].scores}

    model.add([VECTORS[0] + 9], ["rare"], where=A)
    model.refit()
    assert labels() == {*"xyz"}
    assert model.add([VECTORS[1] + 9], ["rare"], where=B).new_labels == {"rare": []}
    assert labels() == {*"xyz", "rare"}


def test_each_test_row_and_each_stored_one_is_judged_as_its_customer(model):
    swapped = [
        row | {"label": {"x": "y", "y": "x"}.get(row["label"], "z"), "shop": "c"} for row in rows()
    ]
    model.add(swapped)
    assert model.evaluate(rows() + swapped)["methods"]["single"]["score"] == 1
    assert not model.check()
    (wrong,) = model.add([VECTORS[0] + 0.01], ["z"], where=B)
    suspect, *_ = model.check()
    assert suspect.example.id == wrong
    assert {item.example.meta["shop"] for item in suspect.suggestion.evidence} == {"b"}
    assert not model.check(where=A)
    preview = model.add([*rows()[:1], rows()[1] | {"label": "z"}], dry_run=True)
    assert [row["row"] for row in preview["contradictions"]] == [2]
    with pytest.raises(nearfit.InputError, match="--where shop="):
        model.next(VECTORS + 1)


def test_an_export_keeps_the_customers_apart(model, tmp_path):
    model.export(tmp_path / "all.csv")
    model.export(tmp_path / "a.jsonl", where=A)
    assert nearfit.fit(tmp_path / "all.csv").info()["tenants"] == {"a": 30, "b": 30}
    assert nearfit.fit(tmp_path / "a.jsonl").info()["tenants"] == {"a": 30}


def test_a_refit_gives_a_model_customers_even_where_it_is_open(tmp_path):
    nearfit.fit(rows(), meta="shop").save(tmp_path / "model")
    model, opened = nearfit.load(tmp_path / "model"), nearfit.load(tmp_path / "model")
    same = {"vector": VECTORS[0] + 9}
    model.add([same | {"label": "x", "key": "1"} | A])
    model.add([{"vector": VECTORS[1] + 9, "label": "x", "key": "1"} | B])  # It overwrites a's.
    model.add([same | {"label": "y"} | A, same | {"label": "z"} | B])
    before = list(model.examples())
    opened.predict(VECTORS[:1])
    with pytest.raises(nearfit.InputError, match="63 of the examples name no customer"):
        model.refit(tenant="Shops")
    with pytest.raises(nearfit.InputError, match="Leave out --encoder"):
        model.refit(tenant="shop", encoder="none")
    assert "tenants" not in model.info()
    model.refit(tenant="shop")
    assert list(opened.examples()) == before
    with pytest.raises(nearfit.InputError, match="keeps its customers apart"):
        opened.predict(VECTORS[:1])
    assert [opened.predict([same["vector"]], where=shop)[0].label for shop in (A, B)] == ["y", "z"]
    assert opened.log(where=B) == opened.log(key="1", where=B) == []
    with pytest.raises(nearfit.InputError, match="before the model had customers"):
        opened.undo(2)
    assert opened.add([{"vector": np.ones_like(VECTORS[0]), "label": "x", "key": "1"} | B]).updated
    (overwritten,) = opened.remove(keys="1", where=A)["erased"]
    assert overwritten not in {example["id"] for example in before}
    assert len(list(opened.examples())) == len(before)


def test_a_label_that_only_the_base_knows_stays_private(encoder, tmp_path):
    shops = [{"text": "drizzle", "label": "rain", "key": "1", "shop": shop} for shop in "ab"]
    model = nearfit.fit(
        [shops[0] | {"label": "secret"}, shops[1]], tenant="shop", encoder=encoder, frozen=True
    )
    model.add(shops[:1])
    model.export(tmp_path / "all.jsonl")
    assert "secret" not in (tmp_path / "all.jsonl").read_text()
    model.add_label("unused")
    model.merge_label("unused", "secret")
    assert [*model.info(where=B)["labels"]] == ["rain"]


@pytest.mark.parametrize("tenant", [None, "shop"])
def test_in_a_dated_model_the_newest_answers_before_and_after_an_export(tenant, tmp_path):
    def add(number, label, time):
        return model.add([{"vector": VECTORS[number] + 9, "label": label, "time": time} | A]).change

    def answers(model):
        return [a.label for a in model.predict(VECTORS[:3] + 9, where=A if tenant else None)]

    model = nearfit.fit(rows(time="2020-01-01"), time="time", tenant=tenant, meta="shop")
    assert all(add(0, label, "2024-03-01") for label in "xyx")
    for label, time in (("x", "2025-01-01"), ("y", "2021-01-01")):
        add(1, label, time)
    model.add([{"vector": VECTORS[2] + 9, "label": "x", "time": "2024-03-01"} | A] * 2)
    add(2, "z", "2024-03-01")
    assert answers(model) == [*"xxz"]
    for _ in range(2):
        model.export(tmp_path / "all.jsonl")
        model = nearfit.fit(tmp_path / "all.jsonl")
        assert answers(model) == [*"xxz"]
