//! Both kinds of work, and every kind of argument.

use planelink::{
    Dispatch, Filter, Format, Launch, Link, Memory, Plane, PlaneDesc, Route, Scratch, Shader, Synchronization,
    Variable, View, Work, driver,
};

use crate::{
    data::{any_texels, assert_close, assert_same, converted, noise, stirred},
    machine::{Job, Kind, Machine, host_work},
};

const WORDS: Format = Format::R32Uint;
const SIZE: [u32; 2] = [71, 30];

fn planes(link: &mut Link, format: Format) -> (Plane, Plane) {
    let input = link.plane(PlaneDesc::input("in", format, SIZE[0], SIZE[1])).unwrap();
    (input, link.plane(PlaneDesc::output("out", format, SIZE[0], SIZE[1])).unwrap())
}

/// Runs one frame, and returns the output.
fn run(
    machine: &Machine,
    (route, link): (Route, &mut Link),
    work: &Work,
    (input, output): (Plane, Plane),
    format: Format,
    contents: &[u8],
) -> Vec<u8> {
    let [source, target] =
        [contents, &noise(contents.len(), 50)].map(|bytes| machine.texture(route, format, SIZE, bytes));
    let frame = link.submit(work, &[input.bind(&source), output.bind(&target)]).unwrap();
    assert_eq!(link.wait(frame).unwrap().route, route);
    machine.read(&target)
}

fn assert_stirs(machine: &Machine, (route, link): (Route, &mut Link), work: &Work, planes: (Plane, Plane)) {
    let contents = any_texels(WORDS, SIZE, 1);
    assert_same(
        WORDS,
        &run(machine, (route, link), work, planes, WORDS, &contents),
        &stirred(&contents, SIZE[0]),
        route,
    );
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

/// The work writes only a corner. The memory of the planes before it is free, and a driver is likely to give it again.
pub fn unwritten_texels_show_no_other_memory(machine: &Machine) {
    for (route, mut link) in machine.links_by_memory().filter(|(route, _)| route.memory() != Memory::Image) {
        let earlier = planes(&mut link, WORDS);
        let work = machine.work(&mut link, Job::Stir, earlier.0, earlier.1);
        assert_stirs(machine, (route, &mut link), &work, earlier);
        drop(work);
        [earlier.0, earlier.1].into_iter().for_each(|plane| link.remove(plane).unwrap());
        link.drain().unwrap();

        let (input, output) = planes(&mut link, WORDS);
        let work = match machine.kind {
            Kind::Cpu => link.host_callback(&[output], move |frame| Ok(frame.output(output).map(drop)?)),
            Kind::Shaders => {
                let shader = Shader::glsl_with("stir", planelink_test_kernels::SUITE_SHADERS, &[], &[("stir", "1")]);
                // SAFETY: the header keeps every access within the planes.
                unsafe { link.program([Dispatch::new(&shader.unwrap()).input(input).output(output).into()]) }
            }
            // SAFETY: as above.
            _ => unsafe { link.kernels([machine.launch("stir").argument(input).argument(output)]) },
        };
        let got = run(machine, (route, &mut link), &work.unwrap(), (input, output), WORDS, &any_texels(WORDS, SIZE, 2));
        assert!(got[8 * 4 * SIZE[0] as usize..].iter().all(|byte| *byte == 0), "{route}");
    }
}

pub fn sampling_is_bilinear(machine: &Machine) {
    let format = Format::R32Float;
    for (route, mut link) in machine.links_by_memory() {
        let input = link.plane(PlaneDesc::input("in", format, 2, 2)).unwrap();
        let output = link.plane(PlaneDesc::output("out", format, 4, 4)).unwrap();
        let work = machine.work(&mut link, Job::Resample, input, output);
        let source = machine.texture(route, format, [2, 2], &floats([0.0, 4.0, 40.0, 44.0]));
        let target = machine.texture(route, format, [4, 4], &[0; 64]);
        link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
        let ramp = [0.0, 1.0, 3.0, 4.0];
        assert_close(
            format,
            &machine.read(&target),
            &floats(ramp.iter().flat_map(|y| ramp.map(|x| x + 10.0 * y))),
            1e-6,
            route,
        );
    }
}

pub fn a_host_callback_runs_on_any_back_end(machine: &Machine) {
    let mut link = machine.link(None);
    let (input, output) = planes(&mut link, WORDS);
    let work = host_work(&mut link, Job::Stir, input, output);
    assert_stirs(machine, (Route::HOST_WORKER, &mut link), &work, (input, output));

    let greedy = link.host_callback(&[input, output], move |frame| {
        assert!(frame.output(input).is_err() && frame.input(output).is_err());
        let _first = frame.output(output)?;
        Ok(frame.output(output).map(drop)?)
    });
    let [source, target] =
        [1, 2].map(|seed| machine.texture(Route::HOST_WORKER, WORDS, SIZE, &any_texels(WORDS, SIZE, seed)));
    let frame = link.submit(&greedy.unwrap(), &[input.bind(&source), output.bind(&target)]).unwrap();
    assert!(link.wait(frame).unwrap_err().to_string().contains("taken before"));
    assert!(machine.read(&target).iter().all(|byte| *byte == 0), "a failed frame shows no earlier one");
}

pub fn a_chain_keeps_scratch_and_takes_variables(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let (input, output) = planes(&mut link, WORDS);
        let (weights, salt) = (noise(4 * SIZE[0] as usize, 9), Variable::new(0u32));
        let history = Scratch::zeroed((4 * SIZE[0] * SIZE[1]).into());
        let gather = machine.launch("accumulate").over(input).argument(input).argument(&history);
        let launches = [
            gather.argument(&Scratch::with_contents(&weights)).argument(&salt),
            machine.launch("emit_reversed").over(output).block([16, 4, 1]).argument(&history).argument(output),
        ];
        // SAFETY: the history has a word for each texel, and the weights one for each column.
        let work = unsafe { link.kernels(launches) }.unwrap();

        let mut sums = vec![0u32; (SIZE[0] * SIZE[1]) as usize];
        for frame in 0..3 {
            let contents = any_texels(WORDS, SIZE, frame);
            salt.set(frame + 5);
            for ((sum, texel), weight) in sums.iter_mut().zip(words(&contents)).zip(words(&weights).into_iter().cycle())
            {
                *sum = sum.wrapping_add(texel.wrapping_mul(weight)).wrapping_add(frame + 5);
            }
            let wanted: Vec<u8> = sums.iter().rev().flat_map(|sum| sum.to_le_bytes()).collect();
            assert_same(
                WORDS,
                &run(machine, (route, &mut link), &work, (input, output), WORDS, &contents),
                &wanted,
                (route, frame),
            );
        }
    }
}

pub fn a_stream_callback_gets_its_planes(machine: &Machine) {
    for (route, mut link) in machine.links().filter(|(route, _)| route.sync() != Synchronization::Inline) {
        let (input, output) = planes(&mut link, WORDS);
        let module =
            driver::Module::load(&link.context().unwrap(), &driver::Code::new(machine.code()).unwrap()).unwrap();
        let stir = module.function("stir").unwrap();
        let view = if route.memory() == Memory::Image { View::Array } else { View::Pointer };
        let work = link.stream_callback(&[(input, view), (output, view)], move |frame| {
            let (input, output) = (frame.plane(input)?, frame.plane(output)?);
            assert_eq!([output.width(), output.height()], SIZE);
            let forms =
                [input.address() != 0, input.pitch() >= 4 * SIZE[0], input.array().is_null(), input.surface() == 0];
            assert_eq!(forms, [view == View::Pointer; 4]);
            let arguments = [input.descriptor(), output.descriptor()].concat();
            // SAFETY: the kernel header keeps every access within the planes.
            Ok(unsafe { frame.stream().launch(&stir, [3, 4, 1], [32, 8, 1], 0, &arguments, &[0, 56]) }?)
        });
        assert_stirs(machine, (route, &mut link), &work.unwrap(), (input, output));
    }
}

pub fn a_closed_kernel_takes_pointers(machine: &Machine) {
    for (route, mut link) in machine.links().filter(|(route, _)| route.memory() != Memory::Image) {
        let (input, output) = planes(&mut link, WORDS);
        let arguments =
            [input.pointer(), input.pitch(), output.pointer(), output.pitch(), output.width(), output.height()];
        let launch = arguments.into_iter().fold(machine.launch("stir_pointers").over(output), Launch::argument);
        // SAFETY: the planes have one size, and the kernel stays within it.
        let work = unsafe { link.kernels([launch]) }.unwrap();
        assert_stirs(machine, (route, &mut link), &work, (input, output));
    }
}

pub fn a_closed_kernel_takes_textures_and_surfaces(machine: &Machine) {
    let format = Format::R32Float;
    let contents = converted(&noise((SIZE[0] * SIZE[1]) as usize, 3), Format::R8Unorm, format);
    let values: Vec<f32> = words(&contents).into_iter().map(f32::from_bits).collect();
    for (route, mut link) in machine.links().filter(|(route, _)| route.memory() == Memory::Image) {
        for (filter, share) in [(Filter::Nearest, 0.0), (Filter::Linear, 0.25)] {
            let (input, output) = planes(&mut link, format);
            let arguments = [input.texture(filter), output.surface(), output.width(), output.height()];
            // SAFETY: the texture clamps, and the kernel stays within the output.
            let work = unsafe {
                link.kernels([arguments.into_iter().fold(machine.launch("filter_raw").over(output), Launch::argument)])
            };
            let mixed = |row: &[f32]| {
                (0..row.len()).map(|x| row[x] + (row[(x + 1).min(row.len() - 1)] - row[x]) * share).collect::<Vec<_>>()
            };
            let wanted = floats(values.chunks(SIZE[0] as usize).flat_map(mixed));
            assert_close(
                format,
                &run(machine, (route, &mut link), &work.unwrap(), (input, output), format, &contents),
                &wanted,
                1e-3,
                route,
            );
        }
    }
}

pub fn source_is_compiled_at_run_time(machine: &Machine) {
    for route in [Route::IMAGE_INLINE, Route::BUFFER_SEMAPHORE] {
        let mut link = machine.link(route);
        let (input, output) = planes(&mut link, WORDS);
        let source = "#include \"planelink_kernel.h\"
            PL_KERNEL void stir(pl_plane in, pl_plane out) {
                int x = pl_thread_x(), y = pl_thread_y();
                pl_store_bits(out, x, y, {{pl_load_bits(in, x, y).word[0] * 3u + x + 1000u * y}});
            }";
        let launch = Launch::new(&link.compile("stir.cu", source).unwrap(), "stir");
        // SAFETY: the kernel header keeps every access within the planes.
        let work = unsafe { link.kernels([launch.over(output).argument(input).argument(output)]) }.unwrap();
        assert_stirs(machine, (route, &mut link), &work, (input, output));
        assert!(link.compile("broken.cu", "not a kernel").unwrap_err().to_string().contains("broken.cu"));
    }
}
