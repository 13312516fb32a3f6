"""Each key and click acts on what was on the screen, however slow the replies are."""

import itertools
import os
import random
import shutil

import pytest
from selenium.webdriver import ActionChains, Keys

import nearfit
from tests import samples
from tests.server.browser import ANSWER
from tests.server.kinds import KINDS
from tests.server.test_page_slips import labels, queue

UNDO, REDO = (Keys.CONTROL, "z"), (Keys.CONTROL, Keys.SHIFT, "z")
NOTHING_WAITS = "return import('./static/outbox.js').then(({ outbox }) => !outbox.waiting.length)"
# For each key: what was on the screen before it and after it, and whether it was turned down.
WATCH = """window.presses = [];
const text = (selector) => document.querySelector(`${selector}:not([inert] *)`)?.textContent;
const label = (selector) => document.querySelector(selector)?.dataset.name;
let hint;
addEventListener("keydown", ({ key }) => {
  hint = document.querySelector(".hinted");
  const choice = /\\d/.test(key) ? `:nth-child(${key})` : "[aria-pressed=true]";
  presses.push({ key, before: text(".input"), label: label(`.choice${choice}`) });
}, { capture: true });
addEventListener("keydown", ({ shiftKey }) => {
  const now = document.querySelector(".hinted");
  const refused = !!now && now !== hint;
  Object.assign(presses.at(-1), { shiftKey, refused, after: text(".input") });
});"""


def as_the_screen_had_it(presses):
    done, undone = [], []
    for press in (press for press in presses if not press["refused"]):
        if press["key"] in ("1", "2", "Enter"):
            done, undone = [*done, (press["before"], press["label"])], []
        elif press["key"].lower() == "z":
            source, target = (undone, done) if press["shiftKey"] else (done, undone)
            target.append(source.pop())
            assert press["after"] == target[-1][0]
    return dict(done)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 1))))
def test_random_keys_against_slow_and_lost_replies_store_what_was_shown(
    page, server, tmp_path, until, seed
):
    keys, delays, losses = (random.Random(f"{seed} {name}") for name in ("keys", "slow", "lost"))
    queue(page, server, tmp_path, [f"cloud {n}" for n in range(40)])
    server.network.delays = (delays.choice([0, 0, 0, 0.1, 0.5]) for _ in itertools.count())
    server.network.losses = (losses.random() < 0.25 for _ in itertools.count())
    page.execute_script(WATCH)
    for turn in itertools.count():
        assert turn < 300
        if server.get("/info").json()["change"] >= 8:
            break
        if keys.random() < 0.7:
            page.read(".input", seconds=0.3)
        for _ in range(keys.choice([1, 1, 2])):
            page.hold(*keys.choice(["1", "1", "2", "2", Keys.ENTER, "j", "k", UNDO, UNDO, REDO]))
    until(lambda: page.execute_script(NOTHING_WAITS))
    presses = page.execute_script("return presses")
    assert labels(server) == as_the_screen_had_it(presses)
    assert not page.all(".refused")


def test_the_key_after_an_undo_goes_to_the_undone_input_before_any_reply(page, server, tmp_path):
    first = queue(page, server, tmp_path, ["hail", "sleet", "mist"])
    server.network.open.clear()
    page.press("1")
    page.see(".place", "2 of 3")
    server.network.answers.clear()
    page.hold(*UNDO)
    page.press("2")
    server.network.open.set()
    server.network.answers.set()
    page.see(".saved", "as sun")
    assert labels(server) == {first: "sun"}


@pytest.mark.parametrize(("name", "entry"), [("score", "1.5"), ("class", "/bank 2")])
def test_an_entry_that_began_before_its_input_was_shown_stores_nothing(
    page, serve, tmp_path, name, entry
):
    server, vectors = serve(name), samples.clusters(3, seed=1)[0].tolist()
    rows = [{"vector": vector} if name == "score" else {"text": f"{vector}"} for vector in vectors]
    (tmp_path / "new.jsonl").write_text("\n".join(f"{row}".replace("'", '"') for row in rows))
    page.visit(server, "#queue")
    page.load(tmp_path / "new.jsonl")
    page.see(".input")
    server.network.answers.clear()
    page.press("J", entry[0])  # as with Caps Lock
    server.network.answers.set()
    page.read(".place", "2 of 3")
    page.press(entry[1:], Keys.ENTER)
    page.read(".hinted", "left out")
    assert (server.stored(), page.see(".place").text) == ([], "2 of 3")

    shown = page.see(".editor input").get_attribute("value") or page.see(ANSWER + " .chip").text
    page.press(Keys.ENTER)
    page.see(".saved")
    (example,) = server.stored()
    assert example.get("label") == shown or example["value"] == float(shown)
    assert len(shown) < 10


def test_an_undo_of_what_changed_nothing_leaves_the_input_before_it(page, server, tmp_path):
    first = queue(page, server, tmp_path, ["hail", "sleet", "mist", "fog"])
    page.press("1")
    for place, key, outcome in [("2", "1", "Already stored"), ("3", "2", "Not saved")]:
        page.read(".place", f"{place} of 4")
        server.add(text=(text := page.see(".input").text), label="rain")
        page.press(key)
        page.see("footer", outcome)
        page.hold(*UNDO)
        page.see(".saved", "nothing to undo")
        page.see(".input", text)
        page.see(ANSWER, "This very input is stored")
        assert (labels(server)[first], labels(server)[text]) == ("rain", "rain")
        page.press("j")
    page.press("k")
    page.read(".input", text)
    page.press("2")
    page.see(".saved", "as sun")
    assert not page.all(".refused")

    skip = page.see("button", "Skip")
    page.execute_script("arguments[0].focus()", skip)
    for _ in range(2):
        place = page.see(".place").text
        page.read(".input")
        page.press(Keys.ENTER)
        assert page.see(".place").text != place
    assert len(labels(server)) == 3


def test_a_second_click_does_not_reach_the_row_that_came_under_the_pointer(page, server):
    server.add(text="hail", label="rain")
    page.visit(server, "#history")
    ActionChains(page, duration=0).click(page.see(".change button", "Undo")).perform()
    page.read(".change", "undo of change 1")
    ActionChains(page, duration=0).click().perform()
    page.see(".hinted", "under the pointer")
    assert server.count() == 60


def test_unsaved_marks_outlast_stray_keys_questions_and_edits(page, serve):
    server, text = serve("entities"), "ab cd efgh"
    server.add(text=text, entities=samples.marked(text, PER="ab"), partial=True)

    def marks():
        page.see(".markable")
        return [mark.text for mark in page.all(".markable mark")]

    page.visit(server)
    page.ask(text)
    page.press("x7", Keys.RIGHT, "0", Keys.RIGHT, "/", "ORG")
    page.click(".make")
    page.click(".toggle")
    page.press(Keys.RIGHT, "3")  # the new label's key
    assert marks() == ["cd", "e"]
    page.hold(*UNDO)
    assert marks() == ["cd"]
    page.hold(*REDO)
    page.click("button", "Answer")
    assert marks() == ["cd", "e"]

    page.see("textarea").send_keys(Keys.HOME, "so ", Keys.ENTER)
    assert (page.see(".markable", "so ab").text, marks()) == (f"so {text}", ["cd", "e"])
    page.see("textarea").send_keys(Keys.CONTROL, "a", Keys.NULL, "quite another", Keys.ENTER)
    page.see(".markable", "quite another")
    page.click(".unsaved button", "Go back")
    page.see("textarea").send_keys(Keys.HOME, Keys.DELETE * 3, Keys.ENTER)
    page.click(".confirm", "Save")
    page.see(".saved")
    (example,) = server.stored()
    assert [(e["start"], e["end"]) for e in example["entities"]] == [(3, 5), (6, 7)]
    assert "partial" not in example


def test_a_text_that_is_asked_again_while_it_is_saved_gets_the_new_answer(page, server):
    page.visit(server)
    page.ask("hail")
    page.click(".choice", "sun")
    page.see(ANSWER, "This very input is stored")
    server.network.open.clear()
    page.click(".choice", "rain")
    page.ask("sleet")
    page.ask("hail")
    page.click(".choice", "sun")
    server.network.open.set()
    page.see(".saved", "as sun")
    page.see(f":not(.outdated) > * > * > {ANSWER}", "sun")
    assert (labels(server), page.all(".refused")) == ({"hail": "sun"}, [])


def test_no_change_reaches_a_model_that_has_replaced_the_one_that_was_shown(page, server, tmp_path):
    other = nearfit.load(shutil.copytree(server.path, tmp_path / "other"))
    page.visit(server)
    page.ask("hail")
    server.network.open.clear()
    page.click(".choice", "sun")
    page.click(".choice", "rain")
    page.see(".saving", "and 1 more")
    other.save(server.path, overwrite=True)
    page.see(".empty", "another model")
    page.execute_script(
        "addEventListener('beforeunload', (e) => e.stopImmediatePropagation(), true)"
    )
    page.refresh()
    server.network.open.set()
    assert "another model" in page.see(".refused", "as rain").text
    assert not page.see(".undo").is_enabled()
    assert server.get("/changes").json()["changes"] == []


def test_a_rows_draft_outlasts_another_view_and_a_refusal(page, serve):
    server = serve("multilabel")
    page.visit(server, "#memory")
    page.click("button", "Change")
    page.click(".drawer .choice", "coast")
    page.click("nav a", "History")
    server.patch("/examples/60", json={"labels": ["rain"], "version": 0})
    page.click("nav a", "Memory")
    page.click(".confirm", "Save")
    page.see(".refused", "version")
    page.see("li:first-child .stored .chip", "rain")
    page.click("#facts")
    page.click(".confirm", "Save")
    page.see(".saved")
    assert (server.stored()[0]["labels"], page.all(".refused")) == (["coast", "sun"], [])


def test_a_lost_answer_is_asked_for_again(page, server):
    page.visit(server)
    page.see("textarea")
    page.execute_script(  # Its first reply never comes.
        """const real = fetch;
        window.fetch = (...given) =>
          given[0].endsWith("predict") ? new Promise(() => (fetch = real)) : real(...given);"""
    )
    page.ask(KINDS["class"].query)
