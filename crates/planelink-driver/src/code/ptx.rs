//! The kernels of PTX text, and the layout of their parameters.

use super::{Kernel, Listing, Parameter};

const FOREIGN: &str = "it is not PTX, a cubin, a fatbin or an AMD code object";
const TRUNCATED: &str = "the PTX is truncated or damaged; rebuild it";

/// The text without its terminators.
pub fn trim(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

pub fn kernels(bytes: &[u8]) -> Listing {
    let text = trim(bytes);
    let mut tokens = Tokens(text);
    // `.version` must come first, and `.target` straight after its number.
    if tokens.next() != Some(b".version") {
        return Err(FOREIGN);
    }
    if text.contains(&0) || !tokens.by_ref().take(3).any(|token| token == b".target") {
        return Err(TRUNCATED);
    }
    let (mut kernels, mut depth, mut awaiting_body) = (Vec::new(), 0u32, false);
    while let Some(token) = tokens.next() {
        match token {
            b"{" => (depth, awaiting_body) = (depth + 1, false),
            b"}" => depth = depth.checked_sub(1).ok_or(TRUNCATED)?,
            // It was only a declaration.
            b";" if awaiting_body => {
                kernels.pop();
                awaiting_body = false;
            }
            b".pragma" => drop(tokens.by_ref().find(|&token| token == b";")),
            b".entry" if depth == 0 => {
                let name = String::from_utf8_lossy(tokens.next().ok_or(TRUNCATED)?).into_owned();
                let list: Vec<_> = match tokens.clone().next() {
                    Some(b"(") => tokens.by_ref().skip(1).take_while(|&token| token != b")").collect(),
                    _ => Vec::new(),
                };
                kernels.push(Kernel { name, parameters: layout(&list) });
                awaiting_body = true;
            }
            _ => {}
        }
    }
    if depth == 0 && !awaiting_body { Ok(Some(kernels)) } else { Err(TRUNCATED) }
}

fn layout(list: &[&[u8]]) -> Option<Vec<Parameter>> {
    let mut end = 0u32;
    let declarations = list.split(|&token| token == b",").filter(|declaration| !declaration.is_empty());
    let parameters = declarations.map(|declaration| {
        let (size, alignment) = measure(declaration)?;
        let offset = end.checked_next_multiple_of(alignment)?;
        end = offset.checked_add(size)?;
        Some(Parameter { offset, size })
    });
    parameters.collect()
}

/// The size and alignment of a declaration such as `.param .align 8 .b8 name[56]`.
fn measure(declaration: &[&[u8]]) -> Option<(u32, u32)> {
    let (mut element, mut count, mut alignment, mut pointer) = (None, 1u32, 1, false);
    let mut tokens = declaration.iter().copied();
    while let Some(token) = tokens.next() {
        match token {
            b".ptr" => pointer = true,
            // After `.ptr` it is the alignment of what is pointed to.
            b".align" if !pointer => alignment = integer(tokens.next()?)?,
            b"[" => count = count.checked_mul(integer(tokens.next()?)?)?,
            b".b8" | b".u8" | b".s8" => element = Some(1),
            b".b16" | b".u16" | b".s16" | b".f16" | b".bf16" => element = Some(2),
            b".b32" | b".u32" | b".s32" | b".f32" | b".f16x2" => element = Some(4),
            b".b64" | b".u64" | b".s64" | b".f64" => element = Some(8),
            b".b128" => element = Some(16),
            b".v2" | b".v4" => return None,
            _ => {}
        }
    }
    Some((count.checked_mul(element?)?, alignment.max(element?)))
}

fn integer(token: &[u8]) -> Option<u32> {
    let text = std::str::from_utf8(token).ok()?;
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Words, directives and single marks, without comments and strings.
#[derive(Clone)]
struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    fn skip_past(&mut self, from: usize, end: &[u8]) {
        let found = self.0[from..].windows(end.len()).position(|window| window == end);
        self.0 = found.map_or(&[], |at| &self.0[from + at + end.len()..]);
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
        loop {
            self.0 = self.0.trim_ascii_start();
            match self.0 {
                [] => return None,
                [b'/', b'/', ..] => self.skip_past(2, b"\n"),
                [b'/', b'*', ..] => self.skip_past(2, b"*/"),
                [b'"', ..] => self.skip_past(1, b"\""),
                [first, rest @ ..] if *first == b'.' || in_word(first) => {
                    return self.0.split_off(..1 + rest.iter().take_while(|byte| in_word(byte)).count());
                }
                _ => return self.0.split_off(..1),
            }
        }
    }
}
