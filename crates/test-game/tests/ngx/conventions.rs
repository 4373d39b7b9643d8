//! Each way in which a game can give its frames.

use planelink_test_driver::Flavour;

use crate::{
    footage::{FOOTAGE, JUDGED, Picture},
    rig::{Api, Machine, Run, has_proton},
};

pub const EACH: [&str; 12] = [
    "",
    "forward-depth",
    "motion-scale",
    "large-motion",
    "jittered-motion",
    "exposure",
    "auto-exposure",
    "alpha",
    "subrects",
    "wide",
    "bare",
    "bad-numbers",
];
pub const TOGETHER: &str = "forward-depth motion-scale large-motion jittered-motion exposure alpha subrects";
/// The feature is created for less than it comes to use.
pub const CHANGING: &str = "--render 96x54 --render 112x63";

crate::on_both!(
    each_convention_matches_the_showcase,
    the_stand_ins_match_the_showcase,
    alpha_and_sharpness_follow_their_flags,
    a_size_that_changes_both_ways_loses_little
);

pub fn try_each(start: impl Fn() -> Run, conventions: &[&str], route: &str) {
    for convention in conventions {
        let played = start().with(convention).play();
        played.matches_the_showcase(convention);
        assert!(played.log.contains(route), "{}", played.log);
    }
    start().game(CHANGING).with("subrects").play().matches_the_showcase("a render size that changes");
}

fn each_convention_matches_the_showcase(api: Api) {
    try_each(|| Run::new(api, Machine::Cpu), &[&EACH[..], &[TOGETHER]].concat(), "host+worker");
}

/// Wine's own Direct3D 12 shares nothing, so there a stand-in is reached through host memory.
fn the_stand_ins_match_the_showcase(api: Api) {
    let shares = api == Api::Vulkan || has_proton();
    let cuda = || Run::new(api, Machine::StandIn(Flavour::Cuda));
    let way = if shares { "shaders by image+inline" } else { "cuda by host+worker" };
    try_each(cuda, &[&EACH[..], &[TOGETHER]].concat(), way);
    let hip = || Run::new(api, Machine::StandIn(Flavour::Hip7));
    try_each(|| hip().lag(0), &[TOGETHER], if shares { way } else { "hip by host+worker" });
    if shares {
        try_each(|| cuda().route("image+inline"), &[TOGETHER], "cuda by image+inline");
        try_each(|| hip().route("buffer+worker"), &[TOGETHER], "hip by buffer+worker");
    }
    if api == Api::Vulkan {
        try_each(
            || hip().lag(0).attach("--kernel temporal --kernel copy"),
            &[TOGETHER],
            "temporal; copy runs as shaders",
        );
        try_each(|| cuda().route("buffer+semaphore"), &[TOGETHER], "buffer+semaphore");
    }
}

fn alpha_and_sharpness_follow_their_flags(api: Api) {
    let judged = |options| Run::new(api, Machine::Cpu).game(options).play().result(JUDGED).clone();
    let detail = |picture: &Picture| picture.windows(2).map(|pair| (pair[0][1] - pair[1][1]).abs()).sum::<f32>();
    let [usual, sharper, softer] = ["", "--with alpha --sharpness 0.8", "--sharpness=-0.8"].map(judged);
    assert!(usual.iter().all(|texel| texel[3] == 1.0) && sharper.iter().all(|texel| (texel[3] - 0.25).abs() < 0.001));
    assert!(detail(&softer) < 0.97 * detail(&usual) && detail(&sharper) > 1.05 * detail(&usual));
}

/// The jitter no longer covers a pixel evenly, which costs a little even though the mean size stays.
fn a_size_that_changes_both_ways_loses_little(api: Api) {
    let played = Run::new(api, Machine::Cpu).game("--render 96x54 --render 80x45").game(CHANGING).play();
    assert!(played.psnr() > FOOTAGE.psnr - 0.5, "{} dB against {}", played.psnr(), FOOTAGE.psnr);
}
