use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use planelink::driver::Code;
use planelink_capture::{
    Blob, Buffer, BufferExport, Capture, Launch, ModuleInfo, Origin, Output, Resource, Storage, ValueType,
    export_buffer, export_capture, export_launch,
};
use serde_json::{Value, json};

use super::arguments::{self, object_name};
use super::shared::{self, JsonList, counted};
use crate::{drafts, effect, output};

const EXAMPLES: &str = "\
Examples:
  planelink inspect                    the built-in effects
  planelink inspect sharpen
  planelink inspect crt.cu
  planelink inspect sr.onnx --shaders shaders/
  planelink inspect run.plcap
  planelink inspect run.plcap --launch 3 --buffer 1 --as f16 --shape 480,856,4 -o colour.exr
  planelink inspect run.plcap --launch 3 -o launch-3/

A buffer's .npy file has bf16 and the 8-bit floats as f32. Its .png has 8 bits for u8 and otherwise
16, and floats from 0 to 1. Its .exr is not clamped.

The JSON of a capture has summary and launches, with the fields of the capture format and each one's
index as launch. There module has kind, size, has_ptx and machine_code. A buffer's before and after
say whether it is held, and changed whether they differ.";

/// Describe an effect; or list the launches, arguments and buffers of a capture, or export one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The effect or the capture [default: a list of the built-in effects]
    file: Option<PathBuf>,
    /// Write an ONNX network's shaders into this folder
    #[arg(long, value_name = "FOLDER", requires = "file", conflicts_with = "launch")]
    shaders: Option<PathBuf>,
    /// Only this launch, counted from 0
    #[arg(long, value_name = "N", requires = "file")]
    launch: Option<u64>,
    /// Export the launch to this .plcap file, or to this folder as the files and the command line for `planelink launch`; or with --buffer,
    /// to this file: .npy, .png, .exr, or raw bytes for any other ending
    #[arg(short, long, value_name = "PATH", requires = "launch", conflicts_with = "json")]
    output: Option<PathBuf>,
    /// The buffer to export
    #[arg(long, value_name = "N", requires = "output")]
    buffer: Option<usize>,
    /// Export the buffer as it was before the launch, and not after
    #[arg(long, requires = "buffer")]
    before: bool,
    /// The type of its values, such as u8, f16, bf16 or f32 [default: an array's own, or bytes]
    #[arg(long = "as", value_name = "TYPE", requires = "buffer")]
    value_type: Option<ValueType>,
    /// Its dimensions, slowest first: HEIGHT,WIDTH,CHANNELS for an image [default: an array's own, or a pl_plane's]
    #[arg(long, value_name = "N,...", requires = "buffer", value_parser = crate::choices::parse_sides)]
    shape: Vec<Sides>,
    /// Bytes to leave out at its start, in decimal or as 0xHEX
    #[arg(long, value_name = "BYTES", requires = "buffer", value_parser = offset)]
    offset: Option<u64>,
    /// Replace existing files
    #[arg(short, long)]
    force: bool,
    /// List without checking the checksums of the buffers
    #[arg(long)]
    quick: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Clap would take a nested `Vec` for groups of values.
type Sides = Vec<u64>;

fn offset(text: &str) -> Result<u64, &'static str> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let number = hex.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.map_err(|_| "give a decimal or hex number that is not negative")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(file) = &args.file else { return effect::list_built_in(args.json).map(|()| ExitCode::SUCCESS) };
    if let Some(named) = effect::named(file) {
        ensure!(args.launch.is_none(), "{} is an effect, and --launch is for captures", file.display());
        return effect::inspect(&named, args.json, args.shaders.as_deref()).map(|()| ExitCode::SUCCESS);
    }
    let capture = Capture::open(file)?;
    match (args.launch, &args.output) {
        (Some(index), Some(path)) => export(&args, &capture, &capture.launch(index)?, path)?,
        _ => list(&args, &capture)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn export(args: &Args, capture: &Capture, launch: &Launch, path: &std::path::Path) -> anyhow::Result<()> {
    drafts::beside(path);
    let output = Output::new(path).replace(args.force);
    let Some(index) = args.buffer else {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        if ending == "plcap" {
            export_capture(capture, launch, &output)?;
            return output::line(format_args!("wrote {}", path.display()));
        }
        ["command", "expected/any"].into_iter().for_each(|name| drafts::beside(&path.join(name)));
        let is_file = ["npy", "png", "exr", "bin", "raw"].iter().any(|known| ending == *known);
        ensure!(!is_file || path.is_dir(), "a launch is exported to a folder; for {}, give --buffer", path.display());
        let exported = export_launch(capture, launch, &output)?;
        exported.losses.iter().for_each(|loss| output::note(format_args!("only `replay` is exact: {loss}")));
        output::note(format_args!("run this in {}:", path.display()));
        return output::line(exported.command);
    };
    let missing = || format!("there is no buffer {index}: the launch has {}, counted from 0", launch.buffers.len());
    let is_picture = path
        .extension()
        .is_some_and(|ending| ["npy", "png", "exr"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
    let is_described = args.value_type.is_some() || args.offset.is_some() || !args.shape.is_empty();
    let mut what = arguments::layout_of(launch, index).filter(|_| is_picture && !is_described).unwrap_or_else(|| {
        let mut given = BufferExport::default();
        (given.value_type, given.offset, given.dimensions) =
            (args.value_type, args.offset.unwrap_or(0), args.shape.concat());
        given
    });
    what.before = args.before;
    export_buffer(capture, launch.buffers.get(index).with_context(missing)?, &what, &output)?;
    output::line(format_args!("wrote {}", path.display()))
}

fn list(args: &Args, capture: &Capture) -> anyhow::Result<()> {
    let (mut json, mut last_module) = (JsonList::default(), None::<(Blob, ModuleInfo, Option<Code>)>);
    let mut show = |index: u64, launch: Launch| {
        if !args.quick {
            capture.verify(&launch)?;
        }
        let known = match last_module.take().filter(|last| last.0 == launch.module) {
            Some(known) => known,
            None => (launch.module.clone(), capture.module_info(&launch)?, arguments::code_of(capture, &launch)),
        };
        let (_, module, code) = last_module.insert(known);
        if args.json {
            json.push(&as_json(index, &launch, module))
        } else {
            output::line(as_text(index, &launch, module, code.as_ref(), args.launch.is_some()))
        }
    };
    let mut launches = capture.launches();
    let listed = match args.launch {
        Some(index) => show(index, capture.launch(index)?),
        None => (0..).zip(&mut launches).try_for_each(|(index, launch)| show(index, launch?)),
    };
    if args.json {
        json.end("summary", &launches.summary())?;
    } else if let Some(summary) = launches.summary() {
        output::line(shared::launches(summary.captured))?;
        shared::omissions(summary).into_iter().try_for_each(output::line)?;
    }
    listed
}

/// The launch as the format has it, without the places of its chunks.
fn as_json(index: u64, launch: &Launch, module: &ModuleInfo) -> Value {
    let mut value = json!(launch);
    (value["launch"], value["module"]) = (index.into(), json!(module));
    value["module"]["size"] = launch.module.size().into();
    for (place, buffer) in launch.buffers.iter().enumerate() {
        let shown = &mut value["buffers"][place];
        (shown["before"], shown["after"]) = (buffer.before.is_some().into(), buffer.after.is_some().into());
        shown["changed"] = buffer.changed().into();
    }
    value
}

fn as_text(index: u64, launch: &Launch, module: &ModuleInfo, code: Option<&Code>, in_full: bool) -> String {
    let Launch { kernel, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, api, compute_device, .. } = launch;
    let mut lines = vec![format!("launch {index}: {kernel}")];
    lines.push(format!("grid {gx},{gy},{gz}, block {bx},{by},{bz}, {shared_bytes} shared bytes"));
    if let Some(device) = compute_device {
        lines.push(format!("made with {api} on {device}, after {}", shared::launches(launch.ordinal)));
    }
    let portability = match (module.has_ptx, module.machine_code.join(", ")) {
        (true, _) => String::new(),
        (false, targets) if targets.is_empty() => ", no PTX: it runs only on its own kind of GPU".into(),
        (false, targets) => format!(", no PTX: it runs only on its own kind of GPU ({targets})"),
    };
    lines.push(format!("module: {}, {} bytes{portability}", module.kind, launch.module.size()));
    lines.extend(launch.attributes.iter().map(|one| format!("launch attribute {}: {:?}", one.id, one.value)));
    lines.extend(arguments::describe(launch, code));
    // C++ libraries leave dozens of constants in every module.
    let is_dull = |buffer: &Buffer| {
        !in_full
            && matches!(buffer.origin, Origin::Global(_))
            && buffer.changed() == Some(false)
            && !buffer.holds_addresses
    };
    let (dull, shown): (Vec<_>, Vec<_>) = launch.buffers.iter().enumerate().partition(|(_, buffer)| is_dull(buffer));
    lines.extend(shown.into_iter().map(|(index, buffer)| format!("buffer {index}: {}", describe(buffer))));
    if !dull.is_empty() {
        lines.push(format!(
            "{}, unchanged; --launch {index} lists them",
            counted(dull.len() as u64, "other global", "other globals")
        ));
    }
    for (index, object) in launch.objects.iter().enumerate() {
        let shows = match object.resource {
            Resource::Array(buffer) => format!("buffer {buffer}"),
            Resource::Linear { address, .. } => format!("the memory at {address:#x}"),
            _ => "other memory".into(),
        };
        lines.push(format!("{}: handle {:#x}, on {shows}", object_name(launch, index), object.handle));
    }
    lines.extend(launch.failure.iter().map(|why| format!("did not finish: {why}")));
    lines.extend(launch.obstacle.iter().map(|why| format!("cannot be replayed: {why}")));
    lines.extend(launch.notes.iter().cloned());
    lines.join("\n  ")
}

fn describe(buffer: &Buffer) -> String {
    let place = match &buffer.storage {
        Storage::Host { address, .. } => format!("of host memory at {address:#x}"),
        Storage::Array { shape, level, .. } => {
            let kind = shape.value_type().map_or(format!("format {:#x}", shape.format), |kind| kind.to_string());
            let sides = [shape.width, shape.height, shape.depth].into_iter().filter(|&side| side > 0);
            let sides: Vec<_> = sides.map(|side| side.to_string()).collect();
            let level = level.map(|level| format!(", level {level}")).unwrap_or_default();
            format!("in a {} array of {} × {kind}{level}", sides.join("×"), shape.channels)
        }
        _ => format!("at {:#x}", buffer.address().unwrap_or(0)),
    };
    let state = match (buffer.changed(), &buffer.before, &buffer.after) {
        (Some(true), ..) => "changed",
        (Some(false), ..) => "unchanged",
        (None, Some(_), _) => "only from before",
        (None, _, Some(_)) => "only from after",
        (None, None, None) => "not saved",
    };
    let pointers = if buffer.holds_addresses { ", holds pointers" } else { "" };
    format!("{} bytes {place}, {state}{pointers} ({})", buffer.size, buffer.origin)
}
