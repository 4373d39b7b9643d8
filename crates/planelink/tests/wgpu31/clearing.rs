//! wgpu's lazy clearing: the work never sees garbage, and wgpu never wipes what the work wrote.

use planelink::{
    Rect,
    wgpu31::wgpu::{self, TextureUsages as Usage},
};

use crate::machine::{EVERY_USE, HEIGHT, Machine, Stir, TEXELS, WIDTH, fill, pattern, stirred};

/// Leaves garbage in the memory that the next textures will get.
fn litter(machine: &Machine) {
    for texture in [(); 4].map(|()| machine.texture(EVERY_USE)) {
        machine.write(texture.as_image_copy(), &pattern(9));
    }
    machine.gpu.queue().submit([]);
    machine.gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
}

/// One for each kind of read that wgpu is shown.
fn readable() -> [Usage; 3] {
    [Usage::TEXTURE_BINDING, Usage::STORAGE_BINDING, Usage::COPY_SRC]
}

pub fn a_new_input_is_zero_and_a_new_output_is_kept(machine: &Machine) {
    let Stir { mut link, work, input, output } = machine.free_stir();
    let writable = [Usage::TEXTURE_BINDING | Usage::COPY_DST, Usage::STORAGE_BINDING, Usage::COPY_DST];
    for attachment in [Usage::empty(), Usage::RENDER_ATTACHMENT] {
        for (reading, writing) in readable().into_iter().zip(writable) {
            litter(machine);
            let [source, target] =
                [reading, writing | Usage::COPY_SRC].map(|usage| machine.texture(usage | attachment));
            let wrapped = [&source, &target].map(|texture| machine.gpu.wrap_texture(texture).unwrap());
            link.submit(&work, &[input.bind(&wrapped[0]), output.bind(&wrapped[1])]).unwrap();
            assert_eq!(
                machine.read(target.as_image_copy()),
                stirred(&[0; TEXELS], WIDTH),
                "{reading:?} {attachment:?}"
            );
        }
    }
}

pub fn a_discarded_input_is_zero_and_a_discarded_output_is_kept(machine: &Machine) {
    for (route, Stir { mut link, work, input, output }) in machine.stirs() {
        let in_place = route == planelink::Route::IMAGE_INLINE;
        for usage in readable().into_iter().filter(|usage| !in_place || *usage != Usage::COPY_SRC) {
            let writing = if in_place { Usage::STORAGE_BINDING } else { Usage::COPY_DST };
            let [source, target] = [usage, usage | writing | Usage::COPY_SRC]
                .map(|usage| machine.texture(usage | Usage::RENDER_ATTACHMENT));
            let wrapped = [&source, &target].map(|texture| machine.gpu.wrap_texture(texture).unwrap());
            for (store, seen) in [(wgpu::StoreOp::Store, 5), (wgpu::StoreOp::Discard, 0), (wgpu::StoreOp::Store, 5)] {
                machine.gpu.queue().submit([machine.commands(|encoder| {
                    fill(encoder, &source, 5, store);
                    fill(encoder, &target, 6, store);
                })]);
                link.submit(&work, &[input.bind(&wrapped[0]), output.bind(&wrapped[1])]).unwrap();
                assert_eq!(
                    machine.read(target.as_image_copy()),
                    stirred(&[seen; TEXELS], WIDTH),
                    "{usage:?} {store:?}"
                );
            }
        }
    }
}

pub fn what_the_work_leaves_alone_is_zero(machine: &Machine) {
    let rect = Rect::new(0, 0, WIDTH, HEIGHT / 2);
    let mut expected = stirred(&pattern(2), WIDTH);
    expected[TEXELS / 2..].fill(0);
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        litter(machine);
        let [source, target] = [(); 2].map(|()| machine.texture(EVERY_USE));
        let wrapped = [&source, &target].map(|texture| machine.gpu.wrap_texture(texture).unwrap());
        machine.write(source.as_image_copy(), &pattern(2));
        link.submit(&work, &[input.bind(&wrapped[0]).rect(rect), output.bind(&wrapped[1]).rect(rect)]).unwrap();
        assert_eq!(machine.read(target.as_image_copy()), expected);
    }
}
