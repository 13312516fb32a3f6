// A way to give a target, for each task. An editor is an element, and what it does on a key.

import { button, fill, form, h } from "./dom.js";
import { labelNames, model } from "./model.js";
import { bar, chip, marked, percent } from "./show.js";
import { selectedSpan, stepped } from "./spans.js";

const LIKELY = 5;
const KEYS = 9;
let lists = 0;

/** Buttons for some labels, and a box for any other, new ones too. */
function picker(names, pick, { chosen = [], scores } = {}) {
  const list = h("datalist", { id: `labels-${++lists}` });
  fill(
    list,
    labelNames().map((value) => h("option", { value })),
  );
  const hint = "Another or a new label";
  const box = h("input.grow", { list: list.id, placeholder: hint, "aria-label": hint });
  const choice = (name, place) =>
    h(
      "button.choice",
      { type: "button", "aria-pressed": `${chosen.includes(name)}`, onclick: () => pick(name) },
      place < KEYS && h("kbd", `${place + 1}`),
      h("span.grow", chip(name)),
      scores && [bar(scores[name] ?? 0), h("span.share", percent(scores[name] ?? 0))],
    );
  const submit = () => box.value.trim() && pick(box.value.trim());
  const element = h(
    ".stack",
    h(scores ? ".choices" : ".choices.across", names.map(choice)),
    form(".line", submit, box, list, h("button", "Use")),
  );
  function key({ key }) {
    if (key === "/") box.focus();
    else if (/^[1-9]$/.test(key) && names[key - 1]) pick(names[key - 1]);
    else return false;
    return true;
  }
  return { element, key };
}

function likely(scores, chosen) {
  if (!scores) return [...new Set([...chosen, ...labelNames().slice(0, KEYS)])];
  const ranked = Object.keys(scores).sort((a, b) => scores[b] - scores[a]);
  return ranked.filter((name, place) => place < LIKELY || chosen.includes(name));
}

function classEditor({ target, scores, set }) {
  const chosen = [target ?? []].flat();
  return picker(likely(scores, chosen), set, { chosen, scores });
}

function labelSetEditor({ target, scores, set, names }) {
  const toggle = (name) =>
    set(target.includes(name) ? target.filter((n) => n !== name) : [...target, name].sort());
  // The labels keep their keys while an input is being corrected.
  const wanted = names.length ? target : likely(scores, target);
  names.push(...wanted.filter((name) => !names.includes(name)));
  return picker(names, toggle, { chosen: target, scores });
}

function scoreEditor({ target, set }) {
  const box = h("input", { type: "number", step: "any", required: true, value: target });
  box.setAttribute("aria-label", "The right value");
  const element = form(".line", () => set(box.valueAsNumber), box, h("button", "Use"));
  function key({ key }) {
    if (/^[-/\d]$/.test(key)) {
      box.focus();
      box.select();
    }
    return key === "/"; // A digit goes on into the box.
  }
  return { element, key };
}

function entityEditor({ text, target, set }) {
  const place = h(".markable");
  const hint = h("p.hint", { role: "status" });
  let span = null;

  function select(next) {
    span = next;
    fill(place, marked(text, target, span ? [span] : []));
    fill(
      hint,
      span
        ? `Choose a label for “${[...text].slice(span.start, span.end).join("")}”.`
        : [
            "Select words, or reach them with ",
            h("kbd", "←"),
            h("kbd", "→"),
            " and ",
            h("kbd", "Shift"),
            ". Then choose a label.",
          ],
    );
  }
  function give(label) {
    if (!span) return fill(hint, h("strong", "Select some words first."));
    const { start, end } = span;
    const others = target.filter((old) => old.end <= start || end <= old.start);
    set([...others, ...(label ? [{ start, end, label }] : [])].sort((a, b) => a.start - b.start));
  }
  function fromPointer(event) {
    const start = event.target.closest?.("mark")?.dataset.start;
    const next = selectedSpan(place, text) ?? target.find((old) => `${old.start}` === start);
    if (next) select(next);
  }
  const labels = picker(labelNames().slice(0, 2 * KEYS), give);
  const none = button(".choice", () => give(null), h("kbd", "0"), "No entity");
  labels.element.firstChild.append(none);
  const element = h(".stack", place, hint, labels.element);
  // Not on the text alone: a selection by touch is read only when a label is tapped.
  element.addEventListener("pointerup", fromPointer);
  select(null);

  function key(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) select(stepped(text, span, step, event.shiftKey));
    else if (event.key === "0") give(null);
    else return labels.key(event);
    return true;
  }
  return { element, key };
}

const EDITORS = {
  class: classEditor,
  multilabel: labelSetEditor,
  score: scoreEditor,
  entities: entityEditor,
};

/** `set` is called with each new target. `names` is where an editor keeps its labels' order. */
export const editor = (options) => EDITORS[model.task]({ names: [], ...options });
