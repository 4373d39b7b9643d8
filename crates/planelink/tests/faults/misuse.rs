//! Callers who get something wrong, or who use one way to call and no other.

use ash::vk;
use planelink::vulkan::{Device, DeviceDesc, Headless};
use planelink::{Delivery, ErrorKind, Format, FrameId, PlaneDesc, Route};
use planelink_test_driver::Flavour;

use crate::rig::{Recorder, Rig};
use crate::scene::{SIZE, Scene, Textures};

#[test]
fn a_device_of_an_older_instance_is_refused() {
    let entry = Headless::builder().open().unwrap();
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    // SAFETY: each object is made from the one before, and is destroyed unused.
    unsafe {
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        let instance = entry.entry().create_instance(&info, None).unwrap();
        let physical = instance.enumerate_physical_devices().unwrap()[0];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        let device = instance.create_device(physical, &info, None).unwrap();
        let error = Device::new(DeviceDesc::new(&instance, physical, &device, device.get_device_queue(0, 0), 0));
        assert!(error.unwrap_err().to_string().contains("apiVersion of 1.2"));
        device.destroy_device(None);
        instance.destroy_instance(None);
    }
}

#[test]
fn two_outputs_cannot_be_bound_anew_to_one_texture() {
    let rig = Rig::on(Flavour::Cuda, Route::HOST_WORKER);
    let (recorder, mut link) = (Recorder::new(&rig.gpu), rig.gpu.device().link(rig.options()).unwrap());
    let planes = ["a", "b"].map(|name| link.plane(PlaneDesc::output(name, Format::R32Uint, SIZE[0], SIZE[1])).unwrap());
    let (work, textures) = (link.host_callback(&planes, |_| Ok(())).unwrap(), Textures::new(&rig, SIZE).unwrap());
    let swapped = textures.bind([planes[1], planes[0]]);
    // SAFETY: the commands are open, and are never submitted.
    unsafe {
        let ticket = link.record_inputs(recorder.begin(), &work, &textures.bind(planes), Delivery::Late).unwrap();
        let error = link.record_outputs(recorder.begin(), &ticket, &swapped[..1]).unwrap_err();
        assert!(error.to_string().contains("have the same resource"), "{error}");
        link.record_outputs(recorder.begin(), &ticket, &swapped).unwrap();
        link.cancel(ticket).unwrap();
    }
}

#[test]
fn a_frame_that_has_not_begun_is_refused() {
    let rig = Rig::on(Flavour::Cuda, Route::IMAGE_INLINE);
    let mut scene = Scene::new(&rig, rig.options()).unwrap();
    let [link, number] = scene.send().unwrap().frame.to_raw();
    let error = scene.link.status(FrameId::from_raw([link, number + 1])).unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("not begun"), "{error}");
}

#[test]
fn a_caller_that_only_records_can_free_what_it_drops() {
    let rig = Rig::on(Flavour::Cuda, Route::IMAGE_INLINE);
    let (recorder, mut scene) = (Recorder::new(&rig.gpu), Scene::new(&rig, rig.options()).unwrap());
    for _ in 0..5 {
        let (textures, commands) = (Textures::new(&rig, SIZE).unwrap(), recorder.begin());
        // SAFETY: the commands are open, and are submitted once.
        let ticket = unsafe { scene.link.record(commands, &scene.work, &textures.bind(scene.planes)) }.unwrap();
        recorder.submit(commands);
        scene.link.wait(ticket.frame()).unwrap();
    }
    let views = || rig.stand_in().report().live_count("VkImageView");
    assert_eq!(views(), 10);
    scene.link.tidy();
    recorder.wait_idle();
    scene.link.tidy();
    assert_eq!(views(), 0);
}
