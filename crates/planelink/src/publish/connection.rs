//! One end of a conversation: whole, checked messages in and out.

use std::{io, time::Duration};

use planelink_driver::Handle;

use super::{
    disconnected,
    transport::Channel,
    wire::{LONGEST_MESSAGE, Malformed, Message, Reason},
};
use crate::{Error, Result};

pub(super) struct Connection {
    channel: Channel,
    /// What errors call the other end.
    peer: &'static str,
}

impl Connection {
    pub fn new(channel: Channel, peer: &'static str) -> Self {
        Self { channel, peer }
    }

    /// It never blocks. Few messages are ever unread, so a full channel means that the other end has stopped.
    pub fn send(&self, message: &Message, handles: &[Handle]) -> Result<()> {
        self.channel.send(&message.encode(), handles).map_err(|error| self.broken(&error))
    }

    /// The next message, or `None` if none came in time.
    pub fn receive(&self, patience: Option<Duration>) -> Result<Option<(Message, Vec<Handle>)>> {
        let mut bytes = [0; LONGEST_MESSAGE];
        let Some((length, handles)) =
            self.channel.receive(&mut bytes, patience).map_err(|error| self.broken(&error))?
        else {
            return Ok(None);
        };
        let message = Message::decode(&bytes[..length]).map_err(|Malformed(what)| self.nonsense(what))?;
        if message.handles() != handles.len() {
            return Err(self.nonsense(format_args!("{} with {} handles", message.name(), handles.len())));
        }
        Ok(Some((message, handles)))
    }

    /// Says why, if the other end still listens, and wakes whoever waits on this one.
    pub fn close(&self, reason: Reason, text: &str) {
        let _ = self.send(&Message::Goodbye { reason, text: text.to_owned() }, &[]);
        self.channel.shut_down();
    }

    /// Whether either end has closed. Messages may still wait to be read.
    pub fn is_closed(&self) -> bool {
        self.channel.is_closed()
    }

    pub fn nonsense(&self, what: impl std::fmt::Display) -> Error {
        disconnected(format!("the {} broke the protocol: it sent {what}", self.peer))
    }

    pub fn out_of_turn(&self, message: &Message) -> Error {
        self.nonsense(format_args!("{} out of turn", message.name()))
    }

    fn broken(&self, error: &io::Error) -> Error {
        use io::ErrorKind as Kind;
        let peer = self.peer;
        match error.kind() {
            Kind::InvalidData => self.nonsense(error),
            Kind::WouldBlock => disconnected(format!("the {peer} has stopped reading")),
            Kind::UnexpectedEof | Kind::BrokenPipe | Kind::ConnectionReset => {
                disconnected(format!("the {peer} went away without a word; its process has probably died"))
            }
            _ => disconnected(format!("the connection to the {peer} failed: {error}")),
        }
    }
}
