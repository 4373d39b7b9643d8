//! Remembers what the driver cannot be asked later: modules' bytes, kernels' names, textures and allocations.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use planelink_hook_wire::{Counter, OBJECT_WORDS, RESOURCE_WORDS, SAMPLER_WORDS, VIEW_WORDS};

use crate::binding::Binding;
use crate::calls::Role;
use crate::driver::{Discretion, Driver, Words, out};
use crate::image;
use crate::recorder::Recorder;
use crate::system::{read, text};

pub enum Image {
    Copied(Vec<u8>),
    /// The program has promised to keep it at this address.
    Kept(u64),
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Loader {
    Module,
    Library,
    HipRuntime,
}

pub struct Module {
    /// Never reused in any process of the capture, unlike the handle. A process ID would not do: `exec` keeps it.
    pub id: u64,
    pub handle: u64,
    pub loader: Loader,
    pub image: Image,
}

pub struct Kernel {
    pub name: CString,
    pub module: Option<Arc<Module>>,
    /// A `CUkernel`, which belongs to no context, and not a `CUfunction`.
    pub context_free: bool,
    /// The filter's verdict.
    pub wanted: OnceLock<bool>,
}

pub struct Registry {
    modules: BTreeMap<u64, Arc<Module>>,
    kernels: BTreeMap<u64, Arc<Kernel>>,
    /// The host's stand-in for each variable of HIP's runtime, by module ID and name.
    pub variables: BTreeMap<(u64, CString), u64>,
    /// The age of each address that was ever allocated.
    pub allocations: BTreeMap<u64, u64>,
    /// The end of each mapping of virtual memory, by its start.
    pub mappings: BTreeMap<u64, u64>,
    /// By driver, context, "is a surface" and handle.
    pub objects: BTreeMap<(Driver, u64, bool, u64), [u64; OBJECT_WORDS]>,
    /// The mipmapped array of each level.
    levels: BTreeMap<u64, u64>,
}

static REGISTRY: RwLock<Registry> = RwLock::new(Registry {
    modules: BTreeMap::new(),
    kernels: BTreeMap::new(),
    variables: BTreeMap::new(),
    allocations: BTreeMap::new(),
    mappings: BTreeMap::new(),
    objects: BTreeMap::new(),
    levels: BTreeMap::new(),
});

pub fn get() -> RwLockReadGuard<'static, Registry> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner)
}

fn edit() -> RwLockWriteGuard<'static, Registry> {
    REGISTRY.write().unwrap_or_else(PoisonError::into_inner)
}

fn next_age() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Registry {
    fn add_module(&mut self, handle: u64, loader: Loader, image: Image) {
        let id =
            Recorder::get().map_or_else(next_age, |recorder| recorder.counter(Counter::Modules).fetch_add(1, Relaxed));
        self.modules.insert(handle, Arc::new(Module { id, handle, loader, image }));
    }

    fn add_kernel(&mut self, handle: u64, module: u64, name: CString, context_free: bool) -> Arc<Kernel> {
        let module = self.modules.get(&module).cloned();
        // Some programs look a kernel up before every launch. It keeps its verdict.
        let id = |module: &Option<Arc<Module>>| module.as_ref().map(|module| module.id);
        if let Some(known) =
            self.kernels.get(&handle).filter(|known| known.name == name && id(&known.module) == id(&module))
        {
            return known.clone();
        }
        let kernel = Arc::new(Kernel { name, module, context_free, wanted: OnceLock::new() });
        self.kernels.insert(handle, kernel.clone());
        kernel
    }

    /// A graph names a library's kernel by its function, whose module the program never asked for. The library is
    /// then known if only one has a kernel of that name.
    fn module_or_namesake(&self, module: u64, name: &CString) -> u64 {
        let namesakes = self.kernels.values().filter(|kernel| kernel.context_free && kernel.name == *name);
        let mut libraries = namesakes.filter_map(|kernel| Some(kernel.module.as_ref()?.handle));
        let only = libraries.next().filter(|first| libraries.all(|other| other == *first));
        only.filter(|_| !self.modules.contains_key(&module)).unwrap_or(module)
    }

    fn remove_module(&mut self, handle: u64) {
        let Some(gone) = self.modules.remove(&handle) else { return };
        self.modules.retain(|_, module| module.id != gone.id);
        self.kernels.retain(|_, kernel| kernel.module.as_ref().is_some_and(|module| module.id != gone.id));
        self.variables.retain(|key, _| key.0 != gone.id);
    }

    fn remove_array(&mut self, array: u64) {
        let Self { objects, levels, .. } = self;
        objects.retain(|_, object| object[4] != array && levels.get(&object[4]) != Some(&array));
        levels.retain(|_, parent| *parent != array);
    }
}

/// What a launch's handle stands for. One that came by a way that is not watched is looked up in the driver.
pub fn kernel(driver: Driver, handle: u64) -> Arc<Kernel> {
    if let Some(kernel) = get().kernels.get(&handle) {
        return kernel.clone();
    }
    let ways = [(c"cuKernelGetName", c"cuKernelGetLibrary", true), (c"cuFuncGetName", c"cuFuncGetModule", false)];
    for (get_name, get_module, context_free) in ways {
        let (mut name, mut module) = (0, 0);
        // SAFETY: each writes one pointer, and the driver checks the kind of handle.
        unsafe {
            if driver.function(get_name, c"").call([out(&mut name), handle]).is_ok()
                && driver.function(get_module, c"").call([out(&mut module), handle]).is_ok()
            {
                let (mut registry, name) = (edit(), CString::from(text(name)));
                let module = registry.module_or_namesake(module, &name);
                return registry.add_kernel(handle, module, name, context_free);
            }
        }
    }
    edit().add_kernel(handle, 0, c"(unknown)".into(), false)
}

/// Makes the program's call, and notes what it did.
///
/// # Safety
/// `words` are the program's arguments to the bound call.
pub unsafe fn watch(binding: &Binding, words: &Words) -> u64 {
    let (driver, role, handle) = (binding.driver, binding.call.role, words[0]);
    // Forgotten first: once it is gone, another thread may be given the same handle.
    match role {
        Role::Unload | Role::UnregisterImage => edit().remove_module(handle),
        Role::Unmap => edit().mappings.retain(|start, _| !(handle..handle.saturating_add(words[1])).contains(start)),
        Role::DestroyArray => edit().remove_array(handle),
        Role::DestroyTexture | Role::DestroySurface => {
            let key = (driver, driver.context(), role == Role::DestroySurface, handle);
            edit().objects.remove(&key);
        }
        _ => {}
    }
    // SAFETY: by the caller. After success, the driver has itself used every pointer that `note` reads.
    unsafe {
        let result = binding.forward(words);
        let has_status = !matches!(role, Role::RegisterImage | Role::RegisterFunction | Role::RegisterVariable);
        if !has_status || result as u32 == 0 {
            note(driver, role, words, result);
        }
        result
    }
}

unsafe fn note(driver: Driver, role: Role, words: &Words, result: u64) {
    const BINARY_IS_PRESERVED: u64 = 1;
    let [first, second, third, fourth, _, options, values, count, ..] = *words;
    // SAFETY: each arm reads the arguments as the calls with that role declare them.
    unsafe {
        let copy = || image::copy(second).map_or(Image::Unknown, Image::Copied);
        let file = || std::fs::read(OsStr::from_bytes(text(second).to_bytes())).map_or(Image::Unknown, Image::Copied);
        let load = |loader, image| edit().add_module(read(first), loader, image);
        match role {
            Role::LoadImage => load(Loader::Module, copy()),
            Role::LoadFile => load(Loader::Module, file()),
            Role::LoadLibraryFile => load(Loader::Library, file()),
            Role::LoadLibrary => {
                // The option's value may be missing, and a copy is always safe.
                let preserves = |index| {
                    image::number(options + index * 4, 4) == Some(BINARY_IS_PRESERVED)
                        && image::number(values + index * 8, 8).is_some_and(|value| value != 0)
                };
                let kept = image::unwrapped(second).filter(|_| !driver.hip && (0..count & 0xff).any(preserves));
                load(Loader::Library, kept.map_or_else(copy, Image::Kept));
            }
            Role::ListFunctions | Role::ListKernels => note_list(driver, role == Role::ListKernels, words),
            Role::RegisterImage => edit().add_module(result, Loader::HipRuntime, Image::Kept(first)),
            Role::LibraryModule => {
                let mut registry = edit();
                if let Some(library) = registry.modules.get(&second).cloned() {
                    registry.modules.insert(read(first), library);
                }
            }
            Role::GetFunction | Role::GetKernel => {
                edit().add_kernel(read(first), second, text(third).into(), role == Role::GetKernel);
            }
            Role::RegisterFunction => drop(edit().add_kernel(second, first, text(fourth).into(), false)),
            Role::KernelFunction | Role::FunctionOfSymbol => {
                let source = kernel(driver, second);
                let module = source.module.as_ref().map_or(0, |module| module.handle);
                edit().add_kernel(read(first), module, source.name.clone(), false);
            }
            Role::RegisterVariable => {
                let mut registry = edit();
                if let Some(id) = registry.modules.get(&first).map(|module| module.id) {
                    registry.variables.insert((id, text(fourth).into()), second);
                }
            }
            Role::Allocate if first != 0 => drop(edit().allocations.insert(read(first), next_age())),
            Role::Map => {
                let mut registry = edit();
                registry.allocations.insert(first, next_age());
                registry.mappings.insert(first, first.saturating_add(second));
            }
            Role::GetLevel => drop(edit().levels.insert(read(first), second)),
            Role::CreateTexture | Role::CreateRuntimeTexture | Role::CreateSurface => note_object(driver, role, words),
            _ => {}
        }
    }
}

unsafe fn note_list(driver: Driver, context_free: bool, words: &Words) {
    let [list, room, module, ..] = *words;
    let (get_count, get_name) = match context_free {
        true => (driver.function(c"cuLibraryGetKernelCount", c""), driver.function(c"cuKernelGetName", c"")),
        false => (driver.function(c"cuModuleGetFunctionCount", c""), driver.function(c"cuFuncGetName", c"")),
    };
    let (mut count, mut name) = (0_u32, 0);
    // SAFETY: the driver has filled the list up to the smaller of its room and the count.
    unsafe {
        let _ = get_count.call([out(&mut count), module]);
        for handle in (0..count.min(room as u32)).map(|index| read(list + 8 * u64::from(index))) {
            if get_name.call([out(&mut name), handle]).is_ok() {
                edit().add_kernel(handle, module, text(name).into(), context_free);
            }
        }
    }
}

unsafe fn note_object(driver: Driver, role: Role, words: &Words) {
    let [place, given_resource, given_sampler, given_view, ..] = *words;
    let (mut resource, mut sampler, mut view) = ([0; RESOURCE_WORDS], [0; SAMPLER_WORDS], [0; VIEW_WORDS]);
    let surface = role == Role::CreateSurface;
    let has_view = !surface && given_view != 0;
    // SAFETY: the descriptors have these sizes, and every kind of resource descriptor starts with a kind and an array.
    let handle = unsafe {
        let handle = read(place);
        if surface {
            resource[..2].copy_from_slice(&read::<[u64; 2]>(given_resource));
        } else if role == Role::CreateTexture {
            (resource, sampler) = (read(given_resource), read(given_sampler));
        } else {
            // HIP's runtime has descriptors of its own, but can give them in the driver's form.
            let _discretion = Discretion::new(driver);
            if driver.function(c"", c"hipTexObjectGetResourceDesc").call([out(&mut resource), handle]).is_err()
                || driver.function(c"", c"hipTexObjectGetTextureDesc").call([out(&mut sampler), handle]).is_err()
            {
                resource[0] = u64::MAX;
            }
        }
        if has_view {
            // The runtime's view is the driver's without the reserved words.
            view[..6].copy_from_slice(&read::<[u64; 6]>(given_view));
        }
        handle
    };
    let mut object = [0; OBJECT_WORDS];
    object.copy_from_slice(&[&[handle, surface.into(), has_view.into()][..], &resource, &sampler, &view].concat());
    let key = (driver, driver.context(), surface, handle);
    edit().objects.insert(key, object);
}
