// Calls to the server. Addresses are relative, so the page works below a proxy's prefix.

const TOKEN = "nearfit-token";

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());
export const token = () => sessionStorage.getItem(TOKEN) ?? "";

export async function send(method, address, body) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  if (body) {
    headers["Content-Type"] =
      body instanceof Blob ? "application/octet-stream" : "application/json";
  }
  try {
    return await fetch(address, { method, headers, body });
  } catch {
    throw new Error("The server does not answer. Check that it is still running.");
  }
}

export async function call(method, address, body) {
  const reply = await send(method, address, body instanceof Blob ? body : JSON.stringify(body));
  const content = await reply.json().catch(() => null);
  if (reply.ok && content) return content;
  const message = content?.detail ?? `The server replied with the status ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));

export const predict = async (inputs, options) =>
  (await call("POST", "predict", { inputs, ...options })).predictions;
