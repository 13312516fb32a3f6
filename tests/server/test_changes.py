"""Edits, undo and retries over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import nearfit
from tests.server.kinds import KINDS

HAIL = {"text": "hail", "label": "rain"}


def test_an_edit_keeps_the_id_and_a_late_one_is_refused(server):
    seen = server.get("/examples/3").json()
    first = server.patch(
        "/examples/3", json={"label": "sun", "version": seen["version"], "by": "A"}
    )
    late = server.patch("/examples/3", json={"label": "ice", "version": seen["version"]})
    assert (first.json()["ids"], late.status_code) == ([3], 409)
    assert "change 1 (edit by A" in late.json()["detail"]

    server.patch("/examples/3", json={"text": "drizzle", "version": first.json()["version"]})
    refused = server.post("/changes/1/undo")
    assert (refused.status_code, "change 2" in refused.json()["detail"]) == (409, True)
    assert server.get("/examples/3").json() == {
        "id": 3, "text": "drizzle", "label": "sun", "version": 2,
    }  # fmt: skip
    assert [server.post(f"/changes/{n}/undo").status_code for n in (2, 1, 9)] == [200, 200, 404]
    assert server.get("/examples/3").json() == seen


def test_a_request_that_is_sent_again_is_applied_once(server, until):
    requests = [
        ("POST", "/examples", {"examples": [HAIL]}),
        ("PATCH", "/examples/61", {"label": "sun", "version": 1}),
        ("POST", "/changes/2/undo", None),
        ("POST", "/labels", {"name": "fog"}),
        ("DELETE", "/examples/61", None),
        ("POST", "/refit", None),
    ]

    def send(number):
        method, path, body = requests[number]
        reply = server.request(method, path, json=body, headers={"Idempotency-Key": f"k{number}"})
        assert reply.is_success, reply.text
        return reply.json()

    for number in range(len(requests)):
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(send, [number] * 3)
        assert others == [first] * 2
    until(lambda: server.get("/info").json()["refit"]["state"] == "done")
    assert send(0)["ids"] == [61]  # It does not bring the erased example back.
    assert (server.count(), len(server.get("/changes").json()["changes"])) == (60, 6)
    other = {"json": {"name": "mist"}, "headers": {"Idempotency-Key": "k0"}}
    assert server.post("/labels", **other).status_code == 422


def test_two_tabs_store_one_example(server):
    def save(label):
        return server.post("/page/corrections", json={"fields": HAIL | {"label": label}})

    assert save("rain").json()["ids"] == save("rain").json()["ids"] == [61]
    assert (save("sun").status_code, save("made up").status_code, server.count()) == (409, 409, 61)


def test_the_caller_is_told_of_a_new_label(server):
    reply = server.post("/examples", json={"examples": [HAIL | {"label": "Rain"}]}).json()
    assert reply["new_labels"] == {"Rain": ["rain"]}
    assert "Did you mean 'rain'?" in reply["warnings"][0]


def test_the_base_forgets_an_example_that_was_edited_and_then_erased(server, until):
    server.patch("/examples/3", json={"label": "sun", "version": 0})
    assert server.get("/info").json()["removed_but_in_base"] == 1
    assert not server.delete("/examples/3").json()["still_in_base"]
    until(lambda: not server.get("/info").json()["removed_but_in_base"])
    assert not server.delete(f"/examples/{server.add(**HAIL)}").json()["still_in_base"]


def test_undoing_an_edit_of_the_older_copy_brings_the_answer_back(server):
    older, _ = server.add(**HAIL), server.add(text="hail", label="sun")
    server.patch(f"/examples/{older}", json={"label": "ice", "version": 1})
    assert server.answer("hail")["label"] == "ice"
    server.post("/changes/3/undo")
    assert server.answer("hail")["label"] == "sun"
    server.post("/changes/2/undo")
    assert server.answer("hail")["label"] == "rain"


def test_an_image_keeps_its_name_through_an_edit(serve):
    server = serve("image")
    number = server.add(**KINDS["image"].fields, name="disc.png", label="disc")
    server.patch(f"/examples/{number}", json={"label": "square", "version": 1})
    assert [(e["image"], e["label"]) for e in server.stored()] == [("disc.png", "square")]


def test_a_dry_run_stores_nothing(server):
    wrong = {"text": "rain is pouring all day", "label": "sun"}
    found = server.post("/examples", json={"examples": [wrong], "dry_run": True}).json()
    assert (found["added"], found["contradictions"][0]["said"]) == (1, "rain")
    assert (server.count(), nearfit.load(server.path).log()) == (60, [])


def test_where_and_labels_are_fields_of_a_request(server):
    number = server.add(text="rain is pouring", label="ice", meta={"team": 7})
    found = server.answer("rain is falling", where={"team": 7})
    assert [item["id"] for item in found["evidence"]] == [number]
    assert list(server.answer("rain is falling", labels=["sun"])["scores"]) == ["sun"]
    for wrong in ({"where": {"team": {}}}, {"where": {"taem": 7}}, {"labels": ["snu"]}):
        assert server.post("/predict", json={"inputs": ["a"], **wrong}).status_code == 422
