//! Image files. Stored values are never tone-mapped or colour-converted.

mod array;
mod exr_file;
mod jpeg_file;
mod other_file;
mod picture;
mod png_file;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use image::ImageFormat;

pub use self::array::Array;
pub use self::picture::{Picture, Precision, Shape, Tags};

pub const KINDS_READ: &str = "PNG, JPEG, EXR, WebP, TIFF, BMP, TGA, Radiance HDR, DDS, PNM, QOI or .npy";

/// A kind of image file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Png,
    Jpeg,
    Exr,
    Npy,
    Other(ImageFormat),
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe could wait for ever, and its start could not be read twice.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut start = Vec::new();
    File::open(path)?.take(1024).read_to_end(&mut start)?;
    Ok(start)
}

impl Container {
    fn of_format(format: ImageFormat) -> Option<Self> {
        match format {
            ImageFormat::Png => Some(Self::Png),
            ImageFormat::Jpeg => Some(Self::Jpeg),
            ImageFormat::OpenExr => Some(Self::Exr),
            other => other.reading_enabled().then_some(Self::Other(other)),
        }
    }

    /// What a file holds, going by its first bytes. TGA has no mark, and so goes by its name.
    pub fn of_content(path: &Path) -> io::Result<Option<Self>> {
        let (start, named) = (start_of(path)?, Self::of_name(path));
        Ok(match image::guess_format(&start).ok().and_then(Self::of_format) {
            _ if start.starts_with(b"\x93NUMPY") => Some(Self::Npy),
            _ if start.starts_with(b"\x89PNG") => Some(Self::Png),
            // Any file can start with their two letters.
            Some(Self::Other(ImageFormat::Bmp | ImageFormat::Pnm)) if named.is_none() => None,
            found => found.or(named.filter(|named| *named == Self::Other(ImageFormat::Tga))),
        })
    }

    /// What a file's name promises.
    pub fn of_name(path: &Path) -> Option<Self> {
        let ending = path.extension()?;
        if ending.eq_ignore_ascii_case("npy") {
            Some(Self::Npy)
        } else {
            Self::of_format(ImageFormat::from_extension(ending)?)
        }
    }

    /// What its result is written as, in a folder.
    pub fn for_result(self) -> Self {
        match self {
            Self::Exr | Self::Other(ImageFormat::Hdr) => Self::Exr,
            Self::Npy => Self::Npy,
            _ => Self::Png,
        }
    }
}

/// What a file is, if it is a picture or a video of any kind that is known.
pub fn kind_of(path: &Path) -> Option<(String, bool)> {
    let kind = infer::get(&start_of(path).ok()?)?;
    let is_video = kind.matcher_type() == infer::MatcherType::Video;
    let name = format!("{} {}", kind.extension().to_uppercase(), if is_video { "video" } else { "image" });
    (is_video || kind.matcher_type() == infer::MatcherType::Image).then_some((name, is_video))
}

/// Reads an image. `admit` sees its shape, from the header alone, and may refuse it before anything is decoded.
pub fn read(path: &Path, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let container = match (Container::of_content(path)?, kind_of(path)) {
        (Some(container), _) => container,
        (None, Some((kind, true))) => bail!("it is of the kind {kind}; run it alone, with an output such as out.mp4"),
        (None, Some((kind, false))) => bail!("it is of the kind {kind}, and not {KINDS_READ}"),
        (None, None) => bail!("not an image: it is not {KINDS_READ}"),
    };
    let (file, file_bytes) = (BufReader::new(File::open(path)?), path.metadata()?.len());
    let admit = |shape: Shape| {
        ensure!(shape.width > 0 && shape.height > 0, "the image has no pixels");
        admit(shape)
    };
    match container {
        Container::Png => png_file::read(file, admit),
        Container::Jpeg => jpeg_file::read(file, file_bytes, admit),
        Container::Exr => exr_file::read(file, file_bytes, admit),
        Container::Npy => array::read_picture(file, admit),
        Container::Other(format) => other_file::read(file, format, admit),
    }
}

/// The bytes of a file that holds `picture`.
pub fn encode(picture: &Picture, container: Container) -> anyhow::Result<Vec<u8>> {
    match container {
        Container::Png => png_file::encode(picture),
        Container::Exr => exr_file::encode(picture),
        Container::Npy => array::encode(picture),
        Container::Jpeg | Container::Other(_) => Err(anyhow!("only PNG, EXR and .npy can be written")),
    }
}
