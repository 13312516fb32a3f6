// The API page: the server's own OpenAPI document, with a way to try each route.

import { call, keepToken, query, send, token } from "./api.js";
import { field, fill, form, h, slot } from "./dom.js";

let schemas;

function resolved(schema) {
  if (schema.$ref) return schemas[schema.$ref.split("/").pop()];
  const given = schema.anyOf?.filter((part) => part.type !== "null");
  return given?.length === 1 ? resolved(given[0]) : schema;
}

function typeName(schema) {
  const { anyOf, enum: values, items, type } = resolved(schema);
  if (values) return values.map((value) => JSON.stringify(value)).join(" | ");
  if (anyOf) return anyOf.map(typeName).join(" | ");
  return items ? `list of ${typeName(items)}` : (type ?? "any");
}

/** An object's fields, and theirs in turn. */
function outline(schema) {
  const { properties, required = [], items } = resolved(schema);
  if (items) return outline(items);
  const entry = ([name, own]) => {
    const usual = own.default == null ? "optional" : `default ${JSON.stringify(own.default)}`;
    const facts = [typeName(own), !required.includes(name) && usual].filter(Boolean).join(", ");
    return h(
      "li",
      h("code", name),
      h("span.quiet", ` ${facts} `),
      own.description?.replaceAll("`", ""),
      outline(own),
    );
  };
  return properties && h("ul.outline", Object.entries(properties).map(entry));
}

function sample(schema) {
  const given = Object.entries(resolved(schema).properties).filter(([, own]) => own.examples);
  return JSON.stringify(Object.fromEntries(given.map(([n, own]) => [n, own.examples[0]])), null, 2);
}

function trial(method, path, parameters, body) {
  const boxes = parameters.map((p) => h("input", { required: p.required, title: p.description }));
  const editor = body && h("textarea.code", { rows: 7, spellcheck: "false" }, sample(body));
  const outcome = slot();
  const submit = () =>
    outcome.load("Sending", async () => {
      const values = Object.fromEntries(parameters.map((p, n) => [p.name, boxes[n].value]));
      const route = path.slice(1).replace(/{(\w+)}/, (_, name) => encodeURIComponent(values[name]));
      const asked = path.includes("{") ? "" : query(values);
      const reply = await send(method, `${route}?${asked}`, editor?.value);
      const json = reply.headers.get("content-type") === "application/json";
      const text = json ? JSON.stringify(await reply.json(), null, 2) : await reply.text();
      return h("pre", `${reply.status} ${reply.statusText}\n${text}`);
    });
  const fields = [
    parameters.map((p, n) => field(p.name, boxes[n])),
    editor && field("Body", editor),
  ];
  return form(".stack", submit, fields, h(".line", h("button.primary", "Send")), outcome.element);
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
      h("span.quiet", description.replaceAll("`", "")),
    ),
    h(".split", h(".stack", parts), trial(method, path, parameters, body)),
  );
}

const page = slot();
fill(document.querySelector("main"), page.element);
page.load("Loading", async () => {
  const { components, paths, security } = await call("GET", "openapi.json");
  schemas = components.schemas;
  const oninput = (event) => keepToken(event.target.value);
  const routes = Object.entries(paths).map(([path, verbs]) =>
    Object.entries(verbs).map(([verb, details]) => operation(path, verb, details)),
  );
  const signIn = field("Token", h("input", { type: "password", value: token(), oninput }));
  return h(".stack", security && h(".card", signIn), routes);
});
