//! DLPack capsules, made and taken, both with a version and without.

use std::{
    ffi::{CStr, c_void},
    ptr::{self, NonNull},
};

use pyo3::{exceptions::PyBufferError, ffi, prelude::*};

use super::Element;

pub const VERSION: (u32, u32) = (1, 0);

/// `DLTensor`
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    element: Element,
    shape: *const i64,
    /// In elements. Null means that there are no gaps.
    strides: *const i64,
    byte_offset: u64,
}

type Deleter<T> = Option<unsafe extern "C" fn(*mut T)>;

/// `DLManagedTensor`
#[repr(C)]
struct Plain {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

/// `DLManagedTensorVersioned`
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: Tensor,
}

trait Managed: Sized {
    /// The capsule's name before it is taken, and after.
    const NAMES: [&'static CStr; 2];
    fn new(tensor: Tensor, context: *mut c_void) -> Self;
    fn parts(&self) -> (*mut c_void, Deleter<Self>);
    /// `None` if it is of a version whose layout is unknown.
    fn tensor(&self) -> Option<&Tensor>;
}

impl Managed for Plain {
    const NAMES: [&'static CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(tensor: Tensor, context: *mut c_void) -> Self {
        Self { tensor, context, deleter: Some(delete_ours) }
    }

    fn parts(&self) -> (*mut c_void, Deleter<Self>) {
        (self.context, self.deleter)
    }

    fn tensor(&self) -> Option<&Tensor> {
        Some(&self.tensor)
    }
}

impl Managed for Versioned {
    const NAMES: [&'static CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(tensor: Tensor, context: *mut c_void) -> Self {
        Self { version: VERSION.into(), context, deleter: Some(delete_ours), flags: 0, tensor }
    }

    fn parts(&self) -> (*mut c_void, Deleter<Self>) {
        (self.context, self.deleter)
    }

    fn tensor(&self) -> Option<&Tensor> {
        (self.version[0] == VERSION.0).then_some(&self.tensor)
    }
}

/// An array of ours, to be given out.
pub struct Lent {
    pub address: u64,
    pub element: Element,
    pub shape: Vec<usize>,
    /// In bytes.
    pub strides: Vec<usize>,
    /// Keeps it allocated. Any thread can drop it at any time.
    pub memory: Box<dyn Send>,
}

/// What a tensor of ours points into.
struct Backing {
    shape: Vec<i64>,
    strides: Vec<i64>,
    _memory: Box<dyn Send>,
}

unsafe extern "C" fn delete_ours<T: Managed>(managed: *mut T) {
    // SAFETY: `capsule_of` boxed both, and DLPack calls the deleter once.
    unsafe { drop(Box::from_raw(Box::from_raw(managed).parts().0.cast::<Backing>())) };
}

unsafe fn delete<T: Managed>(managed: *mut c_void) {
    // SAFETY: the caller owns the tensor, and gives it up.
    unsafe { (*managed.cast::<T>()).parts().1.into_iter().for_each(|deleter| deleter(managed.cast())) };
}

unsafe extern "C" fn destroy_capsule<T: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name still owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, T::NAMES[0].as_ptr()) == 1 {
            delete::<T>(ffi::PyCapsule_GetPointer(capsule, T::NAMES[0].as_ptr()));
        }
    }
}

/// `max_version` is the taker's.
pub fn capsule(
    py: Python<'_>,
    lent: Lent,
    device: (i32, i32),
    max_version: Option<(u32, u32)>,
) -> PyResult<Bound<'_, PyAny>> {
    let versioned = max_version.is_some_and(|most| most.0 >= VERSION.0);
    if versioned { capsule_of::<Versioned>(py, lent, device) } else { capsule_of::<Plain>(py, lent, device) }
}

fn capsule_of<T: Managed>(py: Python<'_>, lent: Lent, device: (i32, i32)) -> PyResult<Bound<'_, PyAny>> {
    let Lent { address, element, shape, strides, memory } = lent;
    let backing = Box::into_raw(Box::new(Backing {
        shape: shape.into_iter().map(|extent| extent as i64).collect(),
        strides: strides.into_iter().map(|bytes| (bytes / element.bytes()) as i64).collect(),
        _memory: memory,
    }));
    // SAFETY: the backing lives until the deleter runs. The capsule owns the tensor, unless it could not be made.
    unsafe {
        let Backing { shape, strides, .. } = &*backing;
        let (dimensions, shape, strides) = (shape.len() as i32, shape.as_ptr(), strides.as_ptr());
        let data = ptr::with_exposed_provenance_mut(address as usize);
        let tensor = Tensor { data, device: device.into(), dimensions, element, shape, strides, byte_offset: 0 };
        let managed = Box::into_raw(Box::new(T::new(tensor, backing.cast()))).cast();
        let capsule = ffi::PyCapsule_New(managed, T::NAMES[0].as_ptr(), Some(destroy_capsule::<T>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete::<T>(managed))
    }
}

/// Another library's array, which stays allocated until this is dropped.
pub struct Foreign {
    pub address: u64,
    pub element: Element,
    /// Each dimension's extent, and its stride in bytes.
    pub dimensions: Vec<(usize, isize)>,
    managed: NonNull<c_void>,
    delete: unsafe fn(*mut c_void),
}

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for Foreign {}

impl Foreign {
    pub fn take(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        let taken = Self::take_as::<Versioned>(capsule).or_else(|| Self::take_as::<Plain>(capsule));
        taken.ok_or_else(|| PyBufferError::new_err("__dlpack__ did not return an unused capsule of DLPack 0 or 1"))
    }

    fn take_as<T: Managed>(capsule: &Bound<'_, PyAny>) -> Option<Self> {
        let [name, used] = T::NAMES.map(CStr::as_ptr);
        // SAFETY: a capsule of this name holds such a tensor, which is ours once we have renamed it.
        unsafe {
            let is_valid = ffi::PyCapsule_IsValid(capsule.as_ptr(), name) == 1;
            let managed = NonNull::new(is_valid.then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name))?)?;
            let tensor = managed.cast::<T>().as_ref().tensor()?;
            let (mut dimensions, mut dense) = (Vec::new(), 1);
            for index in (0..usize::try_from(tensor.dimensions).ok()?).rev() {
                let extent = *tensor.shape.add(index);
                let stride = if tensor.strides.is_null() { dense } else { *tensor.strides.add(index) };
                dimensions
                    .insert(0, (extent as usize, (stride as isize).wrapping_mul(tensor.element.bytes() as isize)));
                dense = dense.wrapping_mul(extent);
            }
            ffi::PyCapsule_SetName(capsule.as_ptr(), used);
            let address = tensor.data.expose_provenance() as u64 + tensor.byte_offset;
            Some(Self { address, element: tensor.element, dimensions, managed, delete: delete::<T> })
        }
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and this is its last use.
        unsafe { (self.delete)(self.managed.as_ptr()) };
    }
}
