// @ts-check
// A checkpoint in plain words: where it stands, what it learnt, how much better it is, what it costs and what was not tested.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { capital, count, counted, decimal, link, percent, prose, time } from "./parts.js";

/** @typedef {import("./bodies").Promotion} Promotion */
/** @typedef {import("./bodies").Verdict} Verdict */
/** @typedef {import("./bodies").Measure} Measure */

const TOPICS_SHOWN = 5;
const LINES_OF_EXAMPLES_SHOWN = 10;
/** What goes unseen without each gate. */
const UNGATED = {
  improvement: "Whether it is better",
  harm: "Whether it harms any kind of request",
  behaviour: "Its length, cost and refusals",
  audit: "Whether it cheats its rubrics",
};
const COSTS = { cost: "Cost of a task", length: "Length of replies", latency: "Time to answer" };

/** @param {Pick<Verdict, "gates"> | null | undefined} verdict @param {string} gate @param {string} name */
export function measureOf(verdict, gate, name) {
  return verdict?.gates.find((it) => it.gate === gate)?.measures.find((it) => it.name === name);
}

/**
 * Where it stands, as a tag has it. What happened to it outranks its verdict.
 * @param {import("./bodies").Checkpoint} checkpoint @param {Verdict | null | undefined} verdict
 * @param {import("./bodies").Service} service @param {boolean} verdictStands
 */
export function standingOf({ id, rolled_back }, verdict, { live, trials }, verdictStands) {
  const trial = trials.find((it) => it.checkpoint === id);
  if (live.some((route) => route.checkpoint === id)) return "live";
  if (trial) return trial.stage;
  if (rolled_back) return "rolled back";
  if (live.some((route) => route.replaced.includes(id))) return "replaced";
  if (!verdict) return "no verdict";
  if (verdict.gates.some((it) => it.gate === "approval" && it.outcome === "blocked")) return "declined";
  if (verdict.verdict === "reject") return "rejected";
  if (!verdictStands) return "lapsed";
  return verdict.awaits_approval ? "awaits approval" : verdict.verdict === "promote" ? "passed" : "undecided";
}

/** @param {string} standing @param {Promotion} promotion */
export function standingInWords(standing, { checkpoint, verdict, releases, prospect }) {
  /** @param {import("./bodies").Step} step @param {string} what */
  const event = (step, what) => {
    const it = releases.findLast((release) => release.step === step);
    // When outrigger releases it, its reason only repeats the summary.
    const cause = it && (it.by || step === "rollback") && `, ${it.forced ? "forced " : ""}by ${it.by ?? "outrigger"}: ${it.reason}`;
    return [h("strong", {}, what), it && [" on ", time(it.at)], cause, "."];
  };
  const live = prospect.live ? link(prospect.live) : "The base model";
  /** @param {string} what */
  const because = (what) => [h("strong", {}, what), ", as ", prose(verdict?.reason ?? ""), "."];
  /** @type {Record<string, () => import("./dom.js").Child>} */
  const sentences = {
    "rolled back": () => [event("rollback", "It was rolled back"), " ", live, " answers now."],
    live: () => event("live", "It went live"),
    canary: () => event("canary", "It has a share of the traffic. It became a canary"),
    shadow: () => event("shadow", "It answers copies of calls, which no user sees. That began"),
    replaced: () => [h("strong", {}, "It was live, and has been replaced. "), live, " answers now."],
    declined: () => event("decline", "It was declined"),
    rejected: () => because("It was rejected"),
    undecided: () => because("It is undecided"),
    passed: () => h("strong", {}, "It has passed every gate, and is not released."),
    "awaits approval": () => h("strong", {}, "It has passed every test, and awaits approval."),
    lapsed: () => [
      h("strong", {}, "Its verdict has lapsed. "),
      prose("What is live, the agent or the gates have changed, or a lesson was struck. `outrigger run gate` tests it again."),
    ],
    "no verdict": () => prose(checkpoint.is_pilot ? "It is a pilot's, and is never released." : "It has no verdict yet. `outrigger run gate` gives one."),
  };
  return h("p.standing", {}, sentences[standing]());
}

/** @param {Promotion} promotion */
export function summary(promotion) {
  const { verdict } = promotion;
  /** @param {string} term @param {import("./dom.js").Child} text */
  const entry = (term, text) => [h("dt", {}, term), h("dd", {}, text)];
  return h(
    "dl.summary",
    {},
    entry("What it learnt", learnt(promotion)),
    verdict && [entry("How much better", gain(verdict)), entry("What it costs", costs(verdict)), entry("What was not tested", untested(verdict, promotion))],
  );
}

/**
 * What it puts in the agent's calls. Null for an adapter. A prompt is never folded, since every user gets all of it.
 * @param {import("./bodies").Checkpoint} checkpoint
 */
export async function changeOf({ id, prompt, examples }) {
  if (!prompt && !examples) return null;
  /** @type {{text: string}} */
  const { text } = await get(path`checkpoints/${id}/diff`);
  const lines = text.trimEnd().split("\n");
  const rest = prompt ? [] : lines.splice(LINES_OF_EXAMPLES_SHOWN);
  const folded = rest.length > 0 && h("details", {}, h("summary", {}, counted(rest.length, "more line")), h("code.call", {}, rest.join("\n")));
  return { title: prompt ? "The change to the prompt" : "The change to the examples", body: [h("code.call", {}, lines.join("\n")), folded] };
}

/** @param {import("./dom.js").Child[]} items */
const bullets = (items) => h("ul", {}, items.map((item) => item && h("li", {}, item)));

/** @param {Promotion["learnt"]} topics @param {"tasks" | "struck"} key */
const sum = (topics, key) => topics.reduce((total, it) => total + it[key], 0);

/** @param {Promotion} promotion */
function learnt({ checkpoint, learnt: topics }) {
  if (!topics.length) return "Its tasks are no longer stored.";
  const kind = checkpoint.prompt ? "A change to the prompt" : checkpoint.examples ? "A set of examples" : "An adapter";
  const rest = topics.slice(TOPICS_SHOWN);
  const struck = sum(topics, "struck");
  return [
    `${kind} for ${checkpoint.model}, from ${counted(sum(topics, "tasks"), "task")}. `,
    h("a", { href: path`/lessons?checkpoint=${checkpoint.id}` }, "Read its lessons"),
    bullets([
      ...topics.slice(0, TOPICS_SHOWN).map(({ mode, name, tasks }) => [mode ? ["To mend ", link(mode, name)] : `Requests for ${name}`, `: ${counted(tasks, "task")}`]),
      rest.length > 0 && `${counted(rest.length, "other kind")}: ${counted(sum(rest, "tasks"), "task")}`,
    ]),
    struck > 0 && h("p.warn", {}, `${count(struck)} of those tasks ${struck === 1 ? "has" : "have"} since been struck as wrong. This checkpoint keeps what it learnt from ${struck === 1 ? "it" : "them"}.`),
  ];
}

/** What the gates' sources are, where all are of one kind. @param {Verdict} verdict */
function nounOfSources({ pairs }) {
  const kinds = new Set(pairs.map((it) => it.source.split(/[- ]/)[0]).filter((kind) => kind !== "anchor" && kind !== "set"));
  return ["user", "episode"].find((kind) => kinds.size === 1 && kinds.has(kind)) ?? "source";
}

/** @param {number} share */
const points = (share) => `${share > 0 ? "+" : ""}${Math.round(100 * share)}`;

/** @param {Verdict} verdict */
function gain(verdict) {
  const measure = measureOf(verdict, "improvement", "gain");
  if (measure?.candidate == null) return "It has no score on a held-out task.";
  const { incumbent, candidate, interval, sample_size, wins, outcome } = measure;
  const others = wins && sample_size - wins.better - wins.worse;
  return [
    h("strong", {}, `It scored ${percent(candidate)}, against ${percent(incumbent)}`),
    " for ",
    verdict.incumbent ? link(verdict.incumbent) : "the base model",
    `, on the tasks of ${counted(sample_size, nounOfSources(verdict))} that it was not trained on. `,
    wins && `It did better for ${count(wins.better)} of them and worse for ${count(wins.worse)}${others ? `, with no difference seen for ${count(others)}` : ""}. `,
    interval && `The true gain is likely between ${points(interval[0])} and ${points(interval[1])} points.`,
    outcome !== "undecided" && verdict.sources > sample_size && ` That was enough to decide, though ${count(verdict.sources)} were tested for harm.`,
    outcome === "undecided" && " That does not show it to be better.",
  ];
}

/** @param {Verdict} verdict */
function costs(verdict) {
  const items = Object.entries(COSTS).map(([name, label]) => {
    const { effect, threshold } = measureOf(verdict, "behaviour", name) ?? {};
    const limit = threshold == null ? "with no limit" : `with a limit of ×${threshold}`;
    return effect != null && `${label}: ×${decimal(effect)} of what it was, ${limit}`;
  });
  return items.some(Boolean) ? bullets(items) : "That was not measured.";
}

/** @param {Verdict} verdict @param {Promotion} promotion */
function untested({ gates, not_covered, missing, unplayable, worn_sources }, { releases }) {
  const ungated = Object.entries(UNGATED).filter(([name]) => !gates.some((it) => it.gate === name));
  return bullets([
    not_covered.length > 0 && `Requests with too few tasks to show a loss: ${not_covered.join(", ")}`,
    ...ungated.map(([name, what]) => `${what}, since the gate “${capital(name)}” did not run`),
    missing > 0 && `${percent(missing)} of the held-out tasks, which got no score`,
    unplayable > 0 && `${counted(unplayable, "task")} that could not be played`,
    worn_sources > 0 && `The gain on ${counted(worn_sources, "source")} that had tested too many other checkpoints`,
    !releases.some((it) => it.step === "canary") && "Real users' reactions, in a canary",
    "Requests unlike any in the recorded traffic",
  ]);
}
