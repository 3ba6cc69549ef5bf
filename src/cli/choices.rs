//! The values that the command line takes for the model's enums, each with its help.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::model::{Export, Job, MethodName};

macro_rules! choices {
    ($kind:ty { $($variant:ident: $name:literal $(, $help:literal)?;)* }) => {
        impl ValueEnum for $kind {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($name)$(.help($help))?,)*
                })
            }
        }
    };
}

choices! { Job {
    Mine: "mine", "Read outcomes from closed episodes";
    Qualify: "qualify", "Measure each judge against labels, and bench those that fall short";
    Judge: "judge", "Have the qualified judges read the most telling episodes, and a random sample";
    Draft: "draft", "Group failures and write a rubric for each failure mode";
    Audit: "audit", "Apply the rubrics in use to new episodes";
    Simulate: "simulate", "Learn a world from each agent's tool calls, and measure it on held-out ones";
    Synthesize: "synthesize", "Turn episodes, documents and commits into tasks, check them, and red-team their rubrics";
    Calibrate: "calibrate", "Sample training tasks from the live model to find those in band, and vary the others";
    Curate: "curate", "Put the tasks that the model can learn from into a batch for the trainer";
    Gate: "gate", "Take the newest checkpoint through the gates, and release it if promotion is on";
} }

choices! { MethodName {
    Grpo: "grpo", "Reinforcement learning on groups of rollouts";
    Echo: "echo", "GRPO, and a loss on what the tools return";
    Sft: "sft", "Imitate the references, and the rollouts that pass";
    Distill: "distill", "Learn from a teacher, on the model's own rollouts";
    Prompt: "prompt", "Add rules to the system prompt, and change no weights";
    Examples: "examples", "Add a few lessons like it to each call; needs no trainer";
} }

choices! { Export {
    Mine: "mine";
    Group: "group";
    Draft: "draft";
    Fit: "fit";
    Synthesize: "synthesize";
    Calibrate: "calibrate";
    Score: "score";
    Simulate: "simulate";
    Cheat: "cheat";
    Verify: "verify";
} }
