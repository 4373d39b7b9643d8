//! Runs the kernels as host code or on a GPU, on images in each kind of memory.

use std::process::Command;

use bytemuck::{Pod, Zeroable};
use planelink::Format;
use planelink::driver::raw::Library;
use planelink::driver::{
    Api, Array, ArrayShape, Code, Context, DeviceBuffer, Driver, Element, Filter, Module, Place, Stream, Surface,
    Texture,
};

use crate::support::succeeds;

/// The used rectangle lies this far from an image's corner, and as far from the opposite one.
pub const MARGIN: [usize; 2] = [3, 1];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Linear,
    Planar,
    Surface,
    Texture,
}

#[derive(Clone)]
pub struct Image {
    pub format: Format,
    pub storage: Storage,
    /// The size of the used rectangle.
    pub size: [usize; 2],
    /// Every texel, with the margin, row by row.
    pub bytes: Vec<u8>,
}

impl Image {
    /// With 65,536 texels, each 16-bit lane of a texel takes every value.
    pub fn noise(format: Format, storage: Storage, size: [usize; 2], seed: usize) -> Self {
        let mut image = Self { format, storage, size, bytes: Vec::new() };
        image.bytes = vec![0xa5; image.row_bytes() * image.rows()];
        for (index, at) in image.places().enumerate() {
            for (place, byte) in image.texel_mut(at).iter_mut().enumerate() {
                let lane = (index + seed) * (40_503 + place / 2 * 7_918) + place / 2 * 12_345;
                *byte = (lane >> (place % 2 * 8)) as u8;
            }
        }
        image
    }

    pub fn places(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        let [width, height] = self.size;
        (0..width * height).map(move |index| [index % width, index / width])
    }

    pub fn texel(&self, at: [usize; 2]) -> &[u8] {
        &self.bytes[self.offset(at)..][..self.texel_bytes()]
    }

    pub fn texel_mut(&mut self, at: [usize; 2]) -> &mut [u8] {
        let (offset, length) = (self.offset(at), self.texel_bytes());
        &mut self.bytes[offset..][..length]
    }

    fn offset(&self, [x, y]: [usize; 2]) -> usize {
        (y + MARGIN[1]) * self.row_bytes() + (x + MARGIN[0]) * self.texel_bytes()
    }

    fn texel_bytes(&self) -> usize {
        self.format.texel_bytes() as usize
    }

    fn row_bytes(&self) -> usize {
        (self.size[0] + 2 * MARGIN[0]) * self.texel_bytes()
    }

    fn rows(&self) -> usize {
        self.size[1] + 2 * MARGIN[1]
    }

    /// The type and number of the elements that a texel is stored as.
    fn elements(&self) -> (Element, usize) {
        let name = format!("{:?}", self.format);
        let element = match self.format.texel_bytes() / self.format.channels() {
            _ if name.contains("B10") || name.contains("b10") => return (Element::U32, 1),
            1 => Element::U8,
            2 if name.ends_with("Float") => Element::F16,
            2 if name.ends_with("Snorm") => Element::I16,
            2 => Element::U16,
            _ if name.contains("Float") => Element::F32,
            _ => Element::U32,
        };
        (element, self.format.channels() as usize)
    }

    /// How many separate arrays of channels linear memory holds.
    fn layers(&self) -> usize {
        if self.storage == Storage::Planar { self.elements().1 } else { 1 }
    }

    /// For each element in linear memory, its offset in `bytes`; and the size of an element.
    fn order(&self) -> (impl Iterator<Item = usize> + use<>, usize) {
        let (texel, length) = (self.texel_bytes(), self.bytes.len());
        let element = texel / self.layers();
        ((0..self.layers()).flat_map(move |layer| (layer * element..length).step_by(texel)), element)
    }
}

/// The header's `pl_plane`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Plane {
    address: u64,
    surface: u64,
    texture: u64,
    channel_stride: u64,
    pitch: u32,
    rectangle: [i32; 4],
    format: u16,
    abi: u8,
    memory: u8,
}

/// Where a kernel finds an image or a list of values.
enum Held {
    Host(Vec<u128>),
    Device(DeviceBuffer),
    Array { array: Array, _surface: Surface, _texture: Option<Texture> },
}

pub enum Machine {
    Host(Library),
    Gpu { stream: Stream, modules: [Module; 2] },
}

impl Machine {
    /// Builds the kernels with the system's C++ compiler.
    pub fn host() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (source, library) = (folder.path().join("kernels.cpp"), folder.path().join("kernels.so"));
        let text = [
            planelink_test_kernels::BUILT_IN.source,
            planelink_test_kernels::HEADER.source,
            "PL_KERNEL void set_thread(int x, int y) { pl_host_thread() = {x, y}; }",
        ];
        std::fs::write(&source, text.concat()).unwrap();
        std::fs::write(folder.path().join("planelink_kernel.h"), planelink::KERNEL_HEADER).unwrap();
        let options = ["-std=c++14", "-O1", "-ffp-contract=off", "-shared", "-fPIC", "-o"];
        succeeds(Command::new("c++").args(options).arg(&library).arg(source));
        // SAFETY: it was built just now, and has no initialisers.
        Self::Host(unsafe { Library::open(&library) }.unwrap())
    }

    pub fn gpu() -> Self {
        let context = Context::primary(&Driver::load(Api::Cuda).unwrap(), 0).unwrap();
        let texts = [planelink_test_kernels::BUILT_IN.ptx, planelink_test_kernels::HEADER.ptx];
        let modules = texts.map(|text| Module::load(&context, &Code::new(text).unwrap()).unwrap());
        Self::Gpu { stream: Stream::new(&context).unwrap(), modules }
    }

    /// The kinds of memory that can hold this format here.
    pub fn storages(&self, format: Format, written: bool) -> Vec<Storage> {
        // A CUDA texture knows nothing of channel order, curves or packing. Vulkan's are tested with the link.
        let unknown = ["Bgra", "Srgb", "B10", "b10", "D24"].iter().any(|part| format!("{format:?}").contains(part));
        let count = match self {
            Self::Host(_) => 2,
            Self::Gpu { .. } if written || unknown => 3,
            Self::Gpu { .. } => 4,
        };
        [Storage::Linear, Storage::Planar, Storage::Surface, Storage::Texture][..count].to_vec()
    }

    /// Runs one of the built-in kernels.
    pub fn filter(&self, kernel: &str, input: &Image, output: &mut Image) {
        let ((from, _held), (to, held)) = (self.put_image(input), self.put_image(output));
        match self {
            // SAFETY: this is the signature of the built-in kernels.
            Self::Host(library) => unsafe {
                let kernel = library.symbol::<extern "C" fn(Plane, Plane)>(kernel).unwrap();
                each_thread(library, output.size, || kernel(from, to));
            },
            Self::Gpu { stream, modules } => {
                launch(stream, &modules[0], kernel, output.size, bytemuck::bytes_of(&[from, to]))
            }
        }
        self.get_image(&held, output);
    }

    /// Runs one of the header's test kernels.
    pub fn access(&self, kernel: &str, image: &mut Image, values: &mut [[f32; 4]], stored: bool) {
        let (plane, held_image) = self.put_image(image);
        let (address, held_values) = self.put(bytemuck::cast_slice(values));
        match self {
            // SAFETY: this is the signature of the test kernels.
            Self::Host(library) => unsafe {
                let kernel = library.symbol::<extern "C" fn(Plane, u64, i32)>(kernel).unwrap();
                each_thread(library, image.size, || kernel(plane, address, stored.into()));
            },
            Self::Gpu { stream, modules } => {
                let arguments = [bytemuck::bytes_of(&plane), &address.to_le_bytes(), &i32::from(stored).to_le_bytes()];
                launch(stream, &modules[1], kernel, image.size, &arguments.concat());
            }
        }
        self.get_image(&held_image, image);
        self.get(&held_values, bytemuck::cast_slice_mut(values));
    }

    fn put(&self, bytes: &[u8]) -> (u64, Held) {
        let Self::Gpu { stream, .. } = self else {
            let mut words = vec![0u128; bytes.len().div_ceil(16)];
            bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
            return (words.as_mut_ptr().expose_provenance() as u64, Held::Host(words));
        };
        let buffer = DeviceBuffer::new(stream.context(), bytes.len() as u64).unwrap();
        // SAFETY: both have this length, and the copy is waited for.
        unsafe { stream.upload(buffer.address(), bytes.as_ptr(), bytes.len()) }.unwrap();
        stream.synchronize().unwrap();
        (buffer.address(), Held::Device(buffer))
    }

    fn get(&self, held: &Held, bytes: &mut [u8]) {
        match (self, held) {
            (Self::Gpu { stream, .. }, Held::Device(buffer)) => {
                // SAFETY: both have this length, and the copy is waited for.
                unsafe { stream.download(bytes.as_mut_ptr(), buffer.address(), bytes.len()) }.unwrap();
                stream.synchronize().unwrap();
            }
            (_, Held::Host(words)) => bytes.copy_from_slice(&bytemuck::cast_slice(words)[..bytes.len()]),
            _ => unreachable!("an array is not linear"),
        }
    }

    fn put_image(&self, image: &Image) -> (Plane, Held) {
        let rectangle = [MARGIN[0], MARGIN[1], image.size[0], image.size[1]].map(|number| number as i32);
        let mut plane = Plane { rectangle, format: image.format as u16, abi: 1, ..Plane::zeroed() };
        let (Self::Gpu { stream, .. }, Storage::Surface | Storage::Texture) = (self, image.storage) else {
            let ((order, element), layers) = (image.order(), image.layers());
            let (start, held) = self.put(&order.map(|at| &image.bytes[at..][..element]).collect::<Vec<_>>().concat());
            plane.address = start + (image.offset([0, 0]) / layers) as u64;
            plane.pitch = (image.row_bytes() / layers) as u32;
            plane.channel_stride =
                if image.storage == Storage::Planar { (image.bytes.len() / layers) as u64 } else { 0 };
            return (plane, held);
        };
        let ((element, count), pitch) = (image.elements(), image.row_bytes());
        let shape = ArrayShape::new((pitch / image.texel_bytes()) as u32, image.rows() as u32, element, count as u32);
        let array = Array::new(stream.context(), &shape.surface(true)).unwrap();
        let host = Place::Host { pointer: image.bytes.as_ptr().cast_mut(), pitch };
        // SAFETY: both have this shape, and the copy is waited for.
        unsafe { stream.copy_2d(Place::Array(&array), host, pitch, image.rows()) }.unwrap();
        stream.synchronize().unwrap();
        let surface = Surface::new(&array).unwrap();
        let texture = (image.storage == Storage::Texture).then(|| Texture::new(&array, Filter::Nearest).unwrap());
        match &texture {
            Some(texture) => (plane.texture, plane.memory) = (texture.raw(), 2),
            None => (plane.surface, plane.memory) = (surface.raw(), 1),
        }
        (plane, Held::Array { array, _surface: surface, _texture: texture })
    }

    fn get_image(&self, held: &Held, image: &mut Image) {
        if let (Self::Gpu { stream, .. }, Held::Array { array, .. }) = (self, held) {
            let (pitch, rows) = (image.row_bytes(), image.rows());
            let host = Place::Host { pointer: image.bytes.as_mut_ptr(), pitch };
            // SAFETY: both have this shape, and the copy is waited for.
            unsafe { stream.copy_2d(host, Place::Array(array), pitch, rows) }.unwrap();
            return stream.synchronize().unwrap();
        }
        let (mut linear, (order, element)) = (vec![0; image.bytes.len()], image.order());
        self.get(held, &mut linear);
        for (at, bytes) in order.zip(linear.chunks(element)) {
            image.bytes[at..][..element].copy_from_slice(bytes);
        }
    }
}

/// Calls `kernel` for every thread of the grid that a GPU would run, which overhangs the image.
fn each_thread(library: &Library, [width, height]: [usize; 2], kernel: impl Fn()) {
    // SAFETY: `Machine::host` defines it so.
    let set_thread = unsafe { library.symbol::<extern "C" fn(i32, i32)>("set_thread") }.unwrap();
    for y in 0..height.next_multiple_of(8) {
        for x in 0..width.next_multiple_of(32) {
            set_thread(x as i32, y as i32);
            kernel();
        }
    }
}

fn launch(stream: &Stream, module: &Module, kernel: &str, [width, height]: [usize; 2], arguments: &[u8]) {
    let (kernel, grid) = (module.function(kernel).unwrap(), [width.div_ceil(32) as u32, height.div_ceil(8) as u32, 1]);
    // SAFETY: the arguments describe live memory, and the launch is waited for.
    unsafe { stream.launch(&kernel, grid, [32, 8, 1], 0, arguments, &[]) }.unwrap();
    stream.synchronize().unwrap();
}
