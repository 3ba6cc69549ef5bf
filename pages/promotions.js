// Checkpoints, and all the evidence on one.

import { all, get, path, post } from "./api.js";
import { opening, rolloutOf } from "./conversation.js";
import { describe } from "./criteria.js";
import { fill, h } from "./dom.js";
import { gatesOf, measuresOf } from "./gates.js";
import { button, capital, card, counted, decimal, empty, heading, link, list, notify, percent, prose, select, short, signer, table, tag, time } from "./parts.js";

const ACTS = { approve: ["Approve", "primary"], decline: ["Decline", "bad"], promote: ["Release", "primary"], rollback: ["Roll back", "bad"] };
const GROUPS = {
  better: (pair) => pair.incumbent != null && pair.candidate > pair.incumbent,
  worse: (pair) => pair.candidate != null && pair.candidate < pair.incumbent,
  "the same": (pair) => pair.candidate != null && pair.candidate === pair.incumbent,
  unscored: (pair) => pair.candidate == null || pair.incumbent == null,
};

/** @param {any} checkpoint @param {any} verdict @param {any} status */
function standing({ id, rolled_back }, verdict, { live, trials }) {
  if (live.some((route) => route.checkpoint === id)) return tag("live");
  const stage = trials.find((trial) => trial.checkpoint === id)?.stage;
  return stage ? tag(stage) : rolled_back ? tag("rolled back") : verdict?.awaits_approval && tag("awaits approval");
}

export async function promotions() {
  const [checkpoints, status] = await Promise.all([all("checkpoints"), get("status")]);
  const verdicts = new Map((await all("verdicts")).map((it) => [it.candidate, it]));
  const items = checkpoints.filter((it) => !it.is_pilot).sort((one, other) => Date.parse(other.created_at) - Date.parse(one.created_at));
  const gain = (it) => verdicts.get(it.id)?.gain;
  const columns = [
    ["Checkpoint", (it) => [link(it.id), " ", standing(it, verdicts.get(it.id), status)]],
    ["Verdict", (it) => tag(verdicts.get(it.id)?.verdict ?? "none yet"), "tight"],
    ["Gain", (it) => `${gain(it) > 0 ? "+" : ""}${decimal(gain(it))}`, "number"],
    ["For", (it) => `${it.model}${it.agent === "default" ? "" : `, ${it.agent}`}`, "optional"],
    ["Trained", (it) => time(it.created_at), "optional"],
  ];
  return [heading("Promotions"), card(null, items.length ? table(columns, items) : empty("No checkpoint yet. A worker trains one from each batch."))];
}

/** @param {import("./main.js").Visit} visit */
export async function promotion({ id, redraw }) {
  const [shown, status] = await Promise.all([get(path`promotions/${id}`), get("status")]);
  const { checkpoint, verdict, releases, origins } = shown;
  const trial = status.trials.find((it) => it.checkpoint === id);
  const step = (it) => [tag(it.step), " ", time(it.at), ` ${it.forced ? "forced " : ""}by ${it.by ?? "outrigger"}: ${it.reason}`, measuresOf(it.measures)];
  const diff = (checkpoint.prompt || checkpoint.examples) && (await get(path`checkpoints/${id}/diff`)).text;
  return [
    heading(capital(short(id)), verdict && tag(verdict.verdict), standing(checkpoint, verdict, status)),
    verdict ? summary(shown) : h("p.muted", {}, prose(checkpoint.is_pilot ? "It is a pilot's, and is never released." : "It has no verdict yet. `outrigger run gate` gives one.")),
    shown.acts.length > 0 && actions(shown, redraw),
    trial && card(`Its ${trial.stage}`, h("p", {}, prose(capital(trial.note))), measuresOf(trial.measures)),
    diff && card(checkpoint.prompt ? "The change to the prompt" : "The change to the examples", h("code.call", {}, diff)),
    verdict && card("The gates", gatesOf(verdict)),
    verdict?.pairs.length > 0 && card("Side by side", await sideBySide(verdict)),
    releases.length > 0 && card("Its release", list(releases.map(step))),
    card("The chain back to production", h("ul.chain", {}, chain([...origins], 0))),
  ];
}

/** @param {any} promotion */
function summary({ verdict, verdict_stands, trace_url, releases }) {
  const trace = trace_url ? h("a", { href: trace_url, rel: "noreferrer" }, "Open its trace") : verdict.trace_id && ["Its trace is ", h("code", {}, verdict.trace_id)];
  return [
    h("p", {}, prose(capital(verdict.reason)), "."),
    h(
      "p.muted",
      {},
      "Against ",
      verdict.incumbent ? link(verdict.incumbent) : "the base model",
      `, on ${counted(verdict.tasks, "held-out task")} from ${counted(verdict.sources, "source")}, with ${percent(verdict.missing)} unscored. `,
      `It is candidate ${verdict.candidates_tried}, so the chance of promoting one by mistake is ${percent(verdict.repeated_alpha)} at most. `,
      trace || "No trace was exported",
      ".",
    ),
    !verdict_stands && !releases.length && h("p.warn", {}, "This verdict has lapsed, as what is live, the agent or the gates have changed."),
  ];
}

/** @param {any} promotion @param {() => Promise<void>} redraw */
function actions({ checkpoint, acts, ...promotion }, redraw) {
  const [signing, reason] = [signer(promotion), h("input", { required: true })];
  const act = (name) => {
    const send = async () => {
      if (!signing.input.reportValidity() || !reason.reportValidity()) return;
      const { releases } = await post("releases", { act: name, checkpoint: checkpoint.id, by: signing.input.value.trim(), reason: reason.value });
      notify(`on the record: ${releases.map((it) => it.step).join(", then ")}`);
      await redraw();
    };
    return button(ACTS[name][0], send, { class: ACTS[name][1] });
  };
  return h("div.row", {}, signing.field, h("label.wide", {}, "Reason", reason), acts.map(act));
}

/** @param {any} verdict */
async function sideBySide({ candidate, pairs }) {
  const groups = Object.entries(GROUPS).map(([name, fits]) => [name, pairs.filter(fits)]).filter(([, own]) => own.length);
  const [body, position] = [h("div"), h("span.muted", { role: "status" })];
  let [group, place] = [groups[0][1], 0];
  const show = async (index) => {
    place = (index + group.length) % group.length;
    const pair = group[place];
    const both = await get(path`verdicts/${candidate}/tasks/${pair.task}`).catch((error) => ({ error }));
    if (pair !== group[place]) return;
    const side = (name) =>
      h(
        "div",
        {},
        h("h3", {}, `${capital(name)}: ${decimal(pair[name])}`),
        both[name].length ? both[name].map((it) => rolloutOf(it, both.task.opening.length, describe)) : empty("Its rollouts are no longer stored."),
      );
    fill(position, `${place + 1} of ${group.length} · `, link(pair.task), ` · ${pair.slice.join(", ")}`);
    fill(body, both.error ? empty(capital(both.error.message)) : [opening(both.task), h("div.columns", {}, side("incumbent"), side("candidate"))]);
  };
  const choose = (event) => {
    group = groups[event.target.value][1];
    show(0);
  };
  const chooser = select("The candidate is", "group", groups.map(([name, own], index) => [String(index), `${name} (${own.length})`]), "0");
  await show(0);
  const moves = [button("Next", () => show(place + 1), { key: "j" }), button("Back", () => show(place - 1), { key: "k" })];
  return [h("div.row", { onchange: choose }, chooser, moves, position), body];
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
