//! A user's own work: a kernel, a model with state, and another process.

use std::{fs::File, io::Write, path::Path, sync::mpsc::Receiver};

use planelink::publish::{Consumer, ConsumerOptions};
use planelink_model::Model;
use planelink_test_driver::Flavour;
use planelink_test_kernels::{
    ATTACH,
    models::{self, WEIGHTS},
    networks,
};

use crate::{
    conventions::TOGETHER,
    footage::{FOOTAGE, JUDGED, OUTPUT, Picture, RENDER, distance},
    rig::{Api, Machine, Run},
};

const CUDA: Machine = Machine::StandIn(Flavour::Cuda);
/// Those that change the numbers in a game's textures, but not the picture.
const DISGUISED: &str = "forward-depth motion-scale jittered-motion subrects wide";

crate::on_both!(
    a_kernel_gets_one_form_of_every_convention,
    a_model_keeps_its_state_until_a_reset,
    a_consumer_serves_until_it_leaves_or_stalls
);

/// What `show_inputs` makes of a frame.
fn inputs_of(number: usize) -> Picture {
    let [depth, motion] = ["depth.f32", "motion.f16"].map(|ending| FOOTAGE.numbers(number, ending));
    let jitter = planelink_effects::temporal::jitter(number as u32);
    let texel = |index: usize| {
        let at = index / OUTPUT[0] / 3 * RENDER[0] + index % OUTPUT[0] / 3;
        [depth[at], 10.0 * motion[2 * at], 10.0 * motion[2 * at + 1], 1.0 + jitter[0] + number as f32]
    };
    (0..OUTPUT[0] * OUTPUT[1]).map(texel).collect()
}

pub fn try_kernel(run: Run) {
    let played = run.file("k.ptx", ATTACH.ptx).attach("--kernel k.ptx:show_inputs").with(DISGUISED).play();
    for number in [1, 2, JUDGED] {
        assert!(distance(played.result(number), &inputs_of(number)) < 0.0005, "{number}: {}", played.log);
    }
}

#[test]
fn a_shader_file_binds_the_depth_and_the_motion() {
    let file = "//!HOOK OUTPUT\n//!BIND DEPTH\n//!BIND MOTION\nvec4 hook() {
        ivec2 at = ivec2(gl_FragCoord) / 3;
        return vec4(texelFetch(DEPTH_raw, at, 0).r, 10.0 * texelFetch(MOTION_raw, at, 0).rg, 0);\n}";
    let played = Run::new(Api::Vulkan, CUDA).file("s.glsl", file).attach("--shader s.glsl").with(DISGUISED).play();
    let pairs = played.result(JUDGED).iter().zip(inputs_of(JUDGED));
    let apart = pairs.flat_map(|(found, wanted)| [0, 1, 2].map(|channel| (found[channel] - wanted[channel]).abs()));
    assert!(apart.fold(0.0, f32::max) < 0.01, "{}", played.log);
}

fn a_kernel_gets_one_form_of_every_convention(api: Api) {
    try_kernel(Run::new(api, CUDA));
}

pub fn try_model(run: Run, route: &str) {
    let description = models::gatherer(RENDER.map(|side| side as u32)).to_string();
    let file = Model::from_parts(description.as_bytes(), models::data()).unwrap().to_bytes().unwrap();
    try_gatherer(run.file("m.plmodel", file).attach("--model m.plmodel"), route);
}

pub fn try_network(run: Run) {
    let run = run.file("m.onnx", networks::gatherer()).attach("--model m.onnx --set precision=float");
    try_gatherer(run, "as shaders by image+inline");
}

/// It takes no jitter, so it gets colour without any, which is rounded to halves.
fn try_gatherer(run: Run, route: &str) {
    let played = run.game("--output 192x108 --mode 2").with(DISGUISED).play();
    let mut sum = vec![0.0; 4 * RENDER[0] * RENDER[1]];
    for number in 0..=JUDGED {
        sum.iter_mut().zip(FOOTAGE.without_jitter(number)).for_each(|(sum, value)| *sum += value);
        let texel = |index: usize| {
            let (x, y) = (index % (2 * RENDER[0]) / 2, index / (2 * RENDER[0]) / 2);
            let at = |back: usize, channel: usize| {
                if x.min(y) < back { 0.0 } else { sum[4 * ((y - back) * RENDER[0] + x - back) + channel] }
            };
            let [red, green, blue] = [0, 1, 2].map(|channel| WEIGHTS[0] * at(0, channel) + WEIGHTS[1] * at(1, channel));
            [red, green, blue, 0.25]
        };
        assert!(
            distance(played.result(number), &(0..sum.len()).map(texel).collect()) < 0.001 * number as f32 + 0.0001,
            "{number}: {}",
            played.log
        );
    }
    assert!(played.log.contains(route), "{}", played.log);
}

fn a_model_keeps_its_state_until_a_reset(api: Api) {
    try_model(Run::new(api, CUDA), "m.plmodel runs on cuda");
}

#[test]
fn a_network_keeps_its_state_until_a_reset() {
    try_network(Run::new(Api::Vulkan, CUDA));
}

/// It puts each frame's age and exposure into its alpha. At `last` it leaves, or first stalls until `end`.
fn serve(name: &str, log: &Path, last: u32, end: Option<Receiver<()>>) {
    let mut consumer =
        Consumer::connect(name, ConsumerOptions::new().timeout(std::time::Duration::from_secs(100))).unwrap();
    let names = Vec::from_iter(consumer.planes().iter().map(|plane| format!("{} {:?}", plane.name, plane.format)));
    assert_eq!(
        names,
        ["colour Rgba16Float", "output Rgba16Float", "depth R32Float", "motion Rg16Float", "exposure R32Float"]
    );
    File::options().append(true).create(true).open(log).unwrap().write_all(b"served\n").unwrap();
    let mut resets = 0;
    while let Some(mut frame) = consumer.next_frame().unwrap() {
        let (age, jitter) =
            (frame.values().get::<u32>("age").unwrap(), frame.values().get::<[f32; 2]>("jitter").unwrap());
        // The game resets the history at the first frame that it saves, which alone has no jitter.
        resets += u32::from(jitter == [0.0; 2] && frame.values().get::<u32>("reset").unwrap() == 1);
        if resets > 0 && age == last {
            return end.iter().flatten().for_each(drop);
        }
        let [exposure, output] = ["exposure", "output"].map(|name| frame.plane(name).unwrap());
        // SAFETY: on the CPU back end the planes are host memory, which is ours until the frame is released.
        unsafe {
            let texel =
                [0.0, 0.0, 0.0, 100.0 * *(exposure.address() as *const f32) + age as f32].map(half::f16::from_f32);
            for y in 0..u64::from(output.height()) {
                let row = (output.address() + y * u64::from(output.pitch())) as *mut [half::f16; 4];
                std::slice::from_raw_parts_mut(row, output.width() as usize).fill(texel);
            }
        }
        frame.release().unwrap();
    }
}

fn a_consumer_serves_until_it_leaves_or_stalls(api: Api) {
    for (index, stalls) in [false, true].into_iter().enumerate() {
        let name = format!("ngx-{}-{}-{index}", std::process::id(), api as u8);
        let run =
            Run::new(api, Machine::Cpu).attach("--publish").attach(&name).with(TOGETHER).with("wide").until("served");
        let log = run.path("log");
        let played = std::thread::scope(|scope| {
            let (end, ended) = std::sync::mpsc::channel::<()>();
            scope.spawn(move || serve(&name, &log, 8, stalls.then_some(ended)));
            (run.play(), end).0
        });
        for number in 0..8 {
            let wanted = 2.5 / [1.0, 0.5, 2.0][number % 3] + number as f32;
            assert!(
                played.result(number).iter().all(|texel| (texel[3] - wanted).abs() < 0.01),
                "{number}: {}",
                played.log
            );
        }
        assert!(
            (8..=JUDGED).all(|number| played.result(number).iter().all(|texel| texel[3] == 0.25)),
            "{}",
            played.log
        );
        assert_eq!(played.log.matches("plainly scaled").count(), 1, "{}", played.log);
    }
}
