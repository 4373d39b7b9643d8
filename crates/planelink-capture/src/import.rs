//! Reads the two dump formats of d4r's Wine bridge.
//!
//! A folder `replay-N-KERNEL` holds a launch's shape, arguments and inputs. Files `launch-N-KERNEL-arg…` hold what it
//! left behind. Both count launches alike, so the two halves of one launch are joined.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Read;
use std::path::{Path, PathBuf};

use planelink_driver::Api;

use crate::check::MOST_ARGUMENT_BYTES;
use crate::error::{OnPath, refused};
use crate::format::Writer;
use crate::model::printable;
use crate::{
    Blob, Buffer, Launch, Object, Origin, Output, Reference, Resource, Result, Shape, Storage, Summary, Target, module,
};

const MOST_MANIFEST_BYTES: usize = 1 << 20;
/// Clamped, unfiltered and with no conversion.
const PLAIN_SAMPLER: [u32; 14] = [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];

#[derive(Default)]
struct Halves {
    inputs: Option<PathBuf>,
    /// By the offset of the argument.
    outputs: BTreeMap<u32, (PathBuf, Dumped)>,
}

#[derive(Clone, Copy)]
enum Dumped {
    Buffer { base: u64, delta: u64 },
    Array { shape: Shape, surface: bool },
}

/// Makes a capture from d4r's dumps. Each path is a dump, or a folder with dumps at most two levels down.
///
/// The dumps lack the code. Each kernel is taken from the first of `modules` that has it.
pub fn import_d4r(dumps: &[impl AsRef<Path>], modules: &[impl AsRef<Path>], output: &Output) -> Result<Summary> {
    let modules = modules.iter().map(|path| module::read(path.as_ref())).collect::<Result<Vec<_>>>()?;
    let mut found = BTreeMap::new();
    for path in dumps.iter().map(AsRef::as_ref) {
        if find(&path.canonicalize().on("read", path)?, 2, &mut found)? == 0 {
            return Err(refused!("{} holds no replay-* folder and no launch-*.bin file of d4r's", path.display()));
        }
    }
    let (mut writer, mut stored) = (Writer::create(output)?, BTreeMap::new());
    for ((ordinal, kernel), halves) in found {
        let mut launch = Launch { ordinal, ..Launch::new(kernel, Api::Cuda) };
        let mut handles = Vec::new();
        match &halves.inputs {
            Some(folder) => handles = read_inputs(folder, &mut launch, &mut writer)?,
            None => launch.obstacle = Some("d4r dumped only its outputs, with no replay-* folder".into()),
        }
        read_outputs(&halves, &mut launch, &mut writer)?;
        if let Some(offset) = handles.iter().find(|offset| !halves.outputs.contains_key(offset)) {
            launch.obstacle = Some(format!("d4r did not dump the texture or surface at +{offset} of its arguments"));
        }
        let known = modules.iter().find_map(|code| Some((code, Some(module::parameters(code, &launch.kernel)?))));
        let unreadable = || modules.iter().find(|code| code.entries().is_none()).map(|code| (code, None));
        let (code, parameters) =
            known.or_else(unreadable).ok_or_else(|| refused!("no module given has the kernel {}", launch.kernel))?;
        launch.module = match stored.entry(code.bytes().as_ptr()) {
            Entry::Occupied(known) => Blob::clone(known.get()),
            Entry::Vacant(new) => new.insert(writer.blob([Ok(code.bytes())])?).clone(),
        };
        launch.parameters = parameters.filter(|_| halves.inputs.is_some());
        writer.launch(&launch).map_err(|why| refused!("launch {ordinal}, {}: {why}", launch.kernel))?;
    }
    let mut summary = Summary::default();
    writer.finish(&mut summary)?;
    Ok(summary)
}

/// Gives how many dumps it found.
fn find(path: &Path, depth: u32, found: &mut BTreeMap<(u64, String), Halves>) -> Result<usize> {
    let name = printable(path.file_name().unwrap_or_default().as_encoded_bytes());
    let numbered = |prefix| {
        let (number, rest) = name.strip_prefix(prefix)?.split_once('-')?;
        Some((number.parse::<u64>().ok()?, rest))
    };
    let twice = || refused!("{} is of a launch that was found already; import one run at a time", path.display());
    if path.join("manifest.txt").is_file() {
        let (number, kernel) = numbered("replay-").unwrap_or((found.len() as u64, &name));
        let earlier = found.entry((number, kernel.into())).or_default().inputs.replace(path.into());
        return if earlier.is_some_and(|earlier| earlier != path) { Err(twice()) } else { Ok(1) };
    }
    if let Some((number, rest)) = numbered("launch-").filter(|_| name.ends_with(".bin") && path.is_file()) {
        let unreadable = || refused!("the name of {} is not one that d4r writes", path.display());
        let (kernel, offset, dumped) = output_name(rest).ok_or_else(unreadable)?;
        let earlier = found.entry((number, kernel.into())).or_default().outputs.insert(offset, (path.into(), dumped));
        return if earlier.is_some_and(|earlier| earlier.0 != path) { Err(twice()) } else { Ok(1) };
    }
    let mut count = 0;
    if depth > 0 && path.is_dir() {
        for entry in path.read_dir().on("read", path)? {
            count += find(&entry.on("read", path)?.path(), depth - 1, found)?;
        }
    }
    Ok(count)
}

/// Reads `KERNEL-argOFFSET-KIND-SHAPE-fmtFORMAT.bin`.
fn output_name(name: &str) -> Option<(&str, u32, Dumped)> {
    let (rest, format) = name.strip_suffix(".bin")?.rsplit_once("-fmt")?;
    let (kernel, rest) = rest.rsplit_once("-arg")?;
    let dumped = match *rest.split('-').collect::<Vec<_>>() {
        [_, "buffer", place] => {
            let (base, delta) = place.strip_prefix("base")?.split_once('+')?;
            Dumped::Buffer { base: number(base)?, delta: number(delta)? }
        }
        [_, kind @ ("surface" | "texture"), size] => {
            let sides: Option<Vec<u32>> = size.split('x').map(|side| side.parse().ok()).collect();
            let [width, height, channels] = sides?.try_into().ok()?;
            let (width, height, format, surface) =
                (width.into(), height.into(), format.parse().ok()?, kind == "surface");
            let flags = planelink_driver::raw::ARRAY_SURFACE;
            Dumped::Array { shape: Shape { width, height, depth: 0, format, channels, flags }, surface }
        }
        _ => return None,
    };
    Some((kernel, rest.split('-').next()?.parse().ok()?, dumped))
}

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn read_small(path: &Path, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_check(path)?;
    std::fs::File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes)).on("read", path)?;
    if bytes.len() > most { Err(refused!("{} is larger than {most} bytes", path.display())) } else { Ok(bytes) }
}

/// Refuses a pipe or a device, which might never end.
fn open_check(path: &Path) -> Result<()> {
    if path.metadata().on("read", path)?.is_file() { Ok(()) } else { Err(refused!("{} is not a file", path.display())) }
}

/// Gives the offsets of the arguments that are textures or surfaces.
fn read_inputs(folder: &Path, launch: &mut Launch, writer: &mut Writer) -> Result<Vec<u32>> {
    let path = folder.join("manifest.txt");
    let bytes = read_small(&path, MOST_MANIFEST_BYTES)?;
    let text = planelink_driver::decode_text(&bytes);
    launch.arguments = read_small(&folder.join("args.bin"), MOST_ARGUMENT_BYTES)?;
    let (mut allocations, mut pointers, mut handles, mut shaped) = (BTreeMap::new(), Vec::new(), Vec::new(), false);
    let mut has_arguments = false;
    for (line, text) in (1..).zip(text.lines()) {
        let wrong =
            |why: &str| refused!("{}, line {line}: {why}: `{:.80}`", path.display(), printable(text.trim().as_bytes()));
        let words: Vec<_> = text.split_whitespace().collect();
        let Some((&key, values)) = words.split_first() else { continue };
        let numbers: Vec<_> = values.iter().map(|word| number(word)).collect::<Option<_>>().unwrap_or_default();
        let small = |value: u64| u32::try_from(value).map_err(|_| wrong("a number is too large"));
        match (key, numbers.as_slice()) {
            ("kernel", _) if values.len() == 1 => launch.kernel = printable(values[0].as_bytes()),
            ("launch", &[gx, gy, gz, bx, by, bz, shared]) => {
                (launch.grid, launch.block) =
                    ([small(gx)?, small(gy)?, small(gz)?], [small(bx)?, small(by)?, small(bz)?]);
                (launch.shared_bytes, shaped) = (small(shared)?, true);
            }
            ("args", &[size]) if size == launch.arguments.len() as u64 => has_arguments = true,
            ("args", [_]) => return Err(wrong("args.bin has another size")),
            ("alloc", &[index, base, size]) => drop(allocations.insert(index, (base, size))),
            ("pointer", &[offset, index, delta]) => pointers.push((small(offset)?, index, delta)),
            ("surface" | "texture", &[offset]) => handles.push(small(offset)?),
            _ => return Err(wrong("this is not a line that d4r writes")),
        }
    }
    if !shaped {
        return Err(refused!("{} has no `launch` line", path.display()));
    }
    let is_pointed_to = |index: &u64| pointers.iter().any(|pointer| pointer.1 == *index);
    let is_listed =
        |index: u64| allocations.contains_key(&index) || !folder.join(format!("alloc-{index}.bin")).exists();
    let lacks_pointer =
        pointers.iter().all(|pointer| allocations.contains_key(&pointer.1)) && !allocations.keys().all(is_pointed_to);
    if !has_arguments || lacks_pointer || !is_listed(allocations.len() as u64) {
        return Err(refused!("{} is cut short: it lacks an `args`, an `alloc` or a `pointer` line", path.display()));
    }
    let mut buffers = BTreeMap::new();
    for (offset, index, delta) in pointers {
        let wrong = |why| refused!("{}: the pointer at +{offset} {why}", path.display());
        let &(address, size) = allocations.get(&index).ok_or_else(|| wrong("names no `alloc`"))?;
        if delta > size || launch.word(offset) != address.checked_add(delta) {
            return Err(wrong("disagrees with args.bin or with its `alloc`"));
        }
        let buffer = *buffers.entry(index).or_insert(launch.buffers.len());
        if buffer == launch.buffers.len() {
            let file = folder.join(format!("alloc-{index}.bin"));
            open_check(&file)?;
            let before = writer.file(&file)?;
            if before.size != size {
                return Err(refused!("{} has {} bytes, and its manifest says {size}", file.display(), before.size));
            }
            let new = Buffer::new(Origin::Argument(offset), Storage::Device { address }, size);
            launch.buffers.push(Buffer { before: Some(before), ..new });
        }
        launch.references.push(Reference { offset, target: Target::Buffer(buffer) });
    }
    Ok(handles)
}

fn read_outputs(halves: &Halves, launch: &mut Launch, writer: &mut Writer) -> Result<()> {
    for (&offset, (path, dumped)) in &halves.outputs {
        let after = writer.file(path)?;
        let wrong = || refused!("{} has a size that disagrees with its name or its manifest", path.display());
        let new = |storage| Buffer::new(Origin::Argument(offset), storage, after.size);
        let index = match *dumped {
            Dumped::Buffer { base, delta } => {
                let known = launch.buffers.iter().position(|buffer| buffer.address() == Some(base));
                if known.is_none() {
                    launch.buffers.push(new(Storage::Device { address: base }));
                }
                let index = known.unwrap_or(launch.buffers.len() - 1);
                (delta <= after.size && launch.buffers[index].size == after.size).then_some(index).ok_or_else(wrong)?
            }
            Dumped::Array { mut shape, surface } => {
                // ZLUDA keeps 10:10:10:2 texels as four floats, and that is what gets dumped.
                if shape.format == 0x50 && shape.rows().is_some_and(|rows| rows.size() != after.size) {
                    (shape.format, shape.channels) = (planelink_driver::raw::FORMAT_F32, 4);
                }
                shape.rows().filter(|rows| rows.size() == after.size).ok_or_else(wrong)?;
                let index = launch.buffers.len();
                let before = (!surface && halves.inputs.is_some()).then(|| after.clone());
                launch.buffers.push(Buffer { before, ..new(Storage::Array { shape, level: None }) });
                if let Some(handle) = launch.word(offset) {
                    let sampler = (!surface).then_some(PLAIN_SAMPLER);
                    launch.references.push(Reference { offset, target: Target::Object(launch.objects.len()) });
                    launch.objects.push(Object { handle, resource: Resource::Array(index), sampler, view: None });
                    let assumed = if surface { "starts as zeros" } else { "is clamped and unfiltered" };
                    launch.notes.push(format!("d4r does not say, so the image at +{offset} {assumed}"));
                }
                index
            }
        };
        launch.buffers[index].after = Some(after);
    }
    Ok(())
}
