import json
import threading

import pytest
import schemathesis

import nearfit
from nearfit.training import renewal
from tests import samples
from tests.server.kinds import KINDS, small_map

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("name", KINDS)
def test_a_correction_counts_for_the_next_request_until_it_is_removed(serve, name):
    server, kind = serve(name), KINDS[name]
    ((field, wanted),) = kind.correction.items()
    before = server.answer(kind.query)
    assert before == nearfit.load(server.path).predict([kind.query])[0].to_dict()

    number = server.add(**kind.fields, **kind.correction)
    found = server.answer(kind.query)[field]
    if name == "entities":
        found = [{key: entity[key] for key in ("start", "end", "label")} for entity in found]
    assert found == wanted != before[field]

    assert server.delete(f"/examples/{number}").json()["removed"] == number
    assert server.answer(kind.query)[field] == before[field]


@pytest.mark.parametrize("name", ["class", "multilabel", "entities", "pair", "score", "map"])
def test_the_documents_own_samples_get_replies_of_the_shape_that_it_gives(serve, name):
    server = serve(name)
    document = server.get("/openapi.json").json()
    schema = schemathesis.openapi.from_dict(document)
    for path, method in [("/predict", "POST"), ("/examples", "POST"), ("/examples", "GET"),
                         ("/suspects", "GET"), ("/info", "GET"), ("/changes", "GET")]:  # fmt: skip
        if path not in document["paths"]:
            continue
        body = None
        if asked := document["paths"][path][method.lower()].get("requestBody"):
            title = asked["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            fields = document["components"]["schemas"][title]["properties"]
            body = {key: own["examples"][0] for key, own in fields.items() if "examples" in own}
        reply = server.request(method, path, json=body)
        assert reply.status_code == 200, reply.text
        schema[path][method].validate_response(reply)


def test_a_map_answers_for_words_and_for_vectors(serve):
    server, (_, rows) = serve("map"), small_map()[0]
    known, unknown = server.answers(["s120", "no such word"], k=3)
    assert (known["label"], len(known["candidates"]), unknown["label"]) == ("t120", 3, None)
    assert server.answer(rows[120].tolist())["label"] == "t120"
    for inputs in (["s1", rows[0].tolist()], [[1, 2]], [["a"] * 12], [[[1] * 12]], [[{}] * 12]):
        assert server.post("/predict", json={"inputs": inputs}).status_code == 422


def test_examples_are_searched_and_paged_newest_first(server):
    def found(**asked):
        page = server.get("/examples", params=asked).json()
        return page["total"], [example["id"] for example in page["examples"]]

    assert found(limit=2, offset=1) == (60, [59, 58])
    assert found(search="BY THE SEA", label="rain") == (5, [28, 22, 16, 10, 4])
    assert found(search="%") == (0, [])


def test_a_known_key_updates_its_example(server):
    first = server.add(text="hail", label="rain", key="T-1", meta={"by": "desk"})
    assert server.add(text="hail", label="ice", key="T-1") == first
    assert (server.count(), server.answer("hail")["label"]) == (61, "ice")


def test_a_label_can_be_added_by_name(server):
    reply = server.post("/labels", json={"name": "snow", "description": "snow and frost"})
    assert reply.json()["labels"] == {"rain": 30, "sun": 30, "snow": 0}
    assert "snow" in server.answer("snowflakes")["scores"]


def test_a_wrong_label_is_suspected(server):
    number = server.add(text="rain is pouring all day", label="sun")
    first = server.get("/suspects").json()["suspects"][0]
    assert (first["id"], first["suggestion"]["label"]) == (number, "rain")


def test_a_bad_request_is_told_what_is_wrong_and_changes_nothing(server):
    good = {"text": "hail", "label": "rain"}
    for path, body, told in [
        ("/predict", "{", "not JSON"),
        ("/predict", b"\xff\xfe{", "JSON"),
        ("/predict", "[" * 100_000, "nested too deeply"),
        ("/predict", {}, "inputs is missing"),
        ("/predict", {"inputs": "rain"}, "inputs is"),
        ("/predict", {"inputs": ["rain", 3]}, "inputs[1] is 3"),
        ("/predict", {"inputs": ["x"] * 1001}, "at most 1000"),
        ("/predict", {"inputs": ["rain"], "budget": "soon"}, "like 50ms"),
        ("/predict", {"inputs": ["rain"], "budjet": "5ms"}, "budjet is no field"),
        ("/examples", {"examples": [good, {"text": "sleet"}]}, "examples[1].label is missing"),
        ("/examples", {"examples": [good, {"text": " ", "label": "rain"}]}, "empty"),
        ("/examples", {"examples": [good | {"text": "half \ud83d"}]}, ""),
        ("/labels", {"name": " "}, "not empty"),
    ]:
        content = json.dumps(body) if isinstance(body, dict) else body
        reply = server.post(path, content=content, headers=JSON)
        assert reply.status_code in (400, 422), (body, reply.text)
        assert told in reply.json()["detail"]
    assert server.delete("/examples/999").status_code == 404
    assert server.count() == 60


def test_metrics_count_requests_and_hold_no_text(server):
    server.answers(["secret rain", "secret sun"])
    server.get("/examples", params={"search": "secret"})
    server.get("/secret")
    assert server.metric('nearfit_requests_total{route="/predict",status="200"}') == 1
    assert (server.metric("nearfit_answers_total"), server.metric("nearfit_examples")) == (2, 60)
    assert "secret" not in server.get("/metrics").text


def test_the_global_fit_is_renewed_after_the_reply(serve, until, monkeypatch):
    server, (vectors, groups), go = serve("score"), samples.clusters(200, 5), threading.Event()
    run = renewal.refitted
    monkeypatch.setattr(renewal, "refitted", lambda *given: go.wait(60) and run(*given))
    rows = [
        {"vector": v, "value": g} for v, g in zip(vectors.tolist(), groups.tolist(), strict=True)
    ]
    assert server.post("/examples", json={"examples": rows}).status_code == 200
    assert server.answer(rows[2]["vector"])["value"] == 2
    assert not list(server.path.glob("data-*/renewal-*"))
    go.set()
    until(lambda: server.service.handle.record().renewals)
    assert server.answer((vectors[2] + 0.01).tolist())["value"] == 2
