//! A stand-in for the game. Its passes are copies: one draws the colour before the shim, one keeps the output after it.

use std::{collections::VecDeque, error::Error, ffi::c_void, mem::ManuallyDrop, time::Instant};

use planelink::{
    Format,
    d3d12::{Headless, State, Texture},
};
use windows::{
    Win32::Graphics::Direct3D12::*,
    core::{IUnknown, Interface},
};

use crate::shim::{Fallback, List, Shim};

const SMALL: [u32; 2] = [45, 25];
const LARGE: [u32; 2] = [90, 50];
const FRAMES: u32 = 6;
const COLOUR: Format = Format::Rgba16Float;

fn object<T: Interface>(raw: *mut c_void) -> T {
    // SAFETY: the game passes live objects of the type that it asks for.
    unsafe { T::from_raw_borrowed(&raw) }.expect("a live object").clone()
}

fn references(texture: &Texture) -> u32 {
    let object = object::<IUnknown>(texture.raw());
    // SAFETY: the reference that is added is released.
    unsafe {
        (object.vtable().AddRef)(object.as_raw());
        (object.vtable().Release)(object.as_raw())
    }
}

/// One of the game's command lists, which may come in pieces.
struct Pieces {
    gpu: Headless,
    open: Option<ID3D12GraphicsCommandList>,
    closed: VecDeque<ID3D12GraphicsCommandList>,
    /// Everything stays until the game ends.
    kept: Vec<(ID3D12CommandAllocator, ID3D12GraphicsCommandList)>,
}

impl Pieces {
    fn begin(&mut self) {
        let (device, kind) = (object::<ID3D12Device>(self.gpu.raw_device()), D3D12_COMMAND_LIST_TYPE_DIRECT);
        // SAFETY: the list has the allocator to itself.
        unsafe {
            let allocator = device.CreateCommandAllocator(kind).expect("an allocator");
            let list = self.open.insert(device.CreateCommandList(0, kind, &allocator, None).expect("a list"));
            self.kept.push((allocator, list.clone()));
        }
    }

    fn end(&mut self) {
        // SAFETY: the list is open.
        self.closed.extend(self.open.take().inspect(|list| unsafe { list.Close() }.expect("a valid list")));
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
        let list = object::<ID3D12GraphicsCommandList>(self.current());
        // SAFETY: the list is open, and the textures are alike.
        unsafe {
            list.ResourceBarrier(&[barrier(&from, [common, source]), barrier(&to, [common, target])]);
            list.CopyResource(&to, &from);
            list.ResourceBarrier(&[barrier(&from, [source, common]), barrier(&to, [target, common])]);
        }
    }
}

impl List for Pieces {
    fn current(&self) -> *mut c_void {
        self.open.as_ref().map_or(std::ptr::null_mut(), Interface::as_raw)
    }

    fn split(&mut self) {
        self.end();
        self.begin();
    }

    fn submit_piece(&mut self) {
        let Some(piece) = self.closed.pop_front() else { return };
        // SAFETY: the list is closed, and stays until the game ends.
        unsafe { object::<ID3D12CommandQueue>(self.gpu.raw_queue()).ExecuteCommandLists(&[Some(piece.into())]) };
    }
}

fn picture(format: Format, [width, height]: [u32; 2], value: impl Fn(u32, u32) -> [f32; 4]) -> Vec<u8> {
    let mut bytes = vec![0; (width * height * format.texel_bytes()) as usize];
    for (index, texel) in (0..).zip(bytes.chunks_mut(format.texel_bytes() as usize)) {
        format.encode(value(index % width, index / width), texel);
    }
    bytes
}

pub fn play(fallback: Fallback) -> Result<(), Box<dyn Error>> {
    let gpu = Headless::builder().open()?;
    let filled = |format, size: [u32; 2], value: &dyn Fn(u32, u32) -> [f32; 4]| {
        let texture = gpu.texture(format, size[0], size[1])?;
        gpu.write(&texture, &picture(format, size, value)).map(|()| texture)
    };
    let blank = |size| filled(COLOUR, size, &|_, _| [0.0; 4]);
    let scene = |frame: u32| move |x: u32, y: u32| [x as f32, y as f32, frame as f32, 1.0];
    let drawn = (0..FRAMES).map(|frame| filled(COLOUR, SMALL, &scene(frame))).collect::<Result<Vec<_>, _>>()?;
    let shown = (0..FRAMES).map(|_| blank(LARGE)).collect::<Result<Vec<_>, _>>()?;
    let (colour, outputs) = (blank(SMALL)?, [blank(LARGE)?, blank(LARGE)?]);
    let depth = filled(Format::D32Float, SMALL, &|_, _| [0.5; 4])?;
    let motion = filled(Format::Rg16Float, SMALL, &|_, _| [-1.0, 0.0, 0.0, 0.0])?;
    let textures =
        |frame: usize| [&colour, &depth, &motion, &outputs[frame % 2]].map(|texture| (texture.raw(), State::COMMON));

    let own_references = references(&outputs[1]);
    let mut list = Pieces { gpu: gpu.clone(), open: None, closed: VecDeque::new(), kept: Vec::new() };
    // SAFETY: the objects are alive, and the textures are in the common state between the game's passes.
    let mut shim = unsafe { Shim::new(gpu.raw_device(), gpu.raw_queue(), textures(0), fallback) }?;
    // A game may record lists that it never submits, and more of them than a link has slots.
    for _ in 0..FRAMES {
        list.begin();
        // SAFETY: as above.
        unsafe { shim.evaluate(&mut list, textures(0)) }?;
        list.end();
        list.closed.clear();
        shim.discard()?;
    }
    for frame in 0..FRAMES as usize {
        list.begin();
        list.copy(&drawn[frame], &colour);
        // SAFETY: as above.
        unsafe { shim.evaluate(&mut list, textures(frame)) }?;
        list.copy(&outputs[frame % 2], &shown[frame]);
        list.end();
        shim.execute(&mut list)?;
    }

    let lag = u32::from(shim.fallback == Some(Fallback::Late));
    for frame in lag..FRAMES {
        let wanted = picture(COLOUR, LARGE, |x, y| {
            let [red, green, blue, alpha] = scene(frame - lag)((x / 2).saturating_sub(1), y / 2);
            [red / 2.0, green / 2.0, blue / 2.0, alpha]
        });
        if gpu.read(&shown[frame as usize])?.wait()? != wanted {
            return Err(format!("frame {frame} is wrong").into());
        }
    }
    // The player turns the upscaler off, and the game wants its memory back.
    shim.discard()?;
    shim.forget_textures();
    // Other threads let go of a frame a moment after it has ended.
    let started = Instant::now();
    while references(&outputs[1]) != own_references {
        if started.elapsed().as_secs() > 20 {
            return Err("the shim still holds a texture that the game has done with".into());
        }
        shim.execute(&mut list)?;
        gpu.read(&colour)?.wait()?;
    }
    let mode = ["inline", "split list", "one frame late"][shim.fallback.map_or(0, |fallback| 1 + fallback as usize)];
    println!("{mode}: {} frames are right", FRAMES - lag);
    Ok(())
}
