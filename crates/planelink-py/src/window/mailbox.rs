//! What a window's caller and its thread share: the newest picture, and what the user has done.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex},
};

use planelink::{
    Error, Result,
    driver::{Context, DeviceBuffer, Event, Stream},
};

use crate::{
    arrays::{Type, View},
    lock,
};

#[derive(Default)]
pub struct Mailbox {
    pub state: Mutex<State>,
    pub closing: Condvar,
}

impl Mailbox {
    /// Tells the caller that the window is gone, unless it knows.
    pub fn close(&self, failure: Option<Error>) {
        let mut state = lock(&self.state);
        if !state.is_closed {
            (state.is_closed, state.failure) = (true, failure);
            self.closing.notify_all();
        }
    }
}

#[derive(Default)]
pub struct State {
    /// The newest that the thread has not taken. The next takes its place.
    pub posted: Option<Picture>,
    /// Those that the thread has finished with. There are never more than two pictures.
    pub spare: Vec<Picture>,
    pub keys: VecDeque<String>,
    pub size: [u32; 2],
    pub title: Option<String>,
    pub is_closed: bool,
    /// What closed it, if the user did not.
    pub failure: Option<Error>,
}

/// Bytes of red, green, blue and alpha, with the top row first.
pub struct Picture {
    pub view: View,
    pub pixels: Pixels,
}

pub enum Pixels {
    Host(#[allow(dead_code, reason = "the view points into it")] Vec<u8>),
    /// The event follows its filling.
    Gpu(DeviceBuffer, Event, Context),
}

impl Picture {
    /// Converts pictures of one size into a grid, or queues that. It takes the memory of `old` if it can.
    ///
    /// # Safety
    /// The pictures are ready on the stream and stay alive until that has copied them. With no stream they are on the host.
    pub unsafe fn of(pictures: &[View], stream: Option<&Stream>, old: Option<Self>) -> Result<Self> {
        let ([height, width, _], columns) = (pictures[0].extents, (pictures.len() - 1).isqrt() + 1);
        let mut view = View::dense(0, Type::U8, [height * pictures.len().div_ceil(columns), width * columns, 4], false);
        let pixels = match (stream, old.map(|old| old.pixels)) {
            (None, _) => {
                let mut bytes = vec![0; view.bytes()];
                view.address = bytes.as_mut_ptr().expose_provenance() as u64;
                Pixels::Host(bytes)
            }
            (Some(stream), Some(Pixels::Gpu(buffer, filled, context)))
                if buffer.size() >= view.bytes() as u64 && context.is(stream.context()) =>
            {
                stream.wait_event(&filled)?;
                Pixels::Gpu(buffer, filled, context)
            }
            (Some(stream), _) => {
                let context = stream.context();
                Pixels::Gpu(
                    DeviceBuffer::new(context, view.bytes() as u64)?,
                    Event::new(context, false)?,
                    context.clone(),
                )
            }
        };
        let tile = |view: &View, index: usize| {
            let address = view.at([index / columns * height, index % columns * width, 0]);
            View { address, extents: [height, width, 4], ..*view }
        };
        // SAFETY: the caller vouches for the pictures. Each tile is within the memory, whose freeing waits for the GPU.
        unsafe {
            let (Pixels::Gpu(buffer, filled, _), Some(stream)) = (&pixels, stream) else {
                pictures.iter().enumerate().for_each(|(index, picture)| picture.convert_on_host(&tile(&view, index)));
                return Ok(Self { view, pixels });
            };
            view.address = buffer.address();
            if !pictures.len().is_multiple_of(columns) {
                stream.fill(view.address, 0, view.bytes())?;
            }
            pictures
                .iter()
                .enumerate()
                .try_for_each(|(index, picture)| picture.convert_on(stream, &tile(&view, index)))?;
            stream.record(filled)?;
        }
        Ok(Self { view, pixels })
    }

    pub fn is_ready(&self) -> Result<bool> {
        if let Pixels::Gpu(_, filled, _) = &self.pixels { Ok(filled.is_done()?) } else { Ok(true) }
    }
}
