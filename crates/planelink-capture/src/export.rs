//! Writes parts of a capture as ordinary files. No file's name comes from the capture.

use npyz::{DType, WriteOptions, WriterBuilder};

use crate::error::{OnPath, refused};
use crate::format::Writer;
use crate::picture::Picture;
use crate::{Blob, Buffer, Capture, Launch, Output, Result, Storage, Summary, Target, ValueType, check};

/// Which bytes of a buffer to export, and what they are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BufferExport {
    /// The bytes from before the launch, and not after it.
    pub before: bool,
    /// The type of the values. By default an array's own, or bytes.
    pub value_type: Option<ValueType>,
    /// The dimensions, slowest first: height, width and channels for an image. By default an array's own, or one.
    pub dimensions: Vec<u64>,
    /// Bytes to leave out at the start.
    pub offset: u64,
    /// Bytes from one step of the slowest dimension to the next, if there is padding between them.
    pub pitch: Option<u64>,
}

/// Writes a buffer as the output's ending says: `.npy`, `.png`, `.exr`, or raw bytes for any other.
pub fn export_buffer(capture: &Capture, buffer: &Buffer, what: &BufferExport, output: &Output) -> Result<()> {
    let (blob, side) = if what.before { (&buffer.before, "before") } else { (&buffer.after, "after") };
    let blob = blob.as_ref().ok_or_else(|| refused!("the capture does not hold this buffer from {side} the launch"))?;
    check::blob(blob).map_err(|why| refused!("{why}"))?;
    let array_type = buffer.shape().and_then(|shape| shape.value_type());
    let kind = what.value_type.or(array_type).unwrap_or(ValueType::U8);
    let available = blob.size.checked_sub(what.offset).filter(|_| what.offset.is_multiple_of(kind.size() as u64));
    let available = available.ok_or_else(|| refused!("the offset is past the end, or within a value"))?;
    let dimensions = match buffer.shape() {
        _ if !what.dimensions.is_empty() => what.dimensions.clone(),
        Some(shape) if array_type == Some(kind) && what.offset == 0 => {
            let flat = [shape.height.max(1), shape.width, shape.channels.into()];
            (shape.depth > 0).then_some(shape.depth).into_iter().chain(flat).collect()
        }
        _ => vec![available / kind.size() as u64],
    };
    let size = dimensions.iter().try_fold(kind.size() as u64, |size, &side| size.checked_mul(side));
    let rows = dimensions[0].max(1);
    let row = size.unwrap_or(0) / rows;
    let pitch = what.pitch.unwrap_or(0).max(row);
    let size = size.and((rows - 1).checked_mul(pitch)).and_then(|before| before.checked_add(row));
    let size = size.filter(|&size| size <= available);
    let size = size.ok_or_else(|| refused!("{dimensions:?} values of {kind} need more than its {available} bytes"))?;
    let mut places = 0..;
    let pieces = slice(capture, blob, what.offset, size).map(move |piece| {
        let mut piece = piece?;
        if pitch > row {
            piece.retain(|_| places.next().is_some_and(|place: u64| place % pitch < row));
        }
        Ok(piece)
    });

    match output.path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "npy" => npy(pieces, kind, &dimensions, output),
        "png" => Picture::new(pieces, kind, &dimensions)?.save_png(kind != ValueType::U8, output),
        "exr" => Picture::new(pieces, kind, &dimensions)?.save_exr(output),
        _ => output.write(pieces),
    }
}

fn slice<'a>(capture: &'a Capture, blob: &'a Blob, start: u64, size: u64) -> impl Iterator<Item = Result<Vec<u8>>> {
    let (step, end) = (crate::format::CHUNK_BYTES as u64, start + size);
    (start / step..end.div_ceil(step)).map(move |index| {
        let mut chunk = capture.chunk(blob, index as usize)?;
        chunk.truncate((end - index * step).min(step) as usize);
        Ok(chunk.split_off(start.saturating_sub(index * step) as usize))
    })
}

fn npy(pieces: impl Iterator<Item = Result<Vec<u8>>>, kind: ValueType, sides: &[u64], output: &Output) -> Result<()> {
    // NumPy has no such types, and a float holds their values exactly.
    let widen = matches!(kind, ValueType::Bf16 | ValueType::E4m3 | ValueType::E5m2);
    let letter = if kind.is_float() {
        'f'
    } else if kind.is_signed() {
        'i'
    } else {
        'u'
    };
    let size = if widen { 4 } else { kind.size() };
    if sides.len() > 32 {
        return Err(refused!("NumPy allows at most 32 dimensions"));
    }
    let stored = format!("<{letter}{size}").parse().map_err(|_| refused!("NumPy has no type for {kind}"))?;
    let header = WriteOptions::new_header_only().dtype(DType::Plain(stored)).shape(sides).writer(Vec::new());
    let start = header.write_header_only().on("write", &output.path)?;
    let floats =
        |piece: Vec<u8>| piece.chunks(kind.size()).flat_map(|bits| (kind.value(bits) as f32).to_le_bytes()).collect();
    output.write([Ok(start)].into_iter().chain(pieces.map(|piece| if widen { piece.map(floats) } else { piece })))
}

/// Writes a capture that has one launch of another.
pub fn export_capture(capture: &Capture, launch: &Launch, output: &Output) -> Result<()> {
    check::launch(launch).map_err(|why| refused!("{why}"))?;
    let (mut launch, mut writer) = (launch.clone(), Writer::create(output)?);
    let sides = launch.buffers.iter_mut().flat_map(|buffer| [&mut buffer.before, &mut buffer.after]).flatten();
    for blob in sides.chain([&mut launch.module]) {
        *blob = writer.blob(capture.read(blob))?;
    }
    writer.launch(&launch)?;
    writer.finish(&mut Summary::default())
}

/// The outcome of [`export_launch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LaunchExport {
    /// The shell command that runs the launch, from within the folder.
    pub command: String,
    /// What that command cannot reproduce, and a replay can.
    pub losses: Vec<String>,
}

/// Writes a launch into a folder as the files that `planelink launch` takes: `module.*`, `buffer-N.bin`, the command
/// line in `command`, and in `expected/` what the command should write to `out/`.
pub fn export_launch(capture: &Capture, launch: &Launch, folder: &Output) -> Result<LaunchExport> {
    // Its fields are public, so it need not be as it was read.
    check::launch(launch).map_err(|why| refused!("{why}"))?;
    launch.runnable()?;
    let mut losses = losses(launch);
    let mut words: Vec<_> =
        launch.arguments.chunks(8).map(|word| format!("{:#x}", ValueType::U64.rank(word))).collect();
    let mut used = std::collections::BTreeSet::new();
    for reference in &launch.references {
        let Target::Buffer(index) = reference.target else { continue };
        let buffer = &launch.buffers[index];
        let offset = launch.word(reference.offset).unwrap_or(0).wrapping_sub(buffer.address().unwrap_or(0));
        if reference.offset % 8 == 0 && offset <= buffer.size && buffer.before.is_some() {
            words[reference.offset as usize / 8] = format!("@buffer-{index}.bin#{offset:#x}");
            used.insert(index);
        } else {
            losses.push(format!("the pointer at +{} of the arguments cannot be written as a word", reference.offset));
        }
    }

    // `launch` writes the program's memory to `out` as ordinary files.
    ["out", "expected"].into_iter().try_for_each(|part| folder.child(part).create_folder())?;
    let module = format!("module.{}", capture.module_info(launch)?.kind);
    folder.child(&module).write(capture.read(&launch.module))?;
    for index in used {
        let Buffer { before, after, .. } = &launch.buffers[index];
        for (name, blob) in
            [(format!("buffer-{index}.bin"), before), (format!("expected/buffer-{index}.bin.out"), after)]
        {
            blob.iter().try_for_each(|blob| folder.child(&name).write(capture.read(blob)))?;
        }
    }
    let triple = |[x, y, z]: [u32; 3]| format!("{x},{y},{z}");
    let kernel = shlex::try_quote(&launch.kernel).map_err(|why| refused!("{why}"))?;
    let (grid, block, shared) = (triple(launch.grid), triple(launch.block), launch.shared_bytes);
    let command = format!("planelink launch {module} {kernel} {grid} {block} {shared} out {}", words.join(" "));
    folder.child("command").write([Ok(format!("{command}\n").into_bytes())])?;
    Ok(LaunchExport { command, losses })
}

fn losses(launch: &Launch) -> Vec<String> {
    let any = |test: fn(&Buffer) -> bool| launch.buffers.iter().any(test);
    let all = [
        (!launch.objects.is_empty(), "it uses textures or surfaces"),
        (any(|buffer| buffer.holds_addresses), "its buffers hold pointers, which will be stale"),
        (
            any(|buffer| matches!(buffer.storage, Storage::Global { .. })),
            "module globals will have their initial values",
        ),
        (
            launch.attributes.iter().any(|one| one.is_cooperative() || one.is_clustered()),
            "it is a cooperative or cluster launch",
        ),
    ];
    all.into_iter().filter(|loss| loss.0).map(|loss| loss.1.into()).collect()
}
