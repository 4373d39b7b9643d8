//! The file of settings for each program.
//!
//! A profile is a TOML table that bears a program's name. Its values are turned into the text that a variable would
//! hold, so that one parser reads both. A mistake costs only the profile that has it.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use toml::{Table, Value};
use unicode_normalization::UnicodeNormalization;

const MOST_BYTES: u64 = 1 << 20;
/// The profile of every program that has none of its own.
pub const DEFAULT: &str = "default";

/// Each key of a profile, with its value as a variable would have it.
pub type Entries = Vec<(String, String)>;

#[derive(Default)]
pub struct Profiles {
    /// By their names as those are compared.
    all: Vec<(String, Result<Entries, String>)>,
    /// A mistake that belongs to no profile.
    pub stray: Option<String>,
}

/// Where the user's profiles are, whether or not the file exists.
pub fn profiles_path() -> Option<PathBuf> {
    let usual = || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("planelink").join("profiles.toml"));
    crate::paths::from_variable("PLANELINK_PROFILES").or_else(usual)
}

/// The program's file, and what it calls itself, which under Wine is the Windows program.
pub fn program_names() -> Vec<String> {
    let paths = std::env::args_os().take(1).chain(std::env::current_exe().map(Into::into));
    paths.map(|path| file_name(&path.to_string_lossy()).to_owned()).collect()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Capitals first, so that every form of a small letter comes out the same.
fn comparable(name: &str) -> String {
    let name = String::from_iter(name.trim().to_uppercase().nfkc().flat_map(char::to_lowercase));
    name.strip_suffix(".exe").map_or(name.clone(), str::to_owned)
}

impl Profiles {
    pub fn read(path: &Path) -> Result<Self, String> {
        match path.metadata() {
            Ok(file) if !file.is_file() || file.len() > MOST_BYTES => {
                Err("it is not a regular file of up to 1 MiB".into())
            }
            Ok(_) => Ok(Self::parse(&std::fs::read(path).map_err(|error| error.to_string())?)),
            // A home that is missing or closed has no profiles.
            Err(_) => Ok(Self::default()),
        }
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let (text, mut profiles) = (planelink::driver::decode_text(bytes), Self::default());
        match text.parse() {
            Ok(table) => profiles.add(None, &table),
            Err(_) => profiles.add_each_section(&text),
        }
        profiles
    }

    fn add_each_section(&mut self, text: &str) {
        let (lines, mut first_line) = (Vec::from_iter(text.lines()), 1);
        for section in lines.chunk_by(|_, next| !next.trim_start().starts_with('[')) {
            let source = section.join("\n");
            match source.parse::<Table>() {
                Ok(table) => self.add(None, &table),
                Err(error) => {
                    let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or_default();
                    let why = format!("line {}: {}", first_line + before.matches('\n').count(), error.message());
                    match section[0].trim_start().strip_prefix('[').and_then(|header| header.split(']').next()) {
                        Some(name) => {
                            let name = name.strip_suffix(".set").unwrap_or(name).replace(['"', '\'', '['], "");
                            self.all.push((comparable(&name), Err(why)));
                        }
                        None => self.stray = Some(why),
                    }
                }
            }
            first_line += section.len();
        }
    }

    /// TOML reads [game.exe] as a table within a table.
    fn add(&mut self, name: Option<&str>, table: &Table) {
        let mut entries = Vec::new();
        for (key, value) in table {
            match (value, name) {
                (Value::Table(inner), None) => self.add(Some(key), inner),
                (Value::Table(inner), Some(name)) if !key.eq_ignore_ascii_case("set") => {
                    self.add(Some(&format!("{name}.{key}")), inner);
                }
                (_, None) => self.stray = Some(format!("{key:?} must follow a program's name in brackets")),
                _ => entries.push((key.to_lowercase().replace('-', "_"), text(value))),
            }
        }
        if let Some(name) = name.filter(|_| !entries.is_empty() || table.is_empty()) {
            self.all.push((comparable(name), Ok(entries)));
        }
    }

    /// The profile of the first of these programs that has one.
    pub fn find(&self, names: &[impl AsRef<str>]) -> Option<Result<Entries, String>> {
        let has = |name: &String| self.all.iter().any(|(other, _)| other == name);
        let name = names.iter().map(|name| comparable(name.as_ref())).find(has)?;
        let parts = self.all.iter().filter(|(other, _)| *other == name).map(|(_, entries)| entries.clone());
        Some(parts.collect::<Result<Vec<_>, _>>().map(|parts| parts.concat()))
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Boolean(flag) => flag.to_string(),
        Value::Datetime(time) => time.to_string(),
        Value::Array(items) => {
            Vec::from_iter(items.iter().map(text)).join(if items.iter().any(Value::is_str) { ";" } else { "," })
        }
        Value::Table(items) => settings("", items),
    }
}

/// TOML reads `sharpen.strength = 1` as a table within a table.
fn settings(scope: &str, items: &Table) -> String {
    let setting = |(name, item): (&String, &Value)| match item {
        Value::Table(inner) => settings(&format!("{scope}{name}."), inner),
        _ => format!("{scope}{name}={}", text(item)),
    };
    Vec::from_iter(items.iter().map(setting)).join(";")
}
