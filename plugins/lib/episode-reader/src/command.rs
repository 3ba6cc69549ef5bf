//! What a shell's exit code means for a command line.

/// These exit with 1 to say "no", and with more for an error.
const ASKING_PROGRAMS: [&str; 12] =
    ["grep", "egrep", "fgrep", "rg", "ag", "pgrep", "which", "diff", "cmp", "test", "[", "[["];

pub fn answers_by_exit_code(line: &str) -> bool {
    let mut words = deciding_command(line.trim()).unwrap_or_default().split_whitespace();
    let program = words.find(|word| *word != "git").and_then(|path| path.rsplit('/').next());
    program.is_some_and(|it| ASKING_PROGRAMS.contains(&it))
}

/// The one whose exit code the shell gives. None if that may be one before `&&`, other than `cd`.
fn deciding_command(line: &str) -> Option<&str> {
    let mut start = 0;
    let mut is_in_doubt = false;
    let mut quote = None;
    let mut bytes = line.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (None | Some(b'"'), b'\\') => _ = bytes.next(),
            (Some(open), _) if open == byte => quote = None,
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'|' | b';' | b'\n') => {
                is_in_doubt &= byte == b'|';
                start = at + 1;
            }
            (None, b'&') if line[..at].ends_with('&') => {
                is_in_doubt |= !line[start..].trim_start().starts_with("cd ");
                start = at + 1;
            }
            _ => {}
        }
    }
    (!is_in_doubt).then(|| &line[start..])
}
