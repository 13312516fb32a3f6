// A way to give a target, for each task. An editor is an element, and what it does on a key.
// A class is saved as it is chosen. Anything else is a draft on its item until it is confirmed.

import { remember, stateOf } from "./changes.js";
import { button, fill, form, h, isShortcut } from "./dom.js";
import { model, number, same } from "./model.js";
import { isSaving } from "./outbox.js";
import { KEYS, picker } from "./picker.js";
import { tell } from "./seen.js";
import { selector } from "./spans.js";

const LIKELY = 5;
const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };
let entityNames = []; // in the order of their keys, which is the same for every text

/** A few labels keep their places, oldest first, for every input. Of many, the likely are shown. */
function offered({ labels }, scores, most = LIKELY) {
  if (labels.size <= KEYS) return [...labels.keys()];
  const names = Object.keys(scores).filter((name) => labels.has(name));
  return names.toSorted((a, b) => scores[b] - scores[a]).slice(0, most);
}

function classEditor({ state, draft, confirm, likely, ...options }) {
  const names = (state.names ??= offered(options.output, likely));
  const labels = picker({ ...options, names, pick: confirm });
  return { ...labels, show: () => labels.mark([draft() ?? []].flat()) };
}

function labelSetEditor({ state, draft, change, likely, ...options }) {
  const chosen = () => draft() ?? [];
  function pick(name, typed) {
    const others = chosen().filter((other) => other !== name);
    change(typed || others.length === chosen().length ? [...others, name].sort() : others);
  }
  const names = (state.names ??= offered(options.output, likely));
  const labels = picker({ ...options, names, pick, several: true });
  return { ...labels, show: () => labels.mark(chosen()) };
}

/** Give a value and null, or else what is wrong with it. */
function parsed(text) {
  const plain = text.trim().replace("−", "-");
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(plain)) return [null, "Write that with a point, or no comma."];
  const valid = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?$/i.test(plain);
  return valid ? [Number(plain.replace(",", ".")), null] : [null, "Give a number, such as 3.5."];
}

function scoreEditor({ output, draft, change, confirm }) {
  const box = h("input", { inputmode: "decimal", "aria-label": "The right value" });
  const doubt = h(".line.wrap.doubt", { role: "alert" });
  const reset = () => (box.value = `${draft() ?? ""}`);
  reset();
  box.addEventListener("input", () => {
    fill(doubt);
    change(parsed(box.value)[0] ?? NaN, true);
  });
  function ready() {
    const [value, wrong] = parsed(box.value);
    if (wrong) return !fill(doubt, h("strong.bad", wrong));
    const [low, high] = output.range;
    const slack = (high - low || Math.abs(high) || 1) / 2;
    if (low === null || (value >= low - slack && value <= high + slack)) return true;
    const anyway = button("", () => confirm(value), `Save ${number(value)} anyway`);
    return !fill(doubt, `The stored values go from ${number(low)} to ${number(high)}.`, anyway);
  }
  function key({ key }) {
    if (!/^[-/\d.,]$/.test(key)) return false;
    box.focus();
    if (key === "/") box.select();
    else {
      box.value = key;
      box.dispatchEvent(new Event("input"));
    }
    return true;
  }
  const submit = () => ready() && confirm(draft());
  return { element: h(".stack", form(".line", submit, box), doubt), key, ready, reset, show() {} };
}

function entityEditor({ item, output, draft, change, made, isLabel }) {
  const text = selector(item.example?.text ?? item.input, draft, item);
  function give(label, typed) {
    const span = text.span();
    if (!span) return text.ask();
    const others = draft().filter((old) => old.end <= span.start || span.end <= old.start);
    const marks = label ? [{ start: span.start, end: span.end, label }] : [];
    if (typed) entityNames = labels.add(label, true);
    change([...others, ...marks].sort((a, b) => a.start - b.start));
  }
  const more = button(".choice", () => give(null), h("kbd", "0"), "No entity");
  const ordered = new Set([...entityNames, ...offered(output, model.labels, 2 * KEYS), ...made]);
  const names = [...ordered].filter(isLabel);
  if (!entityNames.length) entityNames = names;
  const labels = picker({ output, names, pick: give, made, keys: true, more });
  function key(event) {
    if (text.key(event)) return true;
    if (event.key !== "0") return labels.key(event);
    give(null);
    return true;
  }
  const element = h(".stack", text.element, labels.element);
  return {
    element,
    key,
    show: text.show,
    span: text.span,
    unused: labels.unused,
    names,
  };
}

const EDITORS = {
  class: classEditor,
  multilabel: labelSetEditor,
  score: scoreEditor,
  entities: entityEditor,
};

/**
 * `save` gets a target and the labels that were made, and says whether it took them.
 * `stored` says that `target` needs no saving. `likely` has the scores by which labels are offered,
 * and `scores` those that are shown. With `keys`, Enter confirms.
 */
export function editor({ item, output, target, scores, likely, save, stored, keys }) {
  // A guess is stored as it is shown.
  if (typeof target === "number" && !stored) target = Number(number(target).replaceAll(",", ""));
  const state = stateOf(item, output);
  const isNew = (name) => !output.labels.has(name);
  const made = (state.made = (state.made ?? []).filter(isNew));
  const isLabel = (part) => !isNew(part.label ?? part) || made.includes(part.label ?? part);
  if (Array.isArray(state.draft)) state.draft = state.draft.filter(isLabel);
  if (Number.isNaN(state.draft) || state.draft === null) state.draft = undefined;
  if (state.names?.some((name) => !isLabel(name))) delete state.names;
  // The drafts that undo and redo lead to.
  if (state.draft === undefined || !state.steps) state.steps = { undo: [], redo: [] };
  const draft = () => state.draft ?? target;
  const accept = button(".primary.confirm", confirmDraft);
  const note = h("span.quiet.state-of-draft");

  function confirm(next) {
    if (stored && same(next, target) && !keys && !isSaving(item, output))
      return !tell("That is what is stored.");
    if (!save(next, made.filter(isNew))) return false;
    Object.assign(state, { made: [], steps: { undo: [], redo: [] } });
    [target, stored] = [next, true];
    show();
    return true;
  }
  function confirmDraft() {
    if (controls.unused?.())
      return tell(`“${controls.unused()}” is typed but not chosen. Use it or clear it.`);
    if (draft() == null) return tell("There is no answer to confirm. Give one first.");
    if (controls.ready?.() ?? true) confirm(draft());
  }
  /** What is `typed` is one step, however many keys it takes. */
  function change(next, typed) {
    if (!typed && !same(next, draft())) state.steps.undo.push(draft());
    state.steps.redo = [];
    setDraft(next);
  }
  function setDraft(next) {
    state.draft = same(next, target) ? undefined : next;
    remember(item);
    show();
  }
  function step(event) {
    const [way, { undo, redo }] = [event.type, state.steps];
    const [from, to] = way === "undo" ? [undo, redo] : [redo, undo];
    if (!from.length && (way === "redo" || state.draft === undefined)) return;
    event.preventDefault();
    to.push(draft());
    setDraft(from.pop() ?? target);
    controls.reset?.();
    tell(way === "undo" ? "Dropped the last step that was not saved." : "Brought that step back.");
  }
  function show() {
    const [changed, lacking] = [state.draft !== undefined, target === undefined];
    fill(accept, changed || lacking ? "Save " : "It is right ", keys && h("kbd", "Enter"));
    accept.disabled = !changed && (lacking || (!!stored && !keys));
    fill(note, changed && "Not saved yet");
    dispatchEvent(new Event("draft"));
    controls.show();
  }
  const means = { draft, change, confirm, made, isLabel };
  const controls = EDITORS[output.task]({ item, output, state, scores, likely, keys, ...means });
  show();

  function key(event) {
    if (!isShortcut(event)) return false;
    if (event.key !== "Enter") return controls.key(event);
    confirmDraft();
    return true;
  }
  const head = h(".line", h("h2.grow", "Correct it"), note, accept);
  const element = h(".stack.editor", head, controls.element);
  for (const way of ["undo", "redo"]) element.addEventListener(way, step);
  const isInUse = () =>
    state.draft !== undefined ||
    controls.unused?.() ||
    controls.span?.() ||
    element.querySelector("input:focus");
  const names = [...(controls.names ?? [])];
  /** What Enter and the other keys stand for. */
  const face = () => [draft(), names];
  return { output, element, key, isInUse, face };
}

/** Keys go to one of an item's editors at a time. The item keeps that one's `output`. */
export function inTurns(item, editors) {
  const current = () => editors.find(({ output }) => output === item.output) ?? editors[0];
  function turnTo(output) {
    item.output = output;
    for (const { element } of editors)
      element.classList.toggle("current", element === current().element);
  }
  function moveTo(output) {
    turnTo(output);
    current().element.scrollIntoView({ block: "nearest" });
  }
  function key(event) {
    const by = editors.length > 1 && isShortcut(event) && ARROWS[event.key];
    if (!by) return current().key(event);
    moveTo(editors.at((editors.indexOf(current()) + by) % editors.length).output);
    return true;
  }
  for (const { element, output } of editors)
    element.onpointerdown = element.oninput = () => turnTo(output);
  turnTo(item.output);
  return { current, moveTo, key };
}
