"""Whatever one customer does, no reply to another holds their text, key, metadata or label."""

import json
import random

import pytest

import nearfit
from nearfit.server.access import Tokens, read_tenant_tokens
from nearfit.server.limits import Limits
from tests import samples
from tests.server.browser import ANSWER
from tests.server.conftest import Served

OWNER = "the-token-of-the-owner"
SECRETS = {"ada": "aardvark", "bø b": "bumblebee", "7": "centipede"}  # only they ever use these
TOKENS = {shop: f"a-token-for-customer-{n}" for n, shop in enumerate(SECRETS)}
COMMON = ["rain is pouring hard", "the sun is out", "a grey and wet day"]


@pytest.fixture(scope="module")
def fitted(encoder, tmp_path_factory):
    shops, path = [*SECRETS] * 20, tmp_path_factory.mktemp("shops") / "model"
    rows = [
        {"text": f"{text} {SECRETS[shop]}", "label": label, "shop": shop}
        for text, label, shop in zip(*samples.weather(), shops, strict=True)
    ]
    rows += [{"text": f"hail {s}", "label": f"only {s}", "shop": x} for x, s in SECRETS.items()]
    nearfit.fit(rows, tenant="shop", encoder=encoder, frozen=True).save(path)
    return path


@pytest.fixture
def shops(fitted, copy_of, tmp_path, request):
    def start(path=None, *cap):
        file = tmp_path / "tokens.csv"
        file.write_text(
            "Customer,Token\n" + "".join(f"{x},{t}\n" for x, t in TOKENS.items()), "utf-8"
        )
        tokens = Tokens(OWNER, None, read_tenant_tokens(file))
        served = Served(path or copy_of(fitted), tokens, Limits(), *cap)
        request.addfinalizer(served.stop)
        return served

    return start


def signed(token):
    return {"Authorization": f"Bearer {token}"}


def any_request(dice, shop, changes):
    """Give a request that names any example or change, of whichever customer."""
    secret, number = SECRETS[shop], dice.randint(55, 75)
    text = dice.choice([*COMMON, f"{dice.choice(COMMON)} {secret}", f"hail {secret} {number % 3}"])
    label = dice.choice(["rain", "sun", f"only {secret}", f"new {secret}"])
    key, change = dice.choice([None, "1", f"key {secret}"]), dice.randint(1, changes + 1)
    example = {"text": text, "label": label, "key": key, "meta": {"note": secret}}
    by, fields = {"by": secret}, {"text": text, "label": label}
    asked = {
        "inputs": [text, "hail"],
        "evidence": 50,
        "method": dice.choice(["single", "vote", "base"]),
    }
    return dice.choice(
        [
            *[("POST", "/examples", {"examples": [example], "random": number % 2 == 0} | by)] * 5,
            *[("POST", "/predict", asked)] * 2,
            ("POST", "/predict", asked | {"where": {"shop": dice.choice([*SECRETS])}}),
            ("POST", "/predict", asked | {"labels": ["only"]}),
            ("POST", "/examples", {"examples": [example | {"label": "only"}], "dry_run": True}),
            ("POST", "/examples", {"examples": [fields | {"meta": {"shop": "ada"}}]}),
            ("PATCH", f"/examples/{number}", {"label": label, "version": 0} | by),
            ("DELETE", f"/examples/{number}?copies=true", None),
            ("POST", f"/changes/{change}/undo", by),
            ("POST", "/page/predict", {"input": text}),
            ("POST", "/page/corrections", {"fields": fields, "new_labels": [label]} | by),
            ("POST", "/page/confirmations", {"id": number, "version": 0} | by),
            ("POST", "/page/ranking", {"inputs": COMMON, "queue": "q", "first": 0, "total": 3}),
            *(("GET", f"{path}{number}", None) for path in ("/examples/", "/page/likely/")),
            (
                "GET",
                f"/changes?{dice.choice(['', f'id={number}', f'change={change}', 'key=1'])}",
                None,
            ),
            ("GET", f"/examples?search={dice.choice(['', '1', 'hail', f'%23{number}'])}", None),
            *(("GET", path, None) for path in ("/info", "/suspects", "/page/traffic", "/metrics")),
            ("GET", f"/page/effects/{change}", None),
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_no_reply_holds_anything_of_another_customer(shops, seed):
    server, dice, changes, answered = shops(), random.Random(seed), 0, set()

    def examples_of(shop):
        return server.get("/examples?limit=1000", headers=signed(TOKENS[shop])).json()

    for turn in range(150):
        shop, other = dice.sample([*SECRETS], 2)
        method, path, body = any_request(dice, shop, changes)
        before = examples_of(other)
        headers = signed(TOKENS[shop]) | {"Idempotency-Key": f"{turn // 2} {path}"}
        reply = server.request(method, path, json=body, headers=headers)
        assert reply.status_code < 500, reply.text
        assert {secret for secret in SECRETS.values() if secret in reply.text} <= {SECRETS[shop]}
        assert examples_of(other) == before
        changes += method != "GET" and '"change":' in reply.text
        answered |= (
            {path.split("?")[0].rstrip("0123456789")} if SECRETS[shop] in reply.text else set()
        )
    assert answered >= {"/predict", "/examples", "/changes", "/info"}


def test_a_customer_sees_only_their_part_of_the_owners_change(shops):
    server = shops()
    rows = [{"text": s, "label": "sun", "key": 1, "meta": {"shop": x}} for x, s in SECRETS.items()]
    assert (
        server.post("/examples", json={"examples": rows}, headers=signed(OWNER)).json()["added"]
        == 3
    )
    (change,) = server.get("/changes", headers=signed(TOKENS["ada"])).json()["changes"]
    assert (change["added"], [e["after"]["text"] for e in change["examples"]]) == (1, ["aardvark"])
    assert server.post("/changes/1/undo", headers=signed(TOKENS["ada"])).status_code == 409
    named = signed(OWNER) | {"Nearfit-Tenant": "b%C3%B8%20b"}
    assert server.get("/info", headers=named).json()["examples"] == 22
    assert server.get("/info", headers=named | signed(TOKENS["ada"])).status_code == 403


def test_a_customers_live_accuracy_is_of_their_own_inputs_and_labels(shops):
    server = shops()
    rows = [
        {"text": "hail", "label": label, "meta": {"shop": shop}}
        for shop, label in (("ada", "only aardvark"), ("7", "sun"))
    ]
    server.post("/examples", json={"examples": rows, "random": True}, headers=signed(OWNER))
    ada, bob, seven, owner = (
        server.get("/info", headers=signed(token)).json().get("live", {}).get("random_sample")
        for token in (*TOKENS.values(), OWNER)
    )
    assert (ada["accuracy"], ada["answers"], [*ada["labels"]]) == (1, 1, ["only aardvark"])
    assert (seven["accuracy"], seven["answers"], [*seven["labels"]]) == (0, 1, ["sun"])
    assert (bob, owner["answers"]) == (None, 2)


def test_a_question_or_an_example_with_no_customer_is_refused(shops):
    server = shops()
    for path, body in (
        ("/predict", {"inputs": ["hail"]}),
        ("/predict", {"inputs": ["hail"], "where": {}}),
        ("/predict", {"inputs": ["hail"], "where": {"shop": ["ada", "7"]}}),
        ("/page/predict", {"input": "hail"}),
        ("/examples", {"examples": [{"text": "hail", "label": "sun"}]}),
    ):
        reply = server.post(path, json=body, headers=signed(OWNER))
        assert (reply.status_code, "shop" in reply.text) == (422, True)


def test_a_teacher_is_shown_only_what_is_the_customers(shops, endpoint):
    server = shops(
        None, 100, {"teacher": endpoint.url, "teacher_model": "small", "max_error": 0.01}
    )
    asked = {"inputs": ["hail and wind"], "where": {"shop": 7}}
    (answer,) = server.post("/predict", json=asked, headers=signed(OWNER)).json()["predictions"]
    prompts = json.dumps(endpoint.requests)
    assert [secret in prompts for secret in SECRETS.values()] == [False, False, True]
    stored = server.get("/examples?limit=1", headers=signed(TOKENS["7"])).json()["examples"]
    assert (answer["answered_by"], stored[0]["text"]) == ("teacher", "hail and wind")


def test_in_a_folder_a_token_reaches_the_model_of_its_name(shops, folder, copy_of, tmp_path):
    for name in ("ada", "7"):
        copy_of(folder() if name == "ada" else tmp_path / "class", f"models/{name}")
    server = shops(tmp_path / "models")
    paths = "/models/ada/examples", "/models/7/examples", "/models", "/info"
    replies = [server.get(path, headers=signed(TOKENS["ada"])) for path in paths]
    assert [reply.status_code for reply in replies] == [200, 404, 403, 403]


def test_the_page_is_about_one_customer_at_a_time(shops, page):
    def sign_in(token):
        page.see("[type=password]").send_keys(token + "\n")

    server = shops()
    page.visit(server)
    sign_in(OWNER)
    page.see("[list=customers]").send_keys("bø b\n")
    page.see(".tenant", "bø b")
    for label in ("rain", "sun"):
        row = {"text": "hail", "label": label}
        server.post("/examples", json={"examples": [row]}, headers=signed(TOKENS["bø b"]))
    page.click("nav a", "Memory")
    page.click(".stored button", "Erase")
    page.click("button", "Erase for good")
    page.see("#facts", "21 examples")  # Its copy went too.
    page.click("button", "Sign out")
    sign_in(TOKENS["ada"])
    page.see(".tenant", "ada")
    page.click("nav a", "Ask")
    page.ask("hail")
    page.see(ANSWER, "only aardvark")
    assert [secret in page.page_source for secret in SECRETS.values()] == [True, False, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ada,a-token-for-customer-0\nbob,a-token-for-customer-1\n", "two columns under a header"),
        ("shop,token\nada,a-token\n", "line 2: the token must have 16"),
        ("token;shop\na-token-for-customer-0;a\na-token-for-customer-0;b\n", "line 3: another"),
    ],
)
def test_a_bad_file_of_tokens_is_refused_and_not_quoted(tmp_path, content, cause):
    (file := tmp_path / "tokens.csv").write_text(content)
    with pytest.raises(nearfit.InputError, match=cause) as refusal:
        read_tenant_tokens(file)
    assert "a-token" not in str(refusal.value)
