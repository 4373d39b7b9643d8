//! Gets the program's calls to us, however it finds the driver: by linking, `dlsym` or `cuGetProcAddress`.
//!
//! Every watched call takes only integers and pointers, so one entry point serves them all. Each function address
//! that we replace gets a slot, with a thunk that carries the slot's number.

use std::arch::naked_asm;
use std::cell::Cell;
use std::sync::{Mutex, OnceLock};

use crate::binding::Binding;
use crate::calls::{self, CALLS, Index, Role, watched_calls};
use crate::driver::Words;
use crate::system::{self, RTLD_DEFAULT, RTLD_NEXT};
use crate::{graph, graph_launch, launch, registry};

const SLOTS: usize = 2048;
const THUNK_BYTES: usize = 11;
const ERROR_NOT_INITIALIZED: u64 = 3;
const PER_THREAD_FLAG: u64 = 2;

/// The first slots belong to our exports, in the order of `CALLS`.
static BINDINGS: [OnceLock<Binding>; SLOTS] = [const { OnceLock::new() }; SLOTS];

thread_local! {
    /// Set within a watched call. ZLUDA's own calls to HIP, and ours, are not the program's.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// The address to give the program in place of the real one.
fn thunk(binding: Binding) -> usize {
    static ADDING: Mutex<()> = Mutex::new(());
    let _adding = ADDING.lock();
    let slot = (CALLS.len()..SLOTS).find(|&slot| {
        let bound = BINDINGS[slot].get_or_init(|| binding);
        bound.real == binding.real && bound.per_thread == binding.per_thread && bound.call.role == binding.call.role
    });
    slot.map_or(binding.real, |slot| thunks as *const () as usize + slot * THUNK_BYTES)
}

/// Exports each watched call under its own name.
macro_rules! exports {
    ($($role:expr => $words:literal: $($name:ident)+;)*) => {
        $($(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                naked_asm!("mov r11d, {}", "jmp {}", const Index::$name as usize, sym enter)
            }
        )+)*
    };
}
watched_calls!(exports);

/// Each thunk is `mov r11d, SLOT` and a jump, spelt in bytes so that all have one size.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    naked_asm!(
        ".set planelink_slot, 0",
        ".rept {}",
        ".byte 0x41, 0xbb",
        ".long planelink_slot",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set planelink_slot, planelink_slot + 1",
        ".endr",
        "2: jmp {}",
        const SLOTS,
        sym enter,
    )
}

/// Takes a slot in `r11`, and hands the argument registers and the caller's stack to `dispatch`.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi",
        "mov rdi, r11",
        "mov rsi, rsp",
        "lea rdx, [rbp + 16]",
        "call {}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        sym dispatch,
    )
}

fn binding(slot: usize) -> Option<&'static Binding> {
    BINDINGS[slot].get().or_else(|| {
        let call = CALLS.get(slot)?;
        let found = Binding::new(call, system::hidden_definition(call.name)?)?;
        Some(BINDINGS[slot].get_or_init(|| found))
    })
}

unsafe extern "C" fn dispatch(slot: usize, registers: &[u64; 6], stack: *const u64) -> u64 {
    let Some(binding) = binding(slot) else { return ERROR_NOT_INITIALIZED };
    let mut words = Words::default();
    words[..6].copy_from_slice(registers);
    for (index, word) in words.iter_mut().take(binding.call.words).skip(6).enumerate() {
        // SAFETY: the caller put this many arguments on the stack.
        *word = unsafe { stack.add(index).read() };
    }
    let nested = INSIDE.replace(true);
    // SAFETY: `words` are the program's arguments to this very call.
    let result = unsafe {
        match binding.call.role {
            _ if nested => binding.forward(&words),
            Role::GetProcAddress => get_proc_address(binding, &words),
            Role::Launch(form) => launch::launch(binding, form, &words),
            Role::OtherLaunch => launch::count(binding, &words),
            Role::GraphLaunch => graph_launch::launch(binding, &words),
            Role::Instantiate
            | Role::UpdateGraph
            | Role::UpdateNode(_)
            | Role::DestroyExecutable
            | Role::DestroyGraph
            | Role::DestroyNode => graph::watch(binding, &words),
            Role::BeginGraph | Role::EndGraph => launch::track_graph(binding, &words),
            _ => registry::watch(binding, &words),
        }
    };
    INSIDE.set(nested);
    result
}

unsafe fn get_proc_address(binding: &Binding, words: &Words) -> u64 {
    let [name, place, version, flags, ..] = *words;
    // SAFETY: the arguments are the program's, and on success the driver has read the name and written the place.
    unsafe {
        let result = binding.forward(words);
        if result as u32 == 0
            && place != 0
            && let real @ 1.. = system::read::<usize>(place)
            && let Some(call) = calls::requested(system::text(name).to_bytes(), version as u32)
        {
            // A driver that takes its own functions' addresses through the loader gets our exports.
            let real = if system::is_ours(real) { binding.driver.behind(real).unwrap_or(real) } else { real };
            let per_thread = flags & PER_THREAD_FLAG != 0;
            (place as *mut usize).write_unaligned(thunk(Binding { call, real, per_thread, ..*binding }));
        }
        result
    }
}

/// Ends in a jump, since the real `dlsym` takes the scope of its search from its return address.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        sym choose_dlsym,
    )
}

unsafe extern "C" fn choose_dlsym(handle: usize, name: u64) -> usize {
    // SAFETY: the program passes `dlsym` a string.
    let watched = handle != RTLD_NEXT && calls::named(unsafe { system::text(name) }.to_bytes()).is_some();
    if watched { watched_dlsym as *const () as usize } else { system::real_dlsym() }
}

unsafe extern "C" fn watched_dlsym(handle: usize, name: u64) -> usize {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (name, mut real) = unsafe { (system::text(name), system::symbol(handle, system::text(name))) };
    if real != 0 && system::is_ours(real) {
        // Our export must not make a driver seem present. A last failed look-up sets `dlerror`.
        let hidden = (handle == RTLD_DEFAULT).then(|| system::hidden_definition(name)).flatten();
        // SAFETY: `RTLD_NEXT` is a valid handle.
        real = hidden.unwrap_or_else(|| unsafe { system::symbol(RTLD_NEXT, name) });
    }
    if real == 0 {
        return 0;
    }
    let binding = calls::named(name.to_bytes()).and_then(|call| Binding::new(call, real));
    system::dlerror();
    binding.map_or(real, thunk)
}
