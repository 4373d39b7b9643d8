//! What a game meets on a GPU that is not NVIDIA's, and under Proton.

use planelink_test_driver::Flavour;

use crate::{
    conventions::{TOGETHER, try_each},
    footage::{FOOTAGE, JUDGED, OUTPUT, Picture, distance},
    rig::{Api, Machine, Run, has_proton},
};

const INLINE: &str = "as shaders by image+inline";
const UPSCALE_2X: &[u8] = include_bytes!("../../../../sample/upscale2x.onnx");
const TEMPORAL_3X: &[u8] = include_bytes!("../../../../sample/temporal3x.onnx");

crate::on_both!(a_card_that_claims_to_be_nvidias_gets_its_own_driver, a_model_serves_any_render_size);

#[test]
fn with_no_compute_driver_the_work_is_inline_in_a_game_that_needs_nvx() {
    try_each(|| Run::new(Api::Vulkan, Machine::Bare).with("nvx"), &[TOGETHER], INLINE);
}

/// It was not trained on this scene.
pub fn try_sample(run: Run) {
    let played = run.file("m.onnx", TEMPORAL_3X).attach("--model m.onnx").with(TOGETHER).play();
    played.matches_the_showcase("the sample");
    assert!(played.log.contains(INLINE) && played.psnr() > FOOTAGE.psnr + 0.5, "{} dB: {}", played.psnr(), played.log);
}

#[test]
fn with_no_compute_driver_the_trained_sample_is_inline_and_beats_temporal() {
    try_sample(Run::new(Api::Vulkan, Machine::Bare));
}

fn a_card_that_claims_to_be_nvidias_gets_its_own_driver(api: Api) {
    let start = || Run::new(api, Machine::StandIn(Flavour::Hip7)).driver("vendor=nvidia");
    if api == Api::Vulkan || has_proton() {
        try_each(|| start().lag(0), &[""], INLINE);
        try_sample(start().lag(0));
    }
    try_each(|| start().route("host+worker"), &[""], "hip by host+worker");
}

/// The mean colour of each of 16 × 9 squares.
fn coarse(picture: &Picture) -> Picture {
    let (side, mut means) = (OUTPUT[0] / 16, vec![[0.0; 4]; 16 * 9]);
    for (index, texel) in picture.iter().enumerate() {
        let mean = &mut means[index / OUTPUT[0] / side * 16 + index % OUTPUT[0] / side];
        (0..3).for_each(|channel| mean[channel] += texel[channel] / (side * side) as f32);
    }
    means
}

/// The game draws 3 times smaller, and then 2.6 times, and the model enlarges by 2.
fn a_model_serves_any_render_size(api: Api) {
    for size in ["96x54", "112x63"] {
        let run = Run::new(api, Machine::Bare).file("m.onnx", UPSCALE_2X).attach("--model m.onnx");
        if api == Api::D3d12 && !has_proton() {
            // Wine's own Direct3D 12 has no shaders of ours.
            let played = run.game("--render").game(size).until("plainly scaled").play();
            assert!(played.log.contains("Direct3D 12"), "{}", played.log);
            continue;
        }
        let played = run.game("--render").game(size).play();
        assert!(played.log.contains(INLINE) && played.log.lines().count() == 1, "{}", played.log);
        let apart = distance(&coarse(played.result(JUDGED)), &coarse(&FOOTAGE.plain(JUDGED)));
        assert!(!played.is_plain(JUDGED) && apart < 0.15, "{apart}");
    }
}

#[test]
#[ignore = "needs Wine"]
fn under_wine_files_are_found_from_another_drive() {
    let start = || Run::new(Api::D3d12, Machine::StandIn(Flavour::Cuda)).with("other-drive");
    crate::work::try_kernel(start());
    if has_proton() {
        let bare = || Run::new(Api::D3d12, Machine::Bare).with("other-drive");
        try_each(bare, &[TOGETHER], INLINE);
        try_sample(bare());
    }
    let profile = "[default]\nkernel = '~/absent.ptx:k'";
    let run = start().file("elsewhere", profile);
    let setting = format!("PLANELINK_PROFILES={}", run.path("elsewhere").display());
    let log = run.variable(&setting).variable("PLANELINK_NGX=").until("plainly scaled").play().log;
    assert!(log.replace('\\', "/").contains(&format!("{}/absent.ptx", std::env::var("HOME").unwrap())), "{log}");
}
