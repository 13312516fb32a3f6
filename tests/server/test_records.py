"""A model that takes records and gives several outputs, over HTTP and on the page."""

import json

import pytest
import schemathesis
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver import Keys

import nearfit
from tests.server.kinds import MARKUP

TICKET = {"body": "heavy rain is falling outside", "plan": "paid", "amount": 12.5}
FULL, READ = "f" * 16, "r" * 16


@pytest.fixture
def server(serve):
    return serve("tickets")


def targets(server):
    return [example["targets"] for example in server.stored()]


def suspects(server):
    return [(own["id"], own["output"]) for own in server.get("/suspects").json()["suspects"]]


def test_one_output_is_corrected_and_the_others_answer_as_before(server):
    before = server.answer(TICKET)
    assert before == nearfit.load(server.path).predict([TICKET])[0].to_dict()
    assert server.answer({"fields": TICKET}) == before

    number = server.add(fields=TICKET, targets={"sky": "snow"})
    after = server.answer(TICKET)["targets"]
    assert (after["sky"]["label"], after["sky"]["evidence"][0]["fields"]) == ("snow", TICKET)
    assert after["tags"] == before["targets"]["tags"]

    edit = {"fields": {"plan": None, "amount": 3}, "targets": {"hours": 2}, "version": 1}
    assert server.patch(f"/examples/{number}", json=edit).status_code == 200
    (example,) = server.get("/examples?search=falling&label=sky%3Dsnow").json()["examples"]
    assert example["fields"] == {"body": TICKET["body"], "amount": 3}
    assert example["targets"] == {"sky": "snow", "hours": 2}


def test_each_output_has_its_error_rate_and_its_figures(server):
    odd = {"body": "my quarterly tax return"}
    strict = server.answer(odd, max_error={"sky": 0.001})["targets"]
    assert [own.get("no_answer") for own in strict.values()] == ["unsure", None, None]
    rows = [{"fields": TICKET, "targets": {"sky": "rain", "tags": ["new"]}}]
    server.post("/examples", json={"examples": rows, "random": True})
    figures = {
        (sample.name, sample.labels["output"]): sample.value
        for family in text_string_to_metric_families(server.get("/metrics").text)
        for sample in family.samples
        if sample.labels.get("bound", "estimate") == "estimate" and "output" in sample.labels
    }
    outputs = "sky", "tags", "hours"
    assert [figures.get(("nearfit_live_accuracy_ratio", name)) for name in outputs] == [1, 0, None]
    assert [figures["nearfit_alone_ratio", name] for name in outputs] == [0, 1, 1]


def test_a_bad_record_or_output_is_named_and_changes_nothing(server):
    good = {"fields": TICKET, "targets": {"sky": "sun"}}
    for method, path, body, told in [
        ("POST", "/predict", {"inputs": ["rain"]}, "inputs[0]"),
        ("POST", "/predict", {"inputs": [TICKET | {"title": "x"}]}, "no field 'title'"),
        ("POST", "/predict", {"inputs": [{"amount": "much"}]}, "'amount' holds numbers"),
        ("POST", "/predict", {"inputs": [TICKET], "max_error": {"sea": 0.1}}, "no such output"),
        ("POST", "/predict", {"inputs": [TICKET], "max_error": {"sky": "low"}}, "such as 0.02"),
        ("POST", "/examples", {"examples": [good, good | {"fields": {}}]}, "empty"),
        ("POST", "/examples", {"examples": [good, good | {"targets": {}}]}, "item 2"),
        ("POST", "/examples", {"examples": [good | {"targets": {"sea": "calm"}}]}, "'sea'"),
        ("POST", "/examples", {"examples": [good | {"fields": TICKET | {"a": 1}}]}, "no field 'a'"),
        ("PATCH", "/examples/2", {"targets": {"sky": "sun", "hours": None}, "version": 0}, "hours"),
        ("POST", "/labels", {"name": "fog"}, "="),
        ("GET", "/page/likely/1?output=sea", None, "no output 'sea'"),
    ]:
        reply = server.request(method, path, json=body)
        assert (reply.status_code, told in reply.text) == (422, True), (body, reply.text)
    assert server.get("/changes").json()["changes"] == []


def test_replies_fit_a_document_that_names_nothing_and_a_reader_sees_no_record(serve):
    server = serve("tickets", (FULL, READ))
    document = server.get("/openapi.json")
    assert not any(f'"{name}"' in document.text for name in ("plan", "amount", "sky", "hours"))
    schema = schemathesis.openapi.from_dict(document.json())
    server.headers["Authorization"] = f"Bearer {FULL}"
    wrong = {"fields": TICKET, "targets": {"sky": "sun", "tags": ["coast"], "hours": 1}}
    asked = {"inputs": [TICKET, {"body": "sunshine"}, {}], "max_error": 0.001}
    for method, path, body in [
        ("POST", "/examples", {"examples": [wrong], "dry_run": True}),
        ("POST", "/examples", {"examples": [wrong]}),
        ("POST", "/predict", asked),
        *(("GET", path, None) for path in ("/examples", "/suspects", "/info", "/changes")),
    ]:
        reply = server.request(method, path, json=body)
        assert reply.status_code == 200, reply.text
        schema[path][method].validate_response(reply)

    server.headers["Authorization"] = f"Bearer {READ}"
    for path, body in (("/predict", asked), ("/page/predict", {"input": TICKET})):
        reply = server.post(path, json=body).text
        assert ('"similarity"' in reply, '"fields"' in reply) == (True, False)


def test_settling_a_doubt_about_one_output_leaves_the_others_as_they_were(server):
    def leave(number, output):
        version = server.get(f"/examples/{number}").json()["version"]
        body = {"id": number, "version": version, "output": output}
        assert server.post("/page/confirmations", json=body).is_success

    number = server.add(fields=TICKET, targets={"sky": "sun", "hours": 1.5})
    for output, left in (("sky", ["hours"]), ("hours", [])):
        leave(number, output)
        assert [name for n, name in suspects(server) if n == number] == left

    meta, wrong = {"model_labelled": "small"}, {"sky": "sun", "tags": ["coast"]}
    taught = server.add(fields={"body": "a wet drizzle"}, targets=wrong, meta=meta)
    leave(taught, "sky")
    example = server.get(f"/examples/{taught}").json()
    assert (example["targets"], example.get("meta")) == ({"sky": "sun"}, None)


def output(name):
    """Select an output's part of the page."""
    return f".outputs > :nth-child({['sky', 'tags', 'hours'].index(name) + 1})"


def test_the_page_stores_only_the_outputs_that_a_person_gave(page, server):
    page.visit(server)
    page.see("textarea")
    for box, text in zip(
        page.all(".fields :is(textarea, input)"), ["", MARKUP, "", "2,5"], strict=True
    ):
        box.send_keys(text)
    box.send_keys(Keys.ENTER)
    page.see(f"{output('hours')} .evidence .record", "amount")
    page.click(f"{output('tags')} .choice", "coast")  # It stays a draft, through the next change.
    page.click(f"{output('sky')} .choice", "sun")
    page.see(f"{output('sky')} .evidence .record", MARKUP)
    assert targets(server) == [{"sky": "sun"}]
    page.click(f"{output('tags')} .confirm", "Save")
    page.see(".saved", "tags: coast")
    assert server.stored()[0]["fields"] == {"body": MARKUP, "amount": 2.5}

    page.click("nav a", "Memory")
    page.click("button", "Change")
    page.see(f"{output('hours')} input").send_keys("4", Keys.ENTER)
    page.see("li:first-child .named", "hours")
    ((stored),) = targets(server)
    assert ([*stored], stored["hours"]) == (["sky", "tags", "hours"], 4)
    page.resize(360, 700)
    for view, part in {"History": ".step", "Traffic": ".point", "Ask": ".evidence"}.items():
        page.click("nav a", view)
        page.see(part)
        assert (page.overflows(), page.all("main img, main b")) == (False, [])


def test_keys_go_through_the_outputs_of_each_input_in_the_queue(page, server, tmp_path):
    rows = [{"body": "rain is pouring hard", "id": 7}, {"body": "so hot and sunny", "plan": "free"}]
    (file := tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, rows)))
    page.visit(server, "#queue")
    page.load(file)
    page.see(".left-out", "amount")
    page.read(".input .record")
    page.press("1", "1")  # The second comes too quickly to be meant for the next output.
    page.see(f"{output('tags')} .current")
    page.press(Keys.ESCAPE, Keys.RIGHT, "5", Keys.ENTER)
    page.see(".saved", "hours: 5")
    page.hold(Keys.CONTROL, "z")
    page.see(".saved", "Undid")
    page.refresh()
    page.see(f"{output('tags')} .current")
    page.press("j")
    page.read(".place", "2 of 2")
    shown = [page.see(f"{output(name)} .verdict .chip").text for name in ("sky", "tags")]
    for name in ("sky", "tags"):
        page.read(f"{output(name)} .current")
        page.press(Keys.ENTER)
    page.press("j")
    page.see(".empty", "All done")
    assert targets(server) == [{"sky": "rain"}, {"sky": shown[0], "tags": shown[1:]}]
