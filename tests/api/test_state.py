import nearfit
from tests import samples

VECTORS, ASKED = samples.clusters()[0], samples.clusters(3, seed=1)[0]


def state(answer):
    assert (answer.to_dict()["model"], answer.to_dict()["change"]) == (answer.model, answer.change)
    return answer.model, answer.change


def test_an_answer_names_its_model_and_the_last_change(tmp_path):
    fitted = nearfit.fit(VECTORS, [*"abc"] * 20)
    fitted.save(tmp_path / "model")
    model = nearfit.load(tmp_path / "model")
    identity = model.info()["identity"]
    assert state(model.predict(ASKED)[0]) == (identity, 0) != state(fitted.predict(ASKED)[0])
    changes = lambda: model.add(ASKED, [*"abc"]), model.undo, model.refit, model.tune
    for number, change in enumerate(changes, 1):
        change()
        for options in ({}, {"method": "base"}, {"labels": "a"}, {"max_error": 1e-9}):
            assert state(model.predict(ASKED, **options)[0]) == (identity, number)
        assert model.info()["change"] == model.log()[0]["change"] == number


def test_a_teachers_answer_names_the_state_that_asked():
    model = nearfit.fit(VECTORS, [*"abc"] * 20)
    model.add_label("d")
    (answer,) = model.predict(ASKED[:1], teacher=lambda inputs: ["d"] * len(inputs), max_error=0.01)
    assert (answer.answered_by, state(answer)) == ("teacher", (model.info()["identity"], 1))


def test_a_customers_answer_names_their_own_last_change():
    rows = [
        {"vector": vector.tolist(), "label": "abc"[n % 3], "shop": "xy"[n % 2]}
        for n, vector in enumerate(VECTORS)
    ]
    model = nearfit.fit(rows, tenant="shop")
    for shop in "xyy":
        model.add(ASKED[:1] + model.info()["change"], ["a"], where={"shop": shop})
    assert [model.predict(ASKED, where={"shop": shop})[0].change for shop in "xyz"] == [1, 3, 0]
