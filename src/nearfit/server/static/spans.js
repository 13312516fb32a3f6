// Stretches of a text, picked by pointer or by key. The server counts code points, not UTF-16.

const length = (text) => [...text].length;

/** The part of the browser's selection that lies in an element which shows this text. */
export function selectedSpan(element, text) {
  const selection = getSelection();
  if (selection.isCollapsed || !selection.containsNode(element, true)) return null;
  const range = selection.getRangeAt(0);
  function offset(node, place, outside) {
    if (!element.contains(node)) return outside;
    const before = document.createRange();
    before.setStart(element, 0);
    before.setEnd(node, place);
    return length(before.toString());
  }
  const letters = [...text];
  let start = offset(range.startContainer, range.startOffset, 0);
  let end = offset(range.endContainer, range.endOffset, letters.length);
  while (start < end && /\s/.test(letters[start])) start++;
  while (start < end && /\s/.test(letters[end - 1])) end--;
  return start < end ? { start, end } : null;
}

function words(text) {
  const found = [];
  let end = 0;
  for (const { segment } of new Intl.Segmenter("en", { granularity: "word" }).segment(text)) {
    const start = end;
    end += length(segment);
    if (segment.trim()) found.push({ start, end });
  }
  return found;
}

/** Move a span to the next word or the one before, or with `extend` move only its end. */
export function stepped(text, span, step, extend) {
  const all = words(text);
  if (!span) return all.at(step > 0 ? 0 : -1);
  const next =
    step > 0
      ? all.find((word) => word.end > span.end)
      : all.findLast((word) => (extend ? word.end < span.end : word.start < span.start));
  if (!next || (extend && next.end <= span.start)) return span;
  return extend ? { start: span.start, end: next.end } : next;
}
