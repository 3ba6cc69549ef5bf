// Each batch's curves, as its worker reported them.

import { isChosen, whose } from "./agent.js";
import { all, get, path } from "./api.js";
import { lineChart } from "./charts.js";
import { fill, h } from "./dom.js";
import { button, capital, card, counted, empty, heading, link, percent, prose, short, tag, time } from "./parts.js";
import { recall, remember } from "./place.js";

const BATCHES_AT_A_TIME = 4;
const MOST_POINTS = 200;
const plain = (value) => String(Number(value.toPrecision(2)));
const share = (part, whole) => (whole && part != null ? part / whole : null);
const CURVES = [
  ["Reward", (step) => step.reward, plain],
  ["Groups that tie", (step) => share(step.tied_groups, step.groups), percent],
  ["Loss", (step) => step.loss, plain],
  ["Loss on what tools return", (step) => step.world_loss, plain],
];

/** @param {import("./main.js").Visit} visit */
export async function training({ query }) {
  const [every, checkpoints, pilots, status] = await Promise.all([all("batches"), all("checkpoints"), all("pilots"), get("status")]);
  const only = query.get("batch");
  const batches = every.filter((it) => (only ? it.id === only : isChosen(it)));
  if (only && !batches.length) throw new Error(`there is no batch ${short(only)}; it may have been withdrawn`);
  batches.sort((one, other) => Date.parse(other.created_at) - Date.parse(one.created_at));
  const section = async (batch) => {
    const own = (items) => items.find((it) => it.batch === batch.id);
    return batchOf(batch, await all(path`batches/${batch.id}/steps`), own(checkpoints), own(pilots), own(status.training));
  };
  const shown = h("div");
  const showMore = async (count) => {
    shown.append(...(await Promise.all(batches.splice(0, count).map(section))));
    more.hidden = !batches.length;
    remember("batches", shown.children.length);
  };
  const more = button("Show earlier batches", () => showMore(BATCHES_AT_A_TIME));
  await showMore(Math.max(BATCHES_AT_A_TIME, recall("batches") ?? 0));
  if (!shown.children.length) fill(shown, card(null, empty("No batch yet. `outrigger learn` makes one from the tasks that the model fails, and trains it.")));
  return [heading("Training"), only && h("p", {}, "Only one batch. ", h("a", { href: "/training" }, "Show all")), shown, more];
}

/** A long run's steps are averaged. @param {any[]} steps @param {(step: any) => number | null} read */
function pointsOf(steps, read) {
  const size = Math.ceil(steps.length / MOST_POINTS);
  return [...Map.groupBy(steps, (_, index) => Math.floor(index / size)).values()].map((group) => {
    const values = group.map(read).filter((it) => it != null);
    return { x: group.at(-1).step, y: values.length ? values.reduce((sum, it) => sum + it) / values.length : null };
  });
}

/** @param {any} batch @param {any[]} steps @param {any} checkpoint @param {any} pilot @param {any} underWay */
function batchOf(batch, steps, checkpoint, pilot, underWay) {
  const curve = ([label, read, formatY]) =>
    steps.some((step) => read(step) != null) &&
    h("div", {}, h("h3", {}, label), lineChart({ label: `${label} by step`, height: 150, points: pointsOf(steps, read), formatX: (x) => `step ${x}`, formatY }));
  const standing = checkpoint
    ? pilot
      ? [pilot.held_back && [tag("held back"), " "], prose(capital(pilot.reason))]
      : ["It gave ", link(checkpoint.id), "."]
    : [underWay?.worker ? `It is with ${underWay.worker}. ` : "", underWay?.awaiting && [`It awaits ${underWay.awaiting[0]}, since `, time(underWay.awaiting[1]), "."]];
  return card(
    [short(batch.id), " ", tag(batch.method.name), batch.pilot && [" ", tag(`pilot of ${batch.pilot.environment}`)], whose(batch.agent)],
    h("p.muted", {}, time(batch.created_at), ` · ${counted(batch.tasks.length, "task")} · from `, batch.parent ? link(batch.parent) : batch.model),
    h("p", {}, standing),
    underWay?.failure && h("p.warn", {}, `${underWay.failure.worker} failed on it: ${underWay.failure.message}`),
    steps.length ? h("div.columns.curves", {}, CURVES.map(curve)) : empty("No step has been reported."),
  );
}
