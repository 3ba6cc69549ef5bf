// Draws the page that the address names.

import { chosenAgent, offerAgents, showAgentInAddress, takeAgentFromLink } from "./agent.js";
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { episode, episodes } from "./episodes.js";
import { inbox } from "./inbox.js";
import { lessons } from "./lessons.js";
import { mode, modes } from "./modes.js";
import { overview } from "./overview.js";
import { capital, heading, prose } from "./parts.js";
import { restoreView, trackView } from "./place.js";
import { promotion, promotions } from "./promotions.js";
import { rubric, rubrics } from "./rubrics.js";
import { task, tasks } from "./tasks.js";
import { training } from "./training.js";
import { usage } from "./usage.js";

/** @typedef {{id: string, agent: string | null, query: URLSearchParams, redraw: () => Promise<void>}} Visit */

/** By the first part of the path: the page for all, and the page for one. */
const PAGES = {
  "": [overview],
  usage: [usage],
  inbox: [inbox],
  modes: [modes, mode],
  episodes: [episodes, episode],
  lessons: [lessons],
  rubrics: [rubrics, rubric],
  tasks: [tasks, task],
  training: [training],
  promotions: [promotions, promotion],
};

/** Each names a record of one agent. */
const FILTERS_OF_ONE_AGENT = ["mode", "checkpoint", "batch"];

const main = document.querySelector("main");
const [, section, id, ...rest] = location.pathname.split("/");
const page = Object.hasOwn(PAGES, section) && !rest.some(Boolean) && PAGES[section][id ? 1 : 0];
let latestDrawing = 0;

/** @param {() => void} [onShown] */
async function draw(onShown) {
  const drawing = ++latestDrawing;
  main.ariaBusy = "true";
  showAgentInAddress();
  const agent = chosenAgent();
  const shown = await content(agent).catch((error) => fault("This page cannot be shown", error.message));
  // A slow answer for one agent must not replace a later one for another.
  if (drawing !== latestDrawing) return;
  fill(main, shown);
  onShown?.();
  main.ariaBusy = "false";
  const { total } = page ? await get("questions", { agent }).catch(() => ({})) : {};
  if (drawing === latestDrawing) fill(document.getElementById("questions"), total || null);
}

/** @param {string | null} agent */
async function content(agent) {
  if (!page) return fault("There is no such page", `nothing is at ${location.pathname}`);
  const { items } = await get("agents");
  offerAgents(document.getElementById("agents"), items.map((it) => it.name), showChosenAgent);
  return page({ id: decodeURIComponent(id ?? ""), agent, query: new URLSearchParams(location.search), redraw });
}

/** @param {string} title @param {string} message */
function fault(title, message) {
  const [href, text] = page && id ? [`/${section}`, "Go to the list"] : ["/", "Go to the overview"];
  return [heading(title), h("p.card.bad", { role: "alert" }, prose(capital(message))), h("a", { href }, text)];
}

function showChosenAgent() {
  if (id) return location.assign(`/${section}`);
  const address = new URL(location.href);
  FILTERS_OF_ONE_AGENT.forEach((key) => address.searchParams.delete(key));
  history.replaceState(history.state, "", address);
  draw();
}

/** What had the focus is gone, so the keyboard goes on from the top of the page. */
const redraw = () => draw(() => main.focus({ preventScroll: true }));
const drawInPlace = () => draw(() => restoreView(main));

/** @param {KeyboardEvent} event */
function pressByKey(event) {
  const isTyping = event.target.closest("input, select, textarea") || document.querySelector("dialog, [data-editing]");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey || main.ariaBusy === "true") return;
  const pressed = [...document.querySelectorAll("[aria-keyshortcuts]")].find((it) => it.ariaKeyShortcuts === event.key.toLowerCase());
  if (pressed) event.preventDefault();
  pressed?.click();
}

if (page) document.querySelector(`nav a[href="/${section}"]`).ariaCurrent = "page";
document.addEventListener("keydown", pressByKey);
// The browser's Back may show a page as it was left. One with an edit in it is kept, and a stale save is refused.
addEventListener("pageshow", (event) => event.persisted && !main.querySelector("[data-editing]") && drawInPlace());
takeAgentFromLink();
trackView(main);
await drawInPlace();
