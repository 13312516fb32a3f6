"""A dated model, from its fit to a server."""

import nearfit


def test_a_dated_model_takes_times_over_http_and_keeps_them_in_an_edit(serve, tmp_path):
    rows = [{"vector": [1, n], "label": "ab"[n % 2], "at": "2026-03-01"} for n in range(4)]
    nearfit.fit(rows, time="at", frozen=True).save(tmp_path / "model")
    server = serve(tmp_path / "model")

    path = f"/examples/{server.add(vector=[2, 1], label='a', time='2026-04-01T02:00+02:00')}"
    server.patch(path, json={"label": "b", "version": server.get(path).json()["version"]})
    example = server.get(path).json()
    assert (example["label"], example["meta"]) == ("b", {"time": "2026-04-01T00:00:00+00:00"})

    unclear = {"vector": [3, 1], "label": "a", "meta": {"time": "01/02/2026"}}
    assert "month" in server.post("/examples", json={"examples": [unclear]}).json()["detail"]
