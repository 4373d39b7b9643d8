//! The command itself, installing, and profiles.

use crate::rig::{Desk, INVERTED, UNCHANGED};

#[test]
fn a_program_that_never_presents_keeps_its_arguments_output_and_status() {
    let desk = Desk::new();
    let attach = |words: &[&str]| {
        desk.command("planelink").args(["attach", "--kernel", "sharpen"]).args(words).output().unwrap()
    };
    let ran = attach(&["--", "sh", "-c", "echo \"$0\"; echo said >&2; exit 9", "--scale $x"]);
    assert_eq!((ran.status.code(), &ran.stdout[..], &ran.stderr[..]), (Some(9), &b"--scale $x\n"[..], &b"said\n"[..]));
    assert_eq!(attach(&["sh", "-c", "exit 3"]).status.code(), Some(3));
    let absent = attach(&["--", "absent-program"]);
    assert!(absent.status.code() == Some(127) && String::from_utf8_lossy(&absent.stderr).contains("absent-program"));

    let command = crate::rig::built("planelink");
    let probed = attach(&["--", command.to_str().unwrap(), "probe", "--compute", "cpu", "--size", "8x8"]);
    assert!(probed.status.success() && desk.read("log").is_empty(), "{probed:?}");
}

#[test]
fn an_installed_layer_is_off_until_the_variable_and_a_profile_turn_it_on() {
    let desk = Desk::new();
    let attach =
        |option| assert!(desk.command("planelink").args(["attach", option]).output().unwrap().status.success());
    let is_unchanged = |is_on: bool| {
        let mut game = desk.start(desk.command("player").env("PLANELINK_ATTACH", u8::from(is_on).to_string()));
        game.stays(UNCHANGED, 100);
        assert_eq!(game.ends(), "");
    };
    attach("--install");
    desk.write(".config/planelink/profiles.toml", "[launcher]\nkernel = 'absent.cu:k'");
    is_unchanged(true);
    desk.write(".config/planelink/profiles.toml", "[Player]\nkernel = '~/k.cu:invert_nearest'\ncompute = 'cpu'");
    is_unchanged(false);
    let mut game = desk.start(desk.command("player").env("PLANELINK_ATTACH", "1"));
    game.comes_to(INVERTED, 3);
    game.ends();
    std::fs::remove_file(desk.path("log")).unwrap();
    attach("--uninstall");
    is_unchanged(true);
}

#[test]
fn a_chain_runs_in_the_order_given_by_options_a_variable_or_a_profile() {
    let desk = Desk::new();
    let mut game = desk.play("--kernel copy --kernel sharpen --set 2.strength=0 --kernel k.cu:invert_nearest", "");
    game.comes_to(INVERTED, 3);
    assert!(game.ends().contains("copy; sharpen; "));

    assert!(desk.command("planelink").args(["attach", "--install"]).output().unwrap().status.success());
    desk.write(".config/planelink/profiles.toml", "[player]\nchain = ['~/k.cu:invert_nearest', 'copy']");
    for variable in ["", "copy; k.cu:invert_nearest"] {
        let mut game = desk.start(desk.command("player").env("PLANELINK_ATTACH", "1").env("PLANELINK_CHAIN", variable));
        game.comes_to(INVERTED, 3);
        assert!(game.ends().contains(if variable.is_empty() { "invert_nearest; copy" } else { "copy; " }));
    }
}

#[test]
fn a_mistake_is_an_error_before_the_program_starts() {
    let desk = Desk::new();
    desk.write("s.glsl", "//!HOOK MAIN\nvec4 hook() { return oops; }");
    desk.write("t.onnx", std::fs::read("../../sample/temporal3x.onnx").unwrap());
    desk.write("typo.cu", "__global__ void k() { oops; }");
    desk.write(".config/planelink/profiles.toml", "['Game.exe']\nshader = 'absent.glsl'");
    for (options, words) in [
        ("--shader s.glsl", "s.glsl:2"),
        ("--kernel typo.cu --compute cpu", "typo.cu:1"),
        ("--kernel k.cu:absent --compute cpu", "no such entry"),
        ("--model k.cu", "not a model"),
        ("--kernel temporal", "depth"),
        ("--model t.onnx", "depth, which only --ngx gives"),
        ("--kernel sharpen --set strenght=1", "sharpen takes strength"),
        ("--kernel sharpen --scale fit", "put edge-upscale before it"),
        ("-- touch games/game.EXE", "absent.glsl"),
        ("--kernel sharpen -- flatpak", "Flatpak"),
    ] {
        let ran = desk
            .command("planelink")
            .arg("attach")
            .args(options.split(' '))
            .args(["touch", "started"])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert!(
            ran.status.code() == Some(1) && said.contains(words) && !desk.path("started").exists(),
            "{options}: {said}"
        );
    }
}
