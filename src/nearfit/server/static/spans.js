// Words of a text or their parts, picked by pointer or by key. The server counts code points, not UTF-16.

import { button, fill, h } from "./dom.js";
import { marked } from "./show.js";

// A script that is written without spaces is picked letter by letter.
const WORD =
  /(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}])[\p{L}\p{N}\p{M}])+|\S\p{M}*|\s+/gu;
const LETTER = /\S\p{M}*|\s+/gu;

const length = (text) => [...text].length;

function wordsOf(text, pattern) {
  let end = 0;
  const placed = (word) => ({ start: end, end: (end += length(word)), word });
  return (text.match(pattern) ?? []).map(placed).filter(({ word }) => word.trim());
}

/** Give the spans that an edit of their text has not touched, in their new places. */
export function carried(spans, before, after) {
  const [old, now] = [[...before], [...after]];
  const most = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === now[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const shift = now.length - old.length;
  const moved = (span) => ({ ...span, start: span.start + shift, end: span.end + shift });
  const later = spans.filter(({ start }) => start >= old.length - tail);
  return [...spans.filter(({ end }) => end <= head), ...later.map(moved)];
}

/** The stretch of the browser's selection that lies in an element, which shows a text this long. */
function selected(element, size) {
  const selection = getSelection();
  if (!selection.rangeCount || !selection.getRangeAt(0).intersectsNode(element)) return null;
  const range = selection.getRangeAt(0);
  function offset(node, place, outside) {
    if (!element.contains(node)) return outside;
    const before = document.createRange();
    before.setStart(element, 0);
    before.setEnd(node, place);
    return length(before.toString());
  }
  const start = offset(range.startContainer, range.startOffset, 0);
  return { start, end: offset(range.endContainer, range.endOffset, size) };
}

function wholeWords(words, { start, end }) {
  const within = words.filter((word) => word.start < end && start < word.end);
  if (within.length) return { start: within[0].start, end: within.at(-1).end };
  return start === end && words.findLast((word) => word.start <= start && start <= word.end);
}

/** Move a span to the next word or the one before, or with `extend` move only its end. */
function stepped(words, span, step, extend) {
  if (!span) return words.at(step > 0 ? 0 : -1);
  const next =
    step > 0
      ? words.find((word) => word.end > span.end)
      : words.findLast((word) => (extend ? word.end < span.end : word.start < span.start));
  if (!next || (extend && next.end <= span.start)) return span;
  return extend ? { start: span.start, end: next.end } : next;
}

/** A text with its `entities()`, in which words can be picked. `place` keeps its scrolling. */
export function selector(text, entities, place) {
  const letters = [...text];
  let words = wordsOf(text, WORD);
  const byLetter = button(".plain.toggle", toggle, "Parts of words");
  byLetter.setAttribute("aria-pressed", false);
  function toggle() {
    const on = byLetter.getAttribute("aria-pressed") === "false";
    byLetter.setAttribute("aria-pressed", on);
    words = wordsOf(text, on ? LETTER : WORD);
  }
  const frame = h(".markable", { onscroll: () => (place.scroll = frame.scrollTop) });
  const hint = h("p.hint.grow", { role: "status" });
  let span = null;
  let dragging = false;

  function describe() {
    const keys = [h("kbd", "←"), h("kbd", "→"), " and ", h("kbd", "Shift")];
    const advice = [
      "Select words",
      h("span.keys", ", or reach them with ", keys),
      ". Then choose a label.",
    ];
    fill(
      hint,
      span ? `Choose a label for “${letters.slice(span.start, span.end).join("")}”.` : advice,
    );
  }
  function show() {
    const scroll = place.scroll ?? 0;
    fill(frame, marked(text, entities(), span ? [span] : []));
    frame.scrollTop = scroll;
    if (!frame.isConnected) requestAnimationFrame(() => (frame.scrollTop = scroll));
    describe();
  }
  function read() {
    const stretch = selected(frame, letters.length);
    span = (stretch && wholeWords(words, stretch)) || null;
    return stretch;
  }
  function release({ target }) {
    const stretch = read();
    const start = stretch?.start === stretch?.end && target.closest?.("mark")?.dataset.start;
    span = entities().find((entity) => `${entity.start}` === start) ?? span;
    dragging = false;
    getSelection().removeAllRanges();
    show();
  }
  // A drag may end anywhere, and may begin beside the text. A finger moves the browser's handles.
  function onSelection() {
    if (!frame.isConnected) return document.removeEventListener("selectionchange", onSelection);
    if (dragging || getSelection().isCollapsed || !selected(frame, letters.length)) return;
    read();
    describe();
  }
  document.addEventListener("selectionchange", onSelection);
  frame.addEventListener("mousedown", () => {
    dragging = true;
    document.addEventListener("mouseup", release, { once: true });
  });

  function key({ key, shiftKey }) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return false;
    span = stepped(words, span, step, shiftKey);
    show();
    frame.querySelector("u")?.scrollIntoView({ block: "nearest" });
    return true;
  }
  const ask = () => !fill(hint, h("strong", "Select some words first."));
  return {
    element: h(".stack.marking", frame, h(".line", hint, byLetter)),
    span: () => span,
    show,
    key,
    ask,
  };
}
