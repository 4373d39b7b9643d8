//! What the hook and the recorder say to each other.
//!
//! This crate is an internal part of `planelink-capture`, and makes no promise of stability. It stands apart from the
//! hook because the recorder must not link that.
//!
//! The hook connects once for each matter and sends one message. If that is [`Kind::Launch`], the recorder then sends
//! requests, and ends by closing the connection. Bulk data goes through the window of a shared file.
//!
//! Cargo builds the hook with the profile in use, and this workspace optimises it in every profile. A program that
//! depends on `planelink-capture` can do the same under `[profile.dev.package.planelink-hook]`.

use std::io::{self, Read, Write};

/// The environment variable that holds the path of the recorder's socket.
pub const SOCKET_VARIABLE: &str = "PLANELINK_CAPTURE_SOCKET";
/// The environment variable that holds the path of the shared file: counters, then the window.
pub const SHARED_VARIABLE: &str = "PLANELINK_CAPTURE_SHARED";
/// Where the window starts in the shared file.
pub const WINDOW_START: usize = 4096;
/// The size of the window.
pub const WINDOW_BYTES: usize = 32 << 20;
/// The size of a launch attribute: a 32-bit ID, padding, and the value.
pub const ATTRIBUTE_BYTES: usize = 72;
/// The words of a texture or surface: handle, is a surface, has a view, then the driver's three descriptors.
pub const OBJECT_WORDS: usize = 3 + RESOURCE_WORDS + SAMPLER_WORDS + VIEW_WORDS;
/// The size of `CUDA_RESOURCE_DESC`.
pub const RESOURCE_WORDS: usize = 18;
/// The size of `CUDA_TEXTURE_DESC`.
pub const SAMPLER_WORDS: usize = 13;
/// The size of `CUDA_RESOURCE_VIEW_DESC`.
pub const VIEW_WORDS: usize = 14;

const MOST_BYTES: u64 = 1 << 30;

/// The 64-bit words at the start of the shared file, which let a launch be left out with no system call.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Kernel launches so far, in all processes.
    Seen,
    /// Those whose name passed the filter.
    Matched,
    /// Graph launches so far.
    Graphs,
    /// How many matching launches to leave out first.
    Skip,
    /// Not zero once the recorder wants no more.
    Closed,
    /// How long to wait for a stream, in milliseconds.
    Timeout,
    /// Modules loaded so far, in all processes.
    Modules,
    /// The graph launches whose kernels were counted one by one.
    EnteredGraphs,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a message means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $name,)* }
        const KINDS: &[Kind] = &[$(Kind::$name,)*];
    };
}

kinds! {
    /// The answer to a request.
    Done,
    /// A request failed. Bytes: why.
    Failed,
    /// Bytes: a kernel's name. Answer: one word, not zero if the filter takes it.
    Filter,
    /// A launch cannot be captured. Bytes: the kernel's name, a NUL, and why.
    Skipped,
    /// Words: is HIP, process, ordinal, stream, module, grid (3), block (3), shared bytes. Bytes: the kernel's name.
    Launch,
    /// Answer: the device's name.
    Device,
    /// Answer: the module's bytes.
    Image,
    /// Answer: the offset and size of each parameter, by the driver.
    Layout,
    /// Words: the offset and size of each parameter. Bytes: 1 if those are known. Answer: the packed arguments.
    Arguments,
    /// Answer: the launch attributes as bytes, and the ID and value of each function attribute as words.
    Attributes,
    /// Answer: the text of `/proc/self/maps`.
    Mappings,
    /// Answer: the address of every allocation, oldest first. Some may have been freed.
    Allocations,
    /// Answer: [`OBJECT_WORDS`] for each texture and surface of the context.
    Objects,
    /// Bytes: names, each ended by a NUL. Answer: the address and size of each, or zeros.
    Globals,
    /// Words: addresses, rising. Answer: the base, size and "is host memory" of each allocation that holds one.
    Locate,
    /// Words: a place in the window, an address and a size.
    Read,
    /// Words: an array and "is mipmapped". Answer for each level: array, width, height, depth, format, channels, flags.
    Levels,
    /// Words: an array, bytes in a row, first row, slice, rows. The rows go to the start of the window.
    ReadRows,
    /// Makes the launch and waits for its end.
    Run,
}

/// One message.
#[derive(Debug)]
pub struct Message {
    /// What it means.
    pub kind: Kind,
    /// Its numbers.
    pub words: Vec<u64>,
    /// Its text or data.
    pub bytes: Vec<u8>,
}

/// Sends a message.
pub fn send(mut peer: impl Write, kind: Kind, words: &[u64], bytes: &[u8]) -> io::Result<()> {
    let head = [kind as u64, words.len() as u64 * 8, bytes.len() as u64];
    peer.write_all(&head.iter().chain(words).flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?;
    peer.write_all(bytes)
}

/// Waits for a message.
pub fn receive(mut peer: impl Read) -> io::Result<Message> {
    let mut read = |size: u64| {
        if size > MOST_BYTES {
            return Err(io::Error::other("a module or list is larger than 1 GiB"));
        }
        let mut bytes = vec![0; size as usize];
        peer.read_exact(&mut bytes).map(|()| bytes)
    };
    let words = |bytes: Vec<u8>| bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect::<Vec<_>>();
    let head = words(read(24)?);
    let kind = *KINDS.get(head[0] as usize).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Message { kind, words: words(read(head[1])?), bytes: read(head[2])? })
}
