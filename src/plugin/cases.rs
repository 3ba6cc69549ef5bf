//! Tries a component on its author's cases, with no store and no models.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::wasm_wave::untyped::UntypedFuncCall;
use wasmtime::component::{Instance, Val};

use super::catalog::setting;
use super::configured::Capabilities;
use super::functions::{Function, Mine};
use super::host::{Answers, CallContext, Host};
use super::sandbox::{Compiled, Sandbox, Store};
use super::tool;
use super::{convert, wit};
use crate::config::{self, Grant};
use crate::model::{DEFAULT_AGENT, Export, Message, PluginRef, sha256};

#[derive(Serialize)]
pub struct Inspection {
    pub sha256: String,
    pub bytes: usize,
    pub exports: Vec<Export>,
    /// Of the contract, without `types`.
    pub imports: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MinerCase {
    #[serde(default)]
    settings: BTreeMap<String, Value>,
    #[serde(default)]
    tools: Vec<Value>,
    messages: Vec<Message>,
    expect: Vec<Map<String, Value>>,
}

pub struct Bench {
    pub inspection: Inspection,
    name: String,
    compiled: Compiled,
    limits: config::Plugins,
}

impl Bench {
    pub fn new(name: &str, bytes: &[u8], cache: Option<&Path>) -> anyhow::Result<Self> {
        let compiled = Sandbox::new(cache).compile(bytes)?;
        let imports = compiled.imports.iter().filter(|import| *import != "types").cloned().collect();
        let inspection = Inspection {
            sha256: sha256(bytes),
            bytes: bytes.len(),
            exports: compiled.exports.clone(),
            imports,
        };
        Ok(Self { inspection, name: name.into(), compiled, limits: config::Plugins::default() })
    }

    /// Runs a miner's case, written in JSON. What the plugin logs is put in `log`.
    pub async fn json_case(&self, text: &str, log: &mut String) -> anyhow::Result<()> {
        ensure!(self.compiled.exports.contains(&Export::Mine), "the plugin is no miner; write a .wave case");
        let MinerCase { settings, tools, messages, expect } =
            serde_json::from_str(text).context("it is not a case")?;
        let tools = tool::tools(&tools, &messages);
        let messages: Vec<wit::Message> = messages.iter().map(Into::into).collect();
        let replies = (0..).zip(&messages).filter(|(_, message)| message.role == wit::Role::Assistant);
        let episode = wit::Episode {
            id: "case".into(),
            agent: DEFAULT_AGENT.into(),
            tools,
            rules: Vec::new(),
            replies: replies.map(|(turn, _)| turn).collect(),
            messages,
            feedback: Vec::new(),
        };
        let (found, host) = Mine { episode }.run(&self.compiled, self.host(&settings), &self.limits).await;
        *log = host.log.text();
        let plugin = PluginRef { name: self.name.clone(), hash: self.inspection.sha256.clone() };
        let shown = |finding| {
            let mut finding = json!(convert::finding(finding, &plugin));
            finding
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|key, _| key != "plugin" && key != "overruled"));
            finding
        };
        compare(
            expect,
            found.map_err(|fault| anyhow!("the plugin {fault}"))?.into_iter().map(shown).collect(),
        )
    }

    /// Runs a case for any export: a call in WAVE, a line `->`, and the result.
    pub async fn wave_case(&self, text: &str, log: &mut String) -> anyhow::Result<()> {
        let lines: Vec<_> = text.lines().collect();
        let arrow = lines
            .iter()
            .position(|line| line.trim() == "->")
            .context("it lacks the line `->` before the result")?;
        let call = lines[..arrow].join("\n");
        let wanted = lines[arrow + 1..].join("\n");
        let call = UntypedFuncCall::parse(&call).context("the call is not in WAVE syntax")?;
        let component = self.compiled.prepared.component();
        let interface = component.get_export_index(None, Compiled::interface(call.name()).as_str());
        let exported = interface.and_then(|interface| component.get_export(Some(&interface), call.name()));
        let Some((ComponentItem::ComponentFunc(signature), index)) = exported else {
            anyhow::bail!("the plugin does not export `{}`", call.name());
        };
        let kinds: Vec<_> = signature.params().map(|(_, kind)| kind).collect();
        let arguments: Vec<Val> =
            call.to_wasm_params(&kinds).context("the arguments do not fit the function")?;
        let kind = signature.results().next().context("the function gives no result")?;
        let wanted = Val::from_wave(&kind, &wanted)
            .map_err(|error| anyhow!("the result does not fit the function: {error}"))?;

        let call = async |store: &mut Store, instance: &Instance| {
            let function = instance
                .get_func(&mut *store, index)
                .ok_or_else(|| wasmtime::format_err!("it is no function"))?;
            let mut results = [Val::Bool(false)];
            function.call_async(store, &arguments, &mut results).await?;
            results[0].to_wave().map(|shown| (results[0] == wanted, shown))
        };
        let (result, host) = self.compiled.run(self.host(&BTreeMap::new()), &self.limits, call).await;
        *log = host.log.text();
        let (is_wanted, shown) = result.map_err(|fault| anyhow!("the plugin {fault}"))?;
        ensure!(is_wanted, "it gave {shown}");
        Ok(())
    }

    fn host(&self, settings: &BTreeMap<String, Value>) -> Host {
        let settings = settings.iter().map(|(key, value)| (key.clone(), setting(value))).collect();
        let capabilities = Capabilities {
            grants: [Grant::Log, Grant::Settings].into(),
            settings,
            ..Capabilities::default()
        };
        Host::new(CallContext::now(&self.name, capabilities), Answers::new().into(), &self.limits)
    }
}

/// Each expectation needs a finding of its own that has the fields it names. The strictest choose first.
fn compare(mut expected: Vec<Map<String, Value>>, mut found: Vec<Value>) -> anyhow::Result<()> {
    let are_equal = |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| b.as_f64() == Some(a));
    expected.sort_by_key(|fields| std::cmp::Reverse(fields.len()));
    expected.retain(|fields| {
        let fits = |finding: &Value| fields.iter().all(|(key, value)| are_equal(&finding[key], value));
        found.iter().position(fits).map(|index| found.remove(index)).is_none()
    });
    let missing = expected.into_iter().map(|fields| format!("missing: {}", Value::from(fields)));
    let faults: Vec<_> =
        missing.chain(found.iter().map(|finding| format!("not expected: {finding}"))).collect();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
