//! What an HDR video says of the display that it was mastered on, and of its brightest light.

use serde_json::Value;

use super::stream::ratio;

#[derive(Clone, Copy, Default)]
pub struct Hdr {
    /// The x and y of red, green, blue and white, and then the most and the least light, in cd/m².
    pub display: Option<[f64; 10]>,
    /// Of any pixel, and of any frame's mean.
    pub light: Option<[u64; 2]>,
}

impl Hdr {
    /// From ffprobe's lists of side data.
    pub fn of<'a>(mut side_data: impl Iterator<Item = &'a Value> + Clone) -> Self {
        const NAMES: &str =
            "red_x red_y green_x green_y blue_x blue_y white_point_x white_point_y max_luminance min_luminance";
        let display = side_data.clone().find_map(|data| {
            let numbers = NAMES.split(' ').map(|name| Some(ratio(data[name].as_str()?).unwrap_or(0.0)));
            numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
        });
        Self {
            display,
            light: side_data.find_map(|data| Some([data["max_content"].as_u64()?, data["max_average"].as_u64()?])),
        }
    }

    pub fn count(&self) -> usize {
        usize::from(self.display.is_some()) + usize::from(self.light.is_some())
    }

    /// The options that tell an encoder, which older versions of ffmpeg do not.
    pub fn options_of(&self, encoder: &str) -> Option<[String; 2]> {
        let (option, always, [display, light], units) = match encoder {
            "libx264" => ("-x264-params", None, ["mastering-display", "cll"], Some([50_000.0, 10_000.0])),
            "libx265" => {
                ("-x265-params", Some("log-level=error"), ["master-display", "max-cll"], Some([50_000.0, 10_000.0]))
            }
            "libsvtav1" => ("-svtav1-params", None, ["mastering-display", "content-light"], None),
            _ => return None,
        };
        let display = self.display.map(|numbers| {
            let counted = |at: usize| units.map_or(numbers[at], |units| (numbers[at] * units[at / 8]).round());
            let [rx, ry, gx, gy, bx, by, wx, wy, most, least] = std::array::from_fn(counted);
            format!("{display}=G({gx},{gy})B({bx},{by})R({rx},{ry})WP({wx},{wy})L({most},{least})")
        });
        let light = self.light.map(|[pixel, mean]| format!("{light}={pixel},{mean}"));
        let all = Vec::from_iter([always.map(str::to_owned), display, light].into_iter().flatten());
        (!all.is_empty()).then(|| [option.to_owned(), all.join(":")])
    }
}
