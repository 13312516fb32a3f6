"""Each view of the review page, used as it is meant to be."""

import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

import nearfit
from tests import samples
from tests.server.browser import ANSWER, BASE, DRIVERS
from tests.server.kinds import KINDS, MARKUP

in_each_browser = pytest.mark.parametrize("page", DRIVERS, indirect=True)


@in_each_browser
def test_one_click_corrects_an_answer_and_undo_takes_it_back(page, server):
    page.visit(server)
    page.see("input.name").send_keys("Ana")
    page.ask("heavy rain is falling")
    page.see(ANSWER, "rain")
    page.see(".evidence u", "rain")
    weight = server.answer("heavy rain is falling")["evidence"][0]["weight"]
    assert page.see(".evidence .weight").text == f"{weight:.2f}"

    page.click(".choice", "sun")
    page.see(ANSWER, "sun")
    page.see(BASE, "rain")
    page.see(".effect", "Its neighbours say “rain”")
    page.click(".choice", "rain")  # A second thought replaces the first.
    page.see(".saved", "as rain (#61)")
    page.see(ANSWER, "rain")

    page.click(".undo")
    page.see(".saved", "Undid “heavy rain is falling” as rain")
    page.see(ANSWER, "sun")
    page.hold(Keys.CONTROL, "z")
    page.see(ANSWER, "Fitted on the nearest")
    assert server.count() == 60
    page.hold(Keys.CONTROL, Keys.SHIFT, "z")
    page.see(ANSWER, "sun")

    page.click("nav a", "History")
    assert "Ana" in page.see(".change", "undo of change 4").text
    page.click(".change button", "Undo")
    page.see(".change", "undo of change 5")
    assert server.count() == 60


def test_markup_stays_text_and_a_narrow_screen_holds_every_view(page, server):
    text, label = f"rain is pouring {MARKUP}{'x' * 80}", MARKUP + "y" * 60
    rows = [{"text": text, "label": own} for own in (label, "sun")]  # So one is a suspect.
    rows.append({"text": f"{text}!", "label": label})
    server.post("/examples", json={"examples": rows, "by": MARKUP})
    page.resize(360, 700)
    page.visit(server)
    page.ask(f"rain is pouring {MARKUP}")
    views = {"Ask": ".evidence", "Memory": ".stored", "Suspects": ".stored", "History": ".step"}
    for view, selector in views.items():
        page.click("nav a", view)
        page.see("nav [aria-current]", view)
        page.see(f"{selector} .text", MARKUP)
        page.see(f"{selector} .chip", MARKUP)
        assert not page.all("main img, main b")
        assert not page.overflows()


def middle_of(page, letters):
    """Give the place on the screen of the last such letters in the text that is being marked."""
    return page.execute_script(
        """const node = document.querySelector('.markable .text').lastChild, r = new Range();
        const at = node.data.lastIndexOf(arguments[0]);
        r.setStart(node, at); r.setEnd(node, at + arguments[0].length);
        const box = r.getBoundingClientRect();
        return [box.left + box.width / 2, box.top + box.height / 2].map(Math.round)""",
        letters,
    )


def drag(page, start, end):
    chain = ActionChains(page, duration=0)
    pointer = chain.w3c_actions.pointer_action
    pointer.move_to_location(*start).pointer_down().move_to_location(*end).pointer_up()
    chain.perform()


@in_each_browser
def test_whole_words_are_marked_and_the_view_stays(page, serve):
    server, text = serve("entities"), "🙂 Peter flew to Oslo" + "\nand on" * 30 + " with Acme Air"
    server.add(text=text, entities=samples.marked(text, PER="Peter", LOC="Oslo"))
    page.visit(server)
    page.ask(text)
    page.click(".markable mark", "Peter")
    page.press("0")
    page.execute_script("arguments[0].scrollTop = 9999", page.see(".markable"))
    drag(page, *[middle_of(page, "ith")] * 2)
    page.see(".hint", "“with”")
    x, y = middle_of(page, "cm")
    drag(page, (x, y), (page.see(".markable").rect["width"] + 300, y))  # It ends outside.
    page.see(".hint", "“Acme Air”")
    page.press("/", "ORG")
    page.click(".make")
    page.see(".markable mark[data-label=ORG]", "Acme Air")
    page.see(".state-of-draft", "Not saved")
    page.click(".confirm")
    page.see(".saved")
    assert server.stored()[0]["entities"] == samples.marked(text, LOC="Oslo", ORG="Acme Air")
    page.see(".mentions", "Acme Air")
    assert page.execute_script("return arguments[0].scrollTop", page.see(".markable")) > 100


@in_each_browser
def test_a_file_is_worked_through_by_keyboard_and_across_a_reload(page, server, tmp_path):
    texts = ["rain is pouring hard", "my parcel is late", "the sun is shining so"]
    answers = dict(zip(texts, server.answers(texts), strict=True))
    first, second, third = (pick.input for pick in nearfit.load(server.path).next(texts))
    assert [first, second, third] != texts
    page.visit(server, "#queue")
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{"text"\n')
    page.load(tmp_path / "bad.jsonl")
    page.see(".failure", "bad.jsonl, line 2")
    (tmp_path / "new.csv").write_text("".join(f"{text}\n" for text in texts))
    page.load(tmp_path / "new.csv")
    page.click(".question button")
    page.see(".reason", "Unlike anything stored; stands for 1 input")

    for shown, key in [(first, "j"), (second, "1")]:
        page.read(".input", shown)
        page.press(key)
    page.see(".saved")
    page.refresh()
    page.see(".input", third)
    page.hold(Keys.CONTROL, "z")
    for shown, key in [(second, Keys.ENTER), (third, "2"), (first, "/")]:
        page.read(".input", shown)
        page.press(key)
    page.press("post")
    page.click(".make")
    page.see(".empty", "All done")
    assert {e["text"]: e["label"] for e in server.stored()} == {
        first: "post", second: answers[second]["label"], third: "sun",
    }  # fmt: skip


def test_a_suspect_is_corrected_then_found_in_the_memory_and_erased(page, server):
    server.add(text="rain hasn't stopped pouring", label="sun")
    page.visit(server, "#suspects")
    page.see(".stored", "stopped")
    page.click("button", "Accept")
    page.see(".outcome", "Saved")
    page.click("nav a", "Memory")
    page.see("[type=search]").send_keys("HASN’T STOP ")
    page.see(".quiet", "1–1 of 1")
    page.click("nav a", "Ask")
    page.click("nav a", "Memory")
    page.refresh()
    page.see(".quiet", "1–1 of 1")
    page.see(".stored .chip", "rain")
    page.click("button", "Erase")
    page.click("button", "Erase for good")
    page.see(".empty", "Nothing matches")
    assert server.count() == 60
    assert not page.see(".undo").is_enabled()


def test_a_suspect_that_is_left_stays_away(page, server):
    number = server.add(text="rain is pouring all week", label="sun")
    page.visit(server, "#suspects")
    page.click("button", "Leave it")
    page.see(".outcome", "Saved")
    assert number not in [own.example.id for own in nearfit.load(server.path).check()]
    page.click(".undo")
    page.see(".saved", "Undid")
    assert number in [own.example.id for own in nearfit.load(server.path).check()]


@pytest.mark.parametrize("name", ["multilabel", "pair", "image"])
def test_every_kind_of_answer_can_get_a_new_label(page, serve, tmp_path, name):
    server, query = serve(name), KINDS[name].query
    page.visit(server)
    if name == "image":
        samples.shape("disc", 90).save(tmp_path / "disc.png")
        page.load(tmp_path / "disc.png")
        page.see(".evidence img")
    else:
        page.ask(*(query if name == "pair" else [query]))
    page.see(".editor input").send_keys("wind")
    page.click(".make")
    if name == "multilabel":
        page.click(".confirm")
    page.see(ANSWER, "This very input is stored")
    found = server.answer(query)
    assert found.get("label") == "wind" or found["labels"] == ["rain", "wind"]


def test_pictures_keep_their_names_and_a_bad_one_is_named(page, serve, tmp_path):
    server, files = serve("image"), [tmp_path / "wide.tiff", tmp_path / "broken.png"]
    Image.new("RGB", (5000, 900), "red").save(files[0])
    files[1].write_bytes(b"no picture")
    assert files[0].stat().st_size > 13e6  # In base64, that passes the limit of other bodies.
    page.resize(360, 700)
    page.visit(server, "#queue")
    page.load(*files)
    page.see(".left-out", "broken.png")
    assert page.execute_script("return arguments[0].naturalWidth", page.see(".input img"))
    page.read(".input")
    page.click(".choice", "disc")
    page.see(".saved")
    assert server.stored()[0]["image"] == "wide.tiff"
    page.click("nav a", "Ask")
    page.load(files[0])
    page.see(ANSWER, "This very input is stored")
    page.click(".choice", "square")
    page.see(".saved", "as square")
    assert [example["label"] for example in server.stored()] == ["square"]
    assert nearfit.load(server.path).predict([files[0]])[0].rung == "memory"
    page.click("nav a", "Memory")
    page.see(".stored img")
    assert not page.overflows()


def test_a_reader_sees_no_texts_and_can_sign_in_with_another_token(page, serve):
    server = serve(tokens=("full-" * 4, "read-" * 4))
    page.visit(server)
    page.see("[type=password]").send_keys("guess", Keys.ENTER)
    page.see(".empty", "That token is wrong")
    page.press("read-" * 4, Keys.ENTER)
    page.ask("heavy rain")
    page.see(".evidence", "hides this example")
    assert [link.text for link in page.all("nav a")] == ["Ask"]
    assert not page.all(".choice")
    page.click("button", "Sign out")
    page.see("[type=password]").send_keys("full-" * 4, Keys.ENTER)
    page.ask("heavy rain")

    page.execute_script("sessionStorage.setItem('nearfit-token', 'outdated')")
    page.click(".choice", "sun")
    page.see(".empty", "The token has changed")
    page.press("full-" * 4, Keys.ENTER)
    page.see(".saved", "as sun")

    page.execute_script("sessionStorage.setItem('nearfit-token', 'outdated')")
    page.see("[type=password]").send_keys("read-" * 4, Keys.ENTER)
    page.see("#facts", "read-only")
    assert "heavy rain" not in page.execute_script("return document.body.textContent")


def test_a_map_answers_until_its_server_is_gone(page, serve):
    server = serve("map")
    page.visit(server)
    page.see("input").send_keys("s150", Keys.ENTER)
    page.see(".rows li:first-child", MARKUP)
    page.press("x", Keys.ENTER)
    page.see(".empty", "Unknown word")
    server.stop()
    page.press(Keys.ENTER)
    page.see(".failure", "does not answer")


def test_a_folder_lists_its_models_and_each_has_its_page(page, serve, folder):
    server = serve(folder().parent)
    page.visit(server)
    page.click("main a", "class")
    page.see("#name", "class")
    assert page.title.startswith("class")
    page.ask("heavy rain is falling")
    page.click(".choice", "sun")
    page.see(ANSWER, "This very input is stored")
    page.click("header a", "API")
    page.see("#name", "class")
    page.click("#name a", "Models")
    page.see("main a", "class")


@pytest.mark.parametrize("name", ["class", "entities"])
def test_the_api_pages_samples_work_and_make_no_label(page, serve, name):
    server = serve(name)
    server.add(**KINDS[name].fields, **({"label": "sun"} if name == "class" else {"entities": []}))
    labels = set(server.get("/info").json()["labels"])
    page.visit(server, "docs")
    page.see("summary", "/predict")
    undo = page.see(".route", "/undo").find_element("css selector", "input")
    assert undo.get_attribute("value") == ""  # Never somebody else's change.
    for route in page.all(".route"):
        title = route.find_element("css selector", "summary")
        if title.text.startswith(("DELETE", "POST /refit")):
            assert "writes" in title.text
            continue
        title.click()
        if "/undo" in title.text:
            assert undo.get_attribute("value") == str(server.get("/info").json()["change"])
        route.find_element("css selector", "button").click()
        assert page.see("details[open] pre").text.startswith("200"), route.text
        title.click()
    assert set(server.get("/info").json()["labels"]) == labels


def test_the_page_marks_a_draw_and_plots_the_accuracy(page, server, tmp_path):
    texts = [f"rain is pouring on day {n}" for n in range(60)]
    rows = [
        {"text": f"{text}!", "label": "rain" if n % 5 else "sun"}
        for n, text in enumerate(texts[:50])
    ]
    for part in (rows[:25], rows[25:]):
        server.post("/examples", json={"examples": part, "random": True})
    (file := tmp_path / "new.txt").write_text("\n".join(texts))
    page.visit(server, "#queue")
    page.load(file)
    for place in range(1, 10):
        page.see(".place", f"{place} of")
        page.click("button", "Skip")
    page.read(".reason", "Drawn at random")
    page.click(".choice", "rain")
    page.see(".saved")
    page.click("nav a", "Traffic")
    page.see(".random_sample .figure", "the last 51 answers")
    page.see(".rates", "sun")
    points = server.get("/info").json()["live"]["random_sample"]["over_time"]
    titles = [point.get_attribute("title").split("%")[0] for point in page.all(".point")]
    assert titles == [f"{100 * point['accuracy']:.1f}" for point in points]
    page.resize(360, 700)
    assert not page.overflows()
