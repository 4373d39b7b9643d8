//! What an effect says of itself.

use std::fmt;

use planelink::{Result, Value};

use crate::{Setting, invalid};

/// What an effect takes, and what it gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// One sentence on what it does, or nothing.
    pub about: String,
    /// The planes that it needs besides the colour.
    pub inputs: Vec<Input>,
    /// The values that it declares.
    pub values: Vec<Parameter>,
    /// It does not declare its values, and so takes any.
    pub takes_any_value: bool,
    /// The size of its output.
    pub sizing: Sizing,
    /// It writes every texel of its output. Otherwise a [`Runner`](crate::Runner) clears that first.
    pub writes_all: bool,
}

/// A plane of a renderer's besides the colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// Greater where a surface is nearer.
    Depth,
    /// From a pixel to where it was, as a share of the picture's size.
    Motion,
    /// One texel, by which the colour is multiplied on its way to the display.
    Exposure,
}

/// How the size of an effect's output follows from that of its input.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Sizing {
    /// It is the same.
    Same,
    /// It is whatever is asked for.
    Any {
        /// The scale that suits it when no size is asked for.
        usual: f64,
    },
    /// The effect decides it, as a network does.
    Fixed {
        /// About how many times as large it is.
        scale: f64,
    },
    /// The effect does not say. It scales only where nothing else in its chain can.
    Unstated,
}

/// A value that an effect declares.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// What it is unless it is set, which also gives its type.
    pub default: Value,
    /// The least and the most that each of its numbers can be.
    pub range: Option<[f64; 2]>,
    /// The word for each of its numbers from 0 on, if it is a choice.
    pub words: Vec<String>,
    /// A few words on what it does, or nothing.
    pub about: String,
}

impl Description {
    /// An effect that needs only colour, has no values, and writes all of its output.
    pub(crate) fn new(about: &str, sizing: Sizing) -> Self {
        let (inputs, values) = (Vec::new(), Vec::new());
        Self { about: about.to_owned(), inputs, values, takes_any_value: false, sizing, writes_all: true }
    }

    /// The value of this name, if it declares one.
    pub fn value(&self, name: &str) -> Option<&Parameter> {
        self.values.iter().find(|parameter| parameter.name == name)
    }
}

impl Input {
    /// In the order in which a kernel takes them, unless it says otherwise.
    pub(crate) const ALL: [Self; 3] = [Self::Depth, Self::Motion, Self::Exposure];

    /// The name of its plane.
    pub fn name(self) -> &'static str {
        match self {
            Self::Depth => "depth",
            Self::Motion => "motion",
            Self::Exposure => "exposure",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|input| input.name() == name)
    }
}

impl Parameter {
    pub(crate) fn new(name: &str, default: impl Into<Value>, range: Option<[f64; 2]>, about: &str) -> Self {
        Self { name: name.to_owned(), default: default.into(), range, words: Vec::new(), about: about.to_owned() }
    }

    /// The value that a setting gives it.
    pub(crate) fn take(&self, setting: &Setting) -> Result<Value> {
        if self.words.is_empty() {
            return setting.numbers().and_then(|value| self.check(&value));
        }
        let is_given = |word: &String| setting.word.as_ref().is_some_and(|given| given.eq_ignore_ascii_case(word));
        let place = self.words.iter().position(is_given);
        let place = place.ok_or_else(|| invalid(format!("{} is one of {}", self.name, self.words.join(", "))))?;
        Ok(Value::from(place as f32).converted(self.default.scalar()))
    }

    /// `value` as this parameter's type, if it has as many numbers and they are within the range.
    pub(crate) fn check(&self, value: &Value) -> Result<Value> {
        let (name, count) = (&self.name, self.default.count());
        if value.count() != count {
            let numbers = if count == 1 { "one number".to_owned() } else { format!("{count} numbers") };
            return Err(invalid(format!("{name} takes {numbers}, not {}", value.count())));
        }
        // A limit such as 0.1 must take the float that the same text gives.
        let is_outside =
            |number: &f64, [least, most]: [f64; 2]| !(least as f32..=most as f32).contains(&(*number as f32));
        if let Some((number, [least, most])) =
            self.range.and_then(|range| Some((value.numbers().find(|number| is_outside(number, range))?, range)))
        {
            return Err(invalid(format!("{name} goes from {least} to {most}, not to {}", number as f32)));
        }
        let converted = value.converted(self.default.scalar());
        if converted.converted(value.scalar()).numbers().ne(value.numbers()) && self.is_whole() {
            return Err(invalid(format!("{name} takes whole numbers")));
        }
        Value::from_bytes(self.default.scalar(), self.default.shape(), converted.bytes())
    }

    fn is_whole(&self) -> bool {
        !matches!(self.default.scalar(), planelink::Scalar::F32 | planelink::Scalar::F64)
    }
}

impl fmt::Display for Parameter {
    /// As a kernel's source declares it.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = Vec::from_iter(self.default.numbers().map(|number| (number as f32).to_string()));
        write!(
            out,
            "{} = {}",
            self.name,
            if self.words.is_empty() { numbers.join(",") } else { self.words.join(" or ") }
        )?;
        self.range.map_or(Ok(()), |[least, most]| write!(out, " from {} to {}", least as f32, most as f32))?;
        if self.about.is_empty() { Ok(()) } else { write!(out, ": {}", self.about) }
    }
}

impl fmt::Display for Sizing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Same => out.write_str("the input's"),
            Self::Any { usual: 1.0 } => out.write_str("any"),
            Self::Any { usual } => write!(out, "any, and usually {usual} times the input's"),
            Self::Fixed { scale } => write!(out, "{scale} times the input's"),
            Self::Unstated => out.write_str("not stated"),
        }
    }
}
