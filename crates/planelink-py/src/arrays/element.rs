//! The types of arrays' elements.

use pyo3::prelude::*;

/// The type of an array's elements, with DLPack's codes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Element {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// Those that can be converted, as in convert.cu.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Type {
    Bool,
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

const KINDS: [&str; 7] = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];

/// Each with its place in `KINDS`, and its bits.
const TYPES: [(Type, u8, u8); 12] = [
    (Type::Bool, 6, 8),
    (Type::U8, 1, 8),
    (Type::U16, 1, 16),
    (Type::U32, 1, 32),
    (Type::I8, 0, 8),
    (Type::I16, 0, 16),
    (Type::I32, 0, 32),
    (Type::I64, 0, 64),
    (Type::F16, 2, 16),
    (Type::Bf16, 4, 16),
    (Type::F32, 2, 32),
    (Type::F64, 2, 64),
];

impl Element {
    pub fn bytes(self) -> usize {
        usize::from(self.bits / 8)
    }

    /// As NumPy and PyTorch spell it.
    pub fn name(self) -> String {
        format!("{}{}", KINDS.get(usize::from(self.code)).unwrap_or(&"unknown"), self.bits)
    }

    /// As the array interfaces spell it.
    pub fn type_string(self) -> String {
        format!("<{}{}", &self.name()[..1], self.bytes())
    }

    pub fn known(self) -> Option<Type> {
        TYPES.iter().map(|row| row.0).find(|known| known.element() == self)
    }
}

impl Type {
    pub fn element(self) -> Element {
        let (_, code, bits) = TYPES[self as usize];
        Element { code, bits, lanes: 1 }
    }

    pub fn bytes(self) -> usize {
        self.element().bytes()
    }

    /// The number that stands for 1. Wider integers have none, and are taken as they are.
    pub fn one(self) -> Option<f32> {
        match self {
            Self::U32 | Self::I32 | Self::I64 => None,
            Self::U8 => Some(255.0),
            Self::U16 => Some(65535.0),
            Self::I8 => Some(127.0),
            Self::I16 => Some(32767.0),
            _ => Some(1.0),
        }
    }

    /// The one that a name, or an array library's type, stands for.
    pub fn named(given: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let name = given.getattr_opt("__name__")?.as_ref().unwrap_or(given).to_string().to_lowercase();
        Ok(match name.rsplit('.').next() {
            Some("half") => Some(Self::F16),
            Some("float") => Some(Self::F32),
            name => TYPES.iter().map(|row| row.0).find(|known| Some(&*known.element().name()) == name),
        })
    }

    /// The element that the option `nchw` asks for.
    pub fn of_tensors(nchw: Option<&Bound<'_, PyAny>>) -> PyResult<Option<Self>> {
        let Some(nchw) = nchw else { return Ok(None) };
        if let Ok(wanted) = nchw.extract::<bool>() {
            return Ok(wanted.then_some(Self::F32));
        }
        let refused = || crate::errors::invalid(format!("nchw takes True, \"float32\" or \"float16\", not {nchw:?}"));
        Self::named(nchw)?.filter(|element| matches!(element, Self::F16 | Self::F32)).map(Some).ok_or_else(refused)
    }
}
