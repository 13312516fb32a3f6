// The log: everybody's changes, each with what it replaced, and a way to take it back.

import { query, read } from "./api.js";
import { undoNumber } from "./changes.js";
import { address, button, empty, h, slot } from "./dom.js";
import { model, outputs, partOf, same, targetOf, textsOf } from "./model.js";
import { about } from "./seen.js";
import { count, marked, named, recordView, targetView } from "./show.js";

const PAGE = 25;
const EXAMPLES_SHOWN = 3;
const COUNTED = { added: "added", updated: "changed", removed: "taken out" };

const sizeOf = (change) => Object.keys(COUNTED).reduce((sum, n) => sum + (change[n] ?? 0), 0);

/** A change lists only its first examples, so a large one that does more than add may touch any. */
export const touches = (change, id) =>
  (sizeOf(change) > change.examples.length && sizeOf(change) > (change.added ?? 0)) ||
  change.examples.some((example) => example.id === id);

export function changeText(change) {
  const { kind, label, to, undoes } = change;
  const pool = change.pool ? ` and ${count(change.pool, "input")} of the pool` : "";
  if (kind === "remove") return `${count(sizeOf(change), "example")}${pool} erased`;
  if (kind === "confirm") return `${count(sizeOf(change), "example")} checked`;
  const taught = { teacher: "added", withdraw: "taken out" }[kind];
  if (taught) return `${count(sizeOf(change), "model-labelled example")} ${taught}`;
  const what = undoes ? `undo of change ${undoes}` : [kind, label, to && `→ ${to}`].join(" ");
  const counts = Object.entries(COUNTED)
    .filter(([name]) => change[name])
    .map(([name, word]) => `${count(change[name], "example")} ${word}`);
  return [...(["add", "edit"].includes(kind) ? [] : [what.trim()]), ...counts].join(", ");
}

function versionView(example) {
  if (example.fields) return recordView(example.fields);
  const texts = textsOf(example).map((text) => marked(text, example.entities));
  return texts.length ? texts : h("p.quiet", example.image ?? example.key ?? "A vector");
}

function stepView({ id, before, after }) {
  const shown = after ?? before;
  const link = h("a.quiet", { href: `#history?id=${id}` }, `#${id}`);
  if (!shown) return h(".step", h(".line", link, h("span.quiet", "erased")));
  const differ = (part) => before && after && !same(part(before), part(after));
  const marks = model.task === "entities" && differ(targetOf);
  const reworded = differ((example) => example.fields ?? textsOf(example)) || marks;
  const targets = outputs.map((output) => {
    const part = (example) => partOf(targetOf(example), output);
    const view = (example) =>
      part(example) === undefined ? h("span.quiet", "not given") : targetView(part(example), output);
    if (differ(part)) return named(output, view(before), "→", view(after));
    return part(shown) !== undefined && named(output, view(shown));
  });
  const words = h(".words", reworded && h("del", versionView(before)), versionView(shown));
  return h(after ? ".step" : ".step.gone", h(".line.wrap", link, targets), words);
}

function changeRow(change, whole) {
  const { change: number, at, by, kind, undone_by, examples } = change;
  const says = `change ${number}`;
  function undo({ target }) {
    target.disabled = true;
    undoNumber(number, says);
  }
  const shown = whole ? examples : examples.slice(0, EXAMPLES_SHOWN);
  const left = whole ? 0 : sizeOf(change) - shown.length;
  const row = h(
    "li.change",
    h(
      ".line.wrap",
      h("strong", `Change ${number}:`),
      h("span.grow", changeText(change)),
      h("span.quiet", [by, new Date(at).toLocaleString()].filter(Boolean).join(" · ")),
      undone_by
        ? h("span.quiet", `undone by ${undone_by}`)
        : kind !== "remove" && button(".plain", undo, "Undo"),
    ),
    shown.map(stepView),
    left > 0 && h("a.quiet", { href: `#history?change=${number}` }, `and ${left} more`),
  );
  return about(row, number);
}

export function historyView() {
  const list = slot();
  async function page() {
    const { id, change, before } = address.get();
    const asked = query({ id, change, before, limit: PAGE });
    const { changes } = await read(`changes?${asked}`);
    const all = (id || change || before) && h("a", { href: "#history" }, "All changes");
    if (!changes.length) return empty("No changes", "Each will be listed here.", all);
    const href = `#history?${query({ id, before: changes.at(-1).change })}`;
    const title = id ? `Changes of example #${id}` : "Changes, the newest first";
    return h(
      "section.card",
      h(".line", h("h2.grow", title), all),
      h(
        "ol.rows",
        changes.map((logged) => changeRow(logged, id || change)),
      ),
      changes.length === PAGE && h("a", { href }, "Older"),
    );
  }
  // Rows would move under a pointer that is on its way to an Undo. They wait for it to leave.
  let stale = false;
  function changed({ foreign }) {
    stale = foreign && !!list.element.querySelector("button:hover");
    if (!stale) list.update("Reading the log", page);
  }
  list.element.addEventListener("pointerout", () => stale && changed({ foreign: true }));
  return { element: list.element, open: () => list.load("Reading the log", page), changed };
}
