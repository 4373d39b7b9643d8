//! Finds the host's Vulkan handles behind Wine's.
//!
//! Wine does not promise this layout. From Wine 10 on, the Unix half of an object starts with the host's handle and
//! then the Windows program's, and that second word shows whether the layout is the one that we know.

use std::{
    io::{Read, pipe},
    os::fd::AsRawFd,
};

/// The Vulkan loader starts every device's dispatch table with this.
const DEVICE_TABLE_MAGIC: u64 = 0x10ad_ed04_0410_aded;

/// Reads words at any address. The kernel does the reading, so a bad address is an error and not a fault.
fn peek<const N: usize>(address: u64) -> Option<[u64; N]> {
    let (mut reader, writer) = pipe().ok()?;
    let mut words = [[0; 8]; N];
    let bytes = words.as_flattened_mut();
    // SAFETY: the kernel checks the address, and only reads from it.
    let written = unsafe { libc::write(writer.as_raw_fd(), address as *const _, bytes.len()) };
    drop(writer);
    (written == bytes.len() as isize && reader.read_exact(bytes).is_ok()).then(|| words.map(u64::from_ne_bytes))
}

fn host_handle(object: u64, client: u64) -> Option<u64> {
    peek(object).and_then(|[host, echo]| (echo == client && host != 0).then_some(host))
}

fn unknown(kind: &str) -> String {
    format!("the {kind} is not laid out as in Wine 10 and 11, so this Wine's memory cannot be shared")
}

/// A `VkDevice` is a Windows-side block whose second word points to the Unix half.
pub fn host_device(device: u64) -> Result<u64, String> {
    let is_device = |host: &u64| peek(*host).and_then(|[table]| peek(table)) == Some([DEVICE_TABLE_MAGIC]);
    peek(device)
        .and_then(|[_, object]| host_handle(object, device))
        .filter(is_device)
        .ok_or_else(|| unknown("VkDevice"))
}

/// The Unix half of a device points to that of its physical device, at an offset that changes between versions. No
/// other object that it points to has a dispatch table which is not a device's.
pub fn host_physical_device(device: u64) -> Option<u64> {
    let [_, object] = peek(device)?;
    (2..32).filter_map(|index| peek(object.checked_add(8 * index)?)).find_map(|[other]| {
        let [host, client] = peek(other)?;
        let [table] = peek(host).filter(|_| peek(client).is_some_and(|[_, back]| back == other))?;
        (peek(table)? != [DEVICE_TABLE_MAGIC]).then_some(host)
    })
}

/// A `VkDeviceMemory` is the address of the Unix half itself.
pub fn host_memory(memory: u64) -> Result<u64, String> {
    host_handle(memory, memory).ok_or_else(|| unknown("VkDeviceMemory"))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn address(words: &[Cell<u64>]) -> u64 {
        words.as_ptr().expose_provenance() as u64
    }

    #[test]
    fn wine_10_objects_give_their_host_handles() {
        let memory = [0x1234, 0].map(Cell::new);
        memory[1].set(address(&memory));
        assert_eq!(host_memory(address(&memory)), Ok(0x1234));

        let table = [DEVICE_TABLE_MAGIC].map(Cell::new);
        let host = [address(&table)].map(Cell::new);
        let object = [address(&host), 0].map(Cell::new);
        let device = [0x01cd_c0de, address(&object)].map(Cell::new);
        object[1].set(address(&device));
        assert_eq!(host_device(address(&device)), Ok(address(&host)));

        table[0].set(0);
        assert!(host_device(address(&device)).is_err(), "a host handle that is no device must be refused");
    }

    #[test]
    fn other_layouts_and_bad_addresses_are_refused() {
        let older = [0x1234, 0].map(Cell::new);
        let dangling = [0x01cd_c0de, 0x10].map(Cell::new);
        for handle in [0, 1, 0x1234, u64::MAX, 1 << 47, address(&older), address(&dangling)] {
            assert!(host_memory(handle).unwrap_err().contains("VkDeviceMemory is not laid out"));
            assert!(host_device(handle).unwrap_err().contains("VkDevice is not laid out"));
        }
    }
}
