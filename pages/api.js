// The admin API, with the token that it needs.

import { h } from "./dom.js";

const TOKEN = "outrigger-token";
/** @type {Promise<void> | null} */
let asking = null;

/** Keeps the token of a link from `outrigger review`, and takes it out of the address and the history. */
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  sessionStorage.setItem(TOKEN, token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

takeTokenFromLink();
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());

/** Escapes each value in a path, as in path`episodes/${id}`. @param {TemplateStringsArray} parts @param {...string} values */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** @param {string} route @param {Record<string, string | null | undefined>} [query] */
export function get(route, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return send(given.size ? `${route}?${given}` : route, {});
}

/** @param {string} route @param {object} [body] */
export function post(route, body = {}) {
  return send(route, { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } });
}

/** Every page of a list. @param {string} route */
export async function all(route) {
  const items = [];
  for (let page = { next: "" }; page.next != null; items.push(...page.items)) {
    page = await get(route, { after: page.next });
  }
  return items;
}

/** @param {string} route @param {RequestInit} request @returns {Promise<any>} */
async function send(route, request) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...request.headers, ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`/api/v1/${route}`, { ...request, headers }).catch(() => {
    throw new Error("outrigger does not answer; check that it is running, and load the page again");
  });
  if (response.status === 401) {
    if (sessionStorage.getItem(TOKEN) === token) await (asking ??= askForToken(Boolean(token)));
    return send(route, request);
  }
  const body = await response.json().catch(() => ({ error: `the answer was ${response.status}, and no JSON` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** @param {boolean} wasRefused @returns {Promise<void>} */
function askForToken(wasRefused) {
  const input = h("input", { type: "password", required: true, pattern: " *[!-~]+ *", autocomplete: "off" });
  const form = h(
    "form",
    { method: "dialog" },
    h("h2", {}, wasRefused ? "That token was refused" : "This needs a token"),
    h("p.muted", {}, "Open the link that ", h("code", {}, "outrigger review"), " prints, or give the secret of one of the config's ", h("code", {}, "[tokens]"), ". This tab keeps it."),
    h("div.row", {}, h("label", {}, "Token", input), h("button.primary", {}, "Open")),
  );
  const dialog = document.body.appendChild(h("dialog", {}, form));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      sessionStorage.setItem(TOKEN, input.value.trim());
      dialog.remove();
      asking = null;
      resolve();
    }),
  );
}
