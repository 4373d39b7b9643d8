//! The shim. It owns none of the Direct3D 12 objects, and serves one list at a time.

use std::ffi::c_void;

use planelink::{
    Access, Binding, Launch, Link, Module, Options, Plane, PlaneDesc, Result, Synchronization, Work,
    d3d12::{self, DeviceDesc, State, Texture, TextureDesc},
};

pub struct Shim {
    link: Link,
    planes: [Plane; 4],
    textures: [Texture; 4],
    work: Work,
    pub is_inline: bool,
}

impl Shim {
    /// The textures are the colour, the depth, the motion and the output.
    ///
    /// # Safety
    /// The pointers are the game's live objects, and the textures are in that state around each frame.
    pub unsafe fn new(
        device: *mut c_void,
        queue: *mut c_void,
        textures: [*mut c_void; 4],
        state: State,
    ) -> Result<Self> {
        // SAFETY: passed on to the caller.
        let device = unsafe { d3d12::Device::new(DeviceDesc::new(device, queue)) }?;
        // SAFETY: passed on to the caller.
        let [colour, depth, motion, output] =
            textures.map(|resource| unsafe { device.wrap_texture(TextureDesc::new(resource, state)) });
        let textures = [colour?, depth?, motion?, output?];
        // A software renderer needs this long. In a game, keep the default.
        let mut link = device.link(Options::new().timeout(std::time::Duration::from_secs(20)))?;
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
        let is_inline = link.explain(&work, &bind(planes, &textures))?.route.sync() == Synchronization::Inline;
        Ok(Self { link, planes, textures, work, is_inline })
    }

    /// The game calls this in the middle of a list, where it wants the output. `flush` submits the list so far, and
    /// opens another.
    ///
    /// # Safety
    /// The list is open, and is submitted once.
    pub unsafe fn evaluate(&mut self, list: *mut c_void, flush: impl FnOnce()) -> Result<()> {
        let bindings = bind(self.planes, &self.textures);
        if self.is_inline {
            // SAFETY: passed on to the caller.
            return unsafe { self.link.record(d3d12::commands(list), &self.work, &bindings) }.map(drop);
        }
        flush();
        self.link.submit(&self.work, &bindings).map(drop)
    }
}

fn bind(planes: [Plane; 4], textures: &[Texture; 4]) -> [Binding<'_>; 4] {
    std::array::from_fn(|index| planes[index].bind(&textures[index]))
}

/// `kernels/shim.cu`, or with no GPU driver the same in Rust.
fn work(link: &mut Link, planes @ [colour, depth, motion, output]: [Plane; 4]) -> Result<Work> {
    let Some(code) = planelink::include_builds!("../../kernels", "shim").code(link.compute()) else {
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
