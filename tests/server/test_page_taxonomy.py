import nearfit
from tests.api.test_taxonomy import ROWS
from tests.server.browser import ANSWER


def test_the_page_offers_the_likeliest_labels_and_finds_the_rest(page, serve, encoder, tmp_path):
    rooms = [{"label": f"R{n}", "name": f"room {n}"} for n in range(250)]
    nearfit.fit(taxonomy=ROWS + rooms, encoder=encoder, frozen=True).save(tmp_path / "shop")
    server = serve(tmp_path / "shop")
    page.visit(server)
    page.see("#facts", "256 labels")
    for text, answer, typed, title in (
        ("a large wok", "K2 pans", "digging", "G1 spades"),
        ("water boilers", "K1 kettles", "r249", "R249 room 249"),
    ):
        page.ask(text)
        page.see(ANSWER, answer)
        page.see(".evidence", "in the taxonomy")
        assert len(page.all(".choice")) == 5
        page.see("[aria-label='Another label']").send_keys(typed)
        assert not page.all(".make")
        page.click(".offers .choice", title)
        page.see(".saved", title)
    assert [example["label"] for example in server.stored()] == ["G1", "R249"]
