//! All that the user can say: yes, no, their goal, and the facts that were asked for.

use outrigger_plugin::{Message, Role, User};

use crate::moves::Move;

pub fn words(chosen: &Move, goal: &str) -> String {
    // Cue words cannot tell a wanted proposal from another, so a yes holds the agent to the goal.
    let verdict = |agrees| {
        if agrees { "Yes, as long as it is what I asked for." } else { "No, that is not what I want." }
    };
    let mut sentences: Vec<String> = chosen.agrees.map(verdict).into_iter().map(Into::into).collect();
    sentences.extend(chosen.restates_goal.then(|| goal.into()));
    sentences.extend(
        chosen.facts.iter().map(|fact| format!("The {} is {}.", name(&fact.name).join(" "), fact.value)),
    );
    sentences.join(" ")
}

/// With each fact that the user has not said yet replaced by its name.
pub fn goal(user: &User, earlier: &[Message]) -> String {
    let is_said =
        |value| earlier.iter().any(|it| it.role == Role::User && places(&it.text, value).next().is_some());
    let mut unsaid: Vec<_> = user.facts.iter().filter(|fact| !is_said(&fact.value)).collect();
    unsaid.sort_by_key(|fact| std::cmp::Reverse(fact.value.len()));
    let mut goal = user.goal.clone();
    for fact in unsaid {
        for at in places(&goal, &fact.value).collect::<Vec<_>>().into_iter().rev() {
            goal.replace_range(at..at + fact.value.len(), &format!("[{}]", name(&fact.name).join(" ")));
        }
    }
    goal
}

/// Where `value` stands in `text`, in any ASCII letter case, and not as a part of a longer word.
pub fn places(text: &str, value: &str) -> impl Iterator<Item = usize> + use<> {
    let (text, value) = (text.to_ascii_lowercase(), value.to_ascii_lowercase());
    let is_letter = |letter: char| letter.is_ascii_alphanumeric();
    let is_whole = |at: &usize| {
        !value.is_empty()
            && !text[..*at].ends_with(is_letter)
            && !text[at + value.len()..].starts_with(is_letter)
    };
    text.match_indices(&value).map(|(at, _)| at).filter(is_whole).collect::<Vec<_>>().into_iter()
}

/// The words of `seat_id`, `seatId` or `seat ID`, in lower case.
pub fn name(text: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in text.chars() {
        spaced.extend((last.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(letter);
        last = letter;
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}
