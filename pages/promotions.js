// Checkpoints, and all the evidence on one.

import { agentTag, isChosen, whose } from "./agent.js";
import { all, get, path } from "./api.js";
import { h } from "./dom.js";
import { gatesOf, measuresOf } from "./gates.js";
import { capital, card, counted, empty, heading, link, list, percent, prose, short, stackedTable, tag, time } from "./parts.js";
import { changeOf, measureOf, standingInWords, standingOf, summary } from "./promotion-summary.js";
import { releaseButtons } from "./release-acts.js";
import { sideBySide } from "./side-by-side.js";

export async function promotions() {
  const [checkpoints, status] = await Promise.all([all("checkpoints"), get("status")]);
  const verdicts = new Map((await all("verdicts")).map((it) => [it.candidate, it]));
  const items = checkpoints.filter((it) => !it.is_pilot && isChosen(it)).sort((one, other) => Date.parse(other.created_at) - Date.parse(one.created_at));
  // Only a checkpoint's own route says whether its verdict stands, so it is asked where that would show.
  const standing = async (it) => {
    const given = (stands) => standingOf(it, verdicts.get(it.id), status, stands);
    return [it.id, given(given(false) !== "lapsed" || (await get(path`promotions/${it.id}`)).verdict_stands)];
  };
  const standings = new Map(await Promise.all(items.map(standing)));
  const score = (it) => {
    const gain = measureOf(verdicts.get(it.id), "improvement", "gain");
    return gain?.candidate == null ? "–" : `${percent(gain.incumbent)} → ${percent(gain.candidate)}`;
  };
  const columns = [
    ["Checkpoint", (it) => [link(it.id), whose(it.agent)]],
    ["State", (it) => tag(standings.get(it.id)), "tight"],
    ["Held-out score", score, "tight"],
    ["Model", (it) => it.model],
    ["Trained", (it) => time(it.created_at)],
  ];
  return [heading("Promotions"), card(null, items.length ? stackedTable(columns, items) : empty("No checkpoint yet. `outrigger learn` makes one from the agent's failures."))];
}

/** @param {import("./main.js").Visit} visit */
export async function promotion({ id, redraw }) {
  const [shown, status] = await Promise.all([get(path`promotions/${id}`), get("status")]);
  const { checkpoint, verdict, verdict_stands, releases, origins } = shown;
  const standing = standingOf(checkpoint, verdict, status, verdict_stands);
  const trial = status.trials.find((it) => it.checkpoint === id);
  const step = (it) => [tag(it.step), " ", time(it.at), ` ${it.forced ? "forced " : ""}by ${it.by ?? "outrigger"}: ${it.reason}`, measuresOf(it.measures)];
  const change = await changeOf(checkpoint);
  const top = card(null, standingInWords(standing, shown), summary(shown), h("div.row", {}, releaseButtons(shown, redraw)));
  top.classList.toggle("turned-down", ["rolled back", "rejected", "declined"].includes(standing));
  return [
    heading(short(id).replace("checkpoint-", "Checkpoint "), tag(standing), agentTag(checkpoint.agent)),
    top,
    trial && card(`Its ${trial.stage}`, h("p", {}, prose(capital(trial.note))), measuresOf(trial.measures)),
    change && card(change.title, change.body),
    verdict?.pairs.length > 0 && card("Side by side", await sideBySide(verdict, redraw)),
    verdict && card("The gates", method(shown), gatesOf(verdict)),
    releases.length > 0 && card("Its release", list(releases.map(step))),
    card("The chain back to production", h("ul.chain", {}, chain([...origins], 0))),
  ];
}

/** @param {any} promotion */
function method({ verdict, trace_url }) {
  const trace = trace_url ? h("a", { href: trace_url, rel: "noreferrer" }, "Open its trace") : verdict.trace_id && ["Its trace is ", h("code", {}, verdict.trace_id)];
  return h(
    "p.muted",
    {},
    `They played ${counted(verdict.tasks, "held-out task")} from ${counted(verdict.sources, "source")}. A source is a user, or else an episode. `,
    "Evidence is an e-value: chance alone takes it to 20 one time in 20 at most. ",
    `It is candidate ${verdict.candidates_tried}, so the chance of promoting one by mistake is ${percent(verdict.repeated_alpha)} at most. `,
    trace || "No trace was exported",
    ".",
  );
}

/** Takes the records at this depth off the front of `origins`. @param {any[]} origins @param {number} depth */
function chain(origins, depth) {
  const items = [];
  while (origins[0]?.depth === depth) {
    const { id, summary } = origins.shift();
    const [line, from] = [[link(id), h("span.muted", {}, ` ${summary}`)], chain(origins, depth + 1)];
    // Only a batch's first task is open, since there are many.
    const [shown, rest] = id.startsWith("batch-") ? [from.slice(0, 1), from.slice(1)] : [from, []];
    const folded = rest.length > 0 && h("details", {}, h("summary", {}, `${counted(rest.length, "more task")}`), h("ul", {}, rest));
    items.push(h("li", {}, line, shown.length > 0 && h("ul", {}, shown), folded));
  }
  return items;
}
