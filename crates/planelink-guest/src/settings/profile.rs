//! The file of settings for each program.
//!
//! A profile is a TOML table that bears a program's name. Its values are turned into the text that a variable would
//! hold, so that one parser reads both.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use toml::{Table, Value};

const MOST_BYTES: u64 = 1 << 20;

/// Where the user's profiles are, whether or not the file exists.
pub fn profiles_path() -> Option<PathBuf> {
    let usual = || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("planelink").join("profiles.toml"));
    std::env::var_os("PLANELINK_PROFILES").filter(|path| !path.is_empty()).map(PathBuf::from).or_else(usual)
}

/// The program's file, and what it calls itself, which under Wine is the Windows program.
pub fn program_names() -> Vec<String> {
    let paths = std::env::args_os().take(1).chain(std::env::current_exe().map(Into::into));
    paths.filter_map(|path| Some(path.to_string_lossy().rsplit(['/', '\\']).next()?.to_owned())).collect()
}

pub fn read(path: &std::path::Path) -> Result<Table, String> {
    match path.metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Table::new()),
        Ok(file) if !file.is_file() || file.len() > MOST_BYTES => Err("it is not a regular file of up to 1 MiB".into()),
        _ => parse(&std::fs::read(path).map_err(|error| error.to_string())?),
    }
}

pub fn parse(bytes: &[u8]) -> Result<Table, String> {
    planelink::driver::decode_text(bytes).parse().map_err(|error: toml::de::Error| error.to_string())
}

/// Each key of the first of these programs that has a profile, with its value as a variable would have it.
pub fn entries(profiles: &Table, names: &[String]) -> Result<Vec<(String, String)>, String> {
    if let Some((key, _)) = profiles.iter().find(|(_, value)| !value.is_table()) {
        return Err(format!("{key:?} must follow a program's name in brackets"));
    }
    // TOML reads [game.exe] as a table within a table.
    let find = |name: &String| {
        let child = |table, key| child_of(table, key);
        child(profiles, name).or_else(|| name.split('.').try_fold(profiles, child))
    };
    let profile = names.iter().find_map(find).into_iter().flatten();
    Ok(profile
        .filter(|(key, value)| !value.is_table() || *key == "set")
        .map(|(key, value)| (key.to_lowercase(), text(value)))
        .collect())
}

fn child_of<'a>(table: &'a Table, name: &str) -> Option<&'a Table> {
    table.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_table()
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
