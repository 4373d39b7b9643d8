//! Kernels that reach memory in ways that a source built for the host cannot: for tests of capture and replay.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Fault, Kernel, Launch, Parameter};
use crate::compute::variable;

type Body = fn(&Launch) -> Result<(), Fault>;

pub(super) fn kernel(name: &str) -> Option<Kernel> {
    const POINTER: Parameter = Parameter::POINTER;
    let (parameters, body): (&[Parameter], Body) = match name {
        "reach_add" => (&[POINTER, Parameter::of::<u32>(), Parameter::of::<f32>()], add),
        "reach_list" => (&[Parameter::of::<[u64; 3]>()], list),
        "reach_global" => (&[], global),
        "reach_texture" => (&[POINTER, POINTER], texture),
        "reach_ticket" => (&[POINTER], ticket),
        "reach_function" => (&[POINTER], function),
        "reach_ignore" => (&[POINTER], |_| Ok(())),
        "reach_trap" => (&[POINTER], |_| Err(Fault::trap())),
        _ => return None,
    };
    Some(Kernel { parameters: parameters.into(), body: Arc::new(body) })
}

/// Adds to each float in place. In a module with a variable named `planted`, float 77 gets one more.
fn add(launch: &Launch) -> Result<(), Fault> {
    let (data, count, amount) = (launch.argument(0)?, launch.argument::<u32>(1)?, launch.argument::<f32>(2)?);
    let planted = variable(launch.function.module, "planted").is_some();
    let values = launch.read::<f32>(data, count as usize)?.into_iter().enumerate();
    let values: Vec<_> = values.map(|(at, value)| value + amount + f32::from(planted && at == 77)).collect();
    launch.write(data, &values)
}

/// Takes `{flags, head, sum}`. Sums a list of `{next, value}`, and reverses it.
fn list(launch: &Launch) -> Result<(), Fault> {
    let [_, mut node, sum] = launch.argument::<[u64; 3]>(0)?;
    let (mut previous, mut total) = (0, 0.0);
    while node != 0 {
        let fields = launch.read::<u64>(node, 2)?;
        total += launch.read::<f32>(fields[1], 1)?[0];
        launch.write(node, &[previous])?;
        (previous, node) = (node, fields[0]);
    }
    launch.write(sum, &[total])
}

/// Doubles the float in the variable `state`, and stores it through the pointer at byte 8 of that.
fn global(launch: &Launch) -> Result<(), Fault> {
    let (state, _) = variable(launch.function.module, "state").ok_or(Fault::illegal("it has no `state`".into()))?;
    let value = [launch.read::<f32>(state, 1)?[0] * 2.0];
    launch.write(state, &value)?;
    launch.write(launch.read::<u64>(state + 8, 1)?[0], &value)
}

/// Copies the texels of a texture to a buffer, last first.
fn texture(launch: &Launch) -> Result<(), Fault> {
    let (image, out) = (launch.texture(launch.argument(0)?)?, launch.argument::<u64>(1)?);
    let mut texels = vec![0; image.texel_size * (image.width * image.height) as usize];
    for (index, texel) in (0..).zip(texels.chunks_mut(image.texel_size).rev()) {
        image.read(index % image.width, index / image.width, texel)?;
    }
    launch.write(out, &texels)
}

/// Stores a number that is different each time.
fn ticket(launch: &Launch) -> Result<(), Fault> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    launch.write(launch.argument(0)?, &[NEXT.fetch_add(1, Ordering::Relaxed)])
}

/// Stores the address of a device function, which lies elsewhere in each process.
fn function(launch: &Launch) -> Result<(), Fault> {
    launch.write(launch.argument(0)?, &[u64::from(std::process::id())])
}
