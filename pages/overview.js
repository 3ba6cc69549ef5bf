// The loop at a glance.

import { get } from "./api.js";
import { lineChart, timeFormat } from "./charts.js";
import { h } from "./dom.js";
import { bar, capital, card, count, counted, decimal, empty, estimate, heading, link, list, percent, prose, rows, select, table, tag, time } from "./parts.js";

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
export async function overview({ query }) {
  const [status, timeline] = await Promise.all([get("status"), get("timeline", { agent: query.get("agent") })]);
  return [
    heading("Overview"),
    h("p.muted", {}, `${counted(status.calls, "call")} recorded. Counted at `, time(status.counted_at), "."),
    nextSteps(status),
    h("div.columns", {}, card("The loop", funnel(status)), card("Episodes with a failure", failureRate(timeline, status, query.get("agent")))),
    h("div.columns", {}, card("In service", inService(status)), card("Today's spend", list(status.budgets.map(budget)))),
    card("Each job's last run", lastRuns(status)),
  ];
}

/** @param {any} status */
function nextSteps({ stalls, questions, warnings }) {
  const stall = ({ cause, fix }, index) => [h(index ? "div" : "strong", {}, prose(capital(cause))), h("p.muted", {}, "To go on: ", prose(fix))];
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

/** @param {any} timeline @param {any} status @param {string | null} agent */
function failureRate({ periods, period_seconds, releases, agents }, status, agent) {
  const formatX = timeFormat(period_seconds);
  const point = ({ start, rate, failed, mined }) => ({
    x: Date.parse(start),
    y: rate?.value ?? null,
    interval: rate?.interval,
    title: `${formatX(start)}: ${failed} of ${mined}`,
  });
  const mark = ({ at, step }) => ({ x: Date.parse(at), text: step === "live" ? "promoted" : "rolled back", tone: step === "live" ? "good" : "bad" });
  const choices = [["", "all"], ...agents.map((it) => [it, it])];
  return [
    agents.length > 1 && h("form.row", {}, select("Agent", "agent", choices, agent), h("button", {}, "Show")),
    periods.length
      ? [
          lineChart({ label: "The share of episodes with a failure, over time", points: periods.map(point), marks: releases.map(mark), formatX, formatY: percent }),
          h("p.muted", {}, "The share of mined episodes in which a failure was found, with its 95% interval."),
        ]
      : empty("No episode has been mined yet."),
    status.failure_rate && h("p", {}, `By the judges' random sample, ${estimate(status.failure_rate)} of all episodes fail.`),
  ];
}

/** @param {any} status */
function inService({ live, trials, gates }) {
  const whose = ({ agent, model }) => h("span.muted", {}, ` ${model}${agent === "default" ? "" : ` for ${agent}`}`);
  const items = [
    ...live.map((it) => [tag("live"), " ", link(it.checkpoint), whose(it), it.pinned && [" ", tag("pinned")]]),
    ...trials.map((it) => [tag(it.stage), " ", link(it.checkpoint), whose(it), h("p.muted", {}, prose(capital(it.note)))]),
    !live.length && "Base models answer: no checkpoint is live.",
    ...gates.map((it) => [`${count(it.sources)} held-out sources, of about ${it.sources_needed} that a gate needs.`, whose(it)]),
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
