//! A shell script in the place of Python, so that a test can play the worker that `learn` starts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use reqwest::blocking::multipart::{Form, Part};
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::Pid;
use serde_json::{Value, json};

use super::scripted_trainer::EMPTY_SAFETENSORS;
use super::{Site, eventually};

/// It runs in the site's folder.
const SCRIPT: &str = r#"#!/bin/sh
echo "$*" >> python.log
case "$*" in
"-m venv --clear "*) mkdir -p "$4/bin" && ln -s "$PWD/python" "$4/bin/python" ;;
*outrigger_trainer.download*missing*) echo "error: no such model" >&2; exit 1 ;;
*outrigger_trainer.download*) echo '{"path": "weights"}' ;;
*outrigger_trainer.train*)
    printf '%s\n' $$ "$OUTRIGGER_TOKEN" "$@" > starting && mv starting started
    until [ -e ending ]; do [ -e python ] || exit 1; sleep 0.05; done
    mv ending ended && . ./ended ;;
esac
"#;

/// `outrigger learn`, while it runs.
pub struct Learning<'a> {
    site: &'a Site,
    process: Child,
    output: tempfile::NamedTempFile,
}

impl<'a> Learning<'a> {
    pub fn start(site: &'a Site, flags: &[&str]) -> Self {
        if !site.path("python").exists() {
            site.write("python", SCRIPT);
            site.write("python.log", "");
            fs::set_permissions(site.path("python"), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let output = tempfile::NamedTempFile::new().unwrap();
        let file = output.reopen().unwrap();
        let mut command = site.command(&["learn", "--python", "./python", "--cache-dir", "cache"]);
        command.args(flags).stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        Self { site, process: command.spawn().unwrap(), output }
    }

    /// Both streams, so far.
    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// Each stage has its own deadline, since all of them together are slow on a busy machine.
    fn wait_for<T>(&mut self, what: &str, mut attempt: impl FnMut(&mut Self) -> Option<T>) -> T {
        let stages = |output: String| output.lines().filter(|line| !line.contains(", after ")).count();
        loop {
            let before = stages(self.output());
            let outcome = eventually(what, || match attempt(self) {
                Some(found) => Some(Some(found)),
                None => (stages(self.output()) > before).then_some(None),
            });
            if let Some(found) = outcome {
                return found;
            }
        }
    }

    pub fn await_words(&mut self, words: &str) {
        self.wait_for(words, |learning| learning.output().contains(words).then_some(()));
    }

    /// Waits until it has started one.
    pub fn worker(&mut self) -> Worker<'a> {
        let started = self.site.path("started");
        let text = self.wait_for("a worker", |learning| {
            assert!(learning.process.try_wait().unwrap().is_none(), "{}", learning.output());
            fs::read_to_string(&started).ok()
        });
        fs::remove_file(started).unwrap();
        let mut lines = text.lines().map(String::from);
        let pid = Pid::from_raw(lines.next().unwrap().parse().unwrap()).unwrap();
        let token = lines.next().unwrap();
        Worker { site: self.site, pid, token, arguments: lines.collect() }
    }

    pub fn interrupt(&self) {
        rustix::process::kill_process(Pid::from_child(&self.process), rustix::process::Signal::INT).unwrap();
    }

    /// Gives its output.
    #[track_caller]
    pub fn ends_with(mut self, code: i32) -> String {
        let status = self.wait_for("the end of `learn`", |learning| learning.process.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.output());
        self.output()
    }
}

impl Drop for Learning<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("`learn` had said:\n{}", self.output());
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Each command line that Python was started with.
pub fn commands(site: &Site) -> String {
    fs::read_to_string(site.path("python.log")).unwrap()
}

/// It knows only what `learn` gave its process.
pub struct Worker<'a> {
    site: &'a Site,
    pub pid: Pid,
    pub token: String,
    pub arguments: Vec<String>,
}

impl Worker<'_> {
    fn flag(&self, name: &str) -> &str {
        &self.arguments[self.arguments.iter().position(|it| it == name).unwrap() + 1]
    }

    fn request(&self, route: &str) -> RequestBuilder {
        let url = format!("{}/api/v1/{route}", self.flag("--admin-url"));
        Client::builder().no_proxy().build().unwrap().post(url).bearer_auth(&self.token)
    }

    pub fn post(&self, route: &str, mut body: Value) -> Value {
        body["worker"] = self.flag("--worker").into();
        self.request(route).json(&body).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    pub fn lease(&self) -> Value {
        self.post("leases", json!({}))["batch"].take()
    }

    /// Leases a batch, registers an adapter with this behaviour, and ends. Gives the batch.
    pub fn train(self, table: &Value) -> Value {
        let batch = self.lease();
        let id = batch["id"].as_str().unwrap();
        self.post(&format!("batches/{id}/steps"), json!({"step": 1, "total": 1, "reward": 0.75}));
        let form = Form::new()
            .text("worker", self.flag("--worker").to_owned())
            .text("adapter_config.json", table.to_string())
            .part("adapter_model.safetensors", Part::bytes(EMPTY_SAFETENSORS));
        let upload = self.request(&format!("batches/{id}/checkpoint")).multipart(form);
        self.announce(&upload.send().unwrap().json().unwrap());
        batch
    }

    pub fn announce(self, checkpoint: &Value) {
        self.end(&format!("echo '{}'", json!({"checkpoint": checkpoint["id"].as_str().unwrap()})));
    }

    /// With these shell commands.
    pub fn end(self, script: &str) {
        self.site.write("soon-ending", script);
        fs::rename(self.site.path("soon-ending"), self.site.path("ending")).unwrap();
    }
}
