//! Puts a network between planes: what makes its inputs of a frame, and pictures of its results.

use anyhow::{Context, Result, ensure};

use crate::{
    Frame, Settings,
    expr::{Expr, Function, Type},
    graph::Graph,
    interface::{Interface, Order, PlanePort, StatePort},
    onnx::File,
    operators::{
        self, Names, reshaped,
        resize::{Filter, Kernel, Mapping, resampled},
    },
    tensor::{Source, Tensor},
};

/// Of red, green and blue in BT.709.
const LUMA: [f32; 2] = [0.2126, 0.0722];
const SMOOTH: Filter = Filter { kernel: Kernel::Cubic(-0.5), antialias: true, excludes_outside: false };
const BILINEAR: Filter = Filter { kernel: Kernel::Linear, antialias: false, excludes_outside: false };

/// How a frame is brought to a size that the network takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// Its edges are repeated, to a multiple of this and to at least that.
    Padded { multiple: i64, least: i64 },
    /// It is resampled.
    Scaled([i64; 2]),
}

/// A network for one size of frame.
pub struct Program {
    pub graph: Graph,
    /// What the file gives, as channels, rows and columns.
    pub results: Vec<Tensor>,
    /// A tensor of texels for each output plane.
    pub outputs: Vec<Tensor>,
    pub states: Vec<State>,
    /// They are stored, whatever reads them.
    pub kept: Vec<usize>,
}

pub struct State {
    /// What the last frame left, what this one makes, and the copy of that which the next will find.
    pub last: Tensor,
    pub next: Tensor,
    pub copy: Tensor,
    pub initial: Tensor,
    pub is_half: bool,
}

/// What a program is made from.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub file: &'a File,
    pub interface: &'a Interface,
    pub settings: &'a Settings,
    pub frame: &'a Frame,
    pub fit: Fit,
    /// For each output and axis, its size as a fraction of the first input's. With none there are only results.
    pub scales: &'a [[[i64; 2]; 2]],
}

impl Interface {
    /// Two further values follow the file's own.
    pub fn colour_space(&self) -> Expr {
        Expr::frame_value(self.values.len(), 0)
    }

    pub fn reset(&self) -> Expr {
        Expr::frame_value(self.values.len() + 1, 0)
    }

    /// Black and white, on the way in or out.
    pub fn range(&self, settings: &Settings, end: usize) -> [f64; 2] {
        [settings.input_range, settings.output_range][end]
            .map_or(self.ranges[end], |range| [range.min(0.0), range.abs()])
    }
}

impl Recipe<'_> {
    pub fn program(&self) -> Result<Program> {
        let Self { file, interface, .. } = *self;
        let graph = Graph::new(interface.declared.filter(|_| matches!(self.fit, Fit::Padded { .. })));
        let size = [0, 1].map(|axis| Expr::side(axis, self.frame.size[axis].into()));
        let inner = [0, 1].map(|axis| match self.fit {
            Fit::Padded { multiple, least } => (size[axis].quotient_up(multiple) * multiple).max(least),
            Fit::Scaled(fixed) => fixed[axis].into(),
        });
        let (mut names, mut pictures, mut kept) = (Names::new(), Vec::new(), Vec::new());
        graph.set_label("input");
        for (number, port) in interface.inputs.iter().enumerate() {
            let picture = pictures.push_mut(self.picture(&graph, number, &interface.following(port.example, &size))?);
            kept.extend(self.frame.is_in_place.then_some(picture.id));
            names
                .insert(&port.tensor, self.input(&graph, number, picture, &interface.following(port.example, &inner))?);
        }
        for (number, value) in interface.values.iter().enumerate() {
            let shape = Vec::from_iter(value.shape.iter().copied().map(Expr::from));
            let numbers = Vec::from_iter((0..value.default.len()).map(|place| Expr::frame_value(number, place)));
            let tensor =
                graph.formula(Type::Float, &shape, |at| Expr::choose(&crate::expr::flatten(at, &shape), &numbers))?;
            names.insert(&value.name, tensor);
        }
        let mut lasts = Vec::new();
        for (number, port) in interface.states.iter().enumerate() {
            let [last, initial] = lasts.push_mut(self.state(&graph, number, port, &inner)?);
            let now =
                graph.formula(Type::Float, &last.shape, |at| interface.reset().select(initial.at(at), last.at(at)))?;
            names.insert(&port.input, now);
        }
        let made = operators::lower(&graph, &file.body, file.opset, &mut names)?;

        graph.set_label("output");
        let results = interface
            .outputs
            .iter()
            .map(|(place, port)| as_channels(&graph, &made[*place], port, interface.inputs[0].order));
        let results: Vec<_> = results.collect::<Result<_>>()?;
        let outputs = results.iter().zip(self.scales).enumerate().map(|(number, (result, scale))| {
            self.output(&graph, (number, result), &pictures[0], [&size, &inner], scale)
        });
        let outputs = outputs.collect::<Result<_>>()?;
        let mut states = Vec::new();
        for (port, [last, initial]) in interface.states.iter().zip(lasts) {
            let made = &made[port.output];
            let is_same = made.rank() == last.rank()
                && made.shape.iter().zip(&last.shape).all(|(one, other)| graph.same(one, other));
            ensure!(
                is_same,
                "its state {:?} goes in as {:?}, and comes out as {:?}",
                port.input,
                last.sizes(),
                made.sizes()
            );
            // Others that read it then need no copy of their own.
            let is_own = made.ty == Type::Float && made.formula().is_some() && !kept.contains(&made.id);
            let next = if is_own { made.clone() } else { graph.formula(Type::Float, &last.shape, |at| made.at(at))? };
            kept.push(next.id);
            states.push(State { copy: next.clone(), last, next, initial, is_half: port.is_half });
        }
        // The copies come last, when nothing is left that reads the old state.
        for state in &mut states {
            state.copy = graph.stored_copy(&state.next)?;
        }
        Ok(Program { graph, results, outputs, states, kept })
    }

    fn is_picture(&self, number: usize) -> bool {
        number == 0 && !self.interface.is_raw
    }

    /// A plane's four channels. A picture's colours are brought within 0 to 1.
    fn picture(&self, graph: &Graph, number: usize, [width, height]: &[Expr; 2]) -> Result<Tensor> {
        let plane = graph.add(Type::Float, &[4.into(), height.clone(), width.clone()], Source::Plane(number))?;
        graph.formula(Type::Float, &plane.shape, |at| {
            let mut stored = plane.at(at);
            if !self.is_picture(number) {
                return stored;
            }
            if self.frame.has_floats {
                // One bad texel would spoil all that the network sees it from.
                stored = Function::Finite.of([stored]);
            }
            at[0].less(3).select(Function::Compress.of([stored.clone(), self.interface.colour_space()]), stored)
        })
    }

    fn swapped(&self, channel: &Expr) -> Expr {
        let is_bgr = self.settings.is_bgr.unwrap_or(self.interface.is_bgr);
        if is_bgr { channel.less(3).select(-channel + 2, channel) } else { channel.clone() }
    }

    fn input(&self, graph: &Graph, number: usize, picture: &Tensor, size: &[Expr; 2]) -> Result<Tensor> {
        let (port, [black, white]) = (&self.interface.inputs[number], self.interface.range(self.settings, 0));
        let fitted = if let Fit::Scaled(_) = self.fit { scaled(graph, picture, size)? } else { picture.clone() };
        let shape =
            port.order.arranged(port.order.batch.unwrap_or(1).into(), i64::from(port.channels).into(), size.clone());
        graph.formula(Type::Float, &shape, |at| {
            let Some((channel, [x, y])) = port.order.parts(at) else { return 0.0.into() };
            // A plane's own loads repeat its edges.
            let clamp = |place: &Expr, axis: usize| {
                if self.frame.is_in_place { place.min(&fitted.shape[axis] - 1) } else { place.clone() }
            };
            let of = |channel: Expr| fitted.at(&[channel, clamp(&y, 1), clamp(&x, 2)]);
            let channel = channel.unwrap_or(0.into());
            let stored = match port.channels {
                1 if self.is_picture(number) => luma(self.settings, &of),
                3.. if number == 0 => of(self.swapped(&channel)),
                _ => of(channel),
            };
            if number == 0 { stored * (white - black) + black } else { stored }
        })
    }

    /// What the last frame left, and what the first starts with.
    fn state(&self, graph: &Graph, number: usize, port: &StatePort, size: &[Expr; 2]) -> Result<[Tensor; 2]> {
        let same_all_over = port.initial.as_ref().map_or(Some(0.0), |initial| {
            initial.numbers.first().copied().filter(|first| initial.numbers.iter().all(|number| number == first))
        });
        let Some(number_all_over) = same_all_over else {
            let initial = graph.constant(port.initial.as_ref().context("its state has no start")?)?;
            return Ok([graph.add(Type::Float, &initial.shape, Source::State(number))?, initial]);
        };
        let mut shape = Vec::from_iter(port.shape.iter().map(|size| Expr::from(size.unwrap_or(1))));
        let order = Order { has_channels: true, ..self.interface.inputs[0].order };
        let axes = Vec::from_iter(0..shape.len());
        if let Some((_, axes)) = order.parts(&axes).filter(|_| shape.len() >= 3) {
            let example = port.shape[axes[0]].zip(port.shape[axes[1]]).map(<[i64; 2]>::from);
            let is_fixed =
                example.is_some_and(|example| example.contains(&1) || self.interface.inputs[0].example.is_none());
            for (axis, size) in axes.into_iter().zip(self.interface.following(example, size)).filter(|_| !is_fixed) {
                shape[axis] = size;
            }
        }
        Ok([
            graph.add(Type::Float, &shape, Source::State(number))?,
            graph.formula(Type::Float, &[], |_| number_all_over.into())?,
        ])
    }

    fn output(
        &self,
        graph: &Graph,
        (number, result): (usize, &Tensor),
        picture: &Tensor,
        [size, inner]: [&[Expr; 2]; 2],
        scale: &[[i64; 2]; 2],
    ) -> Result<Tensor> {
        let made = [result.shape[2].clone(), result.shape[1].clone()];
        let wanted = [0, 1].map(|axis| match (self.fit, scale[axis]) {
            (_, [0, _]) => made[axis].clone(),
            (Fit::Scaled(_), [up, down]) => (&size[axis] * (2 * up) + down).quotient(2 * down).max(1),
            (_, [up, down]) => &made[axis] - ((&inner[axis] - &size[axis]) * up).quotient(down),
        });
        ensure!(wanted.iter().all(|side| side.now() > 0), "the frame is too small to give a picture");
        let fitted = if let Fit::Scaled(_) = self.fit { scaled(graph, result, &wanted)? } else { result.clone() };
        // The frame's own colour and alpha, centred on a result that may have lost its borders.
        let mappings = [1, 0].map(|axis| {
            let [up, down] = if scale[axis][0] == 0 {
                [wanted[axis].clone(), size[axis].clone()]
            } else {
                scale[axis].map(Expr::from)
            };
            let lost = (&inner[axis] * &up - &made[axis] * &down).max(0);
            let centred = Mapping::centred(2 - axis, wanted[axis].clone(), [up, down]);
            Mapping { offset: &centred.offset + lost, ..centred }
        });
        let beside = resampled(graph, picture, &mappings, BILINEAR)?;
        let (channels, is_picture) = (result.shape[0].now(), self.is_picture(number));
        let [black, white] = if number == 0 { self.interface.range(self.settings, 1) } else { [0.0, 1.0] };
        let is_luma = is_picture && channels == 1 && self.interface.inputs[0].channels == 1;
        graph.formula(Type::Texel, &[wanted[1].clone(), wanted[0].clone()], |at| {
            let given = |channel: Expr| (fitted.at(&[channel, at[0].clone(), at[1].clone()]) - black) / (white - black);
            let scaled = |channel: Expr| beside.at(&[channel, at[0].clone(), at[1].clone()]);
            let [red, green, blue] = [0, 1, 2].map(|channel: i64| {
                let colour = match channels {
                    1 if is_luma => scaled(channel.into()) + (given(0.into()) - luma(self.settings, &scaled)),
                    1 => return given(0.into()),
                    2 if channel == 2 => return 0.0.into(),
                    3.. if number == 0 => given(self.swapped(&channel.into())),
                    _ => given(channel.into()),
                };
                if is_picture { Function::Expand.of([colour, self.interface.colour_space()]) } else { colour }
            });
            let alpha = match channels {
                4 => given(3.into()),
                _ if self.frame.has_alpha => scaled(3.into()),
                _ => 1.0.into(),
            };
            Function::Texel.of([red, green, blue, alpha])
        })
    }
}

fn luma(settings: &Settings, channel: &dyn Fn(Expr) -> Expr) -> Expr {
    let [red, blue] = settings.luma.unwrap_or(LUMA).map(f64::from);
    (0..3)
        .zip([red, 1.0 - red - blue, blue])
        .fold(0.0.into(), |sum: Expr, (number, share): (i64, _)| sum + channel(number.into()) * share)
}

/// Channels, rows and columns at another width and height.
fn scaled(graph: &Graph, tensor: &Tensor, size: &[Expr; 2]) -> Result<Tensor> {
    let differs = |axis: &usize| !graph.same(&tensor.shape[2 - axis], &size[*axis]);
    let mapping = |axis: usize| {
        Mapping::centred(2 - axis, size[axis].clone(), [size[axis].float(), tensor.shape[2 - axis].float()])
    };
    resampled(graph, tensor, &Vec::from_iter([0, 1].into_iter().filter(differs).map(mapping)), SMOOTH)
}

/// Finds a result's channels by its real shape, since the one that a file declares is often wrong.
fn as_channels(graph: &Graph, result: &Tensor, port: &PlanePort, of_input: Order) -> Result<Tensor> {
    let refused = || {
        format!(
            "its output {:?} has the shape {:?}, which is no picture of 1 to 4 channels",
            port.tensor,
            result.sizes()
        )
    };
    let leading = result.rank().saturating_sub(3);
    let is_batch = |(axis, size): (usize, &Expr)| size.now() == 1 || axis == 0 && Some(size.now()) == of_input.batch;
    ensure!(result.rank() >= 2 && result.shape[..leading].iter().enumerate().all(is_batch), refused());
    let first = graph
        .formula(Type::Float, &result.shape[leading..], |at| result.at(&[&vec![0.into(); leading], at].concat()))?;
    let first =
        if first.rank() == 2 { reshaped(graph, &first, &[&[1.into()], &first.shape[..]].concat())? } else { first };
    let is_channels = |axis: usize| first.shape[axis].fixed().is_some_and(|channels| (1..=4).contains(&channels));
    ensure!((is_channels(0) || is_channels(2)) && first.elements() > 0, refused());
    if is_channels(0) && !(is_channels(2) && of_input.channels_last) {
        return Ok(first);
    }
    let shape = [2, 0, 1].map(|axis| first.shape[axis].clone());
    graph.formula(Type::Float, &shape, |at| first.at(&[1, 2, 0].map(|axis| at[axis].clone())))
}
