//! A Windows program can publish under Wine, where the bridge lends it the Linux transport. It cannot connect.

use std::{
    ffi::{CString, c_char, c_void},
    io,
    sync::OnceLock,
    time::Duration,
};

use planelink_driver::{
    Handle,
    wine::{self, Bridge},
};

use crate::{Error, Result};

/// Where a call that fails leaves its reason, ended by a NUL.
type Reason = [u8; 512];
/// One of the Linux side's objects, or 0.
type Object = usize;

/// As in the bridge's `transport.rs`.
struct Functions {
    bridge: &'static Bridge,
    listen: unsafe extern "system" fn(*const c_char, &mut Reason) -> Object,
    accept: unsafe extern "system" fn(Object) -> Object,
    stop: unsafe extern "system" fn(Object),
    send: unsafe extern "system" fn(Object, *const u8, usize, *const i32, usize, &mut Reason) -> i32,
    receive: unsafe extern "system" fn(Object, *mut u8, &mut usize, u64, &mut Reason) -> i32,
    is_closed: unsafe extern "system" fn(Object) -> bool,
    share: unsafe extern "system" fn(u64, &mut *mut c_void, &mut Reason) -> Object,
    export: unsafe extern "system" fn(Object, &mut Reason) -> i32,
    free: unsafe extern "system" fn(Object),
}

fn functions() -> Result<&'static Functions> {
    static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
    if !wine::is_present() {
        return unsupported();
    }
    let bridge = Bridge::get()?;
    // SAFETY: the bridge's version fixes the signatures.
    let load = || unsafe {
        Some(Functions {
            bridge,
            listen: bridge.symbol("planelink_listen")?,
            accept: bridge.symbol("planelink_accept")?,
            stop: bridge.symbol("planelink_stop")?,
            send: bridge.symbol("planelink_send")?,
            receive: bridge.symbol("planelink_receive")?,
            is_closed: bridge.symbol("planelink_is_closed")?,
            share: bridge.symbol("planelink_share")?,
            export: bridge.symbol("planelink_export_shared")?,
            free: bridge.symbol("planelink_free")?,
        })
    };
    FUNCTIONS
        .get_or_init(load)
        .as_ref()
        .ok_or_else(|| Error::unavailable("planelink_wine.dll is too old to publish; replace it"))
}

fn unsupported<T>() -> Result<T> {
    Err(Error::unavailable("a link can be shared between processes only on Linux, or published from under Wine"))
}

fn text(reason: &Reason) -> String {
    std::ffi::CStr::from_bytes_until_nul(reason).unwrap_or_default().to_string_lossy().into_owned()
}

/// The codes of the kinds of error that the protocol tells apart are the bridge's.
fn outcome(code: i32, reason: &Reason) -> io::Result<()> {
    let kind = match code {
        0 => return Ok(()),
        1 => io::ErrorKind::UnexpectedEof,
        2 => io::ErrorKind::InvalidData,
        3 => io::ErrorKind::WouldBlock,
        4 => io::ErrorKind::BrokenPipe,
        5 => io::ErrorKind::ConnectionReset,
        _ => io::ErrorKind::Other,
    };
    Err(io::Error::new(kind, text(reason)))
}

struct Owned(Object, &'static Functions);

impl Owned {
    fn make(make: impl FnOnce(&Functions, &mut Reason) -> Object) -> Result<Self> {
        let (functions, mut reason) = (functions()?, [0; _]);
        match make(functions, &mut reason) {
            0 => Err(Error::unavailable(text(&reason))),
            object => Ok(Self(object, functions)),
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        unsafe { (self.1.free)(self.0) }
    }
}

pub(crate) struct Channel(Owned);
pub(crate) struct Listener(Owned);
pub(crate) struct SharedMemory(Owned, usize);

pub(crate) fn connect(_name: &str) -> Result<Result<Channel, String>> {
    unsupported()
}

impl Channel {
    pub fn send(&self, bytes: &[u8], handles: &[Handle]) -> io::Result<()> {
        let descriptors = handles.iter().map(|handle| match handle {
            Handle::Wine(fd) => Ok(fd.raw()),
            _ => Err(io::Error::other("only a Linux file descriptor can be passed")),
        });
        let (descriptors, Owned(object, functions), mut reason) =
            (descriptors.collect::<io::Result<Vec<_>>>()?, &self.0, [0; _]);
        // SAFETY: the object is a channel, and both lists have their lengths.
        let code = unsafe {
            (functions.send)(*object, bytes.as_ptr(), bytes.len(), descriptors.as_ptr(), descriptors.len(), &mut reason)
        };
        outcome(code, &reason)
    }

    /// A consumer sends no handles.
    pub fn receive(&self, bytes: &mut [u8], patience: Option<Duration>) -> io::Result<Option<(usize, Vec<Handle>)>> {
        let microseconds = patience.and_then(|patience| patience.as_micros().try_into().ok()).unwrap_or(u64::MAX);
        let (Owned(object, functions), mut length, mut reason) = (&self.0, bytes.len(), [0; _]);
        // SAFETY: the object is a channel, and the buffer has that length.
        let code = unsafe { (functions.receive)(*object, bytes.as_mut_ptr(), &mut length, microseconds, &mut reason) };
        outcome(code, &reason).map(|()| (length > 0).then(|| (length, Vec::new())))
    }

    pub fn is_closed(&self) -> bool {
        // SAFETY: the object is a channel.
        unsafe { (self.0.1.is_closed)(self.0.0) }
    }

    pub fn shut_down(&self) {
        // SAFETY: the object is a channel.
        unsafe { (self.0.1.stop)(self.0.0) }
    }
}

impl Listener {
    pub fn bind(name: &str) -> Result<Self> {
        let name = CString::new(name).map_err(|_| Error::invalid("a name has no NUL"))?;
        // SAFETY: the name is a string.
        Owned::make(|functions, reason| unsafe { (functions.listen)(name.as_ptr(), reason) }).map(Self)
    }

    pub fn accept(&self) -> Option<Channel> {
        // SAFETY: the object is a listener.
        Owned::make(|functions, _| unsafe { (functions.accept)(self.0.0) }).ok().map(Channel)
    }

    pub fn stop(&self) {
        // SAFETY: the object is a listener.
        unsafe { (self.0.1.stop)(self.0.0) }
    }
}

impl SharedMemory {
    pub fn new(bytes: u64) -> Result<Self> {
        let mut start = std::ptr::null_mut();
        // SAFETY: the call takes only a number.
        let owned = Owned::make(|functions, reason| unsafe { (functions.share)(bytes, &mut start, reason) })?;
        Ok(Self(owned, start.expose_provenance()))
    }

    pub fn import(_: Handle, _bytes: u64) -> Result<Self> {
        unsupported()
    }

    pub fn export(&self) -> Result<Handle> {
        let (Owned(object, functions), mut reason) = (&self.0, [0; _]);
        // SAFETY: the object is shared memory, and the new descriptor is ours.
        unsafe {
            match (functions.export)(*object, &mut reason) {
                fd @ 0.. => Ok(functions.bridge.adopt(fd)),
                _ => Err(Error::unavailable(text(&reason))),
            }
        }
    }

    pub fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.1)
    }
}
