//! A connected Unix socket that keeps message boundaries.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use planelink_driver::Handle;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    net::{
        self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags,
    },
};

use crate::publish::wire::MOST_HANDLES;

const HANDLE_SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_HANDLES));

/// A connection to a process of the same user, which carries whole messages with their handles.
pub struct Channel(OwnedFd);

impl Channel {
    /// Refuses a peer that runs as another user.
    pub(super) fn new(socket: OwnedFd) -> io::Result<Self> {
        if net::sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the other process runs as another user"));
        }
        Ok(Self(socket))
    }

    /// Sends one message. It never blocks: a full channel is `WouldBlock`.
    pub fn send(&self, bytes: &[u8], handles: &[Handle]) -> io::Result<()> {
        let descriptors = handles.iter().map(|handle| match handle {
            Handle::Fd(fd) => Ok(fd.as_fd()),
            _ => Err(io::Error::other("only a file descriptor can be passed")),
        });
        let descriptors = descriptors.collect::<io::Result<Vec<_>>>()?;
        let mut space = [MaybeUninit::uninit(); HANDLE_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(io::Error::other("a message has too many handles"));
        }
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// The length and handles of the next message. `None` means that the time ran out or a signal came.
    pub fn receive(&self, bytes: &mut [u8], patience: Option<Duration>) -> io::Result<Option<(usize, Vec<Handle>)>> {
        if !self.wait_for(PollFlags::IN, patience)? {
            return Ok(None);
        }
        let mut space = [MaybeUninit::uninit(); HANDLE_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let mut receive = || net::recvmsg(&self.0, &mut [IoSliceMut::new(bytes)], &mut control, flags);
        // A reset is reported once, ahead of the messages that were sent before it.
        let received = match receive().or_else(|error| if error == Errno::CONNRESET { receive() } else { Err(error) }) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
            other => other?,
        };
        let mut handles = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                handles.extend(descriptors.map(Handle::Fd));
            }
        }
        if received.flags.contains(ReturnFlags::TRUNC) {
            Err(io::Error::new(io::ErrorKind::InvalidData, "a message that is too long"))
        } else if received.flags.contains(ReturnFlags::CTRUNC) {
            Err(io::Error::other("a message had too many handles, or this process has too many open files"))
        } else if received.bytes == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(Some((received.bytes, handles)))
        }
    }

    /// Whether either end has closed. Messages may still wait to be read.
    pub fn is_closed(&self) -> bool {
        self.wait_for(PollFlags::RDHUP, Some(Duration::ZERO)).unwrap_or(true)
    }

    /// Closes both directions, and wakes whoever waits on either end.
    pub fn shut_down(&self) {
        let _ = net::shutdown(&self.0, net::Shutdown::Both);
    }

    fn wait_for(&self, events: PollFlags, patience: Option<Duration>) -> io::Result<bool> {
        let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
        match poll(&mut [PollFd::new(&self.0, events)], patience.as_ref()) {
            Err(Errno::INTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}
