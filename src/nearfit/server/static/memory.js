// Browse and search the stored examples, and refit the base on them.

import { call, query } from "./api.js";
import { attempt } from "./changes.js";
import { button, empty, field, fill, form, h, slot } from "./dom.js";
import { labelNames, model, refresh } from "./model.js";
import { count, number } from "./show.js";
import { storedRow } from "./stored.js";

const PAGE = 25;

function refitBar() {
  const element = h(".card.line.wrap");
  let timer;
  async function begin() {
    await call("POST", "refit");
    return "A new base is being trained.";
  }
  function draw() {
    const { state, error } = model.refit;
    clearTimeout(timer);
    if (state === "running") {
      timer = setTimeout(() => refresh().catch(draw), 1000);
      return fill(element, h(".spinner"), "Training a new base. The old one answers meanwhile.");
    }
    const unseen = `The base has not seen ${count(model.unseen_by_base, "example")}.`;
    const text = model.unseen_by_base ? unseen : "The base has seen every example.";
    const failed = state === "failed" && h("strong", ` The last refit failed: ${error}`);
    fill(
      element,
      h("span.grow", text, failed),
      button("", () => attempt(begin), "Refit the base"),
    );
  }
  addEventListener("model", draw);
  draw();
  return element;
}

export function memoryView() {
  const list = slot();
  let timer;
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(() => show(0), 200);
  }
  const search = h("input", { type: "search", placeholder: "Part of a text, or a key", oninput });
  const label = h("select", { onchange: () => show(0) });

  function listLabels() {
    const chosen = label.value;
    const option = (value) =>
      h("option", { value, selected: value === chosen }, `${value} (${model.labels[value]})`);
    fill(label, h("option", { value: "" }, "Any"), labelNames().map(option));
  }

  async function page(offset) {
    const asked = query({ search: search.value, label: label.value, offset, limit: PAGE });
    const { total, examples } = await call("GET", `examples?${asked}`);
    if (!total && (search.value || label.value)) {
      return empty("Nothing matches", "Try fewer words, or another label.");
    }
    if (!total) return empty("The memory is empty", "Correct an answer, and it will be here.");
    if (!examples.length) return page(offset - PAGE);
    const again = () => show(offset);
    const turn = (name, to) =>
      h("button", { disabled: to < 0 || to >= total, onclick: () => show(to) }, name);
    const range = `${number(offset + 1)}–${number(offset + examples.length)} of ${number(total)}`;
    return h(
      "section.card",
      h(
        "ol.rows",
        examples.map((example) => storedRow(example, again, again)),
      ),
      h(
        ".line",
        h("span.quiet.grow", range),
        turn("Newer", offset - PAGE),
        turn("Older", offset + PAGE),
      ),
    );
  }
  const show = (offset) => list.load("Searching", () => page(offset));

  addEventListener("model", listLabels);
  listLabels();
  const filters = [field("Search", search), model.task !== "score" && field("Label", label)];
  const element = h(
    ".stack",
    form(".card.ask", () => show(0), filters),
    list.element,
    refitBar(),
  );
  return { element, open: () => show(0) };
}
