//! All the state of one loaded copy of the library.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::faults::{Faults, Injected, LONGEST_STALL};
use crate::kernels::Kernel;
use crate::layer::Export;
use crate::ledger::{Entry, FileId, Ledger, Object};
use crate::memory::AddressSpace;
use crate::settings::{self, Flavour, Settings};

/// The file beside a copy of the library that holds its first settings.
pub(crate) const SETTINGS_FILE: &str = "settings";

#[derive(Default)]
pub(crate) struct Machine {
    pub settings: Mutex<Settings>,
    pub faults: Faults,
    pub ledger: Mutex<Ledger>,
    pub memory: AddressSpace,
    pub kernels: Mutex<BTreeMap<String, Kernel>>,
    /// What the layer knows about each file that it has exported.
    pub exports: Mutex<BTreeMap<FileId, Export>>,
    /// The error that a kernel fault leaves behind for every later call, or 0.
    pub sticky_error: AtomicI32,
}

/// Only code that runs inside the shared library may use this: a test reaches it through [`planelink_test_machine`].
pub(crate) static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let machine = Machine::default();
    let beside = std::fs::read_to_string(own_path().with_file_name(SETTINGS_FILE)).unwrap_or_default();
    machine.configure(&beside);
    machine.configure(&std::env::var(settings::VARIABLE).unwrap_or_default());
    // SAFETY: the handler is a plain function, and glibc runs it before it unloads the library.
    unsafe { libc::atexit(write_report) };
    // Streams' threads outlive a `dlclose`, so the library takes a reference to itself and keeps it.
    crate::support::open_library(&own_path());
    machine
});

#[unsafe(no_mangle)]
extern "C" fn planelink_test_machine() -> *const std::ffi::c_void {
    std::ptr::from_ref::<Machine>(&MACHINE).cast()
}

extern "C" fn write_report() {
    if let Some(path) = &lock(&MACHINE.settings).report
        && let Err(error) = std::fs::write(path, lock(&MACHINE.ledger).report().to_string())
    {
        eprintln!("test driver: cannot write {}: {error}", path.display());
    }
}

/// The file from which this code was loaded.
pub(crate) fn own_path() -> PathBuf {
    // SAFETY: the struct is plain data; for an address in loaded code `dladdr` gives it a name that ends in NUL.
    let name = unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        assert_ne!(libc::dladdr(own_path as *const _, &mut info), 0, "this code is in no loaded file");
        CStr::from_ptr(info.dli_fname)
    };
    OsStr::from_bytes(name.to_bytes()).into()
}

/// A failed test must not hide the report from the next reader.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Machine {
    /// Applies `KEY=VALUE` settings, separated by semicolons.
    pub(crate) fn configure(&self, text: &str) {
        for setting in text.split(';').map(str::trim).filter(|setting| !setting.is_empty()) {
            let applied = setting.split_once('=').and_then(|(key, value)| self.set(key, value));
            assert!(applied.is_some(), "the test driver has no setting `{setting}`");
        }
    }

    fn set(&self, key: &str, value: &str) -> Option<()> {
        let (call, number) = value.split_once(':').map_or((value, None), |(call, number)| (call, Some(number)));
        match (key, number) {
            ("fail", None) => self.faults.fail(call, Injected::Usual),
            ("fail", Some(code)) => self.faults.fail(call, Injected::Code(code.parse().ok()?)),
            ("stall", None) => self.faults.stall(call, LONGEST_STALL),
            ("stall", Some(limit)) => self.faults.stall(call, Duration::from_millis(limit.parse().ok()?)),
            ("abort", None) => self.faults.abort(call),
            _ => lock(&self.settings).set(key, value)?,
        }
        Some(())
    }

    pub(crate) fn handle_of<T: Object>(&self, object: &Arc<T>) -> Option<u64> {
        let is_it = |entry: &crate::ledger::Entry| std::ptr::addr_eq(Arc::as_ptr(&entry.object), Arc::as_ptr(object));
        lock(&self.ledger).objects.iter().find(|(_, entry)| is_it(entry)).map(|(handle, _)| *handle)
    }

    pub(crate) fn flavour(&self) -> Flavour {
        lock(&self.settings).flavour
    }

    /// Counts a call, stalls it on request, and says whether it is to fail.
    pub(crate) fn enter(&self, call: &'static str, counted: bool) -> Option<Injected> {
        *lock(&self.ledger).calls.entry(call).or_default() += 1;
        self.faults.enter(call, counted)
    }

    pub(crate) fn violation(&self, text: String) {
        eprintln!("test driver: {text}");
        lock(&self.ledger).violations.push(text);
    }

    pub(crate) fn insert<T: Object>(&self, object: T, owner: u64, needs_release: bool) -> u64 {
        let mut ledger = lock(&self.ledger);
        let handle = ledger.next_handle();
        ledger.objects.insert(handle, Entry { kind: T::KIND, owner, needs_release, object: Arc::new(object) });
        handle
    }

    /// The live object behind a handle, and its owner.
    pub(crate) fn find<T: Object>(&self, handle: u64) -> Option<(Arc<T>, u64)> {
        let ledger = lock(&self.ledger);
        let entry = ledger.objects.get(&handle)?;
        Some((entry.object.clone().downcast().ok()?, entry.owner))
    }

    pub(crate) fn all<T: Object>(&self) -> Vec<(Arc<T>, u64)> {
        let ledger = lock(&self.ledger);
        let entries = ledger.objects.values().filter(|entry| entry.kind == T::KIND);
        entries.filter_map(|entry| Some((entry.object.clone().downcast().ok()?, entry.owner))).collect()
    }

    pub(crate) fn remove(&self, handle: u64) {
        // An object's own drop may need the ledger.
        let entry = lock(&self.ledger).objects.remove(&handle);
        drop(entry);
    }
}
