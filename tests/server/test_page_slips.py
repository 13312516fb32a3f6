"""The page stores only what was meant, and stores that once."""

import itertools

import pytest
from selenium.webdriver import ActionChains, Keys

import nearfit
from tests.server.browser import ANSWER, DRIVERS
from tests.server.kinds import KINDS

in_each_browser = pytest.mark.parametrize("page", DRIVERS, indirect=True)


def queue(page, server, tmp_path, texts):
    (file := tmp_path / f"{id(page)}.txt").write_text("\n".join(texts))
    page.visit(server, "#queue")
    page.load(file)
    page.read(".input")
    return page.see(".input").text


def labels(server):
    return {example["text"]: example["label"] for example in server.stored()}


@in_each_browser
def test_typing_changes_nothing_and_withdraws_the_answer(page, server):
    page.visit(server)
    page.ask("heavy rain")
    page.press("2 umbrellas", Keys.ENTER, Keys.ENTER)
    page.click(".choice", "sun")
    page.see(ANSWER, "This very input is stored")
    page.press("under 1 sun")
    page.see(".empty", "Ask the model")
    assert page.see("textarea").get_attribute("value") == "under 1 sun"
    assert labels(server) == {"2 umbrellas": "sun"}


@in_each_browser
def test_changes_wait_in_order_behind_a_slow_and_a_lost_reply(page, server, tmp_path):
    first = queue(page, server, tmp_path, ["hail", "sleet", "mist"])
    server.network.open.clear()
    server.network.losses = iter([True, False, True])
    page.press("2")
    page.read(".place", "2 of 3")
    second = page.see(".input").text
    page.press("1")
    page.read(".place", "3 of 3")
    page.press("k")
    page.read(".input", second)
    page.press("2")
    page.see(".saving", "and 2 more")
    assert labels(server) == {first: "sun"}
    server.network.open.set()
    page.see(".saved", second)
    assert labels(server) == {first: "sun", second: "sun"}
    assert [own["kind"] for own in nearfit.load(server.path).log()] == ["edit", "add", "add"]


@in_each_browser
def test_a_double_press_stores_nothing_unseen(page, server, tmp_path):
    queue(page, server, tmp_path, ["hail", "sleet", "mist", "fog"])
    ActionChains(page, duration=0).send_keys(Keys.ENTER).pause(0.25).send_keys(Keys.ENTER).perform()
    page.read(".place", "2 of 4")
    ActionChains(page, duration=0).click(page.see(".choice")).pause(0.25).click().perform()
    page.read(".place", "3 of 4")
    assert len(server.stored()) == 2


def test_scores_are_read_as_typed_and_a_far_one_is_queried(page, serve):
    server = serve("score")
    page.visit(server)
    page.ask(str(KINDS["score"].query))

    def give(text):
        box = page.see(".editor input")
        box.send_keys(Keys.CONTROL, "a")
        box.send_keys(text)
        page.click(".confirm")

    for text, value in ((".5", 0.5), ("1,5", 1.5)):
        give(text)
        page.see(ANSWER, f"{value}")
        assert [own["value"] for own in server.stored()] == [value]
    give("35")
    page.see(".doubt", "The stored values go from 0 to 2")
    assert server.stored()[0]["value"] == 1.5
    page.click("button", "anyway")
    page.see(".saved", "as 35")


def test_a_label_set_is_stored_only_when_it_is_confirmed(page, serve, tmp_path):
    server = serve("multilabel")
    queue(page, server, tmp_path, ["heavy rain is falling", "rain is pouring hard"])
    page.press("2", "2", "j")
    page.read(".place", "2 of 2")
    page.see(".editor input").send_keys("rain, Coast", Keys.ENTER)
    page.see(".state-of-draft", "Not saved")
    assert not server.stored()
    page.press(Keys.ENTER)
    page.see(".saved")
    assert [own["labels"] for own in server.stored()] == [["coast", "rain"]]


def test_the_box_completes_and_makes_no_label_by_itself(page, server):
    page.visit(server)
    page.ask("heavy rain")
    page.see(".editor input").send_keys("snw", Keys.ENTER, Keys.ENTER)
    page.see(".make", "snw")
    page.press(Keys.BACKSPACE * 2, "u", Keys.ENTER)
    assert (page.see(".editor input").get_attribute("value"), server.stored()) == ("sun", [])
    page.press(Keys.ENTER)
    page.see(".saved", "as sun")


def test_the_page_follows_others_and_is_told_when_it_is_late(page, server):
    server.add(text="hail", label="rain")
    page.visit(server, "#memory?search=%2361")
    page.click("button", "Change")
    server.patch("/examples/61", json={"label": "ice", "version": 1, "by": "Ben"})
    page.see("#news", "Ben")
    page.click(".drawer .choice", "sun")
    assert "by Ben" in page.see(".refused", "Not saved").text
    page.see(".stored .chip", "ice")

    page.click("nav a", "Ask")
    page.ask("heavy rain")
    nearfit.load(server.path).rename_label("sun", "fair")
    page.see(".choice", "fair")
    page.see("#facts", "61 examples · 3 labels")


def test_a_draft_does_not_overwrite_what_came_meanwhile(page, serve):
    server = serve("multilabel")
    server.add(text="hail", labels=["sun"])
    page.visit(server)
    page.ask("hail")
    page.click(".choice", "coast")
    server.patch("/examples/61", json={"labels": ["snow"], "version": 1, "by": "Ben"})
    server.add(text="sleet", labels=["rain"])
    page.see(ANSWER, "snow")
    page.click(".confirm")
    page.see(".refused", "by Ben")
    assert server.stored()[0]["labels"] == ["snow"]
    page.see(".state-of-draft", "Not saved")
    page.hold(Keys.CONTROL, "z")
    page.see(".hinted", "Dropped")


def test_a_save_an_undo_and_another_save_wait_behind_one_reply(page, server):
    page.visit(server)
    page.ask("hail")
    server.network.open.clear()
    page.click(".choice", "sun")
    page.hold(Keys.CONTROL, "z")
    page.click(".choice", "rain")
    page.see(".saving", "and 2 more")
    server.network.open.set()
    page.see(".saved", "as rain")
    assert labels(server) == {"hail": "rain"}


def test_typing_goes_on_through_a_change_of_labels(page, server, tmp_path):
    queue(page, server, tmp_path, ["hot sun"])
    page.press("/", "tier")
    nearfit.load(server.path).rename_label("sun", "fair")
    page.see(".evidence", "fair")
    page.press(" 2")
    page.see(".make", "tier 2")
    assert not server.stored()


def test_the_queue_is_done_only_when_the_memory_holds_it_all(page, server, tmp_path):
    first = queue(page, server, tmp_path, ["hail", "sleet"])
    page.press("1")
    page.see(".saved")
    nearfit.load(server.path).undo()
    page.read(".place", "2 of 2")
    page.press("1")
    page.see(".input", first)


def test_two_people_correct_right_through_a_refit(browsers, server, tmp_path):
    pages = browsers("chromium"), browsers("firefox")
    server.network.losses, shown = itertools.cycle([False, True, False]), {}
    for number, page in enumerate(pages):
        queue(page, server, tmp_path, [f"cloud {number} {n}" for n in range(5)])
    for turn in range(5):
        if turn == 1:
            server.post("/refit")
        for page in pages:
            page.read(".place", f"{turn + 1} of 5")
            shown[page.see(".input").text] = ("rain", "sun")[turn % 2]
            page.press(f"{turn % 2 + 1}")
    for page in pages:
        page.see(".empty", "All done")
        assert not page.all(".refused")
        page.click("nav a", "Memory")
        page.see(".refit", "The refit is done")
    assert sorted((e["text"], e["label"]) for e in server.stored()) == sorted(shown.items())
