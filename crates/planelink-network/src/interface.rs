//! Tells a file's inputs and outputs apart: planes, values, and state that is carried from frame to frame.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use num_integer::Integer;
use serde::Deserialize;

use crate::{
    expr::{Expr, Type},
    limits,
    onnx::{Constant, File, Port, element},
};

/// The names by which a renderer's planes are found.
const PLANE_NAMES: [&str; 4] = ["colour", "depth", "motion", "exposure"];

/// A plane that a network reads or writes.
#[derive(Clone, Debug)]
pub struct PlanePort {
    /// `colour` for the only input, and `output` for the first output, unless the file names its planes.
    pub name: String,
    /// The network's, from 1 to 4.
    pub channels: u32,
    /// The file has halves there.
    pub is_half: bool,
    /// Its name in the file.
    pub(crate) tensor: String,
    pub(crate) order: Order,
    /// The width and height that it was exported with.
    pub(crate) example: Option<[i64; 2]>,
}

/// Where a plane's axes are in its tensor.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    pub batch: Option<i64>,
    pub has_channels: bool,
    pub channels_last: bool,
}

/// A few numbers that go with each frame.
#[derive(Clone, Debug)]
pub struct ValuePort {
    /// Its name.
    pub name: String,
    /// Its sizes.
    pub shape: Vec<i64>,
    /// What it is unless it is set.
    pub default: Vec<f32>,
}

#[derive(Clone)]
pub struct StatePort {
    pub input: String,
    /// Its place among the file's outputs.
    pub output: usize,
    pub shape: Vec<Option<i64>>,
    pub initial: Option<Constant>,
    pub is_half: bool,
}

#[derive(Clone)]
pub struct Interface {
    pub inputs: Vec<PlanePort>,
    /// Each with its place among the file's outputs.
    pub outputs: Vec<(usize, PlanePort)>,
    pub values: Vec<ValuePort>,
    pub states: Vec<StatePort>,
    /// The first input's width and height, if the file has only one.
    pub declared: Option<[i64; 2]>,
    pub exported: Exported,
    /// It takes planes as they are stored, where any other takes a picture.
    pub is_raw: bool,
    /// Black and white, on the way in and out.
    pub ranges: [[f64; 2]; 2],
    pub is_bgr: bool,
}

/// What `planelink.export` leaves under the key `planelink`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Exported {
    /// The example's shape for each plane and state.
    shapes: HashMap<String, Vec<i64>>,
    values: HashMap<String, Vec<f32>>,
    pub margin: Option<u32>,
    /// The graph holds only at the size that it declares.
    pub has_one_size: bool,
}

impl Interface {
    /// Each way to read the file's inputs, the most likely first. There are several if it leaves its channels open.
    pub fn candidates(file: &File) -> Result<Vec<Self>> {
        let body = &file.body;
        let given = file.metadata.get("planelink").map(|text| serde_json::from_str(text)).transpose();
        let exported: Option<Exported> = given.context("its planelink metadata is damaged")?;
        let (is_raw, exported) = (exported.is_some(), exported.unwrap_or_default());
        let next_of = |input: &Port| body.outputs.iter().position(|output| is_next(&input.name, &output.name));
        let mut interface = Self {
            inputs: Vec::new(),
            outputs: Vec::new(),
            values: Vec::new(),
            states: Vec::new(),
            declared: None,
            exported,
            is_raw,
            ranges: [[0.0, 1.0]; 2],
            is_bgr: false,
        };
        let constants = HashMap::<_, _>::from_iter(body.constants.iter().map(|(name, constant)| (&**name, constant)));
        ensure!((1..=limits::PORTS).contains(&body.outputs.len()), "a network has 1 to {} outputs", limits::PORTS);
        let mut planes = Vec::new();
        for input in &body.inputs {
            let (initial, example) = (constants.get(&*input.name), interface.exported.shapes.get(&input.name));
            match next_of(input).filter(|_| !planes.is_empty()) {
                Some(output) => interface.states.push(StatePort {
                    input: input.name.clone(),
                    output,
                    shape: example
                        .map(|shape| shape.iter().copied().map(Some).collect())
                        .or(input.shape.clone())
                        .unwrap_or_default(),
                    initial: initial.copied().cloned().or_else(|| interface.start_of(&input.name)),
                    is_half: input.element == element::HALF,
                }),
                // Older files list their weights as inputs too.
                None if initial.is_some() => {}
                None => match interface.value_of(input).filter(|_| !planes.is_empty() && example.is_none()) {
                    Some(value) => interface.values.push(value),
                    None => planes.push(input),
                },
            }
            let count = planes.len() + interface.values.len() + interface.states.len();
            ensure!(count <= limits::PORTS, "a network has at most {} inputs", limits::PORTS);
        }
        let first = planes.first().context("it has no input")?;
        for (place, output) in body.outputs.iter().enumerate() {
            if interface.states.iter().all(|state| state.output != place) {
                let port = PlanePort::new(output, is_raw || !interface.outputs.is_empty(), "output");
                interface.outputs.push((place, port));
            }
        }
        let (place, _) = interface.outputs.first().context("it gives no picture")?;
        interface.read_image_metadata(file, [first, &body.outputs[*place]]);

        let mut candidates = Vec::new();
        for guess in [(3, false), (1, false), (4, false), (3, true), (1, true), (4, true)] {
            let inputs = planes.iter().enumerate().map(|(place, input)| {
                let is_named = is_raw || place > 0 || planes.iter().any(|other| other.name == "colour");
                PlanePort::new(input, is_named, "colour").placed(
                    input,
                    interface.exported.shapes.get(&input.name),
                    guess,
                )
            });
            let (inputs, are_certain): (Vec<_>, Vec<_>) = inputs.collect::<Result<Vec<_>>>()?.into_iter().unzip();
            let declared = first.shape.as_ref().and_then(|shape| inputs[0].order.size_in(shape));
            let declared = declared.or(inputs[0].example.filter(|_| interface.exported.has_one_size));
            candidates.push(Self { inputs, declared, ..interface.clone() });
            if !are_certain.contains(&false) {
                break;
            }
        }
        Ok(candidates)
    }

    /// Exported state that is the same all over has its number among the values.
    fn start_of(&self, state: &str) -> Option<Constant> {
        let number = f64::from(*self.exported.values.get(state)?.first()?);
        Some(Constant { shape: Vec::new(), ty: Type::Float, numbers: [number].into() })
    }

    fn value_of(&self, input: &Port) -> Option<ValuePort> {
        let sizes = input.shape.as_ref()?.iter().enumerate().map(|(axis, size)| size.or((axis == 0).then_some(1)));
        let shape: Vec<i64> = sizes.collect::<Option<_>>()?;
        let count = shape.iter().try_fold(1usize, |count, size| count.checked_mul(*size as usize))?;
        let given = self.exported.values.get(&input.name).filter(|numbers| numbers.len() == count);
        let is_value = count <= limits::VALUE_NUMBERS && (given.is_some() || !PLANE_NAMES.contains(&&*input.name));
        is_value.then(|| ValuePort {
            name: input.name.clone(),
            shape,
            default: given.cloned().unwrap_or(vec![0.0; count]),
        })
    }

    fn read_image_metadata(&mut self, file: &File, ends: [&Port; 2]) {
        let entry = |name: &str| {
            let found = file.metadata.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.trim().to_ascii_lowercase()).unwrap_or_default()
        };
        self.is_bgr = entry("Image.BitmapPixelFormat").starts_with("bgr");
        self.ranges = ends.map(|port| match &*entry("Image.NominalPixelRange") {
            "nominalrange_0_255" => [0.0, 255.0],
            "nominalrange_16_235" => [16.0, 235.0],
            "normalized_1_1" => [-1.0, 1.0],
            _ if port.element == element::UINT8 => [0.0, 255.0],
            _ => [0.0, 1.0],
        });
    }

    /// The size of something that was `example` where the first input had its own example's, for this `size` of that.
    pub fn following(&self, example: Option<[i64; 2]>, size: &[Expr; 2]) -> [Expr; 2] {
        [0, 1].map(|axis| match (example == Some([1, 1]), self.ratio(example, axis)) {
            (true, _) => 1.into(),
            (_, [up, down]) => (&size[axis] * up).quotient_up(down),
        })
    }

    pub fn ratio(&self, example: Option<[i64; 2]>, axis: usize) -> [i64; 2] {
        let sides = example.zip(self.inputs[0].example).map_or([1; 2], |(other, first)| [other[axis], first[axis]]);
        sides.map(|side| side / sides[0].gcd(&sides[1]))
    }
}

/// Whether an output is the next frame's input.
fn is_next(input: &str, output: &str) -> bool {
    let stem = ["_in", "_input", "i"].into_iter().find_map(|ending| input.strip_suffix(ending));
    let endings = |stem: &str, endings: &[&str]| endings.iter().any(|ending| output.strip_suffix(ending) == Some(stem));
    endings(input, &["_next", "_out"]) || stem.is_some_and(|stem| endings(stem, &["_out", "_output", "o"]))
}

impl PlanePort {
    fn new(port: &Port, keeps_name: bool, usual: &str) -> Self {
        Self {
            name: if keeps_name { &port.name } else { usual }.to_owned(),
            channels: 0,
            is_half: port.element == element::HALF,
            tensor: port.name.clone(),
            order: Order::default(),
            example: None,
        }
    }

    /// Also says whether the declared shape left no doubt. `guess` has the channels, and whether they come last.
    fn placed(mut self, port: &Port, example: Option<&Vec<i64>>, guess: (i64, bool)) -> Result<(Self, bool)> {
        let example = example.map(|shape| shape.iter().map(|size| Some(*size).filter(|size| *size > 0)).collect());
        let shape: Vec<_> = example.or(port.shape.clone()).unwrap_or(vec![None; 4]);
        let (rank, sizes) =
            (shape.len(), Vec::from_iter(shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string()))));
        let refused = || {
            format!(
                "its input {:?} has the shape [{}], which is no picture of 1 to 4 channels",
                port.name,
                sizes.join(", ")
            )
        };
        ensure!((2..=4).contains(&rank), refused());
        let [first, last] = if rank == 2 { [Some(1), None] } else { [shape[rank - 3], shape[rank - 1]] };
        let (channels, channels_last) = match (first, last) {
            (Some(channels @ ..=4), _) => (channels, false),
            (_, Some(channels @ ..=4)) => (channels, true),
            (None, _) => (guess.0, guess.1 && last.is_none()),
            _ => anyhow::bail!(refused()),
        };
        let batch = (rank == 4).then(|| shape[0].unwrap_or(1));
        (self.channels, self.order) = (channels as u32, Order { batch, has_channels: rank > 2, channels_last });
        self.example = self.order.size_in(&shape);
        ensure!(self.example.iter().flatten().all(|side| *side <= limits::SIDE), refused());
        Ok((self, [first, last].iter().flatten().any(|size| *size <= 4)))
    }
}

impl Order {
    /// A shape or an index, from its parts.
    pub fn arranged<T: Clone>(&self, batch: T, channel: T, [x, y]: [T; 2]) -> Vec<T> {
        let (batch, channel) = (self.batch.map(|_| batch), self.has_channels.then_some(channel));
        let (before, after) = if self.channels_last { (None, channel) } else { (channel, None) };
        batch.into_iter().chain(before).chain([y, x]).chain(after).collect()
    }

    /// The channel, and the column and row.
    pub fn parts<T: Clone>(&self, list: &[T]) -> Option<(Option<T>, [T; 2])> {
        let place = list.len().checked_sub(2 + usize::from(self.channels_last))?;
        let channel = if self.channels_last { list.last() } else { list[..place].last().filter(|_| self.has_channels) };
        Some((channel.cloned(), [list[place + 1].clone(), list[place].clone()]))
    }

    fn size_in(&self, shape: &[Option<i64>]) -> Option<[i64; 2]> {
        let (_, [width, height]) = self.parts(shape)?;
        Some([width?, height?])
    }
}
