// What a person can do to the memory.

import { brief } from "./dom.js";
import {
  TARGET_FIELDS,
  fieldsOf,
  isOfThisModel,
  model,
  partOf,
  targetText,
  textsOf,
  withPart,
} from "./model.js";
import { outbox, submit } from "./outbox.js";
import { mayUndo, tell } from "./seen.js";

/**
 * An item is what an answer belongs to: its `subject`, its `input` or stored `example`, the `id`
 * and `version` that it was shown with, if it is stored, and any `draft` of its answer.
 */
const items = new Map(); // by subject, those that this tab has edited

export const remember = (item) => items.set(item.subject, item);

/** Give what an item holds for one output: its part of the `draft`, and its editor's state. */
export function stateOf(item, output) {
  if (!output.name) return item;
  const fresh = {
    get draft() {
      return partOf(item.draft, output);
    },
    set draft(part) {
      item.draft = withPart(item.draft, output, part);
    },
  };
  item.states ??= new Map();
  return item.states.get(output) ?? item.states.set(output, fresh).get(output);
}

/** A row that is listed again keeps its draft; and its old version, until that has been refused. */
export function itemOf(example) {
  const [subject, { id, version }] = [`#${example.id}`, example];
  const [earlier, item] = [items.get(subject), { subject, example, id, version }];
  if (earlier?.draft === undefined) return item;
  if (earlier.version === version) earlier.example = example; // This tab saved another output.
  if (!earlier.refused) return earlier;
  if (example.text === earlier.example.text) item.draft = earlier.draft;
  remember(item);
  return item;
}

addEventListener("outbox", ({ detail: { entry, now } }) => {
  if (now && items.has(entry.subject)) Object.assign(items.get(entry.subject), now);
});

addEventListener("beforeunload", (event) => {
  const unkept = [...items.values()].some((item) => item.draft !== undefined && !item.queued);
  if (outbox.waiting.length || unkept) event.preventDefault();
});

export function nameOf({ input, name, example }) {
  const fields = model.fields && (example?.fields ?? input);
  if (fields) {
    const parts = new Set([...textsOf({ fields }), ...Object.values(fields)]); // The texts come first.
    return `“${brief([...parts].filter((part) => part !== "").join(" · "))}”`;
  }
  const text = example ? (example.text ?? example.image) : (name ?? [input].flat()[0]);
  return typeof text === "string" ? `“${brief(text)}”` : example ? `#${example.id}` : "a vector";
}

function ofItem(item, { name: output }, change) {
  const { subject, id, version } = item;
  remember(item);
  return submit({ ...change, subject, output, body: { ...change.body, id, version, output } });
}

/**
 * Store the target of one output, and of no other. `made` are the labels that the person has chosen
 * to make. What they have reviewed is whole.
 */
export function store(item, output, target, made = [], confirms = false) {
  const fields = item.example ? {} : fieldsOf(item);
  fields[TARGET_FIELDS[model.task]] = withPart({}, output, target);
  if (model.task === "entities") fields.partial = false;
  const new_labels = made.map((label) => (output.name ? `${output.name}=${label}` : label));
  const body = { fields, new_labels, confirms, random: item.reason === "random" };
  const says = `${nameOf(item)} as ${targetText(target, output)}`;
  return ofItem(item, output, { address: "page/corrections", body, says });
}

export function leave(item, output) {
  const says = `${nameOf(item)} as checked${output.name && ` for ${output.name}`}`;
  return ofItem(item, output, { address: "page/confirmations", says });
}

export function erase({ subject, id, version }) {
  const body = { version, copies: true };
  const change = { method: "DELETE", address: `examples/${id}`, subject, body };
  return submit({ ...change, says: `Erased #${id} and any copy of it`, final: true });
}

export function refit(backup) {
  const says = "Asked for a refit";
  return submit({ address: "refit", body: { backup }, says, final: true });
}

export function withdraw(teacher) {
  const says = `Took back the examples of ${teacher}`;
  return submit({ address: "page/withdrawals", body: { teacher }, says });
}

export const undoNumber = (change, says) =>
  submit({
    address: `changes/${change}/undo`,
    says: `Undid ${says}`,
    called: `the undo of ${says}`,
  });

/**
 * What this tab can undo and redo next. A change that was refused, or changed nothing, is a step
 * too: an undo is meant for it, and not for the one before.
 */
export function steps() {
  const [back, forth] = [[], []];
  for (const entry of [...outbox.done, ...outbox.waiting].filter(isOfThisModel)) {
    const [undone, redone] = [back, forth].map((stack) =>
      stack.findIndex(({ key }) => key === entry.undoes),
    );
    if (entry.final)
      back.length = forth.length = 0; // "Undo" must not seem to be about this.
    else if (undone >= 0) forth.push({ ...back.splice(undone, 1)[0], key: entry.key });
    else if (redone >= 0) back.push({ ...forth.splice(redone, 1)[0], key: entry.key });
    else if (!entry.undoes) {
      back.push(entry);
      forth.length = 0;
    }
  }
  const blocked = ({ key }) => outbox.done.some((done) => done.key === key && done.blocked);
  const [undo, redo] = [back, forth].map((stack) => stack.findLast((entry) => !blocked(entry)));
  return { undo, redo };
}

/** The way is "undo" or "redo". Unsaved steps in an editor come before saved changes. */
export function step(way) {
  const within = document.activeElement.closest(".drawer") ?? document;
  const focused = within.querySelector(".editor.current:not([inert] *)");
  const editors = [focused, ...document.querySelectorAll(".editor:not([inert] *)")];
  const taken = (editor) => editor?.dispatchEvent(new Event(way, { cancelable: true })) === false;
  if (editors.some(taken)) return;
  const next = steps()[way];
  if (!mayUndo(next?.subject) && way === "undo") {
    return tell("What you did last was left out, so nothing was undone. Undo again to go back.");
  }
  if (!next) return tell(`There is nothing of yours to ${way} here. History lists every change.`);
  const says = `${way === "undo" ? "Undid" : "Redid"} ${next.called ?? next.says}`;
  submit({ undoes: next.key, subject: next.subject, output: next.output, says, way });
}
