// What many pages are made of.

import { path } from "./api.js";
import { fill, h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

const PAGES = { episode: "episodes", mode: "modes", rubric: "rubrics", task: "tasks", checkpoint: "promotions" };
const TONES = {
  good: ["good", "passed", "promote", "approved", "live", "in-band", "falling"],
  bad: ["failed", "blocked", "reject", "rollback", "rolled back", "decline", "declined", "rejected", "rising", "held back", "struck"],
  warn: ["undecided", "drafted", "canary", "shadow", "awaits approval", "lapsed"],
};
const NOTICE_MILLISECONDS = 8000;
let noticeTimer = 0;

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");
/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
/** @param {number | null | undefined} share */
export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`);
/** @param {number | null | undefined} number */
export const decimal = (number) => (number == null ? "–" : number.toFixed(2));
/** @param {{value: number, interval: number[]} | null} it */
export const estimate = (it) => (it ? `${percent(it.value)} (${it.interval.map(percent).join(" to ")})` : "–");
/** An id stays as it is. @param {string} text */
export const capital = (text) => (/^[a-z]+-[0-9a-f]{32}/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1));
/** An id's start may be only its time, so its end is kept: of an episode's, the eight digits that a command needs. @param {string} id */
export const short = (id) => id.replace(/-([0-9a-f]{32})$/, (_, digits) => `-…${digits.slice(id.startsWith("episode-") ? -8 : -6)}`);

/** @param {string} at */
export function time(at) {
  return h("time", { datetime: at }, new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));
}

/** A link to a record's page, if it has one. @param {string} id @param {Child} [text] */
export function link(id, text = short(id)) {
  const kind = id.split("-")[0];
  if (kind === "batch") return h("a", { href: path`/training?batch=${id}` }, text);
  return Object.hasOwn(PAGES, kind) ? h("a", { href: path`/${PAGES[kind]}/${id}` }, text) : h("span", { title: id }, text);
}

/** Our own sentences put commands between backticks. @param {string} sentence */
export function prose(sentence) {
  const withLinks = (text) =>
    text.split(/\b([a-z]+-[0-9a-f]{32})\b/).map((part, index) => (index % 2 ? link(part) : part));
  return sentence.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : withLinks(part)));
}

/** @param {string} word */
export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "muted";
/** @param {string} word */
export const tag = (word) => h("span.tag", { class: toneOf(word) }, word);
/** @param {string} sentence */
export const empty = (sentence) => h("p.empty", {}, prose(sentence));
/** @param {Child} title @param {...Child} children */
export const card = (title, ...children) => h("section.card", {}, title && h("h2", {}, title), children);
/** @param {Child[]} items */
export const list = (items) => h("ul.plain", {}, items.map((item) => h("li", {}, item)));
/** @param {number} share @param {string} [tone] */
export const bar = (share, tone = "accent") =>
  h("div.bar", { class: tone }, h("div", { style: { width: `${100 * Math.min(1, share)}%` } }));

/** @param {string} text @param {...Child} beside */
export function heading(text, ...beside) {
  document.title = `${text} · outrigger`;
  return h("h1", {}, text, beside.map((it) => [" ", it]));
}

/** @template T @typedef {[head: string, cell: (item: T) => Child, classes?: string]} Column */

/** @template T @param {Column<T>[]} columns @param {T[]} items */
export function rows(columns, items) {
  return items.map((item) => h("tr", {}, columns.map(([head, cell, classes]) => h("td", { class: classes, "data-head": head }, cell(item)))));
}

/** @template T @param {Column<T>[]} columns @param {T[]} items */
export function table(columns, items) {
  const heads = h("tr", {}, columns.map(([head, , classes]) => h("th", { class: classes, scope: "col" }, head)));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, heads), h("tbody", {}, rows(columns, items))));
}

/** On a phone each row becomes a block, so that no column is hidden. @template T @param {Column<T>[]} columns @param {T[]} items */
export const stackedTable = (columns, items) => h("div.stacked", {}, table(columns, items));

/** @param {string} label @param {string} name @param {[value: string, text: string][]} options @param {string | null} chosen */
export function select(label, name, options, chosen) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", {}, label, h("select", { name }, choices));
}

/**
 * A fault, or an offer to undo, stays until the next notice.
 * @param {string} sentence @param {boolean} [isFault] @param {() => Promise<void>} [undo]
 */
export function notify(sentence, isFault = false, undo = undefined) {
  const notice = fill(document.getElementById("notice"), prose(capital(sentence)), undo && button("Undo", undo, { key: "z" }));
  notice.className = isFault ? "bad" : "";
  clearTimeout(noticeTimer);
  if (!isFault && !undo) noticeTimer = setTimeout(() => fill(notice), NOTICE_MILLISECONDS);
}

/**
 * It does its work once at a time, and tells of a fault. The `key` presses it from anywhere on the page.
 * @param {string} text @param {() => Promise<void>} work
 * @param {{key?: string, class?: string, "aria-pressed"?: string}} [options]
 */
export function button(text, work, { key, ...attributes } = {}) {
  const press = async () => {
    if (element.ariaDisabled === "true") return;
    element.ariaDisabled = "true";
    await work().catch((error) => notify(error.message, true));
    element.ariaDisabled = null;
  };
  const hint = key && h("kbd", { "aria-hidden": "true" }, key);
  const element = h("button", { type: "button", "aria-keyshortcuts": key, onclick: press, ...attributes }, text, hint);
  return element;
}

/** A field for who signs: the token's name, or else one that this browser remembers. @param {{approvers: string[], signer: string | null}} promotion */
export function signer({ approvers, signer: name }) {
  const remember = (event) => localStorage.setItem("outrigger-name", event.target.value);
  const input = /** @type {HTMLInputElement} */ (h("input", { required: true, list: "approvers", size: 14, disabled: Boolean(name), oninput: remember }));
  input.value = name ?? localStorage.getItem("outrigger-name") ?? "";
  const known = h("datalist", { id: "approvers" }, approvers.map((value) => h("option", { value })));
  return { input, field: [h("label", {}, "Your name", input), known] };
}
