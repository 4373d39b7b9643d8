//! The kernel header and the built-in kernels, against the library's codecs and plain reference code.

mod machine;

use std::sync::LazyLock;

use machine::{Image, Machine, Storage};
use planelink::Format;

static HOST: LazyLock<Machine> = LazyLock::new(Machine::host);
static GPU: LazyLock<Machine> = LazyLock::new(Machine::gpu);

macro_rules! on_each_machine {
    ($($check:ident),*) => {
        mod host {
            $(#[test] fn $check() { super::$check(&super::HOST) })*
        }
        mod gpu {
            $(#[test] #[ignore = "needs an NVIDIA GPU"] fn $check() { super::$check(&super::GPU) })*
        }
    };
}

on_each_machine!(loads_decode, stores_encode, samples_are_bilinear, copy_keeps_every_bit, upscale_is_catmull_rom);

const SMALL: [usize; 2] = [37, 11];

/// Every format in every kind of memory.
fn cases(machine: &Machine, written: bool) -> impl Iterator<Item = (Format, Storage)> {
    let storages = move |&format| machine.storages(format, written).into_iter().map(move |storage| (format, storage));
    Format::ALL.iter().flat_map(storages)
}

/// The format as a shader sees it and as stored: the flag for the kernel, and the codec that it matches.
fn views(format: Format) -> [(bool, Format); 2] {
    [(false, format), (true, format.without_srgb())]
}

/// The sRGB curve is approximate on a GPU. All else is exact.
fn slack(codec: Format) -> f32 {
    if codec == codec.without_srgb() { 0.0 } else { 2e-6 }
}

/// A texture unit converts with its own rounding, to well within a 16-bit step.
fn fetch_slack(storage: Storage) -> f32 {
    if storage == Storage::Texture { 7e-6 } else { 0.0 }
}

#[track_caller]
fn assert_near(found: [f32; 4], expected: [f32; 4], slack: f32, case: impl std::fmt::Debug) {
    let near = |(a, b): (f32, f32)| a == b || (a - b).abs() <= slack || a.is_nan() && b.is_nan();
    assert!(found.into_iter().zip(expected).all(near), "{case:?}: {found:?}, not {expected:?}");
}

fn loads_decode(machine: &Machine) {
    for (format, storage) in cases(machine, false) {
        for (stored, codec) in views(format) {
            let every_code = storage == Storage::Linear && !stored;
            let mut image = Image::noise(format, storage, if every_code { [256, 256] } else { SMALL }, 0);
            let mut values = vec![[-7.0; 4]; image.size[0] * image.size[1]];
            machine.access("load", &mut image, &mut values, stored);
            let slack = slack(codec) + fetch_slack(storage);
            for (at, value) in image.places().zip(values) {
                assert_near(value, codec.decode(image.texel(at)), slack, (format, storage, stored, at));
            }
        }
    }
}

/// The edges of every format's range, its ties, and then values of many sizes.
fn awkward_values(count: usize) -> Vec<[f32; 4]> {
    let edges =
        [0.0, 1.0, 0.5, 1.5, 2.5, 0.5 / 255.0, 1e-45, 6e-8, 2.98e-8, 6.1e-5, 64_512.0, 65_024.0, 65_519.0, 65_520.0];
    let edges = edges.into_iter().chain([4.294_967e9, 4.3e9, f32::MAX, f32::INFINITY, f32::NAN]);
    let spread = (0u32..).map(|index| match index.wrapping_mul(2_654_435_761) {
        noise if index % 3 == 0 => f32::from_bits(0x3000_0000 + noise % 0x2000_0000),
        noise => noise as f32 / 1.9e9 - 1.1,
    });
    let mut all = edges.flat_map(|edge| [[edge; 4], [-edge; 4]]).flatten().chain(spread);
    (0..count).map(|_| [(); 4].map(|()| all.next().unwrap())).collect()
}

fn stores_encode(machine: &Machine) {
    for (format, storage) in cases(machine, true) {
        for (stored, codec) in views(format) {
            let mut image = Image::noise(format, storage, [67, 29], 0);
            let mut expected = image.clone();
            let mut values = awkward_values(67 * 29);
            machine.access("store", &mut image, &mut values, stored);
            for (at, value) in image.places().zip(values) {
                codec.encode(value, expected.texel_mut(at));
                let (found, wanted) = (image.texel(at), expected.texel(at));
                // A NaN has many codes, and an approximate curve can tip a near tie.
                let tipped = slack(codec) > 0.0 && {
                    let mut nudged = [vec![0; found.len()], vec![0; found.len()]];
                    codec.encode(value.map(|channel| channel * (1.0 - 1e-5)), &mut nudged[0]);
                    codec.encode(value.map(|channel| channel * (1.0 + 1e-5)), &mut nudged[1]);
                    (0..found.len()).all(|byte| (nudged[0][byte]..=nudged[1][byte]).contains(&found[byte]))
                };
                if tipped || value[0].is_nan() && codec.decode(found)[0].is_nan() && codec.decode(wanted)[0].is_nan() {
                    expected.texel_mut(at).copy_from_slice(found);
                }
                assert_eq!(found, expected.texel(at), "{format:?} {storage:?} stored={stored}: {value:?}");
            }
            assert!(image.bytes == expected.bytes, "{format:?} {storage:?}: a store left the used rectangle");
        }
    }
}

/// Noise whose values lie between 0 and 1, whatever the format.
fn picture(format: Format, storage: Storage, size: [usize; 2]) -> Image {
    let (source, mut image) =
        (Image::noise(Format::Rgba16Unorm, storage, size, 9), Image::noise(format, storage, size, 0));
    let scale = if format == Format::R32Uint { 1000.0 } else { 1.0 };
    for at in source.places() {
        format.encode(Format::Rgba16Unorm.decode(source.texel(at)).map(|value| value * scale), image.texel_mut(at));
    }
    image
}

/// The weighted sum of texels around `centre`, in texels, with the edges clamped.
fn convolve(image: &Image, codec: Format, centre: [f64; 2], weight: fn(f64) -> f64) -> [f32; 4] {
    let taps = |axis: usize| {
        let (centre, last) = (centre[axis] - 0.5, image.size[axis] as f64 - 1.0);
        [-1.0, 0.0, 1.0, 2.0]
            .map(|step| centre.floor() + step)
            .map(|at| (at.clamp(0.0, last) as usize, weight((at - centre).abs())))
    };
    let mut sum = [0.0; 4];
    for ((x, across), (y, down)) in taps(0).into_iter().flat_map(|column| taps(1).map(|row| (column, row))) {
        for (sum, value) in sum.iter_mut().zip(codec.decode(image.texel([x, y]))) {
            *sum += f64::from(value) * across * down;
        }
    }
    sum.map(|sum| sum as f32)
}

fn samples_are_bilinear(machine: &Machine) {
    for (format, storage) in cases(machine, false) {
        let mut image = picture(format, storage, SMALL);
        let coordinates = |[x, y]: [usize; 2]| [x as f32 / 29.0 - 0.1, y as f32 / 7.3 - 0.2, 0.0, 0.0];
        let mut values: Vec<_> = image.places().map(coordinates).collect();
        machine.access("sample", &mut image, &mut values, false);
        for (at, value) in image.places().zip(values) {
            let centre = [0, 1].map(|axis| f64::from(coordinates(at)[axis]) * SMALL[axis] as f64);
            let expected = convolve(&image, format, centre, |distance| (1.0 - distance).max(0.0));
            assert_near(
                value,
                expected,
                if format == Format::R32Uint { 1e-2 } else { 1e-5 + fetch_slack(storage) },
                (format, storage, at),
            );
        }
    }
}

fn copy_keeps_every_bit(machine: &Machine) {
    for (format, from) in cases(machine, false) {
        // A texture gives values, so only one code for each survives.
        let input =
            if from == Storage::Texture { picture(format, from, SMALL) } else { Image::noise(format, from, SMALL, 0) };
        for to in machine.storages(format, true) {
            let mut output = Image::noise(format, to, SMALL, 1000);
            machine.filter("copy", &input, &mut output);
            assert!(output.bytes == input.bytes, "{format:?} from {from:?} to {to:?}");
        }
    }
}

fn catmull_rom(distance: f64) -> f64 {
    match distance {
        ..1.0 => 1.5 * distance.powi(3) - 2.5 * distance.powi(2) + 1.0,
        _ => -0.5 * distance.powi(3) + 2.5 * distance.powi(2) - 4.0 * distance + 2.0,
    }
}

/// A texel, its weight, and whether it is among the nearest.
type Tap = ([f64; 4], f64, bool);

/// `upscale` from its definition. `None` where so little shows that rounding decides the colour.
fn resized(image: &Image, codec: Format, at: [usize; 2], to: [usize; 2]) -> Option<[f32; 4]> {
    let taps = |axis: usize| {
        let ratio = image.size[axis] as f64 / to[axis] as f64;
        let (centre, width) = ((at[axis] as f64 + 0.5) * ratio - 0.5, ratio.max(1.0));
        let places = (centre - 2.0 * width).floor() as i64 + 1..=(centre + 2.0 * width).floor() as i64;
        places.map(move |place| (place.clamp(0, image.size[axis] as i64 - 1) as usize, (place as f64 - centre) / width))
    };
    let all = taps(0).flat_map(|(x, dx)| {
        taps(1).map(move |(y, dy)| {
            (
                codec.decode(image.texel([x, y])).map(f64::from),
                catmull_rom(dx.abs()) * catmull_rom(dy.abs()),
                [dx, dy].iter().all(|by| (-0.9999..1.0001).contains(by)),
            )
        })
    });
    let all = Vec::from_iter(all);
    let mean = |value: &dyn Fn([f64; 4]) -> f64| {
        all.iter().map(|tap| value(tap.0) * tap.1).sum::<f64>() / all.iter().map(|tap| tap.1).sum::<f64>()
    };
    let (is_float, alpha) = (format!("{codec:?}").contains("Float"), mean(&|texel| texel[3]));
    let is_weighted = !is_float && all.iter().any(|tap| tap.0[3] != all[0].0[3]);
    let channel = |index: usize| {
        let within = |value: f64, counts: &dyn Fn(&Tap) -> bool| {
            let range = || all.iter().filter(|tap| counts(tap)).map(|tap| tap.0[index]);
            value.max(range().fold(f64::MAX, f64::min)).min(range().fold(f64::MIN, f64::max))
        };
        match index {
            _ if is_float => within(mean(&|texel| texel[index]), &|tap| tap.2),
            0..3 if is_weighted => within(mean(&|texel| texel[index] * texel[3]) / alpha, &|tap| tap.0[3] > 0.0),
            _ => mean(&|texel| texel[index]),
        }
    };
    (!is_weighted || alpha > 0.25).then(|| std::array::from_fn(|index| channel(index) as f32))
}

fn upscale_is_catmull_rom(machine: &Machine) {
    let every_format = cases(machine, false).map(|(format, storage)| (format, storage, [7, 5], [18, 9]));
    // The long row shows a centre computed in floats, and the longer one a centre computed in 32 bits.
    let sizes =
        [([1, 1], [5, 3]), ([9, 8], [9, 8]), ([40, 9], [7, 2]), ([8191, 1], [16_383, 1]), ([49_999, 1], [50_001, 1])];
    let every_ratio = sizes.map(|(from, to)| (Format::Rg16Unorm, Storage::Linear, from, to));
    for (format, storage, from, to) in every_format.chain(every_ratio) {
        let input = picture(format, storage, from);
        let mut output = Image::noise(Format::Rgba32Float, Storage::Linear, to, 0);
        machine.filter("upscale", &input, &mut output);
        for at in output.places().step_by(to[0] / 500 + 1) {
            let Some(expected) = resized(&input, format.without_srgb(), at, to) else { continue };
            let slack = if format == Format::R32Uint { 2e-3 } else { 1e-5 + 16.0 * fetch_slack(storage) };
            assert_near(Format::Rgba32Float.decode(output.texel(at)), expected, slack, (format, storage, to, at));
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn on_hip_the_header_gets_linear_memory_even_for_a_shared_texture() {
    use planelink::vulkan::Headless;
    use planelink::{Launch, Module, Options, PlaneDesc};
    use planelink_test_driver::{Flavour, StandIn};

    let hip = StandIn::new(Flavour::Hip7);
    // SAFETY: the stand-in is ours.
    let (builder, options) = unsafe { (Headless::builder().layer(hip.layer()), Options::new().driver(hip.path())) };
    let gpu = builder.open().unwrap();
    let mut link = gpu.device().link(options).unwrap();
    let plane = link.plane(PlaneDesc::in_out("colour", Format::Rgba8Unorm, 8, 8)).unwrap();
    let module = Module::new(planelink_test_kernels::BUILT_IN.amd).unwrap();
    // SAFETY: `copy` stays within its planes.
    let work =
        unsafe { link.kernels([Launch::new(&module, "copy").over(plane).argument(plane).argument(plane)]) }.unwrap();
    let texture = gpu.shared_texture(Format::Rgba8Unorm, 8, 8).unwrap();
    let frame = link.submit(&work, &[plane.bind(&texture)]).unwrap();
    assert_eq!(link.wait(frame).unwrap().route.to_string(), "buffer+worker");
}
