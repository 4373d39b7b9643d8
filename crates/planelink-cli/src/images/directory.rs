//! Finds and changes single numbers in the directories of a TIFF file, which EXIF data is too. All else stays in place.

pub const WIDTH: u16 = 256;
pub const HEIGHT: u16 = 257;
pub const ORIENTATION: u16 = 274;

pub struct Directories<'a> {
    bytes: &'a mut [u8],
    is_big_endian: bool,
    /// The bytes of an offset: 4, or 8 in a BigTIFF.
    wide: usize,
}

impl<'a> Directories<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        let (is_big_endian, is_big) = (bytes.starts_with(b"MM"), bytes.iter().take(4).any(|byte| *byte == 43));
        Self { bytes, is_big_endian, wide: if is_big { 8 } else { 4 } }
    }

    fn read(&self, at: usize, count: usize) -> Option<usize> {
        let (bytes, add) =
            (self.bytes.get(at..at.checked_add(count)?)?, |all: u64, byte: &u8| all << 8 | u64::from(*byte));
        if self.is_big_endian { bytes.iter().fold(0, add) } else { bytes.iter().rev().fold(0, add) }.try_into().ok()
    }

    fn write(&mut self, at: usize, count: usize, number: usize) -> Option<()> {
        let bytes = self.bytes.get_mut(at..at.checked_add(count)?)?;
        bytes.copy_from_slice(&(number as u64).to_le_bytes()[..count]);
        self.is_big_endian.then(|| bytes.reverse());
        Some(())
    }

    pub fn first(&self) -> Option<usize> {
        self.read(self.wide, self.wide)
    }

    pub fn set_first(&mut self, directory: usize) {
        self.write(self.wide, self.wide, directory);
    }

    /// Where each entry starts, and at last the offset of the next directory.
    fn places(&self, directory: usize) -> impl Iterator<Item = usize> + use<> {
        let (head, each) = if self.wide == 8 { (8, 20) } else { (2, 12) };
        let count = self.read(directory, head).map(|count| count.min(0xffff));
        count.into_iter().flat_map(move |count| (0..=count).map(move |entry| directory + head + entry * each))
    }

    pub fn next(&self, directory: usize) -> Option<usize> {
        self.read(self.places(directory).last()?, self.wide).filter(|next| *next != 0)
    }

    pub fn cut_after(&mut self, directory: usize) {
        self.places(directory).last().and_then(|link| self.write(link, self.wide, 0));
    }

    /// Where a tag's one whole number is, and its bytes.
    fn find(&self, directory: usize, tag: u16) -> Option<(usize, usize)> {
        let entry = self.places(directory).find(|entry| self.read(*entry, 2) == Some(tag.into()))?;
        let bytes = match self.read(entry + 2, 2)? {
            3 => 2,
            4 | 13 => 4,
            _ => return None,
        };
        (self.read(entry + 4, self.wide)? == 1).then_some((entry + 4 + self.wide, bytes))
    }

    pub fn get(&self, directory: usize, tag: u16) -> Option<usize> {
        self.find(directory, tag).and_then(|(at, bytes)| self.read(at, bytes))
    }

    /// It does nothing where the directory lacks the tag.
    pub fn set(&mut self, directory: usize, tag: u16, number: usize) {
        self.find(directory, tag).and_then(|(at, bytes)| self.write(at, bytes, number));
    }
}
