//! The command lines in the manual and in the help's examples use only subcommands and flags that exist.

use std::fs;
use std::path::PathBuf;

use crate::support::{planelink, succeeds};

fn texts_in(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The `sh` blocks of a page, and its spans of inline code.
fn code_of(page: &str) -> Vec<&str> {
    let parts = page.split("```").enumerate();
    parts
        .flat_map(|(index, part)| match index % 2 {
            0 => part.split('`').skip(1).step_by(2).collect(),
            _ => part.strip_prefix("sh\n").map_or(Vec::new(), |block| block.lines().collect()),
        })
        .collect()
}

/// Checks a line that calls the command, and returns whether it is one.
fn check(place: &std::path::Path, line: &str) -> bool {
    let words = line.split([' ', '[', ']']).filter(|word| !word.is_empty());
    let mut words =
        words.skip_while(|word| word.starts_with("PLANELINK_")).take_while(|word| !["#", "--"].contains(word));
    if !matches!(words.next(), Some("planelink" | "planelink.exe" | "bin/planelink" | "scripts/run")) {
        return false;
    }
    let words: Vec<&str> = words.collect();
    let depth = match words.first() {
        None | Some(&"help" | &"ARG...") => return false,
        Some(&"bench") => words.len().min(2),
        Some(_) => 1,
    };
    let help = succeeds(planelink().args(&words[..depth]).arg("--help"));
    let options = help.split("Examples:").next().unwrap();
    let is_flag = |word: &&&str| word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic);
    for flag in words.iter().filter(is_flag) {
        assert!(options.split([' ', ',', '\n']).any(|word| word == *flag), "{place:?} has {flag} in: {line}");
    }
    true
}

#[test]
fn every_command_line_in_the_manual_has_real_flags() {
    let pages = [texts_in("../../docs", "md"), texts_in("../..", "md")].concat();
    let checked = |(path, page): &(PathBuf, String)| code_of(page).into_iter().filter(|line| check(path, line)).count();
    assert!(pages.iter().map(checked).sum::<usize>() >= 30);
}

#[test]
fn every_example_in_the_help_has_real_flags() {
    for (path, help) in texts_in("tests/help", "txt") {
        if let Some((_, examples)) = help.split_once("Examples:") {
            assert!(examples.lines().filter(|line| check(&path, line)).count() > 0, "{path:?} has no example");
        }
    }
}
