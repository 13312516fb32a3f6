// A stored example as a row, which can be corrected or erased.

import { erase, retarget } from "./changes.js";
import { button, fill, h, isShortcut } from "./dom.js";
import { editor } from "./editors.js";
import { same, targetOf } from "./model.js";
import { storedView, targetView } from "./show.js";

/** `changed` and `undone` show the effect. `extra` goes below the example. */
export function storedRow(example, changed, undone, extra) {
  const target = targetOf(example);
  const drawer = h(".drawer");
  const close = () => fill(drawer);
  const set = (next) =>
    same(next, target) ? close() : retarget(example.id, target, next, changed, undone);

  function edit() {
    const own = editor({ text: example.text, target, set });
    const onkeydown = (event) => isShortcut(event) && own.key(event) && event.preventDefault();
    const cancel = h(".line", button("", close, "Cancel"));
    fill(drawer, h(".stack", { tabindex: -1, onkeydown }, own.element, cancel));
    drawer.firstChild.focus();
  }
  function askToErase() {
    const yes = button(".danger", () => erase(example.id, changed), "Erase for good");
    const warning = h("span.grow", "This cannot be undone.");
    fill(drawer, h(".line.wrap", warning, yes, button("", close, "Cancel")));
  }
  const name = [`#${example.id}`, example.key].filter(Boolean).join(" · ");
  return h(
    "li",
    h(
      ".stored",
      h(".words", storedView(example)),
      h(".line.wrap", targetView(target), h("span.quiet", name)),
      h(".line", button(".plain", edit, "Change"), button(".plain", askToErase, "Erase")),
    ),
    extra,
    drawer,
  );
}
