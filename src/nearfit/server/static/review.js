// The review page: sign in if need be, then switch between the views.

import { keepToken, token } from "./api.js";
import { askView } from "./ask.js";
import { undo } from "./changes.js";
import { empty, failure, field, fill, form, h, isShortcut, loading } from "./dom.js";
import { mapView } from "./map.js";
import { memoryView } from "./memory.js";
import { model, refresh } from "./model.js";
import { queueView } from "./queue.js";
import { count } from "./show.js";
import { suspectsView } from "./suspects.js";

const VIEWS = { Ask: askView, Queue: queueView, Memory: memoryView, Suspects: suspectsView };
const main = document.querySelector("main");
const made = {};
let view;

function showFacts() {
  const map = model.task === "map";
  const labels = map ? model.labels : Object.keys(model.labels).length;
  const facts = [
    map ? count(model.pairs, "pair") : count(model.examples, "example"),
    labels && count(labels, "label"),
    model.read_only && "read-only",
  ];
  fill(document.getElementById("facts"), facts.filter(Boolean).join(" · "));
}

function showView() {
  const views =
    model.task === "map" ? { Ask: mapView } : model.read_only ? { Ask: askView } : VIEWS;
  const address = (name) => `#${name.toLowerCase()}`;
  const chosen = Object.keys(views).find((name) => address(name) === location.hash) ?? "Ask";
  const link = (name) =>
    h("a", { href: address(name), "aria-current": name === chosen && "page" }, name);
  fill(document.querySelector("nav"), Object.keys(views).map(link));
  view = made[chosen] ??= views[chosen]();
  fill(main, view.element);
  view.open?.();
}

function onKey(event) {
  if (event.key === "Escape") event.target.blur();
  if (!isShortcut(event)) return;
  if (event.key === "u") undo();
  else if (view.key?.(event)) event.preventDefault();
}

function signIn() {
  const box = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  function submit() {
    keepToken(box.value);
    start();
  }
  const text = token() ? "That token is wrong." : "It is kept until you close this tab.";
  const controls = form(
    ".line.loader",
    submit,
    field("Token", box),
    h("button.primary", "Sign in"),
  );
  fill(main, empty("This server needs a token", text, controls));
  box.focus();
}

async function start() {
  fill(main, loading("Connecting"));
  try {
    await refresh();
  } catch (error) {
    return error.status === 401 ? signIn() : fill(main, failure(error, start));
  }
  addEventListener("hashchange", showView);
  addEventListener("keydown", onKey);
  showView();
}

addEventListener("model", showFacts);
start();
