//! Folders, names, and what happens to files that are already there.

use std::fs;

use super::Desk;
use crate::pictures::{Exr, Png};
use crate::support::{fails, succeeds};

#[test]
fn a_folder_gives_one_result_for_each_image() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("mes clichés/deeper.png")).unwrap();
    let names =
        [("a.png", "a.png"), ("a.jpg", "a.jpg.png"), ("côte d'or.JPG", "côte d'or.png"), ("b.0001", "b.0001.png")];
    for (seed, (input, _)) in (0..).zip(names) {
        Png::small(seed).write(desk.path("mes clichés").join(input));
    }
    Exr::noise((2, 2), true, &["Y"]).write(desk.path("mes clichés/a.exr"));
    desk.write("mes clichés/notes.txt", "no image");
    desk.write("mes clichés/._a.png", "a resource fork");

    let report = succeeds(desk.run("-o new/out --kernel copy --json").arg("mes clichés"));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&report).unwrap()["frames"], 5);
    assert_eq!(desk.list("new/out"), ["a.exr", "a.jpg.png", "a.png", "b.0001.png", "côte d'or.png"]);
    for (seed, (_, output)) in (0..).zip(names) {
        assert_eq!(Png::read(desk.path("new/out").join(output)), Png::small(seed));
    }
}

#[test]
fn overlapping_frames_keep_their_own_pixels() {
    let desk = Desk::new();
    (0..40).for_each(|seed| Png::small(seed).write(desk.path(format!("{seed}.png"))));
    succeeds(&mut desk.run(". -o out --kernel copy"));
    (0..40).for_each(|seed| assert_eq!(Png::read(desk.path(format!("out/{seed}.png"))), Png::small(seed)));
}

#[test]
fn one_input_can_go_into_a_folder() {
    let desk = Desk::new();
    Png::small(1).write(desk.path("a.png"));
    succeeds(&mut desk.run("a.png -o out/"));
    assert_eq!(desk.list("out"), ["a.png"]);
}

#[test]
fn one_bad_image_costs_only_itself() {
    let desk = Desk::new();
    ["a.png", "c.png"].iter().for_each(|name| Png::small(1).write(desk.path(name)));
    desk.write("b.png", "");
    assert!(fails(&mut desk.run("a.png b.png c.png -o out")).contains("b.png"));
    assert_eq!(desk.list("out"), ["a.png", "c.png"]);
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let desk = Desk::new();
    ["x", "y", "empty"].iter().for_each(|folder| fs::create_dir(desk.path(folder)).unwrap());
    ["a.png", "b.png", "x/a.png", "y/a.png"].iter().for_each(|name| Png::small(1).write(desk.path(name)));
    fs::hard_link(desk.path("a.png"), desk.path("link.png")).unwrap();
    let before = desk.list(".");

    for (args, expected) in [
        ("absent.png -o out.png", "absent.png"),
        ("a.png absent.png -o out", "absent.png"),
        ("empty -o out", "empty: the folder holds no"),
        ("a.png -o out.bmp", "out.bmp: the output must end in .png, .jpg"),
        ("a.png -o nowhere/out.png", "no folder nowhere"),
        ("a.png b.png -o out.png", "must be a folder"),
        ("x -o b.png", "must be a folder"),
        ("x y -o out", "would both be written"),
        ("a.png -o a.png", "would replace the input"),
        ("a.png -o x/../a.png", "would replace the input"),
        ("a.png -o link.png", "would replace the input"),
        ("x -o x", "would replace the input"),
        ("a.png -o out.png --kernel copy --scale 2", "copy"),
        ("a.png -o out.png --scale 0.001", "no pixels"),
    ] {
        let error = fails(&mut desk.run(args));
        assert!(error.contains(expected), "{args}: {error}");
    }
    assert_eq!((desk.list("."), Png::read(desk.path("a.png"))), (before, Png::small(1)));
}

#[cfg(unix)]
mod unix {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    #[test]
    fn a_replaced_output_keeps_its_link_and_permissions() {
        let desk = Desk::new();
        Png::small(1).write(desk.path("a.png"));
        desk.write("target", "old");
        fs::set_permissions(desk.path("target"), fs::Permissions::from_mode(0o640)).unwrap();
        symlink("target", desk.path("out.png")).unwrap();
        succeeds(&mut desk.run("a.png -o out.png --kernel copy"));
        assert_eq!(Png::read(desk.path("target")), Png::small(1));
        assert_eq!(fs::metadata(desk.path("target")).unwrap().permissions().mode() & 0o777, 0o640);
    }

    #[test]
    fn a_name_need_not_be_unicode() {
        let desk = Desk::new();
        let name = std::ffi::OsStr::from_bytes(b"caf\xe9.png");
        Png::small(1).write(desk.path(name));
        succeeds(&mut desk.run(". -o out --json"));
        assert!(desk.path("out").join(name).is_file());
    }

    #[test]
    fn a_write_that_runs_out_of_room_leaves_the_old_output() {
        let desk = Desk::new();
        Png::noise((300, 300), png::ColorType::Rgba, png::BitDepth::Eight, 1).write(desk.path("a.png"));
        desk.write("out.png", "old");
        // A limit on file size fails a write part of the way through, as a full disk does.
        let mut limited = Command::new("sh");
        limited.current_dir(desk.path(".")).env("MESA_SHADER_CACHE_DISABLE", "true");
        limited.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$0\" run a.png -o out.png --kernel copy"]);
        assert!(fails(limited.arg(desk.run("").get_program())).contains("cannot write out.png"));
        assert_eq!((desk.read("out.png"), desk.list(".").len()), (b"old".to_vec(), 2));
    }
}
