// A key or a click acts on what was on the screen when the person meant it, or not at all.
// Here it is held to its item. Its change then names the model, the example and the version.

const SLIP = 200; // ms, in which nobody has read what came up
const DOUBLE_PRESS = 500; // ms
const GLANCE = 1000; // ms, to notice that something else happened than was meant
const FRESH_START = 2500; // ms without a key, after which typing is a new entry
const NEAR = 20; // px

const marks = new WeakMap();
let last = {}; // the last press, and the subject and output of the last one that counted
let aim; // where the pointer came to rest, and what was there
let hold = {}; // after an undo: until when the keys are meant for its subject alone
let broken = false; // Some of an entry's keys were left out.
let missed = false; // The last thing that the person did had no effect.

export const tell = (message) => dispatchEvent(new CustomEvent("hint", { detail: message }));

/**
 * Say what an element's controls act on. With `since`, it is one of a series that come up in the
 * same place, and has been shown since then. With none, it is a row, which should stay put.
 * A subject with several outputs has an element for each `output`.
 */
export function about(element, subject, since, output) {
  marks.set(element, { subject, since, output });
  return element;
}

const markOf = (element) => element && (marks.get(element) ?? markOf(element.parentElement));
const subjectAt = ({ x, y }) => markOf(document.elementFromPoint(x, y))?.subject;
const isFar = (a, b) => Math.hypot(a.x - b.x, a.y - b.y) > NEAR;

/** Give what is wrong with a press on one of a series, if anything is. */
function tooQuick(press, { subject, since, output }) {
  const alike = press.key === last.key && !isFar(press, last);
  const elsewhere = subject !== last.subject || output !== last.output;
  const doubled = alike && press.time - last.time < DOUBLE_PRESS && elsewhere;
  const held = since > 0 && press.time < hold.until && subject !== hold.subject;
  const refused = doubled || held || press.time - since < SLIP;
  const counted = refused ? last : { subject, output };
  last = { ...press, subject: counted.subject, output: counted.output };
  if (!refused) hold = {};
  if (!doubled && since > 0) missed = refused;
  return refused && "That came too quickly, so it was left out. Repeat it if you meant it.";
}

function moved({ time }) {
  if (!aim || aim.subject === subjectAt(aim) || time - aim.refused > GLANCE) return (aim = null);
  aim.refused = time;
  return "The list has changed under the pointer, so the click was left out. Look, and click again.";
}

function onClick(event) {
  const mark = markOf(event.target.closest?.("button"));
  const { clientX: x, clientY: y, timeStamp: time, detail: byPointer } = event;
  const press = byPointer ? { x, y, time } : { key: "Enter", time };
  const isRow = mark?.since === undefined;
  const wrong = mark && (isRow ? byPointer && moved(press) : tooQuick(press, mark));
  if (byPointer) broken = false;
  if (!wrong) return byPointer && takeAim(event);
  event.stopPropagation();
  event.preventDefault();
  tell(wrong);
}

function takeAim({ clientX: x, clientY: y }) {
  if (!aim || isFar(aim, { x, y })) aim = { x, y, subject: subjectAt({ x, y }) };
}

addEventListener("click", onClick, { capture: true });
addEventListener("pointermove", takeAim);
addEventListener("pointerdown", takeAim);
addEventListener("wheel", () => (aim = null));
addEventListener("keydown", ({ key }) => key === "Escape" && (broken = false));

/**
 * Pass a key to `use`, if it is meant for this element; there is none while an input is loading.
 * `single` matches the keys that are a whole entry. An entry that lost a key loses the rest too.
 * A key that `travels` stores nothing, so it needs nothing to be shown.
 */
export function deliver(event, element, use, { single, travels }) {
  const { key, timeStamp: time } = event;
  if (!/^(\S|Enter|Arrow(Left|Right))$/u.test(key)) return false;
  if (broken && key !== "Enter" && time - last.time > FRESH_START) broken = false;
  let wrong = "Part of what you typed was left out, so none of it counts. Press Esc and retype it.";
  if (broken) [broken, missed, last.time] = [key !== "Enter", true, time];
  else if (travels.test(key)) {
    hold = {};
    return use(event);
  } else {
    const mark = markOf(element) ?? { since: Infinity };
    wrong = tooQuick({ key, time }, mark);
    if (!wrong && use(event)) return true;
    broken = !single.test(key);
    if (!wrong) [missed, wrong] = [true, `“${key}” is no key here.`];
    if (broken) wrong += " Press Esc to go on.";
  }
  tell(wrong);
  return true;
}

/** An undo is meant for the last thing that the person did. Say whether that had any effect. */
export function mayUndo(subject) {
  const may = !missed;
  hold = { until: performance.now() + GLANCE, subject: may && subject };
  missed = broken = false;
  return may;
}

addEventListener("outbox", ({ detail }) => detail?.submitted && (missed = false));
