// The one view of a map: a word's best labels, and the training pairs nearest to it.

import { read } from "./api.js";
import { empty, field, fill, form, h, slot } from "./dom.js";
import { bar } from "./show.js";

const row = (name, note, score) =>
  h(
    "li.line",
    h("bdi", name),
    h("span.quiet.grow", note),
    h("span.weight", bar(score), score.toFixed(2)),
  );

const card = (title, rows) => h("section.card", h("h2", title), h("ol.rows", rows));

export function mapView() {
  const word = h("input", { required: true, placeholder: "A word of the source" });
  const unseen = h("input", { type: "checkbox" });
  const place = slot();
  const submit = () =>
    place.load("Mapping", async () => {
      const question = { inputs: [word.value.trim()], k: 10, unseen_only: unseen.checked };
      const [answer] = (await read("predict", question)).predictions;
      const unknown = `The map has no vector for “${answer.input}”. Check its spelling.`;
      if (!answer.label) return empty("Unknown word", unknown);
      const labels = answer.candidates.map((c) =>
        row(c.label, c.seen && "seen in training", c.score),
      );
      const pairs = answer.evidence.map((p) =>
        row(`${p.source ?? "…"} → ${p.label}`, "", p.similarity),
      );
      return h(".split", card("Best labels", labels), card("Nearest training pairs", pairs));
    });
  fill(place.element, empty("Ask the map", "A word's best labels appear here."));
  const controls = [field("Word", word), h("label.line.tick", unseen, "Only unseen labels")];
  const ask = form(".card.ask", submit, controls, h("button.primary", "Answer"));
  return { element: h(".stack", ask, place.element) };
}
