"""The page shows the present state, through long work, in other tabs and behind a proxy."""

import asyncio
import json
from threading import Event

from selenium.webdriver import Keys
from starlette.responses import Response

import nearfit
from nearfit.api import bases
from tests import samples
from tests.server.browser import ANSWER
from tests.server.test_page_slips import labels, queue


def suspects(server):
    return [suspect["id"] for suspect in server.get("/suspects").json()["suspects"]]


def test_a_suspect_that_was_reviewed_is_settled(page, server):
    older = server.add(text="hail", label="rain")
    server.add(text="hail", label="sun")
    right, changed, erased = (
        server.add(text=text, label=label)
        for text, label in [
            ("rain is pouring all week", "sun"),
            ("wear your sunglasses at noon", "rain"),
            ("a wet drizzle falls at night", "sun"),
        ]
    )
    server.post("/labels", json={"name": "fog"})
    page.visit(server, "#suspects")

    def click(number, *names):
        row = page.see("li:has(.stored)", f"#{number}")
        for name in names:
            page.see(f"li:has([href$='={number}']) button", name).click()
        return row

    rows = click(older, "Leave it"), click(right, "Change", "It is right")
    rows += (click(changed, "Change", "fog"),)
    page.see(".saved", "as fog")
    assert all("Saved" in row.text for row in rows)
    assert not set(suspects(server)) & {older, older + 1, right, changed}
    assert server.answer("hail")["label"] == "rain"

    server.delete(f"/examples/{erased}")
    page.see("li", "Erased")
    assert "at night" not in page.see("main").text


def test_traffic_stays_live_through_a_renewal_and_warns_of_a_failing_teacher(page, serve, endpoint):
    teacher = {"teacher": endpoint.url, "teacher_model": "small", "max_error": 0.01}
    server = serve(cap=(100, teacher))
    app, first_fit = server.network.app, server.service.handle.record().latest.name

    async def slower_than_the_news(scope, receive, send):
        await asyncio.sleep(1.6 * scope["path"].endswith("/traffic"))
        await app(scope, receive, send)

    page.visit(server, "#traffic")
    page.see(".empty", "No answers yet")
    server.network.app, asked = slower_than_the_news, 0
    while server.service.handle.record().latest.name == first_fit or not page.all(".mix"):
        asked += len(server.answers([f"a wet day {asked + n}" for n in range(5)]))
        assert asked < 900
    server.network.app = app
    page.see("h2", f"{asked} ANSWERS")
    assert not page.all(".teacher [role=alert]")

    endpoint.rule = lambda _: "I would rather not."
    server.answers([f"quarterly tax return {n}" for n in range(20)])
    page.see(".teacher [role=alert]", "no usable answer")


def test_corrections_count_during_and_after_a_fine_tuned_refit(
    page, serve, encoder, tmp_path, monkeypatch
):
    texts, targets = (part[::5] for part in samples.weather())
    nearfit.fit(texts, targets, encoder=encoder, frozen=False, epochs=1).save(tmp_path / "tuned")
    server, trained, go_on = serve(tmp_path / "tuned"), Event(), Event()
    install = bases._install

    def install_when_told(*arguments):
        trained.set()
        go_on.wait(60)
        install(*arguments)

    monkeypatch.setattr(bases, "_install", install_when_told)
    page.visit(server, "#memory")
    page.click("button", "Refit the base")
    page.see("#news", "Refitting")
    page.click("nav a", "Ask")
    for text in ("rain is pouring hard", "showers soak us all"):
        page.ask(text)
        page.click(".choice", "sun")
        page.see(".saved", text)
        assert trained.wait(60)  # So one comes during the training, and one before the swap.
    go_on.set()
    page.see("#news", "The refit is done")
    assert not server.get("/info").json()["frozen"]
    assert [answer["label"] for answer in server.answers([*labels(server)])] == ["sun", "sun"]

    go_on.clear()
    server.post("/refit")
    assert "is done" not in page.see("#news", "Refitting").text
    go_on.set()


def test_every_view_works_behind_a_proxy_under_a_path(page, serve, folder):
    server, prefix, strays = serve(folder().parent), "/tools/labels", []
    app = server.network.app

    async def proxy(scope, receive, send):
        if not scope["path"].startswith(f"{prefix}/"):
            strays.append(scope["path"])
            return await Response(status_code=404)(scope, receive, send)
        headers = [(k, b"127.0.0.1:1" if k == b"host" else v) for k, v in scope["headers"]]
        path = scope["path"].removeprefix(prefix)
        await app(scope | {"path": path, "headers": headers}, receive, send)

    server.network.app = proxy
    page.visit(server, f"{prefix[1:]}/models/class")
    page.ask("rain is pouring hard")
    page.click(".choice", "sun")
    page.see(ANSWER, "This very input is stored")
    views = {"Memory": ".stored", "Suspects": "main h2", "Traffic": ".empty", "History": ".step"}
    for view, selector in views.items():
        page.click("nav a", view)
        page.see(selector)
    page.click(".step a", "#61")
    page.see("h2", "#61")
    page.click("nav a", "Ask")
    page.click("nav a", "History")
    page.see("h2", "NEWEST FIRST")
    page.click("header a", "API")
    page.see("summary", "/predict")
    page.click("#name a")
    page.see("main a", "class")
    assert strays == []


def test_a_second_tab_closes_only_its_own_queue(page, server, tmp_path):
    first, tab = queue(page, server, tmp_path, ["hail", "sleet"]), page.current_window_handle
    page.switch_to.new_window("tab")
    page.visit(server, "#queue")
    page.click("button", "Close")
    page.switch_to.alert.accept()
    page.see("[type=file]")
    page.close()
    page.switch_to.window(tab)
    page.refresh()
    page.see(".input", first)


def test_a_file_in_another_encoding_is_offered_a_choice(page, server, tmp_path):
    (tmp_path / "old.csv").write_bytes("text\ncafé au soleil\n".encode("cp1252"))
    page.visit(server, "#queue")
    page.load(tmp_path / "old.csv")
    page.see(".question option:checked", "café")
    page.click(".question button")
    page.see(".input", "café au soleil")


def test_the_page_is_never_told_to_use_a_flag(server):
    upload = {"headers": {"Content-Type": "application/octet-stream"}, "params": {"name": "a.json"}}
    two_lists = json.dumps({"a": [{"text": "x"}], "b": [{"text": "y"}]})
    reply = server.post("/page/inputs", content=two_lists, **upload)
    assert (reply.status_code, "--" in reply.text, "a.json" in reply.text) == (422, False, True)


def test_of_many_labels_the_likely_ones_are_offered_whatever_they_are_called(page, server):
    topics = "tax jazz chess coffee trains tennis physics poetry gardens".split()  # noqa: SIM905
    rows = [{"text": f"{what} {topic}", "label": topic} for topic in topics for what in "abc"]
    rows += [{"text": f"my parcel is late {when}", "label": "post"} for when in samples.WHEN]
    server.post("/examples", json={"examples": [*rows, {"text": "late parcel", "label": "tax"}]})
    page.visit(server, "#memory")
    page.click("button", "Change")
    page.see(".drawer .choice", "post")
    page.see(".drawer input").send_keys("constructor", Keys.ENTER)
    page.click(".make")
    page.see(".saved", "as constructor")
    page.see(".stored .chip", "constructor")
