//! A link whose every frame has data of its own, checked texel by texel.

use std::time::Instant;

use planelink::vulkan::{Headless, Readback, Texture};
use planelink::{
    Binding, ErrorKind, Format, FrameId, Launch, Link, Memory, Module, Options, Plane, PlaneDesc, Report, Result,
    Synchronization, Variable, Work,
};
use planelink_test_driver::{Flavour, KERNEL, Stall};

use crate::rig::{PATIENCE, Rig};

pub const SIZE: [u32; 2] = [67, 19];

/// As in faults.cu.
fn pattern(x: u32, y: u32, step: u32) -> u32 {
    let word = (x.wrapping_mul(0x2545_f491) ^ y.wrapping_mul(0x9e37_79b9)).wrapping_add(step.wrapping_mul(0x61c8_8647));
    (word ^ word >> 16) & 0x7fff_ffff
}

pub fn picture([width, height]: [u32; 2], step: u32) -> Vec<u8> {
    let texels: Vec<u32> = (0..height).flat_map(|y| (0..width).map(move |x| pattern(x, y, step))).collect();
    bytemuck::cast_slice(&texels).to_vec()
}

#[track_caller]
pub fn assert_picture(bytes: &[u8], size: [u32; 2], step: u32) {
    let wanted = picture(size, step);
    assert_eq!(bytes.len(), wanted.len());
    if let Some(at) = std::iter::zip(bytes, &wanted).position(|(got, wanted)| got != wanted) {
        let texel: u32 = bytemuck::pod_read_unaligned(&bytes[at / 4 * 4..][..4]);
        let cause =
            if texel >> 31 == 1 { format!("step {} had a wrong input", texel << 1 >> 1) } else { "stale".into() };
        panic!("texel {} of step {step} is {texel:#x}: {cause}", at / 4);
    }
}

pub fn code(rig: &Rig) -> &'static [u8] {
    let compute = match rig.stand_in.as_ref().map_or(Flavour::Cuda, |stand_in| stand_in.flavour()) {
        Flavour::Cuda => planelink::Compute::Cuda,
        Flavour::Zluda => planelink::Compute::Zluda,
        _ => planelink::Compute::Hip,
    };
    let faults = planelink_test_kernels::FAULTS;
    planelink::Builds::new(faults.ptx, faults.linear_ptx, faults.amd).code(compute).unwrap()
}

#[derive(Clone)]
pub struct Textures {
    pub input: Texture,
    pub output: Texture,
}

impl Textures {
    pub fn new(rig: &Rig, [width, height]: [u32; 2]) -> Result<Self> {
        let route = rig.setup.route;
        let is_imported = route.memory() == Memory::Image && route.sync() != Synchronization::Inline;
        let create = if is_imported { Headless::shared_texture } else { Headless::texture };
        let create = || create(&rig.gpu, Format::R32Uint, width, height);
        Ok(Self { input: create()?, output: create()? })
    }

    pub fn size(&self) -> [u32; 2] {
        [self.input.width(), self.input.height()]
    }

    pub fn bind(&self, [input, output]: [Plane; 2]) -> [Binding<'_>; 2] {
        [input.bind(&self.input), output.bind(&self.output)]
    }
}

/// A frame on its way, with the output as the graphics queue saw it straight afterwards.
pub struct Sent {
    pub frame: FrameId,
    pub output: Readback,
    size: [u32; 2],
    step: u32,
}

pub struct Scene {
    pub link: Link,
    pub planes: [Plane; 2],
    pub textures: Textures,
    pub work: Work,
    pub step: Variable<u32>,
    pub trap: Variable<u32>,
    stall_milliseconds: Variable<u32>,
    steps: u32,
    rig: Rig,
}

impl Scene {
    pub fn new(rig: &Rig, options: Options) -> Result<Self> {
        let mut link = rig.gpu.device().link(options)?;
        let [width, height] = SIZE;
        let input = link.plane(PlaneDesc::input("in", Format::R32Uint, width, height))?;
        let output = link.plane(PlaneDesc::output("out", Format::R32Uint, width, height))?;
        let (module, [step, trap, stall_milliseconds]) = (Module::new(code(rig))?, [0; 3].map(Variable::new));
        let launches = [
            Launch::new(&module, "misbehave").block([1; 3]).argument(&trap).argument(&stall_milliseconds),
            Launch::new(&module, "advance").over(output).argument(input).argument(output).argument(&step),
        ];
        // SAFETY: the kernels end, and touch only their planes.
        let work = unsafe { link.kernels(launches) }?;
        let (planes, textures) = ([input, output], Textures::new(rig, SIZE)?);
        Ok(Self { link, planes, textures, work, step, trap, stall_milliseconds, steps: 0, rig: rig.clone() })
    }

    /// Resizes the planes, and replaces the textures.
    pub fn resize(&mut self, size: [u32; 2]) -> Result<()> {
        self.planes.into_iter().try_for_each(|plane| self.link.resize(plane, size[0], size[1]))?;
        self.textures = Textures::new(&self.rig, size)?;
        Ok(())
    }

    /// Queues a new input for the next frame, and returns the step that its output should show.
    pub fn draw(&mut self, textures: &Textures) -> Result<u32> {
        // Steps are two apart, so that no frame's output is another's input.
        self.steps += 2;
        self.step.set(self.steps);
        self.rig.gpu.write(&textures.input, &picture(textures.size(), self.steps))?;
        Ok(self.steps + 1)
    }

    pub fn send(&mut self) -> Result<Sent> {
        let textures = self.textures.clone();
        let step = self.draw(&textures)?;
        let frame = self.link.submit(&self.work, &textures.bind(self.planes))?;
        self.sent(frame, &textures, step)
    }

    pub fn sent(&self, frame: FrameId, textures: &Textures, step: u32) -> Result<Sent> {
        Ok(Sent { frame, output: self.rig.gpu.read(&textures.output)?, size: textures.size(), step })
    }

    /// Sends a frame whose work stalls: on a stand-in until the result is dropped, and on a GPU for a second.
    pub fn send_stalled(&mut self) -> (Sent, Option<Stall>) {
        let stall = self.rig.stand_in.as_ref().map(|stand_in| stand_in.stall(KERNEL));
        self.stall_milliseconds.set(1000);
        let sent = self.send().unwrap();
        self.stall_milliseconds.set(0);
        stall.iter().for_each(Stall::wait_until_reached);
        (sent, stall)
    }

    /// Returns the frame's failure. A frame that is reported as good and is wrong fails the test.
    #[track_caller]
    pub fn check(&mut self, sent: Sent) -> Result<Report> {
        let report = self.link.wait(sent.frame)?;
        sent.check_output()?;
        Ok(report)
    }

    #[track_caller]
    pub fn frame(&mut self) -> Result<Report> {
        let sent = self.send()?;
        self.check(sent)
    }

    /// Sends frames until one is good. With a short timeout even sound ones can overrun on a loaded machine.
    #[track_caller]
    pub fn recover(&mut self) {
        let start = Instant::now();
        while let Err(error) = self.frame() {
            assert!(matches!(error.kind(), ErrorKind::Busy | ErrorKind::Timeout), "{error}");
            assert!(start.elapsed() < PATIENCE, "the link did not recover: {error}");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

impl Sent {
    #[track_caller]
    pub fn check_output(self) -> Result<()> {
        assert_picture(&self.output.wait()?, self.size, self.step);
        Ok(())
    }
}
