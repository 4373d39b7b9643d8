//! The planes, and the work that is done on them.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use planelink::{Compute, Format, Launch, Link, Module, Plane, PlaneDesc, Scratch, Variable, Work};

use crate::{cpu, gpu::Size};

/// For each input texel, two of the kernels' `Survey`.
const SURVEY_BYTES: u64 = 2 * 48;
/// For each output texel, two of `Rgba16Float`.
const HISTORY_BYTES: u64 = 2 * 8;

/// The module among `$stem`'s that suits a back end.
macro_rules! module {
    ($stem:literal, $compute:expr) => {
        planelink::Module::new(match $compute {
            planelink::Compute::Hip => &include_bytes!(concat!($stem, ".hsaco"))[..],
            planelink::Compute::Zluda => include_bytes!(concat!($stem, ".linear.ptx")),
            _ => include_bytes!(concat!($stem, ".ptx")),
        })
    };
}

/// The kernels' `Frame`.
#[derive(Clone, Copy, Default, bytemuck::NoUninit)]
#[repr(C)]
pub struct Frame {
    pub jitter: [f32; 2],
    pub count: u32,
}

impl Frame {
    /// The R2 sequence, whose every run of points covers a pixel evenly.
    pub fn nth(count: u32) -> Self {
        let jitter =
            [0.754_877_666_246_692_7, 0.569_840_290_998_053_2].map(|step| (0.5 + step * f64::from(count)).fract());
        Self { jitter: jitter.map(|share| share as f32 - 0.5), count }
    }
}

#[derive(Clone, Copy)]
pub struct Planes {
    pub colour: Plane,
    pub depth: Plane,
    pub motion: Plane,
    pub output: Plane,
}

impl Planes {
    pub fn new(link: &mut Link, shown: Size) -> Result<Self> {
        let Size { width, height } = shown.drawn();
        Ok(Self {
            colour: link.plane(PlaneDesc::input("colour", Format::Rgba16Float, width, height))?,
            depth: link.plane(PlaneDesc::input("depth", Format::D32Float, width, height))?,
            motion: link.plane(PlaneDesc::input("motion", Format::Rg16Float, width, height))?,
            output: link.plane(PlaneDesc::output("output", Format::Rgba16Float, shown.width, shown.height))?,
        })
    }
}

/// The command's built-in `upscale`: Catmull-Rom on one frame.
pub fn spatial(link: &mut Link, Planes { colour, output, .. }: Planes) -> Result<Work> {
    if link.compute() == Compute::Cpu {
        return Ok(link.host_callback(&[colour, output], move |frame| {
            cpu::spatial(frame.input(colour)?, &mut frame.output(output)?);
            Ok(())
        })?);
    }
    let module = module!("../../planelink-cli/kernels/builtin", link.compute())?;
    // SAFETY: the kernel keeps to its planes.
    Ok(unsafe { link.kernels([Launch::new(&module, "upscale").over(output).argument(colour).argument(output)]) }?)
}

pub struct Temporal {
    pub work: Work,
    frame: Sink,
}

enum Sink {
    Kernels(Variable<Frame>),
    /// A wgpu link has run a host callback by the time that `submit` returns, so one value is enough.
    Callback(Arc<Mutex<Frame>>),
}

impl Temporal {
    pub fn new(link: &mut Link, planes: Planes, shown: Size) -> Result<Self> {
        if link.compute() == Compute::Cpu {
            return Self::on_cpu(link, planes, shown);
        }
        let Planes { colour, depth, motion, output } = planes;
        let module: Module = module!("../kernels/temporal", link.compute())?;
        let surveys = Scratch::zeroed(SURVEY_BYTES * shown.drawn().texels() as u64);
        let history = Scratch::zeroed(HISTORY_BYTES * shown.texels() as u64);
        let frame = Variable::new(Frame::default());
        let survey = Launch::new(&module, "survey").over(colour).argument(colour).argument(depth).argument(motion);
        let accumulate = Launch::new(&module, "accumulate").over(output).argument(colour).argument(output);
        let launches = [
            survey.argument(&surveys).argument(&frame),
            accumulate.argument(&surveys).argument(&history).argument(&frame),
        ];
        // SAFETY: the kernels keep to their planes, and the scratch has room for the planes at their largest.
        Ok(Self { work: unsafe { link.kernels(launches) }?, frame: Sink::Kernels(frame) })
    }

    fn on_cpu(link: &mut Link, Planes { colour, depth, motion, output }: Planes, shown: Size) -> Result<Self> {
        let (mut history, next) = (cpu::History::new(shown), Arc::new(Mutex::new(Frame::default())));
        let frame = Sink::Callback(next.clone());
        let work = link.host_callback(&[colour, depth, motion, output], move |planes| {
            let inputs = [planes.input(colour)?, planes.input(depth)?, planes.input(motion)?];
            let frame = *next.lock().map_err(|error| error.to_string())?;
            cpu::temporal(inputs, &mut planes.output(output)?, &mut history, frame);
            Ok(())
        })?;
        Ok(Self { work, frame })
    }

    /// Describes the frame that is submitted next.
    pub fn set(&self, frame: Frame) {
        match &self.frame {
            Sink::Kernels(variable) => variable.set(frame),
            Sink::Callback(next) => *next.lock().unwrap_or_else(|poisoned| poisoned.into_inner()) = frame,
        }
    }
}
