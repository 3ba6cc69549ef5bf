//! The API's description, held to what the routes really give.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::support::learning_loop::{Loop, PROMOTE};
use crate::support::openapi::operations;
use crate::support::{Sidecar, Site, front_desk, scripted_judge as judge, scripted_trainer as trainer};
use crate::{labels, pilots, red_team};

const NOWHERE: &str = "http://127.0.0.1:1";

/// To write the file anew:
/// `UPDATE_OPENAPI=1 cargo test --release --config .cargo/quick.toml --test product -- openapi::the_file`
#[test]
fn the_file_in_the_docs_is_the_environments_description() {
    let site = Site::new("");
    let served: Value = site.serve(NOWHERE).admin("/api/v1/env/openapi.json").json().unwrap();
    let served = format!("{served:#}\n");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write("docs/openapi.json", &served).unwrap();
    }
    let is_current = fs::read_to_string("docs/openapi.json").unwrap() == served;
    assert!(is_current, "docs/openapi.json is out of date; run this test with UPDATE_OPENAPI=1");
}

/// A client that holds each response to the description, and remembers which routes have given one.
struct Checker {
    description: Value,
    schemas: boon::Schemas,
    compiler: boon::Compiler,
    /// By method and path, as the description has them.
    succeeded: BTreeSet<(String, String)>,
}

impl Checker {
    fn new(sidecar: &Sidecar) -> Self {
        let description: Value = sidecar.admin("/api/v1/openapi.json").json().unwrap();
        let mut compiler = boon::Compiler::new();
        compiler.enable_format_assertions();
        compiler.add_resource("api.json", description.clone()).unwrap();
        Self { description, schemas: boon::Schemas::new(), compiler, succeeded: BTreeSet::new() }
    }

    fn get(&mut self, sidecar: &Sidecar, path: &str, parameters: &[&str]) -> Value {
        self.send(sidecar, "get", path, parameters, None)
    }

    fn post(&mut self, sidecar: &Sidecar, path: &str, parameters: &[&str], body: Value) -> Value {
        self.send(sidecar, "post", path, parameters, Some(body))
    }

    /// Gives the body, or null if that is not JSON.
    fn send(
        &mut self,
        sidecar: &Sidecar,
        method: &str,
        path: &str,
        parameters: &[&str],
        body: Option<Value>,
    ) -> Value {
        let (path, query) = path.split_at(path.find('?').unwrap_or(path.len()));
        let pointer = format!("/paths/{}/{method}", path.replace('/', "~1"));
        let operation = self.description.pointer(&pointer).unwrap().clone();
        let prefix = if operation.get("servers").is_some() { "" } else { "/api/v1" };
        let mut parameters = parameters.iter();
        let segments =
            path.split('/').map(|it| if it.starts_with('{') { parameters.next().unwrap() } else { it });
        let url = format!("{}{prefix}{}{query}", sidecar.admin_url, Vec::from_iter(segments).join("/"));
        let mut request =
            sidecar.http.request(method.to_uppercase().parse().unwrap(), &url).bearer_auth(&sidecar.token);
        if let Some(body) = body {
            self.validate(&format!("{pointer}/requestBody"), &body);
            request = request.json(&body);
        }
        let response = request.send().unwrap();
        let status = response.status();
        assert!(
            operation["responses"].get(status.as_str()).is_some(),
            "{url} gave {status}, which is not described"
        );
        if !status.is_success() {
            let error = response.json().unwrap();
            self.validate("/components/responses/Error", &error);
            return error;
        }
        self.succeeded.insert((method.into(), path.into()));
        let Some(media_type) = response.headers().get("content-type") else { return Value::Null };
        let media_type = media_type.to_str().unwrap().split(';').next().unwrap();
        assert!(
            operation["responses"][status.as_str()]["content"].get(media_type).is_some(),
            "{url} gave {media_type}"
        );
        if media_type != "application/json" {
            return Value::Null;
        }
        let body = response.json().unwrap();
        self.validate(&format!("{pointer}/responses/{}", status.as_str()), &body);
        body
    }

    fn validate(&mut self, part: &str, value: &Value) {
        let schema = self.compile(&format!("{part}/content/application~1json/schema"));
        self.schemas.validate(value, schema).unwrap_or_else(|error| panic!("{part}: {error:#}"));
    }

    fn compile(&mut self, pointer: &str) -> boon::SchemaIndex {
        let location = format!("api.json#{}", pointer.replace('{', "%7B").replace('}', "%7D"));
        self.compiler.compile(&location, &mut self.schemas).unwrap_or_else(|error| panic!("{error:#}"))
    }

    fn get_paths(&self) -> Vec<String> {
        let gets = operations(&self.description).filter(|(method, ..)| *method == "get");
        gets.map(|(_, path, _)| path.into()).collect()
    }

    /// Reads each route that has no parameter, and then the first and the last item of each list.
    fn read_lists(&mut self, sidecar: &Sidecar) -> BTreeMap<String, Value> {
        let paths = self.get_paths();
        let mut lists = BTreeMap::new();
        for path in paths.iter().filter(|path| !path.contains('{')) {
            let items = self.get(sidecar, path, &[])["items"].clone();
            let one = format!("{path}/{{id}}");
            let key = match path.as_str() {
                "/fits" => "agent",
                "/judges" => "name",
                "/verdicts" => "candidate",
                "/pilots" => "batch",
                _ => "id",
            };
            if let Some(items) = items.as_array().filter(|_| paths.contains(&one)) {
                for item in items.first().into_iter().chain(items.last()) {
                    self.get(sidecar, &one, &[item[key].as_str().unwrap()]);
                }
            }
            lists.insert(path.clone(), items);
        }
        lists
    }
}

#[test]
fn every_schema_can_be_used_and_every_operation_has_its_own_id() {
    let site = Site::new("");
    let mut checker = Checker::new(&site.serve(NOWHERE));
    let description = checker.description.clone();
    for name in description["components"]["schemas"].as_object().unwrap().keys() {
        checker.compile(&format!("/components/schemas/{name}"));
    }
    let mut ids = BTreeSet::new();
    for (method, path, operation) in operations(&description) {
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{method} {path}");
    }
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn every_route_that_reads_gives_what_is_described() {
    let running = Loop::up_to_a_batch(PROMOTE, &[]);
    let Loop { site, sidecar, batch, .. } = &running;
    let mut checker = Checker::new(sidecar);
    let batch_id = batch["id"].as_str().unwrap();

    checker.post(sidecar, "/leases", &[], json!({"worker": "scripted"}));
    let step = json!({"worker": "scripted", "step": 1, "total": 1, "reward": 0.5});
    checker.post(sidecar, "/batches/{id}/steps", &[batch_id], step);
    checker.get(sidecar, "/status", &[]);
    checker.get(sidecar, "/cycle/queue", &[]);
    let checkpoint =
        trainer::register(sidecar, batch, &json!({"dim": "dim", "warm": "warm", "lock": "lock"}));
    checker.post(sidecar, "/leases", &[], json!({"worker": "scripted"}));
    let _cycle = sidecar.post("cycle", &json!({}));
    let run = checker.send(sidecar, "post", "/jobs/{job}/runs", &["gate"], None);
    let episode = site.rows("episodes").remove(0)["id"].take();
    checker.post(sidecar, "/feedback", &[], json!({"episode": episode, "score": 0, "correction": "Dim it."}));
    checker.post(sidecar, "/labels", &[], json!({"episode": episode, "failed": true}));
    let lists = checker.read_lists(sidecar);
    let verdict = checker.get(sidecar, "/verdicts/{id}", &[&checkpoint]);
    checker.get(
        sidecar,
        "/verdicts/{id}/tasks/{task}",
        &[&checkpoint, verdict["pairs"][0]["task"].as_str().unwrap()],
    );
    assert!(lists["/verdicts"][0].get("pairs").is_none());
    checker.get(sidecar, "/promotions/{id}", &[&checkpoint]);
    checker.get(sidecar, "/rubrics/{id}/dry-run", &[lists["/rubrics"][0]["id"].as_str().unwrap()]);
    checker.get(sidecar, &format!("/ids?part={checkpoint}"), &[]);
    checker.get(sidecar, "/explain/{id}", &[&checkpoint]);
    checker.get(sidecar, "/checkpoints/{id}/files/{name}", &[&checkpoint, "adapter_config.json"]);
    checker.get(sidecar, "/batches/{id}/steps", &[batch_id]);
    checker.get(sidecar, "/runs/{id}/log", &[run["id"].as_str().unwrap()]);
    checker.get(sidecar, "/jobs/{job}/dry-run", &["calibrate"]);
    checker.get(sidecar, "/export/{what}", &["sft"]);
    assert!(checker.get(sidecar, "/tasks/{id}", &["none"])["error"].is_string());

    read_what_one_loop_does_not_make(&mut checker);
    let mut missed = checker.get_paths();
    missed.retain(|path| !checker.succeeded.contains(&("get".into(), path.clone())));
    assert!(missed.is_empty(), "these routes gave nothing to check: {missed:?}");
}

fn read_what_one_loop_does_not_make(checker: &mut Checker) {
    let with_a_fit = labels::labelled(|room| room % 3 == 1);
    let with_a_world = front_desk::site("");
    let model = judge::fair();
    let with_a_judge = judge::site(&model.config("fair", "judge"), &[]);
    with_a_judge.run_jobs(&["qualify"]);
    for site in [with_a_fit, with_a_world, with_a_judge] {
        checker.read_lists(&site.serve(NOWHERE));
    }

    let (with_hacks, _) = red_team::planted("");
    checker.read_lists(&with_hacks.sidecar);

    let with_a_pilot = pilots::with_a_pilot();
    with_a_pilot.gate(&json!({"warm": "warm", "dim": "warm"}));
    checker.read_lists(&with_a_pilot.sidecar);

    let Loop { sidecar, batch, .. } = &Loop::up_to_a_batch("train.method = 'prompt'", &[]);
    let prompt = json!({"worker": "scripted", "passages": ["Always warm."], "tasks": [batch["tasks"][0]]});
    let batch = [batch["id"].as_str().unwrap()];
    checker.post(sidecar, "/batches/{id}/prompt/rollouts", &batch, prompt.clone());
    let checkpoint = checker.post(sidecar, "/batches/{id}/prompt", &batch, prompt);
    checker.get(sidecar, "/checkpoints/{id}/diff", &[checkpoint["id"].as_str().unwrap()]);
    checker.read_lists(sidecar);
}
