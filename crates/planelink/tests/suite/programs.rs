//! Programs of launches, fills and copies, and the values that go with a frame.

use std::sync::{Arc, Mutex};

use planelink::{Argument, ErrorKind, Format, Launch, PlaneDesc, Scratch, Step, Synchronization, Values, View};

use crate::{
    data::{any_texels, assert_same, converted, noise},
    machine::{Kind, Machine},
};

const WORDS: Format = Format::R32Uint;
const SIZE: [u32; 2] = [71, 30];
const COUNT: u32 = SIZE[0] * SIZE[1];
const BYTES: u64 = 4 * COUNT as u64;

pub fn fills_and_copies_touch_only_their_ranges(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let input = link.plane(PlaneDesc::input("in", WORDS, SIZE[0], SIZE[1])).unwrap();
        let output = link.plane(PlaneDesc::output("out", WORDS, SIZE[0], SIZE[1])).unwrap();
        link.set_value("pair", [7u32, 8]).unwrap();
        let arena = Scratch::zeroed(32 + BYTES);
        let steps = [
            Step::copy(input, arena.range(32..)),
            Step::fill(arena.range(35..46), 0x0403_0201),
            Step::fill(arena.range(4096..8192), 0xaabb_ccdd),
            Step::copy(arena.range(1001..1300), arena.range(103..402)),
            Step::copy(arena.range(2048..3072), arena.range(5120..6144)),
            Step::store("pair", arena.range(500..508)),
            Step::copy(arena.range(32..), output),
        ];
        // SAFETY: it launches no kernel of ours.
        let work = unsafe { link.program(steps) }.unwrap();

        let contents = any_texels(WORDS, SIZE, 1);
        let mut wanted = [&[0; 32], &contents[..]].concat();
        wanted[35..46].copy_from_slice(&[1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3]);
        wanted[4096..8192].copy_from_slice(&[0xdd, 0xcc, 0xbb, 0xaa].repeat(1024));
        wanted.copy_within(1001..1300, 103);
        wanted.copy_within(2048..3072, 5120);
        wanted[500..508].copy_from_slice(&[7, 0, 0, 0, 8, 0, 0, 0]);
        let [source, target] = [&contents; 2].map(|bytes| machine.texture(route, WORDS, SIZE, bytes));
        link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
        assert_same(WORDS, &machine.read(&target), &wanted[32..], route);
    }
}

pub fn planes_are_cleared_and_copied_across_formats(machine: &Machine) {
    let other = if crate::machine::IS_OPENGL { Format::Rgba16Unorm } else { Format::Bgra8Unorm };
    let formats = [Format::Rgba8Unorm, other, Format::Rg16Float];
    for (route, mut link) in machine.links_by_memory() {
        let input = link.plane(PlaneDesc::input("in", formats[0], SIZE[0], SIZE[1])).unwrap();
        let copy = link.plane(PlaneDesc::output("copy", formats[1], SIZE[0], SIZE[1])).unwrap();
        let cleared = link.plane(PlaneDesc::output("cleared", formats[2], SIZE[0], SIZE[1])).unwrap();
        // SAFETY: it launches no kernel of ours.
        let work = unsafe { link.program([Step::copy(input, copy), Step::clear(cleared, [1.0, -2.0, 0.0, 0.0])]) };
        let contents = noise(BYTES as usize, 2);
        let textures = formats.map(|format| machine.texture(route, format, SIZE, &contents));
        let bindings = [input.bind(&textures[0]), copy.bind(&textures[1]), cleared.bind(&textures[2])];
        link.submit(&work.unwrap(), &bindings).unwrap();
        assert_eq!(machine.read(&textures[1]), converted(&contents, formats[0], formats[1]), "{route}");
        assert_eq!(machine.read(&textures[2]), [0, 0x3c, 0, 0xc0].repeat(COUNT as usize), "{route}");
    }
}

pub fn bad_steps_are_refused(machine: &Machine) {
    let mut link = machine.link(None);
    let input = link.plane(PlaneDesc::input("in", WORDS, SIZE[0], SIZE[1])).unwrap();
    link.set_value("pair", [7u32, 8]).unwrap();
    let arena = Scratch::zeroed(1024);
    for step in [
        Step::fill(arena.range(1000..1025), 0),
        Step::copy(arena.range(0..100), arena.range(50..150)),
        Step::copy(arena.range(0..100), arena.range(200..299)),
        Step::clear(input, [0.0; 4]),
        Step::store("pair", arena.range(0..4)),
        Step::store("absent", arena.range(0..8)),
    ] {
        // SAFETY: it launches no kernel of ours.
        assert_eq!(unsafe { link.program([step.clone()]) }.unwrap_err().kind(), ErrorKind::Invalid, "{step:?}");
    }

    // A plane's used size is known only with a frame.
    // SAFETY: as above.
    let work = unsafe { link.program([Step::copy(input, &arena)]) }.unwrap();
    let texture = machine.texture(machine.routes[0], WORDS, SIZE, &any_texels(WORDS, SIZE, 1));
    assert_eq!(link.submit(&work, &[input.bind(&texture)]).unwrap_err().kind(), ErrorKind::Invalid);
}

/// It is long enough to be a graph on CUDA, where the frames in flight then share one that each has changed.
pub fn a_long_chain_runs_in_order_with_each_frames_values(machine: &Machine) {
    const STEPS: u32 = 12;
    for (route, mut link) in machine.links() {
        let input = link.plane(PlaneDesc::input("in", WORDS, SIZE[0], SIZE[1])).unwrap();
        let output = link.plane(PlaneDesc::output("out", WORDS, SIZE[0], SIZE[1])).unwrap();
        link.set_value("salt", 0u32).unwrap();
        let (module, arena) = (machine.module(), Scratch::zeroed(1 << 15));
        let half = |step: u32| arena.range(u64::from(step % 2) << 14..(u64::from(step % 2) << 14) + BYTES);
        let chain = (0..STEPS).map(|step| {
            let launch = Launch::new(&module, "shuffle").grid([COUNT.div_ceil(64), 1, 1]).block([64, 1, 1]);
            let launch = launch.argument(half(step)).argument(half(step + 1)).value(COUNT);
            Step::from(if step % 3 == 0 { launch.argument(Argument::frame_value("salt")) } else { launch.value(step) })
        });
        let steps = [Step::copy(input, half(0))].into_iter().chain(chain).chain([Step::copy(half(STEPS), output)]);
        // SAFETY: each half has `COUNT` words.
        let work = unsafe { link.program(steps) }.unwrap();

        let contents = any_texels(WORDS, SIZE, 4);
        let [source, targets @ ..] = [(); 6].map(|()| machine.texture(route, WORDS, SIZE, &contents));
        for (salt, target) in (100u32..).zip(&targets) {
            link.set_value("salt", salt).unwrap();
            link.submit(&work, &[input.bind(&source), output.bind(target)]).unwrap();
        }
        for (salt, target) in (100..).zip(&targets) {
            let first: Vec<u32> = contents.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
            let wanted = (0..STEPS).fold(first, |from, step| {
                let next = |at: u32| from[((at * 7919 + 13) % COUNT) as usize].wrapping_mul(3);
                (0..COUNT).map(|at| next(at).wrapping_add(if step % 3 == 0 { salt } else { step })).collect()
            });
            assert_same(WORDS, &machine.read(target), bytemuck::cast_slice(&wanted), (route, salt));
        }
    }
}

pub fn a_kernel_finds_a_frames_values_by_name(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let output = link.plane(PlaneDesc::output("out", Format::R32Float, 6, 1)).unwrap();
        link.set_value("count", 0u32).unwrap();
        let launch = Launch::new(&machine.module(), "show_values").over(output).argument(output);
        // SAFETY: the kernel header keeps every access within the plane.
        let work =
            unsafe { link.kernels([launch.argument(Argument::frame_value("count")).argument(Argument::frame())]) }
                .unwrap();
        let targets = [(); 5].map(|()| machine.texture(route, Format::R32Float, [6, 1], &[0; 24]));
        for (number, target) in (0u8..).zip(&targets) {
            link.set_value("time", f64::from(number) / 4.0).unwrap();
            link.set_value("count", u32::from(number) + 10).unwrap();
            link.set_value("camera", [[1, 2, 3], [4, -i32::from(number), 6]]).unwrap();
            link.submit(&work, &[output.bind(target)]).unwrap();
        }
        for (number, target) in (0u8..).map(f32::from).zip(&targets) {
            let seen: Vec<_> =
                machine.read(target).as_chunks().0.iter().map(|word| f32::from_le_bytes(*word)).collect();
            assert_eq!(seen, [number, number / 4.0, number + 10.0, -number, -1.0, 7.0], "{route}");
        }
    }
}

pub fn a_callback_that_lags_gets_its_own_frames_values(machine: &Machine) {
    let streams = !matches!(machine.kind, Kind::Cpu | Kind::CpuKernels);
    let routes = machine.routes.iter().filter(|route| route.sync() == Synchronization::Worker);
    for (&route, on_stream) in
        routes.map(|route| (route, true)).filter(|_| streams).chain([(&planelink::Route::HOST_WORKER, false)])
    {
        let mut link = machine.link(route);
        let output = link.plane(PlaneDesc::output("out", WORDS, 1, 1)).unwrap();
        let seen = Arc::new(Mutex::new(Vec::new()));
        let notes = seen.clone();
        let note = move |values: &Values| {
            let mut notes = notes.lock().unwrap();
            notes.push(values.get::<[f32; 2]>("jitter")?);
            Ok(())
        };
        let work = match on_stream {
            true => link.stream_callback(&[(output, View::Any)], move |frame| note(frame.values())),
            false => link.host_callback(&[output], move |frame| note(frame.values())),
        };
        let (work, target) = (work.unwrap(), machine.texture(route, WORDS, [1, 1], &[0; 4]));
        let wanted = [[0.5f32, 1.0], [1.5, 2.0], [2.5, 3.0]];
        // No callback goes on until every frame has been made.
        let held = seen.lock().unwrap();
        for jitter in wanted {
            link.set_value("jitter", jitter).unwrap();
            link.submit(&work, &[output.bind(&target)]).unwrap();
        }
        link.set_value("jitter", [9f32; 2]).unwrap();
        drop(held);
        link.drain().unwrap();
        assert_eq!(*seen.lock().unwrap(), wanted, "{route}");
    }
}
