// Buttons for some labels, and a box that completes any other. Making a label is a step of its own.

import { button, fill, form, h } from "./dom.js";
import { bare, model } from "./model.js";
import { bar, chip, percent } from "./show.js";

export const KEYS = 9;
const MATCHES_SHOWN = 6;

/**
 * `pick` gets a name, and whether it was typed. New names are added to `made`.
 * With `several`, commas part names. With `keys`, the buttons show theirs.
 */
export function picker({ output, names, pick, made, scores, several, keys, more }) {
  const hint = "Another label";
  const box = h("input.grow", { placeholder: hint, "aria-label": hint, autocomplete: "off" });
  const offers = h(".choices.across.offers");
  const choices = h(scores ? ".choices" : ".choices.across");

  /** Give the labels of which a code, name or synonym passes a test. Codes and names come first. */
  function search(test) {
    const [first, later] = [made.filter((name) => !output.labels.has(name) && test(bare(name))), []];
    for (const [name, { words }] of output.labels) {
      const place = words.findIndex((word) => word && test(word));
      if (place >= 0) (place < 2 ? first : later).push(name);
    }
    return [...first, ...later];
  }
  function exact(text) {
    if (output.labels.has(text) || made.includes(text)) return text;
    const wanted = bare(text);
    const alike = search((word) => word === wanted);
    return alike.length === 1 ? alike[0] : null;
  }
  const typed = () =>
    (several && !exact(box.value) ? box.value.split(",") : [box.value])
      .map((part) => part.trim())
      .filter(Boolean);
  const unknown = () => typed().find((text) => !exact(text));
  function matches(text) {
    const wanted = bare(text);
    const starting = search((word) => word.startsWith(wanted));
    return [...new Set([...starting, ...search((word) => word.includes(wanted))])];
  }

  /** Take the labels that are typed, with `name` for the one that is not known. */
  function take(name) {
    const open = unknown() ?? typed().at(-1);
    const parts = typed().map((text) => (text === open && name ? name : text));
    const left = parts.filter((text) => !exact(text));
    const taken = parts.filter(exact).map((text) => pick(exact(text), true));
    if (!taken.includes(false)) box.value = left.join(", ");
    offer();
    if (!box.value) box.blur();
  }
  function offer() {
    const text = unknown() ?? (model.taxonomy && typed().at(-1));
    const match = (name) => button(".choice", () => take(name), chip(name, output));
    const make = () => made.push(text) && take(text);
    const last = text && !model.taxonomy && button(".make", make, `Make the new label “${text}”`);
    fill(offers, text && matches(text).slice(0, MATCHES_SHOWN).map(match), last);
  }
  function submit() {
    const text = unknown();
    if (!text) return take();
    const [only, other] = matches(text);
    if (only && !other)
      box.value = typed()
        .map((part) => (part === text ? only : part))
        .join(", ");
    offer();
  }
  box.addEventListener("input", offer);

  const choice = (name, place) =>
    h(
      "button.choice",
      { type: "button", "data-name": name, onclick: () => pick(name) },
      keys && place < KEYS && h("kbd", `${place + 1}`),
      h("span.grow", chip(name, output)),
      scores && [bar(scores[name] ?? 0), h("span.share", percent(scores[name] ?? 0))],
    );
  fill(choices, names.map(choice), more);

  /** Give a label a button, or if it was `typed` a key. That is the last, so no other changes. */
  function add(name, typed) {
    const place = names.indexOf(name);
    if (place >= 0 && !(typed && place >= KEYS)) return names;
    if (place >= 0) names.splice(place, 1);
    names.splice(typed ? KEYS - 1 : Infinity, 0, name);
    fill(choices, names.map(choice), more);
    return names;
  }
  function mark(chosen) {
    for (const name of chosen) add(name);
    for (const control of choices.querySelectorAll("[data-name]")) {
      control.setAttribute("aria-pressed", chosen.includes(control.dataset.name));
    }
  }
  function key({ key }) {
    if (key === "/") box.focus();
    else if (/^[1-9]$/.test(key) && names[key - 1]) pick(names[key - 1]);
    else return false;
    return true;
  }
  const element = h(".stack", choices, form(".line", submit, box, h("button", "Use")), offers);
  return { element, key, names, add, mark, unused: () => box.value.trim() };
}
