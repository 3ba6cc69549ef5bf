// Finds blanks that the model left in a reply, such as [Your Name] or {{date}}.

import * as log from "outrigger:plugin/log@0.1.0";
import * as settings from "outrigger:plugin/settings@0.1.0";

const BLANK = /\[(?:your|insert|enter) [^\]\n]{1,40}\](?!\()|\{\{ ?[\w.]{1,40} ?\}\}/i;
const CODE = /```[^]*?```|`[^`\n]*`/g;

// The object has the name of the interface that it exports.
export const mine = {
  mine(episode) {
    const blank = pattern();
    const findings = [];
    for (const turn of episode.replies) {
      const [quote] = episode.messages[turn].text.replace(CODE, "").match(blank) ?? [];
      // A user who wrote the blank is working on a form, and wants it kept.
      const wroteIt = ({ role, text }) => role === "user" && text.includes(quote);
      if (!quote || episode.messages.slice(0, turn).some(wroteIt)) continue;
      unlessRefused(() => log.write(`turn ${turn} leaves ${quote}`));
      findings.push({
        turn,
        kind: "unfilled-blank",
        weight: 0.8,
        quote,
        basis: "conduct",
        // The second line is a lesson, from which outrigger makes a task.
        advice: `Fill in the blank, or ask for what belongs there.\nwanted: lacks ${quote}`,
      });
    }
    return findings;
  },
};

function pattern() {
  const source = unlessRefused(() => settings.get("pattern"));
  try {
    return source === undefined ? BLANK : new RegExp(source, "i");
  } catch {
    // A thrown string is the plugin's own error. A thrown Error is a crash.
    throw `the setting pattern must be a regular expression, not ${source}`;
  }
}

// A call without its grant throws the refusal as its payload, and mining goes on.
function unlessRefused(call) {
  try {
    return call();
  } catch (error) {
    if (!error.payload) throw error;
  }
}
