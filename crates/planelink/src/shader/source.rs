//! A shader's GLSL with all that it includes, as it was when the shader was made.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use crate::{Error, Result};

pub(super) const HEADER_NAME: &str = "planelink.glsl";
/// Of a source and its headers together.
const MOST_BYTES: usize = 16 << 20;
const MOST_HEADERS: usize = 256;

#[derive(Hash)]
pub(super) struct Source {
    pub text: String,
    /// By their paths from the source's folder.
    pub headers: BTreeMap<String, String>,
    /// The lines that define its macros.
    pub preamble: String,
    pub includes_header: bool,
}

impl Source {
    pub fn new(name: &str, text: &str, headers: &[(&str, &str)], macros: &[(&str, &str)]) -> Result<Self> {
        let mut source = Self {
            text: decoded(text.as_bytes()),
            headers: headers.iter().map(|(name, text)| ((*name).to_owned(), (*text).to_owned())).collect(),
            preamble: macros.iter().map(definition).collect::<Result<_>>()?,
            includes_header: false,
        };
        source.read_includes(Path::new(name).parent().filter(|_| Path::new(name).is_file()))?;
        if source.texts().any(|text| text.contains('\0')) {
            return Err(Error::invalid("its source holds a NUL, so it is not GLSL"));
        }
        Ok(source)
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        [&self.text, &self.preamble].into_iter().chain(self.headers.values())
    }

    /// Follows every `#include`, even one that a condition leaves out. The compiler names any that is missing.
    fn read_includes(&mut self, folder: Option<&Path>) -> Result<()> {
        let (mut waiting, mut seen) = (includes_of("", &self.text), Vec::new());
        loop {
            let bytes: usize = self.texts().map(String::len).sum();
            let too_large = || {
                let limits = format!("{} MiB in {MOST_HEADERS} files", MOST_BYTES >> 20);
                Error::invalid(format!("a source and all that it includes have at most {limits}"))
            };
            if bytes > MOST_BYTES || self.headers.len() > MOST_HEADERS {
                return Err(too_large());
            }
            let Some(name) = waiting.pop() else { return Ok(()) };
            self.includes_header |= name == HEADER_NAME;
            if seen.contains(&name) || name == HEADER_NAME {
                continue;
            }
            let file = folder.map(|folder| folder.join(&name)).filter(|file| file.is_file());
            if let Some(file) = file.filter(|_| !self.headers.contains_key(&name)) {
                let cannot_read = |error| Error::invalid(format!("{}: {error}", file.display()));
                if file.metadata().map_err(cannot_read)?.len() > MOST_BYTES as u64 {
                    return Err(too_large());
                }
                self.headers.insert(name.clone(), decoded(&std::fs::read(&file).map_err(cannot_read)?));
            }
            if let Some(text) = self.headers.get(&name) {
                waiting.extend(includes_of(&name, text));
                seen.push(name);
            }
        }
    }
}

fn decoded(bytes: &[u8]) -> String {
    planelink_driver::decode_text(bytes).into_owned()
}

fn definition((name, value): &(&str, &str)) -> Result<String> {
    let is_name = !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_name || value.contains(['\n', '\r', '\\']) {
        return Err(Error::invalid(format!("macro {name:?} needs a plain name, and a value of one line")));
    }
    Ok(format!("#define {name} {value}\n"))
}

fn includes_of(includer: &str, text: &str) -> Vec<String> {
    let included = |line: &str| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        Some(resolve(includer, rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()?))
    };
    text.lines().filter_map(included).collect()
}

/// The path from the source's folder of the header that `includer` calls `name`.
pub(super) fn resolve(includer: &str, name: &str) -> String {
    if name == HEADER_NAME {
        return name.to_owned();
    }
    let mut path = PathBuf::new();
    for part in Path::new(includer).with_file_name(name).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            part => path.push(part),
        }
    }
    path.to_string_lossy().replace('\\', "/")
}
