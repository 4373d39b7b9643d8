//! A colour table from a `.cube` file, as Adobe and DaVinci Resolve write them.

use std::path::Path;

use planelink::{Dispatch, Result, Scratch, Shader, Step};

use crate::{Description, Planes, Sizing, invalid, read_text};

const MOST_BYTES: u64 = 128 << 20;
/// The most entries along one side, of a curve and of a cube.
const MOST_ENTRIES: [usize; 2] = [65_536, 129];

/// A curve for each channel, a cube, or the one and then the other.
pub struct Table {
    sides: [usize; 2],
    /// The colours at the first entry and at the last, for each of the two.
    domains: [[[f32; 3]; 2]; 2],
    entries: Vec<[f32; 4]>,
}

fn numbers<const COUNT: usize>(text: &str) -> Result<[f32; COUNT], String> {
    let number = |word: &str| word.parse().ok().filter(|number: &f32| number.is_finite());
    let numbers: Option<Vec<f32>> = text.split_whitespace().map(number).collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or(format!("expected {COUNT} numbers, and not {text:.80?}"))
}

impl Table {
    pub fn open(path: &Path) -> Result<(Self, Description)> {
        let (table, title) = Self::read(&read_text(path, MOST_BYTES)?).map_err(invalid)?;
        Ok((table, Description::new(&title, Sizing::Same)))
    }

    /// Also gives its title.
    fn read(text: &str) -> Result<(Self, String), String> {
        let mut table = Self { sides: [0; 2], domains: [[[0.0; 3], [1.0; 3]]; 2], entries: Vec::new() };
        let mut title = String::new();
        // Old tools for the Mac end lines with a carriage return alone.
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            match line.trim().strip_prefix("TITLE") {
                Some(rest) => title = rest.trim().trim_matches('"').to_owned(),
                None => {
                    let line = line.split('#').next().unwrap_or_default().trim();
                    table.take(line).map_err(|why| format!("line {number}: {why}"))?;
                }
            }
        }
        let (given, wanted) = (table.entries.len(), table.sides[0] + table.sides[1].pow(3));
        if wanted == 0 {
            return Err("it has no LUT_1D_SIZE or LUT_3D_SIZE, so it is no colour table".to_owned());
        }
        if given != wanted {
            return Err(format!("it has {given} entries, and its size needs {wanted}"));
        }
        if table.domains.iter().any(|[first, last]| first.iter().zip(last).any(|(first, last)| first >= last)) {
            return Err("its domain ends before it starts".to_owned());
        }
        Ok((table, title))
    }

    fn take(&mut self, line: &str) -> Result<(), String> {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let kind = usize::from(word.contains("3D"));
        match word {
            "LUT_1D_SIZE" | "LUT_3D_SIZE" => {
                let side = rest.trim().parse().ok().filter(|side| (2..=MOST_ENTRIES[kind]).contains(side));
                self.sides[kind] = side.ok_or(format!("{word} is from 2 to {}", MOST_ENTRIES[kind]))?;
            }
            "LUT_1D_INPUT_RANGE" | "LUT_3D_INPUT_RANGE" => self.domains[kind] = numbers::<2>(rest)?.map(|end| [end; 3]),
            "DOMAIN_MIN" | "DOMAIN_MAX" => {
                let (end, colour) = (usize::from(word == "DOMAIN_MAX"), numbers(rest)?);
                self.domains.iter_mut().for_each(|domain| domain[end] = colour);
            }
            // Resolve's LUT_IN_VIDEO_RANGE and its kin are about the levels of a video, which RGB does not have.
            _ if word.is_empty() || word.starts_with("LUT_") => {}
            _ => self.entries.push(numbers(line).map(|[red, green, blue]| [red, green, blue, 0.0])?),
        }
        Ok(())
    }

    pub fn step(&self, planes: Planes) -> Result<Step> {
        let shader = Shader::glsl("colour table", include_str!("../kernels/table.glsl"))?;
        let entries = Scratch::with_contents(bytemuck::cast_slice(&self.entries));
        let dispatch = Dispatch::new(&shader).over(planes.output).input(planes.colour).output(planes.output);
        let domains = self.domains.map(|domain| domain.map(|[red, green, blue]| [red, green, blue, 0.0]));
        Ok(dispatch.argument(&entries).value(domains).value(self.sides.map(|side| side as u32)).into())
    }
}

#[test]
fn a_mistake_is_named() {
    for (text, words) in [
        ("", "no colour table"),
        ("LUT_3D_SIZE 1000", "line 1: LUT_3D_SIZE is from 2 to 129"),
        ("LUT_1D_SIZE 2\n0 0 0", "it has 1 entries, and its size needs 2"),
        ("LUT_1D_SIZE 2\n0 0 0\n0,5 1 1", "line 3: expected 3 numbers"),
        ("LUT_1D_SIZE 2\n0 0 0\n1 1 nan", "line 3: expected 3 numbers"),
        ("LUT_1D_SIZE 2\nDOMAIN_MAX 1 0 1\n0 0 0\n1 1 1", "its domain"),
    ] {
        let error = Table::read(text).err().unwrap();
        assert!(error.contains(words), "{error}");
    }
}
