//! A launch given by hand: a module, a shape, and arguments as eight-byte words.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use planelink_driver::{Code, DeviceBuffer, Module, Stream};

use crate::error::{OnPath, refused};
use crate::{Machine, Result, module};

const PIECE_BYTES: usize = 16 << 20;

/// Reads a number as C does: hexadecimal after `0x`, octal after `0`, else decimal. A negative one wraps.
pub fn parse_word(text: &str) -> Option<u64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, radix) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&unsigned[2..], 16),
        [b'0', _, ..] => (&unsigned[1..], 8),
        _ => (unsigned, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    Some(if text.starts_with('-') { value.wrapping_neg() } else { value })
}

#[derive(Debug)]
enum Word {
    Number(u64),
    Address { input: usize, offset: u64 },
}

#[derive(Debug)]
struct Input {
    path: PathBuf,
    size: u64,
}

/// A launch whose words have been checked against their files.
#[derive(Debug)]
pub struct WordLaunch {
    code: Code,
    kernel: String,
    words: Vec<Word>,
    inputs: Vec<Input>,
    /// The name of each output, and its input.
    outputs: Vec<(OsString, usize)>,
}

impl WordLaunch {
    /// Checks a launch without a driver. Each word is a number, `@FILE` or `@FILE#OFFSET`.
    pub fn new(module: &Path, kernel: &str, words: &[impl AsRef<str>]) -> Result<Self> {
        let code = module::read(module)?;
        let mut launch =
            Self { code, kernel: kernel.into(), words: Vec::new(), inputs: Vec::new(), outputs: Vec::new() };
        for text in words.iter().map(AsRef::as_ref) {
            let word = match text.strip_prefix('@') {
                Some(place) => launch.address(place)?,
                None => Word::Number(parse_word(text).ok_or_else(|| {
                    refused!("`{text}` is not a word: give a 64-bit hex or decimal number, @FILE or @FILE#0xOFFSET")
                })?),
            };
            launch.words.push(word);
        }
        Ok(launch)
    }

    fn address(&mut self, place: &str) -> Result<Word> {
        let is_file = |path: &str| Path::new(path).is_file();
        let (name, offset) = match place.rsplit_once('#').map(|(name, offset)| (name, offset, parse_word(offset))) {
            Some((name, _, Some(offset))) if is_file(name) || !is_file(place) => (name, offset),
            Some((name, offset, None)) if is_file(name) && !is_file(place) => {
                return Err(refused!("`{offset}` in `@{place}` is not an offset"));
            }
            _ => (place, 0),
        };
        let given = Path::new(name);
        let (path, metadata) = (given.canonicalize().on("read", given)?, given.metadata().on("read", given)?);
        if !metadata.is_file() {
            return Err(refused!("{name} is not a file"));
        }
        let size = metadata.len();
        if offset > size {
            return Err(refused!("the offset {offset:#x} is past the end of {name}, which has {size:#x} bytes"));
        }
        let input = self.inputs.iter().position(|input| input.path == path).unwrap_or_else(|| {
            self.inputs.push(Input { path, size });
            self.inputs.len() - 1
        });
        let mut output = given.file_name().unwrap_or_default().to_owned();
        output.push(".out");
        match self.outputs.iter().find(|known| known.0 == output) {
            None => self.outputs.push((output, input)),
            Some(&(_, other)) if other != input => {
                let (other, output) = (self.inputs[other].path.display(), output.display());
                return Err(refused!("{other} and {name} would both be written to {output}; rename one"));
            }
            Some(_) => {}
        }
        Ok(Word::Address { input, offset })
    }

    /// Uploads the files, runs the kernel, and writes each file's new bytes to `FOLDER/NAME.out`. Gives those paths
    /// and their sizes.
    ///
    /// # Safety
    /// The kernel is sound with these arguments and this shape, and [`Machine::driver`] names a driver or nothing.
    pub unsafe fn run(
        &self,
        machine: &Machine,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        folder: &Path,
    ) -> Result<Vec<(PathBuf, u64)>> {
        // SAFETY: by the caller.
        let context = unsafe { machine.open(module::api(&self.code)) }?;
        let function = Module::load(&context, &self.code)?.function(&self.kernel)?;
        std::fs::create_dir_all(folder).on("create", folder)?;
        let (stream, mut piece) = (Stream::new(&context)?, vec![0; PIECE_BYTES]);
        let pieces = |size: u64| {
            (0..size).step_by(PIECE_BYTES).map(move |at| (at, (size - at).min(PIECE_BYTES as u64) as usize))
        };

        let mut buffers = Vec::new();
        for Input { path, size } in &self.inputs {
            let (buffer, mut file) = (DeviceBuffer::new(&context, (*size).max(1))?, File::open(path).on("read", path)?);
            for (at, size) in pieces(*size) {
                file.read_exact(&mut piece[..size]).on("read", path)?;
                // SAFETY: both ranges are in bounds, and are left alone until the copy has ended.
                unsafe { stream.upload(buffer.address() + at, piece.as_ptr(), size) }?;
                stream.synchronize()?;
            }
            buffers.push(buffer);
        }
        let value = |word: &Word| match *word {
            Word::Number(number) => number,
            Word::Address { input, offset } => buffers[input].address() + offset,
        };
        let arguments: Vec<_> = self.words.iter().map(value).flat_map(u64::to_le_bytes).collect();
        // SAFETY: the caller vouches for the kernel, and the buffers outlive it.
        unsafe { stream.launch(&function, grid, block, shared_bytes, &arguments, &[]) }?;
        stream.synchronize()?;

        let mut written = Vec::new();
        for (name, input) in &self.outputs {
            let (path, size) = (folder.join(name), self.inputs[*input].size);
            let mut file = File::create(&path).on("write", &path)?;
            for (at, size) in pieces(size) {
                // SAFETY: as for the upload.
                unsafe { stream.download(piece.as_mut_ptr(), buffers[*input].address() + at, size) }?;
                stream.synchronize()?;
                file.write_all(&piece[..size]).on("write", &path)?;
            }
            written.push((path, size));
        }
        Ok(written)
    }
}
