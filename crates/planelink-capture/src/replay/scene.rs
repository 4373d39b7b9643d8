//! Builds a launch's surroundings on the device: its memory, its arrays, and its textures and surfaces.

use std::collections::HashMap;
use std::ffi::CString;

use planelink_driver::raw::{self, ArrayDesc};
use planelink_driver::{Api, DeviceBuffer, Module};

use super::gpu::{Cleanup, Gpu};
use super::place::Place;
use super::space::Space;
use crate::error::refused;
use crate::relocate::Relocation;
use crate::{Buffer, Launch, Object, Resource, Result, Shape, Storage, Target};

/// A relocated buffer keeps its address modulo this.
const ALIGNMENT: u64 = 4096;
/// NVIDIA's handles are places in a table. Up to this one, we fill the table to get the old place back.
const MOST_FILLED: u64 = 1 << 16;

pub struct Scene<'a> {
    gpu: &'a Gpu,
    launch: &'a Launch,
    pub places: Vec<Place>,
    pub relocation: Relocation,
    pub arguments: Vec<u8>,
    /// How many allocations are not at their old address.
    pub relocated: usize,
    pub notes: Vec<String>,
    /// The array or mipmapped array that each first level belongs to.
    arrays: HashMap<usize, raw::Object>,
    cleanup: Cleanup<'a>,
    memory: Vec<DeviceBuffer>,
}

impl<'a> Scene<'a> {
    pub fn build(gpu: &'a Gpu, space: &Space<'a>, launch: &'a Launch, module: &Module) -> Result<Self> {
        let (places, relocation, notes, arrays, cleanup, memory) = Default::default();
        let arguments = launch.arguments.clone();
        let mut scene =
            Self { gpu, launch, places, relocation, arguments, relocated: 0, notes, arrays, cleanup, memory };
        space.map(launch, &mut scene.cleanup)?;
        for (index, buffer) in launch.buffers.iter().enumerate() {
            let place = match &buffer.storage {
                &Storage::Device { address } | &Storage::Host { address } => {
                    scene.linear(space, address, buffer.size)?
                }
                Storage::Global { name, .. } => scene.global(module, name, buffer),
                &Storage::Array { shape, level } => scene.array(index, shape, level)?,
            };
            if let (Some(old), Place::Linear(new)) = (buffer.address(), place) {
                scene.relocation.add(old, buffer.size, new);
            }
            scene.places.push(place);
        }
        let handles = scene.objects()?;
        for reference in &launch.references {
            let old = launch.word(reference.offset).unwrap_or(0);
            let new = match reference.target {
                Target::Object(index) => handles[index],
                Target::Buffer(index) => match (scene.places[index], launch.buffers[index].address()) {
                    (Place::Linear(new), Some(base)) => new.wrapping_add(old.wrapping_sub(base)),
                    _ => return Err(refused!("an argument points to a variable that the module lacks")),
                },
            };
            scene.arguments[reference.offset as usize..][..8].copy_from_slice(&new.to_le_bytes());
        }
        Ok(scene)
    }

    fn linear(&mut self, space: &Space<'_>, address: u64, size: u64) -> Result<Place> {
        if space.covers(&(address..address + size.max(1))) {
            return Ok(Place::Linear(address));
        }
        let memory = DeviceBuffer::new(&self.gpu.context, size + ALIGNMENT)?;
        let start = memory.address() + address.wrapping_sub(memory.address()) % ALIGNMENT;
        self.memory.push(memory);
        self.relocated += usize::from(start != address);
        Ok(Place::Linear(start))
    }

    fn global(&mut self, module: &Module, name: &str, buffer: &Buffer) -> Place {
        let (mut address, mut size, symbol) = (0, 0, CString::new(name).unwrap_or_default());
        // SAFETY: the module is loaded, and both destinations are writable.
        let found = unsafe {
            self.gpu.functions().module_variable(&mut address, &mut size, raw::Object(module.raw()), symbol.as_ptr())
        };
        if found.is_ok() && size as u64 == buffer.size {
            return Place::Linear(address);
        }
        self.notes.push(format!("the module has no variable {name} of {} bytes, so that is left out", buffer.size));
        Place::Absent
    }

    fn array(&mut self, index: usize, shape: Shape, level: Option<u32>) -> Result<Place> {
        /// Layered, surface, cubemap and gather. The rest are about where the memory came from.
        const FLAGS: u32 = 0xf;
        let (gpu, functions) = (self.gpu, self.gpu.functions());
        let [width, height, depth] = [shape.width, shape.height, shape.depth].map(|side| side as usize);
        let description = ArrayDesc {
            width,
            height,
            depth,
            format: shape.format,
            channels: shape.channels,
            flags: shape.flags & FLAGS,
        };
        let mut array = raw::Object::default();
        // SAFETY: the driver checks the description, and each array is destroyed once, after the objects on it.
        unsafe {
            if level.is_none() {
                functions.array_create(&mut array, &description)?;
                self.cleanup.later(move || functions.array_destroy(array));
                self.arrays.insert(index, array);
            } else if level == Some(0) {
                let later = |buffer: &&Buffer| matches!(buffer.storage, Storage::Array { level: Some(1..), .. });
                let levels = 1 + self.launch.buffers[index + 1..].iter().take_while(later).count() as u32;
                gpu.functions().mipmap_create(&mut array, &description, levels)?;
                self.cleanup.later(move || functions.mipmap_destroy(array));
                self.arrays.insert(index, array);
            }
            if let Some(level) = level {
                functions.mipmap_level(&mut array, self.arrays[&(index - level as usize)], level)?;
                // CUDA lends a level, and HIP makes a new array of it.
                if gpu.api() == Api::Hip {
                    self.cleanup.later(move || functions.array_destroy(array));
                }
            }
        }
        let rows = shape.rows().ok_or_else(|| refused!("an array has an unknown format"))?;
        Ok(Place::Array { level: array, rows, solid: depth > 0 })
    }

    /// Makes the textures and surfaces, with their old handles where possible: a small handle in a buffer cannot be
    /// told from a number, and so cannot be rewritten.
    fn objects(&mut self) -> Result<Vec<u64>> {
        let (gpu, objects) = (self.gpu, &self.launch.objects);
        let mut order: Vec<_> = (0..objects.len()).collect();
        order.sort_by_key(|&index| objects[index].handle);
        let (mut handles, mut fillers) = (vec![0; objects.len()], HashMap::new());
        for index in order {
            let object = &objects[index];
            let surface = object.is_surface();
            fillers.remove(&object.handle);
            let mut tries = if gpu.api() == Api::Cuda && object.handle < MOST_FILLED { object.handle + 64 } else { 0 };
            handles[index] = loop {
                let handle = self.object(object)?;
                let mut owner = Cleanup::default();
                // SAFETY: the object is ours, and goes before its memory.
                owner.later(move || unsafe {
                    if surface {
                        gpu.functions().surface_destroy(handle)
                    } else {
                        gpu.functions().texture_destroy(handle)
                    }
                });
                if handle == object.handle || handle >= MOST_FILLED || tries == 0 {
                    self.cleanup.adopt(owner);
                    break handle;
                }
                fillers.insert(handle, owner);
                tries -= 1;
            };
            self.relocation.add_handle(object.handle, handles[index]);
        }
        if objects.iter().zip(&handles).any(|(object, &handle)| object.handle != handle) {
            self.notes.push("textures and surfaces have new handles, which were rewritten".into());
        }
        Ok(handles)
    }

    fn object(&self, object: &Object) -> Result<u64> {
        // The words of `CUDA_RESOURCE_DESC`. For an array, HIP's surfaces take the same.
        let mut resource = [0_u64; 18];
        match object.resource {
            Resource::Array(index) => {
                let mipmapped = matches!(self.launch.buffers[index].storage, Storage::Array { level: Some(_), .. });
                resource[..2].copy_from_slice(&[mipmapped.into(), self.arrays[&index].0 as u64]);
            }
            Resource::Linear { address, shape, pitch } => {
                let (address, texel) =
                    (self.relocation.translate(address), u64::from(shape.format) | u64::from(shape.channels) << 32);
                resource[..6].copy_from_slice(&match shape.height {
                    0 => [2, address, texel, pitch, 0, 0],
                    height => [3, address, texel, shape.width, height, pitch],
                });
            }
        }
        // Whole words keep the descriptors aligned, and their reserved fields zero.
        let pad = |halves: &[u32]| -> [u64; 14] {
            let half = |index: usize| u64::from(halves.get(index).copied().unwrap_or(0));
            std::array::from_fn(|index| half(2 * index) | half(2 * index + 1) << 32)
        };
        let (functions, view, mut handle) = (self.gpu.functions(), object.view.map(|view| pad(&view)), 0);
        let (resource, view) = (resource.as_ptr(), view.as_ref().map_or(std::ptr::null(), |view| view.as_ptr().cast()));
        // SAFETY: the descriptors have the driver's layouts, and name arrays that are alive.
        unsafe {
            match object.sampler {
                Some(sampler) => {
                    functions.texture_create(&mut handle, resource.cast(), pad(&sampler).as_ptr().cast(), view)
                }
                None if self.gpu.api() == Api::Hip => functions.hip_surface_create(&mut handle, resource.cast()),
                None => functions.cuda_surface_create(&mut handle, resource.cast()),
            }
        }?;
        Ok(handle)
    }
}
