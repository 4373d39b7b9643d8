//! Image files: PNG, JPEG and EXR in, and PNG and EXR out. Stored values are never tone-mapped or colour-converted.

mod exr_file;
mod jpeg_file;
mod picture;
mod png_file;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

pub use self::picture::{Picture, Precision, Shape, Tags};

/// A kind of image file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Png,
    Jpeg,
    Exr,
}

impl Container {
    /// What a file holds, going by its first bytes.
    pub fn of_content(path: &Path) -> io::Result<Option<Self>> {
        // Opening a pipe could wait for ever, and its start could not be read twice.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut start = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut start)?;
        Ok(match start[..] {
            [0x89, b'P', b'N', b'G'] => Some(Self::Png),
            [0xff, 0xd8, 0xff, _] => Some(Self::Jpeg),
            [0x76, 0x2f, 0x31, 0x01] => Some(Self::Exr),
            _ => None,
        })
    }

    /// What a file's name promises.
    pub fn of_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "png" => Some(Self::Png),
            "jpg" | "jpeg" => Some(Self::Jpeg),
            "exr" => Some(Self::Exr),
            _ => None,
        }
    }
}

/// Reads an image. `admit` sees its shape, from the header alone, and may refuse it before anything is decoded.
pub fn read(path: &Path, admit: impl Fn(Shape) -> anyhow::Result<()>) -> anyhow::Result<Picture> {
    let container = Container::of_content(path)?.context("not a PNG, JPEG or EXR image")?;
    let file = BufReader::new(File::open(path)?);
    let admit = |shape: Shape| {
        ensure!(shape.width > 0 && shape.height > 0, "the image has no pixels");
        admit(shape)
    };
    match container {
        Container::Png => png_file::read(file, admit),
        Container::Jpeg => jpeg_file::read(file, admit),
        Container::Exr => exr_file::read(file, admit),
    }
}

/// The bytes of a file that holds `picture`.
pub fn encode(picture: &Picture, container: Container) -> anyhow::Result<Vec<u8>> {
    match container {
        Container::Png => png_file::encode(picture),
        Container::Exr => exr_file::encode(picture),
        Container::Jpeg => Err(anyhow!("only PNG and EXR can be written")),
    }
}
