//! Flags are a promise, so every help text is kept in tests/help, where a change shows in review.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::{planelink, succeeds};

/// Adds the help of a subcommand and of all below it, by file name.
fn collect(path: &[&str], texts: &mut BTreeMap<String, String>) {
    let text = succeeds(planelink().args(path).arg("--help").env("COLUMNS", "110"));
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<&str> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert!(!names.is_empty() || text.contains("Examples:"), "the help of {path:?} has no examples");
    names.iter().for_each(|name| collect(&[path, &[name]].concat(), texts));
    texts.insert([&["planelink"], path].concat().join("-") + ".txt", text);
}

#[test]
fn every_help_text_is_as_reviewed() {
    let (folder, mut texts) = (Path::new("tests/help"), BTreeMap::new());
    collect(&[], &mut texts);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        let _ = fs::remove_dir_all(folder);
        fs::create_dir(folder).unwrap();
        texts.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    }

    let advice = "if that is meant, run: UPDATE_SNAPSHOTS=1 cargo test -p planelink-cli --test cli help";
    for (name, text) in &texts {
        let reviewed = fs::read_to_string(folder.join(name)).unwrap_or_default();
        assert!(*text == reviewed, "{name} has changed to:\n{text}\n{advice}");
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), texts.len(), "a subcommand has gone; {advice}");
}
