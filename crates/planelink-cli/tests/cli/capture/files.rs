//! What needs no driver: `inspect`, `import`, `diff` of files, and the checks of `launch`.

use serde_json::json;

use super::FIRST_VERSION;
use super::folder::{Folder, assert_has, each, exits, floats, json};

const PTX: &str = include_str!("programs/kernels.ptx");
const MANIFEST: &str = "kernel reach_add\nlaunch 4 3 2 32 2 1 16\nargs 16\nalloc 0 0x7f0000200000 12\npointer 0 0 4\n";
const MANIFEST_PATH: &str = "dumps/replay/replay-000007-reach_add/manifest.txt";

fn with_capture() -> Folder {
    let folder = Folder::new();
    folder.write("c", FIRST_VERSION);
    folder
}

/// Three launches as d4r dumps them: one with both halves, one with a texture, and one with only its outputs.
pub fn write_dumps(folder: &Folder) {
    let words = |words: [u64; 2]| words.map(u64::to_le_bytes).concat();
    folder.write(MANIFEST_PATH, MANIFEST);
    folder.write("dumps/replay/replay-000007-reach_add/args.bin", words([0x7f00_0020_0004, 0x3f80_0000_0000_0002]));
    folder.write("dumps/replay/replay-000007-reach_add/alloc-0.bin", floats(&[1.0, 2.0, 3.0]));
    folder.write(
        "dumps/dump/launch-007-reach_add-arg000-buffer-base0x7f0000200000+0x4-fmt-1.bin",
        floats(&[1.0, 3.0, 4.0]),
    );

    let manifest =
        "kernel reach_texture\nlaunch 1 1 1 1 1 1 0\nargs 16\ntexture 0\nalloc 0 0x7f0000400000 8\npointer 8 0 0\n";
    folder.write("dumps/replay/replay-000009-reach_texture/manifest.txt", manifest);
    folder.write("dumps/replay/replay-000009-reach_texture/args.bin", words([0x7f11_0000_0000, 0x7f00_0040_0000]));
    folder.write("dumps/replay/replay-000009-reach_texture/alloc-0.bin", [0; 8]);
    folder.write("dumps/dump/launch-009-reach_texture-arg000-texture-2x1x1-fmt32.bin", floats(&[5.0, 6.0]));
    folder.write(
        "dumps/dump/launch-009-reach_texture-arg008-buffer-base0x7f0000400000+0x0-fmt-1.bin",
        floats(&[6.0, 5.0]),
    );

    folder.write("dumps/dump/launch-1010-reach_list-arg016-buffer-base0x7f0000600000+0x0-fmt-1.bin", [1; 4]);
}

#[test]
fn inspect_lists_launches_arguments_and_buffers() {
    let text = exits(0, &mut with_capture().planelink("inspect c")).0;
    for part in [
        "launch 0: reach_add\n  grid 4,3,2, block 32,2,1, 16 shared bytes",
        "= buffer 0 + 0x8\n  argument 1 at +8: 998 (u32)\n  argument 2 at +12: 1.5 (f32)",
        "changed (argument at +0)",
        "changed, holds pointers (global state)",
        "240 bytes in a 5×3 array of 4 × f32, unchanged",
        "4 launches",
    ] {
        assert_has(&text, part);
    }
    assert!(!text.contains("no PTX"));
}

#[test]
fn a_buffer_exports_as_raw_npy_png_and_exr() {
    let folder = with_capture();
    let export = |code, options: &str| exits(code, &mut folder.planelink(&format!("inspect c --buffer 0 {options}"))).1;
    export(0, "--launch 0 -o before --before --as f32 --offset 4 --shape 3");
    export(0, "--launch 0 -o after --as f32 --offset 4 --shape 3");
    assert_eq!([folder.read("before"), folder.read("after")], [floats(&[0.25, 0.5, 0.75]), floats(&[0.25, 2.0, 2.25])]);

    for (name, offset) in [("decimal", "012"), ("hex", "0xc")] {
        export(0, &format!("--launch 0 -o {name} --before --as f32 --offset {offset} --shape 1"));
        assert_eq!(folder.read(name), floats(&[0.75]));
    }

    export(0, "--launch 3 -o texture.npy");
    let npy = folder.read("texture.npy");
    assert!(npy.starts_with(b"\x93NUMPY\x01\x00\x76\x00{"));
    let header = String::from_utf8_lossy(&npy[10..128]).replace(' ', "");
    assert!(["'descr':'<f4'", "'fortran_order':False", "'shape':(3,5,4"].iter().all(|part| header.contains(part)));
    assert_eq!(npy[128..], floats(&Vec::from_iter((0..60).map(|at| at as f32 * 0.25))));

    export(0, "--launch 3 -o texture.PNG");
    let mut png = png::Decoder::new(std::io::Cursor::new(folder.read("texture.PNG"))).read_info().unwrap();
    let mut pixels = [0; 5 * 3 * 8];
    assert_eq!(png.next_frame(&mut pixels).unwrap().width, 5);
    assert_eq!(pixels[..10], [0, 0, 0x40, 0, 0x80, 0, 0xbf, 0xff, 0xff, 0xff]);

    export(0, "--launch 3 -o texture.exr");
    let image = exr::prelude::read_first_flat_layer_from_file(folder.path("texture.exr")).unwrap();
    let red = image.layer_data.channel_data.list.last().unwrap();
    assert!(red.sample_data.values_as_f32().eq((0..15).map(|at| at as f32)));

    assert_has(&export(1, "--launch 0 -o after"), "already exists");
    assert_has(&export(1, "--launch 0 -o x.png"), "needs a shape");
    assert_has(&export(1, "--launch 0 -o x --shape 99999999999,99999999999"), "need more than");
    assert_has(&exits(1, &mut folder.planelink("inspect c --launch 0 -o a.npy")).1, "give --buffer");
    assert_has(&export(1, "--launch 9 -o x"), "there is no launch 9");
}

#[test]
fn truncated_damaged_and_newer_captures_get_clear_errors() {
    let folder = with_capture();
    folder.write("cut", &FIRST_VERSION[..FIRST_VERSION.len() - 300]);
    let (listed, error) = exits(1, &mut folder.planelink("inspect cut"));
    assert_has(&listed, "launch 2: reach_global");
    assert_has(&error, "cut is truncated after 3 whole launches");
    exits(0, &mut folder.planelink("inspect cut --launch 2 --output e"));

    for (name, at, message) in [("damaged", 100, "is damaged at byte 12"), ("newer", 8, "needs a newer planelink")] {
        let mut bytes = FIRST_VERSION.to_vec();
        bytes[at] += 1;
        folder.write(name, bytes);
        assert_has(&exits(1, &mut folder.planelink(&format!("inspect {name}"))).1, message);
    }
    folder.write("text", "hello");
    for (other, message) in
        [("cut", "truncated"), ("newer", "newer"), ("text", "not a planelink"), ("none", "cannot open")]
    {
        assert_has(&exits(2, &mut folder.planelink(&format!("diff c {other}"))).1, message);
        assert_has(&exits(2, &mut folder.planelink(&format!("diff {other} c"))).1, message);
    }
}

#[test]
fn diff_measures_raw_files() {
    let folder = Folder::new();
    folder.write("a", floats(&[1.0, 8.0, 3.0, 4.0]));
    folder.write("b", floats(&[1.0, 8.0, 3.5, 4.0]));
    folder.write("broken", floats(&[f32::NAN, 8.0, f32::INFINITY, 4.0]));
    folder.write("near", floats(&[1.0, 8_f32.next_up().next_up(), 3.0, 4.0]));
    folder.write("short", floats(&[1.0]));
    let found = |other: &str| json(1, &mut folder.planelink(&format!("diff a {other} --as f32")))["difference"].clone();
    let b = found("b");
    assert_eq!(json!([b["count"], b["first_offset"], b["max_error"]]), json!([1, 8, 0.5]));
    assert!((b["psnr"].as_f64().unwrap() - 20.0 * 32_f64.log10()).abs() < 1e-9);
    let broken = found("broken");
    assert_eq!(json!([broken["count"], broken["new_nans"], broken["new_infinities"]]), json!([2, 1, 1]));

    for (arguments, code) in [
        ("a a", 0),
        ("a short", 1),
        ("a b --as f32 --atol 0.5", 0),
        ("a b --as f32 --atol 0.4", 1),
        ("a b --as f32 --rtol 0.17", 0),
        ("a b --as f32 --rtol 0.16", 1),
        ("a near --as f32 --ulp 2", 0),
        ("a near --as f32 --ulp 1", 1),
        ("a broken --as f32 --atol 1e30", 1),
        ("a b --atol 1", 2),
        ("a b --as f24", 2),
    ] {
        exits(code, &mut folder.planelink(&format!("diff {arguments}")));
    }

    exits(1, &mut folder.planelink("diff a broken --as f32 --heat-map heat.png --width 2"));
    let mut pixels = [1; 12];
    png::Decoder::new(std::io::Cursor::new(folder.read("heat.png")))
        .read_info()
        .unwrap()
        .next_frame(&mut pixels)
        .unwrap();
    assert_eq!(pixels, [0, 255, 255, 0, 0, 0, 0, 255, 255, 0, 0, 0]);
}

#[test]
fn launch_refuses_bad_words_before_it_loads_a_driver() {
    let folder = Folder::new();
    folder.write("module", PTX);
    folder.write("a/data", [0; 16]);
    folder.write("b/data", [0; 16]);
    for (words, message) in [
        ("0x12g", "`0x12g` is not a word"),
        ("1.5", "not a word"),
        ("0x", "not a word"),
        ("18446744073709551616", "not a word"),
        ("@a/data#0x11", "past the end"),
        ("@a/data#-1", "past the end"),
        ("@a/data#0xz", "not an offset"),
        ("@a/data @b/data", "would both be written to data.out"),
        ("@missing#0x10", "cannot read missing"),
        ("@a", "not a file"),
    ] {
        let line = format!("launch module reach_add 1,1,1 1,1,1 0 out {words} --driver ./none");
        assert_has(&exits(1, &mut folder.planelink(&line)).1, message);
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn import_joins_the_two_dump_formats() {
    let folder = Folder::new();
    write_dumps(&folder);
    folder.write("module", PTX);
    exits(0, &mut folder.planelink("import dumps --module module -o c"));
    let listing = json(0, &mut folder.planelink("inspect c"));
    assert_eq!(each(&listing, "ordinal"), [7, 9, 1010]);
    let first = &listing["launches"][0];
    assert_eq!(json!([first["grid"], first["buffers"][0]["changed"]]), json!([[4, 3, 2], true]));

    exits(0, &mut folder.planelink("import dumps/dump --module module -o outputs"));
    assert_eq!(json(0, &mut folder.planelink("diff c outputs"))["unchecked"], 0);
    exits(0, &mut folder.planelink("import dumps/replay --module module -o inputs"));
    let text = exits(0, &mut folder.planelink("diff c inputs --launch 0")).0;
    assert_has(&text, "only the inputs of 1 launch were compared");
    folder.write(MANIFEST_PATH, format!("\u{feff}{}\n\n", MANIFEST.replace('\n', " \r\n").replace(' ', "\t ")));
    exits(0, &mut folder.planelink("import dumps --module module -o windows"));
    assert_eq!(folder.read("windows"), folder.read("c"));
}

#[test]
fn import_names_what_is_wrong_and_leaves_no_capture() {
    let folder = Folder::new();
    write_dumps(&folder);
    folder.write("module", PTX);
    for (old, new, message) in [
        ("launch 4 3", "launch 4,3", "line 2"),
        ("launch 4 ", "launch 4294967296 ", "too large"),
        ("args 16", "args 24", "args.bin has another size"),
        (" 12\n", " 99999999999999\n", "has 12 bytes"),
        ("pointer 0 0 4", "pointer 0 1 4", "names no `alloc`"),
        ("pointer 0 0 4", "pointer 12 0 4", "disagrees"),
        ("pointer 0 0 4", "", "cut short"),
        (&MANIFEST[MANIFEST.find("alloc").unwrap()..], "", "cut short"),
        (&MANIFEST[MANIFEST.find("args").unwrap()..], "", "cut short"),
        ("kernel reach_add", "kernel other", "no module given has the kernel other"),
    ] {
        folder.write(MANIFEST_PATH, MANIFEST.replace(old, new));
        assert_has(&exits(1, &mut folder.planelink("import dumps --module module -o c")).1, message);
        assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
    }
}

#[test]
fn inspect_says_when_a_module_has_no_ptx() {
    let folder = Folder::new();
    write_dumps(&folder);
    // A fatbin with one compressed cubin, for sm_90.
    let words: [u64; 11] = [0x0010_0001_ba55_ed50, 72, 64 << 32 | 2, 8, 8, 90 << 32, 0, 0x8000, 0, 0, 0];
    folder.write("module", words.map(u64::to_le_bytes).concat());
    exits(0, &mut folder.planelink("import dumps --module module -o c"));
    assert_has(&exits(0, &mut folder.planelink("inspect c")).0, "no PTX: it runs only on its own kind of GPU (sm_90)");
}

#[test]
fn one_launch_becomes_a_capture_of_its_own() {
    let folder = with_capture();
    exits(0, &mut folder.planelink("inspect c --launch 3 -o one.plcap"));
    assert_has(&exits(0, &mut folder.planelink("inspect one.plcap")).0, "launch 0: reach_texture");
    exits(0, &mut folder.planelink("diff c one.plcap --launch 3"));
}

#[test]
fn a_pl_plane_gives_its_buffer_a_shape_and_damage_to_an_input_is_never_the_same() {
    let (folder, dump) = (Folder::new(), "dumps/replay-000000-k");
    let plane = [0x7f00_0000_0004, 0, 0, 0, 12, 2 << 32, 2 | 18 << 32 | 1 << 48].map(u64::to_le_bytes).concat();
    let texels = floats(&[9.0, 1.0, 2.0, 9.0, 3.0, 4.0]);
    folder.write(&format!("{dump}/args.bin"), plane);
    folder.write(&format!("{dump}/alloc-0.bin"), &texels);
    folder.write(
        &format!("{dump}/manifest.txt"),
        "kernel k\nlaunch 1 1 1 1 1 1 0\nargs 56\nalloc 0 0x7f0000000000 24\npointer 0 0 4",
    );
    folder.write("dumps/launch-000-k-arg0-buffer-base0x7f0000000000+0x4-fmt-1.bin", [0; 24]);
    let ptx = "\u{feff}.version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k(.param .align 8 .b8 p[56])\n{\nret;\n}\n";
    folder.write("module", Vec::from_iter(ptx.encode_utf16().flat_map(u16::to_le_bytes)));
    exits(0, &mut folder.planelink("import dumps --module module -o c"));
    assert_has(&exits(0, &mut folder.planelink("inspect c")).0, "a pl_plane of 2x2, R32Float");
    exits(0, &mut folder.planelink("inspect c --launch 0 --buffer 0 --before -o plane.npy"));
    assert_eq!(folder.read("plane.npy")[128..], floats(&[1.0, 2.0, 3.0, 4.0]));

    let mut damaged = folder.read("c");
    let at = damaged.windows(texels.len()).position(|bytes| bytes == texels).unwrap();
    damaged[at] ^= 1;
    folder.write("damaged", damaged);
    assert_has(&exits(2, &mut folder.planelink("diff c damaged")).1, "damaged");
}
