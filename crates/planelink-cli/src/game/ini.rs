//! Changes keys of an INI file, and keeps every other byte.
//!
//! It reads as OptiScaler does: names in any case, comments only on lines of their own, and the last of a key counts.

use std::ops::Range;

/// A section's name, and a key's.
pub type Key = [&'static str; 2];

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, PartialEq)]
pub struct Ini(pub Vec<u8>);

/// A section's heading or one of its keys, by where it lies in the file.
struct Line {
    whole: Range<usize>,
    /// A key's name and its value.
    entry: Option<[Range<usize>; 2]>,
}

impl Ini {
    fn trimmed(&self, range: Range<usize>) -> Range<usize> {
        let end = range.start + self.0[range.clone()].trim_ascii_end().len();
        end - self.0[range.start..end].trim_ascii_start().len()..end
    }

    fn is(&self, range: Range<usize>, name: &str) -> bool {
        self.0[range].trim_ascii().eq_ignore_ascii_case(name.as_bytes())
    }

    fn lines_of(&self, section: &str) -> Vec<Line> {
        let mut start = if self.0.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let (mut found, mut is_within) = (Vec::new(), false);
        for line in self.0[start..].split_inclusive(|byte| *byte == b'\n') {
            let whole = start..start + line.len();
            let text = self.trimmed(whole.clone());
            let place = |wanted| Some(start + line.iter().position(|byte| *byte == wanted)?);
            match (self.0[text.clone()].first(), place(b']'), place(b'=')) {
                (Some(b'['), Some(end), _) => {
                    is_within = self.is(text.start + 1..end, section);
                    found.extend(is_within.then_some(Line { whole, entry: None }));
                }
                (Some(b';' | b'#'), ..) => {}
                (_, _, Some(sign)) if is_within => {
                    found.push(Line { whole, entry: Some([text.start..sign, self.trimmed(sign + 1..text.end)]) });
                }
                _ => {}
            }
            start += line.len();
        }
        found
    }

    /// The line that counts, and its value.
    fn find(&self, [section, key]: Key) -> Option<[Range<usize>; 2]> {
        self.lines_of(section).into_iter().rev().find_map(|line| {
            let [name, value] = line.entry?;
            self.is(name, key).then_some([line.whole, value])
        })
    }

    pub fn get(&self, key: Key) -> Option<&[u8]> {
        self.find(key).map(|[_, value]| &self.0[value])
    }

    pub fn set(&mut self, key @ [section, name]: Key, value: &[u8]) {
        if let Some([_, old]) = self.find(key) {
            return drop(self.0.splice(old, value.iter().copied()));
        }
        let ending: &[u8] = if self.0.contains(&b'\r') { b"\r\n" } else { b"\n" };
        let last = self.lines_of(section).pop();
        let at = last.as_ref().map_or(self.0.len(), |line| line.whole.end);
        let mut added = if at == 0 || self.0[at - 1] == b'\n' { Vec::new() } else { ending.to_vec() };
        if last.is_none() {
            added.extend([format!("[{section}]").as_bytes(), ending].concat());
        }
        added.extend([name.as_bytes(), b"=", value, ending].concat());
        self.0.splice(at..at, added);
    }

    pub fn remove(&mut self, key: Key) {
        self.find(key).into_iter().for_each(|[line, _]| drop(self.0.drain(line)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_changes() {
        for (before, after) in [
            (&b""[..], &b"[A]\nk=1\n"[..]),
            (b"[A]\nk=\n", b"[A]\nk=1\n"),
            (b"\xef\xbb\xbf[ a ]\r\n K = old \r\n", b"\xef\xbb\xbf[ a ]\r\n K = 1 \r\n"),
            (
                b"[A]\r\n;k=0\r\nj=\xe9\r\n\r\n; of B\r\n[B]\r\nk=2",
                b"[A]\r\n;k=0\r\nj=\xe9\r\nk=1\r\n\r\n; of B\r\n[B]\r\nk=2",
            ),
            (b"[A]\nk=2\n[B]\n[A]\nk=3", b"[A]\nk=2\n[B]\n[A]\nk=1"),
            (b"k=2\n[B]\nj=[A]", b"k=2\n[B]\nj=[A]\n[A]\nk=1\n"),
        ] {
            let mut ini = Ini(before.to_vec());
            ini.set(["A", "k"], b"1");
            assert_eq!(ini.0.escape_ascii().to_string(), after.escape_ascii().to_string());
            assert_eq!(ini.get(["A", "k"]), Some(&b"1"[..]));
        }
    }
}
