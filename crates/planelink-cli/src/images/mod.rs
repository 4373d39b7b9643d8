//! Image files. Stored values are never tone-mapped, and only CMYK is colour-converted.

mod animation;
mod array;
mod dds_file;
mod directory;
mod exr_file;
mod inks;
mod jpeg_file;
mod losses;
mod metadata;
mod other_file;
mod picture;
mod png_file;
mod tiff_file;
mod webp_file;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use image::ImageFormat;

pub use self::array::Array;
pub use self::losses::left_out;
pub use self::picture::{Picture, Precision, Shape, Tags, Timing};

pub const KINDS_READ: &str = "PNG, JPEG, EXR, WebP, TIFF, GIF, BMP, TGA, Radiance HDR, DDS, PNM, QOI or .npy";
pub const ENDINGS_WRITTEN: &str = ".png, .jpg, .webp, .tif, .gif, .exr or .npy";

/// What a file of several pictures has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Series {
    Frames,
    Pages,
}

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
            other => (other.reading_enabled() || other == ImageFormat::Dds).then_some(Self::Other(other)),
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

    /// The usual ending of its name, if it can be written.
    pub fn ending(self) -> Option<&'static str> {
        Some(match self {
            Self::Png => "png",
            Self::Jpeg => "jpg",
            Self::Exr => "exr",
            Self::Npy => "npy",
            Self::Other(ImageFormat::WebP) => "webp",
            Self::Other(ImageFormat::Tiff) => "tif",
            Self::Other(ImageFormat::Gif) => "gif",
            Self::Other(_) => return None,
        })
    }

    pub fn holds(self, series: Series) -> bool {
        match series {
            Series::Frames => {
                matches!(self, Self::Png | Self::Other(ImageFormat::WebP | ImageFormat::Gif | ImageFormat::Tiff))
            }
            Series::Pages => self == Self::Other(ImageFormat::Tiff),
        }
    }

    /// What the result of one picture is written as, in a folder.
    pub fn for_result(self) -> Self {
        match self {
            Self::Exr | Self::Other(ImageFormat::Hdr) => Self::Exr,
            Self::Npy => Self::Npy,
            _ => Self::Png,
        }
    }
}

impl Series {
    /// It is `None` for a file of one picture, or one that cannot be read.
    pub fn of(path: &Path) -> Option<Self> {
        match Container::of_content(path).ok()?? {
            Container::Other(ImageFormat::Tiff) => {
                (tiff_file::pages(&mut std::fs::read(path).ok()?).len() > 1).then_some(Self::Pages)
            }
            container => animation::has_several(path, container).then_some(Self::Frames),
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

/// Reads a file's first picture, and turns it upright. `admit` sees its shape, from the header alone, and may refuse it before anything is decoded.
pub fn read(path: &Path, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let container = match (Container::of_content(path)?, kind_of(path)) {
        (Some(container), _) => container,
        (None, Some((kind, true))) => {
            bail!("it is of the kind {kind}; give it an output such as out.mp4 or frames/%05d.png")
        }
        (None, Some((kind, false))) => bail!("it is of the kind {kind}, and not {KINDS_READ}"),
        (None, None) => bail!("not an image: it is not {KINDS_READ}"),
    };
    let (file, file_bytes) = (BufReader::new(File::open(path)?), path.metadata()?.len());
    let admit = |shape: Shape| {
        ensure!(shape.width > 0 && shape.height > 0, "the image has no pixels");
        admit(shape)
    };
    let mut picture = match container {
        Container::Png => png_file::read(file, admit),
        Container::Jpeg => jpeg_file::read(file, file_bytes, admit),
        Container::Exr => exr_file::read(file, file_bytes, admit),
        Container::Npy => array::read_picture(file, admit),
        Container::Other(ImageFormat::Dds) => dds_file::read(file, admit),
        Container::Other(ImageFormat::Tiff) => pages(path, admit)?.next().context("damaged TIFF: it has no page")?,
        Container::Other(format) => other_file::read(file, format, admit),
    }?;
    let orientation = picture.tags.metadata.orientation();
    picture.upright(orientation)
}

fn pages<Admit>(path: &Path, admit: Admit) -> io::Result<impl Iterator<Item = anyhow::Result<Picture>> + use<Admit>>
where
    Admit: Fn(Shape) -> anyhow::Result<()>,
{
    let mut file = std::fs::read(path)?;
    Ok(tiff_file::pages(&mut file).into_iter().map(move |page| tiff_file::read(&mut file, page, &admit)))
}

/// Each picture of a file that is a [`Series`].
pub fn read_all<'a>(
    path: &Path,
    admit: impl Fn(Shape) -> anyhow::Result<()> + 'a,
) -> anyhow::Result<Box<dyn Iterator<Item = anyhow::Result<Picture>> + 'a>> {
    Ok(match Container::of_content(path)?.context("not an image")? {
        Container::Other(ImageFormat::Tiff) => Box::new(pages(path, admit)?),
        container => Box::new(animation::frames(path, container, read(path, admit)?.tags)?),
    })
}

/// The bytes of a file that holds `picture`. `quality` goes from 1 to 100.
pub fn encode(picture: Picture, container: Container, quality: Option<u8>) -> anyhow::Result<Vec<u8>> {
    match container {
        Container::Jpeg => jpeg_file::encode(&picture, quality),
        Container::Exr => exr_file::encode(&picture),
        Container::Npy => array::encode(&picture),
        _ => encode_all(std::iter::once(picture), None, container, quality),
    }
}

/// The same for one picture, or for as many as `count` says.
pub fn encode_all(
    pictures: impl Iterator<Item = Picture>,
    count: Option<u32>,
    container: Container,
    quality: Option<u8>,
) -> anyhow::Result<Vec<u8>> {
    match container {
        Container::Png => png_file::encode(pictures, count),
        Container::Other(ImageFormat::WebP) => webp_file::encode(pictures, quality, count.is_some()),
        Container::Other(ImageFormat::Tiff) => tiff_file::encode(pictures),
        Container::Other(ImageFormat::Gif) => animation::encode_gif(pictures),
        _ => Err(anyhow!("the result must end in {ENDINGS_WRITTEN}")),
    }
}
