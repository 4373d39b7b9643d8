//! A damaged file is planned or refused, and never causes a panic.

use planelink_mpv::{Argument, File, Frame, Plan, usual_scale};

const FILE: &str = "//!PARAM gain\n//!TYPE float\n//!MINIMUM 0\n//!MAXIMUM 2\n1\n//!PARAM way\n//!TYPE ENUM DEFINE\nOFF\nON
//!TEXTURE table\n//!SIZE 1 1 1\n//!FORMAT rgb16f\n//!FILTER LINEAR\n//!BORDER MIRROR\n000000000000
//!TEXTURE last\n//!SIZE 8 8\n//!FORMAT r32u\n//!STORAGE\n\n//!BUFFER counts\n//!VAR mat2x3 all[4]\n//!STORAGE\n
//!HOOK LUMA\n//!BIND HOOKED\n//!BIND table\n//!WIDTH LUMA.w 2 *\n//!HEIGHT LUMA.h gain + 2 *\n//!OFFSET -0.5 1\nHOOKED gain
//!HOOK CHROMA\n//!HOOK ALPHA\n//!BIND HOOKED\n//!BIND LUMA\n//!OFFSET ALIGN\n//!SAVE more\n//!COMPONENTS 2\nHOOKED LUMA
//!HOOK NATIVE\n//!HOOK RGB\n//!BIND more\n//!BIND counts\n//!COMPUTE 16 8 8 8\n//!WHEN way OFF = OUTPUT.w 3 % ! +\nmore
//!HOOK SIGMOID\n//!HOOK OUTPUT\n//!BIND MAIN\n//!BIND last\n//!BIND DEPTH\n//!SAVE more\nMAIN DEPTH fwidth";
const ODD_WORDS: [&str; 12] = ["0", "-1", "1e39", "nan", "4294967295", "32768", "", "é", "/", "HOOKED", "[", "\n"];

fn mutant(random: &mut fastrand::Rng) -> String {
    let mut words = Vec::from_iter(FILE.split_inclusive([' ', '\n']).map(str::to_owned));
    for _ in 0..random.usize(1..4) {
        let (at, other) = (random.usize(..words.len()), random.usize(..words.len()));
        let end = &words[at][words[at].trim_end().len()..];
        words[at] = match random.u8(..4) {
            0 => words[at].chars().take(random.usize(..4)).collect(),
            1 => format!("{}{end}", words[other].trim_end()),
            2 => words[other].clone(),
            _ => format!("{}{end}", random.choice(ODD_WORDS).unwrap()),
        };
    }
    words.concat()
}

#[test]
fn a_damaged_file_is_planned_or_refused() {
    let planned = (0..20_000).filter(|seed| {
        let random = &mut fastrand::Rng::with_seed(*seed);
        let Ok(file) = File::read("fuzz", &mutant(random)) else { return false };
        let [input, output] = [(); 2].map(|()| [random.u32(1..40), random.u32(1..40)]);
        let frame = Frame { input, output, depth: Some(input), can_sample_colour: random.bool(), ..Frame::default() };
        let files = [(&file, Vec::from_iter(file.parameters.iter().map(|parameter| parameter.default)))];
        assert!(usual_scale(&[&file]).is_none_or(|scale| scale >= 1.0), "seed {seed}");
        let Ok(plan) = Plan::new(&files, &frame) else { return false };
        for dispatch in &plan.dispatches {
            let image = |argument: &Argument| {
                if let Argument::Image(at, sampling) = argument { Some((*at, sampling.is_some())) } else { None }
            };
            let images = Vec::from_iter(dispatch.arguments.iter().filter_map(image));
            assert!(images.iter().all(|(at, is_sampled)| !images.contains(&(*at, !is_sampled))), "seed {seed}");
        }
        plan.dispatches.last().unwrap().stores_output
    });
    assert!((1000..19_000).contains(&planned.count()));
}
