// Draws the page that the address names.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { episode, episodes } from "./episodes.js";
import { inbox } from "./inbox.js";
import { mode, modes } from "./modes.js";
import { overview } from "./overview.js";
import { capital, heading, prose } from "./parts.js";
import { promotion, promotions } from "./promotions.js";
import { rubric, rubrics } from "./rubrics.js";
import { task, tasks } from "./tasks.js";
import { training } from "./training.js";

/** @typedef {{id: string, query: URLSearchParams, redraw: () => Promise<void>}} Visit */

/** By the first part of the path: the page for all, and the page for one. */
const PAGES = {
  "": [overview],
  inbox: [inbox],
  modes: [modes, mode],
  episodes: [episodes, episode],
  rubrics: [rubrics, rubric],
  tasks: [tasks, task],
  training: [training],
  promotions: [promotions, promotion],
};

const main = document.querySelector("main");
const [, section, id] = location.pathname.split("/");

async function draw() {
  main.ariaBusy = "true";
  try {
    const visit = { id: decodeURIComponent(id ?? ""), query: new URLSearchParams(location.search), redraw };
    fill(main, await PAGES[section][id ? 1 : 0](visit));
  } catch (error) {
    fill(main, heading("This page cannot be shown"), h("p.card.bad", { role: "alert" }, prose(capital(error.message))));
  }
  main.ariaBusy = "false";
  const { total } = await get("inbox").catch(() => ({}));
  fill(document.getElementById("questions"), total || null);
}

/** What had the focus is gone, so the keyboard goes on from the top of the page. */
async function redraw() {
  await draw();
  main.focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function pressByKey(event) {
  const isTyping = event.target.closest("input, select, textarea, dialog") || main.querySelector("[data-editing]");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey || main.ariaBusy === "true") return;
  const pressed = [...main.querySelectorAll("[aria-keyshortcuts]")].find((it) => it.ariaKeyShortcuts === event.key.toLowerCase());
  if (pressed) event.preventDefault();
  pressed?.click();
}

document.querySelector(`nav a[href="/${section}"]`).ariaCurrent = "page";
document.addEventListener("keydown", pressByKey);
// The browser's Back may show a page as it was left. One with an edit in it is kept, and a stale save is refused.
addEventListener("pageshow", (event) => event.persisted && !main.querySelector("[data-editing]") && draw());
await draw();
