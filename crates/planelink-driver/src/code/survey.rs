//! Describes an image that came from another program, whether or not [`Code`](super::Code) would accept it.

use std::collections::BTreeSet;

use super::{CodeKind, amd, cubin, elf, fatbin, number, ptx};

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
        } else if image.starts_with(elf::MAGIC) && number(image, 18, 2) == Some(cubin::MACHINE) {
            (Some(CodeKind::Cubin), false, cubin::architecture(image).map(nvidia).into_iter().collect())
        } else if [elf::MAGIC, amd::BUNDLE, amd::COMPRESSED_BUNDLE].iter().any(|magic| image.starts_with(magic)) {
            let target = |(name, _)| Some(format!("gfx{:.40}", str::from_utf8(name).ok()?.split_once("gfx")?.1));
            let members = amd::members(image).into_iter().flatten().filter(|_| image.starts_with(amd::BUNDLE));
            let targets = members.filter_map(target).map(|name| name.escape_debug().collect());
            (Some(CodeKind::AmdCodeObject), false, targets.collect())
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
        let of_elf = |code: &[u8]| -> Vec<String> {
            elf::Elf::parse(code).iter().flat_map(elf::Elf::variables).map(String::from).collect()
        };
        let of_code = |code: &[u8]| match code {
            _ if code.starts_with(elf::MAGIC) => of_elf(code),
            _ if code.starts_with(amd::BUNDLE) => {
                amd::members(code).into_iter().flatten().flat_map(|(_, object)| of_elf(object)).collect()
            }
            _ => ptx::variables(code),
        };
        let names = if image.starts_with(fatbin::MAGIC) {
            let members = fatbin::members(image).into_iter().flatten().filter_map(|member| member.unpack());
            members.flat_map(|code| of_code(&code)).collect()
        } else if image.starts_with(amd::COMPRESSED_BUNDLE) {
            amd::unpacked(image).map_or(Vec::new(), |bundle| of_code(&bundle))
        } else {
            of_code(image)
        };
        names.into_iter().filter(|name| !name.is_empty() && !name.contains(char::is_control)).collect()
    }
}
