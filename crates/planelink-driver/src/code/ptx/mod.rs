//! The kernels of PTX text, and the layout of their parameters.

mod demands;
mod tokens;

pub use self::demands::demands;
use self::tokens::{Tokens, integer, is_name};
use super::{Kernel, Listing, Parameter};

const FOREIGN: &str = "it is not PTX, a cubin, a fatbin or an AMD code object";
const TRUNCATED: &str = "the PTX is truncated or damaged; rebuild it";

/// The text without its terminators.
pub fn trim(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// The text of a container's member, which is padded after its terminator.
pub fn text(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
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
                kernels.push(Kernel { name, parameters: layout(&list), types: types(&list) });
                awaiting_body = true;
            }
            _ => {}
        }
    }
    if depth == 0 && !awaiting_body { Ok(Some(kernels)) } else { Err(TRUNCATED) }
}

fn types(list: &[&[u8]]) -> Vec<Option<&'static str>> {
    const NUMBERS: [&str; 11] = ["u8", "s8", "u16", "s16", "f16", "u32", "s32", "f32", "u64", "s64", "f64"];
    let named = |token: &&[u8]| NUMBERS.into_iter().find(|name| token.strip_prefix(b".") == Some(name.as_bytes()));
    let declarations = list.split(|&token| token == b",");
    declarations.map(|words| words.iter().find_map(named).filter(|_| !words.contains(&&b"["[..]))).collect()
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

/// Every name that may be a variable's in global or constant memory.
pub fn variables(text: &[u8]) -> Vec<String> {
    let (mut names, mut tokens) = (Vec::new(), Tokens(text));
    let (mut previous, mut in_parameters) = (&b";"[..], false);
    while let Some(token) = tokens.next() {
        in_parameters = token == b".param" || in_parameters && !matches!(token, b")" | b";");
        // In an instruction, the space follows a name such as `ld` or one of its modifiers.
        let starts = matches!(previous, b";" | b"{" | b"}" | b".visible" | b".extern" | b".weak" | b".common")
            || previous[0].is_ascii_digit()
            || previous.starts_with(b"sm_");
        if starts && !in_parameters && matches!(token, b".global" | b".const") {
            let declared = tokens.by_ref().take_while(|token| !matches!(*token, b";" | b"="));
            names
                .extend(declared.filter(|token| is_name(token)).map(|name| String::from_utf8_lossy(name).into_owned()));
            previous = b";";
        } else {
            previous = token;
        }
    }
    names
}
