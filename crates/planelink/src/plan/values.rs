//! The named numbers, vectors and matrices that go with a frame.

use std::{fmt, sync::Arc};

use bytemuck::Pod;

use super::kernel_frame::{self, key_of};
use crate::{Error, Result};

const MOST_NUMBERS: usize = 16;
pub(crate) const MOST_VALUE_BYTES: usize = 8 * MOST_NUMBERS;
const LONGEST_NAME: usize = 64;

/// The type of the numbers in a [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Scalar {
    F32,
    F64,
    I32,
    U32,
    I64,
    U64,
}

impl Scalar {
    /// The size of one number.
    pub const fn bytes(self) -> usize {
        if matches!(self, Self::F32 | Self::I32 | Self::U32) { 4 } else { 8 }
    }
}

mod sealed {
    pub trait Shaped: bytemuck::Pod {
        const SCALAR: super::Scalar;
        const SHAPE: &[usize];
    }
}

/// What a [`Value`] is in Rust: `f32`, `f64`, `i32`, `u32`, `i64` or `u64`, an array of one, or an array of rows.
pub trait ValueType: sealed::Shaped {}

impl<T: sealed::Shaped> ValueType for T {}

macro_rules! value_types {
    ($($number:ty = $scalar:ident),*) => {$(
        value_types!(@one [] $number, $scalar, []);
        value_types!(@one [const N: usize] [$number; N], $scalar, [N]);
        value_types!(@one [const R: usize, const C: usize] [[$number; C]; R], $scalar, [R, C]);
    )*};
    (@one [$($parameters:tt)*] $type:ty, $scalar:ident, $shape:expr) => {
        impl<$($parameters)*> sealed::Shaped for $type {
            const SCALAR: Scalar = Scalar::$scalar;
            const SHAPE: &[usize] = &$shape;
        }
    };
}

value_types!(f32 = F32, f64 = F64, i32 = I32, u32 = U32, i64 = I64, u64 = U64);

/// A number, a vector or a matrix, of at most 16 numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    scalar: Scalar,
    rank: u8,
    sides: [usize; 2],
    words: [u64; MOST_NUMBERS],
}

impl Value {
    /// A value whose type Rust does not know. `shape` is empty for a number, a length, or rows and columns.
    pub fn from_bytes(scalar: Scalar, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let count = shape.iter().fold(1, |count, side| side.saturating_mul(count));
        if shape.len() > 2 || !(1..=MOST_NUMBERS).contains(&count) {
            return Err(Error::invalid(format!("a value has up to two sides and 1 to 16 numbers, not {shape:?}")));
        }
        if bytes.len() != count * scalar.bytes() {
            return Err(Error::invalid(format!("{} does not have {} bytes", type_name(scalar, shape), bytes.len())));
        }
        Ok(Self::of(scalar, shape, bytes))
    }

    fn of(scalar: Scalar, shape: &[usize], bytes: &[u8]) -> Self {
        let mut value = Self { scalar, rank: shape.len() as u8, sides: [1; 2], words: [0; MOST_NUMBERS] };
        value.sides[..shape.len()].copy_from_slice(shape);
        bytemuck::cast_slice_mut(&mut value.words)[..bytes.len()].copy_from_slice(bytes);
        value
    }

    /// The type of its numbers.
    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    /// Nothing for a number, the length of a vector, or the rows and columns of a matrix.
    pub fn shape(&self) -> &[usize] {
        &self.sides[..self.rank.into()]
    }

    /// Its numbers, row by row.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.count() * self.scalar.bytes()]
    }

    /// How many numbers it has.
    pub fn count(&self) -> usize {
        self.sides[0] * self.sides[1]
    }

    /// Each number as the nearest float.
    pub(super) fn floats(&self) -> impl Iterator<Item = f32> {
        self.numbers().map(|number| number as f32)
    }

    /// The same numbers as another type. An integer is the nearest that the type has.
    pub fn converted(&self, scalar: Scalar) -> Self {
        if scalar == self.scalar {
            return *self;
        }
        let mut value = Self { scalar, words: [0; MOST_NUMBERS], ..*self };
        for (place, number) in
            bytemuck::cast_slice_mut::<_, u8>(&mut value.words).chunks_mut(scalar.bytes()).zip(self.numbers())
        {
            match scalar {
                Scalar::F32 => place.copy_from_slice(&(number as f32).to_ne_bytes()),
                Scalar::F64 => place.copy_from_slice(&number.to_ne_bytes()),
                Scalar::I32 => place.copy_from_slice(&(number.round() as i32).to_ne_bytes()),
                Scalar::U32 => place.copy_from_slice(&(number.round() as u32).to_ne_bytes()),
                Scalar::I64 => place.copy_from_slice(&(number.round() as i64).to_ne_bytes()),
                Scalar::U64 => place.copy_from_slice(&(number.round() as u64).to_ne_bytes()),
            }
        }
        value
    }

    /// Each number as the nearest double, row by row.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        fn read<T: Pod>(bytes: &[u8]) -> T {
            bytemuck::pod_read_unaligned(bytes)
        }
        self.bytes().chunks(self.scalar.bytes()).map(|number| match self.scalar {
            Scalar::F32 => read::<f32>(number).into(),
            Scalar::F64 => read(number),
            Scalar::I32 => read::<i32>(number).into(),
            Scalar::U32 => read::<u32>(number).into(),
            Scalar::I64 => read::<i64>(number) as f64,
            Scalar::U64 => read::<u64>(number) as f64,
        })
    }

    fn check_type(&self, name: &str, scalar: Scalar, shape: &[usize]) -> Result<()> {
        if (self.scalar, self.shape()) == (scalar, shape) {
            return Ok(());
        }
        let (declared, other) = (type_name(self.scalar, self.shape()), type_name(scalar, shape));
        Err(Error::invalid(format!("value \"{name}\" is {declared}, not {other}")))
    }
}

/// As Rust writes it.
fn type_name(scalar: Scalar, shape: &[usize]) -> String {
    shape.iter().rev().fold(format!("{scalar:?}").to_lowercase(), |inner, side| format!("[{inner}; {side}]"))
}

impl<T: ValueType> From<T> for Value {
    fn from(numbers: T) -> Self {
        const {
            let count = size_of::<T>() / T::SCALAR.bytes();
            assert!(count >= 1 && count <= MOST_NUMBERS, "a value has 1 to 16 numbers");
        }
        Self::of(T::SCALAR, T::SHAPE, bytemuck::bytes_of(&numbers))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", type_name(self.scalar, self.shape()), Vec::from_iter(self.floats()))
    }
}

/// A frame's values, as they were when the frame was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(Vec<(Arc<str>, Value)>);

impl Values {
    /// The value of this name, which must be a `T`.
    pub fn get<T: ValueType>(&self, name: &str) -> Result<T> {
        let value = self.value(name)?;
        value.check_type(name, T::SCALAR, T::SHAPE)?;
        Ok(bytemuck::pod_read_unaligned(value.bytes()))
    }

    /// The value of this name, of whatever type.
    pub fn value(&self, name: &str) -> Result<&Value> {
        self.position(name).map(|index| self.at(index))
    }

    /// Each name and its value, in the order that they were first set.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    /// It stays the same, since values are never removed.
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        self.iter().position(|(known, _)| known == name).ok_or_else(|| {
            let names: Vec<_> = self.iter().map(|(name, _)| name).collect();
            Error::invalid(format!("no value is named \"{name}\"; there are {names:?}"))
        })
    }

    /// The first of these that there is, as the type of `default`.
    pub(crate) fn first_or(&self, names: &[String], default: &Value) -> Result<Value> {
        match names.iter().find_map(|wanted| self.iter().find(|(name, _)| name == wanted)) {
            Some((_, value)) if value.count() == default.count() => Ok(value.converted(default.scalar)),
            Some((name, value)) => {
                Err(Error::invalid(format!("value {name:?} is {value:?}, where the work takes {default:?}")))
            }
            None => Ok(*default),
        }
    }

    pub(crate) fn at(&self, index: usize) -> &Value {
        &self.0[index].1
    }

    pub(crate) fn set(&mut self, name: &str, new: Value) -> Result<()> {
        if let Some((_, value)) = self.0.iter_mut().find(|(known, _)| **known == *name) {
            return value.check_type(name, new.scalar, new.shape()).map(|()| *value = new);
        }
        let numbers: usize = self.iter().map(|(_, value)| value.count()).sum();
        let fault = if !(1..=LONGEST_NAME).contains(&name.len()) || name.contains(char::is_control) {
            format!("a name has 1 to {LONGEST_NAME} bytes, and no control characters")
        } else if self.0.len() == kernel_frame::SLOTS || numbers + new.count() > kernel_frame::NUMBERS {
            format!("a frame has at most {} values, of {} numbers in all", kernel_frame::SLOTS, kernel_frame::NUMBERS)
        } else if let Some((other, _)) = self.iter().find(|(other, _)| key_of(other) == key_of(name)) {
            format!("a kernel could not tell it from \"{other}\"; choose another name")
        } else {
            self.0.push((name.into(), new));
            return Ok(());
        };
        Err(Error::invalid(format!("value {name:?}: {fault}")))
    }

    /// Copies `other` with no allocation, once there has been room.
    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_type_and_shape() {
        let (mut values, camera) = (Values::default(), [[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        values.set("camera", camera.into()).unwrap();
        assert_eq!(values.get::<[[f32; 3]; 2]>("camera").unwrap(), camera);
        assert_eq!(values.value("camera").unwrap().shape(), [2, 3]);
        let refusal = values.get::<[f32; 6]>("camera").unwrap_err().to_string();
        assert_eq!(refusal, "value \"camera\" is [[f32; 3]; 2], not [f32; 6]");
        assert!(values.set("camera", [[0.0f64; 3]; 2].into()).is_err());
        assert!(values.get::<f32>("time").unwrap_err().to_string().contains("[\"camera\"]"));
    }

    #[test]
    fn what_is_past_a_limit_is_refused() {
        for shape in [&[0][..], &[17], &[4, 5], &[1, 1, 1], &[usize::MAX, usize::MAX]] {
            assert!(Value::from_bytes(Scalar::F32, shape, &[0; 4]).is_err(), "{shape:?}");
        }
        assert!(Value::from_bytes(Scalar::F64, &[], &[0; 4]).is_err());
        let taken = |value: Value| {
            let mut values = Values::default();
            (0..100).take_while(|index| values.set(&index.to_string(), value).is_ok()).count()
        };
        assert_eq!([taken(1u32.into()), taken([[1u64; 4]; 4].into())], [32, 16]);
        let mut values = Values::default();
        // The last two have one key.
        let names = ["", "a\nb", &"x".repeat(65), "costarring", "liquid"];
        assert_eq!(names.map(|name| values.set(name, 1u32.into()).is_ok()), [false, false, false, true, false]);
    }
}
