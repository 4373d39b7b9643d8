//! When the bridge is loaded. It stays loaded, so this needs a process of its own.

use planelink_driver::raw::Library;

use super::*;
use crate::{Launch, Module, PlaneDesc, Route, vulkan};

#[test]
#[ignore = "needs the CUDA stand-in"]
fn inline_work_leaves_the_bridge_unloaded() {
    let is_loaded = || Library::loaded("planelink_wine.dll".as_ref()).is_some();
    let gpu = vulkan::Headless::builder().open().unwrap();
    let mut link = gpu.device().link(options()).unwrap();
    let [from, to] = [PlaneDesc::input("in", Format::R32Float, 5, 7), PlaneDesc::output("out", Format::R32Float, 5, 7)]
        .map(|desc| link.plane(desc).unwrap());
    let module = Module::new(planelink_test_kernels::BUILT_IN.ptx).unwrap();
    // SAFETY: the kernel copies between two planes of one size.
    let work = unsafe { link.kernels([Launch::new(&module, "copy").over(to).argument(from).argument(to)]) }.unwrap();
    let [source, target] = [(); 2].map(|()| gpu.texture(Format::R32Float, 5, 7).unwrap());
    let frame = link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap();
    assert_eq!((link.wait(frame).unwrap().route, is_loaded()), (Route::IMAGE_INLINE, false));
    link.context().unwrap();
    assert!(is_loaded());
}
