// The loop at a glance.

import { whose } from "./agent.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { failureRates } from "./failure-rate.js";
import { bar, capital, card, count, counted, decimal, empty, estimate, heading, link, list, prose, rows, table, tag, time } from "./parts.js";

/** By stage: its name, its page, and the job that fills it. */
const STAGES = {
  episodes: ["Episodes", "/episodes"],
  mined: ["Mined", "/episodes", "mine"],
  failed: ["Failed", "/episodes?state=failed"],
  rubrics: ["Rubrics", "/rubrics", "draft"],
  tasks: ["Tasks", "/tasks", "synthesize"],
  "in-band": ["In band", "/tasks?band=in-band", "calibrate"],
  batches: ["Batches", "/training", "curate"],
  checkpoints: ["Checkpoints", "/promotions"],
  live: ["Live", "/promotions", "gate"],
};

/** @param {import("./main.js").Visit} visit */
export async function overview({ agent }) {
  const [status, timeline] = await Promise.all([get("status", { agent }), get("timeline", { agent })]);
  const isOneAgent = agent || new Set(timeline.stretches.map((it) => it.agent)).size === 1;
  // A function, since an element can be in only one place.
  const shared = () => agent && h("span.muted", {}, " (all agents)");
  return [
    heading("Overview"),
    h("p.muted", {}, `${counted(status.calls, "call")} recorded. Counted at `, time(status.counted_at), "."),
    failureRates(timeline),
    isOneAgent && status.failure_rate && h("p", {}, `By the judges' random sample, ${estimate(status.failure_rate)} of all its episodes fail.`),
    nextSteps(status, shared),
    h("div.columns", {}, card("The loop", funnel(status)), h("div.stack", {}, card("In service", inService(status)), card(["Today's spend on learning", shared()], list(status.budgets.map(budget))))),
    card(["Each job's last run", shared()], lastRuns(status)),
  ];
}

/** @param {any} status @param {() => import("./dom.js").Child} shared */
function nextSteps({ stalls, questions, warnings }, shared) {
  const stall = ({ kind, agent, cause, fix }, index) => [
    h("div", {}, h(index ? "span" : "strong", {}, prose(capital(cause))), agent ? whose(agent) : shared()),
    h("p.muted", {}, "To go on: ", kind === "awaiting-approval" ? "read its page, and approve or decline it there" : prose(fix)),
  ];
  const items = [
    ...stalls.map(stall),
    ...warnings.map((warning) => prose(capital(warning))),
    questions > 0 && h("a", { href: "/inbox" }, `${counted(questions, "question")} in the inbox`),
  ];
  const shown = card("Next step", list([!stalls.length && "Nothing is stalled.", ...items].filter(Boolean)));
  shown.classList.toggle("attention", stalls.length > 0);
  return shown;
}

/** @param {any} status */
function funnel({ funnel, stalls, last_runs, training }) {
  const most = Math.max(1, ...funnel.map((it) => it.count));
  const waiting = ({ stage }) => {
    const stall = stalls.find((it) => it.stage === stage);
    if (stall) return h("span.warn", { title: stall.cause }, stall.kind.replaceAll("-", " "));
    const step = stage === "checkpoints" && training[0]?.last_step;
    if (step) return h("span.accent", {}, `step ${step.step} of ${step.total}`);
    return last_runs[STAGES[stage][2]]?.state === "running" && h("span.accent", {}, "running");
  };
  const columns = [
    ["Stage", ({ stage }) => h("a", { href: STAGES[stage][1] }, STAGES[stage][0])],
    ["Count", (it) => count(it.count), "number"],
    ["", (it) => bar(Math.log1p(it.count) / Math.log1p(most))],
    ["Waiting", waiting],
  ];
  return [h("table.funnel", {}, h("tbody", {}, rows(columns, funnel))), h("p.muted", {}, "The bars are on a log scale.")];
}

/** @param {any} status */
function inService({ live, trials, gates }) {
  const target = ({ agent, model }) => [h("span.muted", {}, ` ${model}`), whose(agent)];
  const items = [
    ...live.map((it) => [tag("live"), " ", link(it.checkpoint), target(it), it.pinned && [" ", tag("pinned")]]),
    ...trials.map((it) => [tag(it.stage), " ", link(it.checkpoint), target(it), h("p.muted", {}, prose(capital(it.note)))]),
    !live.length && "Base models answer: no checkpoint is live.",
    ...gates.map((it) => [`${count(it.sources)} held-out sources, of about ${it.sources_needed} that a gate needs.`, target(it)]),
  ];
  return list(items.filter(Boolean));
}

/** @param {any} budget */
function budget({ table, tokens, daily_tokens, cost, daily_cost, stopped_by }) {
  const name = { rollouts: "Rollouts", llm: "Models that plugins ask" }[table] ?? table;
  const money = daily_cost != null ? `, at a cost of ${decimal(cost)} of ${decimal(daily_cost)}` : cost > 0 ? `, at a cost of ${decimal(cost)}` : "";
  const share = Math.max(tokens / daily_tokens || 0, daily_cost ? cost / daily_cost : 0);
  return [
    h("p", {}, name, h("span.muted", {}, ` ${count(tokens)} of ${count(daily_tokens)} tokens${money}`), stopped_by && h("strong.bad", {}, " spent")),
    bar(share, stopped_by ? "bad" : "accent"),
  ];
}

/** @param {any} status */
function lastRuns({ last_runs }) {
  const runs = Object.values(last_runs);
  const said = (run) => [run.state !== "done" && [tag(run.state), " "], prose(run.note)];
  const columns = [["Job", (run) => run.job, "tight"], ["Started", (run) => time(run.started_at), "optional"], ["What it said", said]];
  return runs.length ? table(columns, runs) : empty("No job has run. `outrigger init` writes a config with a schedule.");
}
