//! A system on which links cannot be published. None of these types has a value.

use std::{io, time::Duration};

use planelink_driver::Handle;

use crate::{Error, Result};

pub(crate) enum Channel {}
pub(crate) enum Listener {}
pub(crate) enum SharedMemory {}

fn unsupported<T>() -> Result<T> {
    Err(Error::unavailable("a link can be shared between processes only on Linux"))
}

pub(crate) fn connect(_name: &str) -> Result<Result<Channel, String>> {
    unsupported()
}

impl Channel {
    pub fn send(&self, _: &[u8], _: &[Handle]) -> io::Result<()> {
        match *self {}
    }

    pub fn receive(&self, _: &mut [u8], _: Option<Duration>) -> io::Result<Option<(usize, Vec<Handle>)>> {
        match *self {}
    }

    pub fn is_closed(&self) -> bool {
        match *self {}
    }

    pub fn shut_down(&self) {
        match *self {}
    }
}

impl Listener {
    pub fn bind(_name: &str) -> Result<Self> {
        unsupported()
    }

    pub fn accept(&self) -> Option<Channel> {
        match *self {}
    }

    pub fn stop(&self) {
        match *self {}
    }
}

impl SharedMemory {
    pub fn new(_bytes: u64) -> Result<Self> {
        unsupported()
    }

    pub fn import(_: Handle, _bytes: u64) -> Result<Self> {
        unsupported()
    }

    pub fn export(&self) -> Result<Handle> {
        match *self {}
    }

    pub fn start(&self) -> *mut u8 {
        match *self {}
    }
}
