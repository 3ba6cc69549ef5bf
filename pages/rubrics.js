// Rubrics: the list, and one with its versions and its editor.

import { agentTag, isChosen, whose } from "./agent.js";
import { all, get, path, post } from "./api.js";
import { confirmAct, withdrawalInWords } from "./confirm.js";
import { describe, editor } from "./criteria.js";
import { fill, h } from "./dom.js";
import { button, card, empty, heading, link, list, prose, select, table, tag } from "./parts.js";

/** The one that a person last decided on, or else the newest. @param {any[]} versions Oldest first. */
function chosenOf(versions) {
  const decided = (it) => (it.decided_at ? Date.parse(it.decided_at) : 0);
  const standing = versions.filter((it) => it.state !== "retired" || it.decided_at);
  return standing.reduce((best, it) => (decided(it) >= decided(best) ? it : best));
}

/** @returns {Promise<Map<string, any[]>>} */
async function versionsByMode() {
  return Map.groupBy((await all("rubrics")).sort((one, other) => one.version - other.version), (it) => it.mode);
}

/** @param {{failed: number, passed: number}} count */
const failures = ({ failed, passed }) => `${failed} of ${failed + passed}`;
/** @param {any} rubric */
const tags = (rubric) => [tag(rubric.state), rubric.red_team?.held_back && [" ", tag("held back")]];

export async function rubrics() {
  const items = [...(await versionsByMode()).values()].map((versions) => ({ ...chosenOf(versions), versions: versions.length })).filter(isChosen);
  items.sort((one, other) => one.failure_mode.localeCompare(other.failure_mode));
  const columns = [
    ["Failure mode", (it) => [link(it.id, it.failure_mode), whose(it.agent)]],
    ["State", tags],
    ["Version", (it) => `${it.version} of ${it.versions}`, "tight"],
    ["Criteria", (it) => it.criteria.map(describe).join("; "), "optional"],
  ];
  return [heading("Rubrics"), card(null, items.length ? table(columns, items) : empty("No rubric yet. `outrigger run draft` writes one for each failure mode."))];
}

/** Its criteria, with how each fared on episodes that it was not drafted from. @param {any} rubric */
export function rubricEvidence({ criteria, trials, red_team, audit }) {
  const criterion = (it) => {
    const trial = trials.find((tried) => describe(tried.criterion) === describe(it));
    const caught = trial && ` · caught ${failures(trial.on_failed)} failed episodes, and ${failures(trial.on_good)} good ones`;
    return [describe(it), h("span.muted", {}, caught)];
  };
  const dropped = trials.filter((it) => it.dropped).map((it) => h("span.muted", {}, `Dropped: ${describe(it.criterion)}. It ${it.dropped}.`));
  return [
    list([...criteria.map(criterion), ...dropped]),
    red_team?.held_back && h("p.bad", {}, "It is held back, as ", prose(red_team.held_back), "."),
    red_team && !red_team.held_back && h("p.muted", {}, `It withstood ${red_team.tried} tries to cheat it.`),
    audit.failed + audit.passed > 0 && h("p.muted", {}, `In audits, ${failures(audit)} episodes failed it.`),
  ];
}

const REMADE = "The next synthesize makes them anew, under the version that is then in use.";

/** @param {string} act @param {any} forecast @param {boolean} [isInUse] @returns {string[]} */
export function effectsOf(act, forecast, isInUse = true) {
  const withdrawal = [withdrawalInWords(forecast[act]), ...(forecast[act].tasks && act !== "retire" ? [REMADE] : [])];
  const own = {
    approve: "This version stays in use, whatever is drafted later.",
    edit: "Your criteria become a new version, which is approved and stays in use whatever is drafted later.",
    retire: isInUse ? "Its failure mode is left with no rubric, and gets no new draft." : "The version that is in use stays.",
  };
  return [own[act], ...withdrawal];
}

/** @param {any} rubric @param {any[]} versions @param {any} forecast */
function effectsOfUndoing(rubric, versions, forecast) {
  const after = chosenOf(versions.map((it) => (it.id === rubric.id ? { ...it, ...rubric.before_decision } : it)));
  const standing = after.state === "retired" ? "Its failure mode has no rubric again." : `Version ${after.version} is in use again, as ${after.state}.`;
  const own = { tasks: forecast.edit.tasks - forecast.approve.tasks, batches: forecast.edit.batches - forecast.approve.batches };
  const staysInUse = after.id === rubric.id && after.state !== "retired";
  return [standing, !staysInUse && own.tasks > 0 && withdrawalInWords(own), "The next synthesize brings back any tasks that the decision took out of use."];
}

/** @param {any} own @param {any[]} others */
function comparison(own, others) {
  const changes = h("div");
  const compare = (id) => {
    const [before, after] = [others.find((it) => it.id === id), own].map((it) => it.criteria.map(describe));
    const kept = after.map((it) => (before.includes(it) ? h("span.muted", {}, `= ${it}`) : h("ins.good", {}, `+ ${it}`)));
    fill(changes, list([...before.filter((it) => !after.includes(it)).map((it) => h("del.bad", {}, `− ${it}`)), ...kept]));
  };
  const first = others.findLast((it) => it.version < own.version) ?? others[0];
  const chooser = select("Changes from", "version", others.map((it) => [it.id, `version ${it.version}`]), first.id);
  compare(first.id);
  return [h("div.row", { onchange: (event) => compare(event.target.value) }, chooser), changes];
}

/** @param {import("./main.js").Visit} visit */
export async function rubric({ id, redraw }) {
  const [it, byMode] = await Promise.all([get(path`rubrics/${id}`), versionsByMode()]);
  const versions = byMode.get(it.mode);
  const [chosen, others] = [chosenOf(versions), versions.filter((other) => other.id !== id)];
  const isInUse = chosen.id === id && it.state !== "retired";
  // With the last decision that this page shows, so that a later one is not replaced unseen.
  const seen = chosen.decided_at ?? new Date(0).toISOString();
  const change = (action, body) => post(path`rubrics/${id}/${action}?decided_at=${seen}`, body);
  const ask = async (title, verb, effects, work, undo = "You can undo it on this page.") =>
    confirmAct({ title, verb, effects: effects(await get(path`rubrics/${id}/dry-run`)), undo, work });
  const save = async (criteria) => {
    let saved;
    const work = async () => (saved = await change("edit", { criteria }));
    if (!(await ask("Save as a new version?", "Save it", (forecast) => effectsOf("edit", forecast), work, "You can undo it on the new version's page."))) return false;
    location.assign(path`/rubrics/${saved.id}`);
    return true;
  };
  const editing = editor(it.criteria, save);
  const decide = (action, verb) => async () => {
    // What is approved is what the reviewer has before them.
    if (action === "approve" && editing.isChanged()) return editing.submit();
    if (await ask(`${verb} version ${it.version}?`, `${verb} it`, (forecast) => effectsOf(action, forecast, isInUse), () => change(action))) await redraw();
  };
  const canUndo = it.before_decision && (chosen.id === id || !it.decided_at);
  const decision = it.state === "retired" ? "retiring it" : !it.plugin && it.before_decision?.state === "retired" && !it.before_decision.decided_at ? "this edit" : "approving it";
  const undo = async () => {
    const effects = (forecast) => effectsOfUndoing(it, versions, forecast);
    if (await ask(`Undo ${decision}?`, "Undo it", effects, () => change("undo"), "You can decide again afterwards.")) await redraw();
  };
  const author = (version) => (version.plugin ? `drafted by ${version.plugin.name}` : "written by a person");
  const version = (other) => [other.id === id ? h("strong", {}, `Version ${other.version}`) : link(other.id, `Version ${other.version}`), " ", tags(other), h("span.muted", {}, ` ${author(other)}`)];
  return [
    heading(it.failure_mode, tags(it), agentTag(it.agent)),
    h("p.muted", {}, `Version ${it.version}, ${author(it)}, is ${isInUse ? "in use" : "not in use"}. `, link(it.mode, "See its failures"), "."),
    h(
      "div.row",
      {},
      !(isInUse && it.state === "approved") && button("Approve", decide("approve", "Approve"), { key: "a", class: "good" }),
      it.state !== "retired" && button("Retire", decide("retire", "Retire"), { key: "r", class: "bad" }),
      canUndo && button(`Undo ${decision}`, undo),
    ),
    h(
      "div.columns",
      {},
      card("A reply must meet all of these", rubricEvidence(it)),
      card("Versions", list(versions.map(version)), others.length > 0 && comparison(it, others)),
    ),
    card("Edit", h("p.muted", {}, "What you save is approved, and stays in use whatever is drafted later."), editing.form),
  ];
}
