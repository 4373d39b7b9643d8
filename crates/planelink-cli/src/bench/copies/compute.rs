//! Single copies through the compute driver.

use planelink::Resource;
use planelink::driver::{
    self, Array, ArrayShape, Context, DeviceBuffer, ExternalMemory, MappedBuffer, PinnedBuffer, Place,
};

use super::measure::{Bench, Shape, Unavailable, needs, verify};
use crate::graphics::Graphics;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Pageable,
    Pinned,
    Linear,
    Array,
}

/// An end of a copy: memory of the compute driver's, or with `None` a buffer imported from the graphics API.
type End = Option<Kind>;

const PAGEABLE: End = Some(Kind::Pageable);
const PINNED: End = Some(Kind::Pinned);
const LINEAR: End = Some(Kind::Linear);
const ARRAY: End = Some(Kind::Array);
const IMPORTED: End = None;

const CASES: [(&str, End, End); 12] = [
    ("upload", PAGEABLE, ARRAY),
    ("upload", PINNED, ARRAY),
    ("upload", PINNED, LINEAR),
    ("upload", PINNED, IMPORTED),
    ("download", ARRAY, PAGEABLE),
    ("download", ARRAY, PINNED),
    ("download", LINEAR, PINNED),
    ("download", IMPORTED, PINNED),
    ("device", LINEAR, ARRAY),
    ("device", ARRAY, LINEAR),
    ("device", LINEAR, IMPORTED),
    ("device", IMPORTED, LINEAR),
];

pub fn cases(bench: &mut Bench<'_>, context: &Result<Context, String>, gpu: &Result<Graphics, String>, shape: Shape) {
    let name = |end: End| end.map_or("imported".to_owned(), |kind| format!("{kind:?}").to_lowercase());
    for (group, from, to) in CASES {
        bench.case(group, format!("{} to {}", name(from), name(to)), shape.bytes(), |stopwatch| {
            let context = needs(context)?;
            let _current = context.enter()?;
            let store = |end, seed| match end {
                Some(kind) => Ok(Store::new(context, kind, shape, seed)?),
                None => Store::imported(context, needs(gpu)?, shape, seed),
            };
            let (mut from, mut to) = (store(from, 1)?, store(to, 2)?);
            stopwatch.time(|| to.copy_from(&mut from))?;
            verify(&to.read()?, &shape.noise(1))
        });
    }
}

enum Memory {
    Pageable(Vec<u8>),
    Pinned(PinnedBuffer),
    Linear(DeviceBuffer),
    Array(Array),
    Imported { mapping: MappedBuffer, _exporter: Resource },
}

/// One image in one kind of memory.
pub struct Store {
    context: Context,
    memory: Memory,
    pub shape: Shape,
}

impl Store {
    /// It starts out holding the noise of `seed`.
    pub fn new(context: &Context, kind: Kind, shape: Shape, seed: u64) -> driver::Result<Self> {
        let Shape { width, height, element, channels } = shape;
        let memory = match kind {
            Kind::Pageable => return Ok(Self::pageable(context, shape, shape.noise(seed))),
            Kind::Pinned => Memory::Pinned(PinnedBuffer::new(context, shape.bytes())?),
            Kind::Linear => Memory::Linear(DeviceBuffer::new(context, shape.bytes() as u64)?),
            Kind::Array => Memory::Array(Array::new(context, &ArrayShape::new(width, height, element, channels))?),
        };
        Self { context: context.clone(), memory, shape }.filled(seed)
    }

    fn imported(context: &Context, gpu: &Graphics, shape: Shape, seed: u64) -> anyhow::Result<Self> {
        needs(&context.abilities().import_buffers)?;
        let unavailable = |error: planelink::Error| Unavailable(error.to_string());
        planelink::pair(gpu.info(), std::slice::from_ref(context.device())).map_err(unavailable)?;
        let (exporter, exported) = gpu.shared_buffer(shape.bytes() as u64).map_err(unavailable)?;
        // SAFETY: the exporter described its own memory, which is on this GPU.
        let memory = unsafe { ExternalMemory::import(context, exported.handle, exported.bytes, exported.dedicated) }?;
        let memory = Memory::Imported { mapping: memory.map_buffer(0, shape.bytes() as u64)?, _exporter: exporter };
        Ok(Self { context: context.clone(), memory, shape }.filled(seed)?)
    }

    fn pageable(context: &Context, shape: Shape, bytes: Vec<u8>) -> Self {
        Self { context: context.clone(), memory: Memory::Pageable(bytes), shape }
    }

    fn filled(mut self, seed: u64) -> driver::Result<Self> {
        let noise = self.shape.noise(seed);
        match &mut self.memory {
            Memory::Pinned(pinned) => pinned.copy_from_slice(&noise),
            _ => self.copy_from(&mut Self::pageable(&self.context, self.shape, noise))?,
        }
        Ok(self)
    }

    pub fn place(&mut self) -> Place<'_> {
        let pitch = self.shape.row_bytes();
        match &mut self.memory {
            Memory::Pageable(bytes) => Place::Host { pointer: bytes.as_mut_ptr(), pitch },
            Memory::Pinned(pinned) => Place::Host { pointer: pinned.pointer(), pitch },
            Memory::Linear(buffer) => Place::Device { address: buffer.address(), pitch },
            Memory::Array(array) => Place::Array(array),
            Memory::Imported { mapping, .. } => Place::Device { address: mapping.address(), pitch },
        }
    }

    /// Copies an image of the same shape, and waits for it.
    pub fn copy_from(&mut self, from: &mut Self) -> driver::Result<()> {
        assert_eq!((self.shape.row_bytes(), self.shape.height), (from.shape.row_bytes(), from.shape.height));
        let (context, shape) = (self.context.clone(), self.shape);
        // SAFETY: both have this shape, and stay borrowed until the copy has finished.
        unsafe { context.copy_2d(self.place(), from.place(), shape.row_bytes(), shape.height as usize) }?;
        context.synchronize()
    }

    pub fn read(&mut self) -> driver::Result<Vec<u8>> {
        match &self.memory {
            Memory::Pageable(bytes) => Ok(bytes.clone()),
            Memory::Pinned(pinned) => Ok(pinned.to_vec()),
            _ => {
                let mut host = Self::pageable(&self.context, self.shape, vec![0; self.shape.bytes()]);
                host.copy_from(self)?;
                host.read()
            }
        }
    }
}
