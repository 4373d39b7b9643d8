//! Shader files in mpv's format as an effect. `planelink-mpv` turns them into dispatches.

use std::{path::Path, sync::Arc};

use planelink::{
    Argument, Dispatch, Filter, Format, Link, Plane, Result, Scratch, ScratchImage, Shader, ShaderFeatures, Step, Value,
};
use planelink_mpv::{self as mpv, Encoding, File, Frame, Number, Plan};

use crate::{COLOUR_SPACE, Description, Input, Parameter, Planes, Sizing, TIME, invalid, read_text, scope::Scopes};

/// The parameter in which mpv gives a frame's time.
const MPV_TIME: &str = "PTS";

/// The planes that a pass can bind besides the picture.
const RENDERERS: [(Input, &str); 2] = [(Input::Depth, "DEPTH"), (Input::Motion, "MOTION")];

/// Files that share one run through mpv's stages, each with the names by which values reach it.
pub type Run<'a> = [(&'a File, &'a Scopes)];

pub fn open(path: &Path) -> Result<(Arc<File>, Description)> {
    let file = File::read(&path.display().to_string(), &read_text(path, mpv::limits::FILE_BYTES)?);
    let file = file.map_err(|error| invalid(format!("{error:#}")))?;
    let inputs = RENDERERS.into_iter().filter(|(_, name)| file.needs(name));
    let description = Description {
        inputs: inputs.map(|(input, _)| input).collect(),
        values: file.parameters.iter().map(parameter).collect(),
        ..Description::new(file.about(), sizing(&[&file]))
    };
    Ok((file.into(), description))
}

/// Files that never enlarge a picture leave that to any other effect that can.
pub fn sizing(files: &[&File]) -> Sizing {
    mpv::usual_scale(files).map_or(Sizing::Unstated, |usual| Sizing::Any { usual })
}

fn parameter(given: &mpv::Parameter) -> Parameter {
    let default = match given.number {
        Number::Float => Value::from(given.default as f32),
        Number::Int => Value::from(given.default as i32),
        Number::Unsigned => Value::from(given.default as u32),
    };
    let range = Some(given.range).filter(|range| given.words.is_empty() && range.iter().any(|end| end.is_finite()));
    Parameter { words: given.words.clone(), ..Parameter::new(&given.name, default, range, &given.about) }
}

fn plan(link: &Link, run: &Run<'_>, planes: Planes) -> Result<Plan> {
    let (support, format) = (link.shader_support()?, link.plane_format(planes.colour)?);
    let size_of = |input| planes.get(input).map(|plane| link.plane_size(plane)).transpose();
    let has_floats = format.has_floats();
    let frame = Frame {
        input: link.plane_size(planes.colour)?,
        output: link.plane_size(planes.output)?,
        depth: size_of(Input::Depth)?,
        motion: size_of(Input::Motion)?,
        can_sample_colour: !has_floats
            && format == format.without_srgb()
            && format != Format::R32Uint
            && planes.colour != planes.output,
        has_floats,
        luma: planelink_model::luma_shares(link),
        has_halves: support.features.contains(ShaderFeatures::FLOAT16),
        is_cpu: support.is_cpu,
    };
    let with_values = |&(file, scopes): &(_, &Scopes)| {
        let number = |given: &mpv::Parameter| {
            let value = scopes.names(&given.name).find_map(|name| link.values().value(&name).ok()?.numbers().next());
            value.filter(|number| number.is_finite()).unwrap_or(given.default).clamp(given.range[0], given.range[1])
        };
        let file: &File = file;
        (file, file.parameters.iter().map(number).collect())
    };
    let plan = Plan::new(&Vec::from_iter(run.iter().map(with_values)), &frame)
        .map_err(|error| invalid(format!("{error:#}")))?;
    let (bytes, most) = (plan.images.iter().map(mpv::Image::bytes).sum::<u64>(), support.memory_bytes / 4 * 3);
    if bytes > most {
        return Err(invalid(format!("its textures take {} MiB, and this device can give {}", bytes >> 20, most >> 20)));
    }
    Ok(plan)
}

/// Also gives a line for each file that does nothing to these planes.
pub fn steps(link: &Link, run: &Run<'_>, planes: Planes) -> Result<(Vec<Step>, Vec<String>)> {
    for (input, _) in RENDERERS.iter().filter(|(_, name)| run.iter().any(|(file, _)| file.needs(name))) {
        planes.require(*input)?;
    }
    let plan = plan(link, run, planes)?;
    let image = |image: &mpv::Image| ScratchImage::new(format_of(image), &image.size, image.contents.as_deref());
    let images = plan.images.iter().map(image).collect::<Result<Vec<_>>>()?;
    let buffers = Vec::from_iter(plan.buffers.iter().map(|contents| Scratch::with_contents(contents)));
    let mut used = vec![planes.output];
    let mut step = |planned: &mpv::Dispatch| {
        let file = planned.file.map(|place| run[place]);
        let shader = Shader::glsl(file.map_or("between passes", |(file, _)| &file.name), &planned.source)?;
        let mut dispatch = Dispatch::new(&shader).groups([planned.groups[0], planned.groups[1], 1]);
        let mut plane = |plane: Plane| *used.push_mut(plane);
        dispatch = if planned.loads_colour { dispatch.input(plane(planes.colour)) } else { dispatch };
        dispatch = if planned.stores_output { dispatch.output(planes.output) } else { dispatch };
        for argument in &planned.arguments {
            dispatch = dispatch.argument(match argument {
                mpv::Argument::Image(place, sampling) => sampled(&images[*place], sampling.unwrap_or_default()),
                mpv::Argument::Plane(mpv::Plane::Colour) => plane(planes.colour).into(),
                mpv::Argument::Plane(mpv::Plane::Depth) => plane(planes.require(Input::Depth)?).into(),
                mpv::Argument::Plane(mpv::Plane::Motion) => plane(planes.require(Input::Motion)?).into(),
                mpv::Argument::Buffer(place) => (&buffers[*place]).into(),
                mpv::Argument::Floats(floats) => Argument::bytes(bytemuck::cast_slice(floats), 4),
                mpv::Argument::FrameNumber => Argument::frame_number(),
                mpv::Argument::ColourSpace => Argument::frame_value_or([COLOUR_SPACE], 0f32),
                mpv::Argument::Parameter(place) => {
                    let (file, scopes) = file.ok_or_else(|| invalid("a pass with no file has a parameter"))?;
                    let Parameter { name, default, .. } = parameter(&file.parameters[*place]);
                    let time = (name == MPV_TIME).then(|| TIME.to_owned());
                    Argument::frame_value_or(scopes.names(&name).chain(time), default)
                }
            });
        }
        Ok(Step::from(dispatch))
    };
    let mut steps = plan.dispatches.iter().map(&mut step).collect::<Result<Vec<_>>>()?;
    used.dedup();
    for plane in used {
        steps.push(link.plane_size(plane).map(|size| Step::between(plane, size, size))?);
    }
    Ok((steps, plan.notes))
}

fn sampled(image: &ScratchImage, mpv::Sampling { is_linear, border }: mpv::Sampling) -> Argument {
    let border = match border {
        mpv::Border::Clamp => planelink::Border::Clamp,
        mpv::Border::Repeat => planelink::Border::Repeat,
        mpv::Border::Mirror => planelink::Border::Mirror,
    };
    image.sampled(if is_linear { Filter::Linear } else { Filter::Nearest }, border)
}

fn format_of(image: &mpv::Image) -> Format {
    use Format::*;
    let formats = match image.encoding {
        Encoding::Unorm8 => [R8Unorm, Rg8Unorm, Rgba8Unorm],
        Encoding::Unorm16 => [R16Unorm, Rg16Unorm, Rgba16Unorm],
        Encoding::Snorm16 => [R16Snorm, Rg16Snorm, Rgba16Snorm],
        Encoding::Float16 => [R16Float, Rg16Float, Rgba16Float],
        Encoding::Float32 => [R32Float, Rg32Float, Rgba32Float],
        Encoding::Uint32 => [R32Uint; 3],
    };
    formats[image.channels as usize / 2]
}
