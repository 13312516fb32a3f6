// Calls to the server. Addresses are relative, so the page works below a proxy's prefix.

import { tenant } from "./kept.js";

const TOKEN = "nearfit-token";
const MODEL = "Nearfit-Model";
const PATIENCE = 4; // seconds, after which a question is put again
const NO_ANSWER = "The server does not answer. Check that it is still running.";

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());
export const token = () => sessionStorage.getItem(TOKEN) ?? "";
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The latest state of the model that this page has seen: IDENTITY.CLOCK.TOKEN. */
export let revision;
const clockOf = (text) => Number(text.split(".")[1] ?? -1);

/** `key` makes a change safe to send again. `model` is the revision that it was meant for. */
export async function send(method, address, body, { key, model, signal } = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  if (tenant) headers["Nearfit-Tenant"] = encodeURIComponent(tenant);
  if (key) headers["Idempotency-Key"] = key;
  if (model ?? revision) headers[MODEL] = model ?? revision;
  if (body) {
    headers["Content-Type"] =
      body instanceof Blob ? "application/octet-stream" : "application/json";
  }
  const reply = await fetch(address, { method, headers, body, signal }).catch(() => null);
  if (!reply) throw new Error(NO_ANSWER);
  const now = reply.headers.get(MODEL);
  if (now && revision && clockOf(now) > clockOf(revision)) revision = now;
  if (reply.status === 412 && !model) dispatchEvent(new Event("replaced"));
  return reply;
}

const dataUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(Object.assign(reader.error, { status: 422 }));
    reader.readAsDataURL(file);
  });

/** A picture stays a file until it is sent, so that a long queue of them fits in memory. */
async function asJson(body) {
  const files = new Map();
  JSON.stringify(body, (_, value) => (value instanceof Blob && files.set(value) ? 0 : value));
  for (const file of files.keys()) files.set(file, await dataUrl(file));
  return JSON.stringify(body, (_, value) => files.get(value) ?? value);
}

// A label may be called "constructor", so a reply's objects inherit nothing.
const bare = (_, value) =>
  value && Object.getPrototypeOf(value) === Object.prototype
    ? Object.setPrototypeOf(value, null)
    : value;

export async function call(method, address, body, { seconds = 300, ...options } = {}) {
  const sent = body instanceof Blob ? body : await asJson(body);
  const signal = AbortSignal.timeout(1000 * seconds);
  const reply = await send(method, address, sent, { signal, ...options });
  const content = await reply
    .text()
    .then((text) => JSON.parse(text, bare))
    .catch(() => null);
  if (reply.ok && content) return content;
  if (reply.status === 401) dispatchEvent(new Event("signed out"));
  const message = content?.detail ?? `The server replied with the status ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status, lost: !content });
}

/** Ask what changes nothing. A reply may be lost or only slow, so the first of the tries counts. */
export async function read(address, body) {
  const [tries, stop] = [[], new AbortController()];
  for (let failures = 0; ;) {
    tries.push(call(body ? "POST" : "GET", address, body, { signal: stop.signal }));
    try {
      const reply = await Promise.race([...tries, sleep(1000 * PATIENCE ** tries.length)]);
      if (reply) return (stop.abort(), reply);
    } catch (error) {
      if (error.lost === false || ++failures === 3) throw (stop.abort(), error);
      tries.length = 0;
      await sleep(300 * failures);
    }
  }
}

/** The first reply decides which model this page is about. */
export async function readInfo() {
  const info = await read("info?brief=true");
  revision ??= info.identity;
  return info;
}

export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));
