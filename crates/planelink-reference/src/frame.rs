//! The reference frame: its planes, its work and its right answer. It knows no graphics API.

use std::{str::FromStr, sync::LazyLock};

use planelink::{
    Binding, Dispatch, Format, Launch, Link, Memory, Module, Plane, PlaneDesc, Resource, Route, Shader, Work,
};

/// Colour, depth, motion and output.
pub const FORMATS: [Format; 4] = [Format::Rgba16Float, Format::R32Float, Format::Rg16Float, Format::Rgba16Float];
/// The size of one texel of the output.
pub const OUTPUT_TEXEL_BYTES: usize = 8;
const SCALE: u32 = 3;
/// The texels of one of the shader's workgroups.
const TILE: [u32; 2] = [16, 64];

/// The size of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sides = crate::parse_size(text).filter(|sides| sides.iter().all(|side| (8..=16384).contains(side)));
        let [width, height] = sides.ok_or("give 1080p, 1440p, 4K, 8K, or WIDTHxHEIGHT with sides from 8 to 16384")?;
        Ok(Self { width, height })
    }
}

impl Size {
    /// The size of each plane.
    pub fn planes(self) -> [[u32; 2]; 4] {
        let small = [self.width.div_ceil(SCALE).next_multiple_of(8), self.height.div_ceil(SCALE)];
        [small, small, [self.width, self.height], [self.width, self.height]]
    }

    /// The output texel that is checked in a frame that is not checked whole.
    pub fn spot(self, frame: u32) -> [u32; 2] {
        [self.width - 1 - frame % self.width, self.height - 1 - frame % self.height]
    }

    /// Counts the wrong frames, given each frame's spot and then all of the last frame.
    pub fn wrong_frames(self, spots: &[u8], last: &[u8]) -> u32 {
        let spots = spots.as_chunks::<OUTPUT_TEXEL_BYTES>().0;
        let final_frame = spots.len() as u32 - 1;
        let texels = || (0..).zip(last.as_chunks::<OUTPUT_TEXEL_BYTES>().0);
        let whole =
            || texels().all(|(index, texel)| is_right(texel, [index % self.width, index / self.width], final_frame));
        let right = |(frame, texel): &(u32, &[u8; 8])| {
            is_right(texel, self.spot(*frame), *frame) && (*frame < final_frame || whole())
        };
        (0..).zip(spots).filter(|spot| !right(spot)).count() as u32
    }
}

/// What the noise shader draws.
fn noise([x, y]: [u32; 2], plane: u32, frame: u32) -> [f32; 4] {
    let mixed = x.wrapping_mul(73_856_093) ^ y.wrapping_mul(19_349_663) ^ (frame * 3 + plane).wrapping_mul(83_492_791);
    mixed.wrapping_mul(2_654_435_761).to_le_bytes().map(f32::from)
}

fn shade(colour: [f32; 4], depth: [f32; 4], motion: [f32; 4]) -> [f32; 4] {
    [colour[0] + motion[0], colour[1] + motion[1], colour[2] + depth[0], colour[3] + depth[0]]
}

/// The bits of every sum of two noise values. Decoding each texel of an 8K frame instead would take seconds.
static HALVES: LazyLock<[[u8; 2]; 512]> = LazyLock::new(|| {
    std::array::from_fn(|sum| {
        let mut bits = [0; 2];
        Format::R16Float.encode([sum as f32; 4], &mut bits);
        bits
    })
});

fn is_right(texel: &[u8; OUTPUT_TEXEL_BYTES], at: [u32; 2], frame: u32) -> bool {
    let small = [at[0] / SCALE, at[1] / SCALE];
    let [r, g, b, a] = shade(noise(small, 0, frame), noise(small, 1, frame), noise(at, 2, frame));
    texel == [HALVES[r as usize], HALVES[g as usize], HALVES[b as usize], HALVES[a as usize]].as_flattened()
}

/// The frame, declared to a link.
pub struct Reference {
    planes: [Plane; 4],
    /// What makes the output from the inputs.
    pub work: Work,
}

impl Reference {
    /// Declares the planes, and the work as a shader.
    pub fn with_shader(link: &mut Link, size: Size) -> planelink::Result<Self> {
        let planes @ [colour, depth, motion, output] = declare(link, size)?;
        let shader = Shader::glsl("reference", include_str!("../shaders/reference.glsl"))?;
        let dispatch = Dispatch::new(&shader).over(output).tile(TILE).input(colour).input(depth).input(motion);
        // SAFETY: the header keeps the shader within its planes.
        Ok(Self { planes, work: unsafe { link.program([dispatch.output(output).into()]) }? })
    }

    /// Declares the planes, and a kernel that suits the route. With `publish` it waits for a consumer of that name.
    pub fn new(link: &mut Link, size: Size, route: Route, publish: Option<&str>) -> planelink::Result<Self> {
        let planes @ [.., output] = declare(link, size)?;
        if let Some(name) = publish {
            let work = link.publish(name, &planes, planelink::publish::Mode::EveryFrame)?;
            link.wait_for_consumer(&work, std::time::Duration::MAX)?;
            return Ok(Self { planes, work });
        }

        link.allows(route)?;
        let Some(code) = planelink::include_builds!("../kernels", "reference").code(link.compute()) else {
            return Ok(Self { planes, work: on_host(link, planes)? });
        };
        let module = Module::new(code)?;
        let launch = match route.memory() {
            Memory::Image => {
                planes.map(Plane::surface).into_iter().fold(Launch::new(&module, "on_surfaces"), Launch::argument)
            }
            _ => {
                let arguments = planes.map(Plane::pointer).into_iter().chain(planes.map(Plane::pitch));
                arguments.fold(Launch::new(&module, "on_buffers"), Launch::argument)
            }
        };
        let launch = launch.over(output).argument(output.width()).argument(output.height());
        // SAFETY: the kernel stays within the output, and the inputs are at least a third of its size.
        Ok(Self { planes, work: unsafe { link.kernels([launch]) }? })
    }

    /// Binds textures of the [`FORMATS`], in their order.
    pub fn bind<'a>(&self, textures: &'a [impl AsRef<Resource>; 4]) -> [Binding<'a>; 4] {
        std::array::from_fn(|index| self.planes[index].bind(&textures[index]))
    }
}

fn declare(link: &mut Link, size: Size) -> planelink::Result<[Plane; 4]> {
    let [[small_width, small_height], .., [width, height]] = size.planes();
    Ok([
        link.plane(PlaneDesc::input("colour", FORMATS[0], small_width, small_height))?,
        link.plane(PlaneDesc::input("depth", FORMATS[1], small_width, small_height))?,
        link.plane(PlaneDesc::input("motion", FORMATS[2], width, height))?,
        link.plane(PlaneDesc::output("output", FORMATS[3], width, height))?,
    ])
}

fn on_host(link: &mut Link, planes: [Plane; 4]) -> planelink::Result<Work> {
    link.host_callback(&planes, move |frame| {
        let (colour, depth, motion) = (frame.input(planes[0])?, frame.input(planes[1])?, frame.input(planes[2])?);
        frame.output(planes[3])?.fill(|x, y| {
            let [small_x, small_y] = [x, y].map(|side| (side / SCALE) as i32);
            shade(colour.load(small_x, small_y), depth.load(small_x, small_y), motion.load(x as i32, y as i32))
        });
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_size_is_the_yardsticks() {
        assert_eq!("1440P".parse::<Size>().unwrap().planes(), [[856, 480], [856, 480], [2560, 1440], [2560, 1440]]);
        assert!("0x8".parse::<Size>().is_err());
    }

    #[test]
    fn a_stale_spot_and_one_bad_texel_of_the_last_frame_are_counted() {
        let size = Size { width: 9, height: 8 };
        let right = |at: [u32; 2], frame| {
            let (small, mut texel) = (at.map(|side| side / SCALE), [0; 8]);
            FORMATS[3].encode(shade(noise(small, 0, frame), noise(small, 1, frame), noise(at, 2, frame)), &mut texel);
            texel
        };
        let mut spots: Vec<u8> = (0..3).flat_map(|frame| right(size.spot(frame), frame)).collect();
        let mut last: Vec<u8> = (0..72).flat_map(|index| right([index % 9, index / 9], 2)).collect();
        assert_eq!(size.wrong_frames(&spots, &last), 0);
        spots[8..16].copy_from_slice(&right(size.spot(1), 0));
        last[1] ^= 1;
        assert_eq!(size.wrong_frames(&spots, &last), 2);
    }
}
