//! The entry points that Vulkan and Direct3D 12 have alike, and what the others are written with.

use std::{ffi::c_void, ptr::NonNull, sync::Mutex};

use crate::{
    ngx::{
        capabilities::{self, Discovery, Requirement, SUPER_SAMPLING},
        code::Code,
        device::unhooked,
        gpu::{self, Commands},
        parameters::Parameters,
        registry::{self, Handle},
        request::{Creation, Request},
    },
    sync::lock,
};

/// Defines entry points, each under its name with the API's prefix. A body gives a `Result<(), Code>`.
macro_rules! export {
    ($($name:literal fn $function:ident($($argument:tt: $kind:ty),* $(,)?) $body:block)*) => {$(
        #[cfg_attr(windows, unsafe(export_name = concat!("NVSDK_NGX_D3D12_", $name)))]
        #[cfg_attr(not(windows), unsafe(export_name = concat!("NVSDK_NGX_VULKAN_", $name)))]
        unsafe extern "C" fn $function($($argument: $kind),*) -> $crate::ngx::code::Code {
            $crate::ngx::code::Code::of(|| $body)
        }
    )*};
}
pub(super) use export;

/// Where a call leaves its result.
pub type Out<T> = Option<NonNull<T>>;

/// # Safety
/// The place is null or can be written.
pub unsafe fn answer<T>(place: Out<T>, make: impl FnOnce() -> Result<T, Code>) -> Result<(), Code> {
    let place = place.ok_or(Code::INVALID_PARAMETER)?;
    // SAFETY: the caller's promise.
    make().map(|value| unsafe { place.write(value) })
}

pub fn check_feature(feature: u32) -> Result<(), Code> {
    if feature == SUPER_SAMPLING { Ok(()) } else { Err(Code::FEATURE_NOT_SUPPORTED) }
}

/// # Safety
/// As for [`answer`].
pub unsafe fn requirements(discovery: Option<&Discovery>, place: Out<Requirement>) -> Result<(), Code> {
    // SAFETY: the caller's promise.
    unsafe { answer(place, || Ok(Requirement::of(discovery.ok_or(Code::INVALID_PARAMETER)?.feature))) }
}

/// # Safety
/// As for [`answer`], and the list is null or alive.
pub unsafe fn create(
    list: Commands,
    feature: u32,
    parameters: Option<Parameters>,
    handle: Out<&Handle>,
) -> Result<(), Code> {
    registry::check_initialised()?;
    check_feature(feature)?;
    let parameters = parameters.filter(|_| !gpu::is_null(list)).ok_or(Code::INVALID_PARAMETER)?;
    // SAFETY: the caller's promise.
    unsafe { answer(handle, || registry::create(|device| device.has_list(list), Creation::read(parameters)?)) }
}

fn with_capabilities() -> Result<Parameters, Code> {
    registry::check_initialised()?;
    let parameters = Parameters::allocate();
    capabilities::describe(parameters);
    Ok(parameters)
}

export! {
    "Shutdown" fn shut_down() {
        registry::check_initialised().map(|()| _ = registry::shut_down(|_| true))
    }

    "Shutdown1" fn shut_down_device(raw: *mut c_void) {
        registry::check_initialised().map(|()| _ = registry::shut_down(|device| raw.is_null() || device.is(raw)))
    }

    "GetParameters" fn shared_parameters(place: Out<Parameters>) {
        static SHARED: Mutex<Option<Parameters>> = Mutex::new(None);
        registry::check_initialised()?;
        let shared = *lock(&SHARED).get_or_insert_with(Parameters::allocate);
        capabilities::describe(shared);
        // SAFETY: NGX's contract.
        unsafe { answer(place, || Ok(shared)) }
    }

    // Games ask these for the optimal settings too.
    "AllocateParameters" fn allocate_parameters(place: Out<Parameters>) {
        // SAFETY: NGX's contract.
        unsafe { answer(place, with_capabilities) }
    }

    "GetCapabilityParameters" fn capability_parameters(place: Out<Parameters>) {
        // SAFETY: NGX's contract.
        unsafe { answer(place, with_capabilities) }
    }

    "DestroyParameters" fn destroy_parameters(parameters: Option<Parameters>) {
        parameters.ok_or(Code::INVALID_PARAMETER)?.destroy()
    }

    "GetScratchBufferSize" fn scratch_size(feature: u32, _: Option<Parameters>, bytes: Out<usize>) {
        // SAFETY: NGX's contract.
        unsafe { answer(bytes, || check_feature(feature).map(|()| 0)) }
    }

    "CreateFeature" fn create_feature(list: Commands, feature: u32, parameters: Option<Parameters>, handle: Out<&Handle>) {
        // SAFETY: NGX's contract.
        unsafe { create(list, feature, parameters, handle) }
    }

    "ReleaseFeature" fn release_feature(handle: Option<&Handle>) {
        registry::check_initialised()?;
        registry::release(handle.ok_or(Code::INVALID_PARAMETER)?)
    }

    "EvaluateFeature" fn evaluate(list: Commands, handle: Option<&Handle>, parameters: Option<Parameters>) {
        registry::check_initialised()?;
        let (handle, parameters) = handle.zip(parameters).filter(|_| !gpu::is_null(list)).ok_or(Code::INVALID_PARAMETER)?;
        let feature = registry::find(handle)?;
        let feature = &mut *lock(&feature);
        // SAFETY: NGX's contract.
        unhooked(|| unsafe {
            let request = Request::read(parameters, &feature.creation)?;
            feature.evaluate(list, request).map_err(|why| Code::PLATFORM_ERROR.because(why))
        })
    }

    "EvaluateFeature_C" fn evaluate_for_c(list: Commands, handle: Option<&Handle>, parameters: Option<Parameters>) {
        // SAFETY: the contracts are the same.
        Some(unsafe { evaluate(list, handle, parameters) }).filter(|code| *code != Code::SUCCESS).map_or(Ok(()), Err)
    }
}
