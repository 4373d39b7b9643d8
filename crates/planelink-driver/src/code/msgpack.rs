//! The part of MessagePack that AMD's kernel metadata uses.

/// The metadata nests five deep. The limit keeps a damaged file from overflowing the stack.
const MAX_DEPTH: u32 = 16;

pub enum Value<'a> {
    Number(u64),
    Text(&'a [u8]),
    Array(Vec<Value<'a>>),
    /// Keys and values in turn.
    Map(Vec<Value<'a>>),
    Other,
}

impl<'a> Value<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        read(&mut bytes, MAX_DEPTH)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(items) = self else { return None };
        items.chunks_exact(2).find(|pair| pair[0].text() == Some(key)).map(|pair| &pair[1])
    }

    pub fn items(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn text(&self) -> Option<&'a str> {
        if let Self::Text(text) = self { std::str::from_utf8(text).ok() } else { None }
    }

    pub fn number(&self) -> Option<u32> {
        if let Self::Number(number) = *self { number.try_into().ok() } else { None }
    }
}

fn big_endian(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn read<'a>(bytes: &mut &'a [u8], depth: u32) -> Option<Value<'a>> {
    let depth = depth.checked_sub(1)?;
    let tag = *bytes.split_off_first()?;
    let count = match tag {
        0x00..=0x7f => tag.into(),
        0x80..=0x9f => (tag & 0x0f).into(),
        0xa0..=0xbf => (tag & 0x1f).into(),
        0xcc..=0xd3 => big_endian(bytes, 1 << (tag & 3))?,
        0xd9..=0xdb => big_endian(bytes, 1 << (tag - 0xd9))?,
        0xdc..=0xdf => big_endian(bytes, 2 << (tag & 1))?,
        0xc0 | 0xc2 | 0xc3 | 0xe0..=0xff => 0,
        _ => return None,
    };
    let mut items = |count| (0..count).map(|_| read(bytes, depth)).collect::<Option<Vec<_>>>();
    Some(match tag {
        0x00..=0x7f | 0xcc..=0xcf => Value::Number(count),
        0x80..=0x8f | 0xde | 0xdf => Value::Map(items(2 * count)?),
        0x90..=0x9f | 0xdc | 0xdd => Value::Array(items(count)?),
        0xa0..=0xbf | 0xd9..=0xdb => Value::Text(bytes.split_off(..count as usize)?),
        _ => Value::Other,
    })
}
