// What is served, and the forms that its inputs and targets take.

import { call } from "./api.js";

const TARGETS = { class: "label", multilabel: "labels", score: "value", entities: "entities" };

/** The last reply of /info. */
export const model = {};

export async function refresh() {
  Object.assign(model, await call("GET", "info"));
  dispatchEvent(new Event("model"));
}

export const labelNames = () => Object.keys(model.labels).sort((a, b) => a.localeCompare(b));

export function targetOf(holder) {
  const target = holder[TARGETS[model.task]];
  if (model.task !== "entities") return target;
  return target.map(({ start, end, label }) => ({ start, end, label }));
}

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export function exampleOf(input, target) {
  const pair = model.input === "pair";
  const fields = pair ? { text: input[0], text_pair: input[1] } : { [model.input]: input };
  return { ...fields, [TARGETS[model.task]]: target };
}

export const textsOf = (example) => [example.text, example.text_pair].filter((t) => t != null);

export const dataUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
