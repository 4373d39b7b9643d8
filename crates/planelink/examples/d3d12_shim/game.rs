//! A stand-in for the game. Its passes are copies: one draws the colour before the shim, one keeps the output after it.

use std::{error::Error, ffi::c_void, mem::ManuallyDrop};

use planelink::{
    Format,
    d3d12::{Headless, State, Texture},
};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use crate::shim::Shim;

const SMALL: [u32; 2] = [45, 25];
const LARGE: [u32; 2] = [90, 50];
const FRAMES: u32 = 6;
const COLOUR: Format = Format::Rgba16Float;

fn object<T: Interface>(raw: *mut c_void) -> T {
    // SAFETY: the game passes live objects of the type that it asks for.
    unsafe { T::from_raw_borrowed(&raw) }.expect("a live object").clone()
}

/// The game's command lists, of which the last is open.
struct Lists {
    gpu: Headless,
    /// Everything stays until the game ends.
    kept: Vec<(ID3D12CommandAllocator, ID3D12GraphicsCommandList)>,
}

impl Lists {
    fn begin(&mut self) {
        let (device, kind) = (object::<ID3D12Device>(self.gpu.raw_device()), D3D12_COMMAND_LIST_TYPE_DIRECT);
        // SAFETY: the list has the allocator to itself.
        unsafe {
            let allocator = device.CreateCommandAllocator(kind).expect("an allocator");
            let list = device.CreateCommandList(0, kind, &allocator, None).expect("a list");
            self.kept.push((allocator, list));
        }
    }

    fn open(&self) -> &ID3D12GraphicsCommandList {
        &self.kept.last().expect("a list has been begun").1
    }

    fn flush(&mut self) {
        // SAFETY: the list is open, and stays until the game ends.
        unsafe {
            self.open().Close().expect("a valid list");
            object::<ID3D12CommandQueue>(self.gpu.raw_queue()).ExecuteCommandLists(&[Some(self.open().clone().into())]);
        }
        self.begin();
    }

    /// Copies between two textures in the common state.
    fn copy(&self, from: &Texture, to: &Texture) {
        let [from, to] = [from, to].map(|texture| object::<ID3D12Resource>(texture.raw()));
        let barrier = |resource: &ID3D12Resource, states: [D3D12_RESOURCE_STATES; 2]| {
            let transition = D3D12_RESOURCE_TRANSITION_BARRIER {
                // SAFETY: the field is one interface pointer, which is never released.
                pResource: unsafe { std::mem::transmute_copy(resource) },
                Subresource: 0,
                StateBefore: states[0],
                StateAfter: states[1],
            };
            let transition = D3D12_RESOURCE_BARRIER_0 { Transition: ManuallyDrop::new(transition) };
            D3D12_RESOURCE_BARRIER { Anonymous: transition, ..Default::default() }
        };
        let (common, source, target) =
            (D3D12_RESOURCE_STATE_COMMON, D3D12_RESOURCE_STATE_COPY_SOURCE, D3D12_RESOURCE_STATE_COPY_DEST);
        let list = self.open();
        // SAFETY: the list is open, and the textures are alike.
        unsafe {
            list.ResourceBarrier(&[barrier(&from, [common, source]), barrier(&to, [common, target])]);
            list.CopyResource(&to, &from);
            list.ResourceBarrier(&[barrier(&from, [source, common]), barrier(&to, [target, common])]);
        }
    }
}

fn picture(format: Format, [width, height]: [u32; 2], value: impl Fn(u32, u32) -> [f32; 4]) -> Vec<u8> {
    let mut bytes = vec![0; (width * height * format.texel_bytes()) as usize];
    for (index, texel) in (0..).zip(bytes.chunks_mut(format.texel_bytes() as usize)) {
        format.encode(value(index % width, index / width), texel);
    }
    bytes
}

pub fn play() -> Result<(), Box<dyn Error>> {
    let gpu = Headless::builder().open()?;
    let filled = |format, size: [u32; 2], value: &dyn Fn(u32, u32) -> [f32; 4]| {
        let texture = gpu.texture(format, size[0], size[1])?;
        gpu.write(&texture, &picture(format, size, value)).map(|()| texture)
    };
    let blank = |size| filled(COLOUR, size, &|_, _| [0.0; 4]);
    let scene = |frame: u32| move |x: u32, y: u32| [x as f32, y as f32, frame as f32, 1.0];
    let drawn = (0..FRAMES).map(|frame| filled(COLOUR, SMALL, &scene(frame))).collect::<Result<Vec<_>, _>>()?;
    let shown = (0..FRAMES).map(|_| blank(LARGE)).collect::<Result<Vec<_>, _>>()?;
    let (colour, output) = (blank(SMALL)?, blank(LARGE)?);
    let depth = filled(Format::D32Float, SMALL, &|_, _| [0.5; 4])?;
    let motion = filled(Format::Rg16Float, SMALL, &|_, _| [-1.0, 0.0, 0.0, 0.0])?;

    let (mut lists, textures) =
        (Lists { gpu: gpu.clone(), kept: Vec::new() }, [&colour, &depth, &motion, &output].map(Texture::raw));
    // SAFETY: the objects are alive, and the textures are in the common state between the game's passes.
    let mut shim = unsafe { Shim::new(gpu.raw_device(), gpu.raw_queue(), textures, State::COMMON) }?;
    lists.begin();
    for (drawn, shown) in drawn.iter().zip(&shown) {
        lists.copy(drawn, &colour);
        // SAFETY: the list is open, and is submitted below.
        unsafe { shim.evaluate(lists.open().as_raw(), || lists.flush()) }?;
        lists.copy(&output, shown);
        lists.flush();
    }

    for (frame, shown) in (0..).zip(&shown) {
        let wanted = picture(COLOUR, LARGE, |x, y| {
            let [red, green, blue, alpha] = scene(frame)((x / 2).saturating_sub(1), y / 2);
            [red / 2.0, green / 2.0, blue / 2.0, alpha]
        });
        if gpu.read(shown)?.wait()? != wanted {
            return Err(format!("frame {frame} is wrong").into());
        }
    }
    println!("{}: {FRAMES} frames are right", if shim.is_inline { "inline" } else { "split list" });
    Ok(())
}
