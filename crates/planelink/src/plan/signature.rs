//! Lays a launch's arguments over its kernel's parameters.

use planelink_driver::Parameter;

use crate::{Error, Result};

const MOST_ARGUMENT_BYTES: u32 = 4096;

/// Where a launch's arguments lie in its packed parameters.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Signature {
    pub arguments: Vec<u32>,
    pub parameters: Vec<u32>,
    pub bytes: u32,
}

impl Signature {
    /// Lays the arguments over the kernel's parameters, or one after another if those are not known.
    /// `sizes` has the size and the alignment of each.
    pub fn new(sizes: &[(u32, u32)], parameters: Option<&[Parameter]>) -> Result<Self> {
        if sizes.iter().map(|(size, _)| u64::from(*size)).sum::<u64>() > MOST_ARGUMENT_BYTES.into() {
            return Err(Error::invalid(format!("its arguments take over {MOST_ARGUMENT_BYTES} bytes")));
        }
        let Some(parameters) = parameters else { return Ok(Self::in_a_row(sizes)) };
        Self::over(sizes, parameters).ok_or_else(|| {
            let wanted: Vec<u32> = parameters.iter().map(|parameter| parameter.size).collect();
            let given: Vec<u32> = sizes.iter().map(|(size, _)| *size).collect();
            Error::invalid(format!("it takes parameters of {wanted:?} bytes, but was given arguments of {given:?}"))
        })
    }

    fn in_a_row(sizes: &[(u32, u32)]) -> Self {
        let mut bytes = 0u32;
        let place = |&(size, alignment): &(u32, u32)| {
            let offset = bytes.next_multiple_of(alignment);
            bytes = offset + size;
            offset
        };
        let arguments: Vec<u32> = sizes.iter().map(place).collect();
        Self { parameters: arguments.clone(), arguments, bytes }
    }

    fn over(sizes: &[(u32, u32)], parameters: &[Parameter]) -> Option<Self> {
        let mut signature = Self { arguments: Vec::new(), parameters: Vec::new(), bytes: 0 };
        let mut sizes = sizes.iter().copied().peekable();
        for parameter in parameters {
            let end = parameter.offset.checked_add(parameter.size).filter(|end| *end <= MOST_ARGUMENT_BYTES)?;
            let (mut filled, mut widest) = (0u32, 1);
            // A struct parameter is full once only its tail padding is left.
            while filled.next_multiple_of(widest) < parameter.size {
                let (size, alignment) = sizes.next()?;
                signature.arguments.push(parameter.offset + filled.next_multiple_of(alignment));
                filled = Some(filled.next_multiple_of(alignment) + size).filter(|filled| *filled <= parameter.size)?;
                widest = widest.max(alignment);
            }
            // Its last members can also hide in what looks like padding.
            let is_last = Some(parameter) == parameters.last();
            while let Some((size, alignment)) = sizes.next_if(|&(size, alignment)| {
                filled.next_multiple_of(alignment) + size <= parameter.size && (is_last || widest > alignment)
            }) {
                signature.arguments.push(parameter.offset + filled.next_multiple_of(alignment));
                filled = filled.next_multiple_of(alignment) + size;
            }
            signature.parameters.push(parameter.offset);
            signature.bytes = signature.bytes.max(end);
        }
        sizes.next().is_none().then_some(signature)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(sizes: &[u32], parameters: &[(u32, u32)]) -> Option<Vec<u32>> {
        let sizes: Vec<_> = sizes.iter().map(|size| (*size, (*size).min(8))).collect();
        let parameters: Vec<_> = parameters.iter().map(|&(offset, size)| Parameter::new(offset, size)).collect();
        Signature::over(&sizes, &parameters).map(|signature| signature.arguments)
    }

    #[test]
    fn arguments_land_on_the_parameters() {
        assert_eq!(offsets(&[4, 56, 4], &[(0, 4), (8, 56), (64, 4)]), Some(vec![0, 8, 64]));
        assert_eq!(offsets(&[8, 4, 4], &[(0, 16)]), Some(vec![0, 8, 12]));
        assert_eq!(offsets(&[8, 4], &[(0, 16)]), Some(vec![0, 8]));
        assert_eq!(offsets(&[8, 4, 8], &[(0, 16), (16, 8)]), Some(vec![0, 8, 16]));
    }

    #[test]
    fn arguments_that_do_not_fit_are_refused() {
        assert_eq!(offsets(&[8], &[(0, 8), (8, 8)]), None);
        assert_eq!(offsets(&[8, 8], &[(0, 8)]), None);
        assert_eq!(offsets(&[56], &[(0, 8)]), None);
        assert_eq!(offsets(&[8, 8], &[(0, 56), (56, 56)]), None);
    }
}
