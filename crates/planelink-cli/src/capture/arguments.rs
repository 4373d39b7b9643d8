//! What a launch's packed arguments mean.

use std::ops::Range;

use planelink::{Format, driver::Code};
use planelink_capture::{BufferExport, Capture, Launch, Target, ValueType};

use super::shared::{counted, number};

/// A module is read for its types only up to this size.
const MOST_MODULE_BYTES: u64 = 64 << 20;
/// `PL_ABI` of the kernel header.
const PLANE_ABI: u8 = 1;

/// The header's `pl_plane`.
#[derive(Clone, Copy, bytemuck::AnyBitPattern)]
#[repr(C)]
struct Plane {
    address: u64,
    images: [u64; 2],
    channel_stride: u64,
    pitch: u32,
    origin: [u32; 2],
    size: [u32; 2],
    format: u16,
    abi: u8,
    memory: u8,
}

fn plane_in(bytes: &[u8]) -> Option<(Plane, Format)> {
    let plane: Plane = bytemuck::try_pod_read_unaligned(bytes).ok()?;
    let format = *Format::ALL.iter().find(|format| **format as u16 == plane.format)?;
    (plane.abi == PLANE_ABI && plane.size.iter().all(|side| (1..=1 << 20).contains(side))).then_some((plane, format))
}

pub fn code_of(capture: &Capture, launch: &Launch) -> Option<Code> {
    let pieces = (launch.module.size() <= MOST_MODULE_BYTES).then(|| capture.read(&launch.module))?;
    Code::new(&pieces.collect::<Result<Vec<_>, _>>().ok()?.concat()).ok()
}

fn places(launch: &Launch) -> Vec<Range<usize>> {
    match &launch.parameters {
        Some(all) => all.iter().map(|at| at.offset as usize..(at.offset + at.size) as usize).collect(),
        None => (0..launch.arguments.len()).step_by(8).map(|at| at..launch.arguments.len().min(at + 8)).collect(),
    }
}

/// How a buffer is laid out, if a `pl_plane` leads to it.
pub fn layout_of(launch: &Launch, buffer: usize) -> Option<BufferExport> {
    let leads_there = |place: &Range<usize>| {
        launch
            .references
            .iter()
            .any(|pointer| pointer.offset as usize == place.start && pointer.target == Target::Buffer(buffer))
    };
    let (plane, format) =
        places(launch).into_iter().filter(leads_there).find_map(|place| plane_in(&launch.arguments[place]))?;
    let (name, mut what) = (format!("{format:?}"), BufferExport::default());
    let (kind, channels) = match format.texel_bytes() * 8 / format.channels() {
        _ if matches!(format, Format::Rgb10A2Unorm | Format::Rg11B10Float) => ("u32".to_owned(), 1),
        bits if name.contains("Float") => (format!("f{bits}"), format.channels()),
        bits if name.contains("Snorm") => (format!("i{bits}"), format.channels()),
        bits => (format!("u{bits}"), format.channels()),
    };
    what.value_type = Some(kind.parse().ok().filter(|_| plane.channel_stride == 0)?);
    what.dimensions = [plane.size[1], plane.size[0], channels].map(u64::from).into();
    (what.offset, what.pitch) =
        (plane.address.checked_sub(launch.buffers[buffer].address()?)?, Some(plane.pitch.into()));
    Some(what)
}

pub fn object_name(launch: &Launch, index: usize) -> String {
    format!("{} {index}", if launch.objects[index].is_surface() { "surface" } else { "texture" })
}

fn value(bytes: &[u8], declared: Option<&str>) -> String {
    let kind = declared
        .and_then(|name| name.replace('s', "i").parse::<ValueType>().ok())
        .filter(|kind| kind.size() == bytes.len());
    let bits = || bytes.iter().rev().fold(0_u64, |value, &byte| value << 8 | u64::from(byte));
    match (kind, plane_in(bytes)) {
        (_, Some((Plane { size: [width, height], .. }, format))) => {
            format!("a pl_plane of {width}x{height}, {format:?}")
        }
        // Compilers declare an `int` as unsigned.
        (Some(ValueType::U32), _) if bits() >> 31 == 1 => format!("{} or {} (u32)", bits(), bits() as i32),
        // And a pointer as this.
        (Some(ValueType::U64 | ValueType::I64), _) if bits() >> 32 != 0 => format!("{:#x}", bits()),
        (Some(kind), _) => format!("{} ({kind})", number(kind.value(bytes), kind)),
        _ if (1..=8).contains(&bytes.len()) => format!("{:#x}", bits()),
        _ => counted(bytes.len() as u64, "byte", "bytes"),
    }
}

/// A line for each argument.
pub fn describe(launch: &Launch, code: Option<&Code>) -> Vec<String> {
    let types =
        code.filter(|_| launch.parameters.is_some()).map_or(&[][..], |code| code.parameter_types(&launch.kernel));
    let line = |(index, place): (usize, Range<usize>)| {
        let bytes = &launch.arguments[place.clone()];
        let mut line =
            format!("argument {index} at +{}: {}", place.start, value(bytes, types.get(index).copied().flatten()));
        for reference in launch.references.iter().filter(|reference| place.contains(&(reference.offset as usize))) {
            let target = match reference.target {
                Target::Buffer(buffer) => {
                    let base = launch.buffers[buffer].address().unwrap_or(0);
                    let offset = launch.word(reference.offset).unwrap_or(0).wrapping_sub(base) as i64;
                    format!("buffer {buffer} {} {:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
                }
                Target::Object(object) => object_name(launch, object),
                _ => continue,
            };
            line += &if bytes.len() == 8 {
                format!(" = {target}")
            } else {
                format!("\n    +{}: {target}", reference.offset)
            };
        }
        line
    };
    places(launch).into_iter().enumerate().map(line).collect()
}
