//! What every driver must do. `stand_ins` runs these on each flavour, and `gpu` on a card.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use planelink_driver::{
    Api, Array, ArrayShape, Code, Context, DeviceBuffer, Element, Event, Filter, HostRegistration, Module,
    PinnedBuffer, Place, Result, Stream, Surface, Texture,
};

use crate::{AMD_BUNDLE, PTX, mixed_parameters};

const ONE: [u32; 3] = [1; 3];

pub fn module(context: &Context) -> Result<Module> {
    Module::load(context, &Code::new(if context.driver().api() == Api::Hip { AMD_BUNDLE } else { PTX })?)
}

fn pattern(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| (at * 7 + at / 251) as u8).collect()
}

/// A stream that is waited for before what was declared earlier is dropped, even on an early return.
pub struct Waited(pub Stream);

impl Drop for Waited {
    fn drop(&mut self) {
        let _ = self.0.synchronize();
    }
}

pub fn read_words(stream: &Stream, address: u64, count: usize) -> Result<Vec<u32>> {
    let mut words = vec![0u32; count];
    // SAFETY: the caller's range has this many words, and the copy is waited for, twice if need be.
    unsafe { stream.download(words.as_mut_ptr().cast(), address, count * 4) }?;
    stream.synchronize().inspect_err(|_| drop(stream.synchronize()))?;
    Ok(words)
}

pub fn copies(context: &Context) -> Result<()> {
    let (first, second) = (DeviceBuffer::new(context, 5000)?, DeviceBuffer::new(context, 5000)?);
    let (mut source, pinned) = (pattern(5000), PinnedBuffer::new(context, 5000)?);
    // SAFETY: the vector is declared earlier, so it is dropped later.
    let _registered = unsafe { HostRegistration::new(context, source.as_mut_ptr(), source.len()) }?;
    let (start, end) = (Event::new(context, true)?, Event::sleeping(context, true)?);
    let (Waited(up), Waited(down)) = &(Waited(Stream::new(context)?), Waited(Stream::new(context)?));
    up.record(&start)?;
    // SAFETY: every range lies in a buffer that outlives the streams' work.
    unsafe {
        up.upload(first.address(), source.as_ptr(), 5000)?;
        up.fill(first.address() + 100, 0xee, 33)?;
        up.copy(second.address(), first.address(), 5000)?;
        up.record(&end)?;
        down.wait_event(&end)?;
        down.download(pinned.pointer(), second.address(), 5000)?;
    }
    down.synchronize()?;
    end.synchronize()?;
    assert!(end.is_done()? && down.is_idle()? && !end.elapsed_since(&start)?.is_zero());
    let mut expected = pattern(5000);
    expected[100..133].fill(0xee);
    assert!(*pinned == *expected);
    Ok(())
}

pub fn arrays(context: &Context) -> Result<()> {
    let (row, pitch, rows) = (13 * 8, 128, 5);
    let array = Array::new(context, &ArrayShape::new(13, 5, Element::F16, 4).surface(true))?;
    let buffer = DeviceBuffer::new(context, (pitch * rows) as u64)?;
    let (mut source, mut result) = (pattern(row * rows), vec![0; row * rows]);
    let Waited(stream) = &Waited(Stream::new(context)?);
    let device = Place::Device { address: buffer.address(), pitch };
    // SAFETY: every place has this many rows and bytes, and outlives the stream's work.
    unsafe {
        stream.copy_2d(Place::Array(&array), Place::Host { pointer: source.as_mut_ptr(), pitch: row }, row, rows)?;
        stream.copy_2d(device, Place::Array(&array), row, rows)?;
        stream.synchronize()?;
        context.copy_2d(Place::Host { pointer: result.as_mut_ptr(), pitch: row }, device, row, rows)?;
    }
    assert_eq!(result, source);
    if context.driver().api() != Api::Zluda {
        let views = (Surface::new(&array)?, Texture::new(&array, Filter::Linear)?);
        drop(array);
        assert!(views.0.raw() != 0 && views.1.raw() != 0);
    }
    Ok(())
}

pub fn mixed_arguments(out: u64) -> [u8; 68] {
    let mut packed = [0xcc; 68];
    for (at, bytes) in [
        (0, &[11][..]),
        (8, &out.to_le_bytes()),
        (16, &[22, 0]),
        (32, &[33, 0, 0, 0]),
        (60, &[44, 0, 0, 0, 55, 0, 0, 0]),
    ] {
        packed[at..][..bytes.len()].copy_from_slice(bytes);
    }
    packed
}

pub fn launches(context: &Context) -> Result<()> {
    let [mixed, nothing] = ["mixed", "nothing"].map(|name| module(context)?.function(name));
    let (mixed, nothing, out) = (mixed?, nothing?, DeviceBuffer::new(context, 20)?);
    assert_eq!(mixed.parameters(), Some(&*mixed_parameters()));
    let Waited(stream) = &Waited(Stream::new(context)?);
    for offsets in [&[][..], &[0, 8, 16, 32, 64]] {
        // SAFETY: the kernel writes five words, and everything outlives the stream's work.
        unsafe {
            stream.fill(out.address(), 0, 20)?;
            stream.launch(&nothing, ONE, ONE, 0, &[], &[])?;
            stream.launch(&mixed, ONE, ONE, 0, &mixed_arguments(out.address()), offsets)?;
        }
        assert_eq!(read_words(stream, out.address(), 5)?, [11, 22, 33, 44, 55]);
    }
    Ok(())
}

pub fn large_shared_memory(context: &Context) -> Result<()> {
    let words: Vec<u32> = (0..15_000).collect();
    let (reverse, buffer) = (module(context)?.function("reverse")?, DeviceBuffer::new(context, 60_000)?);
    let Waited(stream) = &Waited(Stream::new(context)?);
    let arguments = [&buffer.address().to_le_bytes()[..], &15_000u32.to_le_bytes()].concat();
    // SAFETY: the buffer and the shared memory both hold the words, and outlive the stream's work.
    unsafe {
        stream.upload(buffer.address(), words.as_ptr().cast(), 60_000)?;
        stream.launch(&reverse, ONE, ONE, 60_000, &arguments, &[])?;
    }
    assert!(read_words(stream, buffer.address(), 15_000)?.iter().eq(words.iter().rev()));
    Ok(())
}

pub fn mistakes_are_refused(context: &Context) -> Result<()> {
    let (module, stream) = (module(context)?, Stream::new(context)?);
    let (mixed, arguments) = (module.function("mixed")?, mixed_arguments(0));
    // SAFETY: each launch is refused before it reaches the driver.
    let launch = |grid, block, arguments, offsets| unsafe { stream.launch(&mixed, grid, block, 0, arguments, offsets) };
    let plain = Array::new(context, &ArrayShape::new(4, 4, Element::U32, 1))?;
    let foreign = Code::new(if context.driver().api() == Api::Hip { PTX } else { AMD_BUNDLE })?;
    for (outcome, expected) in [
        (launch(ONE, ONE, &arguments[..67], &[]), "`mixed` takes 68 bytes"),
        (launch(ONE, ONE, &arguments, &[0, 1, 9, 11, 43]), "offsets [0, 8, 16, 32, 64]"),
        (launch([1, 0, 1], ONE, &arguments, &[]), "at least 1"),
        (launch(ONE, [65_536; 3], &arguments, &[]), "threads a block"),
        (module.function("mixes").map(drop), "no kernel `mixes`; it has mixed, reverse, nothing"),
        (module.function("a\0b").map(drop), "NUL"),
        (Module::load(context, &foreign).map(drop), "build "),
        (DeviceBuffer::new(context, 0).map(drop), "0 bytes"),
        (DeviceBuffer::new(context, 1 << 50).map(drop), "out of memory"),
        (PinnedBuffer::new(context, usize::MAX).map(drop), "cannot allocate"),
        (Array::new(context, &ArrayShape::new(4, 4, Element::U8, 3)).map(drop), "3 channels"),
        (Surface::new(&plain).map(drop), "`surface`"),
        (Texture::new(&plain, Filter::Linear).map(drop), "cannot be filtered"),
    ] {
        let error = outcome.expect_err(expected);
        assert!(error.to_string().contains(expected) && !error.is_fatal(), "{error}");
    }
    Ok(())
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn a_frame_allocates_nothing(context: &Context) -> Result<()> {
    let (mixed, event) = (module(context)?.function("mixed")?, Event::new(context, false)?);
    let (buffer, pinned) = (DeviceBuffer::new(context, 64)?, PinnedBuffer::new(context, 64)?);
    let Waited(stream) = &Waited(Stream::new(context)?);
    let before = ALLOCATIONS.get();
    // SAFETY: every range lies in a buffer that outlives the stream's work.
    unsafe {
        stream.upload(buffer.address(), pinned.pointer(), 64)?;
        stream.launch(&mixed, ONE, ONE, 0, &mixed_arguments(buffer.address()), &[])?;
        stream.download(pinned.pointer(), buffer.address(), 64)?;
    }
    stream.record(&event)?;
    event.is_done()?;
    stream.is_idle()?;
    event.synchronize()?;
    assert!(before > 0 && ALLOCATIONS.get() == before);
    Ok(())
}

mod gpu {
    use planelink_driver::Driver;

    use super::*;
    use crate::COMPRESSED_FATBIN;

    fn context() -> Context {
        Context::primary(&Driver::load(Api::Cuda).unwrap(), 0).unwrap()
    }

    macro_rules! on_the_gpu {
        ($($check:ident),*) => {
            $(#[test] #[ignore = "needs an NVIDIA GPU"] fn $check() { super::$check(&context()).unwrap() })*
        };
    }

    on_the_gpu!(copies, arrays, launches, large_shared_memory, mistakes_are_refused, a_frame_allocates_nothing);

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn the_device_can_be_paired_and_imports_everything() {
        let context = context();
        let (device, abilities) = (context.device(), context.abilities());
        assert!(device.uuid.is_some() && device.pci.is_some() && device.architecture.starts_with("sm_"), "{device:?}");
        for ability in [&abilities.import_buffers, &abilities.import_images, &abilities.timeline_semaphores] {
            assert_eq!(*ability, Ok(()));
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn the_driver_gives_the_parameters_of_compressed_code() {
        let module = Module::load(&context(), &Code::new(COMPRESSED_FATBIN).unwrap()).unwrap();
        assert_eq!(module.function("mixed").unwrap().parameters(), Some(&*mixed_parameters()));
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn bad_ptx_gives_the_compilers_words() {
        let code = Code::new(b".version 7.0\n.target sm_70\n.address_size 64\n.entry k() { frobnicate; }").unwrap();
        let error = Module::load(&context(), &code).unwrap_err();
        assert!(error.code() == Some(218) && error.to_string().contains("frobnicate"), "{error}");
    }
}
