//! One OpenGL context: what it can do, whether it is current, and the objects that we own in it.
//!
//! A context is known by a vertex array of ours, which no other can share, whichever window system made it.

use std::{
    ffi::{CStr, c_void},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{Error, Result, Scope, names::*, raw::Functions};

/// A context that was current when this was made. Clones share it.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub gl: Functions,
    pub is_es: bool,
    version: [i32; 2],
    extensions: Vec<String>,
    texts: [String; 2],
    uuid: Option<[u8; 16]>,
    mark: Mark,
    /// It reads the nearest texel of the base level, with no comparison.
    pub sampler: u32,
    /// For reading, and for drawing. They have nothing attached between calls.
    pub framebuffers: [u32; 2],
    /// Any thread can drop an object, but only the context's own can delete it.
    dropped: Mutex<Vec<(Class, u32)>>,
}

/// Tells the context from all others, whichever window system made it, and after its handle is reused. It is a vertex
/// array, since contexts share all other objects that have state, with a random divisor.
struct Mark {
    name: u32,
    divisor: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Class {
    Texture,
    Buffer,
    Program,
    Memory,
    Semaphore,
}

/// An object of ours. It is deleted at the first call after it is dropped.
pub struct Owned {
    context: Context,
    class: Class,
    pub(crate) name: u32,
}

impl Owned {
    /// Refuses another context, where the name would be that of another object, with another size.
    pub(crate) fn name_in(&self, context: &Context) -> Result<u32> {
        self.context.check_is(context).map(|()| self.name)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.context.0.dropped.lock().unwrap_or_else(PoisonError::into_inner).push((self.class, self.name));
    }
}

/// Makes one name with a function such as `glGenTextures`.
pub(crate) fn generated(generate: impl FnOnce(*mut u32)) -> u32 {
    let mut name = 0;
    generate(&mut name);
    name
}

/// Runs a query of one integer.
pub(crate) fn queried(query: impl FnOnce(*mut i32)) -> i32 {
    // Some queries give four.
    let mut values = [0; 4];
    query(values.as_mut_ptr());
    values[0]
}

fn version_of(text: &str) -> Option<[i32; 2]> {
    let mut numbers = text.trim_start_matches(|letter: char| !letter.is_ascii_digit()).split(['.', ' ']);
    Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
}

impl Context {
    /// Borrows the thread's current context.
    ///
    /// # Safety
    /// `loader` gives null, or OpenGL's function of that name, which stays loaded for as long as anything made here.
    pub unsafe fn current(loader: &mut dyn FnMut(&CStr) -> *const c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the functions. Each string is null or ends with a zero, and a UUID has 16 bytes.
        let context = unsafe {
            let gl = Functions::load(loader);
            let text = |start: *const u8| {
                if start.is_null() {
                    String::new()
                } else {
                    CStr::from_ptr(start.cast()).to_string_lossy().into_owned()
                }
            };
            let texts = [RENDERER, VERSION].map(|what| text(gl.GetString(what)));
            let none = || Error::Invalid("no OpenGL context is current on this thread".into());
            let (version, is_es) = (version_of(&texts[1]).ok_or_else(none)?, texts[1].starts_with("OpenGL ES"));
            if version < if is_es { [3, 1] } else { [3, 3] } {
                let needed = "it takes OpenGL 3.3 or OpenGL ES 3.1";
                return Err(Error::Unavailable(format!("{needed}, and the context has {}", texts[1])));
            }
            let count = queried(|count| gl.GetIntegerv(NUM_EXTENSIONS, count)) as u32;
            let extensions: Vec<_> = (0..count).map(|index| text(gl.GetStringi(EXTENSIONS, index))).collect();
            let mut uuid = None;
            if extensions.iter().any(|name| name == "GL_EXT_memory_object" || name == "GL_EXT_semaphore") {
                gl.GetUnsignedBytei_vEXT(DEVICE_UUID_EXT, 0, uuid.insert([0; 16]).as_mut_ptr());
                uuid = uuid.filter(|_| !gl.take_missed());
            }
            let framebuffers = [0; 2].map(|_| generated(|name| gl.GenFramebuffers(1, name)));
            let (mark, sampler, dropped) =
                (Mark::new(&gl), generated(|name| gl.GenSamplers(1, name)), Mutex::default());
            for filter in [TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER] {
                gl.SamplerParameteri(sampler, filter, NEAREST as i32);
            }
            Self(Arc::new(Shared { gl, is_es, version, extensions, texts, uuid, mark, sampler, framebuffers, dropped }))
        };
        context.with(|_| Ok(()))?;
        Ok(context)
    }

    /// Runs `calls` if the context is current on this thread, and fails if OpenGL reports an error of theirs.
    pub fn with<T>(&self, calls: impl FnOnce(&Scope<'_>) -> Result<T>) -> Result<T> {
        if !self.is_current() {
            let text = "the OpenGL context that this was made with is not current on this thread";
            return Err(Error::Invalid(text.into()));
        }
        let scope = Scope::new(self);
        self.0.delete_dropped();
        let result = calls(&scope)?;
        scope.check("a call").map(|()| result)
    }

    /// Whether it is current on this thread.
    pub fn is_current(&self) -> bool {
        self.0.mark.is_there(&self.0.gl)
    }

    /// The GPU's name.
    pub fn renderer(&self) -> &str {
        &self.0.texts[0]
    }

    /// The version of OpenGL, and usually of the driver.
    pub fn version(&self) -> &str {
        &self.0.texts[1]
    }

    /// The GPU's UUID, as Vulkan and CUDA give it.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.0.uuid
    }

    /// Whether it has an extension, or why not.
    pub fn has(&self, extension: &str) -> Result<(), String> {
        let has = self.0.extensions.iter().any(|name| name == extension);
        has.then_some(()).ok_or_else(|| format!("the OpenGL driver lacks {extension}"))
    }

    /// Whether it has what came with these versions of desktop OpenGL and of ES, or earlier with an extension.
    pub(crate) fn has_since(&self, desktop: [i32; 2], es: [i32; 2], extension: &str) -> bool {
        self.0.version >= if self.0.is_es { es } else { desktop } || self.has(extension).is_ok()
    }

    pub(crate) fn check_is(&self, other: &Self) -> Result<()> {
        let foreign = || Error::Invalid("an object was made with another OpenGL context".into());
        Arc::ptr_eq(&self.0, &other.0).then_some(()).ok_or_else(foreign)
    }

    pub(crate) fn adopt(&self, class: Class, name: u32) -> Owned {
        Owned { context: self.clone(), class, name }
    }
}

impl Mark {
    /// # Safety
    /// A context is current.
    unsafe fn new(gl: &Functions) -> Self {
        // Some drivers answer the query through a float.
        let divisor = (1 << 23) + (RandomState::new().hash_one(()) % (1 << 23)) as u32;
        // SAFETY: there is room for one name, and the array is ours.
        unsafe {
            let mark = Self { name: generated(|name| gl.GenVertexArrays(1, name)), divisor };
            mark.while_bound(gl, || gl.VertexAttribDivisor(0, divisor));
            mark
        }
    }

    fn is_there(&self, gl: &Functions) -> bool {
        // SAFETY: with no context each call does nothing and gives 0. The query is of one number.
        unsafe {
            let divisor = || queried(|to| gl.GetVertexAttribiv(0, VERTEX_ATTRIB_ARRAY_DIVISOR, to)) as u32;
            gl.IsVertexArray(self.name) != 0 && self.while_bound(gl, divisor) == self.divisor
        }
    }

    /// # Safety
    /// A context is current.
    unsafe fn while_bound<T>(&self, gl: &Functions, call: impl FnOnce() -> T) -> T {
        // SAFETY: the query is of one number.
        unsafe {
            let bound = queried(|to| gl.GetIntegerv(VERTEX_ARRAY_BINDING, to));
            gl.BindVertexArray(self.name);
            let result = call();
            gl.BindVertexArray(bound as u32);
            result
        }
    }
}

impl Shared {
    /// The context must be current.
    fn delete_dropped(&self) {
        for (class, name) in self.dropped.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            // SAFETY: the object is ours, and OpenGL keeps it for as long as queued commands need it.
            unsafe {
                match class {
                    Class::Texture => self.gl.DeleteTextures(1, &name),
                    Class::Buffer => self.gl.DeleteBuffers(1, &name),
                    Class::Program => self.gl.DeleteProgram(name),
                    Class::Memory => self.gl.DeleteMemoryObjectsEXT(1, &name),
                    Class::Semaphore => self.gl.DeleteSemaphoresEXT(1, &name),
                }
            }
        }
    }
}

impl Drop for Shared {
    /// If the context is not current, our objects stay until it is destroyed.
    fn drop(&mut self) {
        if self.mark.is_there(&self.gl) {
            self.delete_dropped();
            // SAFETY: the objects are ours.
            unsafe {
                self.gl.DeleteFramebuffers(2, self.framebuffers.as_ptr());
                self.gl.DeleteVertexArrays(1, &self.mark.name);
                self.gl.DeleteSamplers(1, &self.sampler);
            }
        }
    }
}

#[test]
fn a_version_is_read_from_its_text() {
    let texts = ["4.6.0 NVIDIA 580.178", "OpenGL ES 3.2 Mesa 22.3.6", "4.5 (Core Profile) Mesa", ""];
    assert_eq!(texts.map(version_of), [Some([4, 6]), Some([3, 2]), Some([4, 5]), None]);
}
