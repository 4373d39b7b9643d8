//! Reads a launch's arguments.

use crate::decode::Launch;
use crate::driver::{Driver, INVALID_VALUE, out};
use crate::system::{bytes, read};

const MOST_ARGUMENT_BYTES: u64 = 1 << 16;

/// The offset and size of each parameter of a `CUfunction`, by the driver.
pub fn layout(driver: Driver, function: u64) -> Result<Vec<[u64; 2]>, String> {
    let (get, mut layout) = (driver.function(c"cuFuncGetParamInfo", c""), Vec::new());
    for index in 0..MOST_ARGUMENT_BYTES {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: it writes two sizes.
        match unsafe { get.call([function, index, out(&mut offset), out(&mut size)]) } {
            Ok(()) => layout.push([offset, size]),
            Err(failure) if failure.code == INVALID_VALUE => break,
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(layout)
}

/// # Safety
/// The launch's pointers are valid, and `layout` is its kernel's.
pub unsafe fn packed(launch: &Launch, layout: &[[u64; 2]]) -> Result<Vec<u8>, String> {
    let Launch { parameters, mut extra, .. } = *launch;
    let wanted = layout.iter().map(|[offset, size]| offset.saturating_add(*size)).max().unwrap_or(0);
    if parameters != 0 && wanted <= MOST_ARGUMENT_BYTES {
        let mut packed = vec![0; wanted as usize];
        for (index, &[offset, size]) in layout.iter().enumerate() {
            // SAFETY: the list has a pointer for each parameter, to a value of its size.
            let value = unsafe {
                let address @ 1.. = read(parameters + index as u64 * 8) else {
                    return Err("an argument is missing".into());
                };
                bytes(address, size as usize)
            };
            packed[offset as usize..][..value.len()].copy_from_slice(value);
        }
        return Ok(packed);
    }
    let (mut buffer, mut size) = (0, 0);
    // SAFETY: `extra` is pairs of key and value. Key 1 gives the buffer, 2 the place of its size, any other the end.
    unsafe {
        while extra != 0 {
            match read::<u64>(extra) {
                1 => buffer = read(extra + 8),
                2 if read::<u64>(extra + 8) != 0 => size = read::<u64>(read(extra + 8)),
                _ => break,
            }
            extra += 16;
        }
        match buffer {
            0 if wanted == 0 => Ok(Vec::new()),
            1.. if size <= MOST_ARGUMENT_BYTES => Ok(bytes(buffer, size as usize).into()),
            _ => Err("its arguments are missing or too large".into()),
        }
    }
}
