//! A device's primary context, and making it current.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::raw::{Functions, Object};
use crate::{Abilities, Api, DeviceInfo, Driver, Error, Result, device};

/// A device's primary context: the one that PyTorch and the CUDA runtime use. Clones share it.
#[derive(Clone, Debug)]
pub struct Context(Arc<Primary>);

#[derive(Debug)]
struct Primary {
    driver: Driver,
    info: DeviceInfo,
    abilities: Abilities,
    device: i32,
    /// `None` on HIP, where a thread has a current device instead.
    context: Option<Object>,
}

impl Context {
    /// Retains the primary context of the device with this [`DeviceInfo::ordinal`].
    pub fn primary(driver: &Driver, ordinal: u32) -> Result<Self> {
        let (info, device) = device::describe(driver, ordinal)?;
        let abilities = Abilities::of(driver, device)?;
        let mut context = None;
        if driver.api() != Api::Hip {
            // SAFETY: the destination is writable.
            unsafe { driver.functions().primary_retain(context.insert(Object::default()), device) }?;
        }
        Ok(Self(Arc::new(Primary { driver: driver.clone(), info, abilities, device, context })))
    }

    /// Its driver.
    pub fn driver(&self) -> &Driver {
        &self.0.driver
    }

    /// Its device.
    pub fn device(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// What it can import.
    pub fn abilities(&self) -> &Abilities {
        &self.0.abilities
    }

    /// The `CUcontext`. Null on HIP, which selects a device by its ordinal.
    pub fn raw(&self) -> *mut c_void {
        self.0.context.unwrap_or_default().0
    }

    /// Makes it current on this thread until the guard is dropped.
    ///
    /// Every call of this crate does so by itself. While the context is current already, that costs one read of the
    /// driver's thread-local state, so enter once around a run of calls. Drop guards in reverse order.
    pub fn enter(&self) -> Result<Current<'_>> {
        let mut guard = Current { context: self, pushed: false, previous_device: None, thread: PhantomData };
        if let Some(hip) = self.driver().hip() {
            let mut previous = 0;
            // SAFETY: `previous` is writable.
            unsafe { hip.current_device(&mut previous) }?;
            if previous != self.0.device {
                // SAFETY: the device is one of this runtime's.
                unsafe { hip.set_device(self.0.device) }?;
                guard.previous_device = Some(previous);
            }
        }
        if let Some(context) = self.0.context {
            // The driver is asked each time, since a callback may have switched contexts inside an outer guard.
            let mut previous = Object::default();
            // SAFETY: `previous` is writable.
            unsafe { self.functions().context_current(&mut previous) }?;
            if previous != context {
                // SAFETY: the context is retained for as long as the guard borrows it.
                unsafe { self.functions().context_push(context) }?;
                guard.pushed = true;
            }
        }
        Ok(guard)
    }

    /// Waits for all work on the device's streams, the host program's included.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call takes no arguments.
        self.call(|functions| unsafe { functions.synchronize() })
    }

    /// The device's free and total memory in bytes.
    pub fn memory(&self) -> Result<(u64, u64)> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both are writable.
        self.call(|functions| unsafe { functions.memory_info(&mut free, &mut total) })?;
        Ok((free as u64, total as u64))
    }

    pub(crate) fn functions(&self) -> &Functions {
        self.0.driver.functions()
    }

    pub(crate) fn api(&self) -> Api {
        self.0.driver.api()
    }

    pub(crate) fn attribute(&self, attribute: u32) -> Result<i32> {
        device::attribute(self.functions(), attribute, self.0.device)
    }

    /// Runs `call` with the context current.
    #[inline]
    pub(crate) fn call<T>(&self, call: impl FnOnce(&Functions) -> Result<T>) -> Result<T> {
        let _current = self.enter()?;
        call(self.functions())
    }

    /// Runs a `call` that makes one object.
    pub(crate) fn create<T: Default>(&self, call: impl FnOnce(&Functions, &mut T) -> Result<()>) -> Result<T> {
        let mut object = T::default();
        self.call(|functions| call(functions, &mut object))?;
        Ok(object)
    }

    /// Runs a `call` that frees an object. A drop has nobody to report to, and the object leaks if the context
    /// cannot be entered, so that gets a second try.
    pub(crate) fn release(&self, call: impl FnOnce(&Functions) -> Result<()>) {
        let _current = self.enter().or_else(|_| self.enter());
        let _ = call(self.functions());
    }

    /// Whether both are one device's, in one driver.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.0.device == other.0.device && self.driver().is(other.driver()))
    }

    /// Refuses another context's object, which the driver could take for one of its own.
    #[inline]
    pub(crate) fn owns(&self, other: &Self, call: &'static str) -> Result<()> {
        if self.is(other) {
            return Ok(());
        }
        Err(Error::refused(call, "the objects belong to different devices or drivers; make both on one context"))
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        if self.context.is_some() {
            // SAFETY: this undoes our one retain, and every object of ours has gone.
            let _ = unsafe { self.driver.functions().primary_release(self.device) };
        }
    }
}

/// Keeps a context current on this thread, and puts the previous one back when dropped.
#[derive(Debug)]
#[must_use = "the context is current only while the guard lives"]
pub struct Current<'a> {
    context: &'a Context,
    pushed: bool,
    previous_device: Option<i32>,
    thread: PhantomData<*const ()>,
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: this undoes the guard's push, on the same thread.
            let _ = unsafe { self.context.functions().context_pop(&mut Object::default()) };
        }
        if let (Some(device), Some(hip)) = (self.previous_device, self.context.driver().hip()) {
            // SAFETY: the runtime itself gave this device.
            let _ = unsafe { hip.set_device(device) };
        }
    }
}
