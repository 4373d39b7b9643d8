//! The route that a frame would take, and why.

use std::{
    ffi::{CString, c_char},
    ptr,
};

use planelink::Choice;

use crate::{
    boundary::{c_text, create, destroy},
    calls::with_frame,
    error::{planelink_result, to_c},
    kernels::planelink_work,
    link::planelink_link,
    names::{MEMORIES, ROUTES, planelink_memory, planelink_route},
    plane::planelink_binding,
};

/// The route that a frame takes, and why no faster one will do. Its texts live as long as it does.
pub struct planelink_choice {
    choice: Choice,
    text: CString,
    reasons: Vec<(planelink_route, CString)>,
}

/// The route that `planelink_link_submit` would take with these bindings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_explain(
    link: Option<&planelink_link>,
    work: Option<&planelink_work>,
    bindings: *const planelink_binding,
    binding_count: usize,
    choice: *mut *mut planelink_choice,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(choice, "choice", || {
            let choice =
                with_frame(link, work, bindings, binding_count, |link, work, bound| link.explain(work, bound))?;
            let reasons = choice.passed_over.iter().map(|(route, why)| (ROUTES.code(*route), to_c(why))).collect();
            Ok(planelink_choice { text: to_c(&choice), reasons, choice })
        })
    }
}

/// The whole choice in a few lines, for a person. Null for null.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_choice_text(choice: Option<&planelink_choice>) -> *const c_char {
    choice.map_or(ptr::null(), |choice| choice.text.as_ptr())
}

/// The route taken. 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_choice_route(choice: Option<&planelink_choice>) -> planelink_route {
    choice.map_or(0, |choice| ROUTES.code(choice.choice.route))
}

/// The memory of the plane with this name, or 0 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_choice_memory(
    choice: Option<&planelink_choice>,
    name: *const c_char,
) -> planelink_memory {
    // SAFETY: the contract.
    let Some((choice, name)) = choice.zip(unsafe { c_text(name, "name") }.ok()) else { return 0 };
    let plane = choice.choice.planes.iter().find(|(known, _)| known.as_bytes() == name.to_bytes());
    plane.map_or(0, |(_, memory)| MEMORIES.code(*memory))
}

/// The reason against a faster route, or null if that route was not passed over.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_choice_passed_over(
    choice: Option<&planelink_choice>,
    route: planelink_route,
) -> *const c_char {
    let reason = choice.and_then(|choice| choice.reasons.iter().find(|(known, _)| *known == route));
    reason.map_or(ptr::null(), |(_, reason)| reason.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_choice_destroy(choice: Option<Box<planelink_choice>>) {
    destroy(choice);
}
