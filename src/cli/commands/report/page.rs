//! The report as HTML. It has no script, and asks for nothing.

use std::path::PathBuf;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::findings::{Findings, Mode};
use crate::api::page_source;
use crate::cli::output::show::joined;
use crate::model::{Estimate, Finding, Message};
use crate::rubric::Excerpt;

const EXAMPLES: usize = 3;
const QUOTED_CHARS: usize = 1200;

pub(super) fn render(
    logs: &[PathBuf],
    Findings { status, refused_lines, judges, modes }: &Findings,
) -> String {
    let names = joined(logs.iter().filter_map(|log| log.file_name()).map(|name| name.display()));
    let rate = |mode: &Mode| mode.rate.map_or(0.0, |it| it.value);
    let most = modes.iter().map(rate).fold(0.0, f64::max);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Failure modes in " (names) }
                style { (PreEscaped(page_source("style.css").unwrap_or_default())) }
            }
            body { main {
                h1 { "Failure modes in " (names) }
                p { (status.failed) " of " (status.episodes) " episodes probably failed. Those that show more than a hint of it are grouped here." }
                @if *refused_lines > 0 { p.warn { (refused_lines) " lines could not be read, and are left out." } }
                p.muted {
                    @if let Some(judges) = judges {
                        "They were found from tool calls, from what users said next, and by any judge that qualified: " (judges) ". "
                    } @else {
                        "They were found with no model, from tool calls and from what users said next. "
                        "A wrong action that drew no complaint is not here. "
                    }
                    "A source is a user, or else an episode, and each weighs the same in a share."
                }
                @if modes.is_empty() { p.empty { "No failure mode was found." } } @else {
                    section.card.scroll { table {
                        thead { tr { th { "Failure mode" } th.number { "Episodes" } th { "Share of episodes (95% interval)" } } }
                        tbody { @for mode in modes { tr {
                            td { a href={ "#" (mode.id) } { (mode.name) } }
                            td.number { (mode.episodes) }
                            td { meter value=(rate(mode)) max=(most) {} " " (mode.rate.map(share).unwrap_or_default()) }
                        } } }
                    } }
                }
                @for mode in modes { (section(mode)) }
            } }
        }
    };
    page.into_string()
}

fn share(Estimate { value, interval: [lower, upper] }: Estimate) -> String {
    format!("{:.1}% ({:.1} to {:.1})", 100.0 * value, 100.0 * lower, 100.0 * upper)
}

fn section(mode: &Mode) -> Markup {
    html! {
        section.card id=(mode.id) {
            h2 { (mode.name) }
            @if !mode.summary.is_empty() { p { (mode.summary) } }
            @if !mode.fix.is_empty() { p { strong { "To try: " } (mode.fix) } }
            p.muted { (mode.episodes) " episodes from " (mode.sources) " sources." }
            @if !mode.criteria.is_empty() { p { "A drafted rubric: " (mode.criteria.join("; ")) "." } }
            @for (index, example) in mode.excerpts.iter().take(EXAMPLES).enumerate() {
                details open[index == 0] {
                    summary { "Episode " (example.external_id.as_deref().unwrap_or(example.episode.as_ref())) ", turn " (example.turn) }
                    ol.conversation { @for (turn, message) in (example.first_turn..).zip(&example.messages) {
                        (said(example, turn, message))
                    } }
                }
            }
        }
    }
}

fn said(example: &Excerpt, turn: usize, message: &Message) -> Markup {
    let is_blamed = turn == example.turn;
    html! {
        li.turn.assistant[message.is_assistant()].blamed[is_blamed] {
            span.role { (message.role) }
            div {
                div.text { (cut(&message.text())) }
                @for call in &message.tool_calls { code.call { (call.function.name) "(" (cut(&call.function.arguments)) ")" } }
                @for Finding { kind, quote, weight, .. } in example.findings.iter().filter(|_| is_blamed) {
                    p.finding.bad[*weight > 0.0].good[*weight <= 0.0] { strong { (kind) } " " q { (quote) } }
                }
            }
        }
    }
}

fn cut(text: &str) -> String {
    text.char_indices().nth(QUOTED_CHARS).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
