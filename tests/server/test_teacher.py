"""A server with a teacher, and the figures of a server's traffic."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

import nearfit
from nearfit import InputError
from nearfit.server.running import open_service
from tests import samples

FULL, READ = "f" * 16, "r" * 16


@pytest.fixture
def taught(serve, endpoint):
    def start(tokens=(), **more):
        teacher = {"teacher": endpoint.url, "teacher_model": "small", "max_error": 0.01} | more
        return serve(tokens=tokens, cap=(100, teacher))

    return start


def metrics(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_only_the_full_token_makes_it_spend_or_store(taught, endpoint):
    server = taught((FULL, READ))
    server.headers["Authorization"] = f"Bearer {READ}"
    before = server.get("/info").json()
    answer = server.answer("a wet day")
    assert (answer["label"], answer["no_answer"], answer["answered_by"]) == (
        "rain",
        "unsure",
        "nearfit",
    )
    assert server.post("/page/withdrawals", json={"teacher": "small"}).status_code == 403
    assert server.get("/info").json() == before

    server.headers["Authorization"] = f"Bearer {FULL}"
    assert server.post("/predict", json={"inputs": ["a"], "teacher": "x"}).status_code == 422
    for options in ({"dry_run": True}, {"method": "base"}, {"budget": "5s"}, {"max_error": 0.3}):
        assert server.answer("a wet day", **options)["answered_by"] == "nearfit"
    assert endpoint.requests == []
    by = [server.answer("a wet day", evidence=1)["answered_by"] for _ in range(2)]
    assert by == ["teacher", "memory"]
    assert [row["meta"] for row in server.stored()] == [{"model_labelled": "small"}]
    assert server.get("/info").json()["teachers"]["small"]["asked"] == 1


def test_a_slow_teacher_holds_up_no_other_answer_and_the_cap_counts_for_all(
    taught, endpoint, until
):
    server, endpoint.rule = taught(max_calls=3), endpoint.stall
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(server.answer, f"day {n}") for n in range(3)]
        until(lambda: len(endpoint.requests) == 3)
        assert server.answer(samples.weather()[0][0])["answered_by"] == "memory"
        assert server.answer("one more day")["no_answer"] == "unsure"
        endpoint.released.set()
        assert [call.result()["answered_by"] for call in waiting] == ["teacher"] * 3
    values = metrics(server)
    assert values["nearfit_alone_ratio",] == 1 / 5
    assert values["nearfit_teacher_inputs_total", "asked", "small"] == 3
    assert values["nearfit_teacher_inputs_total", "failed", "small"] == 1


def test_the_checked_error_is_shown(taught, endpoint):
    server, endpoint.rule = taught(max_error=0.5), lambda _: {"label": "sun"}
    server.answers([f"sunshine for {n} hours" for n in range(700)], evidence=0)
    figures = server.get("/info").json()["teachers"]["small"]
    assert figures["checked"] > 0
    assert metrics(server)["nearfit_checked_error_ratio", "small"] == figures["checked_error"] == 0


def test_metrics_show_the_mix_of_labels_and_the_unfamiliar_inputs(server):
    server.add(text="bring an umbrella", label='a "b"\\')
    stored = samples.weather()[0]
    server.answers([stored[0], stored[1], "bring an umbrella", "", "sun and quarterly tax returns"])
    server.answer("not counted", dry_run=True)
    values = metrics(server)
    assert (values["nearfit_alone_ratio",], values["nearfit_unfamiliar_ratio",]) == (1, 0.25)
    assert values["nearfit_label_ratio", "rain"] == 0.5
    assert values["nearfit_label_ratio", 'a "b"\\'] == 0.25


def test_a_renewal_does_not_judge_earlier_inputs_again(server):
    server.answers([f"{text} again" for text in samples.weather()[0][::3]] + ["my tax return"])
    before = metrics(server)["nearfit_unfamiliar_ratio",]
    assert 0 < before < 1
    model = nearfit.load(server.path)
    model.add([f"the same old drizzle{'.' * n}" for n in range(90)], ["rain"] * 90)
    model.remove([row["id"] for row in model.examples()][:60])
    server.answer("not counted", dry_run=True)
    assert metrics(server)["nearfit_unfamiliar_ratio",] == before


def test_a_teacher_is_for_one_model(folder, endpoint):
    teacher = {"teacher": endpoint.url, "teacher_model": "small", "max_error": 0.01}
    with pytest.raises(InputError, match="one model"):
        open_service((path := folder()).parent, 100, teacher)
    with pytest.raises(InputError, match="needs --teacher"):
        open_service(path, 100, {"teacher": None, "max_error": 0.01})


def test_the_page_shows_the_traffic_and_takes_back_what_no_person_confirmed(page, taught, endpoint):
    server = taught(teacher_model="<b>small</b>")
    server.answers(["a wet day", "a dry day", "a mild day", samples.weather()[0][0]])
    page.visit(server)
    page.ask("not for the teacher")
    page.see(".verdict", "Unsure")
    page.ask("a wet day")
    page.read(".verdict", "model-labelled, by <b>small</b>")
    page.click(".confirm")
    page.see(".saved")
    assert len(endpoint.requests) == 3

    page.click("nav a", "Traffic")
    page.see(".figure", "25.0%")
    page.read(".mix", "rain")
    page.resize(360, 700)
    assert not page.overflows()
    page.click(".teacher button")
    page.see(".saved", "Took back")
    assert [(row["text"], row.get("meta")) for row in server.stored()] == [("a wet day", None)]
