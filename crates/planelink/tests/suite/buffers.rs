//! Buffers, bound in place of textures.

use planelink::{ErrorKind, Format, Memory, PlaneDesc, Rect, vulkan::ash::vk};

use crate::{
    app::App,
    data::{assert_same, cut, noise, pasted, stirred},
    machine::{Job, Machine},
};

const WORDS: Format = Format::R32Uint;

pub fn buffers_are_planes_too(machine: &Machine) {
    let app = App::new(machine);
    let (pitch, bytes, rect) = (44 * 4, 44 * 4 * 20, Rect::new(3, 2, 39, 17));
    for (route, mut link) in machine.links().filter(|(route, _)| route.memory() != Memory::Image) {
        let plane = link.plane(PlaneDesc::in_out("both", WORDS, 44, 20)).unwrap();
        let work = machine.work(&mut link, Job::Stir, plane, plane);
        let buffers = [
            app.wrap_buffer(app.buffer(bytes, vk::BufferUsageFlags::empty())),
            app.wrap_buffer(app.buffer(bytes, vk::BufferUsageFlags::STORAGE_BUFFER)),
            app.wrap_buffer(app.buffer(bytes, vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS).pitch(pitch)),
        ];
        let shared = app.shared_buffer(bytes);
        for (seed, buffer) in (0..).zip(buffers.iter().chain(&shared)) {
            let contents = noise(bytes as usize, seed);
            machine.gpu.write(buffer, &contents).unwrap();
            link.submit(&work, &[plane.bind(buffer)]).unwrap();
            link.submit(&work, &[plane.bind(buffer).rect(rect)]).unwrap();
            let once = stirred(&contents, 44);
            let wanted = pasted(&once, pitch, 4, rect, &stirred(&cut(&once, pitch, 4, rect), rect.width));
            assert_same(WORDS, &machine.read(buffer), &wanted, (route, seed));
        }
        let short = app.wrap_buffer(app.buffer(bytes - 1, vk::BufferUsageFlags::empty()));
        let error = link.submit(&work, &[plane.bind(&short)]).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("it needs 3520 bytes"), "{error}");
    }
}
