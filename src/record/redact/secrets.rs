//! Finds secrets by their shape, or by a name whose value is a literal. Code that only names one holds none.
//!
//! In each pattern, the group is what gets replaced. Tool arguments and results are JSON inside a string, so
//! a line may end in the escape `\n`, and a quote may have a backslash before it.

use std::sync::LazyLock;

use regex::Regex;

use super::matching::{Match, Validator};

/// `pass` and `pwd` are also a render pass and a folder, so they count only in some names.
const SECRET_NAMES: &str = "password|passwd|passphrase|(?:db|smtp|mail|user|admin|root|ftp|redis|mysql|auth)[_.-]?(?:pass|pwd)|\
    (?-i:[A-Z]_(?:PASS|PWD)|Pwd)|secret|secret[_-]?key(?:[_-]?base)?|secret[_-]?access[_-]?key|api[ _-]?key|\
    access[_-]?token|auth[_-]?token|refresh[_-]?token|private[_-]?key";
/// These also name harmless things, so only a long, random value is taken for a secret.
const TOKEN_NAMES: &str = "token|authorization|_auth|credentials?|sessionid|key-data|\
    (?:account|session|encryption|signing|master|app|license)[_-]?key";
const TOKEN: &str = "[A-Za-z0-9._~+/=-]{16,}";
const TOKEN_BYTES: usize = 16;
/// Tokens that only say where a list goes on.
const CURSORS: [&str; 4] = ["page", "next", "continuation", "pagination"];
const NAME_WORDS: [&str; 6] = ["password", "passwd", "pwd", "secret", "key", "token"];
const NO_VALUES: [&str; 14] = [
    "none",
    "null",
    "nil",
    "true",
    "false",
    "undefined",
    "string",
    "required",
    "optional",
    "redacted",
    "hidden",
    "boolean",
    "number",
    "unknown",
];
const KEY_SHAPES: [&str; 10] = [
    r"sk-[A-Za-z0-9_-]{20,}",
    r"(?:(?:sk|rk)_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    r"(?:gh[pousr]|hf|gsk|npm|shp(?:at|ss|ca|pa)|do[por]_v1)_[A-Za-z0-9]{30,}",
    r"(?:github_pat_|glpat-|xai-|pypi-|xox[abeprs]-|xapp-|ya29\.|GOCSPX-|hvs\.|AGE-SECRET-KEY-)[A-Za-z0-9_-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[A-Za-z0-9_-]{35}",
    r"SG\.[A-Za-z0-9_-]{20,}\.[A-Za-z0-9_-]{40,}",
    r"hooks\.slack\.com/services/[A-Za-z0-9/]{30,}",
    r"discord(?:app)?\.com/api/webhooks/[0-9]+/[A-Za-z0-9_-]{30,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
];

/// One pass tells that most texts have none of the forms.
pub static ANY: LazyLock<Regex> = LazyLock::new(|| compile(&forms().map(|(pattern, _)| pattern).join("|")));
pub static FORMS: LazyLock<Vec<(Regex, Validator)>> =
    LazyLock::new(|| forms().into_iter().map(|(pattern, test)| (compile(&pattern), test)).collect());
static SECRET_FIELD: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("(?i-u)(?:{SECRET_NAMES}|^pwd|^pass)$")));
static TOKEN_FIELD: LazyLock<Regex> = LazyLock::new(|| compile(&format!("(?i-u)(?:{TOKEN_NAMES})$")));

fn forms() -> [(String, Validator); 14] {
    let name = format!("(?i-u:{SECRET_NAMES})");
    let armour = "[A-Z ]*PRIVATE KEY(?: BLOCK)?-----";
    let is_set_to = r"[ \t]*(?:=>|:=|[:=])[ \t]*";
    let bare = r#"[^\s"'\\&,;<>`]"#;
    [
        (format!(r"(?:(?-u:\b)|\\[nrt])({})", KEY_SHAPES.join("|")), |it| is_random(it.value)),
        (
            format!(
                r"(-----BEGIN {armour}(?:(?:-{{0,4}}[^-])*?-----END {armour}|(?:[A-Za-z0-9+/=\r\n]|\\[rn])*))"
            ),
            |it| has_key_material(it.value),
        ),
        (
            format!(
                r#"(?i-u:bearer |[?&](?:key|sig)=)({TOKEN})|(?i-u:authorization[\\"']*: *[\\"']*[a-z]+ )([A-Za-z0-9._~+/=-]{{8,}})"#
            ),
            |it| is_random(it.value) && !is_called(it),
        ),
        (format!(r#"(?i-u:{TOKEN_NAMES})[\\"']*{is_set_to}[\\"']*({TOKEN})"#), |it| {
            is_token(it.before.trim_end_matches(|it: char| !it.is_alphanumeric()), it.value) && !is_called(it)
        }),
        (r#"://[A-Za-z0-9._%+-]*:([^\s/"\\]+)@"#.into(), |it| is_literal(it.value) && it.value != "pass"),
        (
            r#"(?:curl [^\n|;]*?(?:-u|--user)[ =][\\"']*[^\s:"'\\]+:|mysql[a-z]* [^\n|;]*? -p)([^\s"'\\]+)"#
                .into(),
            |it| is_literal(it.value),
        ),
        (
            format!(
                r#"{name}(?:["']\]?|\\"\]?)?(?:: ?(?:str|string|&str))?{is_set_to}(?:\\"([^"\\\n]+)\\"|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)')"#
            ),
            |it| is_literal(it.value) && !it.value.starts_with([' ', ',', ')']),
        ),
        // A variable of the environment, on a line of its own, may hold any characters.
        (format!(r#"{name}(?:=|: )([^\s"'\\`]{{4,}})"#), |it| {
            is_in_the_environment(it) && is_literal(it.value)
        }),
        (format!(r#"{name}{is_set_to}({bare}{{4,}})"#), is_bare_literal),
        (
            format!(
                r#"(?:(?i-u:identified by|(?:with|encrypted) password) '|getenv\(\\?"[A-Z_]*{name}\\?", ?\\?")([^'"\\\n]+)"#
            ),
            |it| is_literal(it.value),
        ),
        (
            format!(
                r#"(?:{name}(?::\*\*|\*\*:) |ENV [A-Z_]*{name} |{name}(?:\s|\\n)+value: [\\"']*)([^\s"'\\`]{{4,}})"#
            ),
            |it| is_literal(it.value),
        ),
        (format!(r#"--[a-z-]*(?:{name}|token)[ \t]+[\\"']*({bare}{{6,}})"#), |it| {
            let is_in_a_sentence =
                !is_random(it.value) && it.after.strip_prefix(' ').is_some_and(|rest| !rest.starts_with('-'));
            is_literal(it.value) && !it.value.starts_with('-') && !is_in_a_sentence && !is_variable(it.value)
        }),
        (format!(r#"{name}(?:>|\\?" value=\\?")([^<>"\\\n]+)(?:</|\\?")"#), |it| is_literal(it.value.trim())),
        (format!(r#"(?:{name} is|login \S+\s+password) ({bare}{{4,}})"#), |it| {
            is_literal(it.value) && has_digit(it.value) && it.value.trim_end_matches('.').len() > 4
        }),
    ]
}

/// For a field of a JSON object.
pub fn is_secret_field(name: &str, value: &str) -> bool {
    if SECRET_FIELD.is_match(name) {
        // These two also stand for a result or a folder.
        let is_short_name = name.len() <= "pass".len();
        return is_literal(value) && (!is_short_name || value.len() >= 6 && !value.starts_with(['/', '~']));
    }
    value.len() >= TOKEN_BYTES && TOKEN_FIELD.is_match(name) && is_literal(value) && is_token(name, value)
}

/// `name` may have any text before it.
fn is_token(name: &str, value: &str) -> bool {
    let name = name
        .rsplit(|it: char| !it.is_alphanumeric() && !"_-".contains(it))
        .next()
        .unwrap_or_default()
        .to_lowercase();
    is_random(value)
        && !is_variable(value)
        && !CURSORS
            .iter()
            .any(|word| name.trim_end_matches("token").trim_end_matches(['_', '-']).ends_with(word))
}

/// Whether it is a value, and no reference to one, placeholder or label.
fn is_literal(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_reference = match value.as_bytes() {
        [] | [b'[', .., b']'] | [b'<', .., b'>'] | [b'{', .., b'}'] | [b'%', .., b'%'] | [b'%', b's'] => true,
        [b'$' | b'#' | b'%', b'{' | b'(', ..] | [b'{', b'{', ..] => true,
        [b'$', name @ ..] => {
            let is_name = name.iter().all(|it| it.is_ascii_alphanumeric() || *it == b'_');
            is_name && (!has_digit(value) || value == value.to_uppercase())
        }
        _ => value.chars().all(|it| "*xX.•".contains(it)),
    };
    let words = || lower.split(|it: char| !it.is_alphanumeric());
    let only_names_one = !has_digit(value)
        && words().any(|word| NAME_WORDS.contains(&word))
        && (words().count() == 1 || value.contains([' ', '_']) || lower.starts_with("your"));
    let is_a_question = value.ends_with('?') && value.contains(' ');
    !is_reference && !is_a_question && !only_names_one && !NO_VALUES.contains(&lower.as_str())
}

/// With no quotes, a word is as often a variable or a type. Where it stands tells which.
fn is_bare_literal(found: &Match) -> bool {
    let Match { before, value, after } = found;
    let is_code = is_called(found)
        || value.contains(['(', '[', '{']) && !is_alone_on_its_line(found)
        || value.starts_with('=');
    let word = value.trim_end_matches([')', ']', '}', ':', '.']);
    if is_code || !is_literal(value) || !is_literal(word) || is_variable(word) || is_expression(value) {
        return false;
    }
    let name = before.trim_end_matches([' ', '\t', ':', '=', '>']);
    let lead = name.trim_end_matches(|it: char| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let is_tight = before.len() == name.len() + 1;
    let is_in_a_command =
        name[lead.len()..].starts_with("--") || !name[lead.len()..].contains(char::is_lowercase);
    has_digit(word) && !is_a_name_in_code(found, word)
        || word.len() >= 6
            && is_tight
            && (lead.ends_with(['?', '&', ';']) || is_in_a_command)
            && !after.starts_with(',')
        || word.len() >= if is_tight { 6 } else { 8 }
            && is_alone_on_its_line(found)
            && !is_a_name_in_code(found, word)
}

/// Such as `DB_PASSWORD=…` in an env file, or `DB_PASSWORD: …` in Compose's.
fn is_in_the_environment(found: &Match) -> bool {
    let name = found.before.trim_end_matches([' ', ':', '=']);
    let lead = name.trim_end_matches(|it: char| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_');
    let is_code = is_expression(found.value)
        || found.value.ends_with([',', ';'])
        || found.value.contains('.') && is_variable(found.value);
    name[lead.len()..].contains('_') && is_alone_on_its_line(found) && !is_code
}

/// A type such as `OAuth2Token`, a path such as `k8s.Secret`, or a variable in an indented assignment.
fn is_a_name_in_code(found: &Match, word: &str) -> bool {
    let is_a_type =
        word.contains(char::is_uppercase) && ["Key", "Token", "Secret"].iter().any(|end| word.ends_with(end));
    let lead = found
        .before
        .trim_end_matches(" = ")
        .trim_end_matches(|it: char| it.is_ascii_alphanumeric() || "_.".contains(it));
    let name = &found.before[lead.len()..];
    let is_assigned_in_code = name.ends_with(" = ") && (name.starts_with("self.") || lead.ends_with("    "));
    let is_a_word =
        word.trim_end_matches(|it: char| it.is_ascii_digit()).chars().all(|it| it.is_ascii_lowercase());
    is_a_type || is_assigned_in_code && is_a_word
}

/// As a setting in a file stands: its name, the sign and its value, and perhaps a comment.
fn is_alone_on_its_line(Match { before, after, .. }: &Match) -> bool {
    let name = before.trim_end_matches([' ', '\t', ':', '=']);
    let lead = name.trim_end_matches(|it: char| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let is_an_attribute = name[lead.len()..].starts_with("self.") || name[lead.len()..].starts_with("this.");
    // A line may have its number before it, or the mark of a list or a diff.
    let lead =
        lead.trim_end_matches([' ', '\t', '-', '+', '→']).trim_end_matches(|it: char| it.is_ascii_digit());
    let lead = lead.trim_end_matches(' ').trim_end_matches("export").trim_end_matches("\\n");
    let starts_it =
        lead.is_empty() || lead.ends_with(['\n', '\\', '"']) || before[lead.len()..].starts_with("\\n");
    let rest = after.trim_start_matches([' ', '\t']);
    starts_it && !is_an_attribute && (rest.is_empty() || rest.starts_with(['\n', '\r', '#', '"', '\\']))
}

fn is_called(found: &Match) -> bool {
    found.after.starts_with(['(', '['])
}

/// Such as `load(path)` or `os.environ[`.
fn is_expression(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "_.:".contains(it));
    value.split_once(['(', '[']).is_some_and(|(name, rest)| {
        is_name(name) && (rest.is_empty() || rest.ends_with([')', ']', '(', '[']))
    })
}

/// Such as `settings.db_password`, `new_password1` or `apiKey`.
fn is_variable(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_word = |part: &str| {
        part.trim_end_matches(|it: char| it.is_ascii_digit()).chars().all(|it| it.is_ascii_alphabetic())
    };
    let has_parts = value.trim_end_matches('.').contains(['.', '_']);
    let is_about_secrets = NAME_WORDS.iter().any(|word| lower.contains(word));
    lower.split(['.', '_']).all(is_word)
        && value.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && if has_digit(value) { has_parts && is_about_secrets } else { has_parts || is_about_secrets }
}

/// Whether it is unlike words: it has a digit, base64's padding, or many changes of case.
fn is_random(value: &str) -> bool {
    let changes =
        value.as_bytes().windows(2).filter(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase());
    let is_one_run = value.split(['-', '_', '.', '/']).any(|part| part.len() >= TOKEN_BYTES);
    has_digit(value) || value.ends_with('=') || is_one_run || changes.count() * 6 >= value.len()
}

/// Code that looks for a key's first and last lines has no key between them.
fn has_key_material(block: &str) -> bool {
    let is_base64 = |it: char| it.is_ascii_alphanumeric() || "+/=".contains(it);
    let body = block.split("-----").nth(2).unwrap_or_default().replace("\\n", "\n");
    body.contains(is_base64) && body.chars().all(|it| is_base64(it) || it.is_whitespace())
        || body.split(|it| !is_base64(it)).any(|run| run.len() >= 2 * TOKEN_BYTES)
}

fn has_digit(text: &str) -> bool {
    text.contains(|it: char| it.is_ascii_digit())
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are valid")
}
