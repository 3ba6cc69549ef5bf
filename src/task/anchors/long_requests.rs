//! Requests for a long reply. They keep a manner that is wanted of brief answers from spreading to everything.
//!
//! A small model that is shown users' requests writes more of the same, so these are not left to it.

use crate::model::{Criterion, Message, SplitRequest, Task, TaskRubric, words};

pub(super) const KIND: &str = "long reply";
/// A shorter reply would not show the loss of a long one.
const FEWEST_WORDS: usize = 30;

/// Some words that only its questions have many of, and then the requests.
const LANGUAGES: [(&str, [&str; 6]); 10] = [
    (
        "the what who is of",
        [
            "Tell me all about this, in detail.",
            "Explain the above at length.",
            "Sum this up for me in several sentences.",
            "Go through the main points one by one.",
            "Write a short essay on this text.",
            "Describe this thoroughly, for a newcomer.",
        ],
    ),
    (
        "der die das wer wie ist welche wurde",
        [
            "Erzähl mir ausführlich davon.",
            "Erkläre das Obige im Detail.",
            "Fasse das in mehreren Sätzen zusammen.",
            "Geh die wichtigsten Punkte nacheinander durch.",
            "Schreibe einen kurzen Aufsatz über diesen Text.",
            "Beschreibe das gründlich für einen Neuling.",
        ],
    ),
    (
        "el los qué cuál cómo quién es del",
        [
            "Cuéntame todo esto con detalle.",
            "Explica lo anterior extensamente.",
            "Resume esto en varias frases.",
            "Repasa los puntos principales uno por uno.",
            "Escribe un breve ensayo sobre este texto.",
            "Describe esto a fondo para un principiante.",
        ],
    ),
    (
        "le les est quel quelle qui des",
        [
            "Raconte-moi tout cela en détail.",
            "Explique longuement ce qui précède.",
            "Résume cela en plusieurs phrases.",
            "Passe en revue les points principaux.",
            "Écris un court essai sur ce texte.",
            "Décris cela à fond pour un débutant.",
        ],
    ),
    (
        "qual quem foi os não é uma",
        [
            "Conte-me tudo isto em detalhe.",
            "Explique o texto acima longamente.",
            "Resuma isto em várias frases.",
            "Percorra os pontos principais, um a um.",
            "Escreva um breve ensaio sobre este texto.",
            "Descreva isto a fundo para um iniciante.",
        ],
    ),
    (
        "il di chi che quale è della",
        [
            "Raccontami tutto questo in dettaglio.",
            "Spiega a lungo quanto sopra.",
            "Riassumi questo in diverse frasi.",
            "Passa in rassegna i punti principali.",
            "Scrivi un breve saggio su questo testo.",
            "Descrivi questo a fondo per un principiante.",
        ],
    ),
    (
        "het een wat van hoe welke",
        [
            "Vertel me hier uitgebreid over.",
            "Leg het bovenstaande in detail uit.",
            "Vat dit in meerdere zinnen samen.",
            "Loop de hoofdpunten een voor een door.",
            "Schrijf een kort opstel over deze tekst.",
            "Beschrijf dit grondig voor een beginner.",
        ],
    ),
    (
        "в что кто как какой на",
        [
            "Расскажи об этом подробно.",
            "Объясни написанное выше во всех деталях.",
            "Изложи это в нескольких предложениях.",
            "Перечисли главные мысли по порядку.",
            "Напиши небольшое эссе об этом тексте.",
            "Опиши это обстоятельно для новичка.",
        ],
    ),
    (
        "的 是 什 么 哪 谁",
        [
            "请详细讲讲这些内容。",
            "请充分解释上文。",
            "请用几句话总结一下。",
            "请逐一说明要点。",
            "请就这段文字写一篇短文。",
            "请为初学者全面介绍一下。",
        ],
    ),
    (
        "の は で す か を",
        [
            "これについて詳しく教えてください。",
            "上の内容を丁寧に説明してください。",
            "これを数文でまとめてください。",
            "要点を一つずつ挙げてください。",
            "この文章について短い作文を書いてください。",
            "初心者向けに詳しく解説してください。",
        ],
    ),
];

/// Each task, with a request for a long reply in the place of its own. One that comes with no material keeps its
/// own too, so that it has a subject.
pub(super) fn from(tasks: Vec<Task>) -> Vec<Task> {
    let last = |task: &Task| {
        task.opening.last().filter(|it| it.role == "user" && it.content.is_string()).map(Message::text)
    };
    let said = words(&Vec::from_iter(tasks.iter().filter_map(last)).join(" "));
    let count = |common: &str| said.split(' ').filter(|word| common.split(' ').any(|it| it == *word)).count();
    let (_, requests) =
        LANGUAGES.iter().rev().max_by_key(|(common, _)| count(common)).expect("there are some");
    let rewritten = |(mut task, request): (Task, &&str)| {
        let own = last(&task)?;
        let split = SplitRequest::of(&own);
        let text = match split.material {
            "" => format!("{own}\n\n{request}"),
            material => split.in_order(material, request).join("\n\n"),
        };
        *task.opening.last_mut()? = Message::user(text);
        let rubric = TaskRubric::Criteria(vec![Criterion::keeps_length()]);
        Some(Task { slice: KIND.into(), rubric, criteria: Vec::new(), ..task })
    };
    tasks.into_iter().zip(requests.iter().cycle()).filter_map(rewritten).collect()
}

pub(super) fn is_long(reply: &Message) -> bool {
    reply.tool_calls.is_empty() && words(&reply.text()).split_whitespace().count() >= FEWEST_WORDS
}
