// @ts-check
// Says what an act will do, and does it only once the reader agrees.

import { fill, h } from "./dom.js";
import { capital, counted, prose } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @typedef {object} Act
 * @property {string} title
 * @property {(string | false)[]} effects
 * @property {string} undo How it can be undone.
 * @property {string} verb
 * @property {Child} [fields]
 * @property {() => Promise<unknown>} work If it fails, the dialog stays open and says why.
 */

/** Gives whether it was done. @param {Act} act @returns {Promise<boolean>} */
export function confirmAct({ title, effects, undo, verb, fields, work }) {
  const dialog = document.createElement("dialog");
  const fault = h("p.bad", { role: "status" });
  /** @param {Event} event */
  const submit = async (event) => {
    event.preventDefault();
    if (dialog.ariaBusy === "true") return;
    dialog.ariaBusy = "true";
    try {
      await work();
      dialog.close("done");
    } catch (error) {
      fill(fault, prose(capital(error instanceof Error ? error.message : String(error))));
    }
    dialog.ariaBusy = "false";
  };
  // A request that is on its way cannot be called back.
  const cancel = () => dialog.ariaBusy !== "true" && dialog.close();
  dialog.addEventListener("cancel", (event) => dialog.ariaBusy === "true" && event.preventDefault());
  const form = h(
    "form",
    { onsubmit: submit },
    h("h2", {}, title),
    h("ul", {}, effects.map((effect) => effect && h("li", {}, effect))),
    h("p.muted", {}, prose(undo)),
    fields,
    fault,
    h("div.row", {}, h("button.primary", {}, verb), h("button", { type: "button", onclick: cancel }, "Cancel")),
  );
  dialog.ariaLabel = title;
  document.body.append(fill(dialog, form));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    }),
  );
}

/** @param {import("./bodies").Withdrawal} withdrawal */
export function withdrawalInWords({ tasks, batches }) {
  const ofBatches = batches === 1 ? "1 batch that is" : `${batches} batches that are`;
  const taken = tasks ? `This takes ${counted(tasks, "task")} out of use` : "This takes no task out of use";
  return batches ? `${taken}, and withdraws ${ofBatches} not yet trained.` : `${taken}.`;
}
