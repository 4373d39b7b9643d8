//! All printing. Use these and not `println!`, which panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use serde::{Deserialize, Serialize};

/// The `status` of a row of results.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    Unavailable,
}

/// Text from a file or another process could move the cursor, or forge a line. The escapes are valid in JSON too.
fn escaped_but(text: impl Display, kept: &[char]) -> String {
    let is_risky = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::new();
    for character in text.to_string().chars() {
        match is_risky(character) && !kept.contains(&character) {
            true => safe += &format!("\\u{:04x}", u32::from(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// Makes text safe within one line.
pub fn escaped(text: impl Display) -> String {
    escaped_but(text, &[])
}

/// Prints results on standard output. A reader that has gone, such as `head`, is no error: the work goes on.
pub fn line(text: impl Display) -> anyhow::Result<()> {
    match writeln!(io::stdout().lock(), "{}", escaped_but(text, &['\n', '\t'])) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints the one object of a `--json` run.
pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// Prints a remark on standard error, where it cannot spoil `--json`.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr().lock(), "{}", escaped(text));
}

/// Prints an error and its causes as one line.
pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {}", one_line(error)));
}

/// Joins an error's causes, leaving out those that their parent's text already holds.
pub fn one_line(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let cause = cause.to_string();
        let cause = cause.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ");
        if text.is_empty() {
            text = cause;
        } else if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    #[test]
    fn causes_fold_into_one_line_without_repeats() {
        let error = anyhow!("first\n  second\n").context("reading: first; second").context("a.png");
        assert_eq!(super::one_line(&error), "a.png: reading: first; second");
    }
}
