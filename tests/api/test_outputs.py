"""Several outputs in one model."""

import random

import pytest

import nearfit
from nearfit.core.errors import InputError
from nearfit.report.writing import write_report
from tests import samples
from tests.model.test_fields import embed, tickets

TARGETS = ["topic", "tags:multilabel", "size:score"]


def rows(count, seed=0):
    """The tags and the size depend on the plan, and every fourth row lacks them."""
    for number, (record, topic) in enumerate(tickets(count, seed)):
        paid = record["plan"] == "paid"
        more = {"tags": [topic, *["vip"] * paid], "size": 3 if paid else 1} if number % 4 else {}
        yield {"body": record["body"], "plan": record["plan"], "topic": topic} | more


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("outputs") / "model"
    nearfit.fit([*rows(64)], fields=["body", "plan"], targets=TARGETS, encoder=embed).save(path)
    return path


@pytest.fixture
def model(path, copy_of):
    return nearfit.load(copy_of(path), encoder=embed)


def said(model, record, **options):
    return dict(model.predict([record], **options)[0].target)


NEW = {"body": "wet storm umbrella today", "plan": "paid"}
RIGHT = {"topic": "rain", "tags": ("rain", "vip"), "size": 3.0}


def test_each_output_has_its_own_answer_and_evidence(model):
    (answer,) = model.predict([NEW], evidence=64)
    assert dict(answer.target) == RIGHT
    assert answer.targets["topic"].score > 0.8
    lacking = {e["id"] for e in model.examples() if "tags" not in e["targets"]}
    assert lacking & {item.id for item in answer.targets["topic"].evidence}
    assert not lacking & {item.id for item in answer.targets["tags"].evidence}
    assert answer.to_dict()["targets"]["tags"]["evidence"][0]["fields"].keys() == {"body", "plan"}


def test_an_output_answers_as_a_model_of_it_alone_does(model):
    alone = nearfit.fit([*rows(64)], fields=["body", "plan"], label="topic", encoder=embed)
    asked = [{"body": row["body"], "plan": row["plan"]} for row in rows(20, seed=1)]
    for ours, theirs in zip(model.predict(asked), alone.predict(asked), strict=True):
        assert ours.targets["topic"].scores == pytest.approx(theirs.scores, abs=1e-4)


def test_an_input_is_encoded_once(path, copy_of):
    seen = []
    model = nearfit.load(copy_of(path), encoder=lambda texts: seen.extend(texts) or embed(texts))
    model.predict([NEW])
    model.add([NEW | {"topic": "sun", "size": 2}])
    assert seen.count(NEW["body"]) == 2
    model.refit()
    assert seen.count([*rows(64)][1]["body"]) == 1


def test_each_output_has_its_own_error_rate_and_labels(model):
    vague = {"body": "please look now", "plan": "paid"}
    assert said(model, vague, max_error={"topic": 0.005}).keys() == {"tags", "size"}
    assert said(model, vague, max_error=0.005).keys() == {"size"}
    assert said(model, NEW, labels=["topic=sun"]) == RIGHT | {"topic": "sun"}
    with pytest.raises(InputError, match="no such output"):
        model.predict([NEW], max_error={"topics": 0.1})
    with pytest.raises(InputError, match="no label 'sun'"):
        model.predict([NEW], labels=["sun"])


@pytest.mark.parametrize("key", [{}, {"id": "T-1"}])
def test_a_correction_of_one_output_keeps_the_others(model, key):
    reading = {"id": "id"} if key else {}
    odd = {"topic": "sun", "tags": ("odd",), "size": 2.0}
    model.add([NEW | odd | key], **reading)
    model.add([NEW | {"topic": "hail"} | key], **reading)
    assert said(model, NEW) == odd | {"topic": "hail"}
    model.refit()
    assert said(model, NEW) == odd | {"topic": "hail"}
    model.undo(2)
    assert said(model, NEW) == odd


def test_an_empty_cell_takes_no_labels_away(model, tmp_path):
    model.add([NEW | {"tags": ["odd"]}])
    lines = ["body,plan,topic,tags", f"{NEW['body']},paid,sun,", "hot beach,free,sun,sun"]
    (file := tmp_path / "more.csv").write_text("\n".join([*lines, "dry now,free,sun,"]))
    model.add(file)
    assert said(model, NEW)["tags"] == ("odd",)
    assert said(model, {"body": "dry now", "plan": "free"})["tags"] == ()


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_answer_for_each_output_wins(seed, tmp_path):
    """A list of the adds that stand is the oracle."""
    draw, (vectors, _) = random.Random(seed), samples.clusters(2)
    first = [{"a": "x", "b": "y"}] * len(vectors)
    nearfit.fit(vectors, first, targets=["a", "b"]).save(tmp_path / "model")
    model, standing = nearfit.load(tmp_path / "model"), [(0, [*enumerate(first)])]
    for _ in range(12):
        if len(standing) > 1 and draw.random() < 0.3:
            model.undo(standing.pop()[0])
        else:
            batch = [
                (place, {output: draw.choice("xyz")})
                for place, output in draw.sample([(n, o) for n in (0, 1) for o in "ab"], 3)
            ]
            added = model.add(vectors[[n for n, _ in batch]], [target for _, target in batch])
            standing += [(added.change, batch)] if added.change else []
        expected = [{} for _ in vectors]
        for place, target in (entry for _, batch in standing for entry in batch):
            expected[place] |= target
        for theirs in (model, nearfit.load(tmp_path / "model")):
            answers = theirs.predict(vectors, evidence=99)
            assert [dict(answer.target) for answer in answers] == expected
            assert {len(part.evidence) for part in answers[0].targets.values()} == {len(vectors)}


def test_a_label_belongs_to_its_output(model):
    model.rename_label("topic=rain", "wet")
    assert said(model, NEW) == RIGHT | {"topic": "wet"}
    model.remove_label("topic=wet")
    assert said(model, NEW) == RIGHT | {"topic": "sun"}
    again = nearfit.load(model._handle.folder.path, encoder=embed)
    ours, theirs = (m.predict([NEW])[0].targets["topic"] for m in (model, again))
    assert [item.id for item in ours.evidence] == [item.id for item in theirs.evidence]
    assert {item.label for item in ours.evidence} == {"sun"}
    assert len(ours.evidence) == 5
    model.remove_label("topic=sun")
    assert model.predict([NEW])[0].targets["topic"].no_answer == "no labels"
    for _ in range(3):
        model.undo()
    assert said(model, NEW) == RIGHT
    with pytest.raises(InputError, match="cannot become"):
        model.merge_label("topic=rain", "tags=sun")
    with pytest.raises(InputError, match="OUTPUT=LABEL"):
        model.add_label("snow")


def test_erasure_reaches_a_field_and_every_output(model):
    secret = "rain for Mrs Quibble"
    model.add([NEW | {"body": secret, "topic": "Quibbles"}, NEW | {"body": secret, "size": 2}])
    model.tune()
    assert len(model.remove(text=secret)["erased"]) == 2
    files = (file for file in model._handle.folder.path.rglob("*") if file.is_file())
    assert not [file for file in files if b"Quibble" in file.read_bytes()]
    with pytest.raises(InputError, match="No example has the text"):
        model.remove(text="paid")


def test_it_renews_and_watches_each_output(model):
    model.add([*rows(40, seed=2)], random=True)
    outputs = model.info()["targets"]
    assert model._handle.record().renewals
    assert [outputs[x]["live"]["random_sample"]["answers"] for x in outputs] == [40, 30, 30]
    assert (
        outputs["size"]["settings"]["fields"]["plan"]
        > outputs["topic"]["settings"]["fields"]["plan"]
    )
    assert said(model, NEW) == RIGHT


def test_each_output_is_scored_on_the_rows_that_give_it(model):
    test = [*rows(20, seed=3)]
    test[1]["topic"] = {"rain": "sun", "sun": "rain"}[test[1]["topic"]]
    result = model.evaluate(test, fail_under={"size": 0.9})
    assert [part["inputs"] for part in result["targets"].values()] == [20, 15, 15]
    assert result["targets"]["topic"]["methods"]["single"]["score"] == 0.95
    assert result["passed"]
    assert not model.evaluate(test, fail_under=0.99)["passed"]
    assert result.to_pandas()["size"].isna().tolist() == ["size" not in row for row in test]
    with pytest.raises(InputError, match="No test example gives 'tags'"):
        model.evaluate(test[::4], fail_under=0.5)


def test_check_names_the_output_in_doubt(model):
    (number,) = model.add([NEW | {"topic": "sun", "tags": ["rain", "vip"], "size": 3}])
    (suspect,) = (s for s in model.check() if s.example.id == number)
    assert (suspect.output, suspect.suggestion.label) == ("topic", "rain")
    model.relabel([suspect])
    assert [*model.examples()][-1]["targets"] == RIGHT | {"tags": ["rain", "vip"]}


def test_a_preview_names_the_output_that_a_row_contradicts(model):
    preview = model.add([NEW | {"size": 3}, NEW | {"topic": "sun"}], dry_run=True)
    assert [(row["row"], row["output"]) for row in preview["contradictions"]] == [(2, "topic")]


def test_next_passes_over_an_input_only_if_it_has_every_output(model):
    partly, wholly = ({"body": row["body"], "plan": row["plan"]} for row in [*rows(64)][:2])
    (pick,) = model.next([wholly, partly])
    assert (pick.row, pick.guess.targets.keys()) == (1, RIGHT.keys())


def test_customers_stay_apart():
    data = [row | {"shop": "ab"[n % 2]} for n, row in enumerate(rows(24))]
    data.append(NEW | {"topic": "private", "shop": "a"})
    model = nearfit.fit(
        data, fields=["body", "plan"], targets=TARGETS, tenant="shop", encoder=embed
    )
    assert said(model, NEW, where={"shop": "a"})["topic"] == "private"
    shown = model.predict([NEW], where={"shop": "b"}, evidence=99)[0].to_dict()
    assert "private" not in str([shown, model.info(where={"shop": "b"})])
    assert "'shop': 'a'" not in str(shown)


def test_it_starts_from_names():
    names = ["topic=rain", "topic=sun", "when=today", "when=again"]
    fields = ["body", "plan:category"]
    model = nearfit.fit(names=names, fields=fields, targets=["topic", "when"], encoder=embed)
    assert said(model, {"body": "sun again", "plan": "free"}) == {"topic": "sun", "when": "again"}


def test_a_report_has_a_part_for_each_output(tmp_path):
    data = [{"plan": row.pop("plan"), "n": len(row.pop("body")), **row} for row in rows(12)]
    model = nearfit.fit(data, fields=["plan", "n:number"], targets=["topic", "size:score"])
    model.save(tmp_path / "model")
    model.export(tmp_path / "test.csv")
    write_report(tmp_path / "model", tmp_path / "test.csv", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index("<bdi>topic</bdi>") < page.index("Accuracy") < page.index("<bdi>size</bdi>")
    assert page.count('-calibration">') == 2
