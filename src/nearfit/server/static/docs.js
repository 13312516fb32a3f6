// The API page: the server's own OpenAPI document, with a way to try each route.
// Swagger UI adds 3 MB, and its requests would not name the model that the page has shown.

import { call, keepToken, query, readInfo, send, token } from "./api.js";
import { field, fill, form, h, showName, slot } from "./dom.js";

const SAMPLES = { text: "Oslo is cold", category: "other", number: 3 };

let schemas;
let undoBox; // It is filled only with the change that this page has just made.
let real = {}; // values of the served model, which samples take in place of made-up ones

function resolved(schema) {
  if (schema.$ref) return schemas[schema.$ref.split("/").pop()];
  const given = schema.anyOf?.filter((part) => part.type !== "null");
  return given?.length === 1 ? resolved(given[0]) : schema;
}

function typeName(schema) {
  const { anyOf, enum: values, items, prefixItems, type } = resolved(schema);
  if (prefixItems) return `[${prefixItems.map(typeName).join(", ")}]`;
  if (values) return values.map((value) => JSON.stringify(value)).join(" | ");
  if (anyOf) return anyOf.map(typeName).join(" | ");
  return items ? `list of ${typeName(items)}` : (type ?? "any");
}

/** An object's fields, and theirs in turn. */
function outline(schema) {
  const { properties, required = [], items, anyOf } = resolved(schema);
  if (items) return outline(items);
  if (anyOf) return anyOf.map(outline);
  const entry = ([name, part]) => {
    const absent = part.default == null ? "optional" : `default ${JSON.stringify(part.default)}`;
    const facts = [typeName(part), !required.includes(name) && absent].filter(Boolean).join(", ");
    return h(
      "li",
      h("code", name),
      h("span.quiet", ` ${facts} `),
      part.description?.replaceAll("`", ""),
      outline(part),
    );
  };
  return properties && h("ul.outline", Object.entries(properties).map(entry));
}

function sample(schema) {
  const given = Object.entries(resolved(schema).properties).filter(([, part]) => part.examples);
  const made = Object.fromEntries(given.map(([name, part]) => [name, part.examples[0]]));
  function replaced(name, value) {
    return Object.values(real).includes(this) ? value : (real[name] ?? value); // A field may be "id".
  }
  return JSON.stringify(made, replaced, 2);
}

function sampleAnswer({ task, labels, range }) {
  const [label] = Object.keys(labels);
  return { class: label, multilabel: label && [label], score: range?.[0] }[task];
}

async function realValues() {
  const { labels, name, task, fields, targets } = await readInfo();
  showName(name);
  if (["map", "models"].includes(task)) return {};
  const [label] = Object.keys(labels);
  const [{ id, version } = {}] = (await call("GET", "examples?limit=1")).examples;
  const values = { label, name: label, labels: label && [label], id, version };
  const record = fields && Object.fromEntries(fields.map((own) => [own.name, SAMPLES[own.kind]]));
  const answers = Object.entries(targets ?? {}).map(([name, own]) => [name, sampleAnswer(own)]);
  const parts = { fields: record, inputs: record && [record] };
  return { ...values, ...parts, targets: Object.fromEntries(answers) };
}

const writes = (method, path) => method !== "GET" && path !== "/predict";

function trial(method, path, all, body) {
  const parameters = all.filter((p) => p.in !== "header");
  const valueOf = (p) => p.in === "path" && method !== "DELETE" && real[p.name];
  const box = (p) => h("input", { required: p.required, title: p.description, value: valueOf(p) });
  const boxes = parameters.map(box);
  if (path.endsWith("/undo")) undoBox = boxes[0];
  const editor = body && h("textarea.code", { rows: 7, spellcheck: "false" }, sample(body));
  const outcome = slot();
  const submit = () =>
    outcome.load("Sending", async () => {
      const values = Object.fromEntries(parameters.map((p, n) => [p.name, boxes[n].value]));
      const route = path.slice(1).replace(/{(\w+)}/, (_, name) => encodeURIComponent(values[name]));
      const asked = query(
        Object.fromEntries(
          parameters.filter((p) => p.in === "query").map((p) => [p.name, values[p.name]]),
        ),
      );
      const reply = await send(method, `${route}?${asked}`, editor?.value);
      const json = reply.headers.get("content-type") === "application/json";
      const content = await (json ? reply.json() : reply.text());
      const text = json ? JSON.stringify(content, null, 2) : content;
      if (writes(method, path))
        undoBox.value = path.endsWith("/undo") ? "" : (content.change ?? "");
      return h("pre", `${reply.status} ${reply.statusText}\n${text}`);
    });
  const fields = [
    parameters.map((p, n) => field(p.name, boxes[n])),
    editor && field("Body", editor),
  ];
  const go = writes(method, path)
    ? [
        h("button.danger", "Send"),
        h("span.quiet", "This changes the model, unless it is a dry run."),
      ]
    : h("button.primary", "Send");
  return form(".stack", submit, fields, h(".line.wrap", go), outcome.element);
}

function operation(path, verb, { description, parameters = [], requestBody, responses }) {
  const method = verb.toUpperCase();
  const json = (holder) => holder?.content?.["application/json"]?.schema;
  const [body, reply] = [requestBody, responses[200] ?? responses[202]].map(json);
  const parts = [
    body && [h("h2", "Request"), outline(body)],
    reply && [h("h2", "Reply"), outline(reply)],
  ];
  return h(
    "details.card.route",
    h(
      "summary",
      h("code", h("strong", method), " ", path),
      writes(method, path) && h("strong.writes", "writes"),
      h("span.quiet", description.replaceAll("`", "")),
    ),
    h(".split", h(".stack", parts), trial(method, path, parameters, body)),
  );
}

const page = slot();
fill(document.querySelector("main"), page.element);
const onchange = ({ target }) => {
  keepToken(target.value);
  show();
};
const signIn = () =>
  h(".card", field("Token", h("input", { type: "password", value: token(), onchange })));

const show = () =>
  page.load("Loading", async () => {
    const described = await call("GET", "openapi.json").catch((error) => {
      if (error.status !== 401) throw error;
    });
    if (!described) return signIn();
    schemas = described.components.schemas;
    real = await realValues().catch(() => ({})); // They need the full token.
    const routes = Object.entries(described.paths).map(([path, verbs]) =>
      Object.entries(verbs).map(([verb, details]) => operation(path, verb, details)),
    );
    return h(".stack", described.security && signIn(), routes);
  });
show();
