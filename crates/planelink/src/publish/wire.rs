//! The protocol's messages as bytes. docs/protocol.md is their specification.

use std::time::Duration;

use planelink_driver::PciAddress;

use super::{Mode, PlaneInfo};
use crate::{Access, Compute, Format, GraphicsInfo, Route, Scalar, Value, Values};

/// Any change to a message or to a list of codes raises it.
pub(super) const VERSION: u16 = 2;
pub(super) const LONGEST_MESSAGE: usize = 16 * 1024;
pub(super) const MOST_PLANES: usize = 64;
pub(super) const MOST_BUFFERS: usize = u128::BITS as usize;
/// One buffer for each plane, and two semaphores.
#[cfg(any(test, target_os = "linux"))]
pub(super) const MOST_HANDLES: usize = MOST_PLANES + 2;
pub(super) const LONGEST_PLANE_NAME: usize = 128;
const LONGEST_TEXT: usize = 1024;
const MAGIC: [u8; 9] = *b"planelink";

// A value's code is its place in its list, from 1.
const MODES: [Mode; 2] = [Mode::EveryFrame, Mode::LatestFrame];
const BACK_ENDS: [Compute; 4] = [Compute::Cuda, Compute::Hip, Compute::Zluda, Compute::Cpu];
const ROUTES: [Route; 3] = [Route::BUFFER_SEMAPHORE, Route::BUFFER_WORKER, Route::HOST_WORKER];
const ACCESSES: [Access; 3] = [Access::Read, Access::Write, Access::ReadWrite];
const SCALARS: [Scalar; 6] = [Scalar::F32, Scalar::F64, Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64];
const REASONS: [Reason; 4] = [Reason::Closed, Reason::Busy, Reason::Refused, Reason::Fault];

#[derive(Clone, Debug)]
pub(super) enum Message {
    /// It and `Goodbye` are the same in every version, so that any two ends can tell that they differ.
    Hello {
        version: u16,
    },
    Offer(Offer),
    Accept {
        route: Route,
        layouts: Vec<Layout>,
        usage: Usage,
    },
    Welcome,
    Next,
    Frame {
        value: u64,
        number: u64,
        with_semaphores: bool,
        planes: Vec<Placed>,
        values: Values,
        name: String,
    },
    Release {
        value: u64,
        failure: Option<String>,
        /// For each plane, a bit for each buffer that the consumer can still reach.
        kept: Vec<u128>,
    },
    Goodbye {
        reason: Reason,
        text: String,
    },
}

/// What a renderer tells a newcomer.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub mode: Mode,
    pub compute: Compute,
    pub routes: Vec<Route>,
    pub timeout: Duration,
    pub device: GraphicsInfo,
    pub planes: Vec<PlaneInfo>,
}

/// How a consumer wants a plane.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub format: Format,
    pub planar: bool,
}

/// How a consumer uses every plane.
#[derive(Clone, Copy, Debug)]
pub(super) struct Usage {
    pub read_only: bool,
    pub nchw: bool,
}

/// Where one plane of a frame lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    /// Which of the plane's buffers.
    pub buffer: u8,
    /// The size of the allocation whose handle comes with the message, or 0 if the consumer has the buffer.
    pub new_bytes: u64,
    pub dedicated: bool,
    pub width: u32,
    pub height: u32,
    pub pitch: u32,
    pub channel_stride: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Closed,
    Busy,
    Refused,
    Fault,
}

/// What was sent in place of a message, such as "a list that is too long".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Malformed(pub &'static str);

impl Message {
    pub fn name(&self) -> &'static str {
        ["Hello", "Offer", "Accept", "Welcome", "Next", "Frame", "Release", "Goodbye"][usize::from(self.kind()) - 1]
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Hello { .. } => 1,
            Self::Offer(_) => 2,
            Self::Accept { .. } => 3,
            Self::Welcome => 4,
            Self::Next => 5,
            Self::Frame { .. } => 6,
            Self::Release { .. } => 7,
            Self::Goodbye { .. } => 8,
        }
    }

    /// How many handles come with it.
    pub fn handles(&self) -> usize {
        let Self::Frame { with_semaphores, planes, .. } = self else { return 0 };
        2 * usize::from(*with_semaphores) + planes.iter().filter(|plane| plane.new_bytes > 0).count()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer(Vec::with_capacity(256));
        out.put([self.kind()]);
        match self {
            Self::Hello { version } => _ = out.put(MAGIC).put(version.to_le_bytes()).put(version.to_le_bytes()),
            Self::Offer(offer) => out.offer(offer),
            Self::Accept { route, layouts, usage } => {
                out.code(&ROUTES, route).list(layouts, |out, layout| {
                    out.put((layout.format as u16).to_le_bytes()).flag(layout.planar);
                });
                out.flag(usage.read_only).flag(usage.nchw);
            }
            Self::Welcome | Self::Next => {}
            Self::Frame { value, number, with_semaphores, planes, values, name } => {
                out.put(value.to_le_bytes()).put(number.to_le_bytes()).flag(*with_semaphores);
                out.list(planes, |out, plane| {
                    out.put([plane.buffer]).put(plane.new_bytes.to_le_bytes()).flag(plane.dedicated);
                    out.words(&[plane.width, plane.height, plane.pitch]).put(plane.channel_stride.to_le_bytes());
                });
                out.list(&Vec::from_iter(values.iter()), |out, (name, value)| {
                    out.text(name).code(&SCALARS, &value.scalar());
                    out.list(value.shape(), |out, side| _ = out.put([*side as u8]));
                    out.put((value.bytes().len() as u16).to_le_bytes()).put(value.bytes());
                });
                out.text(name);
            }
            Self::Release { value, failure, kept } => {
                out.put(value.to_le_bytes()).flag(failure.is_some()).text(failure.as_deref().unwrap_or_default());
                out.list(kept, |out, bits| _ = out.put(bits.to_le_bytes()));
            }
            Self::Goodbye { reason, text } => _ = out.code(&REASONS, reason).text(text),
        }
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut from = Reader(bytes);
        let message = match from.byte()? {
            1 if from.take()? == MAGIC => match [from.short()?, from.short()?] {
                [version, again] if version == again => Self::Hello { version },
                _ => return Err(Malformed("a greeting with two versions")),
            },
            2 => Self::Offer(from.offer()?),
            3 => Self::Accept {
                route: from.route()?,
                layouts: from.list(|from| Ok(Layout { format: from.format()?, planar: from.flag()? }))?,
                usage: Usage { read_only: from.flag()?, nchw: from.flag()? },
            },
            4 => Self::Welcome,
            5 => Self::Next,
            6 => Self::Frame {
                value: from.long()?,
                number: from.long()?,
                with_semaphores: from.flag()?,
                planes: from.list(Reader::placed)?,
                values: from.values()?,
                name: from.text()?,
            },
            7 => Self::Release {
                value: from.long()?,
                failure: from.flag()?.then_some(from.text()?),
                kept: from.list(|from| from.take().map(u128::from_le_bytes))?,
            },
            8 => Self::Goodbye { reason: from.code(&REASONS, "an unknown reason")?, text: from.text()? },
            _ => return Err(Malformed("a message of no known kind")),
        };
        if from.0.is_empty() { Ok(message) } else { Err(Malformed("a message that goes on after its last field")) }
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    fn flag(&mut self, flag: bool) -> &mut Self {
        self.put([u8::from(flag)])
    }

    fn words(&mut self, words: &[u32]) -> &mut Self {
        words.iter().fold(self, |out, word| out.put(word.to_le_bytes()))
    }

    fn code<T: PartialEq>(&mut self, all: &[T], value: &T) -> &mut Self {
        self.put([all.iter().position(|known| known == value).map_or(0, |index| index as u8 + 1)])
    }

    fn text(&mut self, text: &str) -> &mut Self {
        let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
        self.put((text.len() as u16).to_le_bytes()).put(text)
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.put([items.len() as u8]);
        items.iter().for_each(|item| write(self, item));
    }

    fn offer(&mut self, offer: &Offer) {
        let GraphicsInfo { name, uuid, luid, pci, .. } = &offer.device;
        self.code(&MODES, &offer.mode).code(&BACK_ENDS, &offer.compute);
        self.list(&offer.routes, |out, route| _ = out.code(&ROUTES, route));
        self.words(&[offer.timeout.as_millis() as u32]).text(name);
        self.flag(uuid.is_some()).put(uuid.unwrap_or_default()).flag(luid.is_some()).put(luid.unwrap_or_default());
        self.flag(pci.is_some()).words(&pci.map_or([0; 4], |pci| [pci.domain, pci.bus, pci.device, pci.function]));
        self.list(&offer.planes, |out, plane| {
            out.text(&plane.name).code(&ACCESSES, &plane.access).put((plane.format as u16).to_le_bytes());
            out.flag(plane.planar).words(&[plane.width, plane.height]);
        });
    }
}

type Decoded<T> = Result<T, Malformed>;

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    const TOO_SHORT: Malformed = Malformed("a message that ends too soon");

    fn take<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Self::TOO_SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn byte(&mut self) -> Decoded<u8> {
        self.take().map(u8::from_le_bytes)
    }

    fn short(&mut self) -> Decoded<u16> {
        self.take().map(u16::from_le_bytes)
    }

    fn word(&mut self) -> Decoded<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn long(&mut self) -> Decoded<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn flag(&mut self) -> Decoded<bool> {
        [false, true].get(usize::from(self.byte()?)).copied().ok_or(Malformed("a flag that is neither 0 nor 1"))
    }

    fn code<T: Copy>(&mut self, all: &[T], otherwise: &'static str) -> Decoded<T> {
        all.get(usize::from(self.byte()?).wrapping_sub(1)).copied().ok_or(Malformed(otherwise))
    }

    fn route(&mut self) -> Decoded<Route> {
        self.code(&ROUTES, "an unknown route")
    }

    fn format(&mut self) -> Decoded<Format> {
        let code = self.short()?;
        let known = Format::ALL.iter().find(|format| **format as u16 == code);
        known.copied().ok_or(Malformed("an unknown format"))
    }

    /// Bytes after their count.
    fn counted(&mut self) -> Decoded<&'a [u8]> {
        let length = usize::from(self.short()?);
        self.0.split_off(..length).ok_or(Self::TOO_SHORT)
    }

    fn text(&mut self) -> Decoded<String> {
        let text = str::from_utf8(self.counted()?).ok().filter(|text| text.len() <= LONGEST_TEXT);
        text.map(str::to_owned).ok_or(Malformed("text that is too long or not UTF-8"))
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        match usize::from(self.byte()?) {
            count @ ..=MOST_PLANES => (0..count).map(|_| read(self)).collect(),
            _ => Err(Malformed("a list that is too long")),
        }
    }

    fn offer(&mut self) -> Decoded<Offer> {
        let (mode, compute) = (self.code(&MODES, "an unknown mode")?, self.code(&BACK_ENDS, "an unknown back end")?);
        let routes = self.list(Self::route)?;
        let timeout = Duration::from_millis(self.word()?.into());
        let device = GraphicsInfo {
            name: self.text()?,
            uuid: self.flag()?.then_some(self.take()?),
            luid: self.flag()?.then_some(self.take()?),
            pci: self.flag()?.then_some(PciAddress {
                domain: self.word()?,
                bus: self.word()?,
                device: self.word()?,
                function: self.word()?,
            }),
            ..GraphicsInfo::default()
        };
        let planes = self.list(|from| {
            Ok(PlaneInfo {
                name: from.text()?,
                access: from.code(&ACCESSES, "an unknown access")?,
                format: from.format()?,
                planar: from.flag()?,
                nchw: false,
                width: from.word()?,
                height: from.word()?,
            })
        })?;
        Ok(Offer { mode, compute, routes, timeout, device, planes })
    }

    fn values(&mut self) -> Decoded<Values> {
        let read = |from: &mut Self| {
            let (name, scalar) = (from.text()?, from.code(&SCALARS, "a value of an unknown type")?);
            let shape = from.list(|from| from.byte().map(usize::from))?;
            let value = Value::from_bytes(scalar, &shape, from.counted()?);
            Ok((name, value.map_err(|_| Malformed("a value whose shape or length is wrong"))?))
        };
        let mut values = Values::default();
        for (index, (name, value)) in self.list(read)?.into_iter().enumerate() {
            values.set(&name, value).map_err(|_| Malformed("a value with a bad name, or too many values"))?;
            if values.iter().len() == index {
                return Err(Malformed("two values of one name"));
            }
        }
        Ok(values)
    }

    fn placed(&mut self) -> Decoded<Placed> {
        Ok(Placed {
            buffer: Some(self.byte()?)
                .filter(|buffer| usize::from(*buffer) < MOST_BUFFERS)
                .ok_or(Malformed("a buffer with too high a number"))?,
            new_bytes: self.long()?,
            dedicated: self.flag()?,
            width: self.word()?,
            height: self.word()?,
            pitch: self.word()?,
            channel_stride: self.long()?,
        })
    }
}

#[cfg(test)]
#[path = "wire_tests.rs"]
mod tests;
