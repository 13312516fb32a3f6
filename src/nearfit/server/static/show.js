// How labels, texts and stored examples look.

import { read } from "./api.js";
import { fill, h } from "./dom.js";
import { model, number, outputs, own, textFields, textsOf, titleOf } from "./model.js";

export const percent = (share) => `${Math.round(100 * share)}%`;
export const share = (value) => (value === null ? "–" : `${(100 * value).toFixed(1)}%`);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// A colour only helps the eye: wherever a label is shown, so is its name.
const hue = (name, { labels } = outputs[0]) => (250 + 137.5 * (labels.get(name)?.place ?? -1)) % 360;

const breakable = (name) => name.split(/(?<=[_/])/).map((part) => [part, h("wbr")]);

export const chip = (name, output) =>
  h("bdi.chip", { "--hue": hue(name, output) }, breakable(titleOf(name)));

export const outputTitle = ({ name }) => name && h("h3.output", h("bdi", name));

/** What a row shows of an output. Among several, it goes by the output's name. */
export const named = ({ name }, ...shown) =>
  name ? h("span.named", h("bdi.quiet", name), shown) : shown;

export const bar = (share) => h("span.bar", { "--share": Math.min(1, Math.abs(share)) });

/** Wrap the spans that reach into a range, and pass what is in and between them to `inner`. */
function layer(spans, from, to, wrap, inner) {
  const parts = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const [start, end] = [Math.max(span.start, from), Math.min(span.end, to)];
    if (start >= end) continue;
    parts.push(inner(from, start), wrap(span, inner(start, end)));
    from = end;
  }
  return [...parts, inner(from, to)];
}

/** A text with its entities, and stretches to stress. Offsets count code points. */
export function marked(text, entities = [], stressed = []) {
  const letters = [...text];
  const plain = (from, to) => letters.slice(from, to).join("");
  const stress = (span, inside) => h("u", { title: span.title }, inside);
  // The style sheet draws the name, so that it is no part of a selection.
  const entity = ({ label, start }, inside) =>
    h("mark", { "--hue": hue(label), "data-label": label, "data-start": start }, inside);
  const words = (from, to) => layer(stressed, from, to, stress, plain);
  return h("p.text", { dir: "auto" }, layer(entities, 0, letters.length, entity, words));
}

export function targetView(target, output) {
  if (typeof target === "number") return h("strong.value", number(target));
  const names = [target ?? []].flat().map((part) => part.label ?? part);
  const chips = [...new Set(names)].map((name) => chip(name, output));
  return h("span.chips", chips.length ? chips : h("span.quiet", "none"));
}

/** Each text has a line, and the other fields share one. `stressed` is as in `storedView`. */
export function recordView(fields, stressed = []) {
  const has = ({ name }) => own(fields, name) !== undefined;
  const text = (field, side) =>
    has(field) && [h("bdi.quiet", field.name), marked(fields[field.name], [], stressed[side])];
  const others = model.fields.filter((field) => field.kind !== "text" && has(field));
  const rest = others.map((field) => named(field, h("bdi", `${fields[field.name]}`)));
  return h(".record", textFields().map(text), rest.length > 0 && h(".line.wrap", rest));
}

export function inputView({ input, name, preview }) {
  if (preview) return [h("img.picture", { src: preview, alt: name }), h("p.hint", name)];
  if (model.fields) return recordView(input);
  if (model.input === "vector") return h("p.text.vector", input.map(number).join(", "));
  return [input].flat().map((text) => marked(text));
}

function storedPicture({ id, image }) {
  const frame = h(".picture.small");
  read(`page/pictures/${id}`).then(
    ({ url }) => fill(frame, h("img", { src: url, alt: image })),
    () => {},
  );
  return [frame, h("p.hint", image)];
}

/** `stressed` holds a list of stretches for each of the example's texts. */
export function storedView(example, stressed = []) {
  if (model.read_only) return h("p.quiet", "The read-only token hides this example.");
  if (model.fields) return recordView(example.fields, stressed);
  if (model.input === "image") return storedPicture(example);
  if (model.input === "vector") return h("p.quiet", example.key ?? `Vector ${example.id}`);
  const entities = example.entities ?? ("start" in example ? [example] : []);
  return textsOf(example).map((text, side) => marked(text, entities, stressed[side]));
}
