//! On an NVIDIA GPU.

use crate::{
    rig::{Desk, Game, INVERTED, UNCHANGED},
    swapchains::{FORMATS, is_enlarged, write_enlarger},
};

const INVERT: &str = "--kernel k.ptx:invert_nearest";
pub const FRAMES: u32 = 2_000;
/// A kernel runs on a stream before it runs inline.
const ROUTES: [(&str, u32); 2] = [("buffer+semaphore", 20), ("image+inline", FRAMES)];

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_kernel_runs_inline_on_every_format_and_queue() {
    let queues = ["alternating", "alternating --no-semaphore", "compute"].map(|queue| format!("--queue {queue}"));
    let others = FORMATS.map(|format| format!("--format {}", format.as_raw())).into_iter().chain(queues);
    let runs = ROUTES
        .map(|(route, count)| (route, count, String::new()))
        .into_iter()
        .chain(others.map(|player| (ROUTES[1].0, 100, player)));
    for (route, count, player) in runs {
        let desk = Desk::new();
        let mut game = desk.play(&format!("{INVERT} --route {route}"), &player);
        game.comes_to(INVERTED, count);
        assert!(game.ends().contains(route), "{player}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_model_fills_a_scaled_window_inline() {
    for (route, count) in ROUTES {
        let desk = Desk::new();
        write_enlarger(&desk, [40, 24]);
        let mut game = desk.play(&format!("--model m.plmodel --route {route}"), "");
        game.scale = 2;
        game.until(is_enlarged, Game::is_plain);
        (0..count).for_each(|_| drop(game.until(is_enlarged, |_, _| false)));
        assert!(game.ends().contains(route));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_chain_of_shaders_runs_inline_on_every_format() {
    for format in FORMATS {
        let desk = Desk::new();
        let mut game =
            desk.play("--kernel sharpen --kernel copy --set strength=0", &format!("--format {}", format.as_raw()));
        game.until(|_, _| !desk.read("log").is_empty(), Game::is_plain);
        game.stays(UNCHANGED, 100);
        assert!(game.ends().contains("as shaders by image+inline"));
    }
}
