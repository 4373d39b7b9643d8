//! Reads a file's constants, from itself or from the files beside it.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};

use super::proto;
use crate::{expr::Type, limits};

#[derive(Clone, Debug)]
pub struct Constant {
    pub shape: Vec<i64>,
    pub ty: Type,
    /// They hold every integer that a size can be.
    pub numbers: Arc<[f64]>,
}

/// ONNX's numbers for the types of elements.
pub mod element {
    pub const UINT8: i32 = 2;
    pub const BOOL: i32 = 9;
    pub const HALF: i32 = 10;
    pub const BFLOAT: i32 = 16;
}

pub fn type_of(element: i32) -> Result<Type> {
    Ok(match element {
        1 | 11 | element::HALF | element::BFLOAT => Type::Float,
        2..=7 | 12 | 13 => Type::Int,
        element::BOOL => Type::Bool,
        _ => bail!("it has elements of ONNX's type {element}; only floats, halves, integers and booleans are read"),
    })
}

pub struct Reader<'a> {
    /// That of the model's file.
    folder: Option<&'a Path>,
    numbers: usize,
    /// The other files that it has read.
    pub files: BTreeSet<PathBuf>,
}

impl<'a> Reader<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { folder, numbers: 0, files: BTreeSet::new() }
    }

    pub fn read(&mut self, tensor: &proto::Tensor) -> Result<Constant> {
        self.constant(tensor).with_context(|| format!("constant {:?}", tensor.name))
    }

    fn constant(&mut self, tensor: &proto::Tensor) -> Result<Constant> {
        let ty = type_of(tensor.element)?;
        let count = tensor.dims.iter().try_fold(1usize, |count, size| count.checked_mul((*size).try_into().ok()?));
        let count = count.filter(|_| tensor.dims.len() <= limits::RANK).context("it has no sound shape")?;
        self.numbers = self.numbers.saturating_add(count);
        ensure!(self.numbers <= limits::NUMBERS, "a network has at most {} constant numbers", limits::NUMBERS);
        let (bytes, decode) = decoder(tensor.element);
        let numbers: Arc<[f64]> = if tensor.location == 1 {
            self.external(&tensor.external, (count * bytes) as u64)?.chunks_exact(bytes).map(decode).collect()
        } else if !tensor.raw.is_empty() {
            tensor.raw.chunks_exact(bytes).map(decode).collect()
        } else {
            let ints = tensor.ints.iter().map(|int| decode(&i64::from(*int).to_le_bytes()[..bytes]));
            let floats = tensor.floats.iter().map(|float| f64::from(*float)).chain(tensor.doubles.iter().copied());
            let longs = tensor.longs.iter().map(|long| *long as f64);
            ints.chain(floats).chain(longs).chain(tensor.unsigned.iter().map(|long| *long as f64)).collect()
        };
        ensure!(numbers.len() == count, "it has {} numbers, where its shape needs {count}", numbers.len());
        Ok(Constant { shape: tensor.dims.clone(), ty, numbers })
    }

    fn external(&mut self, entries: &[proto::Entry], bytes: u64) -> Result<Vec<u8>> {
        let entry = |key| entries.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
        let name = entry("location").context("it does not name its file")?;
        let folder = self.folder.with_context(|| format!("it lies in {name:?}, so open the model by its path"))?;
        let cannot_read = || format!("its file {name:?} cannot be read");
        let path = folder.join(name.replace('\\', "/")).canonicalize().with_context(cannot_read)?;
        ensure!(path.starts_with(folder.canonicalize()?), "its file {name:?} lies outside the model's folder");
        ensure!(path.is_file(), "{name:?} is not a regular file");
        let offset = entry("offset").map_or(Ok(0), str::parse).context("its offset is no number")?;
        let (mut file, mut contents) = (File::open(&path).with_context(cannot_read)?, Vec::new());
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.take(bytes).read_to_end(&mut contents));
        ensure!(read.with_context(cannot_read)? as u64 == bytes, "its file {name:?} is cut short");
        self.files.insert(path);
        Ok(contents)
    }
}

/// The bytes of one element, and what reads them.
fn decoder(element: i32) -> (usize, fn(&[u8]) -> f64) {
    macro_rules! of {
        ($type:ty, $convert:expr) => {
            (size_of::<$type>(), |bytes| $convert(<$type>::from_le_bytes(bytes.try_into().unwrap_or_default())))
        };
    }
    match element {
        1 => of!(f32, f64::from),
        3 => of!(i8, f64::from),
        4 => of!(u16, f64::from),
        5 => of!(i16, f64::from),
        6 => of!(i32, f64::from),
        7 => of!(i64, |long| long as f64),
        element::HALF => of!(f16, f64::from),
        11 => of!(f64, f64::from),
        12 => of!(u32, f64::from),
        13 => of!(u64, |long| long as f64),
        element::BFLOAT => of!(bf16, f64::from),
        _ => of!(u8, f64::from),
    }
}
