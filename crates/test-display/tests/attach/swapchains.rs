//! The ways that programs present.

use ash::vk::Format;
use planelink_model::Model;
use planelink_test_display::{Shown, pattern};
use planelink_test_driver::{Flavour, StandIn};
use planelink_test_kernels::{
    models::{self, WEIGHTS},
    networks,
};

use crate::rig::{Desk, Game, INVERT, INVERTED, shows};

pub const FORMATS: [Format; 7] = [
    Format::B8G8R8A8_UNORM,
    Format::B8G8R8A8_SRGB,
    Format::R8G8B8A8_UNORM,
    Format::R8G8B8A8_SRGB,
    Format::A2B10G10R10_UNORM_PACK32,
    Format::A2R10G10B10_UNORM_PACK32,
    Format::R16G16B16A16_SFLOAT,
];

#[test]
fn every_format_gives_the_work_red_first_and_undecoded_even_if_storage_is_refused() {
    // lavapipe cannot blit to ten bits.
    let blitted =
        [Format::B8G8R8A8_UNORM, Format::B8G8R8A8_SRGB, Format::R16G16B16A16_SFLOAT].map(|format| (format, "storage"));
    for (format, refused) in FORMATS.map(|format| (format, "")).into_iter().chain(blitted) {
        let desk = Desk::new();
        desk.write("refuse", refused);
        let mut game = desk.play(&format!("{INVERT} --compute cpu"), &format!("--format {}", format.as_raw()));
        game.comes_to(INVERTED, 8);
        assert_eq!(game.ends().lines().count(), 1, "{format:?} {refused}");
    }
}

#[test]
fn inline_frames_are_ordered_with_the_programs_own() {
    let scaled = [Format::R8G8B8A8_SRGB, Format::B8G8R8A8_UNORM].map(|format| (format, 2));
    let whole = [Format::B8G8R8A8_SRGB, Format::A2R10G10B10_UNORM_PACK32, Format::R16G16B16A16_SFLOAT];
    for (format, scale) in whole.map(|format| (format, 1)).into_iter().chain(scaled) {
        let (desk, driver) = (Desk::new(), StandIn::new(Flavour::Cuda));
        let mut command = desk.attach(
            &format!("--kernel k.ptx:invert_nearest --scale {scale}"),
            &format!("--format {}", format.as_raw()),
        );
        let mut game = desk.start(driver.attach(&mut command, "").env("VK_LAYER_VALIDATE_SYNC", "1"));
        game.scale = scale;
        game.comes_to(INVERTED, 20);
        assert!(game.ends().contains("by image+inline"));
        driver.child_report().assert_clean();
    }
}

#[test]
fn the_work_learns_the_colour_space_and_its_values() {
    let desk = Desk::new();
    let player = format!("--hdr10 --format {}", Format::A2B10G10R10_UNORM_PACK32.as_raw());
    let mut game = desk.play(&format!("{INVERT} --compute cpu --set gain=2 --set gain=0.5"), &player);
    game.comes_to(|[red, green, blue]| [1.0 - red, green, blue / 2.0], 4);
    game.ends();
}

#[test]
fn any_version_chain_and_way_of_waiting_is_served() {
    let srgb = format!("--minor 3 --chain --format {}", Format::B8G8R8A8_SRGB.as_raw());
    for player in
        ["--minor 1 --queue described", "--minor 2 --chain", &srgb, "--minor 4", "--no-semaphore", "--late-present"]
    {
        let desk = Desk::new();
        let mut game = desk.play(&format!("{INVERT} --compute cpu"), player);
        game.comes_to(INVERTED, 8);
        game.ends();
    }
}

#[test]
fn several_devices_threads_and_windows_each_get_the_work() {
    let desk = Desk::new();
    let mut game = desk.play(&format!("{INVERT} --compute cpu"), "--devices 2 --windows 2");
    for surface in 0..4 {
        let is_either = |game: &Game, frame: &Shown| game.has(frame, INVERTED) || game.is_plain(frame);
        game.until(|game, frame| frame.surface == surface && game.has(frame, INVERTED), is_either);
    }
    game.stays(INVERTED, 40);
    game.ends();
}

#[test]
fn no_frame_loses_the_work_as_the_window_is_resized_and_minimised() {
    for (scale, player) in [(1, ""), (1, "--no-old"), (2, ""), (3, "--no-old")] {
        let desk = Desk::new();
        let mut game = desk.play(&format!("{INVERT} --compute cpu --scale {scale}"), player);
        game.scale = scale;
        game.comes_to(INVERTED, 2);
        for size in [[61, 33], [0, 0], [17, 40], [40, 24]] {
            desk.write("size", format!("{} {}", size[0], size[1]));
            if size == [0, 0] {
                std::thread::sleep(std::time::Duration::from_millis(100));
                continue;
            }
            game.until(|_, frame| frame.size == size.map(|side| side * scale), |game, frame| game.has(frame, INVERTED));
            game.stays(INVERTED, 4);
        }
        game.ends();
    }
}

#[test]
fn a_window_that_cannot_be_enlarged_gets_the_work_at_its_own_size() {
    let desk = Desk::new();
    let mut game = desk
        .start(desk.attach(&format!("{INVERT} --compute cpu --scale 2"), "").env_remove("GAMESCOPE_WAYLAND_DISPLAY"));
    game.comes_to(INVERTED, 5);
    assert!(game.next().size == [40, 24] && game.ends().contains("only a window of X11 can be enlarged"));
}

#[test]
fn shaders_write_every_format() {
    for format in FORMATS {
        let desk = Desk::new();
        desk.write(
            "s.glsl",
            "//!HOOK MAIN\n//!BIND MAIN\nvec4 hook() { return abs(vec4(1, 1, 0, 0) - MAIN_texOff(0)); }",
        );
        let mut command =
            desk.attach("--kernel copy --shader s.glsl --kernel copy", &format!("--format {}", format.as_raw()));
        let mut game = desk.start(command.env("VK_LAYER_VALIDATE_SYNC", "1"));
        game.comes_to(INVERTED, 8);
        assert!(game.ends().contains("as shaders by image+inline"));
    }
}

pub fn write_enlarger(desk: &Desk, size: [u32; 2]) {
    let model = Model::from_parts(models::enlarger(&[size], Some(1)).to_string().as_bytes(), models::data());
    desk.write("m.plmodel", model.unwrap().to_bytes().unwrap());
}

pub fn is_enlarged(_: &Game, frame: &Shown) -> bool {
    shows(frame, |x, y| {
        let before =
            (x / 2).checked_sub(1).zip((y / 2).checked_sub(1)).map_or([0.0; 3], |(x, y)| pattern(frame.number, x, y));
        std::array::from_fn(|channel| {
            WEIGHTS[0] * pattern(frame.number, x / 2, y / 2)[channel] + WEIGHTS[1] * before[channel]
        })
    })
}

fn is_enlarged_at_two_sizes(desk: &Desk, game: &mut Game) {
    game.scale = 2;
    game.until(is_enlarged, Game::is_plain);
    desk.write("size", "46 30");
    game.until(
        |game, frame| frame.size[0] == 92 && is_enlarged(game, frame),
        |game, frame| is_enlarged(game, frame) || game.is_plain(frame),
    );
}

#[test]
fn a_network_sets_the_scale_and_follows_the_window_with_no_compute_driver() {
    let desk = Desk::new();
    desk.write("m.onnx", networks::enlarger(2));
    let mut game = desk.play("--model m.onnx", "");
    is_enlarged_at_two_sizes(&desk, &mut game);
    assert!(game.ends().contains("as shaders by image+inline"));
}

#[test]
fn a_model_sets_the_scale_and_is_made_again_for_a_new_size() {
    let (desk, driver) = (Desk::new(), StandIn::new(Flavour::Cuda));
    write_enlarger(&desk, [48, 32]);
    let mut game = desk.start(driver.attach(&mut desk.attach("--model m.plmodel", ""), ""));
    is_enlarged_at_two_sizes(&desk, &mut game);
    assert!(game.ends().contains("by image+inline"));
    driver.child_report().assert_clean();
}
