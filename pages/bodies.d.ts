// The parts of the admin API's bodies that type-checked files read. `/api/v1/openapi.json` describes them whole.

export type Step = "approve" | "decline" | "shadow" | "canary" | "live" | "rollback" | "pin" | "unpin";
export type Outcome = "passed" | "undecided" | "blocked";
export type Estimate = { value: number; interval: number[] };
export type Message = { role: string; content: unknown; tool_calls?: { function: { name: string; arguments: string } }[] };
export type Withdrawal = { tasks: number; batches: number };

export type Failures = { mined: number; failed: number; rate: Estimate | null };
export type Change = { at: string; step: Step; checkpoint: string | null };
export type Stretch = Failures & {
  agent: string;
  began_with: Change | null;
  has_canary: boolean;
  points: (Failures & { at: string })[];
};
export type Timeline = { period_seconds: number; stretches: Stretch[] };

export type CallFigures = {
  at: string;
  calls: number;
  errors: number;
  calls_with_tokens: number;
  mean_input_tokens: number | null;
  mean_output_tokens: number | null;
  mean_cost: number | null;
  median_milliseconds: number | null;
  p95_milliseconds: number | null;
};
export type AnswererUsage = {
  model: string | null;
  checkpoint: string | null;
  priced_by: string | null;
  total: CallFigures;
  periods: CallFigures[];
};
export type AgentUsage = { agent: string; period_seconds: number; answerers: AnswererUsage[] };
export type UsageReport = { counted_at: string; agents: AgentUsage[] };

export type Lesson = {
  id: string;
  agent: string;
  source: string;
  split: "train" | "held-out";
  request: Message | null;
  mistake: { turn: number; reply: Message; findings: { kind: string; quote: string }[] } | null;
  wanted: Message[];
  hint: string | null;
  struck: { at: string; by: string | null } | null;
};
export type LessonInFull = Lesson & { withdraws: Withdrawal; lapses: string[]; kept_by: string[] };

export type Measure = {
  name: string;
  outcome: Outcome;
  incumbent: number | null;
  candidate: number | null;
  effect: number | null;
  interval: number[] | null;
  sample_size: number;
  threshold: number | null;
  wins?: { better: number; worse: number };
};
export type Gate = { gate: string; outcome: Outcome; reason: string; measures: Measure[] };
export type Pair = { task: string; source: string; slice: string[]; incumbent: number | null; candidate: number | null };
export type Verdict = {
  candidate: string;
  incumbent: string | null;
  verdict: "promote" | "reject" | "undecided";
  reason: string;
  gates: Gate[];
  sources: number;
  missing: number;
  not_covered: string[];
  unplayable: number;
  worn_sources: number;
  awaits_approval: boolean;
  pairs: Pair[];
};
export type Checkpoint = {
  id: string;
  agent: string;
  model: string;
  rolled_back: boolean;
  is_pilot: boolean;
  prompt: object | null;
  examples: object | null;
};
export type Release = { at: string; step: Step; live: string | null; by: string | null; reason: string; forced: boolean };
export type Prospect = {
  live: string | null;
  fallback: string | null;
  stages: Step[];
  canary_share: number;
  approval_releases: boolean;
  can_be_reinstated: boolean;
};
export type Promotion = {
  checkpoint: Checkpoint;
  verdict: Verdict | null;
  verdict_stands: boolean;
  releases: Release[];
  acts: ("approve" | "decline" | "promote" | "rollback")[];
  approvers: string[];
  signer: string | null;
  learnt: { mode: string | null; name: string; tasks: number; struck: number }[];
  prospect: Prospect;
};
export type Service = {
  live: { checkpoint: string; replaced: string[] }[];
  trials: { checkpoint: string; stage: Step }[];
};
