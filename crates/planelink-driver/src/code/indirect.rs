//! Finds whether code deals in pointers to device functions.

use super::elf::{self, Elf, Section, Symbol};
use super::number;

const FUNCTION: u8 = 2;
const RELOCATIONS: u64 = 9;
const RELOCATIONS_WITH_ADDENDS: u64 = 4;

pub fn uses_function_pointers(code: &[u8]) -> bool {
    if !code.starts_with(elf::MAGIC) {
        return [&b".callprototype"[..], b".calltargets"]
            .iter()
            .any(|word| code.windows(word.len()).any(|at| at == *word));
    }
    let Ok(elf) = Elf::parse(code) else { return false };
    let symbols = elf.symbols().unwrap_or_default();
    elf.sections.iter().any(|section| relocates_a_function(section, &symbols) || lists_a_function(section, &symbols))
}

/// Separately compiled code has the loader put a function's address into data, or into its table of calls.
fn relocates_a_function(section: &Section<'_>, symbols: &[Symbol<'_>]) -> bool {
    let size = match section.kind {
        RELOCATIONS => 16,
        RELOCATIONS_WITH_ADDENDS => 24,
        _ => return false,
    };
    let is_data =
        [&b".nv.global"[..], b".nv.constant"].iter().any(|name| section.name.windows(name.len()).any(|at| at == *name));
    let mut targets = section.data.chunks_exact(size).filter_map(|entry| symbols.get(number(entry, 12, 4)? as usize));
    targets.any(|symbol| symbol.name == b"__UFT_OFFSET" || is_data && symbol.info & 0xf == FUNCTION)
}

/// In a whole program each kernel has copies of its functions, named `$KERNEL$FUNCTION`, and a table of their offsets.
fn lists_a_function(section: &Section<'_>, symbols: &[Symbol<'_>]) -> bool {
    let Some(kernel) = section.name.strip_prefix(b".nv.constant2.") else { return false };
    let prefix = [b"$", kernel, b"$"].concat();
    let mut own = symbols.iter().filter(|symbol| symbol.info & 0xf == FUNCTION && symbol.name.starts_with(&prefix));
    own.any(|symbol| section.data.as_chunks().0.contains(&symbol.value.to_le_bytes()))
}
