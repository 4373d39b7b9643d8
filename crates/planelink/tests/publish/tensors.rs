//! Frames as a network takes them, and consumers that only read.

use std::thread;

use planelink::{
    Access, ErrorKind, Format, Options, PlaneDesc, Result,
    publish::{Consumer, ConsumerOptions, Frame, Mode},
};

use crate::rig::{Copier, PATIENCE, Rig, assert_error};

type Declared<'a> = (&'a str, Access, Format, [u32; 2], &'a [u8]);

/// Serves one frame. Returns how it ended, and what each texture holds then.
fn serve(
    rig: &Rig,
    declared: &[Declared<'_>],
    options: ConsumerOptions,
    work: impl FnOnce(&Copier, &mut Frame),
) -> (Result<()>, Vec<Vec<u8>>) {
    let mut link = rig.link(Options::new().timeout(PATIENCE));
    let create = |&(name, access, format, [width, height], contents): &Declared<'_>| {
        let texture = rig.gpu.texture(format, width, height).unwrap();
        rig.gpu.write(&texture, contents).unwrap();
        // The frame uses less than the plane has.
        (link.plane(PlaneDesc::new(name, access, format, width + 5, height + 1)).unwrap(), texture)
    };
    let (planes, textures): (Vec<_>, Vec<_>) = declared.iter().map(create).unzip();
    let published = link.publish(&rig.name, &planes, Mode::EveryFrame).unwrap();
    let mut consumer = Consumer::connect(&rig.name, options).unwrap();
    let copier = Copier::new(&consumer);
    link.set_frame_name("kätzchen.png");
    let (mut frame, id) = thread::scope(|scope| {
        let taking = scope.spawn(|| consumer.next_frame().unwrap().unwrap());
        link.wait_for_consumer(&published, PATIENCE).unwrap();
        let bindings = Vec::from_iter(planes.iter().zip(&textures).map(|(plane, texture)| plane.bind(texture)));
        let id = link.submit(&published, &bindings).unwrap();
        (taking.join().unwrap(), id)
    });
    assert_eq!(frame.name(), "kätzchen.png");
    work(&copier, &mut frame);
    frame.release().unwrap();
    let ending = link.wait(id).map(drop);
    (ending, textures.iter().map(|texture| rig.gpu.read(texture).unwrap().wait().unwrap()).collect())
}

pub fn a_tensor_is_dense_and_keeps_the_stored_values(rig: &Rig) {
    for (format, order) in [
        (Format::Rgba8Unorm, &[0, 1, 2][..]),
        (Format::Bgra8Srgb, &[2, 1, 0]),
        (Format::Rg8Unorm, &[0, 1]),
        (Format::R8Unorm, &[0]),
    ] {
        for (element, size) in [(Format::R16Float, [13, 7]), (Format::R16Float, [6, 3]), (Format::R32Float, [13, 7])] {
            let (area, channels) = ((size[0] * size[1]) as usize, format.channels() as usize);
            let stored = Vec::from_iter((0..area * channels).map(|at| (at * 7) as u8));
            let declared = ("plane", Access::ReadWrite, format, size, &stored[..]);
            let (ending, after) = serve(rig, &[declared], rig.options().nchw(element), |copier, frame| {
                let plane = frame.plane("plane").unwrap();
                let (bytes, step) = (copier.read(frame, &plane), element.texel_bytes() as usize);
                assert_eq!(plane.channel_stride(), (area * step) as u64);
                for (at, number) in bytes.chunks(step).take(area * order.len()).enumerate() {
                    let wanted = f32::from(stored[at % area * channels + order[at / area]]) / 255.0;
                    assert!((element.decode(number)[0] - wanted).abs() < 5e-4, "{format:?} {element:?} {size:?} {at}");
                }
            });
            ending.unwrap();
            assert_eq!(after[0], stored, "{format:?} {element:?} {size:?}");
        }
    }
    let _renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let both = rig.options().nchw(Format::R16Float).convert("input", Format::R32Float);
    assert_error(Consumer::connect(&rig.name, both), ErrorKind::Invalid, "give it alone");
}

pub fn an_output_takes_the_inputs_alpha(rig: &Rig) {
    let rgba = (Format::Rgba8Unorm, &[9, 9, 9, 0, 9, 9, 9, 200][..]);
    for element in [Format::R16Float, Format::R32Float] {
        for ((format, stored), alphas) in
            [(rgba, &[0, 200][..]), (rgba, &[0, 50, 150, 200]), ((Format::R8Unorm, &[9, 9]), &[255; 3])]
        {
            let old = vec![77; 4 * alphas.len()];
            let input = ("input", Access::Read, format, [2, 1], stored);
            let output = ("output", Access::Write, Format::Rgba8Unorm, [alphas.len() as u32, 1], &old[..]);
            let clear = |copier: &Copier, frame: &mut Frame| copier.fill(frame, "output", 0);
            let (ending, after) = serve(rig, &[input, output], rig.options().nchw(element), clear);
            ending.unwrap();
            assert_eq!(after[1], Vec::from_iter(alphas.iter().flat_map(|alpha| [0, 0, 0, *alpha])));
        }
    }
}

pub fn a_consumer_that_only_reads_changes_nothing(rig: &Rig) {
    let both = ("both", Access::ReadWrite, Format::R8Unorm, [2, 1], &[1, 2][..]);
    let output = ("output", Access::Write, Format::R8Unorm, [2, 1], &[3, 4][..]);
    let scribble = |copier: &Copier, frame: &mut Frame| {
        let plane = frame.plane("both").unwrap();
        assert_eq!((plane.info().access, &copier.read(frame, &plane)[..2]), (Access::Read, &[1, 2][..]));
        copier.fill(frame, "both", 99);
    };
    let (ending, after) = serve(rig, &[both], rig.options().read_only(true), scribble);
    assert_eq!((ending.is_ok(), after), (true, vec![vec![1, 2]]));
    let (ending, after) = serve(rig, &[both, output], rig.options().read_only(true), scribble);
    assert_error(ending, ErrorKind::Cancelled, "only reads");
    assert_eq!(after, [[1, 2], [3, 4]]);
}
