//! Finds whether code deals in pointers to device functions.

use object::elf::STT_FUNC;

use super::elf::{self, Elf, Section, Symbol};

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
    let is_data =
        [&b".nv.global"[..], b".nv.constant"].iter().any(|name| section.name.windows(name.len()).any(|at| at == *name));
    let mut targets = section.relocated_symbols().into_iter().filter_map(|index| symbols.get(index as usize));
    targets.any(|symbol| symbol.name == b"__UFT_OFFSET" || is_data && symbol.kind == STT_FUNC)
}

/// In a whole program each kernel has copies of its functions, named `$KERNEL$FUNCTION`, and a table of their offsets.
fn lists_a_function(section: &Section<'_>, symbols: &[Symbol<'_>]) -> bool {
    let Some(kernel) = section.name.strip_prefix(b".nv.constant2.") else { return false };
    let prefix = [b"$", kernel, b"$"].concat();
    let mut copies = symbols.iter().filter(|symbol| symbol.kind == STT_FUNC && symbol.name.starts_with(&prefix));
    copies.any(|symbol| section.data.as_chunks().0.contains(&symbol.value.to_le_bytes()))
}
