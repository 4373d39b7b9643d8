//! The few C library calls that `std` does not offer.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const RTLD_DEFAULT: usize = 0;
pub const RTLD_NEXT: usize = usize::MAX;
const RTLD_LAZY_NOLOAD: c_int = 1 | 4;

#[repr(C)]
struct Object {
    base: usize,
    name: *const c_char,
}

unsafe extern "C" {
    fn dlvsym(handle: usize, name: *const c_char, version: *const c_char) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    fn dlclose(handle: usize) -> c_int;
    fn dladdr(address: usize, info: *mut [usize; 4]) -> c_int;
    fn dl_iterate_phdr(visit: extern "C" fn(&Object, usize, &mut Vec<CString>) -> c_int, data: *mut c_void) -> c_int;
    fn process_vm_readv(
        process: u32,
        to: &[u64; 2],
        one: usize,
        from: &[u64; 2],
        also_one: usize,
        flags: usize,
    ) -> isize;
    pub safe fn dlerror() -> *const c_char;
    pub fn mmap(address: usize, size: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> isize;
}

/// The address of the C library's `dlsym`, which ours hides.
pub fn real_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Relaxed) == 0 {
        // SAFETY: both strings are valid. Every x86-64 glibc has this version of the symbol.
        ADDRESS.store(unsafe { dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) }, Relaxed);
    }
    ADDRESS.load(Relaxed)
}

/// Looks a name up, or gives zero.
///
/// # Safety
/// `handle` is one that `dlsym` accepts.
pub unsafe fn symbol(handle: usize, name: &CStr) -> usize {
    // SAFETY: that is the signature of `dlsym`, and the caller vouches for the handle.
    let address = unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(usize, *const c_char) -> usize>(real_dlsym())(
            handle,
            name.as_ptr(),
        )
    };
    // `RTLD_NEXT` goes by the return address, which a tail call would change.
    std::hint::black_box(address)
}

/// The path and base address of the loaded library that holds an address.
fn owner(address: usize) -> Option<(*const c_char, usize)> {
    let mut info = [0; 4];
    // SAFETY: `info` has the size of `Dl_info`, and any address may be asked about.
    (unsafe { dladdr(address, &mut info) } != 0).then_some((info[0] as *const c_char, info[1]))
}

/// Whether an address is in this library.
pub fn is_ours(address: usize) -> bool {
    owner(address).map(|found| found.1) == owner(is_ours as *const () as usize).map(|found| found.1)
}

/// A handle on the library that holds an address. It is never closed, so bound functions stay valid.
pub fn library_of(address: usize) -> Option<usize> {
    // SAFETY: the path is the loader's own, and nothing new is loaded.
    Some(unsafe { dlopen(owner(address)?.0, RTLD_LAZY_NOLOAD) }).filter(|&handle| handle != 0)
}

/// Finds the definition that one of our exports hides. It may be in a library opened with `RTLD_LOCAL`.
pub fn hidden_definition(name: &CStr) -> Option<usize> {
    extern "C" fn collect(object: &Object, _: usize, paths: &mut Vec<CString>) -> c_int {
        // SAFETY: the loader gives every object a name, if only an empty one.
        paths.push(unsafe { CStr::from_ptr(object.name) }.into());
        0
    }
    // SAFETY: `RTLD_NEXT` is a valid handle.
    let next = unsafe { symbol(RTLD_NEXT, name) };
    if next != 0 {
        return Some(next);
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `collect` gets the vector that it expects.
    unsafe { dl_iterate_phdr(collect, (&raw mut paths).cast()) };
    let found = paths.iter().find_map(|path| {
        // SAFETY: nothing new is loaded, and the handle is used only while open.
        let address = unsafe {
            let handle = Some(dlopen(path.as_ptr(), RTLD_LAZY_NOLOAD)).filter(|&handle| handle != 0)?;
            let address = symbol(handle, name);
            dlclose(handle);
            address
        };
        (address != 0 && !is_ours(address)).then_some(address)
    });
    dlerror();
    found
}

/// As many of these bytes as can be read.
pub fn peek(address: u64, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    // SAFETY: the target has room, and the kernel checks the source.
    let count =
        unsafe { process_vm_readv(std::process::id(), &[bytes.as_mut_ptr() as u64, size], 1, &[address, size], 1, 0) };
    // A sandbox may forbid that call.
    let count = usize::try_from(count).unwrap_or_else(|_| {
        std::fs::File::open("/proc/self/mem").and_then(|memory| memory.read_at(&mut bytes, address)).unwrap_or(0)
    });
    bytes.truncate(count);
    bytes
}

/// Reads a value that the program passed by address.
///
/// # Safety
/// A `T` is at `address`.
pub unsafe fn read<T: Copy>(address: u64) -> T {
    // SAFETY: by the caller.
    unsafe { (address as *const T).read_unaligned() }
}

/// Borrows bytes that the program passed by address.
///
/// # Safety
/// That many bytes are at `address`, and stay there while the slice is used.
pub unsafe fn bytes<'a>(address: u64, size: usize) -> &'a [u8] {
    // SAFETY: by the caller.
    if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const u8, size) } }
}

/// Borrows a string that the program passed by address. Null gives the empty string.
///
/// # Safety
/// As for [`CStr::from_ptr`].
pub unsafe fn text<'a>(address: u64) -> &'a CStr {
    // SAFETY: by the caller.
    if address == 0 { c"" } else { unsafe { CStr::from_ptr(address as *const c_char) } }
}
