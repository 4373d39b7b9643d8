//! Shader files in mpv's format, and colour tables, against known results.

use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Exr, Png};
use crate::support::{fails, json, planelink, validated};

const SIZE: (u32, u32) = (21, 10);
type Texel = [f32; 4];

struct Picture {
    size: (u32, u32),
    texels: Vec<Texel>,
}

impl Picture {
    fn of(png: &Png) -> Self {
        let texel = |samples: &[u32]| std::array::from_fn(|channel| samples[channel] as f32 / 65535.0);
        Self { size: png.size, texels: png.samples().chunks(4).map(texel).collect() }
    }

    fn at(&self, x: i32, y: i32) -> Texel {
        let (width, height) = (self.size.0 as i32, self.size.1 as i32);
        self.texels[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize]
    }

    #[track_caller]
    fn assert_is(&self, size: (u32, u32), colour: impl Fn(i32, i32) -> [f32; 3]) {
        assert_eq!(self.size, size);
        for (x, y) in (0..size.1 as i32).flat_map(|y| (0..size.0 as i32).map(move |x| (x, y))) {
            let (found, wanted) = (self.at(x, y), colour(x, y).map(|channel| channel.clamp(0.0, 1.0)));
            assert!(
                found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 4e-3),
                "{found:?} for {wanted:?} at {x}, {y}"
            );
        }
    }
}

fn rgb([red, green, blue, _]: Texel) -> [f32; 3] {
    [red, green, blue]
}

fn luma([red, green, blue, _]: Texel) -> f32 {
    0.2126 * red + 0.7152 * green + 0.0722 * blue
}

fn desk() -> (Desk, Picture) {
    let (desk, input) = (Desk::new(), Png::noise(SIZE, ColorType::Rgba, BitDepth::Sixteen, 1));
    input.write(desk.path("in.png"));
    (desk, Picture::of(&input))
}

/// Each text becomes a file, and they run in order.
fn result(desk: &Desk, files: &[&str], options: &str) -> Picture {
    let mut command = desk.run(&format!("in.png -o out.png --json {options}"));
    for (name, text) in ["a.glsl", "b.glsl", "c.glsl"].iter().zip(files) {
        desk.write(name, text);
        command.args(["--shader", name]);
    }
    assert_eq!(json(validated(&mut command))["route"], "image+inline");
    Picture::of(&Png::read(desk.path("out.png")))
}

fn pass(stage: &str, directives: &str, texel: &str) -> String {
    let directives =
        String::from_iter(directives.split(';').filter(|line| !line.is_empty()).map(|line| format!("//!{line}\n")));
    format!("//!HOOK {stage}\n//!BIND HOOKED\n{directives}vec4 hook() {{ return {texel}; }}\n")
}

#[test]
fn passes_save_and_bind_textures_of_sizes_that_they_work_out() {
    let (desk, input) = desk();
    let file = [
        pass("MAIN", "SAVE wide;WIDTH HOOKED.w 2 *;COMPONENTS 1;DESC Doubles", "texelFetch(HOOKED_raw, ivec2(gl_FragCoord) / ivec2(2, 1), 0)"),
        pass("MAIN", "WHEN wide.width 7 % 0 = !", "vec4(0)"),
        pass("MAIN", "BIND absent", "vec4(0)"),
        pass(
            "MAINPRESUB",
            "BIND wide;BIND MAIN;WHEN wide.w MAIN.w > OUTPUT.h 10 - 1 < *",
            "vec4(wide_texOff(vec2(0.5, 1)).r, MAIN_texOff(ivec2(-1, 0)).g, wide_size.x / 100.0 * wide_mul + HOOKED_texOff(0).a / 4.0, 0)",
        ),
    ]
    .concat();
    let found = result(&desk, &[&file], "");
    found.assert_is(SIZE, |x, y| [input.at(x, y + 1)[0], input.at(x - 1, y)[1], 0.67]);
    assert!(found.texels.iter().zip(&input.texels).all(|(ours, given)| (ours[3] - given[3]).abs() < 1e-3), "the alpha");
    for saved in [format!("\u{feff}{file}"), file.replace('\n', " \r\n")] {
        assert!(result(&desk, &[&saved], "").texels == found.texels);
    }
}

#[test]
fn neighbouring_files_share_one_run_through_the_stages() {
    let (desk, input) = desk();
    let stages = ["RGB", "NATIVE", "MAIN", "PREKERNEL", "POSTKERNEL", "SCALED", "PREOUTPUT", "OUTPUT"];
    // Each halves the picture and adds its own number, so the order shows. The one at NATIVE changes only the luma.
    let change = |(stage, number): (&&str, u8)| match *stage {
        "NATIVE" => pass(stage, "", "HOOKED_texOff(0) + vec4(0.125, 0, 0, 0)"),
        _ => pass(stage, "", &format!("HOOKED_texOff(0) / 2.0 + {number}.0 / 16.0")),
    };
    let passes = Vec::from_iter(stages.iter().zip(0..).map(change));
    let through = |first: f32| {
        (0..8).fold(first, |all, number| if number == 1 { all + 0.125 } else { all / 2.0 + number as f32 / 16.0 })
    };
    result(&desk, &[&passes[4..].concat(), &passes[..4].concat()], "")
        .assert_is(SIZE, |x, y| rgb(input.at(x, y)).map(through));
}

#[test]
fn luma_and_chroma_are_hooked_in_an_rgb_frame_and_no_pass_runs_twice() {
    let (desk, input) = desk();
    let (dimmed, grey) = (pass("LUMA", "", "HOOKED_texOff(0) - 0.25"), pass("CHROMA", "", "vec4(0.5)"));
    result(&desk, &[&dimmed], "").assert_is(SIZE, |x, y| rgb(input.at(x, y)).map(|channel| channel - 0.25));
    result(&desk, &[&grey, &dimmed], "").assert_is(SIZE, |x, y| [luma(input.at(x, y)) - 0.25; 3]);
    let scaled = pass("CHROMA_SCALED", "BIND LUMA", "vec4(0.5 * LUMA_size / HOOKED_size, 0, 0)");
    result(&desk, &[&scaled], "").assert_is(SIZE, |x, y| [luma(input.at(x, y)); 3]);
    let either = pass("LUMA", "HOOK RGB", "HOOKED_texOff(0) / 2.0");
    result(&desk, &[&either], "").assert_is(SIZE, |x, y| rgb(input.at(x, y)).map(|channel| channel / 2.0));
    let faded = result(&desk, &[&pass("ALPHA", "", "HOOKED_texOff(0) / 2.0")], "");
    assert!(faded.texels.iter().zip(&input.texels).all(|(ours, given)| (ours[3] - given[3] / 2.0).abs() < 1e-3));
}

#[test]
fn a_file_that_enlarges_sets_the_usual_size_and_says_when_it_does_nothing() {
    let (desk, input) = desk();
    let sizes = "WIDTH LUMA.w 3 *;HEIGHT LUMA.h 3 *;WHEN OUTPUT.w LUMA.w / 1.2 >";
    let larger = pass("LUMA", sizes, "texelFetch(HOOKED_raw, ivec2(HOOKED_pos * HOOKED_size), 0)");
    let files = [&*pass("CHROMA", "", "vec4(0.5)"), &larger];
    result(&desk, &files, "").assert_is((63, 30), |x, y| [luma(input.at(x / 3, y / 3)); 3]);
    let said = desk.run("in.png -o out.png --shader b.glsl --scale 1").output().unwrap().stderr;
    let said = String::from_utf8(said).unwrap();
    assert!(said.contains("b.glsl: it does nothing from 21x10 to 21x10, since the WHEN of line 5 is false"), "{said}");
}

#[test]
fn the_rest_of_the_way_is_scaled_as_upscale_does_it() {
    let (desk, _) = desk();
    // Noise would bring out the guard that `upscale` has against ringing.
    let wave =
        |at: u32| (30_000.0 + 20_000.0 * ((at / 4 % 21) as f32 / 3.0 + (at / 84 + at % 4) as f32 / 2.0).sin()) as u16;
    let bytes = (0..840).flat_map(|at| if at % 4 == 3 { u16::MAX } else { wave(at) }.to_be_bytes()).collect();
    Png { bytes, ..Png::read(desk.path("in.png")) }.write(desk.path("in.png"));
    for size in ["50x17", "8x25", "21x4"] {
        let wanted = result(&desk, &[], &format!("--size {size}"));
        result(&desk, &[&pass("MAIN", "", "HOOKED_texOff(0)")], &format!("--size {size}"))
            .assert_is(wanted.size, |x, y| rgb(wanted.at(x, y)));
    }
}

#[test]
fn an_offset_is_made_good_by_the_scaler_or_by_a_pass_that_aligns() {
    let (desk, input) = desk();
    let moved = |stage| pass(stage, "OFFSET 2 -1", "HOOKED_texOff(vec2(-2, 1))");
    let back = |x: i32, y: i32| input.at(x.min(18), y.max(1));
    result(&desk, &[&moved("MAIN")], "").assert_is(SIZE, |x, y| rgb(back(x, y)));
    let shown = pass("MAIN", "BIND CHROMA", "vec4(CHROMA_texOff(0).x, CHROMA_off + 0.5, 0)");
    let aligned = [moved("CHROMA"), pass("CHROMA", "OFFSET ALIGN", "HOOKED_texOff(0)"), shown].concat();
    result(&desk, &[&aligned], "")
        .assert_is(SIZE, |x, y| [(back(x, y)[2] - luma(back(x, y))) / 1.8556 + 0.5, 0.5, 0.5]);
}

#[test]
fn a_pass_can_have_light_and_differences() {
    let (desk, input) = desk();
    let light = |code: f32| if code > 0.04045 { ((code + 0.055) / 1.055).powf(2.4) } else { code / 12.92 };
    let file = [pass("LINEAR", "SAVE light", "HOOKED_texOff(0)"), pass("SIGMOID", "", "HOOKED_texOff(0)")].concat()
        + &pass(
            "OUTPUT",
            "BIND light",
            "vec4(light_texOff(0).r, delinearize(linearize(HOOKED_texOff(0))).g, fwidth(HOOKED_pos.y) + dFdx(HOOKED_pos.x), 0)",
        );
    result(&desk, &[&file], "").assert_is(SIZE, |x, y| [light(input.at(x, y)[0]), input.at(x, y)[1], 0.1 + 1.0 / 21.0]);
}

#[test]
fn linear_light_survives_a_pass_that_clips() {
    let desk = Desk::new();
    let input = Exr::bright((9, 7), false, &["B", "G", "R"]);
    input.write(desk.path("in.exr"));
    desk.write("a.glsl", pass("MAIN", "", "clamp(HOOKED_texOff(0), -1.0, 1.0)"));
    json(validated(&mut desk.run("in.exr -o out.exr --shader a.glsl --json")));
    let pairs = input.samples().into_iter().zip(Exr::read(desk.path("out.exr")).samples());
    let pairs = Vec::from_iter(pairs.map(|(given, found)| (f32::from_bits(given), f32::from_bits(found))));
    assert!(pairs.iter().any(|(given, _)| *given > 2.0));
    assert!(pairs.iter().all(|(given, found)| (given - found).abs() <= 0.015 * given.abs() + 1e-3), "{pairs:?}");
}

#[test]
fn a_compute_pass_has_its_own_workgroups() {
    let (desk, input) = desk();
    let file = "//!HOOK MAIN\n//!BIND HOOKED\n//!COMPUTE 8 4 4 4\n//!WIDTH HOOKED.w 2 *\n//!WHEN OUTPUT.w HOOKED.w >
        shared vec4 texels[4][4];
        void hook() {
            uvec2 own = gl_LocalInvocationID.xy;
            texels[own.y][3 - own.x] = texelFetch(HOOKED_raw, min(ivec2(gl_GlobalInvocationID), ivec2(HOOKED_size) - 1), 0);
            barrier();
            ivec2 at = ivec2(gl_GlobalInvocationID) * ivec2(2, 1);
            imageStore(out_image, at, texels[own.y][3 - own.x]);
            imageStore(out_image, at + ivec2(1, 0), vec4(HOOKED_map(at), target_size.x / input_size.x / 4.0, 0));
        }";
    let mapped = |x: i32, y: i32| [(x as f32 - 0.5) / 42.0, (y as f32 + 0.5) / 10.0, 0.5];
    result(&desk, &[file], "--size 42x10")
        .assert_is((42, 10), |x, y| if x % 2 == 0 { rgb(input.at(x / 2, y)) } else { mapped(x, y) });
}

#[test]
fn textures_and_buffers_have_their_data() {
    let (desk, _) = desk();
    let file = "//!TEXTURE line\n//!SIZE 2\n//!FORMAT r8\n//!FILTER LINEAR\n//!BORDER REPEAT\n00ff
        //!TEXTURE square\n//!SIZE 2 1\n//!FORMAT rgb16f\n//!BORDER MIRROR\n0000803e0000803e0000803e\n0000403f0000403f0000403f
        //!TEXTURE cube\n//!SIZE 1 1 2\n//!FORMAT rg16hf\n//!FILTER NEAREST\n//!BORDER CLAMP\n00000000 00300034
        //!BUFFER numbers\n//!VAR float first\n//!VAR float rest[2];\n0000003e000000000000000000000000 00000000000000000000000000000000 0000803d000000000000000000000000\n"
        .to_owned()
        + &pass("MAIN", "BIND line;BIND square;BIND cube;BIND numbers", "vec4(texture(line, 1.375).r, square_tex(vec2(1.25, 0)).b, cube_tex(vec3(9)).g + first + rest[1], 0)");
    result(&desk, &[&file], "").assert_is(SIZE, |_, _| [0.25, 0.75, 0.4375]);
}

#[test]
fn storage_lasts_from_frame_to_frame() {
    let (desk, input) = desk();
    let file = "//!TEXTURE last\n//!SIZE 32 32\n//!FORMAT rgba16f\n//!STORAGE\n
        //!BUFFER counts\n//!VAR vec3 unused\n//!VAR uint texels\n//!STORAGE\n
        //!HOOK MAIN\n//!BIND HOOKED\n//!BIND last\n//!BIND counts
        vec4 hook() { return vec4(imageLoad(last, ivec2(gl_FragCoord)).g, float(texels) / 1000.0, float(frame) / 4.0 + floor(random), 0); }
        //!HOOK OUTPUT\n//!BIND RGB\n//!BIND last\n//!BIND counts\n//!SAVE nothing
        vec4 hook() { imageStore(last, ivec2(gl_FragCoord), RGB_texOff(0)); atomicAdd(texels, 1u); return vec4(0); }";
    desk.write("a.glsl", file);
    ["b.png", "c.png"].into_iter().for_each(|name| desk.write(name, desk.read("in.png")));
    json(validated(&mut desk.run("in.png b.png c.png -o all --shader a.glsl --json")));
    Picture::of(&Png::read(desk.path("all/in.png"))).assert_is(SIZE, |_, _| [0.0; 3]);
    Picture::of(&Png::read(desk.path("all/c.png"))).assert_is(SIZE, |x, y| [input.at(x, y)[1], 0.42, 0.5]);
}

#[test]
fn parameters_are_values() {
    let (desk, _) = desk();
    let file = "//!PARAM gain\n//!DESC How bright\n//!TYPE DYNAMIC float\n//!MINIMUM 0\n//!MAXIMUM 1\n0.25
        //!PARAM taps\n//!TYPE DEFINE\n2\n//!PARAM side\n//!TYPE CONSTANT uint\n3\n//!PARAM way\n//!TYPE ENUM int\nOFF\nON
        //!HOOK MAIN\n//!WHEN way ON =
        #if taps == 2
        float all[side];
        #else
        float all[side + 1];
        #endif
        vec4 hook() { return vec4(gain, float(all.length()) / 10.0, float(way == ON), 0); }";
    result(&desk, &[file], "--set way=on").assert_is(SIZE, |_, _| [0.25, 0.3, 1.0]);
    result(&desk, &[file], "--set way=ON --set a.gain=0.5 --set taps=1 --set 1.side=5")
        .assert_is(SIZE, |_, _| [0.5, 0.6, 1.0]);
    assert!(fails(&mut desk.run("in.png -o out.png --shader a.glsl --set gain=2")).contains("gain goes from 0 to 1"));
    let described = json(planelink().args(["inspect", "--json"]).arg(desk.path("a.glsl")));
    assert_eq!(described["effect"]["values"][3]["words"], serde_json::json!(["OFF", "ON"]));

    let constants = "//!PARAM share\n//!TYPE DEFINE\n0.8\n//!PARAM gain\n//!TYPE float\n0.25\n//!HOOK MAIN\n\
                     #define GAIN gain\nconst float twice = 2.0 * GAIN;\nvec4 hook() { return vec4(share, twice, 0, 0); }";
    result(&desk, &[constants], "--set gain=0.1").assert_is(SIZE, |_, _| [0.8, 0.2, 0.0]);
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let (desk, _) = desk();
    let good = pass("MAIN", "", "vec4(0)");
    for (file, words) in [
        (format!("{good}\n{}", pass("MAIN", "DESC x", "oops")), "a.glsl:8: 'oops'"),
        (pass("MAIN", "WIDHT 2", "vec4(0)"), "a.glsl: line 3: \"WIDHT\" is no directive"),
        (pass("MAIN", "WIDTH MAIN.w * 2", "vec4(0)"), "line 3: WIDTH: \"MAIN.w * 2\" does not give one number"),
        (pass("MAIN", "WIDTH 1e9", "vec4(0)"), "a.glsl:1: its WIDTH is 1000000000"),
        (pass("OUTPUT", "HEIGHT 3", "vec4(0)"), "a.glsl:1: a pass cannot change the size of OUTPUT"),
        (pass("MAIN", "BIND DEPTH", "DEPTH_texOff(0)"), "a renderer's depth"),
        (
            format!("//!TEXTURE t\n//!SIZE 2\n//!FORMAT r8\n00\n{good}"),
            "line 1: texture t: it has 1 bytes, and needs 2",
        ),
        ("//!HOOK MAIN\n//!COMPUTE 64 64\nvoid hook() {}".to_owned(), "threads in a workgroup"),
        (
            "//!HOOK MAIN\n//!COMPUTE 8 8\nshared vec4 all[9000];\nvoid hook() { all[0].x = 1; }".to_owned(),
            "bytes of shared memory",
        ),
        ("#version 460\nvoid main() {}".to_owned(), "no //!HOOK line"),
    ] {
        desk.write("a.glsl", file);
        let error = fails(&mut desk.run("in.png -o out.png --shader a.glsl"));
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_colour_table_is_looked_up_by_tetrahedra_and_in_the_chains_order() {
    let (desk, input) = desk();
    // Only at white is blue 1, so a tetrahedron gives the least channel there, where a cube would give their product.
    let corners = (0..8).map(|corner| format!("{} {} {}\r\n", corner / 2 % 2, corner % 2, corner / 7));
    desk.write(
        "cube.CUBE",
        format!("\u{feff}# Made up\r\nTITLE \"No. #1\"\r\nLUT_3D_SIZE 2\r\n\r\n{}", String::from_iter(corners)),
    );
    desk.write("curve.cube", "LUT_1D_SIZE 3\nDOMAIN_MIN 0 0 0\nDOMAIN_MAX 1 1 2\n0 1 0\n1 0.5 0.5\n1\t0\t1\n");
    let cube = |[red, green, blue]: [f32; 3]| [green, red, red.min(green).min(blue)];
    let curve = |[red, green, blue]: [f32; 3]| [(2.0 * red).min(1.0), 1.0 - green, blue / 2.0];
    let halved = pass("RGB", "", "HOOKED_texOff(0) / 2.0");
    result(&desk, &[&halved], "--shader cube.CUBE --shader curve.cube")
        .assert_is(SIZE, |x, y| curve(cube(rgb(input.at(x, y)))).map(|channel| channel / 2.0));
}

#[test]
fn the_example_darkens_every_fourth_line() {
    let (desk, _) = desk();
    let white = Png::noise((40, 40), ColorType::Rgba, BitDepth::Sixteen, 1);
    Png { bytes: vec![255; white.bytes.len()], ..white }.write(desk.path("in.png"));
    let found = result(&desk, &[include_str!("../../../../../examples/crt.glsl")], "--set strength=0.6");
    assert!(found.at(21, 20)[0] == 1.0 && (found.at(21, 19)[0] - 0.4).abs() < 0.01 && found.at(0, 0)[0] == 0.0);
}
