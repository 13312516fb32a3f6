// Build elements. A string always becomes a text node, so no user's text is ever read as markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("button.primary", { onclick }, "Save"). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

export const button = (selector, onclick, ...children) =>
  h(`button${selector}`, { type: "button", onclick }, children);

export const field = (name, control) => h("label.field", h("span", name), control);

export function form(selector, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(`form${selector}`, { onsubmit }, children);
}

export const empty = (title, text, ...more) =>
  h(".state.empty", h("h2", title), h("p", text), more);

export const loading = (text) => h(".state.loading", { role: "status" }, h(".spinner"), text);

export const failure = (error, retry) =>
  h(
    ".state.failure",
    { role: "alert" },
    h("h2", "That did not work"),
    h("p", error.message),
    retry && button("", retry, "Try again"),
  );

export const brief = (text) =>
  [...text].length > 40 ? `${[...text].slice(0, 39).join("")}…` : text;

export const isTyping = (element) => element.matches("input, textarea, select");

/** Tell a key that asks for something from one that is typed, held down or the browser's own. */
export function isShortcut({ key, target, repeat, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey || isTyping(target)) return false;
  // Enter belongs to a control that was reached by keys, and not to one that was just clicked.
  if (key === "Enter" && target.matches("button, a, summary") && target !== clicked) return false;
  return !repeat || key.startsWith("Arrow");
}

let clicked;
addEventListener("pointerdown", ({ target }) => (clicked = target.closest?.("button, a, summary")));
addEventListener("keydown", ({ key }) => key === "Tab" && (clicked = null));

/** Name a model of a folder in the header, beside a link to the others. */
export function showName(name) {
  if (!name) return;
  document.title = `${name} · ${document.title.split(" · ").slice(-2).join(" · ")}`;
  fill(document.getElementById("name"), h("a", { href: "../../" }, "Models"), "/", h("bdi", name));
}

/** A view's place, in the address. */
export const address = {
  get: () => Object.fromEntries(new URLSearchParams(location.hash.split("?")[1])),
  set(view, values) {
    const given = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
    history.replaceState(null, "", `#${view}${given.size ? "?" : ""}${given}`);
  },
};

/**
 * A part of the page that shows the outcome of the latest work that it was given: some content, or
 * a function that builds it. Unless that is done `quietly`, what is there cannot be used meanwhile.
 */
export function slot() {
  const element = h(".slot");
  let running, next;
  function setBusy(busy) {
    element.inert = busy;
    element.ariaBusy = busy ? "true" : null;
  }
  function put(content) {
    running = next = null;
    setBusy(false);
    const built = typeof content === "function" ? content() : content;
    if (built !== element.firstChild) fill(element, built); // What stays keeps its focus.
  }
  async function load(doing, work, quietly = false) {
    const turn = (running = {});
    // What is there stays for a moment, so that quick answers do not flicker.
    const wait = () => turn === running && element.inert && fill(element, loading(doing));
    const timer = setTimeout(wait, 250);
    if (!quietly) setBusy(true);
    const content = await work().catch((error) => failure(error, () => load(doing, work)));
    clearTimeout(timer);
    if (turn !== running) return;
    const later = next;
    put(content);
    later?.();
  }
  /** Unlike `load`, let the work that is running end first: steady news would starve it. */
  function update(doing, work) {
    if (running) next = () => load(doing, work, true);
    else load(doing, work, true);
  }
  function clear() {
    running = next = null;
    setBusy(true);
  }
  return { element, load, update, put, clear };
}
