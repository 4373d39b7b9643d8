//! Makes Linux functions callable with the Windows calling convention.
//!
//! One trampoline serves every function that takes at most twelve integers or pointers, which all of the CUDA and HIP
//! calls that planelink makes do. So the bridge needs no list of them, and a function that the Linux library lacks is
//! missing on the Windows side too.

use std::{
    arch::global_asm,
    ffi::c_void,
    sync::atomic::{AtomicPtr, Ordering},
};

const COUNT: usize = 2048;
const STUB_BYTES: usize = 16;

static TARGETS: [AtomicPtr<c_void>; COUNT] = [const { AtomicPtr::new(std::ptr::null_mut()) }; COUNT];

// Stub N calls `TARGETS[N]`. Arguments that the caller did not pass are harmless words from its frame.
global_asm!(
    ".pushsection .text.planelink_stubs, \"ax\"",
    ".globl planelink_stubs",
    ".hidden planelink_stubs",
    ".balign {stub_bytes}",
    "planelink_stubs:",
    ".set .Lstub, 0",
    ".rept {count}",
    "    mov eax, offset .Lstub",
    "    jmp 2f",
    "    .balign {stub_bytes}",
    "    .set .Lstub, .Lstub + 1",
    ".endr",
    "2:  push rbp",
    "    mov rbp, rsp",
    // Windows expects these twelve registers to survive a call, and Linux does not.
    "    push rsi",
    "    push rdi",
    "    sub rsp, 48 + 160",
    ".irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "    movaps [rsp + 48 + 16 * (\\n - 6)], xmm\\n",
    ".endr",
    "    mov rdi, rcx",
    "    mov rsi, rdx",
    "    mov rdx, r8",
    "    mov rcx, r9",
    "    mov r8, [rbp + 48]",
    "    mov r9, [rbp + 56]",
    ".irp n, 0, 1, 2, 3, 4, 5",
    "    mov r10, [rbp + 64 + 8 * \\n]",
    "    mov [rsp + 8 * \\n], r10",
    ".endr",
    "    mov r10, [rip + {targets}@GOTPCREL]",
    "    call [r10 + 8 * rax]",
    ".irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "    movaps xmm\\n, [rsp + 48 + 16 * (\\n - 6)]",
    ".endr",
    "    add rsp, 48 + 160",
    "    pop rdi",
    "    pop rsi",
    "    pop rbp",
    "    ret",
    ".popsection",
    count = const COUNT,
    stub_bytes = const STUB_BYTES,
    targets = sym TARGETS,
);

unsafe extern "C" {
    static planelink_stubs: [[u8; STUB_BYTES]; COUNT];
}

/// The Windows entry point for a Linux function, or null for null and once every stub is taken.
pub fn for_function(function: *mut c_void) -> *const c_void {
    let claim = |target: &AtomicPtr<c_void>| {
        let before = target.compare_exchange(std::ptr::null_mut(), function, Ordering::AcqRel, Ordering::Acquire);
        before.is_ok() || before == Err(function)
    };
    match TARGETS.iter().position(|target| !function.is_null() && claim(target)) {
        Some(index) => (&raw const planelink_stubs).wrapping_byte_add(index * STUB_BYTES).cast(),
        None => std::ptr::null(),
    }
}

#[cfg(test)]
mod tests {
    use std::{arch::asm, mem::transmute};

    use super::*;

    type Twelve = extern "win64" fn(u64, u32, u64, u32, u32, u64, u32, u64, u32, u64, u32, &mut [u64; 11]) -> i32;

    #[rustfmt::skip]
    extern "C" fn gather(
        a: u64, b: u32, c: u64, d: u32, e: u32, f: u64, g: u32, h: u64, i: u32, j: u64, k: u32, seen: &mut [u64; 11],
    ) -> i32 {
        *seen = [a, b.into(), c, d.into(), e.into(), f, g.into(), h, i.into(), j, k.into()];
        -7
    }

    extern "C" fn clobber() {
        // SAFETY: it only changes the registers that it names.
        unsafe {
            asm!("xor esi, esi", "xor edi, edi", "pxor xmm6, xmm6", "pxor xmm15, xmm15", clobber_abi("sysv64"));
        }
    }

    #[test]
    fn twelve_arguments_arrive_in_order() {
        // SAFETY: the stub has the signature of its target, in the other convention.
        let call = unsafe { transmute::<*const c_void, Twelve>(for_function(gather as *mut c_void)) };
        let mut seen = [0; 11];
        assert_eq!(call(1 << 40, 2, 3, 4, 5, 6 << 40, 7, 8, 9, 10 << 40, 11, &mut seen), -7);
        assert_eq!(seen, [1 << 40, 2, 3, 4, 5, 6 << 40, 7, 8, 9, 10 << 40, 11]);
    }

    #[test]
    fn the_registers_that_windows_keeps_survive() {
        let (mut rsi, mut rdi, mut xmm6, mut xmm15) = (1u64, 2u64, 3f64, 4f64);
        // SAFETY: a Windows call of a function with no arguments, with its shadow space.
        unsafe {
            asm!(
                "sub rsp, 32", "call {}", "add rsp, 32", in(reg) for_function(clobber as *mut c_void),
                inout("rsi") rsi, inout("rdi") rdi, inout("xmm6") xmm6, inout("xmm15") xmm15, clobber_abi("win64"),
            );
        }
        assert_eq!((rsi, rdi, xmm6, xmm15), (1, 2, 3.0, 4.0));
    }

    #[test]
    fn a_function_has_one_stub_and_null_has_none() {
        let stub = for_function(clobber as *mut c_void);
        assert_eq!(for_function(clobber as *mut c_void), stub);
        assert_ne!(for_function(gather as *mut c_void), stub);
        assert!(for_function(std::ptr::null_mut()).is_null());
    }
}
