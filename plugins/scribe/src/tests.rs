use std::cell::RefCell;

use outrigger_plugin::llm::{Model, Request};
use outrigger_plugin::synthesize::{Commit, File};
use outrigger_plugin::testing::episode;
use outrigger_plugin::{Criterion, Models, Refusal};
use serde_json::{Value, json};

use crate::commit::{self, Limits};
use crate::pair::Pair;
use crate::passages::{Passage, split};
use crate::quiz::Quiz;
use crate::retrieved;

const POOL: &str = "The pool of the Hotel Alba opens at 7 am and closes at dusk. Towels lie by the north door, \
    and children swim only with a parent. The code of its gate is [secret]. For lessons, write to \
    [email:qkzjwmxbvtra] a day before you come.";

/// The writer gives `quiz` for each passage, and the checker gives `answer`.
struct Script {
    checkers: &'static [&'static str],
    quiz: Value,
    answer: Option<&'static str>,
    asked: RefCell<Vec<Request>>,
}

impl Script {
    fn new(answer: Option<&'static str>) -> Self {
        let pair = json!({"question": "When does the Alba's pool open?", "short_answer": "7 AM."});
        Self { checkers: &["first", "second"], quiz: json!([pair, pair]), answer, asked: RefCell::default() }
    }
}

impl Models for Script {
    fn models(&self, role: &str) -> Result<Vec<Model>, Refusal> {
        let names = if role == "writer" { &["first"] } else { self.checkers };
        Ok(names.iter().map(|name| Model { name: (*name).into(), context_tokens: 1024 }).collect())
    }

    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>> {
        self.asked.borrow_mut().extend_from_slice(requests);
        let reply = |request: &Request| match (&*request.role, self.answer) {
            ("writer", _) => Ok(json!({"quiz": self.quiz}).to_string()),
            (_, Some(answer)) => Ok(json!({"short_answer": answer}).to_string()),
            (_, None) => Err(Refusal::Unavailable("down".into())),
        };
        requests.iter().map(reply).collect()
    }

    fn embed(&self, _: &str, _: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        unreachable!("scribe embeds nothing")
    }
}

#[test]
fn a_question_is_kept_once_if_another_model_finds_its_answer_unaided() {
    let script = Script::new(Some("It opens at 7 am"));
    let (tasks, tally) = Quiz::new(&script, 3).unwrap().tasks(&split("<pool>", POOL, 1000), "documents");
    assert_eq!(tally.to_string(), "passages: 1, written: 2, checked: 1, confirmed: 1, repeated: 1");
    assert_eq!(tasks[0].criteria, [Criterion::Says("7 AM".into())]);
    assert_eq!(tasks[0].hint.as_deref(), Some(POOL));
    let check = &script.asked.borrow()[1];
    assert_eq!(check.model.as_deref(), Some("second"));
    assert!(!check.prompt.contains("7 AM") && !check.prompt.contains('<'), "{}", check.prompt);
}

#[test]
fn another_answer_a_recital_or_a_failure_confirms_nothing() {
    for answer in [Some("dusk"), Some("17 am"), Some(""), Some(POOL), None] {
        let script = Script::new(answer);
        let (tasks, tally) = Quiz::new(&script, 3).unwrap().tasks(&split("pool", POOL, 1000), "documents");
        assert_eq!((tasks.len(), tally.total_failure().is_some()), (0, answer.is_none()), "{answer:?}");
    }
}

#[test]
fn a_quiz_needs_a_checker_and_fits_its_context() {
    let with = |checkers| Script { checkers, ..Script::new(None) };
    assert!(Quiz::new(&with(&[]), 3).is_none());
    assert_eq!(Quiz::new(&with(&["first"]), 3).unwrap().passage_bytes(), 528);
}

#[test]
fn a_flawed_question_is_dropped_with_its_reason() {
    for (question, answer, flaw) in [
        ("Where do the Alba's towels lie?", "North door", None),
        ("Tell me where the towels lie.", "north door", Some("no question")),
        ("What does the passage say of towels?", "north door", Some("not self-contained")),
        ("What are the Alba's hours?", &POOL[..60], Some("answer too long")),
        ("May children swim alone at the Alba?", "No", Some("answer too common")),
        ("Where do the Alba's towels lie?", "south door", Some("answer not in the passage")),
        ("Which door is to the north?", "north door", Some("answer in the question")),
        ("What opens the Alba's gate?", "[secret]", Some("answer masked")),
        ("Who gives lessons at the Alba?", "email:qkzjwmxbvtra", Some("answer masked")),
    ] {
        assert_eq!(Pair { question: question.into(), answer: answer.into() }.flaw(POOL), flaw, "{question}");
    }
}

#[test]
fn passages_follow_the_headings() {
    let text = format!("# Alba\n{POOL}\n## Empty\n\n## Pool\n```sh\n# no heading\n```\n{POOL}");
    let titles: Vec<_> = split("a.md", &text, 1000).into_iter().map(|passage| passage.title).collect();
    assert_eq!(titles, ["Alba", "Alba: Pool"]);
}

#[test]
fn passages_fit_and_keep_the_text_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["word ", "end. ", "\n", "\n\n", "東京", "。", "é", "unbroken"];
    for _ in 0..200 {
        let text: String = (0..random.usize(..900)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (most, mut rest) = (random.usize(300..1000), &text[..]);
        for passage in split("a", &text, most) {
            assert!(passage.text.len() <= most);
            rest = rest.trim_start().strip_prefix(&passage.text).unwrap();
        }
        assert!(rest.trim().len() < 80);
    }
}

#[test]
fn only_prose_from_a_retrieval_tool_is_read() {
    let hits = json!({"hits": [{"title": "Pool", "text": POOL, "scores": "0.25, ".repeat(40)}]});
    let (hits, plain) = (format!("tool: {hits}"), format!("tool: {POOL}"));
    let script = ["call: searchDocs {}", &hits, "call: searchDocs {}", &hits, "call: read_mail {}", &plain];
    let found = |tools: Option<&[String]>| retrieved::passages(&episode(&script), tools, 1000);
    let titled = |title: &str| [Passage { title: title.into(), text: POOL.into() }];
    assert_eq!(found(None), titled("Pool"));
    assert_eq!(found(Some(&["read_mail".into()])), titled(""));
    assert_eq!(found(Some(&[])), []);
}

const LIMITS: Limits = Limits { opening_bytes: 1000, change_bytes: 100 };

fn commit(message: &str) -> Commit {
    Commit {
        message: message.into(),
        tests: "+assert double(2) == 4\n".into(),
        change: "diff --git a/a.py b/a.py\n@@ -1 +1 @@\n-return x\n+return x + x\n".into(),
        files: vec![File { path: "a.py".into(), text: "```\nreturn x\n".into() }],
    }
}

#[test]
fn a_commit_opens_with_all_but_its_change_and_its_people() {
    let task = commit::task(&commit("Make double give twice\n\nSigned-off-by: Ada\n"), LIMITS).unwrap();
    let opening = &task.opening.unwrap()[0].text;
    for part in ["Make double give twice", "+assert double", "a.py is now:\n\n````\n```\nreturn x\n````"] {
        assert!(opening.contains(part), "{opening}");
    }
    assert!(!opening.contains("Ada") && !opening.contains("x + x") && !task.hint.unwrap().contains("x + x"));
    assert!(task.reference[0].text.ends_with("+return x + x\n```"));
}

#[test]
fn a_commit_that_is_too_large_or_undescribed_gives_none() {
    for (message, limits, why) in [
        ("Fix it\n\nCo-authored-by: Ada Byron King", LIMITS, "too little"),
        ("fixup! Make double give twice", LIMITS, "too little"),
        ("WIP: make double give twice", LIMITS, "too little"),
        ("Make double give twice", Limits { change_bytes: 10, ..LIMITS }, "max_change_bytes"),
        ("Make double give twice", Limits { opening_bytes: 100, ..LIMITS }, "max_opening_bytes"),
    ] {
        assert!(commit::task(&commit(message), limits).unwrap_err().contains(why), "{message}");
    }
}
