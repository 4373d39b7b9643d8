//! The way to the recorder.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use planelink_hook_wire::{self as wire, Counter, Kind, WINDOW_BYTES, WINDOW_START};

use crate::system;

pub struct Recorder {
    socket: OsString,
    shared: usize,
}

/// Reads the environment at load, before the program can clear it.
#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        Recorder::get();
    }
    start
};

impl Recorder {
    pub fn get() -> Option<&'static Self> {
        static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();
        RECORDER.get_or_init(Self::open).as_ref()
    }

    fn open() -> Option<Self> {
        const READ_WRITE: i32 = 3;
        const SHARED: i32 = 1;
        let socket = std::env::var_os(wire::SOCKET_VARIABLE)?;
        let file = File::options().read(true).write(true).open(std::env::var_os(wire::SHARED_VARIABLE)?).ok()?;
        // SAFETY: a new mapping of a file that the recorder made this long.
        let shared = unsafe { system::mmap(0, WINDOW_START + WINDOW_BYTES, READ_WRITE, SHARED, file.as_raw_fd(), 0) };
        (shared != -1).then_some(Self { socket, shared: shared as usize })
    }

    pub fn counter(&self, counter: Counter) -> &AtomicU64 {
        // SAFETY: the word is aligned, and mapped for good.
        unsafe { AtomicU64::from_ptr((self.shared as *mut u64).add(counter as usize)) }
    }

    /// Whether it wants more launches.
    pub fn is_open(&self) -> bool {
        self.counter(Counter::Closed).load(Ordering::Relaxed) == 0
    }

    /// The address of a part of the window.
    pub fn window(&self, offset: u64, size: u64) -> Result<u64, String> {
        let fits = offset.saturating_add(size) <= WINDOW_BYTES as u64;
        fits.then(|| (self.shared + WINDOW_START) as u64 + offset).ok_or_else(|| "a read is too large".into())
    }

    /// A connection for each matter keeps us safe from `fork`, and from programs that close every descriptor.
    pub fn begin(&self, kind: Kind, words: &[u64], bytes: &[u8]) -> Option<UnixStream> {
        let connection = UnixStream::connect(&self.socket).ok()?;
        wire::send(&connection, kind, words, bytes).ok().map(|()| connection)
    }

    pub fn wants(&self, kernel: &CStr) -> bool {
        let answer = self.begin(Kind::Filter, &[], kernel.to_bytes()).and_then(|peer| wire::receive(peer).ok());
        answer.is_some_and(|answer| answer.words == [1])
    }

    pub fn skipped(&self, kernel: &CStr, reason: &str) {
        self.begin(Kind::Skipped, &[], &[kernel.to_bytes_with_nul(), reason.as_bytes()].concat());
    }
}
