//! Makes a model into a program for a link.

use planelink::{Argument, Launch, Link, Module, Plane, Result, Scalar, Scratch, ScratchRange, Step, Value};

use super::{
    RESET, Recording,
    check::MOST_STEPS,
    description::{self, Address, Memory, Program},
    invalid,
    tensors::{Kernels, Placed},
    tiles::Cut,
    unavailable,
};

impl description::Value {
    pub fn first(&self) -> Result<Value> {
        Value::from_bytes(Scalar::F32, &self.shape, bytemuck::cast_slice(&self.default))
    }
}

impl Recording {
    /// The steps of its work, and the reason if they are faster on a stream than inline.
    ///
    /// A value that the link has as `SCOPE.NAME`, for one of `scopes`, takes the place of the one named `NAME`.
    pub fn steps(&self, link: &mut Link, planes: &[Plane], scopes: &[String]) -> Result<(Vec<Step>, Option<String>)> {
        let model = &self.description;
        let sizes: Vec<_> = planes.iter().map(|plane| link.plane_size(*plane)).collect::<Result<_>>()?;
        let choice = self.choose(link, &sizes)?;
        let (program, (inputs, outputs)) = (choice.program, planes.split_at(model.inputs.len()));
        let tiles = choice.cuts[0].len() * choice.cuts[1].len();
        if tiles * (program.steps.len() + planes.len() + model.values.len()) > MOST_STEPS {
            return Err(invalid(format!("the frame would take {tiles} tiles; export the model at a larger size")));
        }
        if tiles > 1 && inputs.iter().any(|input| outputs.contains(input)) {
            return Err(invalid("a model that runs in tiles cannot write a plane that it reads"));
        }
        let names = self.set_values(link, program, scopes)?;

        let memory = Regions::new(program, &self.data)?;
        let (kernels, mut steps) = (Kernels::new()?, Vec::new());
        let tensors = program.inputs.iter().zip(&model.inputs).chain(program.outputs.iter().zip(&model.outputs));
        let tensors: Vec<_> = tensors
            .map(|(tensor, plane)| Placed { tensor, channels: plane.channels, first: memory.onward(tensor.at) })
            .collect();
        steps.extend(
            planes.iter().zip(&tensors).map(|(plane, placed)| Step::at_most(*plane, choice.covered(placed.tensor))),
        );
        // Only a margin says that what lies beyond a smaller frame cannot change all of its result.
        steps.extend(model.margin.is_none().then(|| Step::between(planes[0], sizes[0], sizes[0])));
        if program.state.bytes > 0 {
            let initial = filled(&program.state, &self.data)?;
            steps.push(kernels.reset(&memory.0[1], &initial, program.state.bytes.next_multiple_of(16)).into());
        }
        let values = model.values.iter().zip(&program.values).zip(names);
        let values =
            values.map(|((value, at), name)| Step::store(name, memory.range(*at, 4 * value.default.len() as u64)));
        let network: Vec<Step> =
            values.chain(program.steps.iter().map(|step| memory.step(step, &self.modules))).collect();
        let alpha =
            Some(inputs[0]).filter(|input| link.plane_format(*input).is_ok_and(|format| format.channels() == 4));
        for tile in choice.cuts[1].iter().flat_map(|down| choice.cuts[0].iter().map(|across| [*across, *down])) {
            let cuts =
                |placed: &Placed<'_>| -> [Cut; 2] { [0, 1].map(|axis| tile[axis].of(placed.tensor, program, axis)) };
            steps.extend(inputs.iter().zip(&tensors).map(|(plane, to)| Step::from(kernels.read(*plane, to, cuts(to)))));
            steps.extend_from_slice(&network);
            let results = outputs.iter().zip(&tensors[inputs.len()..]);
            steps.extend(results.map(|(plane, from)| Step::from(kernels.write(from, cuts(from), *plane, alpha))));
        }
        Ok((steps, choice.why_stream(link)))
    }

    /// Each value that it takes, with the numbers that it was exported with.
    pub fn values(&self) -> Result<Vec<(String, Value)>> {
        let model = &self.description;
        let has_state = model.programs.iter().any(|program| program.state.bytes > 0);
        let reset = has_state.then(|| Ok((RESET.to_owned(), 0u32.into())));
        model.values.iter().map(|value| Ok((value.name.clone(), value.first()?))).chain(reset).collect()
    }

    /// Returns the link's name for each of the model's values.
    fn set_values(&self, link: &mut Link, program: &Program, scopes: &[String]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for value in &self.description.values {
            let mut scoped = scopes.iter().map(|scope| format!("{scope}.{}", value.name));
            let scoped = scoped.find(|name| link.values().value(name).is_ok());
            let (name, first) = (&*names.push_mut(scoped.unwrap_or_else(|| value.name.clone())), value.first()?);
            match link.values().value(name) {
                Ok(set) if set.scalar() == Scalar::F32 && set.bytes().len() == first.bytes().len() => {}
                Ok(set) => return Err(invalid(format!("value {name:?} is {set:?}, where the model takes {first:?}"))),
                Err(_) => link.set_value(name, first)?,
            }
        }
        if program.state.bytes > 0 {
            link.set_value(RESET, link.values().get(RESET).unwrap_or(0u32))?;
        }
        Ok(names)
    }
}

/// By `Region`.
struct Regions([Scratch; 3]);

impl Regions {
    fn new(program: &Program, data: &[u8]) -> Result<Self> {
        Ok(Self([filled(&program.constant, data)?, filled(&program.state, data)?, filled(&program.work, data)?]))
    }

    fn onward(&self, Address(region, offset): Address) -> ScratchRange {
        self.0[region as usize].range(offset..)
    }

    fn range(&self, Address(region, offset): Address, bytes: u64) -> ScratchRange {
        self.0[region as usize].range(offset..offset + bytes)
    }

    fn step(&self, step: &description::Step, modules: &[Module]) -> Step {
        match step {
            description::Step::Fill { to, bytes, pattern } => Step::fill(self.range(*to, *bytes), *pattern),
            description::Step::Copy { from, to, bytes } => {
                Step::copy(self.range(*from, *bytes), self.range(*to, *bytes))
            }
            description::Step::Launch(recorded) => {
                let launch =
                    Launch::new(&modules[recorded.module], &recorded.entry).grid(recorded.grid).block(recorded.block);
                let launch = launch.shared_bytes(recorded.shared_bytes).cooperative(recorded.cooperative);
                let arguments = recorded.arguments.iter().map(|argument| match argument {
                    description::Argument::Bytes(bytes) => Argument::bytes(bytes, 1),
                    description::Argument::Pointer(at) => self.onward(*at).into(),
                });
                arguments.fold(recorded.cluster.into_iter().fold(launch, Launch::cluster), Launch::argument).into()
            }
        }
    }
}

fn filled(memory: &Memory, data: &[u8]) -> Result<Scratch> {
    let size = memory.bytes.next_multiple_of(16);
    if memory.contents.is_empty() {
        return Ok(Scratch::zeroed(size));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|error| unavailable(format!("the model's weights: {error}")))?;
    for (at, span) in &memory.contents {
        bytes.resize(*at as usize, 0);
        bytes.extend(span.of(data).unwrap_or_default());
    }
    bytes.resize(size as usize, 0);
    Ok(Scratch::with_contents(&bytes))
}
