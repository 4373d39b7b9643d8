//! Finds out, by trying, which sizes a network takes and how its results follow from them.

use anyhow::{Result, anyhow, ensure};
use num_integer::Integer;

use crate::{
    Frame, Settings,
    interface::Interface,
    onnx::File,
    picture::{Fit, Program, Recipe},
};

const MULTIPLES: [i64; 16] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512];
/// Sizes are tried from about this, which is room enough for any window.
const TRIAL_SIDE: i64 = 200;

pub struct Sizing {
    pub fit: Fit,
    /// For each output and axis, a fraction of the first input's size.
    pub scales: Vec<[[i64; 2]; 2]>,
    /// Of each output.
    pub channels: Vec<u32>,
}

fn attempt(file: &File, interface: &Interface, fit: Fit, size: [i64; 2]) -> Result<Program> {
    let frame = Frame { size: size.map(|side| side as u32), ..Frame::default() };
    Recipe { file, interface, settings: &Settings::default(), frame: &frame, fit, scales: &[] }.program()
}

fn sizes_of(program: &Program) -> Vec<[i64; 2]> {
    program.results.iter().map(|result| [result.shape[2].now(), result.shape[1].now()]).collect()
}

fn reduced([up, down]: [i64; 2]) -> [i64; 2] {
    [up, down].map(|part| part.max(0) / up.max(0).gcd(&down))
}

impl Sizing {
    pub fn of(file: &File, interface: &Interface) -> Result<Self> {
        let Some(size) = interface.declared else { return Self::free(file, interface) };
        let program = attempt(file, interface, Fit::Scaled(size), size)?;
        let scale =
            |made: [i64; 2]| [0, 1].map(|axis| if made == [1; 2] { [0, 1] } else { reduced([made[axis], size[axis]]) });
        let fixed = Self::new(Fit::Scaled(size), sizes_of(&program).into_iter().map(scale).collect(), &program);
        let free = || {
            let free = Self::free(file, interface).ok().filter(|free| free.scales[0].iter().all(|[up, _]| *up > 0))?;
            let same = attempt(file, interface, Fit::Padded { multiple: 1, least: 1 }, size).ok()?;
            // A window that was made to cover the whole picture would cover only part of a larger one.
            let collapses = same
                .graph
                .tensors()
                .iter()
                .flat_map(|tensor| &tensor.shape)
                .any(|size| size.sides != 0 && size.now() == 1);
            let pads = matches!(free.fit, Fit::Padded { multiple, .. } if size.iter().any(|side| side % multiple != 0));
            (!collapses && !pads && sizes_of(&same) == sizes_of(&program)).then_some(free)
        };
        Ok((!interface.exported.has_one_size).then(free).flatten().unwrap_or(fixed))
    }

    fn new(fit: Fit, scales: Vec<[[i64; 2]; 2]>, program: &Program) -> Self {
        Self { fit, scales, channels: program.results.iter().map(|result| result.shape[0].now() as u32).collect() }
    }

    fn free(file: &File, interface: &Interface) -> Result<Self> {
        let mut first_error = None;
        for multiple in MULTIPLES {
            match Self::for_multiple(file, interface, multiple) {
                Ok(sizing) => return Ok(sizing),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(anyhow!("it takes no size")))
    }

    fn for_multiple(file: &File, interface: &Interface, multiple: i64) -> Result<Self> {
        let (fit, count) = (Fit::Padded { multiple, least: 1 }, (TRIAL_SIDE / multiple) | 1);
        let at = |counts: [i64; 2]| attempt(file, interface, fit, counts.map(|added| (count + added) * multiple));
        let first = at([0, 1])?;
        at([1, 2]).and_then(|_| at([2, 0]))?;
        // Every usual stride divides this step, so the results grow by just their scale.
        let steps = 384 / multiple.gcd(&384);
        let larger = at([steps, 1 + steps])?;
        let grown = |(one, other): ([i64; 2], [i64; 2])| {
            [0, 1].map(|axis| reduced([other[axis] - one[axis], steps * multiple]))
        };
        let scales = Vec::from_iter(sizes_of(&first).into_iter().zip(sizes_of(&larger)).map(grown));
        ensure!(scales.as_flattened().iter().all(|[up, down]| *up <= 64 * down), "it enlarges by over 64 times");
        Ok(Self::new(fit, scales, &first))
    }
}
