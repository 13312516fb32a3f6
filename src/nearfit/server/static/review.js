// The review page: sign in if need be, then switch between the views.

import { keepToken, token } from "./api.js";
import { askView } from "./ask.js";
import { step } from "./changes.js";
import {
  button,
  empty,
  failure,
  field,
  fill,
  form,
  h,
  isTyping,
  loading,
  showName,
} from "./dom.js";
import { showFooter } from "./footer.js";
import { historyView } from "./history.js";
import { author, keepAuthor, ofBrowser, switchTenant, tenant } from "./kept.js";
import { mapView } from "./map.js";
import { memoryView } from "./memory.js";
import { TARGET_FIELDS, caughtUp, follow, labels, model, refresh } from "./model.js";
import { drain, outbox } from "./outbox.js";
import { queueView } from "./queue.js";
import { count } from "./show.js";
import { suspectsView } from "./suspects.js";
import { trafficView } from "./traffic.js";

const VIEWS = {
  Ask: askView,
  Queue: queueView,
  Memory: memoryView,
  Suspects: suspectsView,
  History: historyView,
  Traffic: trafficView,
};
const main = document.querySelector("main");
const made = {};
let search; // the address at which Memory was left
let view;
let following = false;

function modelsView() {
  const link = ({ name }) => h("li", h("a", { href: `models/${encodeURIComponent(name)}/` }, name));
  return { element: h("section.card", h("h2", "Models"), h("ol.rows", model.models.map(link))) };
}

function tenantsView() {
  const box = h("input", { required: true, list: "customers" });
  const known = Object.keys(model.tenants ?? {}).map((value) => h("option", { value }));
  const controls = [field(model.tenant_key, box), h("datalist", { id: "customers" }, known)];
  const open = () => switchTenant(box.value.trim());
  const choice = form(".line.loader", open, controls, h("button.primary", "Open"));
  return { element: empty("Choose a customer", "This model keeps its customers apart.", choice) };
}

const lacksTenant = () => model.tenant_key && !tenant;

function views() {
  if (lacksTenant()) return { Customers: tenantsView };
  const only = { map: { Ask: mapView }, models: { Models: modelsView } }[model.task];
  return only ?? (model.read_only ? { Ask: askView } : VIEWS);
}

function showFacts() {
  const size = model.task === "map" ? model.labels : labels.size;
  const facts = [
    "pairs" in model && count(model.pairs, "pair"),
    "examples" in model && count(model.examples, "example"),
    size && count(size, "label"),
    model.read_only && "read-only",
  ];
  fill(document.getElementById("facts"), facts.filter(Boolean).join(" · "));
}

function showPerson() {
  const oninput = ({ target }) => keepAuthor(target.value.replace(/\p{C}|\s/gu, " "));
  const hint = "Your name";
  const name = h("input.name", { value: author(), maxlength: 100, placeholder: hint, oninput });
  name.setAttribute("aria-label", hint);
  const writes = model.task in TARGET_FIELDS && !model.read_only;
  fill(
    document.getElementById("person"),
    tenant && h("bdi.tenant", tenant),
    tenant && (model.owner || model.read_only) && button(".plain", () => switchTenant(""), "Switch"),
    writes && name,
    token() && button(".plain", signOut, "Sign out"),
  );
}

function showView({ oldURL } = {}) {
  if (!view) return;
  const nameIn = (hash) => Object.keys(views()).find((n) => hash.startsWith(`#${n.toLowerCase()}`));
  const left = oldURL ? new URL(oldURL).hash : "";
  if (nameIn(left) === "Memory") search = left;
  const chosen = nameIn(location.hash) ?? Object.keys(views())[0];
  function link(name) {
    const href = (name === "Memory" && name !== chosen && search) || `#${name.toLowerCase()}`;
    return h("a", { href, "aria-current": name === chosen && "page" }, name);
  }
  fill(document.querySelector("nav"), Object.keys(views()).map(link));
  view = made[chosen] ??= views()[chosen]();
  if (!view.element.isConnected) fill(main, view.element);
  view.open?.();
}

function onKey(event) {
  const { key, target, ctrlKey, metaKey, shiftKey, repeat } = event;
  if (key === "Escape") target.blur();
  if (!view || isTyping(target)) return;
  if (key.toLowerCase() === "z" && (ctrlKey || metaKey)) {
    event.preventDefault();
    if (!repeat) step(shiftKey ? "redo" : "undo");
  } else if (view.key?.(event)) event.preventDefault();
}

async function signOut() {
  const lost = `${count(outbox.waiting.length, "change")} will be lost. Sign out?`;
  if (outbox.waiting.length && !confirm(lost)) return;
  await ofBrowser.clear();
  for (const list of Object.values(outbox)) list.length = 0;
  sessionStorage.clear();
  location.reload();
}

function signIn() {
  if (main.querySelector("[type=password]")) return;
  const box = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  function submit() {
    keepToken(box.value);
    start();
  }
  const wrong = view ? "The token has changed. What is not saved waits." : "That token is wrong.";
  const text = token() ? wrong : "It is kept until you close this tab.";
  const controls = [field("Token", box), h("button.primary", "Sign in")];
  view = null;
  showFooter(false);
  fill(main, empty("This server needs a token", text, form(".line.loader", submit, controls)));
  box.focus();
}

/** Nothing that is on the screen is of the model that is served now. */
function showReplaced() {
  if (main.querySelector(".replaced")) return;
  const text = "What this page showed belongs to the old one, and no change of it reaches the new.";
  const reload = button(".primary.replaced", () => location.reload(), "Open the new model");
  view = null;
  fill(main, empty("The server has another model now", text, reload));
}

async function start() {
  fill(main, loading("Connecting"));
  const wasReader = model.read_only;
  try {
    await refresh();
  } catch (error) {
    // The token may be another customer's than the one whom this tab was about.
    if (tenant && [403, 422].includes(error.status)) return switchTenant("");
    return [401, 412].includes(error.status) || fill(main, failure(error, start));
  }
  if ((model.tenant ?? "") !== tenant) return switchTenant(model.tenant ?? "");
  if (wasReader !== model.read_only) delete made.Ask;
  view = {};
  showName(model.name);
  showPerson();
  showView();
  if (!(model.task in TARGET_FIELDS) || model.read_only || lacksTenant()) return;
  showFooter(true);
  drain();
  if (!following) follow();
  following = true;
}

addEventListener("model", showFacts);
addEventListener("hashchange", showView);
addEventListener("keydown", onKey);
addEventListener("signed out", signIn);
addEventListener("replaced", showReplaced);
addEventListener("outbox", async ({ detail }) => {
  if (!detail.entry) return;
  await caughtUp;
  view?.changed?.(detail);
});
addEventListener("foreign change", ({ detail }) => view?.changed?.({ foreign: detail }));
start();
