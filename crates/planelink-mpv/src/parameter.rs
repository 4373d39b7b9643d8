//! A `PARAM` block.

use anyhow::{Context, Result, bail, ensure};

use crate::blocks::{Block, identifier};

/// The type of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// `float`
    Float,
    /// `int`
    Int,
    /// `uint`
    Unsigned,
}

/// A number that a user can set.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in GLSL.
    pub name: String,
    /// What it does, or nothing.
    pub about: String,
    /// Its type.
    pub number: Number,
    /// What it is unless it is set.
    pub default: f64,
    /// The least and the most that it can be.
    pub range: [f64; 2],
    /// The name of each of its numbers from 0 on, if it is a choice.
    pub words: Vec<String>,
    /// It is written into the source, so it cannot change from frame to frame.
    pub(crate) is_constant: bool,
}

impl Number {
    pub(crate) fn glsl(self) -> &'static str {
        ["float", "int", "uint"][self as usize]
    }

    fn read(self, text: &str) -> Result<f64> {
        let number = match self {
            Self::Float => text.parse().ok().filter(|number: &f64| (*number as f32).is_finite()),
            Self::Int => text.parse::<i32>().ok().map(f64::from),
            Self::Unsigned => text.parse::<u32>().ok().map(f64::from),
        };
        number.with_context(|| format!("{text:.80?} is no {}", self.glsl()))
    }
}

impl Parameter {
    pub(crate) fn read(block: &Block<'_>) -> Result<Self> {
        let (mut name, mut about, mut kind, mut limits) = (String::new(), String::new(), None, [None, None]);
        block.read(|directive| {
            match directive.word {
                "PARAM" => name = directive.name()?,
                "DESC" => about = directive.rest.to_owned(),
                "MINIMUM" => limits[0] = Some(directive.rest.to_owned()),
                "MAXIMUM" => limits[1] = Some(directive.rest.to_owned()),
                "TYPE" => kind = Some(read_type(directive.rest)?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let whole = || {
            let (number, is_constant, is_choice) = kind.context("it has no TYPE")?;
            let first = block.lines().next().context("its default must follow its directives")?;
            // A DEFINE is meant to be whole, but files give fractions too.
            let has_fraction = block.directives.iter().any(|line| line.word == "TYPE" && line.rest == "DEFINE")
                && limits.iter().flatten().map(|limit| &**limit).chain([first]).any(|text| text.contains('.'));
            let number = if has_fraction { Number::Float } else { number };
            let (name, range) = (name.clone(), [f64::NEG_INFINITY, f64::INFINITY]);
            let mut parameter = Self { name, about, number, default: 0.0, range, words: Vec::new(), is_constant };
            if is_choice {
                parameter.words = block.lines().take(1024).map(identifier).collect::<Result<_>>()?;
                parameter.range = [0.0, parameter.words.len() as f64 - 1.0];
                return Ok(parameter);
            }
            parameter.default = number.read(first)?;
            for (end, given) in parameter.range.iter_mut().zip(limits) {
                *end = given.map_or(Ok(*end), |given| number.read(&given))?;
            }
            let [least, most] = parameter.range;
            ensure!((least..=most).contains(&parameter.default), "its default is not from {least} to {most}");
            Ok(parameter)
        };
        whole().with_context(|| format!("line {}: parameter {name}", block.line()))
    }

    /// A number as GLSL writes one of its type.
    pub(crate) fn literal(&self, number: f64) -> String {
        match self.number {
            Number::Float => format!("({:?})", (number as f32).clamp(f32::MIN, f32::MAX)),
            Number::Int if number < 0.0 => format!("({})", number as i32),
            Number::Int => format!("{}", number as i32),
            Number::Unsigned => format!("{}u", number as u32),
        }
    }
}

/// Also whether it is constant, and whether it is a choice.
fn read_type(text: &str) -> Result<(Number, bool, bool)> {
    let words = Vec::from_iter(text.split_whitespace());
    let rest = words.strip_prefix(&["ENUM"]);
    let number = match rest.unwrap_or(&words) {
        ["DEFINE"] | ["int"] | ["DYNAMIC" | "CONSTANT", "int"] => Number::Int,
        ["float"] | ["DYNAMIC" | "CONSTANT", "float"] if rest.is_none() => Number::Float,
        ["uint"] | ["DYNAMIC" | "CONSTANT", "uint"] if rest.is_none() => Number::Unsigned,
        _ => bail!("expected float, int, uint or DEFINE, perhaps after DYNAMIC or CONSTANT, or ENUM int"),
    };
    Ok((number, words.contains(&"DEFINE") || words.contains(&"CONSTANT"), rest.is_some()))
}
