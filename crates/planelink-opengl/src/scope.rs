//! Changes the context's state, and puts it back.

use std::{cell::RefCell, marker::PhantomData};

use crate::{Context, Error, Result, context::queried, names::*, raw::Functions};

/// A driver has one flag for each kind of error, but a lost context can report errors for good.
const MOST_ERRORS: usize = 8;

/// A piece of state. Textures, samplers, images and storage buffers are those of unit 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// For a target.
    Framebuffer(u32),
    Renderbuffer,
    ActiveTexture,
    /// For a target.
    Texture(u32),
    Sampler,
    /// For a target.
    Buffer(u32),
    Program,
    Enabled(u32),
    PixelStore(u32),
}

/// The time during which a context is known to be current.
pub struct Scope<'a> {
    pub(crate) context: &'a Context,
    pub(crate) gl: &'a Functions,
    found: RefCell<Found>,
    /// Errors of the application's that it has yet to ask for.
    pending: Vec<u32>,
    thread: PhantomData<*const ()>,
}

/// The state as it was before we changed it.
#[derive(Default)]
struct Found {
    plain: Vec<(State, i32)>,
    image: Option<[i32; 6]>,
    storage: Option<[i64; 3]>,
}

pub(crate) const TEXTURE_TARGETS: [(u32, u32); 8] = [
    (TEXTURE_2D, TEXTURE_BINDING_2D),
    (TEXTURE_2D_MULTISAMPLE, TEXTURE_BINDING_2D_MULTISAMPLE),
    (TEXTURE_2D_ARRAY, TEXTURE_BINDING_2D_ARRAY),
    (TEXTURE_CUBE_MAP, TEXTURE_BINDING_CUBE_MAP),
    (TEXTURE_3D, TEXTURE_BINDING_3D),
    (TEXTURE_RECTANGLE, TEXTURE_BINDING_RECTANGLE),
    (TEXTURE_2D_MULTISAMPLE_ARRAY, TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY),
    (TEXTURE_CUBE_MAP_ARRAY, TEXTURE_BINDING_CUBE_MAP_ARRAY),
];

impl State {
    fn query(self) -> u32 {
        match self {
            Self::Framebuffer(READ_FRAMEBUFFER) => READ_FRAMEBUFFER_BINDING,
            Self::Framebuffer(_) => DRAW_FRAMEBUFFER_BINDING,
            Self::Renderbuffer => RENDERBUFFER_BINDING,
            Self::ActiveTexture => ACTIVE_TEXTURE,
            Self::Texture(target) => TEXTURE_TARGETS.iter().find(|pair| pair.0 == target).map_or(0, |pair| pair.1),
            Self::Sampler => SAMPLER_BINDING,
            Self::Buffer(PIXEL_PACK_BUFFER) => PIXEL_PACK_BUFFER_BINDING,
            Self::Buffer(PIXEL_UNPACK_BUFFER) => PIXEL_UNPACK_BUFFER_BINDING,
            Self::Buffer(_) => SHADER_STORAGE_BUFFER_BINDING,
            Self::Program => CURRENT_PROGRAM,
            Self::Enabled(what) | Self::PixelStore(what) => what,
        }
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        let (gl, found) = (&context.0.gl, RefCell::default());
        let mut scope = Self { context, gl, found, pending: Vec::new(), thread: PhantomData };
        scope.pending = scope.errors().collect();
        scope
    }

    fn errors(&self) -> impl Iterator<Item = u32> {
        // SAFETY: the context is current.
        (0..MOST_ERRORS).map(|_| unsafe { self.gl.GetError() }).take_while(|error| *error != 0)
    }

    /// Fails if OpenGL has reported an error since the last check.
    pub(crate) fn check(&self, doing: &str) -> Result<()> {
        let name = match (self.errors().reduce(|first, _| first), self.gl.take_missed()) {
            (_, true) => return Err(Error::Unavailable(format!("the OpenGL loader lacks a function for {doing}"))),
            (None, _) => return Ok(()),
            (Some(INVALID_ENUM), _) => "GL_INVALID_ENUM".to_owned(),
            (Some(INVALID_VALUE), _) => "GL_INVALID_VALUE".to_owned(),
            (Some(INVALID_OPERATION), _) => "GL_INVALID_OPERATION".to_owned(),
            (Some(OUT_OF_MEMORY), _) => "GL_OUT_OF_MEMORY".to_owned(),
            (Some(other), _) => format!("error {other:#x}"),
        };
        Err(Error::Driver(format!("OpenGL refused {doing} with {name}")))
    }

    pub(crate) fn integer(&self, what: u32) -> i32 {
        // SAFETY: no state that we ask for has more than four numbers.
        queried(|to| unsafe { self.gl.GetIntegerv(what, to) })
    }

    /// The viewport's corner and size.
    pub fn viewport(&self) -> [i32; 4] {
        let mut numbers = [0; 4];
        // SAFETY: it has four numbers.
        unsafe { self.gl.GetIntegerv(VIEWPORT, numbers.as_mut_ptr()) };
        numbers
    }

    /// The longest side of a texture.
    pub fn largest_side(&self) -> u32 {
        self.integer(MAX_TEXTURE_SIZE) as u32
    }

    /// Waits until the GPU has run all of the context's commands.
    pub fn finish(&self) {
        // SAFETY: the context is current.
        unsafe { self.gl.Finish() };
    }

    pub(crate) fn set(&self, state: State, value: u32) {
        if matches!(state, State::Texture(_) | State::Sampler) {
            self.set(State::ActiveTexture, TEXTURE0);
        }
        let found = &mut self.found.borrow_mut().plain;
        if found.iter().all(|(known, _)| *known != state) {
            found.push(match state {
                // SAFETY: the context is current.
                State::Enabled(what) => (state, unsafe { self.gl.IsEnabled(what) }.into()),
                _ => (state, self.integer(state.query())),
            });
        }
        self.apply(state, value);
    }

    fn apply(&self, state: State, value: u32) {
        let gl = self.gl;
        // SAFETY: these take only numbers, which the driver checks.
        unsafe {
            match state {
                State::Framebuffer(target) => gl.BindFramebuffer(target, value),
                State::Renderbuffer => gl.BindRenderbuffer(RENDERBUFFER, value),
                State::ActiveTexture => gl.ActiveTexture(value),
                State::Texture(target) => gl.BindTexture(target, value),
                State::Sampler => gl.BindSampler(0, value),
                State::Buffer(target) => gl.BindBuffer(target, value),
                State::Program => gl.UseProgram(value),
                State::PixelStore(what) => gl.PixelStorei(what, value as i32),
                // The plain call would change that of every viewport.
                State::Enabled(SCISSOR_TEST) if self.context.has_since([4, 1], [9, 0], "GL_ARB_viewport_array") => {
                    if value == 0 {
                        gl.Disablei(SCISSOR_TEST, 0)
                    } else {
                        gl.Enablei(SCISSOR_TEST, 0)
                    }
                }
                State::Enabled(what) if value == 0 => gl.Disable(what),
                State::Enabled(what) => gl.Enable(what),
            }
        }
    }

    /// Binds a level of a 2D texture for a shader to write.
    pub(crate) fn bind_image(&self, name: u32, level: u32, format: u32) {
        let parts = [
            IMAGE_BINDING_NAME,
            IMAGE_BINDING_LEVEL,
            IMAGE_BINDING_LAYERED,
            IMAGE_BINDING_LAYER,
            IMAGE_BINDING_ACCESS,
            IMAGE_BINDING_FORMAT,
        ];
        // SAFETY: each part is one number.
        unsafe {
            let found = || parts.map(|what| queried(|to| self.gl.GetIntegeri_v(what, 0, to)));
            self.found.borrow_mut().image.get_or_insert_with(found);
            self.gl.BindImageTexture(0, name, level as i32, 0, 0, WRITE_ONLY, format);
        }
    }

    pub(crate) fn bind_storage(&self, name: u32, bytes: usize) {
        self.set(State::Buffer(SHADER_STORAGE_BUFFER), name);
        let parts = [SHADER_STORAGE_BUFFER_BINDING, SHADER_STORAGE_BUFFER_START, SHADER_STORAGE_BUFFER_SIZE];
        let part = |what| {
            let mut value = 0;
            // SAFETY: it is one number.
            unsafe { self.gl.GetInteger64i_v(what, 0, &mut value) };
            value
        };
        self.found.borrow_mut().storage.get_or_insert_with(|| parts.map(part));
        // SAFETY: the driver checks the numbers.
        unsafe { self.gl.BindBufferRange(SHADER_STORAGE_BUFFER, 0, name, 0, bytes as isize) };
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let (gl, found) = (self.gl, self.found.take());
        // SAFETY: the context is still current, and these take only numbers.
        unsafe {
            if let Some([name, level, layered, layer, access, format]) = found.image {
                // ES reports a format for an empty unit that it does not take back.
                let format = if name == 0 && self.context.0.is_es { R32UI } else { format as u32 };
                gl.BindImageTexture(0, name as u32, level, layered as u8, layer, access as u32, format);
            }
            match found.storage {
                Some([name, _, 0]) => gl.BindBufferBase(SHADER_STORAGE_BUFFER, 0, name as u32),
                Some([name, start, bytes]) => {
                    gl.BindBufferRange(SHADER_STORAGE_BUFFER, 0, name as u32, start as isize, bytes as isize);
                }
                None => {}
            }
            found.plain.into_iter().rev().for_each(|(state, value)| self.apply(state, value as u32));
            self.errors().for_each(drop);
            // Only a bad call sets an error flag. Each of these has no other effect.
            for error in &self.pending {
                match *error {
                    INVALID_ENUM => gl.Enable(0),
                    INVALID_VALUE => gl.LineWidth(0.0),
                    _ => gl.BindSampler(0, u32::MAX),
                }
            }
        }
    }
}
