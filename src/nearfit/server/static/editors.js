// A way to give a target, for each task. An editor is an element, and what it does on a key.
// A class is saved as it is chosen. Anything else is a draft on its item until it is confirmed.

import { tell } from "./changes.js";
import { button, fill, form, h, isShortcut } from "./dom.js";
import { labelNames, model, same } from "./model.js";
import { KEYS, picker } from "./picker.js";
import { number } from "./show.js";
import { selector } from "./spans.js";

const LIKELY = 5;

/** A few labels keep their places from one input to the next. Of many, the likely are shown. */
function offered(scores) {
  const names = labelNames();
  if (!scores || names.length <= KEYS) return names.slice(0, KEYS);
  return names.toSorted((a, b) => (scores[b] ?? 0) - (scores[a] ?? 0)).slice(0, LIKELY);
}

function classEditor({ item, draft, confirm, ...options }) {
  const names = (item.names ??= offered(options.scores));
  const labels = picker({ ...options, names, pick: confirm });
  return { ...labels, show: () => labels.mark([draft() ?? []].flat()) };
}

function labelSetEditor({ item, draft, change, ...options }) {
  function pick(name, typed) {
    const others = draft().filter((own) => own !== name);
    change(typed || others.length === draft().length ? [...others, name].sort() : others);
  }
  const names = (item.names ??= offered(options.scores));
  const labels = picker({ ...options, names, pick, several: true });
  return { ...labels, show: () => labels.mark(draft()) };
}

/** Give a value and null, or else what is wrong with it. */
function parsed(text) {
  const plain = text.trim().replace("−", "-");
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(plain)) return [null, "Write that with a point, or no comma."];
  const valid = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?$/i.test(plain);
  return valid ? [Number(plain.replace(",", ".")), null] : [null, "Give a number, such as 3.5."];
}

function scoreEditor({ draft, change, confirm }) {
  const box = h("input", { inputmode: "decimal", "aria-label": "The right value" });
  const doubt = h(".line.wrap.doubt", { role: "alert" });
  const reset = () => (box.value = `${Number(draft().toPrecision(6))}`);
  reset();
  box.addEventListener("input", () => {
    fill(doubt);
    change(parsed(box.value)[0] ?? NaN);
  });
  function ready() {
    const [value, wrong] = parsed(box.value);
    if (wrong) return !fill(doubt, h("strong.bad", wrong));
    const [low, high] = model.range;
    const slack = (high - low || Math.abs(high) || 1) / 2;
    if (low === null || (value >= low - slack && value <= high + slack)) return true;
    const anyway = button("", () => confirm(value), `Save ${number(value)} anyway`);
    return !fill(doubt, `The stored values go from ${number(low)} to ${number(high)}.`, anyway);
  }
  function key({ key }) {
    if (/^[-/\d.,]$/.test(key)) {
      box.focus();
      box.select();
    }
    return key === "/"; // Any other goes on into the box.
  }
  const submit = () => ready() && confirm(draft());
  return { element: h(".stack", form(".line", submit, box), doubt), key, ready, reset, show() {} };
}

function entityEditor({ item, draft, change, made }) {
  const text = selector(item.example?.text ?? item.input, draft, item);
  function give(label) {
    const span = text.span();
    if (!span) return text.ask();
    const others = draft().filter((old) => old.end <= span.start || span.end <= old.start);
    const own = label ? [{ start: span.start, end: span.end, label }] : [];
    change([...others, ...own].sort((a, b) => a.start - b.start));
  }
  const more = button(".choice", () => give(null), h("kbd", "0"), "No entity");
  const names = (item.names ??= labelNames().slice(0, 2 * KEYS));
  const labels = picker({ names, pick: give, made, keys: true, more });
  function key(event) {
    if (text.key(event)) return true;
    if (!text.span()) return false;
    if (event.key !== "0") return labels.key(event);
    give(null);
    return true;
  }
  const element = h(".stack", text.element, labels.element);
  return { element, key, show: text.show, span: text.span, unused: labels.unused };
}

const EDITORS = {
  class: classEditor,
  multilabel: labelSetEditor,
  score: scoreEditor,
  entities: entityEditor,
};

/**
 * `save` gets a target and the labels that were made, and says whether it took them.
 * `stored` says that `target` needs no saving. With `keys`, Enter confirms.
 */
export function editor({ item, target, scores, save, stored, keys }) {
  const made = (item.made = (item.made ?? []).filter((name) => !(name in model.labels)));
  const isLabel = (part) => [...made, ...labelNames()].includes(part.label ?? part);
  if (Array.isArray(item.draft)) item.draft = item.draft.filter(isLabel);
  if (Number.isNaN(item.draft) || item.draft === null) item.draft = undefined;
  if (item.names?.some((name) => !isLabel(name))) delete item.names;
  const draft = () => item.draft ?? target;
  const accept = button(".primary.confirm", confirmDraft);
  const state = h("span.quiet.state-of-draft");

  function confirm(next) {
    if (stored && same(next, target) && !keys) return !tell("That is what is stored.");
    if (
      !save(
        next,
        made.filter((name) => !(name in model.labels)),
      )
    )
      return false;
    item.made = [];
    [target, stored] = [next, true];
    show();
    return true;
  }
  function confirmDraft() {
    if (own.unused?.())
      return tell(`“${own.unused()}” is typed but not chosen. Use it or clear it.`);
    if (own.ready?.() ?? true) confirm(draft());
  }
  function change(next) {
    item.draft = same(next, target) ? undefined : next;
    show();
  }
  function show() {
    const changed = item.draft !== undefined;
    fill(accept, changed ? "Save " : "It is right ", keys && h("kbd", "Enter"));
    accept.disabled = !!stored && !changed && !keys;
    fill(state, changed && "Not saved yet");
    dispatchEvent(new Event("draft"));
    own.show();
  }
  const own = EDITORS[model.task]({ item, draft, change, confirm, made, scores, keys });
  show();

  function key(event) {
    if (!isShortcut(event)) return false;
    if (event.key !== "Enter") return own.key(event);
    confirmDraft();
    return true;
  }
  const head = h(".line", h("h2.grow", "Correct it"), state, accept);
  const element = h(".stack.editor", head, own.element);
  element.addEventListener("revert", () => {
    change(target);
    own.reset?.();
  });
  const isInUse = () =>
    item.draft !== undefined ||
    own.unused?.() ||
    own.span?.() ||
    element.querySelector("input:focus");
  return { element, key, isInUse };
}
