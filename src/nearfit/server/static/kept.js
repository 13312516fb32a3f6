// What outlasts a reload. Each model of a server has its own, and so has each customer.

const TENANT = `nearfit ${location.pathname} customer`;

/** The customer whom this tab is about. It changes only with a reload. */
export const tenant = sessionStorage.getItem(TENANT) ?? "";

export function switchTenant(name) {
  sessionStorage.setItem(TENANT, name);
  location.reload();
}

const named = (name) => ["nearfit", location.pathname, tenant, name].filter(Boolean).join(" ");

/** A small value of this tab. One that is too large to keep lasts until the reload. */
export const ofTab = {
  get: (name) => JSON.parse(sessionStorage.getItem(named(name))),
  set(name, value) {
    try {
      sessionStorage.setItem(named(name), JSON.stringify(value));
    } catch {
      sessionStorage.removeItem(named(name));
    }
  },
};

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;

async function inStore(work) {
  if (!database) {
    const opening = indexedDB.open("nearfit");
    opening.onupgradeneeded = () => opening.result.createObjectStore("values");
    database = done(opening);
  }
  return done(work((await database).transaction("values", "readwrite").objectStore("values")));
}

/** A value of any size, for this browser. Where that is not allowed, nothing is kept. */
export const ofBrowser = {
  get: (name) => inStore((store) => store.get(named(name))).catch(() => {}),
  set: (name, value) => inStore((store) => store.put(value, named(name))).catch(() => {}),
  delete: (name) => inStore((store) => store.delete(named(name))).catch(() => {}),
  clear: () => inStore((store) => store.clear()).catch(() => {}),
};

export const author = () => localStorage.getItem("nearfit-name") || null;
export const keepAuthor = (name) => localStorage.setItem("nearfit-name", name.trim());
