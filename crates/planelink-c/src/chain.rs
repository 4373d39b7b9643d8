//! Chains of effects, and the runner that makes work of one.

use std::{ffi::c_char, sync::Mutex};

use planelink::Plane;
use planelink_effects::{Chain, Planes, Runner, Setting};

use crate::{
    boundary::{create, destroy, give, prefixed, read, required, text},
    calls::planelink_frame_id,
    error::{Failure, Outcome, call, planelink_result},
    kernels::planelink_work,
    link::{enter, planelink_link},
    plane::{planelink_binding, planelink_plane, with_bindings},
};

/// Effects that run in order. Their files have been read, and none of their code has run.
pub struct planelink_chain(Chain);

/// A chain as work on one link.
pub struct planelink_runner(Mutex<State>);

struct State {
    runner: Runner,
    last: Option<planelink_effects::Frame>,
}

/// The planes that a program offers to a chain.
#[repr(C)]
pub struct planelink_chain_planes {
    pub struct_size: usize,
    pub colour: planelink_plane,
    pub output: planelink_plane,
    /// Both or neither.
    pub depth: planelink_plane,
    pub motion: planelink_plane,
    /// One texel, or 0 for none.
    pub exposure: planelink_plane,
}
prefixed!(planelink_chain_planes);

fn state(runner: Option<&planelink_runner>) -> Outcome<std::sync::MutexGuard<'_, State>> {
    required(runner, "runner")?.0.lock().map_err(|_| Failure::invalid("an earlier call on the runner failed"))
}

/// Opens effects with `;` between them, such as `upscale; sharpen`, `crt.cu` or `sr.onnx; publish:NAME`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_chain_open(
    effects: *const c_char,
    chain: *mut *mut planelink_chain,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { create(chain, "chain", || Ok(planelink_chain(text(effects, "effects")?.parse()?))) }
}

/// Writes to `size` the width and the height that the chain gives an input of this size, unless another is asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_chain_usual_size(
    chain: Option<&planelink_chain>,
    width: u32,
    height: u32,
    size: *mut u32,
) -> planelink_result {
    // SAFETY: the contract, by which `size` has room for two.
    unsafe { give(size.cast::<[u32; 2]>(), "size", || Ok(required(chain, "chain")?.0.usual_size([width, height])?)) }
}

/// Sets a value on the link as a user writes it, such as `sharpen.strength=0.8`. It is an error if no effect of the
/// chain takes it, or if it is out of range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_set_chain_value(
    link: Option<&planelink_link>,
    chain: Option<&planelink_chain>,
    setting: *const c_char,
) -> planelink_result {
    call(|| {
        // SAFETY: the contract.
        let setting: Setting = unsafe { text(setting, "setting") }?.parse().map_err(Failure::invalid)?;
        Ok(required(chain, "chain")?.0.set_values(&mut *enter(link)?, &[setting])?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_chain_destroy(chain: Option<Box<planelink_chain>>) {
    destroy(chain);
}

/// Makes a chain's work, for the sizes that the planes have now. Its kernels and models must be from someone whom you
/// would let run a program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_runner(
    link: Option<&planelink_link>,
    chain: Option<&planelink_chain>,
    planes: *const planelink_chain_planes,
    runner: *mut *mut planelink_runner,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(runner, "runner", || {
            let (given, plane) = (read(planes)?, Plane::from_raw);
            let mut planes = Planes::new(plane(given.colour), plane(given.output));
            if (given.depth, given.motion) != (0, 0) {
                planes = planes.depth_and_motion(plane(given.depth), plane(given.motion));
            }
            if given.exposure != 0 {
                planes = planes.exposure(plane(given.exposure));
            }
            let runner = Runner::new(&mut *enter(link)?, &required(chain, "chain")?.0, planes)?;
            Ok(planelink_runner(Mutex::new(State { runner, last: None })))
        })
    }
}

/// Follows the planes after they have been resized. Take the runner's work anew after this.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_runner_fit(
    runner: Option<&planelink_runner>,
    link: Option<&planelink_link>,
) -> planelink_result {
    call(|| {
        let link = &mut *enter(link)?;
        Ok(state(runner)?.runner.fit(link)?)
    })
}

/// A new handle to the runner's one work, for any of the link's calls. It is an error if the chain makes several, as it
/// does when it has several effects and one of them is not inline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_runner_work(
    runner: Option<&planelink_runner>,
    work: *mut *mut planelink_work,
) -> planelink_result {
    let only = || match state(runner)?.runner.works() {
        [work] => Ok(planelink_work(work.clone())),
        works => Err(Failure::invalid(format!("the chain makes {} works; use planelink_runner_submit", works.len()))),
    };
    // SAFETY: the contract.
    unsafe { create(work, "work", only) }
}

/// Sends a picture through each of the runner's works, as `planelink_link_submit` does. `frame` is that of the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_runner_submit(
    runner: Option<&planelink_runner>,
    link: Option<&planelink_link>,
    bindings: *const planelink_binding,
    binding_count: usize,
    frame: *mut planelink_frame_id,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(frame, "frame", || {
            let (mut link, mut state) = (enter(link)?, state(runner)?);
            let submitted = with_bindings(bindings, binding_count, |bound| state.runner.submit(&mut link, bound))?;
            Ok(state.last.insert(submitted).ids().last().copied().map(Into::into).unwrap_or_default())
        })
    }
}

/// Waits until it is known whether the output of the last picture will be good, and returns the failure of any of its
/// works. Inline work needs no wait.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_runner_wait_until_known(
    runner: Option<&planelink_runner>,
    link: Option<&planelink_link>,
) -> planelink_result {
    call(|| {
        let (mut link, state) = (enter(link)?, state(runner)?);
        Ok(state.last.iter().try_for_each(|frame| state.runner.wait_until_known(&mut link, frame))?)
    })
}

/// With the runner's link, this also frees the textures between its effects. With null they stay until the link goes.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_runner_destroy(runner: Option<Box<planelink_runner>>, link: Option<&planelink_link>) {
    call(|| match runner.and_then(|runner| runner.0.into_inner().ok()).filter(|_| link.is_some()) {
        Some(state) => Ok(state.runner.remove(&mut *enter(link)?)?),
        None => Ok(()),
    });
}
