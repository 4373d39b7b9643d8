//! Lends the Linux transport of published links to the Windows side, whose `publish/transport/wine.rs` has the callers.

use std::{
    ffi::{CStr, c_char},
    io,
    os::fd::{BorrowedFd, IntoRawFd},
    time::Duration,
};

use planelink::publish::transport::{Channel, Listener, SharedMemory};
use planelink_driver::Handle;

use crate::{Reason, explain};

enum Object {
    Listener(Listener),
    Channel(Channel),
    Memory(SharedMemory),
}

fn made(object: planelink::Result<Object>, reason: &mut Reason) -> Option<Box<Object>> {
    object.map(Box::new).map_err(|error| explain(reason, &error.to_string())).ok()
}

fn code_of(outcome: io::Result<()>, reason: &mut Reason) -> i32 {
    let Err(error) = outcome else { return 0 };
    explain(reason, &error.to_string());
    match error.kind() {
        io::ErrorKind::UnexpectedEof => 1,
        io::ErrorKind::InvalidData => 2,
        io::ErrorKind::WouldBlock => 3,
        io::ErrorKind::BrokenPipe => 4,
        io::ErrorKind::ConnectionReset => 5,
        _ => -1,
    }
}

#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_listen(name: *const c_char, reason: &mut Reason) -> Option<Box<Object>> {
    // SAFETY: the caller passes a string.
    made(Listener::bind(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).map(Object::Listener), reason)
}

#[unsafe(no_mangle)]
extern "win64" fn win_planelink_accept(object: &Object) -> Option<Box<Object>> {
    let Object::Listener(listener) = object else { return None };
    listener.accept().map(Object::Channel).map(Box::new)
}

/// Wakes whoever waits on a listener or a channel, for good.
#[unsafe(no_mangle)]
extern "win64" fn win_planelink_stop(object: &Object) {
    match object {
        Object::Listener(listener) => listener.stop(),
        Object::Channel(channel) => channel.shut_down(),
        Object::Memory(_) => {}
    }
}

#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_send(
    object: &Object,
    bytes: *const u8,
    length: usize,
    descriptors: *const i32,
    count: usize,
    reason: &mut Reason,
) -> i32 {
    let Object::Channel(channel) = object else { return -1 };
    // SAFETY: the caller passes two lists with their lengths, and keeps the descriptors open.
    let sent = unsafe {
        let copy = |fd: &i32| BorrowedFd::borrow_raw(*fd).try_clone_to_owned().map(Handle::Fd);
        let handles = std::slice::from_raw_parts(descriptors, count).iter().map(copy).collect::<io::Result<Vec<_>>>();
        handles.and_then(|handles| channel.send(std::slice::from_raw_parts(bytes, length), &handles))
    };
    code_of(sent, reason)
}

/// `length` is the buffer's, and then the message's, or 0 if the time ran out. A message with handles is refused.
#[unsafe(no_mangle)]
unsafe extern "win64" fn win_planelink_receive(
    object: &Object,
    bytes: *mut u8,
    length: &mut usize,
    microseconds: u64,
    reason: &mut Reason,
) -> i32 {
    let Object::Channel(channel) = object else { return -1 };
    let patience = (microseconds != u64::MAX).then(|| Duration::from_micros(microseconds));
    // SAFETY: the caller passes a buffer with its length.
    let received = channel.receive(unsafe { std::slice::from_raw_parts_mut(bytes, *length) }, patience);
    let received = received.map(Option::unwrap_or_default).and_then(|(bytes, handles)| {
        *length = bytes;
        if handles.is_empty() {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::InvalidData, "a message with handles"))
        }
    });
    code_of(received, reason)
}

#[unsafe(no_mangle)]
extern "win64" fn win_planelink_is_closed(object: &Object) -> bool {
    matches!(object, Object::Channel(channel) if channel.is_closed())
}

#[unsafe(no_mangle)]
extern "win64" fn win_planelink_share(bytes: u64, start: &mut *mut u8, reason: &mut Reason) -> Option<Box<Object>> {
    made(SharedMemory::new(bytes).inspect(|memory| *start = memory.start()).map(Object::Memory), reason)
}

/// A new descriptor for shared memory, or -1.
#[unsafe(no_mangle)]
extern "win64" fn win_planelink_export_shared(object: &Object, reason: &mut Reason) -> i32 {
    let Object::Memory(memory) = object else { return -1 };
    match memory.export().map_err(|error| explain(reason, &error.to_string())) {
        Ok(Handle::Fd(fd)) => fd.into_raw_fd(),
        _ => -1,
    }
}

#[unsafe(no_mangle)]
extern "win64" fn win_planelink_free(_: Box<Object>) {}
