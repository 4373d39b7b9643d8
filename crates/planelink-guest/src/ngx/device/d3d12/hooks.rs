//! Puts stubs into the method tables of COM objects, so that a handler sees each call and says where it goes.
//!
//! A stub stands for one original function, and not for one table, so it stays right if the table is copied or
//! another program's hook calls it.
//!
//! The tables themselves are changed, since vkd3d-proton would not know an object with another table as its own.

use std::{
    arch::naked_asm,
    cell::Cell,
    ffi::c_void,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use windows::Win32::System::Memory::{PAGE_EXECUTE_READWRITE, PAGE_PROTECTION_FLAGS, VirtualProtect};

use crate::{log::guarded, ngx::Fault, sync::lock};

const STUBS: usize = 1024;
const STUB_BYTES: usize = 12;

/// The place of a method in an interface's table.
macro_rules! place {
    ($table:ident.$method:ident) => {
        std::mem::offset_of!($table, $method) / size_of::<usize>()
    };
}
pub(super) use place;

/// The stack of a call, as `stubs` has arranged it.
#[repr(C)]
pub(super) struct Call {
    /// The second to fourth arguments, if they are floats, each in the low half.
    pub floats: [u64; 3],
    unused: u64,
    return_address: u64,
    pub object: *mut c_void,
    /// Those after the object, up to the most that a handler reads. A narrow one has noise above its bits.
    pub words: [u64; 3],
}

impl Call {
    /// # Safety
    /// The method has a fifth argument, counting the object.
    pub unsafe fn fourth_word(call: *const Self) -> u64 {
        // SAFETY: the caller's promise. It follows the others on the stack.
        unsafe { call.add(1).cast::<u64>().read() }
    }
}

/// Gets a method's place, its call, and the function that it would reach. Returns the function to go to instead.
pub(super) type Handler = unsafe fn(usize, *mut Call, usize) -> usize;

struct Site {
    place: usize,
    original: usize,
    handler: Handler,
}

static SITES: [OnceLock<Site>; STUBS] = [const { OnceLock::new() }; STUBS];

thread_local! {
    static IS_UNHOOKED: Cell<bool> = const { Cell::new(false) };
    static ORIGINAL: Cell<usize> = const { Cell::new(0) };
}

/// Has this thread's calls go straight to their originals meanwhile.
pub fn unhooked<T>(calls: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_UNHOOKED.set(self.0);
        }
    }
    let _restore = Restore(IS_UNHOOKED.replace(true));
    calls()
}

/// For a function that a handler has sent a call to, the one that it stands in for. It must ask first of all.
///
/// # Safety
/// `F` is the method's type.
pub(super) unsafe fn original<F>() -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&ORIGINAL.get()) }
}

/// Each stub notes where it is. The shared part keeps the arguments in memory while `dispatch` runs.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".rept {count}",
        "lea r11, [rip]",
        // A jump that the assembler cannot shorten.
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".endr",
        "2:",
        "mov [rsp + 8], rcx",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], r8",
        "mov [rsp + 32], r9",
        "sub rsp, 72",
        "movq [rsp + 40], xmm1",
        "movq [rsp + 48], xmm2",
        "movq [rsp + 56], xmm3",
        "mov rcx, r11",
        "lea rdx, [rsp + 40]",
        "call {dispatch}",
        "movq xmm1, [rsp + 40]",
        "movq xmm2, [rsp + 48]",
        "movq xmm3, [rsp + 56]",
        "add rsp, 72",
        "mov rcx, [rsp + 8]",
        "mov rdx, [rsp + 16]",
        "mov r8, [rsp + 24]",
        "mov r9, [rsp + 32]",
        "jmp rax",
        count = const STUBS,
        dispatch = sym dispatch,
    )
}

fn site_at(address: usize) -> Option<&'static Site> {
    SITES.get(address.checked_sub(stubs as *const () as usize)? / STUB_BYTES)?.get()
}

unsafe extern "C" fn dispatch(within_stub: usize, call: *mut Call) -> usize {
    let Site { place, original, handler } = *site_at(within_stub).expect("a stub is put in a table only with its site");
    if IS_UNHOOKED.get() {
        return original;
    }
    // SAFETY: the call is of the method that the handler was given for.
    let next = guarded(|| unsafe { handler(place, call, original) }).unwrap_or(original);
    ORIGINAL.set(original);
    next
}

/// # Safety
/// Here and below, the object is alive, and its table has those places.
unsafe fn entry<'a>(object: *mut c_void, place: usize) -> &'a AtomicUsize {
    // SAFETY: the caller's promise.
    unsafe { AtomicUsize::from_ptr(object.cast::<*mut usize>().read().add(place)) }
}

/// The object's method, without our stub.
pub(super) unsafe fn method(object: *mut c_void, place: usize) -> usize {
    // SAFETY: the caller's promise.
    let function = unsafe { entry(object, place) }.load(Ordering::Relaxed);
    site_at(function).map_or(function, |site| site.original)
}

/// Has the handler see these methods, of every object that shares this one's table. Returns whether it did already.
pub(super) unsafe fn hook(
    object: *mut c_void,
    places: impl IntoIterator<Item = usize>,
    handler: Handler,
) -> Result<bool, Fault> {
    static CHANGING: Mutex<()> = Mutex::new(());
    let mut was_hooked = true;
    for place in places {
        // SAFETY: the caller's promise.
        let entry = unsafe { entry(object, place) };
        if site_at(entry.load(Ordering::Relaxed)).is_some() {
            continue;
        }
        let (_changing, original) = (lock(&CHANGING), entry.load(Ordering::Relaxed));
        was_hooked = false;
        if site_at(original).is_some() {
            continue;
        }
        // Two interfaces can share a function that does nothing, so the handlers must agree too.
        let index = SITES.iter().position(|site| {
            let site = site.get_or_init(|| Site { place, original, handler });
            (site.place, site.original) == (place, original) && std::ptr::fn_addr_eq(site.handler, handler)
        });
        let stub = stubs as *const () as usize + STUB_BYTES * index.ok_or("too many methods are hooked")?;
        let (address, mut usual) = (entry.as_ptr().cast(), PAGE_PROTECTION_FLAGS::default());
        // SAFETY: the page loses no right meanwhile, and the stub leads to the function that it replaces.
        unsafe {
            VirtualProtect(address, size_of::<usize>(), PAGE_EXECUTE_READWRITE, &mut usual)?;
            entry.store(stub, Ordering::Release);
            VirtualProtect(address, size_of::<usize>(), usual, &mut usual)?;
        }
    }
    Ok(was_hooked)
}
