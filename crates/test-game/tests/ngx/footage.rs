//! The showcase's frames, and how near pictures come to its reference.

use std::{
    fs::{self, File},
    io::BufReader,
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

use crate::rig::built;

/// The reference is of the frame before the last, so that a late output has a frame to show in.
pub const FRAMES: u32 = 18;
pub const JUDGED: usize = FRAMES as usize - 2;
pub const RENDER: [usize; 2] = [96, 54];
pub const OUTPUT: [usize; 2] = [288, 162];

pub type Picture = Vec<[f32; 4]>;

pub struct Footage {
    pub folder: PathBuf,
    /// What the showcase's own temporal upscaler reaches.
    pub psnr: f64,
    reference: Vec<u8>,
}

/// Made once for each build of the showcase, since tests may each have a process of their own.
pub static FOOTAGE: LazyLock<Footage> = LazyLock::new(|| {
    let (showcase, folder) = (built("planelink-showcase"), built("game").with_file_name("footage"));
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let run = |size: &str, frames: u32, more: &[&str], into: &str| {
        let mut command = Command::new(&showcase);
        command
            .args(["--cpu", "--size", size, "--frames", &frames.to_string()])
            .args(more)
            .arg("--save")
            .arg(folder.join(into));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    let time_of = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    if time_of(folder.join("scores")) < time_of(showcase.clone()) {
        for (size, drawn) in [("240x135", "80x45"), ("288x162", "96x54"), ("336x189", "112x63"), ("864x486", "288x162")]
        {
            run(size, FRAMES, &["--headless", "--raw"], drawn);
        }
        fs::write(folder.join("scores"), run("288x162", JUDGED as u32 + 1, &["--compare"], "")).unwrap();
    }
    let scores = fs::read_to_string(folder.join("scores")).unwrap();
    let psnr = scores.split_whitespace().skip_while(|word| *word != "temporal").nth(1).unwrap().parse().unwrap();
    let mut reader =
        png::Decoder::new(BufReader::new(File::open(folder.join("reference.png")).unwrap())).read_info().unwrap();
    let mut reference = vec![0; 3 * OUTPUT[0] * OUTPUT[1]];
    reader.next_frame(&mut reference).unwrap();
    Footage { folder, psnr, reference }
});

impl Footage {
    pub fn psnr_of(&self, picture: &Picture) -> f64 {
        let srgb = |light: f32| {
            255.0
                * if light > 0.003_130_8 {
                    1.055 * light.min(1.0).powf(1.0 / 2.4) - 0.055
                } else {
                    12.92 * light.max(0.0)
                }
        };
        let pairs = picture.iter().flat_map(|texel| &texel[..3]).zip(&self.reference);
        let squares: f64 = pairs.map(|(ours, truth)| f64::from(srgb(*ours) - f32::from(*truth)).powi(2)).sum();
        10.0 * (255.0 * 255.0 * self.reference.len() as f64 / squares).log10()
    }

    /// The numbers of one of a frame's files.
    pub fn numbers(&self, number: usize, ending: &str) -> Vec<f32> {
        let bytes = fs::read(self.folder.join(format!("{}x{}/{number:04}.{ending}", RENDER[0], RENDER[1]))).unwrap();
        match ending.ends_with("f16") {
            true => bytes.as_chunks().0.iter().map(|pair| half::f16::from_le_bytes(*pair).into()).collect(),
            false => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        }
    }

    /// A frame's colour at its texels' centres, by Catmull-Rom within the nearest four samples.
    pub fn without_jitter(&self, number: usize) -> Vec<f32> {
        let (colour, jitter) = (self.numbers(number, "colour.f16"), planelink_effects::temporal::jitter(number as u32));
        let taps = |axis: usize, at: usize| {
            let (first, t) = (at as f32 + (-jitter[axis]).floor(), (-jitter[axis]).rem_euclid(1.0));
            let weights = [
                -t * (1.0 - t).powi(2),
                2.0 - t * t * (5.0 - 3.0 * t),
                t * (1.0 + 4.0 * t - 3.0 * t * t),
                t * t * (t - 1.0),
            ];
            [0, 1, 2, 3].map(|tap| (((first + tap as f32 - 1.0) as usize).min(RENDER[axis] - 1), weights[tap] / 2.0))
        };
        let number = |index: usize| {
            let (across, down) = (taps(0, index / 4 % RENDER[0]), taps(1, index / 4 / RENDER[0]));
            let at = |i: usize, j: usize| colour[4 * (down[j].0 * RENDER[0] + across[i].0) + index % 4];
            let sum: f32 = (0..16).map(|tap| at(tap % 4, tap / 4) * across[tap % 4].1 * down[tap / 4].1).sum();
            let near = [at(1, 1), at(2, 1), at(1, 2), at(2, 2)];
            sum.clamp(near.into_iter().fold(f32::MAX, f32::min), near.into_iter().fold(f32::MIN, f32::max))
        };
        (0..colour.len()).map(number).collect()
    }

    /// A frame enlarged bilinearly, with its jitter taken out.
    pub fn plain(&self, number: usize) -> Picture {
        let (colour, jitter) = (self.numbers(number, "colour.f16"), planelink_effects::temporal::jitter(number as u32));
        let texel = |index: usize| {
            let [x, y] = [(0, index % OUTPUT[0]), (1, index / OUTPUT[0])]
                .map(|(axis, at)| (at as f32 + 0.5) / 3.0 - jitter[axis] - 0.5);
            let taps = |at: f32, side: usize| {
                [(at.floor(), 1.0 - (at - at.floor())), (at.floor() + 1.0, at - at.floor())]
                    .map(|(at, weight)| ((at as usize).min(side - 1), weight))
            };
            let mixed = |channel: usize| {
                let row = |(j, weight): (usize, f32)| {
                    taps(x, RENDER[0]).map(|(i, across)| colour[4 * (j * RENDER[0] + i) + channel] * across * weight)
                };
                taps(y, RENDER[1]).into_iter().flat_map(row).sum()
            };
            [mixed(0), mixed(1), mixed(2), 0.25]
        };
        (0..OUTPUT[0] * OUTPUT[1]).map(texel).collect()
    }
}

pub fn distance(one: &Picture, other: &Picture) -> f32 {
    assert_eq!(one.len(), other.len());
    let apart = one.as_flattened().iter().zip(other.as_flattened()).map(|(one, other)| (one - other).abs());
    apart.max_by(f32::total_cmp).unwrap()
}
