//! Sizes, rectangles, mip levels and layers.

use planelink::{Format, PlaneDesc, Rect, vulkan::ash::vk};

use crate::{
    app::{App, TRANSFERS},
    data::{any_texels, assert_same, cut, pasted, stirred},
    machine::{Job, Machine, needs_shared_textures},
};

const WORDS: Format = Format::R32Uint;

pub fn sizes_run_from_one_texel_to_the_limit(machine: &Machine) {
    let limit = machine.gpu.device().info().largest_side;
    for (route, mut link) in machine.links_by_memory() {
        for format in [Format::R8Unorm, Format::Rgba16Unorm] {
            for size @ [width, height] in [[1, 1], [3, 2], [129, 33], [limit, 1], [1, limit]] {
                let input = link.plane(PlaneDesc::input("in", format, width, height)).unwrap();
                let output = link.plane(PlaneDesc::output("out", format, width, height)).unwrap();
                let work = machine.work(&mut link, Job::CopyBits, input, output);
                let contents = any_texels(format, size, width);
                let [source, target] =
                    [&contents, &any_texels(format, size, 0)].map(|bytes| machine.texture(route, format, size, bytes));
                link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
                assert_same(format, &machine.read(&target), &contents, (route, size));
            }
        }
    }
}

pub fn only_the_rectangle_is_touched(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let input = link.plane(PlaneDesc::input("in", WORDS, 50, 40)).unwrap();
        let output = link.plane(PlaneDesc::output("out", WORDS, 50, 40)).unwrap();
        let both = link.plane(PlaneDesc::in_out("both", WORDS, 50, 40)).unwrap();
        let (across, in_place) =
            (machine.work(&mut link, Job::Stir, input, output), machine.work(&mut link, Job::Stir, both, both));
        let (contents, mut wanted) = (any_texels(WORDS, [70, 45], 1), any_texels(WORDS, [61, 52], 2));
        let (source, target) =
            (machine.texture(route, WORDS, [70, 45], &contents), machine.texture(route, WORDS, [61, 52], &wanted));
        // The used size changes with every frame, and nothing is allocated anew.
        for (from, x, y) in
            [(Rect::new(20, 5, 50, 40), 0, 12), (Rect::new(3, 7, 33, 9), 28, 1), (Rect::new(69, 44, 1, 1), 60, 51)]
        {
            let to = Rect { x, y, ..from };
            link.submit(&across, &[input.bind(&source).rect(from), output.bind(&target).rect(to)]).unwrap();
            link.submit(&in_place, &[both.bind(&target).rect(to)]).unwrap();
            let part = stirred(&stirred(&cut(&contents, 70 * 4, 4, from), from.width), from.width);
            wanted = pasted(&wanted, 61 * 4, 4, to, &part);
        }
        assert_same(WORDS, &machine.read(&target), &wanted, route);
    }
}

pub fn only_the_mip_level_and_layer_are_touched(machine: &Machine) {
    let app = App::new(machine);
    let (usage, size) = (vk::ImageUsageFlags::STORAGE | TRANSFERS, |level: u32| [75 >> level, 42 >> level]);
    for (route, mut link) in machine.links_by_memory().filter(|(route, _)| !needs_shared_textures(*route)) {
        let image = app.image(WORDS, size(0), usage, Default::default(), vk::ImageLayout::TRANSFER_SRC_OPTIMAL);
        let parts = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)].map(|(level, layer)| {
            let (texture, contents) = (
                app.wrap(image.desc(usage).mip_level(level).layer(layer)),
                any_texels(WORDS, size(level), level * 2 + layer),
            );
            machine.gpu.write(&texture, &contents).unwrap();
            (texture, contents)
        });
        let input = link.plane(PlaneDesc::input("in", WORDS, 75, 42)).unwrap();
        let output = link.plane(PlaneDesc::output("out", WORDS, 75, 42)).unwrap();
        let work = machine.work(&mut link, Job::Stir, input, output);
        link.submit(&work, &[input.bind(&parts[2].0), output.bind(&parts[3].0)]).unwrap();
        for (index, (texture, contents)) in parts.iter().enumerate() {
            let wanted = if index == 3 { &stirred(&parts[2].1, size(1)[0]) } else { contents };
            assert_same(WORDS, &machine.read(texture), wanted, (route, index));
        }
    }
}

pub fn planes_are_resized_with_frames_in_flight(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let plane = link.plane(PlaneDesc::in_out("both", WORDS, 1, 1)).unwrap();
        let work = machine.work(&mut link, Job::Stir, plane, plane);
        let frames = [[8, 8], [130, 17], [5, 90], [130, 18], [2, 2]].map(|size| {
            link.resize(plane, size[0], size[1]).unwrap();
            let contents = any_texels(WORDS, size, size[1]);
            let texture = machine.texture(route, WORDS, size, &contents);
            link.submit(&work, &[plane.bind(&texture)]).unwrap();
            (machine.gpu.read(&texture).unwrap(), stirred(&contents, size[0]))
        });
        link.remove(plane).unwrap();
        drop((work, link));
        frames.into_iter().for_each(|(got, wanted)| assert_same(WORDS, &got.wait().unwrap(), &wanted, route));
    }
}
