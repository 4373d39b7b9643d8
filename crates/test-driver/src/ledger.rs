//! The record of objects, descriptors, calls and broken rules.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::os::fd::RawFd;
use std::sync::Arc;

/// What a handle stands for.
pub(crate) trait Object: Any + Send + Sync {
    const KIND: &'static str;
}

pub(crate) struct Entry {
    pub kind: &'static str,
    /// The context (CUDA) or device (HIP) in which the object may be used, or 0 for any.
    pub owner: u64,
    /// False for an object that goes with its parent, such as a module's function.
    pub needs_release: bool,
    pub object: Arc<dyn Any + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub objects: BTreeMap<u64, Entry>,
    pub vulkan_objects: BTreeSet<(&'static str, u64)>,
    /// Descriptors that someone must close, with the file that each was for.
    descriptors: BTreeSet<(RawFd, FileId)>,
    pub created: u64,
    pub calls: BTreeMap<&'static str, u64>,
    pub violations: Vec<String>,
}

impl Ledger {
    /// Handles are never reused, so a stale one is always caught. They fit Vulkan's 32-bit view handles.
    pub(crate) fn next_handle(&mut self) -> u64 {
        self.created += 1;
        0x1000 + self.created * 8
    }

    pub(crate) fn watch_descriptor(&mut self, fd: RawFd) {
        self.descriptors.retain(|&(fd, file)| FileId::of(fd) == Some(file));
        self.descriptors.extend(FileId::of(fd).map(|file| (fd, file)));
    }

    pub(crate) fn report(&self) -> Report {
        let objects = self.objects.iter().filter(|(_, entry)| entry.needs_release).map(|(id, entry)| (entry.kind, *id));
        let open = self.descriptors.iter().filter(|&&(fd, file)| FileId::of(fd) == Some(file));
        let live = objects.chain(self.vulkan_objects.iter().copied()).chain(open.map(|&(fd, _)| ("fd", fd as u64)));
        Report {
            live: live.map(|(kind, id)| format!("{kind} {id:#x}")).collect(),
            violations: self.violations.clone(),
            calls: self.calls.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect(),
            created: self.created,
        }
    }
}

/// Tells an open file from another that later gets the same descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId(u64, u64);

impl FileId {
    pub(crate) fn of(fd: RawFd) -> Option<Self> {
        let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
        // SAFETY: `fstat` takes any number, and fills the struct when it succeeds.
        let status = unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
        Some(Self(status.st_dev, status.st_ino))
    }
}

/// What a stand-in has seen so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Objects not yet released and descriptors not yet closed, as `KIND ID`. At the end, these are the leaks.
    pub live: Vec<String>,
    /// Each broken rule: a use after free, a wrong flag, a descriptor closed twice.
    pub violations: Vec<String>,
    /// How often each function was called.
    pub calls: BTreeMap<String, u64>,
    /// How many objects were ever created, on both sides.
    pub created: u64,
}

impl Report {
    /// How often `name` was called. [`KERNEL`](crate::KERNEL) counts the kernels that began to run.
    pub fn calls_to(&self, name: &str) -> u64 {
        self.calls.get(name).copied().unwrap_or(0)
    }

    /// How many objects of one kind are live: `"device memory"`, `"stream"`, `"VkBuffer"`, `"fd"` and so on.
    pub fn live_count(&self, kind: &str) -> usize {
        self.live.iter().filter(|line| line.rsplit_once(' ').is_some_and(|parts| parts.0 == kind)).count()
    }

    /// Panics if a rule was broken or anything is still live.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.violations.is_empty(), "the test driver saw violations: {:#?}", self.violations);
        assert!(self.live.is_empty(), "the test driver saw leaks: {:#?}", self.live);
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut report = Self::default();
        for line in text.lines() {
            match line.split_once(' ')? {
                ("live", object) => report.live.push(object.to_owned()),
                ("violation", text) => report.violations.push(text.to_owned()),
                ("created", count) => report.created = count.parse().ok()?,
                (name, count) => drop(report.calls.insert(name.to_owned(), count.parse().ok()?)),
            }
        }
        Some(report)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "created {}", self.created)?;
        self.live.iter().try_for_each(|object| writeln!(out, "live {object}"))?;
        self.violations.iter().try_for_each(|text| writeln!(out, "violation {}", text.replace('\n', " ")))?;
        self.calls.iter().try_for_each(|(name, count)| writeln!(out, "{name} {count}"))
    }
}
