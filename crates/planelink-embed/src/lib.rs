//! Embeds a dependency's shared library in a program: the guest in the command, and the hook in the recorder.
//!
//! This crate is an internal part of `planelink-cli` and `planelink-capture`, and makes no promise of stability.
//!
//! `cargo install` keeps only executables, and stable Cargo cannot depend on a shared library. It does build one beside
//! the rlib of a dependency that has both crate types, and the compiler's arguments say where that rlib is. Naming
//! a dependency to this macro does not link it.

use std::path::PathBuf;

use proc_macro::TokenStream;

/// The bytes of the `.so` of the dependency with this name. Where Cargo only checks, there are none.
#[proc_macro]
pub fn shared_library(name: TokenStream) -> TokenStream {
    let start = format!("{name}=");
    let rlib = std::env::args_os().find_map(|argument| Some(PathBuf::from(argument.to_str()?.strip_prefix(&start)?)));
    let code = match rlib {
        Some(path) if path.extension().is_some_and(|ending| ending == "rlib") => {
            format!("include_bytes!({:?})", std::path::absolute(path.with_extension("so")).unwrap_or_default())
        }
        // An editor runs macros outside the compiler.
        _ => "&[]".to_owned(),
    };
    code.parse().expect("it is an expression")
}
