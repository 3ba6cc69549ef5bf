//! Orders to call the host.

use outrigger_plugin::{Refusal, episodes, llm, log, settings};

/// The quotes, or `None` for another module's order.
pub fn obey(order: &str) -> Option<Vec<String>> {
    let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
    let results = match verb {
        "setting" => vec![settings::get(rest).map(|value| value.unwrap_or("none".into()))],
        "log" => vec![log::write(rest).map(|()| "logged".into())],
        "browse" => vec![browse()],
        "get" => vec![episodes::get(rest).map(|found| if found.is_some() { "found" } else { "none" }.into())],
        "ask" => {
            let (role, rest) = rest.split_once(' ')?;
            let (count, text) = rest.split_once(' ')?;
            let numbered = |number: u32| request(role, format!("{text} {number}"), None);
            llm::complete(&(0..count.parse().ok()?).map(numbered).collect::<Vec<_>>())
        }
        "ask-json" => {
            let (role, schema) = rest.split_once(' ')?;
            llm::complete(&[request(role, "Answer in JSON.".into(), Some(schema))])
        }
        "embed" => {
            let (role, text) = rest.split_once(' ')?;
            vec![llm::embed(role, &[text.into()]).map(|vectors| format!("{:?}", vectors[0]))]
        }
        _ => return None,
    };
    Some(results.into_iter().map(|result| result.unwrap_or_else(|refusal| format!("{refusal:?}"))).collect())
}

fn browse() -> Result<String, Refusal> {
    let ids: Vec<_> = episodes::browse(None, 200)?.into_iter().map(|summary| summary.id).collect();
    Ok(ids.join(" "))
}

fn request(role: &str, prompt: String, schema: Option<&str>) -> llm::Request {
    llm::Request {
        role: role.into(),
        model: None,
        system: "Be brief.".into(),
        prompt,
        schema: schema.map(String::from),
        max_tokens: 100,
        temperature: 0.0,
        draw: 0,
    }
}
