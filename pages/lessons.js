// @ts-check
// What the traffic teaches, and the way to strike a lesson that is wrong.

import { whose } from "./agent.js";
import { get, path, post } from "./api.js";
import { confirmAct, withdrawalInWords } from "./confirm.js";
import { messageBody } from "./conversation.js";
import { h } from "./dom.js";
import { paged } from "./paging.js";
import { button, card, heading, link, notify, select, short, tag, time } from "./parts.js";

/** @typedef {import("./bodies").Lesson} Lesson */

/** @param {import("./main.js").Visit} visit */
export async function lessons({ agent, query: given, redraw }) {
  const [mode, checkpoint, struck] = ["mode", "checkpoint", "struck"].map((key) => given.get(key));
  // A mode or a checkpoint has one agent, which a link may show while another is chosen.
  const only = checkpoint ?? mode;
  const query = { agent: only ? null : agent, mode, checkpoint, struck };
  /** @type {import("./parts.js").Column<Lesson>[]} */
  const columns = [
    ["The user asked", (it) => [it.request && messageBody(it.request), h("p.muted", {}, origin(it))]],
    ["The agent did", mistake],
    ["What was wanted", (it) => [it.wanted.map(messageBody), it.hint && h("p.finding.muted", {}, it.hint)]],
    ["", (it) => [struckBy(it), strikeButton(it.id, Boolean(it.struck), "Strike", redraw)], "acts"],
  ];
  const none = query.struck ? "No lesson is struck." : "No lesson yet. `outrigger run synthesize` finds them in mined episodes.";
  const first = await get("lessons", query);
  const rows = await paged({ route: "lessons", query, first, columns, noun: "lesson", none });
  rows.classList.add("stacked", "lessons");
  return [
    heading("Lessons"),
    h("p.muted", {}, "outrigger trains on these, and tests on the held-out ones. Strike any whose wanted reply is wrong."),
    only
      ? h("p", {}, "Only those of ", link(only, query.checkpoint ? short(only) : "one failure mode"), ". ", h("a", { href: "/lessons" }, "Show all"))
      : h("form.row", {}, select("Show", "struck", [["", "those in use"], ["true", "those that are struck"]], query.struck), h("button", {}, "Filter")),
    card(null, rows),
  ];
}

/** @param {Lesson} lesson */
function origin({ id, source, mistake, split, agent }) {
  const episode = source.startsWith("episode-") && h("a", { href: path`/episodes/${source}` + (mistake ? `#turn-${mistake.turn}` : "") }, "Episode");
  return [episode && [episode, " · "], link(id, "Task"), split === "held-out" && [" ", tag("held out")], whose(agent)];
}

/** @param {Lesson} lesson */
function mistake({ mistake }) {
  if (!mistake) return h("span.muted", {}, "No mistake is on record.");
  const findings = mistake.findings.map((it) => h("p.finding.bad", {}, h("strong", {}, it.kind), it.quote && [" ", h("q", {}, it.quote)]));
  return [messageBody(mistake.reply), findings];
}

/** @param {Lesson} lesson */
export function struckBy({ struck }) {
  return struck && h("p.muted", {}, tag("struck"), struck.by && ` by ${struck.by}`, " on ", time(struck.at));
}

/** @param {string} task @param {boolean} isStruck @param {string} verb @param {() => Promise<void>} redraw */
export function strikeButton(task, isStruck, verb, redraw) {
  /** @returns {Promise<import("./bodies").LessonInFull>} */
  const read = () => get(path`lessons/${task}`);
  /** @param {string} id */
  const lapse = (id) => `The verdict on ${short(id)} lapses, and the next gate tests it again.`;
  const restore = async () => {
    await post(path`lessons/${task}/restore`);
    notify("the lesson is back in use");
    await redraw();
  };
  const askToRestore = async () => {
    const effects = ["Checkpoints will be trained or tested on it again.", ...(await read()).lapses.map(lapse)];
    await confirmAct({ title: "Restore this lesson?", effects, undo: "You can strike it again.", verb: "Restore it", work: restore });
  };
  const askToStrike = async () => {
    const { split, withdraws, lapses, kept_by } = await read();
    const isDone = await confirmAct({
      title: "Strike this lesson as wrong?",
      effects: [
        withdrawalInWords(withdraws),
        split === "train" ? "No new checkpoint will be trained on it. One that already was keeps it, released or not." : "No checkpoint will be tested on it again.",
        ...lapses.map(lapse),
        ...kept_by.map((id) => `${short(id)} is in service. It was trained on it, and keeps it.`),
      ],
      undo: "You can restore it under Lessons.",
      verb: "Strike it",
      work: () => post(path`lessons/${task}/strike`),
    });
    if (!isDone) return;
    notify("the lesson is struck", false, restore);
    await redraw();
  };
  return isStruck ? button("Restore", askToRestore) : button(verb, askToStrike, { class: "bad" });
}
