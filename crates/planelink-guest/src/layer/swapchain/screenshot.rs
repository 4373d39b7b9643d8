//! Writes a frame to files, as it was drawn and as it was shown.

use std::{
    error::Error,
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use ash::vk;
use planelink::Format;

use super::formats;
use crate::{notice, settings};

const SIDES: [&str; 2] = ["before", "after"];

pub struct Screenshot {
    pub format: vk::Format,
    /// Before the work, and after it.
    pub pictures: [(vk::Extent2D, Vec<u8>); 2],
}

fn folder() -> PathBuf {
    let chosen = settings::current().and_then(|settings| settings.save_to.clone());
    let usual = || {
        etcetera::home_dir()
            .ok()
            .into_iter()
            .flat_map(|home| [home.join("Pictures"), home])
            .find(|folder| folder.is_dir())
    };
    chosen.or_else(usual).unwrap_or_else(std::env::temp_dir)
}

impl Screenshot {
    /// Says where it went, or why it did not.
    pub fn save(self) {
        let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        let (folder, stored) = (folder(), formats::of_planes(self.format).unwrap_or(Format::Rgba8Unorm));
        let ending = if stored.has_floats() { "exr" } else { "png" };
        let paths = SIDES.map(|side| folder.join(format!("planelink-{time}-{side}.{ending}")));
        let written = std::fs::create_dir_all(&folder).map_err(Into::into).and_then(|()| {
            paths
                .iter()
                .zip(&self.pictures)
                .try_for_each(|(path, (size, texels))| self.write(path, stored, *size, texels))
        });
        match written {
            Ok(()) => notice::alert(format_args!("saved {} and -after.{ending}", paths[0].display())),
            Err(error) => notice::alert(format_args!("the frame cannot be saved in {}: {error}", folder.display())),
        }
    }

    /// A file that is not whole is removed.
    fn write(&self, path: &Path, stored: Format, size: vk::Extent2D, texels: &[u8]) -> Result<(), Box<dyn Error>> {
        let mut file = BufWriter::new(File::create_new(path)?);
        let written = self.encode(&mut file, stored, size, texels).and_then(|()| Ok(file.flush()?));
        written.inspect_err(|_| drop(std::fs::remove_file(path)))
    }

    fn encode(
        &self,
        file: &mut BufWriter<File>,
        stored: Format,
        size: vk::Extent2D,
        texels: &[u8],
    ) -> Result<(), Box<dyn Error>> {
        let (bytes, [width, height]) =
            (stored.texel_bytes() as usize, [size.width, size.height].map(|side| side as usize));
        // A window's alpha is seldom meant to be seen.
        let colour = |place: usize| {
            let [red, green, blue, _] = formats::decode(self.format, &texels[place * bytes..][..bytes]);
            [red, green, blue]
        };
        if stored.has_floats() {
            use exr::prelude::{Image, SpecificChannels, Vec2, WritableImage};
            let channels = SpecificChannels::rgb(|Vec2(x, y)| <(f32, f32, f32)>::from(colour(y * width + x)));
            return Ok(Image::from_channels((width, height), channels).write().non_parallel().to_unbuffered(file)?);
        }
        let (is_deep, mut encoder) = (stored != Format::Rgba8Unorm, png::Encoder::new(file, size.width, size.height));
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_depth(if is_deep { png::BitDepth::Sixteen } else { png::BitDepth::Eight });
        encoder.set_compression(png::Compression::Fast);
        // The high byte of 257 times a byte is that byte.
        let codes = (0..width * height).flat_map(colour).map(|value| ((value * 65535.0).round() as u16).to_be_bytes());
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&Vec::from_iter(
            codes.flat_map(|code| code.into_iter().take(1 + usize::from(is_deep))),
        ))?;
        Ok(writer.finish()?)
    }
}
