//! What a network is compiled to, and how a schedule's shaders and memory become that.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::{
    Precision,
    expr::Type,
    glsl::{self, Context, Parameter, Place, Shader, Weights},
    limits,
    picture::Program,
    schedule::{Kernel, Schedule},
    tiles::Cut,
};

/// No dispatch has more multiplications than this, which the slowest GPUs do in a fraction of a watchdog's seconds.
/// A step of a formula counts as many.
const MOST_MULTIPLICATIONS: f64 = 64e9;
const FORMULA_COST: f64 = 32.0;
/// Every device takes this many workgroups along an axis.
const MOST_GROUPS: i64 = 65_535;

/// A network for one device and one size of frame.
#[derive(Debug)]
pub struct Plan {
    /// GLSL. It may include `planelink.glsl`.
    pub shaders: Vec<String>,
    /// The weights, then each state, and then the memory that a frame works in.
    pub buffers: Vec<Buffer>,
    /// They run in order, each after the one before has ended.
    pub dispatches: Vec<Dispatch>,
    /// The least width and height of a frame that it serves too.
    pub least_size: [u32; 2],
    /// The numbers that it runs in.
    pub precision: Precision,
    /// Its convolutions are on cooperative matrices.
    pub has_matrices: bool,
    /// The parts that a frame is cut into.
    pub tiles: usize,
}

/// A storage block's memory.
#[derive(Debug)]
pub struct Buffer {
    /// Its size.
    pub bytes: u64,
    /// What it starts with, unless that is zeros.
    pub contents: Option<Vec<u8>>,
}

/// One dispatch of a shader.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// Its place among the shaders.
    pub shader: usize,
    /// Its workgroups.
    pub groups: [u32; 3],
    /// The threads of a subgroup, if it depends on them.
    pub subgroup_size: Option<u32>,
    /// The input planes that it reads.
    pub inputs: Vec<usize>,
    /// The output planes that it writes.
    pub outputs: Vec<usize>,
    /// Its storage blocks' buffers.
    pub buffers: Vec<usize>,
    /// For its parameters.
    pub arguments: Vec<Argument>,
    /// The operators that it does, in words.
    pub operators: String,
    /// Those of its convolution or its sums.
    pub multiplications: f64,
    /// All of each tensor that it reads or writes, with eight bytes for a texel.
    pub bytes: f64,
}

/// What one of a shader's parameters gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// An integer.
    Number(i32),
    /// The width or the height that a frame uses of the first input.
    Side(usize),
    /// The floats of the network's value at this place. `colour_space` and then `reset` follow its own.
    Value(usize),
}

/// The size of each buffer that a frame works in, and each stored tensor's buffer among those.
pub fn place_tensors(program: &Program, schedule: &Schedule) -> (Vec<u64>, HashMap<usize, usize>) {
    let reads = Vec::from_iter(schedule.kernels.iter().map(Kernel::reads));
    let last_reader = HashMap::<_, _>::from_iter(
        reads.iter().enumerate().flat_map(|(place, reads)| reads.iter().map(move |read| (*read, place))),
    );
    let (mut sizes, mut places, mut free) = (Vec::<u64>::new(), HashMap::new(), Vec::<usize>::new());
    for (number, kernel) in schedule.kernels.iter().enumerate() {
        let stored = kernel.stores().into_iter().map(|store| &store.tensor);
        for tensor in
            stored.filter(|tensor| last_reader.contains_key(&tensor.id) && schedule.layouts[&tensor.id].state.is_none())
        {
            let bytes = schedule.layouts[&tensor.id].buffer_bytes(&tensor.shape);
            // The smallest that is large enough, or else the largest.
            let best = (0..free.len()).min_by_key(|at| (sizes[free[*at]] < bytes, sizes[free[*at]].abs_diff(bytes)));
            let place = best.map_or(sizes.len(), |at| free.swap_remove(at));
            sizes.resize(sizes.len().max(place + 1), 0);
            sizes[place] = sizes[place].max(bytes);
            places.insert(tensor.id, place);
        }
        free.extend(
            reads[number].iter().filter(|read| last_reader[read] == number).filter_map(|read| places.get(read)),
        );
    }
    let states = program.states.len();
    places.values_mut().for_each(|place| *place += 1 + states);
    places.extend(schedule.layouts.iter().filter_map(|(tensor, layout)| Some((*tensor, 1 + layout.state?))));
    (sizes, places)
}

/// A kernel's shader, with all that does not depend on where its tile lies.
pub struct Written {
    shader: Shader,
    dispatch: Dispatch,
    cost: f64,
}

/// Gathers the dispatches of each tile. Tiles share their shaders, weights and memory.
#[derive(Default)]
pub struct Builder {
    shaders: Vec<String>,
    weights: Weights,
    states: Vec<Buffer>,
    sizes: Vec<u64>,
    dispatches: Vec<Dispatch>,
}

impl Builder {
    pub fn write(&mut self, context: &Context<'_>, schedule: &Schedule) -> Result<Vec<Written>> {
        let (program, (sizes, places)) = (context.program, place_tensors(context.program, schedule));
        self.sizes.resize(self.sizes.len().max(sizes.len()), 0);
        self.sizes.iter_mut().zip(sizes).for_each(|(known, size)| *known = size.max(*known));
        self.states = Vec::from_iter(program.states.iter().map(|state| {
            let (layout, shape, start) = (
                schedule.layouts[&state.last.id],
                &state.last.shape,
                state.initial.numbers().cloned().unwrap_or_default(),
            );
            let numbers = || Vec::from_iter(start.iter().copied().cycle().take(state.last.elements() as usize));
            let contents = start.iter().any(|number| *number != 0.0).then(|| {
                let spare = vec![0; layout.spare_bytes() as usize];
                [&spare[..], &layout.packed(shape, &numbers()), &spare].concat()
            });
            Buffer { bytes: layout.buffer_bytes(shape), contents }
        }));
        let write = |kernel: &Kernel| {
            let mut shader = glsl::write(context, kernel, &mut self.weights)?;
            let source = std::mem::take(&mut shader.source);
            let known = self.shaders.iter().position(|known| *known == source);
            self.shaders.extend(known.is_none().then_some(source));
            let (operators, multiplications, cost) = describe(program, kernel);
            let touched = kernel
                .reads()
                .into_iter()
                .chain(kernel.stores().into_iter().map(|store| store.tensor.id))
                .map(|id| program.graph.tensor(id));
            let bytes = touched.map(|tensor| match schedule.layouts.get(&tensor.id) {
                Some(layout) => layout.bytes(&tensor.shape) as f64,
                None => tensor.elements() as f64 * if tensor.ty == Type::Texel { 8.0 } else { 2.0 },
            });
            let dispatch = Dispatch {
                shader: known.unwrap_or(self.shaders.len() - 1),
                groups: [0; 3],
                subgroup_size: shader.subgroup_size,
                inputs: shader.inputs.clone(),
                outputs: shader.outputs.clone(),
                buffers: shader
                    .blocks
                    .iter()
                    .map(|block| if let Place::Tensor(id) = block { places[id] } else { 0 })
                    .collect(),
                arguments: Vec::new(),
                operators,
                multiplications,
                bytes: bytes.sum(),
            };
            Ok(Written { shader, dispatch, cost })
        };
        schedule.kernels.iter().map(write).collect()
    }

    /// `ratios` has each input's size as a fraction of the first's, and then the same for the outputs.
    pub fn add_tile(
        &mut self,
        kernels: &[Written],
        tile: Option<[Cut; 2]>,
        [inputs, outputs]: [&[[[i64; 2]; 2]]; 2],
    ) -> Result<()> {
        let number = |number: i64| Argument::Number(number.clamp(0, i32::MAX.into()) as i32);
        let scaled = |place: i64, [up, down]: [i64; 2]| number(place * up / down);
        for (order, Written { shader, dispatch, cost }) in kernels.iter().enumerate() {
            let [across, rows, layers] = shader.groups;
            ensure!(across.max(layers) <= MOST_GROUPS, "its {} needs too many workgroups", dispatch.operators);
            let band = ((rows as f64 * MOST_MULTIPLICATIONS / cost.max(1.0)) as i64).clamp(1, MOST_GROUPS);
            for first in (0..rows).step_by(band as usize) {
                let (count, goes_up) = (band.min(rows - first), order % 2 == 1);
                let argument = |parameter: &Parameter| match (*parameter, tile) {
                    (Parameter::Number(value), _) => number(value),
                    (Parameter::Value(value), _) => Argument::Value(value),
                    // Every other kernel goes up the picture, and so starts with what is still in the cache.
                    (Parameter::FirstRow, _) => number(if goes_up { rows - 1 - first } else { first }),
                    (Parameter::RowStep, _) => Argument::Number(if goes_up { -1 } else { 1 }),
                    (Parameter::Side(axis), None) => Argument::Side(axis),
                    (Parameter::Side(axis), Some(tile)) => number(tile[axis].size),
                    (Parameter::InputOrigin(plane, axis), Some(tile)) => scaled(tile[axis].origin, inputs[plane][axis]),
                    (Parameter::OutputOrigin(plane, axis), Some(tile)) => {
                        scaled(tile[axis].origin, outputs[plane][axis])
                    }
                    (Parameter::KeptFrom(plane, axis), Some(tile)) => scaled(tile[axis].kept.0, outputs[plane][axis]),
                    (Parameter::KeptTo(plane, axis), _) => tile
                        .and_then(|tile| tile[axis].kept.1)
                        .map_or(number(i64::MAX), |end| scaled(end, outputs[plane][axis])),
                    (_, None) => number(0),
                };
                let share = count as f64 / rows as f64;
                self.dispatches.push(Dispatch {
                    groups: [across, count, layers].map(|groups| groups as u32),
                    arguments: shader.parameters.iter().map(argument).collect(),
                    multiplications: dispatch.multiplications * share,
                    bytes: dispatch.bytes * share,
                    ..dispatch.clone()
                });
                ensure!(
                    self.dispatches.len() <= limits::DISPATCHES,
                    "a frame would take over {} dispatches",
                    limits::DISPATCHES
                );
            }
        }
        Ok(())
    }

    pub fn finish(self, precision: Precision, has_matrices: bool, least_size: [u32; 2], tiles: usize) -> Plan {
        let Self { shaders, weights, states, sizes, dispatches } = self;
        let weights = Buffer {
            bytes: (weights.bytes.len() as u64).max(16),
            contents: Some(weights.bytes).filter(|bytes| !bytes.is_empty()),
        };
        let buffers =
            [weights].into_iter().chain(states).chain(sizes.into_iter().map(|bytes| Buffer { bytes, contents: None }));
        Plan { shaders, buffers: buffers.collect(), dispatches, least_size, precision, has_matrices, tiles }
    }
}

/// A kernel's operators in words, its multiplications, and its cost.
fn describe(program: &Program, kernel: &Kernel) -> (String, f64, f64) {
    let (reads, mut labels) = (kernel.reads(), std::collections::BTreeMap::new());
    let mut waiting = Vec::from_iter(kernel.stores().into_iter().map(|store| store.tensor.clone()));
    while let Some(tensor) = waiting.pop() {
        let size = |layer: &crate::tensor::Convolution| {
            format!(" {}x{} {} to {}", layer.taps[1], layer.taps[0], layer.input.shape[1].now(), tensor.shape[1].now())
        };
        let label = format!("{}{}", tensor.label, tensor.convolution().map(size).unwrap_or_default());
        if !reads.contains(&tensor.id) && tensor.numbers().is_none() && labels.insert(tensor.id, label).is_none() {
            waiting.extend(tensor.operands().into_iter().map(|id| program.graph.tensor(id)));
        }
    }
    let mut labels = Vec::from_iter(labels.into_values());
    labels.dedup_by(|label, before| before.split(' ').next() == Some(&**label));
    let (multiplications, cost) = match kernel {
        Kernel::Convolution(fused) => (fused.result.steps(), fused.result.steps()),
        Kernel::Formula(store) => {
            let steps = store.tensor.steps() * store.body.loads().len().div_ceil(2).max(1) as f64;
            (
                if ["Conv", "MatMul", "Gemm", "Einsum"].iter().any(|name| store.tensor.label.starts_with(name)) {
                    steps
                } else {
                    0.0
                },
                steps * FORMULA_COST,
            )
        }
    };
    (labels.join(", "), multiplications, cost)
}
