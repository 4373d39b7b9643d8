//! Describes an image that came from another program, whether or not [`Code`](super::Code) would accept it.

use std::collections::BTreeSet;

use super::{CodeKind, amd, cubin, elf, fatbin, indirect, ptx};

/// What kind of code an image holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survey {
    /// `None` for what this version does not know.
    pub kind: Option<CodeKind>,
    /// Without PTX, it runs only on the kinds of GPU that it has machine code for.
    pub has_ptx: bool,
    /// Those kinds, such as `sm_90` or `gfx1100`, where it names them plainly.
    pub machine_code: Vec<String>,
}

impl Survey {
    /// Reads the image's headers. What is damaged is left out.
    pub fn of(image: &[u8]) -> Self {
        let nvidia = |architecture| format!("sm_{architecture}");
        let (kind, has_ptx, mut machine_code): (_, _, Vec<String>) = if image.starts_with(fatbin::MAGIC) {
            let (ptx, machine): (Vec<_>, _) =
                fatbin::members(image).into_iter().flatten().partition(|one| one.is_ptx());
            (Some(CodeKind::Fatbin), !ptx.is_empty(), machine.iter().map(|one| nvidia(one.architecture())).collect())
        } else if elf::machine(image) == Some(object::elf::EM_CUDA) {
            (Some(CodeKind::Cubin), false, cubin::architecture(image).map(nvidia).into_iter().collect())
        } else if [elf::MAGIC, amd::BUNDLE, amd::COMPRESSED_BUNDLE].iter().any(|magic| image.starts_with(magic)) {
            (Some(CodeKind::AmdCodeObject), false, amd::targets(image))
        } else if image.windows(8).any(|word| word == b".version") {
            (Some(CodeKind::Ptx), true, Vec::new())
        } else {
            (None, false, Vec::new())
        };
        machine_code.sort_by_key(|name| (name.len(), name.clone()));
        machine_code.dedup();
        Self { kind, has_ptx, machine_code }
    }

    /// Every name in the image that may be a variable's. Only a driver can say which are.
    pub fn variables(image: &[u8]) -> BTreeSet<String> {
        let of_code = |code: &[u8]| match code.starts_with(elf::MAGIC) {
            true => elf::Elf::parse(code).iter().flat_map(elf::Elf::variables).map(String::from).collect(),
            false => ptx::variables(code),
        };
        let mut names: Vec<String> = Vec::new();
        for_each_member(image, &mut |code| names.extend::<Vec<_>>(of_code(code)));
        names.into_iter().filter(|name| !name.is_empty() && !name.contains(char::is_control)).collect()
    }

    /// Whether the image takes the address of a device function, or calls through one, as virtual functions do.
    pub fn uses_function_pointers(image: &[u8]) -> bool {
        let mut found = false;
        for_each_member(image, &mut |code| found = found || indirect::uses_function_pointers(code));
        found
    }
}

/// Visits each piece of PTX and each ELF object in an image.
fn for_each_member(image: &[u8], visit: &mut dyn FnMut(&[u8])) {
    if image.starts_with(fatbin::MAGIC) {
        fatbin::members(image).into_iter().flatten().filter_map(|member| member.unpack()).for_each(|code| visit(&code));
    } else if image.starts_with(amd::COMPRESSED_BUNDLE) {
        amd::unpacked(image).into_iter().for_each(|bundle| for_each_member(&bundle, visit));
    } else if image.starts_with(amd::BUNDLE) {
        let objects = amd::members(image).into_iter().flatten().filter(|(_, code)| code.starts_with(elf::MAGIC));
        objects.for_each(|(_, object)| visit(object));
    } else {
        visit(image);
    }
}
