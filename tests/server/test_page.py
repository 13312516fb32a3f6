import shutil

import pytest
from selenium.webdriver import ActionChains, Keys

from tests import samples
from tests.server.browser import Browser
from tests.server.kinds import KINDS, MARKUP

ANSWER, BASE = ".verdict:first-child", ".verdict:last-child"

pytestmark = pytest.mark.skipif(
    not shutil.which("chromedriver"), reason="Install chromium and chromium-driver."
)


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    yield chromium
    assert not chromium.complaints()
    chromium.resize(1280, 900)


def visit(page, server, place=""):
    page.get(f"{server.base_url}/{place}")


def ask(page, *texts):
    page.see("textarea")
    for box, text in zip(page.all("textarea"), texts, strict=True):
        page.execute_script("arguments[0].value = arguments[1]", box, text)
    box.send_keys(Keys.ENTER)
    page.see(ANSWER)


def test_one_click_corrects_an_answer_and_undo_takes_it_back(page, server):
    visit(page, server)
    page.see(".empty", "Ask the model")
    ask(page, "heavy rain is falling")
    page.see(ANSWER, "rain")
    page.see(".evidence u", "rain")
    weight = server.answer("heavy rain is falling")["evidence"][0]["weight"]
    assert page.see(".evidence .weight").text == f"{weight:.2f}"

    page.see(".choice", "sun").click()
    page.see(ANSWER, "sun")
    page.see(BASE, "rain")
    page.see(".choice", "rain").click()  # A second thought replaces the first.
    page.see(".toast", "Corrected")
    page.see(ANSWER, "rain")
    assert server.count() == 61

    page.see(".undo").click()
    page.see(ANSWER, "sun")
    page.press("u")
    page.see(ANSWER, "Fitted on the nearest")
    assert server.count() == 60


def test_markup_stays_text_and_a_narrow_screen_holds_every_view(page, server):
    server.add(text=f"rain is pouring {MARKUP}{'x' * 80}", label=MARKUP + "y" * 60, key=MARKUP)
    page.resize(360, 700)
    visit(page, server)
    ask(page, f"rain is pouring {MARKUP}")
    for view, selector in (("Ask", ".evidence li"), ("Memory", ".stored"), ("Suspects", ".stored")):
        page.see("nav a", view).click()
        page.see("nav [aria-current]", view)
        page.see(f"{selector} .text", MARKUP)
        page.see(f"{selector} .chip", MARKUP)
        assert not page.all("main img, main b")
        assert not page.overflows()


def test_a_selected_span_becomes_an_entity(page, serve):
    server, text = serve("entities"), "🙂 Peter flew to Oslo with Acme Air"
    server.add(text=text, entities=samples.marked(text, PER="Peter", LOC="Oslo"))
    visit(page, server)
    ask(page, text)
    page.see(".markable mark[data-label=LOC]", "Oslo")
    left, right, middle = page.execute_script(
        """const node = document.querySelector('.markable .text').lastChild, r = new Range();
        r.setStart(node, node.length - 3); r.setEnd(node, node.length);
        const box = r.getBoundingClientRect();
        return [box.left, box.right, box.top + box.height / 2].map(Math.round)"""
    )
    drag = ActionChains(page, duration=0)
    pointer = drag.w3c_actions.pointer_action
    pointer.move_to_location(left, middle).pointer_down()
    pointer.move_to_location(right, middle).pointer_up()
    drag.perform()
    page.see(".hint", "“Air”")
    page.press("/")
    page.press("ORG", Keys.ENTER)
    page.see(".markable mark[data-label=ORG]", "Air")

    page.press(Keys.LEFT, Keys.LEFT, Keys.SHIFT, Keys.RIGHT)
    page.see(".hint", "“Acme Air”")
    page.press("2")
    page.see(".markable mark[data-label=ORG]", "Acme Air")
    page.see(".markable mark", "Peter").click()
    page.press("0")
    page.see(".toast", "#34")
    (stored,) = server.get("/examples", params={"search": "Acme"}).json()["examples"]
    assert stored["entities"] == samples.marked(text, LOC="Oslo", ORG="Acme Air")


def test_a_file_is_worked_through_by_keyboard_least_certain_first(page, server, tmp_path):
    texts = ["rain is pouring hard", "my parcel is late", "the sun is shining so"]
    answers = dict(zip(texts, server.answers(texts), strict=True))
    first, second, third = sorted(texts, key=lambda text: answers[text]["score"])
    assert [first, second, third] != texts
    visit(page, server, "#queue")
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{"text"\n')
    page.see("[type=file]").send_keys(str(tmp_path / "bad.jsonl"))
    page.see(".failure", "bad.jsonl, line 2")
    (tmp_path / "new.csv").write_text("id,text\n" + "".join(f"7,{text}\n" for text in texts))
    page.see("[type=file]").send_keys(str(tmp_path / "new.csv"))

    for shown, key in [(first, "j"), (second, "2"), (third, "u"), (second, Keys.ENTER),
                       (third, "2"), (first, "/")]:  # fmt: skip
        page.see(".input", shown)
        page.press(key)
    page.press("post", Keys.ENTER)
    page.see(".empty", "All done")
    stored = server.get("/examples", params={"limit": 3}).json()
    runner_up = min(answers[third]["scores"], key=answers[third]["scores"].get)
    assert stored["total"] == 63
    assert {e["text"]: e["label"] for e in stored["examples"]} == {
        first: "post", second: answers[second]["label"], third: runner_up,
    }  # fmt: skip


def test_a_suspect_is_corrected_then_found_in_the_memory_and_erased(page, server):
    server.add(text="rain is pouring all week", label="sun")
    visit(page, server, "#suspects")
    page.see(".stored", "all week")
    page.see("button", "Accept").click()
    page.see(".empty", "All reviewed")
    page.see("nav a", "Memory").click()
    page.see("[type=search]").send_keys("ALL WEEK")
    page.see(".quiet", "1–1 of 1")
    page.see(".stored .chip", "rain")
    page.see("button", "Erase").click()
    page.see("button", "Erase for good").click()
    page.see(".empty", "Nothing matches")
    assert server.count() == 60


@pytest.mark.parametrize(
    ("name", "keys", "wanted"),
    [
        ("multilabel", ("/", "wind"), {"labels": ["rain", "wind"]}),
        ("pair", ("/", "wind"), {"label": "wind"}),
        ("score", ("1", ".5"), {"value": 1.5}),
        ("image", ("/", "ring"), {"label": "ring"}),
    ],
)
def test_every_kind_of_answer_can_be_corrected(page, serve, tmp_path, name, keys, wanted):
    server, query = serve(name), KINDS[name].query
    visit(page, server)
    if name == "image":
        samples.shape("disc", 90).save(tmp_path / "disc.png")
        page.see("[type=file]").send_keys(str(tmp_path / "disc.png"))
        page.see(".evidence img")
    else:
        ask(page, *(query if name == "pair" else [str(query)]))
    page.press(keys[0])
    page.press(keys[1], Keys.ENTER)
    page.see(ANSWER, "This very input is stored")
    assert server.answer(query).items() >= wanted.items()


def test_a_reader_signs_in_and_sees_answers_but_no_texts(page, serve):
    server = serve(tokens=("full-" * 4, "read-" * 4))
    visit(page, server)
    page.see("[type=password]").send_keys("guess", Keys.ENTER)
    page.see(".empty", "That token is wrong")
    page.press("read-" * 4, Keys.ENTER)
    ask(page, "heavy rain")
    page.see(".evidence", "hides this example")
    assert [link.text for link in page.all("nav a")] == ["Ask"]
    assert not page.all(".choice")


def test_a_map_answers_until_its_server_is_gone(page, serve):
    server = serve("map")
    visit(page, server)
    page.see("input").send_keys("s150", Keys.ENTER)
    page.see(".rows li:first-child", MARKUP)
    server.stop()
    page.press(Keys.ENTER)
    page.see(".failure", "does not answer")


def test_the_api_page_sends_its_sample(page, server):
    visit(page, server, "docs")
    page.see("summary", "/predict").click()
    page.see("details[open] .outline", "budget")
    page.see("details[open] button", "Send").click()
    assert '"predictions"' in page.see("pre", "200").text
