//! Host versions made from a kernel's own source, which `planelink_kernel.h` lets g++ build.

use std::ffi::CString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use planelink_test_kernels::KERNEL_HEADER as HEADER;

use super::plane::Plane;
use super::{Fault, Kernel, Launch, Parameter};

const ADAPTER: &str = include_str!("host.cpp");

const POINTER: u32 = 1;
const PLANE: u32 = 2;
const WIDE_INTEGER: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy)]
struct HostParameter {
    size: u32,
    alignment: u32,
    kind: u32,
}

type Run = unsafe extern "C" fn(*const *const u8, i32, i32);

#[repr(C)]
struct Description {
    count: u32,
    parameters: *const HostParameter,
    run: Run,
}

/// The names that follow `PL_KERNEL void`.
fn entries(source: &str) -> impl Iterator<Item = &str> {
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let declarations = source.lines().filter_map(|line| line.trim_start().strip_prefix("PL_KERNEL void "));
    declarations.filter_map(move |rest| rest.split(|letter| !is_name(letter)).next())
}

/// Builds `source` unless `cache` has it from an earlier run.
fn build(source: &str, cache: &Path) -> Result<PathBuf, String> {
    let mut hasher = DefaultHasher::new();
    (HEADER, ADAPTER, source).hash(&mut hasher);
    let folder = cache.join(format!("host-kernels-{:016x}", hasher.finish()));
    let library = folder.join("kernels.so");
    let describe = |error: std::io::Error| format!("cannot run g++ in {}: {error}", folder.display());
    std::fs::create_dir_all(&folder).map_err(describe)?;
    let turn = std::fs::File::create(folder.join("lock")).map_err(describe)?;
    turn.lock().map_err(describe)?;
    if library.exists() {
        return Ok(library);
    }
    let exports: String = entries(source).map(|name| format!("PL_HOST_ENTRY({name})\n")).collect();
    std::fs::write(folder.join("planelink_kernel.h"), HEADER).map_err(describe)?;
    std::fs::write(folder.join("kernels.cpp"), [ADAPTER, source, &exports].join("\n")).map_err(describe)?;
    let flags =
        "-std=c++17 -O1 -ffp-contract=off -fno-strict-aliasing -fPIC -shared -Wl,-Bsymbolic kernels.cpp -o partial";
    let output = Command::new("g++").current_dir(&folder).args(flags.split(' ')).env_remove("LD_PRELOAD").output();
    let output = output.map_err(describe)?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    std::fs::rename(folder.join("partial"), &library).map_err(describe)?;
    Ok(library)
}

/// The host version of `name`, if `source` has such an entry.
pub(crate) fn kernel(source: &str, name: &str, cache: &Path) -> Option<Result<Kernel, String>> {
    entries(source).find(|entry| *entry == name)?;
    let symbol = CString::new(format!("pl_host_{name}")).ok()?;
    Some(build(source, cache).map(|library| {
        // SAFETY: the library is never closed, and the adapter has defined this symbol as a `Description`.
        let (parameters, run) = unsafe {
            let found = &*libc::dlsym(crate::support::open_library(&library), symbol.as_ptr()).cast::<Description>();
            (std::slice::from_raw_parts(found.parameters, found.count as usize), found.run)
        };
        let plain = |host: &HostParameter| Parameter { size: host.size as usize, alignment: host.alignment as usize };
        let body = Arc::new(move |launch: &Launch| launch_on_host(launch, parameters, run));
        Kernel { parameters: parameters.iter().map(plain).collect(), body }
    }))
}

/// Turns device addresses and images into host addresses, then runs each thread in turn.
fn launch_on_host(launch: &Launch, parameters: &[HostParameter], run: Run) -> Result<(), Fault> {
    let layout = &launch.function.layout;
    if !layout.iter().map(|range| range.len()).eq(parameters.iter().map(|parameter| parameter.size as usize)) {
        return Err(Fault::illegal("its module and its source disagree on its parameters".into()));
    }
    let mut arguments = launch.arguments.clone();
    let mut views = Vec::new();
    for (index, (parameter, range)) in std::iter::zip(parameters, layout).enumerate() {
        if parameter.kind == PLANE {
            let (plane, view) = launch.argument::<Plane>(index)?.on_host(launch)?;
            arguments[range.clone()].copy_from_slice(bytemuck::bytes_of(&plane));
            views.push(view);
        } else if matches!(parameter.kind, POINTER | WIDE_INTEGER) {
            let address = launch.argument::<u64>(index)?;
            match launch.memory(address, 1) {
                Ok(span) => {
                    arguments[range.clone()].copy_from_slice(&span.host_address().to_ne_bytes());
                    views.push(span);
                }
                Err(fault) if parameter.kind == POINTER && address != 0 => return Err(fault),
                Err(_) => {}
            }
        }
    }
    let pointers: Vec<_> = layout.iter().map(|range| arguments[range.clone()].as_ptr()).collect();
    let [columns, rows, _] = launch.threads().map(|count| count.min(i32::MAX as u32) as i32);
    // SAFETY: there is an argument of the right size for each parameter, and the memory is held. The kernel is a test's.
    crate::memory::while_live(&views, || unsafe { run(pointers.as_ptr(), columns, rows) })
}
