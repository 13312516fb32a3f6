from prometheus_client.parser import text_string_to_metric_families

TEXTS = [f"rain is pouring on day {n}" for n in range(120)]


def ranked(server, texts):
    body = {"inputs": texts, "queue": "q", "first": 0, "total": len(texts)}
    return server.post("/page/ranking", json=body).json()["order"]


def test_the_queue_gives_every_tenth_place_to_a_draw_that_ranking_again_keeps(server):
    def draws(texts):
        order = ranked(server, texts)
        assert sorted(entry["row"] for entry in order) == [*range(len(texts))]
        return {n: texts[e["row"]] for n, e in enumerate(order) if e.get("reason") == "random"}

    first = draws(TEXTS)
    assert [*first][:5] == [9, 19, 29, 39, 49]
    server.add(text=first[9], label="sun")  # Leaving out what was corrected would flatter it.
    assert draws(TEXTS[::-1]) == first
    assert draws(TEXTS[:40]) == {}


def test_info_and_metrics_give_both_samples(server):
    rows = [{"text": text, "label": "rain" if n else "sun"} for n, text in enumerate(TEXTS[:4])]
    server.post("/examples", json={"examples": rows, "random": True})
    server.post("/page/confirmations", json={"id": 1, "version": 0})
    live = server.get("/info").json()["live"]
    assert (live["random_sample"]["accuracy"], live["biased_sample"]["answers"]) == (0.75, 1)
    figures = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(server.get("/metrics").text)
        for sample in family.samples
    }
    bounds = [figures["nearfit_live_accuracy_ratio", end] for end in ("low", "high", "estimate")]
    assert bounds == [*live["random_sample"]["interval"], 0.75]
    assert figures["nearfit_live_label_accuracy_ratio", "estimate", "sun"] == 0
    assert figures["nearfit_live_error_ratio", "0.2", "estimate"] == 0.25
    assert figures["nearfit_biased_accuracy_ratio", "estimate"] == 1
