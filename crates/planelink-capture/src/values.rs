//! The types that bytes can be read as.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};

use crate::error::refused;

/// A type of number, little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are the usual ones")]
pub enum ValueType {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    /// The 8-bit float with four exponent bits and no infinity.
    E4m3,
    /// The 8-bit float with five exponent bits.
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

use ValueType::*;

const ALL: [ValueType; 14] = [U8, I8, U16, I16, U32, I32, U64, I64, E4m3, E5m2, F16, Bf16, F32, F64];

impl ValueType {
    /// The bytes of one value.
    pub fn size(self) -> usize {
        match self {
            U8 | I8 | E4m3 | E5m2 => 1,
            U16 | I16 | F16 | Bf16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, E4m3 | E5m2 | F16 | Bf16 | F32 | F64)
    }

    pub(crate) fn is_signed(self) -> bool {
        !matches!(self, U8 | U16 | U32 | U64)
    }

    /// The value's place among all the values of its type. For an integer, that is the value.
    pub(crate) fn rank(self, bytes: &[u8]) -> i128 {
        let (bits, sign) = (i128::from(bits(bytes)), 1 << (self.size() * 8 - 1));
        match bits & sign != 0 {
            true if self.is_float() => sign - bits,
            true if self.is_signed() => bits - 2 * sign,
            _ => bits,
        }
    }

    /// The number that one value's little-endian bytes hold.
    pub fn value(self, bytes: &[u8]) -> f64 {
        let bits = bits(bytes);
        match self {
            E4m3 if bits & 0x7f == 0x7f => f64::NAN,
            // Its fields fit in a half's, whose exponent bias is greater by 8.
            E4m3 => f16::from_bits(((bits & 0x80) << 8 | (bits & 0x7f) << 7) as u16).to_f64() * 256.0,
            E5m2 => f16::from_bits((bits << 8) as u16).to_f64(),
            F16 => f16::from_bits(bits as u16).to_f64(),
            Bf16 => bf16::from_bits(bits as u16).to_f64(),
            F32 => f32::from_bits(bits as u32).into(),
            F64 => f64::from_bits(bits),
            U8 | U16 | U32 | U64 => bits as f64,
            I8 | I16 | I32 | I64 => self.rank(bytes) as f64,
        }
    }
}

fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

impl fmt::Display for ValueType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for ValueType {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        let name = name.trim().to_ascii_lowercase();
        let name = match name.trim_start_matches("torch.").trim_start_matches("np.").trim_end_matches("_t") {
            "byte" | "bytes" | "uchar" => "u8".into(),
            "half" => "f16".into(),
            "float" | "single" => "f32".into(),
            "double" => "f64".into(),
            "int" => "i32".into(),
            "uint" | "unsigned" => "u32".into(),
            other => other
                .replace("float8_", "")
                .replace("e4m3fn", "e4m3")
                .replace("float", "f")
                .replace("fp", "f")
                .replace("uint", "u")
                .replace("int", "i"),
        };
        let found = ALL.into_iter().find(|known| known.to_string() == name);
        found.ok_or_else(|| refused!("the types are {}", ALL.map(|known| known.to_string()).join(", ")))
    }
}

impl serde::Serialize for ValueType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_floats_have_their_published_extremes() {
        assert_eq!([0x7e, 0x01, 0xb8].map(|bits| E4m3.value(&[bits])), [448.0, 2_f64.powi(-9), -1.0]);
        assert_eq!([0x7b, 0x7c].map(|bits| E5m2.value(&[bits])), [57344.0, f64::INFINITY]);
    }

    #[test]
    fn a_type_is_known_by_its_usual_names() {
        let names = ["F16", "float16", "fp16", "half", "torch.bfloat16", "uint8_t", "Int64", "float", "float8_e4m3fn"];
        assert_eq!(
            names.map(|name| name.parse::<ValueType>().unwrap()),
            [F16, F16, F16, F16, Bf16, U8, I64, F32, E4m3]
        );
    }

    #[test]
    fn ranks_run_through_zero() {
        assert_eq!([0x8001_u16, 0x8000, 0, 1].map(|bits| F16.rank(&bits.to_le_bytes())), [-1, 0, 0, 1]);
        assert_eq!((I64.rank(&[0xff; 8]), U64.rank(&[0xff; 8])), (-1, u64::MAX.into()));
    }
}
