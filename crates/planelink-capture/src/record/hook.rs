//! Our end of a conversation with the hook about one launch.

use std::os::unix::net::UnixStream;

use planelink_hook_wire::{self as wire, Kind, Message, WINDOW_BYTES};
use rayon::prelude::*;

use super::setup::HookSetup;
use crate::error::refused;
use crate::format::CHUNK_BYTES;
use crate::model::printable;
use crate::shape::Rows;
use crate::{Error, Result};

/// The hook fills one half of the window while we store the other.
const HALF: usize = WINDOW_BYTES / 2;

#[derive(Clone, Copy)]
pub struct Hook<'a> {
    pub setup: &'a HookSetup,
    pub connection: &'a UnixStream,
}

fn gone(error: std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::Other => refused!("{error}"),
        _ => refused!("the program ended during the launch"),
    }
}

impl Hook<'_> {
    fn send(self, kind: Kind, words: &[u64], bytes: &[u8]) -> Result<()> {
        wire::send(self.connection, kind, words, bytes).map_err(gone)
    }

    fn receive(self) -> Result<Message> {
        let answer = wire::receive(self.connection).map_err(gone)?;
        if answer.kind == Kind::Done { Ok(answer) } else { Err(Error::Refused(printable(&answer.bytes))) }
    }

    pub fn ask(self, kind: Kind, words: &[u64]) -> Result<Message> {
        self.ask_with(kind, words, &[])
    }

    pub fn ask_with(self, kind: Kind, words: &[u64], bytes: &[u8]) -> Result<Message> {
        self.send(kind, words, bytes)?;
        self.receive()
    }

    fn fetch(self, offset: usize, size: usize, scratch: &mut Vec<u8>) -> Result<&[u8]> {
        scratch.resize(size.max(scratch.len()), 0);
        let parts = scratch[..size].par_chunks_mut(CHUNK_BYTES).enumerate();
        parts.try_for_each(|(index, part)| self.setup.read_window(offset + index * CHUNK_BYTES, part))?;
        Ok(&scratch[..size])
    }

    /// Hands over device memory in pieces that are whole chunks, but for the last.
    pub fn read(
        self,
        address: u64,
        size: u64,
        scratch: &mut Vec<u8>,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let piece = |at: u64| [at % WINDOW_BYTES as u64, address + at, (size - at).min(HALF as u64)];
        let request = |at| if at < size { self.send(Kind::Read, &piece(at), &[]) } else { Ok(()) };
        request(0)?;
        for at in (0..size).step_by(HALF) {
            self.receive()?;
            let ([place, _, length], next) = (piece(at), at + HALF as u64);
            request(next)?;
            if let Err(error) = self.fetch(place as usize, length as usize, scratch).and_then(|bytes| take(at, bytes)) {
                // The next answer must not be taken for that of a later request.
                let _ = (next < size).then(|| self.receive());
                return Err(error);
            }
        }
        Ok(())
    }

    /// Hands over an array in pieces that are whole rows.
    pub fn read_array(
        self,
        array: u64,
        rows: Rows,
        scratch: &mut Vec<u8>,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let step = (HALF as u64 / rows.bytes).max(1);
        for slice in 0..rows.slices {
            for first in (0..rows.count).step_by(step as usize) {
                let count = step.min(rows.count - first);
                self.ask(Kind::ReadRows, &[array, rows.bytes, first, slice, count])?;
                take(self.fetch(0, (count * rows.bytes) as usize, scratch)?)?;
            }
        }
        Ok(())
    }
}
