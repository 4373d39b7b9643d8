//! A module's variables. Only PTX has them here, each declared as `.global .align N .b8 name[SIZE];`.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Mutex;

use super::call::{Call, In, Out, Outcome};
use super::errors::{NOT_FOUND, OUT_OF_MEMORY};
use super::memory::place;
use crate::kernels::code::Code;
use crate::machine::lock;
use crate::memory::{Origin, Span};

/// The address and size, by module and name.
static VARIABLES: Mutex<BTreeMap<(u64, String), (u64, usize)>> = Mutex::new(BTreeMap::new());

pub(super) fn declare(call: &Call, module: u64, code: &Code) -> Outcome {
    let text = String::from_utf8_lossy(&code.0);
    let declaration = |line: &str| {
        let (name, size) = line.strip_prefix(".global .align ")?.split_once(" .b8 ")?.1.split_once('[')?;
        Some((name.to_owned(), size.strip_suffix("];")?.parse::<usize>().ok()?))
    };
    for (name, size) in text.lines().filter_map(declaration) {
        let address = place(call, Span::allocate(size).ok_or(OUT_OF_MEMORY)?, Origin::Virtual, 0);
        lock(&VARIABLES).insert((module, name), (address, size));
    }
    Ok(())
}

pub(super) fn forget(call: &Call, module: u64) {
    let mut variables = lock(&VARIABLES);
    variables
        .extract_if(.., |key, _| key.0 == module)
        .for_each(|(_, (address, _))| call.machine.memory.remove(address));
}

pub(crate) fn variable(module: u64, name: &str) -> Option<(u64, usize)> {
    lock(&VARIABLES).get(&(module, name.to_owned())).copied()
}

entry_points!(
    #[export(Context: cuModuleGetGlobal_v2, cuLibraryGetGlobal, hipModuleGetGlobal)]
    fn global(_call: &Call, address: Out<u64>, size: Out<usize>, module: u64, name: In<c_char>) -> Outcome {
        let found = variable(module, &name.text()?).ok_or(NOT_FOUND)?;
        address.set_if_wanted(found.0);
        size.set_if_wanted(found.1);
        Ok(())
    }
);
