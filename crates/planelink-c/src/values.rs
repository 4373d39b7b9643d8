//! The named numbers, vectors and matrices that go with a frame.

use std::ffi::{c_char, c_void};

use planelink::{Scalar, Value, Values};

use crate::{
    boundary::{fill, prefixed, read, reserved, slice, text},
    error::{Failure, Outcome, call, planelink_result},
    link::{enter, planelink_link},
};

/// A `PLANELINK_SCALAR_`: the type of a value's numbers.
pub type planelink_scalar = u32;

pub const PLANELINK_SCALAR_F32: planelink_scalar = 1;
pub const PLANELINK_SCALAR_F64: planelink_scalar = 2;
pub const PLANELINK_SCALAR_I32: planelink_scalar = 3;
pub const PLANELINK_SCALAR_U32: planelink_scalar = 4;
pub const PLANELINK_SCALAR_I64: planelink_scalar = 5;
pub const PLANELINK_SCALAR_U64: planelink_scalar = 6;

const SCALARS: [(planelink_scalar, Scalar); 6] = [
    (PLANELINK_SCALAR_F32, Scalar::F32),
    (PLANELINK_SCALAR_F64, Scalar::F64),
    (PLANELINK_SCALAR_I32, Scalar::I32),
    (PLANELINK_SCALAR_U32, Scalar::U32),
    (PLANELINK_SCALAR_I64, Scalar::I64),
    (PLANELINK_SCALAR_U64, Scalar::U64),
];

/// A number, a vector or a matrix, of at most 16 numbers.
#[repr(C)]
pub struct planelink_value {
    pub struct_size: usize,
    pub scalar: planelink_scalar,
    /// 0 unless it is a matrix.
    pub rows: u32,
    /// The length of a vector or of a matrix's row, and 0 for a number.
    pub columns: u32,
    pub reserved: u32,
    /// Row by row.
    pub numbers: *const c_void,
}
prefixed!(planelink_value);

/// # Safety
/// The contract.
unsafe fn value_of(theirs: planelink_value) -> Outcome<Value> {
    reserved(theirs.reserved)?;
    let known = SCALARS.iter().find(|(code, _)| *code == theirs.scalar);
    let (_, scalar) = known.ok_or_else(|| Failure::invalid(format!("{} is not a planelink_scalar", theirs.scalar)))?;
    let shape: Vec<_> =
        [theirs.rows, theirs.columns].into_iter().skip_while(|side| *side == 0).map(|side| side as usize).collect();
    let count = shape.iter().try_fold(1, |count, side| side.checked_mul(count)).filter(|count| *count <= 16);
    // SAFETY: the contract. Nothing is read for a shape that is about to be refused.
    let bytes = unsafe { slice(theirs.numbers.cast(), count.unwrap_or(0) * scalar.bytes(), "numbers") }?;
    Ok(Value::from_bytes(*scalar, &shape, bytes)?)
}

/// # Safety
/// The contract.
pub(crate) unsafe fn find_value(
    values: Outcome<&Values>,
    name: *const c_char,
    found: *mut planelink_value,
) -> planelink_result {
    let describe = || {
        // SAFETY: the contract.
        let value = values?.value(unsafe { text(name, "name") }?)?;
        let side = |from_end| value.shape().iter().nth_back(from_end).map_or(0, |side| *side as u32);
        let scalar = SCALARS.iter().find(|(_, scalar)| *scalar == value.scalar()).map_or(0, |(code, _)| *code);
        let numbers = value.bytes().as_ptr().cast();
        Ok(planelink_value { struct_size: 0, scalar, rows: side(1), columns: side(0), reserved: 0, numbers })
    };
    // SAFETY: the contract.
    unsafe { fill(found, describe) }
}

/// Sets a value for the frames to come. Each frame keeps the values that it was made with. A name keeps its first type
/// and shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_set_value(
    link: Option<&planelink_link>,
    name: *const c_char,
    value: *const planelink_value,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| unsafe { Ok(enter(link)?.set_value(text(name, "name")?, value_of(read(value)?)?)?) })
}
