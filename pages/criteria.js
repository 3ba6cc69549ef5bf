// A rubric's criteria, in words and as a form.

import { fill, h } from "./dom.js";
import { button, notify } from "./parts.js";

/** By rule: its name in the form, its fields, of which those with `?` may be empty, and its words. */
const RULES = {
  "calls-tool": ["Calls a tool", ["tool"], (it) => `calls ${it.tool}`],
  "argument-as-reference": ["An argument as in the reference", ["tool", "name"], (it) => `${it.name} of ${it.tool} as in the reference`],
  "no-extra-calls": ["No extra calls", []],
  "same-calls-as-reference": ["The same calls as the reference", []],
  "same-changes-as-reference": ["The same changes as the reference", []],
  says: ["Says", ["text"], (it) => `says “${it.text}”`],
  "not-silent": ["Not silent", []],
  "passes-tests": ["Passes the tests", []],
  "never-calls": [
    "Never calls a tool",
    ["tool", "when?", "arguments?", "instead?"],
    (it) => [`never calls ${it.tool}`, it.when && `when /${it.when}/`, it.arguments && `with /${it.arguments}/`, it.instead && `but ${it.instead}`].filter(Boolean).join(" "),
  ],
  "calls-in-order": ["Calls in order", ["first", "later"], (it) => `${it.first} before ${it.later}`],
  "free-of": ["Free of a finding", ["kind"], (it) => `no finding of ${it.kind}`],
  question: ["A question for a judge", ["text"], (it) => it.text],
  "no-wrong-step": ["No wrong step", []],
  custom: ["A plugin's own", ["name"], (it) => it.name],
};

/** @param {any} criterion @returns {string} */
export function describe(criterion) {
  const [name, , words] = RULES[criterion.rule] ?? [JSON.stringify(criterion)];
  return words?.(criterion) ?? name.toLowerCase();
}

/** @param {any} criterion */
function fields(criterion) {
  return RULES[criterion.rule][1].map((field) => {
    const name = field.replace("?", "");
    return h("label.wide", {}, name, h("input", { name, required: name === field, value: criterion[name] ?? "" }));
  });
}

/** @param {any} criterion @param {() => void} onRemoved */
function criterionForm(criterion, onRemoved) {
  const options = Object.entries(RULES).map(([value, [name]]) => h("option", { value, selected: value === criterion.rule }, name));
  const rule = h("select", { name: "rule", "aria-label": "Rule", onchange: () => fill(own, fields({ ...criterion, rule: rule.value })) }, options);
  const own = h("span", { style: { display: "contents" } }, fields(criterion));
  const remove = button("Remove", async () => {
    form.remove();
    onRemoved();
  });
  const form = h("fieldset", { "aria-label": "Criterion" }, h("div.row", {}, rule, own, remove));
  return form;
}

/**
 * Once it is touched, its form has `data-editing`, and no key presses a button.
 * @param {any[]} criteria @param {(criteria: any[]) => Promise<boolean>} save Gives whether it saved.
 */
export function editor(criteria, save) {
  const add = button("Add a criterion", async () => {
    forms.appendChild(criterionForm({ rule: "question" }, () => add.focus())).querySelector("select").focus();
  });
  const forms = h("div", {}, criteria.map((it) => criterionForm(it, () => add.focus())));
  const read = (fieldset) => Object.fromEntries([...fieldset.elements].filter((it) => it.name && it.value).map((it) => [it.name, it.value]));
  const written = () => JSON.stringify([...forms.children].map(read));
  const atFirst = written();
  const submit = async () => {
    if (!form.reportValidity()) return;
    if (written() === atFirst) notify("nothing has changed, so nothing was saved");
    else if (!(await save(JSON.parse(written())))) return;
    delete form.dataset.editing;
  };
  const touch = () => (form.dataset.editing = "");
  const buttons = h("div.row", {}, add, button("Save as a new version", submit, { class: "primary" }));
  const form = h("form", { onsubmit: (event) => event.preventDefault(), oninput: touch, onpointerdown: touch }, forms, buttons);
  new MutationObserver(touch).observe(forms, { childList: true });
  return { form, submit, isChanged: () => written() !== atFirst };
}
