//! Answers the recorder's requests about one launch, on the thread that makes it.

use std::cell::RefCell;
use std::ffi::CStr;
use std::os::unix::net::UnixStream;

use planelink_hook_wire::{self as wire, Kind, Message, RESOURCE_WORDS};

use crate::arguments::{layout, packed};
use crate::decode::Launch;
use crate::driver::{Driver, INVALID_VALUE, NOT_SUPPORTED, out};
use crate::image;
use crate::recorder::Recorder;
use crate::registry::{self, Image, Kernel, Loader, Module};
use crate::waiting::wait;

type Words = Result<Vec<u64>, String>;

pub struct Session<'a> {
    recorder: &'a Recorder,
    driver: Driver,
    launch: &'a Launch,
    kernel: &'a Kernel,
    module: &'a Module,
    /// Ours, for copies. The default stream would wait for the program's other streams.
    stream: u64,
    /// HIP makes a new array of each mip level that is asked for.
    made_levels: RefCell<Vec<u64>>,
}

impl<'a> Session<'a> {
    /// # Safety
    /// The handles and pointers in `launch` stay valid while the session lasts.
    pub unsafe fn new(
        recorder: &'a Recorder,
        driver: Driver,
        launch: &'a Launch,
        kernel: &'a Kernel,
        module: &'a Module,
    ) -> Self {
        const NON_BLOCKING: u64 = 1;
        let mut stream = 0;
        // SAFETY: it writes one handle.
        let created = unsafe {
            driver.function(c"cuStreamCreate", c"hipStreamCreateWithFlags").call([out(&mut stream), NON_BLOCKING])
        };
        let stream = created.map_or(launch.stream, |()| stream);
        Self { recorder, driver, launch, kernel, module, stream, made_levels: RefCell::default() }
    }

    /// Gives the launch's result if the recorder asked for it to be made.
    pub fn serve(self, connection: &UnixStream, run: impl Fn() -> u64) -> Option<u64> {
        let mut result = None;
        while let Ok(request) = wire::receive(connection) {
            let answer = match request.kind {
                Kind::Run => match *result.get_or_insert_with(&run) as u32 {
                    0 => wait(self.recorder, self.driver, self.launch.stream)
                        .map(|()| Default::default())
                        .map_err(|why| format!("the kernel {why}")),
                    code => Err(format!("the driver refused the launch with error {code}")),
                },
                _ => self.answer(&request),
            };
            let sent = match answer {
                Ok((words, bytes)) => wire::send(connection, Kind::Done, &words, &bytes),
                Err(reason) => wire::send(connection, Kind::Failed, &[], reason.as_bytes()),
            };
            if sent.is_err() {
                break;
            }
        }
        for level in self.made_levels.take() {
            // SAFETY: the array is ours.
            let _ = unsafe { self.driver.lowest().function(c"", c"hipArrayDestroy").call([level]) };
        }
        if self.stream != self.launch.stream {
            // SAFETY: the stream is ours, and idle.
            let _ = unsafe { self.driver.function(c"cuStreamDestroy_v2", c"hipStreamDestroy").call([self.stream]) };
        }
        result
    }

    fn answer(&self, request: &Message) -> Result<(Vec<u64>, Vec<u8>), String> {
        let words = |words: Words| words.map(|words| (words, Vec::new()));
        let data = |bytes: Result<Vec<u8>, String>| bytes.map(|bytes| (Vec::new(), bytes));
        match (request.kind, request.words.as_slice()) {
            (Kind::Device, _) => data(self.device_name()),
            (Kind::Image, _) => data(self.image().ok_or_else(|| "the length of its module cannot be told".into())),
            (Kind::Layout, _) => words(layout(self.driver, self.function()).map(|layout| layout.concat())),
            (Kind::Arguments, _) if request.bytes != [1] && self.launch.parameters != 0 => {
                Err("neither the driver nor the module gives its parameters".into())
            }
            (Kind::Arguments, layout) => {
                // SAFETY: the launch's pointers are valid while the session lasts.
                data(unsafe { packed(self.launch, layout.as_chunks().0) })
            }
            (Kind::Attributes, _) => Ok((self.function_attributes(), self.launch.attributes.clone())),
            (Kind::Mappings, _) => data(std::fs::read("/proc/self/maps").map_err(|error| error.to_string())),
            (Kind::Allocations, _) => {
                let mut all: Vec<_> = registry::get().allocations.iter().map(|(&at, &age)| (age, at)).collect();
                all.sort_unstable();
                words(Ok(all.into_iter().map(|(_, address)| address).collect()))
            }
            (Kind::Objects, _) => words(Ok(self.objects())),
            (Kind::Globals, _) => {
                let names = request.bytes.split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul);
                words(Ok(names.flat_map(|name| self.global(name).unwrap_or_default()).collect()))
            }
            (Kind::Locate, addresses) => words(crate::locate::allocations(self.driver, addresses)),
            (Kind::Read, &[offset, address, size]) => words(self.read(offset, address, size)),
            (Kind::Levels, &[array, mipmapped]) => words(self.levels(array, mipmapped != 0)),
            (Kind::ReadRows, &[array, row_bytes, y, z, rows]) => words(self.read_rows(array, row_bytes, y, z, rows)),
            _ => Err("the hook does not know this request".into()),
        }
    }

    fn device_name(&self) -> Result<Vec<u8>, String> {
        let (mut device, mut name) = (0_u32, [0_u8; 256]);
        // SAFETY: one writes an ordinal, the other at most the given length.
        unsafe {
            self.driver.function(c"cuCtxGetDevice", c"hipGetDevice").call([out(&mut device)])?;
            self.driver.function(c"cuDeviceGetName", c"hipDeviceGetName").call([out(&mut name), 255, device.into()])?;
        }
        Ok(name.into_iter().take_while(|&byte| byte != 0).collect())
    }

    fn image(&self) -> Option<Vec<u8>> {
        match &self.module.image {
            Image::Copied(bytes) => Some(bytes.clone()),
            Image::Kept(start) => image::copy(*start),
            Image::Unknown => None,
        }
    }

    /// The launch's `CUfunction`.
    fn function(&self) -> u64 {
        let mut function = self.launch.function;
        if self.kernel.context_free {
            let get = self.driver.function(c"cuKernelGetFunction", c"");
            // SAFETY: the handle is a kernel's, and one handle is written.
            let _ = unsafe { get.call([out(&mut function), self.launch.function]) };
        }
        function
    }

    /// Those that a program can set: shared memory limits and cluster shapes.
    fn function_attributes(&self) -> Vec<u64> {
        let (get, function) = (self.driver.function(c"cuFuncGetAttribute", c""), self.function());
        let attribute = |id| {
            let mut value = 0_u32;
            // SAFETY: it writes one integer.
            unsafe { get.call([out(&mut value), id, function]) }.ok().map(|()| [id, value.into()])
        };
        [8, 9, 11, 12, 13, 14, 15].into_iter().filter_map(attribute).flatten().collect()
    }

    fn objects(&self) -> Vec<u64> {
        let here = (self.driver, self.driver.context());
        let known: Vec<_> =
            registry::get().objects.iter().filter(|(key, _)| (key.0, key.1) == here).map(|(_, words)| *words).collect();
        // Resetting a context destroys its objects with no call for each.
        let checks =
            [c"cuTexObjectGetResourceDesc", c"cuSurfObjectGetResourceDesc"].map(|name| self.driver.function(name, c""));
        let alive = |handle, surface: u64| {
            // SAFETY: it writes one descriptor, and checks the handle.
            let checked = unsafe { checks[surface as usize].call([out(&mut [0_u64; RESOURCE_WORDS]), handle]) };
            checked.err().is_none_or(|failure| failure.code == NOT_SUPPORTED)
        };
        known.into_iter().filter(|object| alive(object[0], object[1])).flatten().collect()
    }

    fn global(&self, name: &CStr) -> Option<[u64; 2]> {
        let (mut address, mut size) = (0, 0);
        let get = match self.module.loader {
            Loader::Module => self.driver.function(c"cuModuleGetGlobal_v2", c"hipModuleGetGlobal"),
            Loader::Library => self.driver.function(c"cuLibraryGetGlobal", c"hipLibraryGetGlobal"),
            Loader::HipRuntime => {
                let symbol = *registry::get().variables.get(&(self.module.id, name.into()))?;
                // SAFETY: the symbol is registered, and each call writes one word.
                unsafe {
                    self.driver.function(c"", c"hipGetSymbolAddress").call([out(&mut address), symbol]).ok()?;
                    self.driver.function(c"", c"hipGetSymbolSize").call([out(&mut size), symbol]).ok()?;
                }
                return Some([address, size]);
            }
        };
        let arguments = [out(&mut address), out(&mut size), self.module.handle, name.as_ptr() as u64];
        // SAFETY: the module is loaded, and each call writes two words.
        unsafe { get.call(arguments).or_else(|_| self.managed(arguments)).ok()? };
        Some([address, size])
    }

    unsafe fn managed(&self, arguments: [u64; 4]) -> Result<(), crate::driver::Failure> {
        let name = if self.module.loader == Loader::Library { c"cuLibraryGetManaged" } else { c"" };
        // SAFETY: it takes the arguments of `cuLibraryGetGlobal`.
        unsafe { self.driver.function(name, c"").call(arguments) }
    }

    fn finish_copy(&self) -> Words {
        // SAFETY: the stream is valid.
        unsafe { self.driver.function(c"cuStreamSynchronize", c"hipStreamSynchronize").call([self.stream]) }?;
        Ok(Vec::new())
    }

    fn read(&self, offset: u64, address: u64, size: u64) -> Words {
        let target = self.recorder.window(offset, size)?;
        let copy = self.driver.function(c"cuMemcpyDtoHAsync_v2", c"hipMemcpyDtoHAsync");
        // SAFETY: the target has room, and the driver checks the source.
        unsafe {
            // Virtual memory on the host may be no source for a copy from the device.
            let any = self.driver.function(c"cuMemcpyAsync", c"");
            let arguments = [target, address, size, self.stream];
            copy.call(arguments).or_else(|failure| match failure.code {
                INVALID_VALUE => any.call(arguments).map_err(|_| failure),
                _ => Err(failure),
            })?;
        }
        self.finish_copy()
    }

    fn levels(&self, array: u64, mipmapped: bool) -> Words {
        let driver = self.driver.lowest();
        let get_level = driver.function(c"cuMipmappedArrayGetLevel", c"hipMipmappedArrayGetLevel");
        let describe = driver.function(c"cuArray3DGetDescriptor_v2", c"hipArray3DGetDescriptor");
        let mut words = Vec::new();
        for index in 0..if mipmapped { 32 } else { 1 } {
            let (mut level, mut shape) = (array, [0_u64; 5]);
            // SAFETY: a live texture or surface holds the array. The calls write a handle and a descriptor.
            unsafe {
                if mipmapped && get_level.call([out(&mut level), array, index]).is_err() {
                    break;
                }
                self.made_levels.borrow_mut().extend(mipmapped.then_some(level));
                describe.call([out(&mut shape), level])?;
            }
            let [width, height, depth, texel, flags] = shape;
            words.extend([level, width, height, depth, texel & 0xffff_ffff, texel >> 32, flags & 0xffff_ffff]);
        }
        Ok(words)
    }

    fn read_rows(&self, array: u64, row_bytes: u64, y: u64, z: u64, rows: u64) -> Words {
        const HOST: u64 = 1;
        let driver = self.driver.lowest();
        let host = self.recorder.window(0, row_bytes.saturating_mul(rows))?;
        // `CUDA_MEMCPY3D` has a reserved word after each array, and `HIP_MEMCPY3D` does not.
        let (array_type, reserved): (u64, &[u64]) = if driver.hip { (10, &[]) } else { (3, &[0]) };
        let source = [&[0, y, z, 0, array_type, 0, 0, array], reserved, &[0, 0]].concat();
        let target = [&[0, 0, 0, 0, HOST, host, 0, 0], reserved, &[row_bytes, rows]].concat();
        let mut solid = [&source[..], &target, &[row_bytes, rows, 1]].concat();
        let mut flat = [0, y, array_type, 0, 0, array, 0, 0, 0, HOST, host, 0, 0, row_bytes, row_bytes, rows];
        // SAFETY: the descriptors have the drivers' layouts, and the target has room.
        unsafe {
            match driver
                .function(c"cuMemcpy3DAsync_v2", c"hipDrvMemcpy3DAsync")
                .call([out(&mut solid[..]), self.stream])
            {
                Err(failure) if failure.code == NOT_SUPPORTED && z == 0 => {
                    driver.function(c"cuMemcpy2D_v2", c"hipMemcpyParam2D").call([out(&mut flat)])?;
                }
                copied => copied?,
            }
        }
        self.finish_copy()
    }
}
