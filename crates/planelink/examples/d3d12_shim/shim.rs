//! The shim. It owns none of the Direct3D 12 objects, and sees the game only in three hooks.

use std::{collections::HashMap, ffi::c_void};

use planelink::{
    Access, Binding, Delivery, Launch, Link, Module, Options, Plane, PlaneDesc, Result, Synchronization, Ticket, Work,
    d3d12::{self, DeviceDesc, State, Texture, TextureDesc},
};

/// Colour, depth, motion and output: each an `ID3D12Resource`, with the state that the game has it in.
pub type Textures = [(*mut c_void, State); 4];

/// What to do where the work cannot be inline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// Cut the game's list in two, and run the work between the halves. The output is the same frame's.
    Split,
    /// Leave the list whole, and give each frame the output of the one before.
    Late,
}

/// The game's command list, as the proxy that a shim puts in its place shows it.
pub trait List {
    /// The open `ID3D12GraphicsCommandList`.
    fn current(&self) -> *mut c_void;
    /// Closes it, and goes on in a new one with the same bindings.
    fn split(&mut self);
    /// Submits the oldest piece that has not been submitted, if there is one.
    fn submit_piece(&mut self);
}

pub struct Shim {
    device: d3d12::Device,
    link: Link,
    planes: [Plane; 4],
    work: Work,
    /// `None` where the kernel goes straight into the game's list.
    pub fallback: Option<Fallback>,
    /// Games rotate a few textures. Each holds a reference.
    known: HashMap<*mut c_void, Texture>,
    /// The frame whose inputs are in the list being recorded, and the one whose outputs are.
    inputs: Option<Ticket>,
    late_outputs: Option<Ticket>,
    /// Frames that have failed. Each holds a slot until it is cancelled, which must wait until its list has gone.
    abandoned: Vec<Ticket>,
}

impl Shim {
    /// # Safety
    /// Here and below, the pointers are the game's live objects, and the states are true.
    pub unsafe fn new(device: *mut c_void, queue: *mut c_void, first: Textures, fallback: Fallback) -> Result<Self> {
        // SAFETY: passed on to the caller.
        let device = unsafe { d3d12::Device::new(DeviceDesc::new(device, queue)) }?;
        // A software renderer needs this long. In a game, keep the default.
        let mut link = device.link(Options::new().timeout(std::time::Duration::from_secs(20)))?;
        let mut known = HashMap::new();
        // SAFETY: passed on to the caller.
        let textures = unsafe { wrap(&device, &mut known, first) }?;
        let mut plane = |name, access, texture: &Texture| {
            link.plane(PlaneDesc::new(name, access, texture.format(), texture.width(), texture.height()))
        };
        let planes = [
            plane("colour", Access::Read, &textures[0])?,
            plane("depth", Access::Read, &textures[1])?,
            plane("motion", Access::Read, &textures[2])?,
            plane("output", Access::Write, &textures[3])?,
        ];
        let work = work(&mut link, planes)?;
        let choice = link.explain(&work, &bind(planes, &textures))?;
        let fallback = (choice.route.sync() != Synchronization::Inline).then_some(fallback);
        Ok(Self {
            device,
            link,
            planes,
            work,
            fallback,
            known,
            inputs: None,
            late_outputs: None,
            abandoned: Vec::new(),
        })
    }

    /// The game calls this in the middle of a command list, where it wants the output.
    pub unsafe fn evaluate(&mut self, list: &mut impl List, textures: Textures) -> Result<()> {
        // SAFETY: the list is open, and `execute` submits each piece of it once, in the order that the link needs.
        unsafe {
            let textures = wrap(&self.device, &mut self.known, textures)?;
            let (bindings, commands) = (bind(self.planes, &textures), d3d12::commands(list.current()));
            match self.fallback {
                None => self.inputs = Some(self.link.record(commands, &self.work, &bindings)?),
                Some(Fallback::Split) => {
                    let ticket = self.link.record_inputs(commands, &self.work, &bindings, Delivery::SameFrame)?;
                    list.split();
                    let rest = d3d12::commands(list.current());
                    self.inputs = self.advance(Some(ticket), |link, ticket| link.record_outputs(rest, ticket, &[]))?;
                }
                Some(Fallback::Late) => {
                    let ticket = self.link.record_inputs(commands, &self.work, &bindings, Delivery::Late)?;
                    let (previous, output) = (self.inputs.replace(ticket), &bindings[3..]);
                    self.late_outputs =
                        self.advance(previous, |link, ticket| link.record_outputs(commands, ticket, output))?;
                }
            }
        }
        Ok(())
    }

    /// The hook on `ExecuteCommandLists`, for a list that [`Self::evaluate`] was given. The game's commands are
    /// submitted whatever becomes of the work.
    pub fn execute(&mut self, list: &mut impl List) -> Result<()> {
        let (previous, current) = (self.late_outputs.take(), self.inputs.take());
        let joined = self.advance(previous, Link::join_work);
        list.submit_piece();
        let started = match self.fallback {
            None => Ok(()),
            Some(Fallback::Split) => self.advance(current, Link::submit_work).map(drop),
            Some(Fallback::Late) => self.advance(current, Link::start_work).map(|ticket| self.inputs = ticket),
        };
        list.submit_piece();
        // An inline frame is only recorded, so nothing else frees what the game has dropped, or notices a fault.
        self.link.tidy();
        joined.and(started).and(self.cancel_abandoned())
    }

    /// The hook on `Reset` and `Release`, for such a list that the game has not submitted.
    pub fn discard(&mut self) -> Result<()> {
        self.abandoned.extend([self.late_outputs.take(), self.inputs.take()].into_iter().flatten());
        self.cancel_abandoned()
    }

    /// For a game that resizes. Its old textures are let go by a later [`Self::execute`], once the GPU is done with them.
    pub fn forget_textures(&mut self) {
        self.known.clear();
    }

    /// Takes a frame, if there is one, a step further, and abandons it if that fails.
    fn advance(
        &mut self,
        ticket: Option<Ticket>,
        step: impl FnOnce(&mut Link, &Ticket) -> Result<()>,
    ) -> Result<Option<Ticket>> {
        if let Some(Err(error)) = ticket.as_ref().map(|ticket| step(&mut self.link, ticket)) {
            self.abandoned.extend(ticket);
            return Err(error);
        }
        Ok(ticket)
    }

    fn cancel_abandoned(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for ticket in self.abandoned.drain(..) {
            outcome = outcome.and(self.link.cancel(ticket));
        }
        outcome
    }
}

impl Drop for Shim {
    fn drop(&mut self) {
        // The last late frame has no next one to deliver it.
        let _ = self.discard();
    }
}

unsafe fn wrap(
    device: &d3d12::Device,
    known: &mut HashMap<*mut c_void, Texture>,
    textures: Textures,
) -> Result<[Texture; 4]> {
    // SAFETY: passed on to the caller.
    let mut wrap = |(resource, state)| unsafe {
        match known.get(&resource) {
            Some(texture) => texture.with_state(state),
            None => device
                .wrap_texture(TextureDesc::new(resource, state))
                .inspect(|texture| drop(known.insert(resource, texture.clone()))),
        }
    };
    Ok([wrap(textures[0])?, wrap(textures[1])?, wrap(textures[2])?, wrap(textures[3])?])
}

fn bind(planes: [Plane; 4], textures: &[Texture; 4]) -> [Binding<'_>; 4] {
    std::array::from_fn(|index| planes[index].bind(&textures[index]))
}

/// `kernels/shim.cu`, or with no GPU driver the same in Rust.
fn work(link: &mut Link, planes @ [colour, depth, motion, output]: [Plane; 4]) -> Result<Work> {
    let Some(code) = planelink::include_builds!("../../kernels/shim").code(link.compute()) else {
        return link.host_callback(&planes, move |frame| {
            let (colour, depth, motion) = (frame.input(colour)?, frame.input(depth)?, frame.input(motion)?);
            let mut output = frame.output(output)?;
            let (width, height) = (output.as_plane().width(), output.as_plane().height());
            output.fill(|x, y| {
                let (x, y) = ((x * colour.width() / width) as i32, (y * colour.height() / height) as i32);
                let ([right, down, ..], light) = (motion.load(x, y), 1.0 - depth.load(x, y)[0]);
                let [red, green, blue, alpha] = colour.load(x + right as i32, y + down as i32);
                [red * light, green * light, blue * light, alpha]
            });
            Ok(())
        });
    };
    let launch = planes.into_iter().fold(Launch::new(&Module::new(code)?, "enlarge").over(output), Launch::argument);
    // SAFETY: the kernel header keeps every access within the planes.
    unsafe { link.kernels([launch]) }
}
