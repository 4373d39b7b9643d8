//! How a video's numbers stand for colours, in ffmpeg's words. What a file does not say is guessed as players do.

#[derive(Clone, Debug)]
pub struct Colour {
    /// `gbr` for RGB.
    pub matrix: String,
    pub primaries: String,
    pub transfer: String,
    pub is_full: bool,
}

impl Colour {
    pub fn srgb() -> Self {
        Self { matrix: "gbr".into(), primaries: "bt709".into(), transfer: "iec61966-2-1".into(), is_full: true }
    }

    /// For a video in YUV that is stored at this size.
    pub fn usual([width, height]: [u32; 2]) -> Self {
        let (matrix, primaries) = match height {
            _ if width >= 1280 || height > 576 => ("bt709", "bt709"),
            576 => ("bt470bg", "bt470bg"),
            480 | 486 => ("smpte170m", "smpte170m"),
            _ => ("smpte170m", "bt709"),
        };
        Self { matrix: matrix.into(), primaries: primaries.into(), transfer: "bt709".into(), is_full: false }
    }

    /// The same colours in a pixel format of the other family.
    pub fn as_rgb(&self) -> Self {
        Self { matrix: "gbr".into(), is_full: true, ..self.clone() }
    }

    pub fn as_yuv(&self) -> Self {
        let matrix = if self.primaries == "bt2020" { "bt2020nc" } else { "bt709" };
        if self.matrix == "gbr" { Self { matrix: matrix.into(), is_full: false, ..self.clone() } } else { self.clone() }
    }

    /// The name that the filter `scale` has for its matrix, and the shares of red and blue in its luma.
    pub fn luma(&self) -> (&'static str, [f32; 2]) {
        match &*self.matrix {
            "bt470bg" | "smpte170m" => ("bt601", [0.299, 0.114]),
            "bt2020nc" | "bt2020c" => ("bt2020", [0.2627, 0.0593]),
            "fcc" => ("fcc", [0.3, 0.11]),
            "smpte240m" => ("smpte240m", [0.212, 0.087]),
            _ => ("bt709", [0.2126, 0.0722]),
        }
    }

    /// Its primaries and its transfer function as ITU-T H.273 numbers them, as far as effects are told of those.
    pub fn code_points(&self) -> [u8; 2] {
        let number =
            |name: &str, known: &[(&str, u8)]| known.iter().find(|(word, _)| *word == name).map_or(1, |found| found.1);
        let transfers = [("linear", 8), ("smpte2084", 16), ("arib-std-b67", 18)];
        [number(&self.primaries, &[("bt2020", 9), ("smpte432", 12)]), number(&self.transfer, &transfers)]
    }

    fn range(&self) -> &'static str {
        if self.is_full { "pc" } else { "tv" }
    }

    /// The filters that bring frames to this size, to these colours and to this pixel format.
    pub fn conversion(&self, [width, height]: [&str; 2], to: &Self, format: &str) -> String {
        // They take twice the time of the usual ones, with which going to RGB and back costs brightness a step or two.
        let flags = "flags=bicubic+accurate_rnd+full_chroma_int+full_chroma_inp";
        let ends = [("in", self), ("out", to)]
            .map(|(side, coding)| format!("{side}_color_matrix={}:{side}_range={}", coding.luma().0, coding.range()));
        format!("scale={width}:{height}:{flags}:{},format={format}", ends.join(":"))
    }

    /// The filter that tags frames.
    pub fn tagging(&self) -> String {
        let Self { matrix, primaries, transfer, .. } = self;
        format!("setparams=range={}:colorspace={matrix}:color_primaries={primaries}:color_trc={transfer}", self.range())
    }

    /// The same for an encoder, which has other names for a few.
    pub fn options(&self) -> [&str; 8] {
        let matrix = if self.matrix == "gbr" { "rgb" } else { &self.matrix };
        let transfer = match &*self.transfer {
            "bt470m" => "gamma22",
            "bt470bg" => "gamma28",
            other => other,
        };
        [
            "-color_range",
            self.range(),
            "-colorspace",
            matrix,
            "-color_primaries",
            &self.primaries,
            "-color_trc",
            transfer,
        ]
    }
}
