//! Names with a place for a frame's number, such as `frames/%05d.png`.

use std::path::{Path, PathBuf};

pub struct Numbered<'a> {
    path: &'a Path,
    before: &'a str,
    digits: usize,
    after: &'a str,
}

impl<'a> Numbered<'a> {
    pub fn of(path: &'a Path) -> Option<Self> {
        let (before, rest) = path.file_name()?.to_str()?.rsplit_once('%')?;
        let (digits, after) = rest.split_once('d')?;
        let digits = if digits.is_empty() { 1 } else { digits.parse().ok().filter(|digits| *digits < 20)? };
        Some(Self { path, before, digits, after })
    }

    pub fn name(&self, number: u64) -> PathBuf {
        self.path.with_file_name(format!("{}{number:02$}{}", self.before, self.after, self.digits))
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// The files that have such a name, in the order of their numbers.
    pub fn files(&self) -> std::io::Result<Vec<PathBuf>> {
        let number = |name: &str| name.strip_prefix(self.before)?.strip_suffix(self.after)?.parse::<u64>().ok();
        let mut found = Vec::new();
        for entry in std::fs::read_dir(self.folder())? {
            let entry = entry?;
            found.extend(entry.file_name().to_str().and_then(number).map(|number| (number, entry.path())));
        }
        found.sort();
        Ok(found.into_iter().map(|(_, path)| path).collect())
    }
}
