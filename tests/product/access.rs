//! Tokens and their roles, on every route; and what else keeps data private.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::support::learning_loop::{Loop, PROMOTE};
use crate::support::openapi::operations;
use crate::support::scripted_trainer::{self as trainer, EMPTY_SAFETENSORS};
use crate::support::{Sidecar, Site, assert_says, disk};

const ROLES: [&str; 6] = ["read", "feedback", "traces", "trainer", "approver", "admin"];
const NOWHERE: &str = "http://127.0.0.1:1";

fn secret(role: &str) -> String {
    format!("the-secret-of-the-role-{role}")
}

/// Each is named `a-ROLE`. Its file is as an editor on Windows would save it.
fn with_tokens(site: &Site) -> String {
    ROLES.iter().for_each(|role| site.write(role, &format!("\u{feff}{}\r\n", secret(role))));
    ROLES.map(|role| format!("tokens.a-{role} = {{ roles = ['{role}'], file = '{role}' }}\n")).concat()
}

/// Each method and path, with the roles that it is said to take. They are read from the API's description, so
/// that no new route is missed.
fn routes(sidecar: &Sidecar) -> Vec<(String, String, Value)> {
    let description = sidecar.admin("/api/v1/openapi.json").json().unwrap();
    operations(&description)
        .filter(|(_, path, _)| !["/healthz", "/readyz", "/metrics"].contains(path))
        .map(|(method, path, operation)| (method.to_uppercase(), path.into(), operation["security"].clone()))
        .collect()
}

/// Besides `admin`.
fn roles_for(method: &str, path: &str) -> &'static [&'static str] {
    match (method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
        ("GET", ["backup"] | ["cycle", _]) => &[],
        ("POST", ["traces"]) => &["traces"],
        (
            "GET",
            ["progress" | "openapi.json"]
            | ["tasks", _]
            | ["batches" | "checkpoints"]
            | ["batches" | "checkpoints", _]
            | [_, _, "files", _]
            | ["env", _],
        ) => &["read", "approver", "trainer"],
        ("GET", _) => &["read", "approver"],
        ("POST", ["feedback"]) => &["feedback"],
        ("POST", ["leases" | "env" | "batches", ..]) => &["trainer"],
        ("POST", ["inbox" | "labels" | "lessons" | "rubrics" | "releases", ..]) => &["approver"],
        _ => &[],
    }
}

#[test]
fn each_route_refuses_no_token_a_wrong_one_and_too_weak_a_role() {
    let site = Site::new("");
    site.write("outrigger.toml", &with_tokens(&site));
    let sidecar = site.serve(NOWHERE);
    let routes = routes(&sidecar);
    assert!(routes.len() > 80);
    for (method, path, security) in &routes {
        let roles = roles_for(method, path).iter().chain(&["admin"]);
        assert_eq!(
            *security,
            Value::from_iter(roles.map(|role| json!({"token": [role]}))),
            "{method} {path}"
        );
        let status = |secret: Option<String>| {
            let url = format!("{}/api/v1{}", sidecar.admin_url, path.replace(['{', '}'], ""));
            let request = sidecar.http.request(method.parse().unwrap(), url);
            secret.iter().fold(request, |it, secret| it.bearer_auth(secret)).send().unwrap().status().as_u16()
        };
        assert_eq!([status(None), status(Some(secret("none")))], [401, 401], "{method} {path}");
        for role in ROLES {
            let (status, may) =
                (status(Some(secret(role))), role == "admin" || roles_for(method, path).contains(&role));
            assert!(
                if may { ![401, 403, 405].contains(&status) } else { status == 403 },
                "{role}: {method} {path} got {status}"
            );
        }
    }
    for open in ["/healthz", "/readyz", "/metrics", "/", "/assets/main.js"] {
        assert_eq!(sidecar.admin(open).status(), 200, "{open}");
    }
    assert_says(site.run(&["status"]), "no traffic has come");
}

#[test]
fn a_port_that_others_can_reach_does_not_start_without_a_sound_token() {
    let site = Site::new("");
    site.write("short", "abc");
    site.write("long", &secret("read"));
    let token = |name, source| format!("tokens.{name} = {{ roles = ['read'], {source} }}\n");
    for (config, complaint) in [
        ("admin_listen = '0.0.0.0:0'".into(), "needs a token"),
        ("review.url = 'https://review.example'".into(), "needs a token"),
        (token("a", "env = 'UNSET'"), "tokens.a has no secret: set the variable UNSET"),
        (token("a", "file = 'short'"), "16 or more"),
        (token("a", "file = 'long'") + &token("b", "file = 'long'"), "tokens.b has the secret of tokens.a"),
    ] {
        site.write("outrigger.toml", &config);
        assert_says(site.fail(&["serve", "--upstream", NOWHERE, "--listen", "127.0.0.1:0"]), complaint);
    }
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn a_command_from_elsewhere_signs_with_its_tokens_name() {
    let running = Loop::up_to_a_batch("", &[]);
    let checkpoint =
        trainer::register(&running.sidecar, &running.batch, &json!({"dim": "dim", "warm": "warm"}));
    let config = format!("{PROMOTE}gate.approvers = ['a-approver']\n{}", with_tokens(&running.site));
    let (running, elsewhere) = (running.restart(&config), Site::new(""));
    running.site.run_jobs(&["gate"]);
    let approve = |role: &str| {
        let mut command =
            elsewhere.command(&["approve", &checkpoint, "--by", "a-approver", "--reason", "a test"]);
        command.env("OUTRIGGER_ADMIN_URL", &running.sidecar.admin_url).env("OUTRIGGER_TOKEN", secret(role));
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    assert_says(approve("none"), "set OUTRIGGER_TOKEN");
    assert_says(approve("read"), "needs the role `approver` or `admin`, which tokens.a-read lacks");
    assert_says(approve("admin"), "\"a-admin\" is not in gate.approvers");
    assert_eq!(approve("approver"), "");
    assert_eq!(running.site.live(), [checkpoint]);
}

#[test]
fn data_is_private_in_a_folder_that_is_not() {
    let site = Site::new("");
    fs::create_dir(site.path("outrigger-data")).unwrap();
    fs::set_permissions(site.path("outrigger-data"), fs::Permissions::from_mode(0o777)).unwrap();
    let _sidecar = site.serve(NOWHERE);
    site.import(&crate::support::hotel::corrected_episodes("dim", 0..2));
    site.run_jobs(&["mine"]);
    for entry in fs::read_dir(site.path("outrigger-data")).unwrap().map(Result::unwrap) {
        let about = entry.metadata().unwrap();
        assert!(about.permissions().mode() & 0o077 == 0 || about.is_file() && about.len() == 0, "{entry:?}");
    }
}

#[test]
fn an_upload_is_safetensors_and_names_no_path() {
    let Loop { site, sidecar, batch, .. } = Loop::up_to_a_batch("", &[]);
    let upload = |field: &'static str, weights: &'static [u8]| {
        let form = Form::new().text("worker", "scripted").text("adapter_config.json", "{}");
        let url =
            format!("{}/api/v1/batches/{}/checkpoint", sidecar.admin_url, batch["id"].as_str().unwrap());
        let form = form.part(field, Part::bytes(weights).file_name("../../stray"));
        sidecar
            .http
            .post(url)
            .bearer_auth(&sidecar.token)
            .multipart(form)
            .send()
            .unwrap()
            .json::<Value>()
            .unwrap()
    };
    assert_says(
        upload("adapter_model.safetensors", b"\x80\x04\x95 a pickle"),
        "must hold a safetensors file",
    );
    assert_says(upload("adapter_model.bin", EMPTY_SAFETENSORS), "the form takes only");
    assert_says(upload("../../stray", EMPTY_SAFETENSORS), "the form takes only");
    assert_says(&upload("adapter_model.safetensors", EMPTY_SAFETENSORS)["id"], "checkpoint-");
    assert!(disk::files(site.path("")).iter().all(|(path, _)| !path.ends_with("stray")));
}

#[test]
fn the_proxy_serves_no_other_sites_page() {
    let model = crate::support::scripted_model::ScriptedModel::start();
    let site = Site::new("allowed_origins = ['https://app.example']");
    let sidecar = site.serve(&model.url);
    let status = |(name, value): (&str, &str)| {
        let request = sidecar.http.post(format!("{}/chat/completions", sidecar.base_url)).header(name, value);
        request.json(&crate::support::hotel::opening("dim", 1)).send().unwrap().status().as_u16()
    };
    let headers =
        [("origin", "http://page.example"), ("host", "rebound.example"), ("origin", "https://app.example")];
    assert_eq!(headers.map(status), [403, 403, 200]);
    assert_eq!(model.script().requests.len(), 1);
}

#[test]
fn the_receiver_takes_spans_only_with_a_token_and_says_which_it_left_out() {
    let site = Site::new("");
    let sidecar = site.serve("http://127.0.0.1:9");
    let empty = json!({"attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}]});
    let export = json!({"resourceSpans": [{"scopeSpans": [{"spans": [empty]}]}]});
    let post = || sidecar.http.post(format!("{}/v1/traces", sidecar.admin_url)).json(&export);
    assert_eq!(post().send().unwrap().status(), 401);
    let reply: serde_json::Value = post().bearer_auth(&sidecar.token).send().unwrap().json().unwrap();
    assert_eq!(
        (&reply["partialSuccess"]["rejectedSpans"], sidecar.metric("calls_dropped")),
        (&json!("1"), 1)
    );
}
