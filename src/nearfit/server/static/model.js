// What is served, and the forms that its inputs and targets take.

import { call, query, read, readInfo } from "./api.js";
import { outbox } from "./outbox.js";

const BETWEEN_LOOKS = 1500; // ms

export const TARGET_FIELDS = {
  class: "label",
  multilabel: "labels",
  score: "value",
  entities: "entities",
  several: "targets",
};

/** The last replies of /info and of /page/status. */
export const model = {};
export const status = {};

let catalogue = { labels: [] }; // of a taxonomy: each label with its name and synonyms

/** By label, oldest first: its `place`, its `name`, and the `words` that it is searched by. */
export let labels = new Map();

/** Each has a `name`, a `task`, `labels` and any `range`. An only output has the empty name. */
export let outputs = [];

export const bare = (name) => name.toLowerCase().replace(/[\s_-]+/g, "");

const labelsIn = (rows) =>
  new Map(rows.map((row, place) => [row[0], { place, name: row[1], words: row.map(bare) }]));
const rowsOf = (counts) => Object.keys(counts ?? {}).map((label) => [label]);

/** An output stays the same object, so that an editor that is in use sees its new labels. */
const refreshed = ([name, { task, range, labels: counts }]) =>
  Object.assign(outputNamed(name) ?? { name }, {
    task,
    range,
    labels: name ? labelsIn(rowsOf(counts)) : labels,
  });

export const outputNamed = (name) => outputs.find((output) => output.name === (name ?? ""));

export async function refresh() {
  const info = await readInfo();
  const version = info.taxonomy?.version;
  const isNew = version !== catalogue.version;
  const listed = version && isNew ? await read("page/labels") : catalogue;
  if (info.change < model.change) return; // It was overtaken.
  catalogue = version ? listed : { labels: [] };
  if (isNew || !version) labels = labelsIn(version ? listed.labels : rowsOf(info.labels));
  outputs = Object.entries(info.targets ?? { "": info }).map(refreshed);
  Object.assign(model, { taxonomy: undefined }, info);
  dispatchEvent(new Event("model"));
}

/** A code is shown with its name. A path ends in its name already. */
export function titleOf(label) {
  const name = labels.get(label)?.name ?? "";
  return label.endsWith(name) ? label : `${label} ${name}`;
}

export const isOfThisModel = (entry) => entry.model?.startsWith(model.identity);

let known; // the last change that was looked at

async function look() {
  const asked = status.refit;
  const now = await call("GET", "page/status", undefined, { seconds: 10 });
  if (now.clock !== status.clock) {
    await refresh();
    if (outbox.waiting.length)
      now.clock = null; // Its reply may yet show a change to be our own.
    else if (model.change !== known) {
      const { changes } = await read(`changes?limit=${Math.min(100, model.change - known + 5)}`);
      const ours = ({ change }) =>
        outbox.done.some((done) => done.change === change && isOfThisModel(done));
      const news = changes.filter((change) => change.change > known && !ours(change)).reverse();
      known = changes[0]?.change ?? 0;
      for (const detail of news) dispatchEvent(new CustomEvent("foreign change", { detail }));
    }
  }
  if (status.refit !== asked) delete now.refit; // One was begun after this reply left.
  Object.assign(status, now, { lost: false });
}

/** It settles once `model` has taken in this tab's last change. */
export let caughtUp;

addEventListener("outbox", ({ detail: { entry, reply } }) => {
  if (entry) caughtUp = refresh().catch(() => {});
  if (entry?.address === "refit" && reply) status.refit = reply;
});

export const refitState = () =>
  outbox.waiting.some(({ address }) => address === "refit")
    ? { state: "running" }
    : (status.refit ?? model.refit);

/** Keep up with the log, whoever writes to it. */
export async function follow() {
  known ??= model.change;
  if (!document.hidden && !model.read_only) {
    await look().catch((error) => (status.lost = !error.status));
    dispatchEvent(new Event("status"));
  }
  setTimeout(follow, BETWEEN_LOOKS);
}

/** Give an example's whole target; or with an output, the target in that one's answer or evidence. */
export function targetOf(holder, { task } = model) {
  const target = holder[TARGET_FIELDS[task]];
  if (task !== "entities") return target;
  return target.map(({ start, end, label }) => ({ start, end, label }));
}

/** Give an output's part of an answer, or of the traffic. */
export const ofOutput = (holder, { name }) => (name ? holder.targets[name] : holder);

/** Give an output's part of a whole target. That is undefined if the target lacks it. */
export const partOf = (target, { name }) => (name ? own(target, name) : target);

/** Give a whole target with one output's part replaced. With no part left, it is undefined. */
export function withPart(target, { name }, part) {
  if (!name) return part;
  const parts = Object.entries({ ...target, [name]: part }).filter(([, p]) => p !== undefined);
  return parts.length ? Object.fromEntries(parts) : undefined;
}

const DIGITS = { maximumFractionDigits: 2, maximumSignificantDigits: 4 };
export const number = (value) =>
  value.toLocaleString("en", { ...DIGITS, roundingPriority: "morePrecision" });

export function targetText(target, { name }) {
  const parts = [target ?? []]
    .flat()
    .map((part) => (typeof part === "number" ? number(part) : titleOf(part.label ?? part)));
  return `${name && `${name}: `}${parts.join(", ") || "none"}`;
}

/** Score an output's labels for a stored example, as if it were not stored. */
export const likelyFor = async ({ id }, { name }) =>
  (await read(`page/likely/${id}?${query({ output: name })}`)).scores;

/** The name of the model that labelled an example, if no person did. */
export const teacherOf = ({ meta }) =>
  typeof meta?.model_labelled === "string" && meta.model_labelled;

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export function fieldsOf({ input, name }) {
  if (model.input === "pair") return { text: input[0], text_pair: input[1] };
  return model.fields ? { fields: input } : { [model.input]: input, name };
}

/** Give what an object holds under a user's name for something, which may be "constructor". */
export const own = (object, name) => (Object.hasOwn(object ?? {}, name) ? object[name] : undefined);

export const textFields = () => model.fields.filter(({ kind }) => kind === "text");

/** A record has a text for each of its text fields, so that those of two records pair up. */
export const textsOf = ({ text, text_pair, fields }) =>
  fields
    ? textFields().map(({ name }) => own(fields, name) ?? "")
    : [text, text_pair].filter((part) => part != null);

/** What tells one input from another. */
export const contentOf = ({ input, digest }) => digest ?? JSON.stringify(input);

/** Give a picture's `input`, `digest`, `name` and `preview`. A refusal names the file. */
export async function uploaded(file) {
  const name = file.name.slice(-300);
  const checked = await call("POST", `page/pictures?${query({ name })}`, file).catch((error) => {
    if (!error.message.includes(name)) error.message = `${name}: ${error.message}`;
    throw error;
  });
  return { ...checked, input: new Blob([await file.arrayBuffer()]) }; // The file may be moved.
}
