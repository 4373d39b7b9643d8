//! Reads and copies the `pNext` chains that a program passes.
//!
//! A chain can hold structures that are newer than we are, and all must reach the driver. So a chain that we change
//! is copied as bytes, with no knowledge of its structures but their common start.

use std::{
    ffi::c_void,
    io::{self, Read},
    os::fd::AsRawFd,
    ptr,
};

use ash::vk::{self, TaggedStructure};

/// Several times the largest structure that extends those which we change.
const NODE_WORDS: usize = 128;
/// No page is smaller.
const PAGE_BYTES: usize = 4096;

/// # Safety
/// The chain is valid while the result is used.
pub unsafe fn nodes<'a>(first: *const c_void) -> impl Iterator<Item = &'a vk::BaseInStructure<'a>> {
    // SAFETY: each structure of a chain starts with its type and the next.
    unsafe { std::iter::successors(first.cast::<vk::BaseInStructure<'_>>().as_ref(), |node| node.p_next.as_ref()) }
}

/// # Safety
/// As for [`nodes`].
pub unsafe fn find<'a, T: TaggedStructure>(first: *const c_void) -> Option<&'a T> {
    // SAFETY: a structure is of the type that it says.
    unsafe { nodes(first).find(|node| node.s_type == T::STRUCTURE_TYPE).map(|node| &*ptr::from_ref(node).cast()) }
}

/// A chain that can be changed. A program's own can lie in read-only memory.
pub struct OwnedChain(Vec<[u64; NODE_WORDS]>);

impl OwnedChain {
    /// The sizes of structures that are newer than we are cannot be known, so each is copied with what follows it.
    ///
    /// # Safety
    /// As for [`nodes`].
    pub unsafe fn without(first: *const c_void, left_out: Option<vk::StructureType>) -> io::Result<Self> {
        let (mut reader, writer) = io::pipe()?;
        let mut copies = Vec::new();
        // SAFETY: the caller's promise.
        for node in unsafe { nodes(first) }.filter(|node| Some(node.s_type) != left_out) {
            let (start, mut bytes, mut done) = (ptr::from_ref(node).cast::<u8>(), [0; NODE_WORDS * 8], 0);
            while done < bytes.len() {
                let length = (PAGE_BYTES - (start.addr() + done) % PAGE_BYTES).min(bytes.len() - done);
                // SAFETY: the kernel does the reading, and answers with an error for a page that is not there.
                if unsafe { libc::write(writer.as_raw_fd(), start.wrapping_add(done).cast(), length) }
                    != length as isize
                {
                    break;
                }
                reader.read_exact(&mut bytes[done..done + length])?;
                done += length;
            }
            if done == 0 {
                return Err(io::Error::last_os_error());
            }
            copies.push(std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word])));
        }
        let mut next = ptr::null_mut();
        for node in copies
            .iter_mut()
            .rev()
            .map(|copy: &mut [u64; NODE_WORDS]| copy.as_mut_ptr().cast::<vk::BaseOutStructure<'_>>())
        {
            // SAFETY: the copy is aligned, and starts as every structure does.
            unsafe { (*node).p_next = std::mem::replace(&mut next, node) };
        }
        Ok(Self(copies))
    }

    pub fn first(&mut self) -> *const c_void {
        if self.0.is_empty() { ptr::null() } else { self.0.as_mut_ptr().cast() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_structure_is_copied_from_the_end_of_its_memory_and_from_across_two_pages() {
        type Features = vk::PhysicalDeviceVulkan12Features<'static>;
        // SAFETY: the structures are written within the first two of three pages, and the third cannot be read.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let (both, private) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let pages = libc::mmap(ptr::null_mut(), 3 * page, both, private, -1, 0);
            assert_eq!(libc::mprotect(pages.byte_add(2 * page), page, libc::PROT_NONE), 0);
            for offset in [page - 16, 2 * page - size_of::<Features>()] {
                let place = pages.byte_add(offset);
                place.cast::<Features>().write(Features::default().subgroup_broadcast_dynamic_id(true));
                let first = vk::PhysicalDeviceFeatures2 { p_next: place, ..Default::default() };
                let left_out = Some(vk::StructureType::PHYSICAL_DEVICE_FEATURES_2);
                let mut copy = OwnedChain::without(ptr::from_ref(&first).cast(), left_out).unwrap();
                assert_eq!(nodes(copy.first()).count(), 1);
                assert_eq!(find::<Features>(copy.first()).unwrap().subgroup_broadcast_dynamic_id, vk::TRUE);
            }
        }
    }
}
