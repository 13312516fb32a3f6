// Browse and search the stored examples, and refit the base on them. The address keeps the place.

import { query, read } from "./api.js";
import { itemOf, refit } from "./changes.js";
import { address, button, empty, field, fill, form, h, slot } from "./dom.js";
import { model, number, outputs, refitState, titleOf } from "./model.js";
import { bar, count } from "./show.js";
import { isBeingEdited, storedRow } from "./stored.js";

const PAGE = 25;

function refitBar() {
  const text = h("span.line.grow");
  const backup = h("input", { type: "checkbox", checked: true });
  const start = button("", () => refit(backup.checked), "Refit the base");
  function draw() {
    const { state, error, doing, share } = refitState();
    const unseen = `The base has not seen ${count(model.unseen_by_base, "example")}.`;
    const idle = model.unseen_by_base ? unseen : "The base has seen every example.";
    const said = {
      running: [
        h(".spinner"),
        `Refitting; the old base answers. ${doing ?? ""}`,
        share > 0 && bar(share),
      ],
      failed: h("strong.bad", `The last refit failed: ${error}`),
      done: `The refit is done. ${idle}`,
    };
    fill(text, said[state] ?? idle);
    start.disabled = state === "running";
  }
  addEventListener("status", draw);
  addEventListener("outbox", draw);
  draw();
  const title = "Without it, the refit cannot be undone, and nothing of an erased text stays.";
  const keep = h("label.line.tick", { title }, backup, "Keep the old base");
  return h(".card.line.wrap.refit", text, keep, start);
}

export function memoryView() {
  const list = slot();
  let timer;
  const find = () => show({ search: search.value, label: label.value });
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(find, 200);
  }
  const search = h("input", {
    type: "search",
    placeholder: "Part of a text, a key, or #id",
    oninput,
  });
  const label = h("select", { onchange: find });

  function listLabels() {
    const chosen = address.get().label;
    const option = (value) =>
      h("option", { value, selected: value === chosen }, `${titleOf(value)} (${model.labels[value] ?? 0})`);
    const names = [...new Set([...Object.keys(model.labels), chosen].filter(Boolean))].sort();
    fill(label, h("option", { value: "" }, "Any"), names.map(option));
  }

  async function page({ search, label, offset: given }) {
    const offset = Math.max(0, Math.trunc(given) || 0);
    const asked = query({ search, label, offset, limit: PAGE });
    const { total, examples } = await read(`examples?${asked}`);
    if (!total && (search || label)) {
      return empty("Nothing matches", "Try fewer words, or another label.");
    }
    if (!total) return empty("The memory is empty", "Correct an answer, and it will be here.");
    if (!examples.length) return page({ search, label, offset: total - 1 - ((total - 1) % PAGE) });
    const turn = (name, to) =>
      h(
        "button",
        {
          disabled: to <= -PAGE || to >= total,
          onclick: () => show({ search, label, offset: Math.max(0, to) }),
        },
        name,
      );
    const range = `${number(offset + 1)}–${number(offset + examples.length)} of ${number(total)}`;
    function row(example) {
      const element = storedRow(itemOf(example), () => {
        element.classList.add("pending");
        element.inert = true;
      });
      return element;
    }
    const turns = [turn("Newer", offset - PAGE), turn("Older", offset + PAGE)];
    return h(
      "section.card",
      h("ol.rows", examples.map(row)),
      h(".line", h("span.quiet.grow", range), turns),
    );
  }
  function show(place) {
    if (!element.isConnected) return;
    address.set("memory", place);
    return list.load("Searching", () => page(place));
  }
  function open() {
    search.value = address.get().search ?? "";
    listLabels();
    show(address.get());
  }
  /** A row that is being edited stays as it was seen. Its save is refused if it is out of date. */
  function changed() {
    if (document.activeElement !== label) listLabels();
    const work = async () => {
      const content = await page(address.get());
      return () => (isBeingEdited(list.element) ? list.element.firstChild : content);
    };
    if (!isBeingEdited(list.element)) list.update("Searching", work);
  }
  list.element.addEventListener("cancel", changed);
  const byLabel = outputs.some(({ task }) => task !== "score");
  const filters = [field("Search", search), byLabel && field("Label", label)];
  const element = h(".stack", model.owner && refitBar(), form(".card.ask", find, filters), list.element);
  return { element, open, changed };
}
