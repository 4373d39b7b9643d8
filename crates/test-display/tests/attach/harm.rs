//! What goes wrong costs one line, and leaves the frames as they are.

use planelink_test_kernels::ATTACH;

use crate::rig::{Desk, Game, INVERT, INVERTED, Look, send};

#[test]
fn work_that_cannot_run_costs_one_line() {
    for (options, refused, words) in [
        ("kernel = 'absent.cu:k'", "", "absent.cu"),
        ("kernel = 'k.cu:absent'\ncompute = 'cpu'", "", "absent"),
        ("model = 'k.cu'", "", "not a model"),
        ("kernel = 'sharpen'\ncompute = 'cuda'", "", "libabsent"),
        ("kernel = 'sharpen'", "features", "refused the features"),
        ("scale = 2", "features", "refused the features"),
        ("publish = 'a/b'", "", "not a link's name"),
    ] {
        let desk = Desk::new();
        desk.write("refuse", refused);
        let mut game = desk.start(desk.attach_by_profile(options).env("PLANELINK_CUDA_DRIVER", "/libabsent.so"));
        game.until(|_, _| !desk.read("log").is_empty(), Game::is_plain);
        desk.write("size", "30 30");
        let resized = game.until(|_, frame| frame.size[0] == 30, Game::is_plain).number;
        game.until(|_, frame| frame.number > resized + 100, Game::is_plain);
        let log = game.ends();
        assert!(log.lines().count() == 1 && log.contains(words) && log.contains("left unchanged"), "{options}: {log}");
    }
}

#[test]
fn a_changed_file_is_loaded_and_one_that_does_not_compile_leaves_the_last() {
    let desk = Desk::new();
    let mut game = desk.play(&format!("{INVERT} --compute cpu"), "");
    game.comes_to(INVERTED, 2);
    desk.write("k.cu", ATTACH.source.replace("1 - c.r", "1 - "));
    game.until(|_, _| desk.read("log").contains("the last version stays"), |game, frame| game.has(frame, INVERTED));
    desk.write("size", "30 30");
    game.until(|_, frame| frame.size[0] == 30, |game, frame| game.has(frame, INVERTED));
    desk.write("k.cu", ATTACH.source.replace("{1 - c.r,", "{c.r,"));
    let changed: Look = |[red, green, blue]| [red, 1.0 - green, blue];
    game.until(|game, frame| game.has(frame, changed), |game, frame| game.has(frame, INVERTED));
    game.stays(changed, 5);
    game.ends();
}

#[test]
fn a_shader_file_runs_inline_and_is_loaded_again_when_it_changes() {
    let (desk, file) =
        (Desk::new(), "//!HOOK MAIN\n//!BIND MAIN\nvec4 hook() { return abs(vec4(1, 1, 0, 0) - MAIN_texOff(0)); }");
    desk.write("s.glsl", file);
    let mut game = desk.play("--shader s.glsl", "");
    game.comes_to(INVERTED, 2);
    desk.write("s.glsl", file.replace("abs", "oops"));
    game.until(|_, _| desk.read("log").contains("s.glsl:3: 'oops'"), |game, frame| game.has(frame, INVERTED));
    desk.write("s.glsl", file.replace("(1, 1,", "(0, 1,"));
    let changed: Look = |[red, green, blue]| [red, 1.0 - green, blue];
    game.until(|game, frame| game.has(frame, changed), |game, frame| game.has(frame, INVERTED));
    game.stays(changed, 5);
    assert!(game.ends().contains("as shaders by image+inline"));
}

#[test]
fn a_signal_switches_the_work_off_and_on() {
    for scale in [1, 2] {
        let desk = Desk::new();
        let mut game = desk.play(&format!("{INVERT} --compute cpu --toggle sigusr2 --scale {scale}"), "");
        let id = game.child.id();
        let signal = || send("USR2", id);
        game.scale = scale;
        game.comes_to(INVERTED, 2);
        signal();
        let off = game.until(Game::is_plain, |game, frame| game.has(frame, INVERTED)).number;
        game.until(|_, frame| frame.number > off + 200, Game::is_plain);
        signal();
        game.comes_to(INVERTED, 2);
        game.ends();
    }
}

#[test]
fn a_program_can_exit_with_nothing_destroyed_while_work_runs_or_compiles() {
    for waits in [true, false] {
        let desk = Desk::new();
        let mut command = desk.attach_by_profile("kernel = 'k.cu:invert_nearest'\ncompute = 'cpu'");
        command.args(["--abandon", "7"]);
        if !waits {
            command.env("PLANELINK_CACHE_DIR", desk.path("empty"));
        }
        let mut game = desk.start(&mut command);
        game.until(|game, frame| !waits || game.has(frame, INVERTED), Game::is_plain);
        game.ends_with(7);
    }
}

#[test]
fn the_work_comes_back_after_it_has_stalled() {
    let desk = Desk::new();
    let wait = r#"extern "C" int access(const char *, int); static void wait() { while (access("stall", 0) == 0) {} }"#;
    desk.write("k.cu", format!("{wait}\n{}", ATTACH.source.replacen("int x =", "wait(); int x =", 1)));
    let mut game = desk.play(&format!("{INVERT} --compute cpu"), "");
    game.comes_to(INVERTED, 2);
    for _ in 0..2 {
        desk.write("stall", "");
        game.until(Game::is_plain, |game, frame| game.has(frame, INVERTED));
        std::fs::remove_file(desk.path("stall")).unwrap();
        game.comes_to(INVERTED, 2);
    }
    assert!(game.ends().contains("left unchanged"));
}
