// @ts-check
// What a person can do to a checkpoint, each with what it will do to the agent's traffic.

import { post } from "./api.js";
import { confirmAct } from "./confirm.js";
import { h } from "./dom.js";
import { button, notify, percent, short, signer } from "./parts.js";

/** @typedef {import("./bodies").Promotion} Promotion */
/** @typedef {{verb: string, tone: string, effects: (string | false)[], undo: string, order: object}} Offer */

const CAN_ROLL_BACK = "You can roll it back from its page at any time.";
/** @type {Record<string, string>} */
const STATES = { approve: "approved", decline: "declined", shadow: "in the shadow", canary: "a canary", live: "live", rollback: "rolled back" };

/** @param {string | null} checkpoint */
const named = (checkpoint) => (checkpoint ? short(checkpoint) : "the base model");

/** @param {Promotion} promotion @param {import("./bodies").Step[]} stages */
function releaseInWords({ checkpoint, prospect }, stages) {
  const calls = `calls that ${checkpoint.agent === "default" ? "the agent" : checkpoint.agent} makes to ${checkpoint.model}`;
  /** @type {Record<string, string>} */
  const effects = {
    shadow: "answers copies of live calls, which no user sees",
    canary: `gets ${percent(prospect.canary_share)} of the traffic, as a canary`,
    live: `answers all the ${calls}, in the place of ${named(prospect.live)}`,
  };
  return stages.map((stage, index) => `${index ? "If that shows no harm, it" : "From now on it"} ${effects[stage]}.`);
}

/** By name, those that are open now. @param {Promotion} promotion @returns {[string, Offer][]} */
function offers(promotion) {
  const { checkpoint, prospect, acts, releases } = promotion;
  const release = releaseInWords(promotion, prospect.stages);
  const wasLive = releases.filter((it) => it.step !== "pin" && it.step !== "unpin").at(-2)?.step === "live";
  const stays = `Calls go on being answered by ${named(prospect.live)}.`;
  /** @type {Record<string, Offer>} */
  const all = {
    approve: {
      verb: "Approve",
      tone: "primary",
      effects: prospect.approval_releases ? release : ["It is not released yet, since promotion is off or what is live is pinned.", stays],
      undo: CAN_ROLL_BACK,
      order: { act: "approve" },
    },
    decline: {
      verb: "Decline",
      tone: "bad",
      effects: ["It is not released, and is not tested again.", stays],
      undo: "You can still release it from its page. That goes on the record as forced.",
      order: { act: "decline" },
    },
    promote: { verb: "Release", tone: "primary", effects: release, undo: CAN_ROLL_BACK, order: { act: "promote" } },
    rollback: {
      verb: "Roll back",
      tone: "bad",
      effects: [
        prospect.live === checkpoint.id ? `From now on ${named(prospect.fallback)} answers its calls.` : `Its trial ends. ${stays}`,
        "outrigger will not release it again by itself.",
      ],
      undo: "You can release it again from its page.",
      order: { act: "rollback" },
    },
    reinstate: {
      verb: checkpoint.rolled_back ? "Release it again" : "Release it after all",
      tone: "",
      effects: [...(wasLive ? releaseInWords(promotion, ["live"]) : release), "It is not tested again, so this goes on the record as forced."],
      undo: CAN_ROLL_BACK,
      order: { act: "promote", force: true, now: wasLive },
    },
  };
  return [...acts, ...(prospect.can_be_reinstated ? ["reinstate"] : [])].map((name) => [name, all[name]]);
}

/** @param {Promotion} promotion @param {() => Promise<void>} redraw @param {Record<string, string>} [keys] By act. */
export function releaseButtons(promotion, redraw, keys = {}) {
  const { id } = promotion.checkpoint;
  return offers(promotion).map(([name, { verb, tone, effects, undo, order }]) => {
    const ask = async () => {
      const signing = signer(promotion);
      const reason = Object.assign(document.createElement("input"), { required: true });
      const work = async () => {
        const by = signing.input.value.trim();
        /** @type {{releases: import("./bodies").Release[]}} */
        const { releases } = await post("releases", { ...order, checkpoint: id, by, reason: reason.value });
        notify(`${id} is ${releases.map((it) => STATES[it.step]).join(", and ")}`);
      };
      const fields = h("div.row", {}, signing.field, h("label.wide", {}, "Reason", reason));
      if (await confirmAct({ title: `${verb}: ${short(id)}`, effects, undo, verb, fields, work })) await redraw();
    };
    return button(verb, ask, { class: tone, key: keys[name] });
  });
}
