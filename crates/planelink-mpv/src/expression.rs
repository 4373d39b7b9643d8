//! The expressions of `WIDTH`, `HEIGHT` and `WHEN`, in reverse Polish notation.

use anyhow::{Context, Result, ensure};

use crate::{blocks::Directive, limits};

#[derive(Debug)]
enum Word {
    Number(f32),
    Side(String, usize),
    Name(String),
    Not,
    Binary(fn(f32, f32) -> f32),
}

#[derive(Debug)]
pub struct Expression {
    pub line: usize,
    pub text: String,
    words: Vec<Word>,
}

/// What an expression can ask for.
pub trait Known {
    fn size(&self, texture: &str) -> Option<[f32; 2]>;
    fn number(&self, name: &str) -> Option<f32>;
}

fn word(text: &str) -> Result<Word> {
    Ok(match (text, text.rsplit_once('.')) {
        ("+", _) => Word::Binary(|a, b| a + b),
        ("-", _) => Word::Binary(|a, b| a - b),
        ("*", _) => Word::Binary(|a, b| a * b),
        ("/", _) => Word::Binary(|a, b| a / b),
        ("%", _) => Word::Binary(|a, b| a % b),
        (">", _) => Word::Binary(|a, b| f32::from(a > b)),
        ("<", _) => Word::Binary(|a, b| f32::from(a < b)),
        // mpv reads only an operator's first sign, and files have come to say ==.
        ("=" | "==", _) => Word::Binary(|a, b| f32::from((a - b).abs() <= 1e-6 * a.abs().max(b.abs()))),
        ("!", _) => Word::Not,
        (_, Some((name, "w" | "width"))) => Word::Side(name.to_owned(), 0),
        (_, Some((name, "h" | "height"))) => Word::Side(name.to_owned(), 1),
        _ if text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') => Word::Name(text.to_owned()),
        _ => Word::Number(text.parse().ok().with_context(|| format!("{text:?} is no number, name or operator"))?),
    })
}

impl Expression {
    pub fn read(&Directive { line, rest, .. }: &Directive<'_>) -> Result<Self> {
        let words = rest.split_whitespace().take(limits::WORDS + 1).map(word).collect::<Result<Vec<_>>>()?;
        ensure!(words.len() <= limits::WORDS, "an expression has at most {} words", limits::WORDS);
        let depth = words.iter().try_fold(0usize, |depth, word| match word {
            Word::Not => depth.checked_sub(1).map(|rest| rest + 1),
            Word::Binary(_) => depth.checked_sub(2).map(|rest| rest + 1),
            _ => Some(depth + 1),
        });
        ensure!(
            depth == Some(1),
            "{rest:?} does not give one number; operators follow their operands, as in MAIN.w 2 *"
        );
        Ok(Self { line, text: rest.to_owned(), words })
    }

    /// The parameters and choices that it names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter_map(|word| if let Word::Name(name) = word { Some(&**name) } else { None })
    }

    /// The error says what is not known.
    pub fn evaluate(&self, known: &impl Known) -> Result<f32> {
        let mut stack = Vec::new();
        for word in &self.words {
            let mut pop = || stack.pop().unwrap_or(0.0);
            let number = match word {
                Word::Number(number) => *number,
                Word::Side(name, axis) => {
                    known.size(name).with_context(|| format!("there is no texture {name}"))?[*axis]
                }
                Word::Name(name) => known.number(name).with_context(|| format!("there is no parameter {name}"))?,
                Word::Not => f32::from(pop() == 0.0),
                Word::Binary(combine) => {
                    let second = pop();
                    combine(pop(), second)
                }
            };
            stack.push(number);
        }
        Ok(stack[0])
    }
}
