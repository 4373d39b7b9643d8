//! Cuts a file into blocks: some lines that start with `//!`, and all that follows up to the next such line.

use anyhow::{Context, Result, ensure};

use crate::limits;

pub struct Directive<'a> {
    pub line: usize,
    pub word: &'a str,
    pub rest: &'a str,
}

pub struct Block<'a> {
    pub directives: Vec<Directive<'a>>,
    pub body: Vec<&'a str>,
}

impl Block<'_> {
    pub fn line(&self) -> usize {
        self.directives[0].line
    }

    /// Shows `take` each directive. It says whether it knows that one.
    pub fn read(&self, mut take: impl FnMut(&Directive<'_>) -> Result<bool>) -> Result<()> {
        self.directives.iter().try_for_each(|directive| {
            let Directive { line, word, .. } = directive;
            let is_known = take(directive).with_context(|| format!("line {line}: {word}"))?;
            ensure!(is_known, "line {line}: {word:?} is no directive of this kind of block");
            Ok(())
        })
    }

    /// Its body as hexadecimal bytes.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let digits = String::from_iter(self.lines().flat_map(str::split_whitespace));
        hex::decode(digits).ok().context("its data is not pairs of hexadecimal digits")
    }

    /// The lines of a body that is not GLSL, without comments and blanks.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.body.iter().filter_map(|line| line.split("//").next()).map(str::trim).filter(|line| !line.is_empty())
    }
}

impl Directive<'_> {
    /// The rest as a name that can stand in GLSL.
    pub fn name(&self) -> Result<String> {
        identifier(self.rest)
    }

    pub fn numbers<T: std::str::FromStr>(&self, counts: &[usize]) -> Result<Vec<T>> {
        let numbers: Option<Vec<T>> = self.rest.split_whitespace().map(|word| word.parse().ok()).collect();
        let counts_in_words = || Vec::from_iter(counts.iter().map(ToString::to_string)).join(" or ");
        let numbers = numbers.filter(|numbers| counts.contains(&numbers.len()));
        numbers.with_context(|| format!("expected {} numbers, and not {:?}", counts_in_words(), self.rest))
    }
}

pub fn identifier(text: &str) -> Result<String> {
    let is_name =
        (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(is_name, "a name has 1 to 64 letters, digits and underscores, unlike {text:.80?}");
    Ok(text.to_owned())
}

/// What stands before the first directive is a comment.
pub fn blocks(text: &str) -> Result<Vec<Block<'_>>> {
    let mut blocks: Vec<Block<'_>> = Vec::new();
    for (line, text) in (1..).zip(text.lines()) {
        let Some(directive) = text.trim().strip_prefix("//!") else {
            blocks.last_mut().into_iter().for_each(|block| block.body.push(text));
            continue;
        };
        if blocks.last().is_none_or(|block| !block.body.is_empty()) {
            ensure!(blocks.len() < limits::BLOCKS, "line {line}: a file has at most {} blocks", limits::BLOCKS);
            blocks.push(Block { directives: Vec::new(), body: Vec::new() });
        }
        let (word, rest) = directive.split_once(char::is_whitespace).unwrap_or((directive, ""));
        let (last, most) = (blocks.len() - 1, limits::DIRECTIVES);
        ensure!(blocks[last].directives.len() < most, "line {line}: a block has at most {most} directives");
        blocks[last].directives.push(Directive { line, word, rest: rest.trim() });
    }
    Ok(blocks)
}
