//! Frames through a model, on the stand-in and on a GPU.

use std::time::Duration;

use planelink::{
    Compute, ErrorKind, Format, Link, Options, Plane, PlaneDesc, Result, Route, Synchronization, Work, vulkan::Headless,
};
use planelink_model::{Model, RESET};
use planelink_test_driver::{Flavour, StandIn};
use planelink_test_kernels::{
    models::{WEIGHTS, adder, enlarger, shuffler},
    networks,
};

use crate::built;

/// A stream comes first, as it must for a kernel that a GPU has not run yet.
const ROUTES: [Route; 4] = [Route::BUFFER_SEMAPHORE, Route::HOST_WORKER, Route::BUFFER_INLINE, Route::IMAGE_INLINE];

struct Rig {
    gpu: Headless,
    options: Options,
}

fn on_stand_in(flavour: Flavour, case: impl FnOnce(&Rig)) {
    let stand_in = StandIn::new(flavour);
    // SAFETY: the stand-in is ours.
    let (builder, options) =
        unsafe { (Headless::builder().layer(stand_in.layer()), Options::new().driver(stand_in.path())) };
    case(&Rig { gpu: builder.open().unwrap(), options });
    stand_in.report().assert_clean();
}

struct Loaded<'a> {
    gpu: &'a Headless,
    link: Link,
    planes: [Plane; 2],
    work: Work,
}

impl Rig {
    fn load(&self, model: &Model, route: Option<Route>, format: Format, sizes: [[u32; 2]; 2]) -> Result<Loaded<'_>> {
        let mut link = self.gpu.device().link(self.options.clone().route(route).timeout(Duration::from_secs(60)))?;
        let input = link.plane(PlaneDesc::input("in", format, sizes[0][0], sizes[0][1]))?;
        let output = link.plane(PlaneDesc::output("out", format, sizes[1][0], sizes[1][1]))?;
        // SAFETY: the model's kernels are the tests' own.
        let work = unsafe { model.work(&mut link, &[("output", output), ("colour", input)]) }?;
        Ok(Loaded { gpu: &self.gpu, link, planes: [input, output], work })
    }
}

impl Loaded<'_> {
    /// Runs a frame that uses this much of each plane.
    fn run(&mut self, sizes: [[u32; 2]; 2], input: impl Fn(u32, u32) -> [f32; 4]) -> Result<Vec<[f32; 4]>> {
        let format = self.link.plane_format(self.planes[0])?;
        let [source, target] = sizes.map(|[width, height]| self.gpu.texture(format, width, height).unwrap());
        let mut bytes = vec![0; (sizes[0][0] * sizes[0][1] * format.texel_bytes()) as usize];
        for (at, texel) in (0..).zip(bytes.chunks_mut(format.texel_bytes() as usize)) {
            format.encode(input(at % sizes[0][0], at / sizes[0][0]), texel);
        }
        self.gpu.write(&source, &bytes)?;
        let frame = self.link.submit(&self.work, &[self.planes[0].bind(&source), self.planes[1].bind(&target)])?;
        self.link.wait(frame)?;
        Ok(self
            .gpu
            .read(&target)?
            .wait()?
            .chunks(format.texel_bytes() as usize)
            .map(|texel| format.decode(texel))
            .collect())
    }

    fn assert_enlarges(&mut self, [width, height]: [u32; 2], gain: f32, tolerance: f32) {
        let picture = |x: u32, y: u32| [x * 37 + y * 11, x * y, y * 91, 51].map(|code| (code % 256) as f32 / 255.0);
        let output = self.run([[width, height], [2 * width, 2 * height]], picture).unwrap();
        for (at, texel) in (0..).zip(output) {
            let (x, y) = (at % (2 * width) / 2, at / (2 * width) / 2);
            let (here, before) = (picture(x, y), if x > 0 && y > 0 { picture(x - 1, y - 1) } else { [0.0; 4] });
            let wanted = [0, 1, 2].map(|channel| (WEIGHTS[0] * here[channel] + WEIGHTS[1] * before[channel]) * gain);
            let is_right = texel
                .iter()
                .zip(wanted.iter().chain(&[here[3]]))
                .all(|(ours, wanted)| (ours - wanted).abs() <= tolerance);
            assert!(is_right, "{texel:?} at {x}, {y} of {width}x{height} should be {wanted:?} with the input's alpha");
        }
    }
}

fn any_format_feeds_it_on_any_route(rig: &Rig) {
    let model = built(&enlarger(&[[12, 10]], Some(1))).unwrap();
    for route in ROUTES {
        for (format, tolerance) in
            [(Format::Bgra8Unorm, 0.003), (Format::Rgba16Float, 0.001), (Format::Rgba32Float, 1e-6)]
        {
            let mut loaded = rig.load(&model, Some(route), format, [[12, 10], [24, 20]]).unwrap();
            loaded.assert_enlarges([12, 10], 1.0, tolerance);
            loaded.link.set_value("gain", 0.5f32).unwrap();
            loaded.assert_enlarges([5, 7], 0.5, tolerance);
        }
    }
}

fn tiles_leave_no_seam(rig: &Rig) {
    let model = built(&enlarger(&[[12, 10]], Some(1))).unwrap();
    for route in [ROUTES[0], ROUTES[3]] {
        let mut loaded = rig.load(&model, Some(route), Format::Rgba32Float, [[31, 21], [62, 42]]).unwrap();
        [[31, 21], [13, 3]].into_iter().for_each(|size| loaded.assert_enlarges(size, 1.0, 1e-6));
    }
}

fn state_lasts_until_it_is_reset(rig: &Rig) {
    let model = built(&adder()).unwrap();
    for route in ROUTES {
        let mut loaded = rig.load(&model, Some(route), Format::Rgba32Float, [[2, 1]; 2]).unwrap();
        for (reset, sum) in [(0u32, 1.0), (0, 2.0), (0, 3.0), (1, 1.0), (0, 2.0)] {
            loaded.link.set_value(RESET, reset).unwrap();
            let grey = WEIGHTS.map(|start| [start + sum, start + sum, start + sum, 0.5]);
            assert_eq!(loaded.run([[2, 1]; 2], |_, _| [1.0, 9.0, 9.0, 0.5]).unwrap(), grey, "{route}");
        }
    }
}

fn an_output_is_shuffled_as_it_is_written(rig: &Rig) {
    let size @ [width, _] = [12, 6];
    for (route, shuffle) in [ROUTES[0], ROUTES[3]].into_iter().flat_map(|route| [1, 2, 3].map(|side| (route, side))) {
        for format in [Format::Rgba16Float, Format::Rgba32Float] {
            let mut loaded =
                rig.load(&built(&shuffler(size, shuffle)).unwrap(), Some(route), format, [size; 2]).unwrap();
            let output =
                loaded.run([size; 2], |x, y| [0, 1, 2, 3].map(|channel| (4 * (y * width + x) + channel) as f32));
            for (at, texel) in (0..).zip(output.unwrap()) {
                let (x, y) = (at % width, at / width);
                let cell = y / shuffle * (width / shuffle) + x / shuffle;
                let place = |channel| ((4 * cell + channel) * shuffle + y % shuffle) * shuffle + x % shuffle;
                assert_eq!(texel, [0, 1, 2, 3].map(|channel| place(channel) as f32), "{x}, {y} by {shuffle}");
            }
        }
    }
}

fn a_network_takes_any_format_and_any_smaller_frame(rig: &Rig) {
    let model = Model::read(&*networks::enlarger(2)).unwrap();
    for route in [Route::IMAGE_INLINE, Route::BUFFER_INLINE] {
        for (format, tolerance) in
            [(Format::Bgra8Unorm, 0.004), (Format::Rgba16Float, 0.002), (Format::Rgba32Float, 0.001)]
        {
            let mut loaded = rig.load(&model, Some(route), format, [[37, 21], [74, 42]]).unwrap();
            loaded.assert_enlarges([37, 21], 1.0, tolerance);
            loaded.link.set_value("gain", 0.5f32).unwrap();
            loaded.assert_enlarges([5, 7], 0.5, tolerance);
            loaded.link.resize(loaded.planes[0], 38, 21).and(loaded.link.resize(loaded.planes[1], 76, 42)).unwrap();
            let error = loaded.run([[38, 21], [76, 42]], |_, _| [0.0; 4]).unwrap_err().to_string();
            assert!(error.contains("38x21") && error.contains("37x21"), "{error}");
        }
    }
}

fn a_network_can_write_the_plane_that_it_reads(rig: &Rig) {
    let (model, format) = (Model::read(&*networks::enlarger(1)).unwrap(), Format::Rgba32Float);
    let mut link = rig.gpu.device().link(rig.options.clone()).unwrap();
    let plane = link.plane(PlaneDesc::in_out("both", format, 200, 200)).unwrap();
    let work = model.network().unwrap().work(&mut link, &[("colour", plane), ("output", plane)]).unwrap();
    let (texture, number) = (rig.gpu.texture(format, 200, 200).unwrap(), |at: usize| (at % 7) as f32 / 8.0);
    let texels = Vec::from_iter((0..200 * 200).map(|at| [number(at); 4]));
    rig.gpu.write(&texture, bytemuck::cast_slice(&texels)).unwrap();
    let frame = link.submit(&work, &[plane.bind(&texture)]).unwrap();
    link.wait(frame).unwrap();
    for (at, texel) in rig.gpu.read(&texture).unwrap().wait().unwrap().chunks(16).enumerate() {
        let before = if at % 200 > 0 && at >= 200 { number(at - 201) } else { 0.0 };
        assert_eq!(format.decode(texel)[0], WEIGHTS[0] * number(at) + WEIGHTS[1] * before, "{at}");
    }
}

macro_rules! everywhere {
    ($($case:ident)*) => {
        mod stand_in {
            $(#[test]
            fn $case() {
                super::on_stand_in(super::Flavour::Cuda, super::$case);
            })*
        }
        mod gpu {
            $(#[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn $case() {
                let options = super::Options::new().compute(super::Compute::Cuda);
                super::$case(&super::Rig { gpu: super::Headless::builder().open().unwrap(), options });
            })*
        }
    };
}

everywhere!(any_format_feeds_it_on_any_route tiles_leave_no_seam state_lasts_until_it_is_reset an_output_is_shuffled_as_it_is_written
    a_network_takes_any_format_and_any_smaller_frame a_network_can_write_the_plane_that_it_reads);

#[test]
fn the_fastest_program_that_holds_the_frame_is_taken() {
    let mut description = enlarger(&[[8, 8], [32, 32], [16, 16], [16, 16]], Some(1));
    // The last is for a stream alone, where it beats the third. Its weights are zeros, which shows when it runs.
    let last = &mut description["programs"][3];
    (last["inline_us"], last["stream_us"], last["constant"]["contents"]) =
        (().into(), 500.into(), serde_json::json!([]));
    let model = built(&description).unwrap();
    on_stand_in(Flavour::Cuda, |rig| {
        let sizes = [[9, 9], [18, 18]];
        let mut loaded = rig.load(&model, None, Format::Rgba32Float, sizes).unwrap();
        loaded.assert_enlarges([9, 9], 1.0, 1e-6);
        loaded.link.resize(loaded.planes[0], 17, 9).and(loaded.link.resize(loaded.planes[1], 34, 18)).unwrap();
        let error = loaded.run([[17, 9], [34, 18]], |_, _| [0.0; 4]).unwrap_err().to_string();
        assert!(error.contains("17x9") && error.contains("up to 14x14"), "{error}");
        rig.load(&model, Some(Route::BUFFER_SEMAPHORE), Format::Rgba32Float, sizes).unwrap().assert_enlarges(
            [9, 9],
            0.0,
            1e-6,
        );
    });
}

#[test]
fn a_stream_is_taken_where_it_is_faster_unless_inline_is_forced_or_preferred() {
    on_stand_in(Flavour::Cuda, |rig| {
        for (stream_us, forced, prefer_inline, sync) in [
            (1000, None, false, Synchronization::Semaphore),
            (1900, None, false, Synchronization::Inline),
            (1000, Some(Route::IMAGE_INLINE), false, Synchronization::Inline),
            (1000, None, true, Synchronization::Inline),
            (1000, Some(Route::BUFFER_SEMAPHORE), true, Synchronization::Semaphore),
        ] {
            let rig = Rig { gpu: rig.gpu.clone(), options: rig.options.clone().prefer_inline(prefer_inline) };
            let mut description = enlarger(&[[8, 8]], None);
            let program = &mut description["programs"][0];
            (program["inline_us"], program["stream_us"]) = (2000.into(), stream_us.into());
            let (model, format) = (built(&description).unwrap(), Format::Rgba32Float);
            let mut loaded = rig.load(&model, forced, format, [[8, 8], [16, 16]]).unwrap();
            loaded.assert_enlarges([8, 8], 1.0, 1e-6);
            let textures = [8, 16].map(|side| rig.gpu.texture(format, side, side).unwrap());
            let bindings = [0, 1].map(|index| loaded.planes[index].bind(&textures[index]));
            let choice = loaded.link.explain(&loaded.work, &bindings).unwrap();
            assert_eq!(choice.route.sync(), sync, "{choice}");
            assert_eq!(
                choice.to_string().contains("1000 µs on a stream"),
                forced.is_none() && sync == Synchronization::Semaphore
            );
        }
    });
}

#[test]
fn a_stored_file_of_format_1_runs() {
    let model = Model::open("tests/data/format-1.plmodel").unwrap();
    on_stand_in(Flavour::Cuda, |rig| {
        rig.load(&model, None, Format::Rgba32Float, [[30, 11], [60, 22]]).unwrap().assert_enlarges([30, 11], 1.0, 1e-6);
    });
}

#[test]
fn what_a_model_cannot_serve_is_refused_with_the_reason() {
    let (model, mut for_hopper) = (built(&enlarger(&[[8, 8]], None)).unwrap(), enlarger(&[[8, 8]], None));
    (for_hopper["programs"][0]["architecture"], for_hopper["programs"][0]["portable"]) = (90.into(), false.into());
    let refuses = |rig: &Rig, model: &Model, sizes, kind, words: &str| {
        let error = rig.load(model, None, Format::Rgba8Unorm, sizes).err().unwrap();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    };
    let fitting = [[8, 8], [16, 16]];
    on_stand_in(Flavour::Cuda, |rig| {
        refuses(rig, &model, [[9, 7], [18, 14]], ErrorKind::Invalid, r#"inputs={"colour": torch.rand(1, 3, 7, 9"#);
        refuses(rig, &model, [[7, 7], [14, 14]], ErrorKind::Invalid, "margin=N");
        refuses(rig, &model, [[8, 8], [24, 24]], ErrorKind::Invalid, "is 24x24, where the model has 16x16");
        refuses(rig, &built(&for_hopper).unwrap(), fitting, ErrorKind::Unavailable, "sm_90, and this GPU is sm_86");
    });
    on_stand_in(Flavour::Hip7, |rig| refuses(rig, &model, fitting, ErrorKind::Unavailable, "needs an NVIDIA GPU"));
    let on_cpu = Rig { gpu: Headless::builder().open().unwrap(), options: Options::new().compute(Compute::Cpu) };
    refuses(&on_cpu, &model, fitting, ErrorKind::Unavailable, "cpu back end");
}

#[test]
fn no_sound_description_causes_a_panic_as_it_is_loaded() {
    on_stand_in(Flavour::Cuda, |rig| {
        let is_small = |model: &Model| {
            model
                .summary()
                .programs
                .iter()
                .all(|program| program.work_size + program.state_size + program.constant_size < 1 << 24)
        };
        let sound = (0..).filter_map(|seed| built(&crate::file::mutant(seed)).ok()).filter(is_small).take(150);
        let loads = |model: &Model| {
            [[[2, 1]; 2], [[8, 8], [16, 16]]].iter().any(|sizes| rig.load(model, None, Format::R8Unorm, *sizes).is_ok())
        };
        assert!((10..150).contains(&sound.filter(loads).count()));
    });
}
