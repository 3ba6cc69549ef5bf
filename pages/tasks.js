// Tasks, and how hard they are.

import { agentTag, whose } from "./agent.js";
import { get, path } from "./api.js";
import { histogram } from "./charts.js";
import { conversation, opening } from "./conversation.js";
import { describe } from "./criteria.js";
import { h } from "./dom.js";
import { strikeButton, struckBy } from "./lessons.js";
import { paged } from "./paging.js";
import { card, counted, decimal, empty, heading, link, list, percent, select, short, tag } from "./parts.js";

const BANDS = ["in-band", "too-hard", "too-easy", "unplayable", "retired", "unclear"];

/** @param {import("./main.js").Visit} visit */
export async function tasks({ agent, query: given }) {
  const query = { agent, band: given.get("band"), bar: given.get("bar") };
  const first = await get("search/tasks", query);
  const tenths = first.histogram.map((_, index) => [String(index), `${10 * index} to ${10 * index + 10}%`]);
  const told = first.histogram.map(([within, outside], index) => `${tenths[index][1]}: ${within + outside}`).join(", ");
  const columns = [
    ["Opening", (it) => [link(it.id, it.opening.trim() || short(it.id)), whose(it.agent)]],
    ["Slice", (it) => it.slice, "optional"],
    ["Band", (it) => tag(it.band ?? (it.split === "train" ? "uncalibrated" : "held out")), "tight"],
    ["Pass rate", (it) => percent(it.pass_rate), "number"],
  ];
  const none = query.band || query.bar ? "No task matches." : "No task yet. `outrigger run synthesize` makes them from failures.";
  return [
    heading("Tasks"),
    card(
      "Pass rates",
      first.histogram.flat().some(Boolean)
        ? [
            histogram(`Tasks by pass rate. ${told}`, first.histogram, ["accent", "muted"]),
            h("p.muted", {}, "Training tasks, by how often the model passed them when they were last calibrated. ", h("strong.accent", {}, "Those in band"), " teach it most, and those that are too hard teach it by their references."),
          ]
        : empty("No task has been calibrated. `outrigger run calibrate` does that."),
    ),
    h(
      "form.row",
      {},
      select("Band", "band", [["", "any"], ...BANDS.map((it) => [it, it])], query.band),
      select("Pass rate", "bar", [["", "any"], ...tenths], query.bar),
      h("button", {}, "Filter"),
    ),
    card(null, await paged({ route: "search/tasks", query, first, columns, noun: "task", none })),
  ];
}

/** @param {import("./main.js").Visit} visit */
export async function task({ id, redraw }) {
  const [it, lesson] = await Promise.all([get(path`tasks/${id}`), get(path`lessons/${id}`)]);
  const strike = !it.source.startsWith("set ") && h("div.row", {}, struckBy(lesson), strikeButton(id, Boolean(lesson.struck), "Strike this reference", redraw));
  const rubric = typeof it.rubric === "string" ? await get(path`rubrics/${it.rubric}`) : null;
  const criteria = [...(rubric?.criteria ?? it.rubric), ...it.criteria].map(describe);
  const { band, rewards, obstacle } = it.calibration ?? {};
  return [
    heading(`Task ${short(id).replace("task-", "")}`, band && tag(band), agentTag(lesson.agent)),
    h("p.muted", {}, `${it.slice} · ${it.split === "train" ? "training side" : "held out"} · up to ${counted(it.turns, "turn")} · from `, link(it.source)),
    card("Opening", opening(it), it.hint && h("p.muted", {}, `Its hint: ${it.hint}`)),
    h(
      "div.columns",
      {},
      card("Reference", conversation(it.reference, { first: it.opening.length }), strike),
      card(rubric ? link(rubric.id, "Criteria") : "Criteria", list(criteria)),
    ),
    band && card("Calibration", h("p", {}, obstacle ?? `Rewards: ${rewards.map(decimal).join(", ")}`)),
  ];
}
