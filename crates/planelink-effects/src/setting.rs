//! A value as a user gives it.

use std::{fmt, str::FromStr};

use planelink::{Scalar, Value};

/// A value of 32-bit floats. As text it is `gain=1.5` or `tint=1,0.9,0.8`, or for a choice `order=bgr`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// Its name.
    pub name: String,
    /// One number, or a vector of them.
    pub value: Value,
    /// The word that was given in place of numbers. Checking it against a chain gives it its value.
    pub word: Option<String>,
}

impl Setting {
    pub(crate) fn numbers(&self) -> planelink::Result<Value> {
        self.word.as_ref().map_or(Ok(self.value), |word| {
            Err(crate::invalid(format!("{} takes numbers, and not {word:?}", self.name)))
        })
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("expected NAME=VALUE, such as gain=1.5 or tint=1,0.9,0.8")?;
        let list = list.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
        if !list.is_empty() && list.chars().all(|letter| letter.is_ascii_alphabetic()) && list.parse::<f32>().is_err() {
            return Ok(Self { name: name.trim().to_owned(), value: 0f32.into(), word: Some(list.to_owned()) });
        }
        let numbers = list.split(',').map(|number| {
            let number = number.trim();
            let parsed = number.parse().ok().filter(|number: &f32| number.is_finite());
            parsed.ok_or_else(|| format!("{number:?} is not a number that a 32-bit float holds"))
        });
        let numbers: Vec<f32> = numbers.collect::<Result<_, _>>()?;
        let shape = if numbers.len() == 1 { &[][..] } else { &[numbers.len()] };
        let value = Value::from_bytes(
            Scalar::F32,
            shape,
            &Vec::from_iter(numbers.iter().flat_map(|number| number.to_ne_bytes())),
        );
        Ok(Self { name: name.trim().to_owned(), value: value.map_err(|error| error.to_string())?, word: None })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = Vec::from_iter(self.value.numbers().map(|number| (number as f32).to_string()));
        write!(out, "{}={}", self.name, self.word.clone().unwrap_or(numbers.join(",")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_people_type_it() {
        let tint = Setting { name: "tint".into(), value: [1.0f32, -0.5, 0.02].into(), word: None };
        for text in ["tint=1,-.5,2e-2", " tint = 1.0, -0.5, 0.02 ", "tint=[1, -0.5, +0.02]", "tint=(1,-0.5,0.02)"] {
            assert_eq!(text.parse(), Ok(tint.clone()), "{text}");
        }
        assert_eq!(" order = BGR".parse::<Setting>().unwrap().to_string(), "order=BGR");
        assert_eq!(tint.to_string(), "tint=1,-0.5,0.02");
        assert_eq!("gain=2".parse::<Setting>().unwrap().value, 2f32.into());
        for text in
            ["gain", "gain=", "gain=1 high", "gain=nan", "gain=1e99", "gain=1,,2", &format!("a=1{}", ",1".repeat(16))]
        {
            assert!(text.parse::<Setting>().is_err(), "{text}");
        }
    }
}
