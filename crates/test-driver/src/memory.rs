//! Memory that kernels and copies can reach, with every access checked.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use crate::kernels::Fault;
use crate::machine::lock;

/// Device addresses start far from anything that Linux maps, so a host access through one crashes.
const FIRST_DEVICE_ADDRESS: u64 = 0x2000_0000_0000;

/// Pages of our own, or of an exported file.
pub(crate) struct Pages {
    pub start: usize,
    pub size: usize,
}

impl Pages {
    pub(crate) fn new(size: usize) -> Option<Arc<Self>> {
        Self::map(size, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    pub(crate) fn of_file(fd: RawFd, size: usize) -> Option<Arc<Self>> {
        Self::map(size, libc::MAP_SHARED, fd)
    }

    fn map(size: usize, flags: i32, fd: RawFd) -> Option<Arc<Self>> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, fd, 0) };
        (start != libc::MAP_FAILED).then(|| Arc::new(Self { start: start as usize, size }))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every block within it holds a reference.
        unsafe { libc::munmap(self.start as *mut _, self.size) };
    }
}

/// Host bytes that stay reachable until [`Block::free`].
pub(crate) struct Block {
    start: usize,
    size: usize,
    live: RwLock<bool>,
    _pages: Option<Arc<Pages>>,
}

impl Block {
    fn hold(&self) -> Result<RwLockReadGuard<'_, bool>, Fault> {
        let live = self.live.read().unwrap_or_else(PoisonError::into_inner);
        if *live { Ok(live) } else { Err(Fault::illegal(format!("use after free of {} bytes", self.size))) }
    }

    pub(crate) fn free(&self) {
        *self.live.write().unwrap_or_else(PoisonError::into_inner) = false;
    }
}

/// A range of device memory. An access outside it, or after it is freed, is a [`Fault`].
#[derive(Clone)]
pub struct Span {
    pub(crate) block: Arc<Block>,
    offset: usize,
    size: usize,
}

impl Span {
    pub(crate) fn allocate(size: usize) -> Option<Self> {
        Self::within(&Pages::new(size)?, 0, size)
    }

    pub(crate) fn within(pages: &Arc<Pages>, offset: usize, size: usize) -> Option<Self> {
        let fits = offset.checked_add(size).is_some_and(|end| end <= pages.size);
        fits.then(|| Self::whole(pages.start + offset, size, Some(pages.clone())))
    }

    /// # Safety
    /// The bytes stay valid until the block is freed or the last span of it is dropped.
    pub(crate) unsafe fn borrowed(start: usize, size: usize) -> Self {
        Self::whole(start, size, None)
    }

    fn whole(start: usize, size: usize, pages: Option<Arc<Pages>>) -> Self {
        Self { block: Arc::new(Block { start, size, live: RwLock::new(true), _pages: pages }), offset: 0, size }
    }

    pub(crate) fn host_address(&self) -> usize {
        self.block.start + self.offset
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn part(&self, offset: usize, size: usize) -> Result<Self, Fault> {
        self.check(offset, size)?;
        Ok(Self { block: self.block.clone(), offset: self.offset + offset, size })
    }

    fn check(&self, offset: usize, size: usize) -> Result<(), Fault> {
        if offset.checked_add(size).is_some_and(|end| end <= self.size) {
            return Ok(());
        }
        Err(Fault::illegal(format!("{size} bytes at {offset} overrun a range of {} bytes", self.size)))
    }

    fn access(&self, offset: usize, size: usize, touch: impl FnOnce(*mut u8)) -> Result<(), Fault> {
        self.check(offset, size)?;
        let _held = self.block.hold()?;
        touch((self.host_address() + offset) as *mut u8);
        Ok(())
    }

    /// Reads the bytes at `offset`.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Fault> {
        // SAFETY: `access` has checked the range, and keeps it from being freed meanwhile.
        self.access(offset, bytes.len(), |at| unsafe { std::ptr::copy(at, bytes.as_mut_ptr(), bytes.len()) })
    }

    /// Writes `bytes` at `offset`.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Fault> {
        // SAFETY: as in `read`.
        self.access(offset, bytes.len(), |at| unsafe { std::ptr::copy(bytes.as_ptr(), at, bytes.len()) })
    }
}

/// Runs `action`, which may use the spans' host addresses, while none of them can be freed.
pub(crate) fn while_live(spans: &[Span], action: impl FnOnce()) -> Result<(), Fault> {
    let blocks: BTreeMap<_, _> = spans.iter().map(|span| (Arc::as_ptr(&span.block), &span.block)).collect();
    let _held = blocks.values().map(|block| block.hold()).collect::<Result<Vec<_>, _>>()?;
    action();
    Ok(())
}

/// Where an allocation came from, which decides the call that may free it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Device,
    Imported,
    Virtual,
    /// The same, located on the host.
    VirtualOnHost,
    Pinned,
    Registered,
    Vulkan,
}

#[derive(Clone)]
pub(crate) struct Allocation {
    pub address: u64,
    pub origin: Origin,
    pub span: Span,
    /// Its entry in the ledger, or 0.
    pub handle: u64,
}

/// The addresses that kernels see. None is handed out twice.
#[derive(Default)]
pub(crate) struct AddressSpace {
    allocations: Mutex<BTreeMap<u64, Allocation>>,
    used: Mutex<u64>,
}

impl AddressSpace {
    /// Fresh addresses, followed by a gap that catches overruns.
    pub(crate) fn reserve(&self, size: u64, alignment: u64) -> u64 {
        let mut used = lock(&self.used);
        let address = (FIRST_DEVICE_ADDRESS + *used).next_multiple_of(alignment);
        *used = address + size + 4096 - FIRST_DEVICE_ADDRESS;
        address
    }

    /// Keeps `reserve` away from a range that the caller has placed itself.
    pub(crate) fn skip_past(&self, end: u64) {
        let mut used = lock(&self.used);
        if end < 2 * FIRST_DEVICE_ADDRESS {
            *used = end.saturating_sub(FIRST_DEVICE_ADDRESS).max(*used);
        }
    }

    pub(crate) fn insert(&self, allocation: Allocation) {
        lock(&self.allocations).insert(allocation.address, allocation);
    }

    pub(crate) fn remove(&self, address: u64) {
        let removed = lock(&self.allocations).remove(&address);
        if let Some(allocation) = removed {
            allocation.span.block.free();
        }
    }

    pub(crate) fn overlapping(&self, address: u64, size: u64) -> Option<Allocation> {
        let allocations = lock(&self.allocations);
        let (_, last) = allocations.range(..address.saturating_add(size)).next_back()?;
        (address < last.address + last.span.size as u64).then(|| last.clone())
    }

    pub(crate) fn containing(&self, address: u64) -> Option<Allocation> {
        self.overlapping(address, 1)
    }

    pub(crate) fn span(&self, address: u64, size: usize) -> Result<Span, Fault> {
        let stray = || Fault::illegal(format!("{address:#x} is in no live allocation"));
        let allocation = self.containing(address).ok_or_else(stray)?;
        allocation.span.part((address - allocation.address) as usize, size)
    }
}
