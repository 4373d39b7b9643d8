//! Turns a program's tensors into kernels, each of which is one shader, and gives each stored tensor a layout.

mod inline;

use std::collections::{BTreeSet, HashMap};

use crate::{
    expr::{Expr, Op, Type},
    layout::{Layout, bundle_for},
    picture::{Program, State},
    tensor::{Source, Tensor, variables},
};

/// A convolution writes at most this many tensors, and reads this many more to do so.
const MOST_STORES: usize = 4;
const MOST_OPERANDS: usize = 8;
/// A convolution writes planes itself if it has no more channels than this, and enlarges by no more than that.
const MOST_CHANNELS: i64 = 64;
const MOST_SCALE: i64 = 4;

/// A tensor, and its element as an expression that reads only stored tensors.
#[derive(Clone)]
pub struct Store {
    pub tensor: Tensor,
    pub body: Expr,
}

/// An output plane that a convolution writes. Its body has `Sum(n)` for the channel `channels[n]` of the pixel under it.
pub struct Texels {
    pub store: Store,
    pub scale: i64,
    pub channels: Vec<Expr>,
}

pub enum Kernel {
    Formula(Store),
    Convolution(Fused),
}

pub struct Fused {
    pub result: Tensor,
    /// What it reads, channel after channel.
    pub parts: Vec<Store>,
    /// Tensors of the result's shape, whose bodies have `Sum(0)` for its element.
    pub stores: Vec<Store>,
    pub planes: Vec<Texels>,
}

pub struct Schedule {
    pub kernels: Vec<Kernel>,
    pub layouts: HashMap<usize, Layout>,
}

impl Kernel {
    pub fn stores(&self) -> Vec<&Store> {
        match self {
            Self::Formula(store) => vec![store],
            Self::Convolution(fused) => {
                fused.stores.iter().chain(fused.planes.iter().map(|plane| &plane.store)).collect()
            }
        }
    }

    pub fn reads(&self) -> BTreeSet<usize> {
        let parts = if let Self::Convolution(fused) = self { &fused.parts[..] } else { &[] };
        parts.iter().chain(self.stores()).flat_map(|store| store.body.loads()).map(|(read, _)| read).collect()
    }
}

impl Schedule {
    /// Puts the channels of halves in bundles.
    pub fn bundle(&mut self) {
        for tensor in self.kernels.iter().flat_map(Kernel::stores).map(|store| &store.tensor) {
            if let Some(layout) = self
                .layouts
                .get_mut(&tensor.id)
                .filter(|layout| layout.is_half && layout.axis == Some(1) && layout.state.is_none())
            {
                layout.bundle = Some(bundle_for(tensor.shape[1].now()));
            }
        }
    }

    pub fn new(program: &Program, allows_halves: bool) -> Self {
        let tensors = program.graph.tensors();
        let inlined = inline::inline(program, &tensors);
        let is_copy = |tensor: &Tensor| program.states.iter().any(|state| state.copy.id == tensor.id);
        let (mut kernels, mut maker) = (Vec::new(), HashMap::new());
        for tensor in tensors.iter().filter(|tensor| inlined.is_stored[tensor.id]) {
            let kernel = if let Some(layer) = tensor.convolution() {
                let part =
                    |tensor: Tensor| Store { body: inlined.written_out(&tensor.at(&variables(&tensor.shape))), tensor };
                let (parts, stores) = (
                    layer.parts().into_iter().map(part).collect(),
                    vec![Store { tensor: tensor.clone(), body: Expr::sum(0) }],
                );
                Kernel::Convolution(Fused { result: tensor.clone(), parts, stores, planes: Vec::new() })
            } else if let Some(body) = inlined.bodies[tensor.id].clone() {
                let store = Store { tensor: tensor.clone(), body };
                if let Some(place) = latest(&store, &maker).filter(|_| !is_copy(tensor))
                    && let Kernel::Convolution(fused) = &mut kernels[place]
                    && fused.add_store(program, &store)
                {
                    maker.insert(tensor.id, place);
                    continue;
                }
                Kernel::Formula(store)
            } else {
                continue;
            };
            maker.insert(tensor.id, kernels.len());
            kernels.push(kernel);
        }
        prune(program, &mut kernels);
        fuse_planes(program, &mut kernels);
        let homes = Vec::from_iter(program.states.iter().map(|state| skip_copy(state, &mut kernels)));
        let layouts = layouts(program, &kernels, &homes, allows_halves);
        Self { kernels, layouts }
    }
}

/// The last kernel that a formula waits for.
fn latest(store: &Store, maker: &HashMap<usize, usize>) -> Option<usize> {
    store.body.loads().iter().filter_map(|(read, _)| maker.get(read).copied()).max()
}

/// Drops what nothing reads.
fn prune(program: &Program, kernels: &mut Vec<Kernel>) {
    let mut wanted = BTreeSet::from_iter(
        program.outputs.iter().chain(program.states.iter().map(|state| &state.copy)).map(|end| end.id),
    );
    kernels.reverse();
    kernels.retain_mut(|kernel| {
        if let Kernel::Convolution(fused) = kernel {
            fused.stores.retain(|store| wanted.contains(&store.tensor.id));
        }
        let is_wanted = kernel.stores().iter().any(|store| wanted.contains(&store.tensor.id));
        wanted.extend(kernel.reads().into_iter().filter(|_| is_wanted));
        is_wanted
    });
    kernels.reverse();
}

/// Drops a state's copy if its old contents are not read once the new are being made. Returns the tensor that is then
/// stored in its buffer.
fn skip_copy(state: &State, kernels: &mut Vec<Kernel>) -> usize {
    let makes = |kernel: &Kernel, made: &Tensor| matches!(kernel, Kernel::Formula(store) if store.tensor.id == made.id);
    let maker = kernels.iter().position(|kernel| makes(kernel, &state.next));
    let is_free = |maker: usize| kernels[maker..].iter().all(|kernel| !kernel.reads().contains(&state.last.id));
    if !maker.is_some_and(is_free) {
        return state.copy.id;
    }
    kernels.retain(|kernel| !makes(kernel, &state.copy));
    state.next.id
}

/// Has a convolution write the planes, where only they read it.
fn fuse_planes(program: &Program, kernels: &mut Vec<Kernel>) {
    let reads = Vec::from_iter(kernels.iter().map(Kernel::reads));
    let made = kernels
        .iter()
        .enumerate()
        .flat_map(|(place, kernel)| kernel.stores().into_iter().map(move |store| (store.tensor.id, place)));
    let (maker, mut absorbed) = (HashMap::from_iter(made), Vec::new());
    for place in 0..kernels.len() {
        let Kernel::Convolution(fused) = &kernels[place] else { continue };
        let is_reader = |later: &usize| fused.stores.iter().any(|store| reads[*later].contains(&store.tensor.id));
        let readers = Vec::from_iter((place + 1..kernels.len()).filter(is_reader));
        let planes = readers.iter().map(|reader| match &kernels[*reader] {
            Kernel::Formula(store) if latest(store, &maker) == Some(place) => fused.as_texels(program, store),
            _ => None,
        });
        if let (Some(planes), Kernel::Convolution(fused)) = (planes.collect::<Option<Vec<_>>>(), &mut kernels[place]) {
            (fused.stores, fused.planes) = (Vec::new(), planes);
            absorbed.extend(readers);
        }
    }
    let mut place = 0..;
    kernels.retain(|_| place.next().is_some_and(|place| !absorbed.contains(&place)));
}

impl Fused {
    /// The body with each of this kernel's tensors written out, and with what `sum` gives for each of its sums.
    fn within(&self, body: &Expr, sum: &mut dyn FnMut(&[Expr]) -> Expr) -> Expr {
        body.at(&[], &mut |read, index| {
            let store = self.stores.iter().find(|store| store.tensor.id == read)?;
            let sum = sum(index);
            Some(store.body.rewrite(&mut |op, _| match op {
                Op::Variable(number) => index.get(*number).cloned(),
                Op::Sum(_) => Some(sum.clone()),
                _ => None,
            }))
        })
    }

    fn add_store(&mut self, program: &Program, store: &Store) -> bool {
        let (tensor, counters) = (&store.tensor, variables(&store.tensor.shape));
        let mut is_aligned =
            tensor.sizes() == self.result.sizes() && tensor.reduced().is_empty() && self.stores.len() <= MOST_STORES;
        let body = self.within(&store.body, &mut |index| {
            is_aligned &= index == counters;
            Expr::sum(0)
        });
        let operands =
            self.stores.iter().map(|store| &store.body).chain([&body]).flat_map(Expr::loads).map(|(read, _)| read);
        let buffers = BTreeSet::from_iter(operands.filter(|read| program.graph.tensor(*read).numbers().is_none()));
        let is_same = || tensor.shape.iter().zip(&self.result.shape).all(|(one, other)| program.graph.same(one, other));
        let fits = is_aligned && buffers.len() <= MOST_OPERANDS && tensor.shape[1].fixed().is_some() && is_same();
        self.stores.extend(fits.then(|| Store { tensor: tensor.clone(), body }));
        fits
    }

    fn as_texels(&self, program: &Program, store: &Store) -> Option<Texels> {
        let (shape, counters) = (&self.result.shape, variables(&store.tensor.shape));
        let is_plane = store.tensor.ty == Type::Texel && shape[0].fixed() == Some(1) && shape[1].now() <= MOST_CHANNELS;
        (1..=MOST_SCALE).filter(|_| is_plane).find_map(|scale| {
            let (mut channels, mut is_aligned) = (Vec::<Expr>::new(), true);
            let body = self.within(&store.body, &mut |index| {
                is_aligned &= index[2..] == [counters[0].quotient(scale), counters[1].quotient(scale)];
                let known = channels.iter().position(|channel| *channel == index[1]);
                channels.extend(known.is_none().then(|| index[1].clone()));
                Expr::sum(known.unwrap_or(channels.len() - 1))
            });
            // Each channel must follow from the texel's place within its pixel alone.
            let is_periodic = |channel: &Expr| {
                let at = |place: i64| {
                    [0, 1].map(|axis| {
                        Expr::counter(["y", "x"][axis], 1 << 20) * scale + [place / scale, place % scale][axis]
                    })
                };
                (0..scale * scale).all(|place| channel.at(&at(place), &mut |_, _| None).fixed().is_some())
            };
            let is_covered =
                |axis: usize| program.graph.holds(store.tensor.shape[axis].less(&shape[2 + axis] * scale + 1));
            let fits =
                is_aligned && channels.len() <= 4 && channels.iter().all(is_periodic) && is_covered(0) && is_covered(1);
            fits.then(|| Texels { store: Store { tensor: store.tensor.clone(), body }, scale, channels })
        })
    }
}

fn layouts(program: &Program, kernels: &[Kernel], homes: &[usize], allows_halves: bool) -> HashMap<usize, Layout> {
    let (mut layouts, mut convolved) = (HashMap::new(), BTreeSet::new());
    for (number, (state, home)) in program.states.iter().zip(homes).enumerate() {
        let layout =
            Layout { state: Some(number), ..Layout::new(&state.last, Some(1), allows_halves && state.is_half) };
        layouts.extend([(state.last.id, layout), (*home, layout)]);
    }
    for kernel in kernels {
        if let Kernel::Convolution(fused) = kernel {
            convolved.extend(fused.parts.iter().chain(&fused.stores).map(|store| store.tensor.id));
        }
    }
    for Store { tensor, body } in kernels.iter().flat_map(Kernel::stores).filter(|store| store.tensor.ty != Type::Texel)
    {
        // Words are best along the axis that walks the words of what it reads.
        let walked = body.loads().into_iter().filter_map(|(read, index)| match program.graph.tensor(read).source {
            Source::Plane(_) => Some(index[0].clone()),
            _ => Some(index[layouts.get(&read)?.axis?].clone()),
        });
        let is_wide = |axis: &usize| tensor.shape.get(*axis).and_then(Expr::fixed).is_some_and(|size| size > 1);
        let mut axes = walked
            .flat_map(|index| index.parts())
            .filter_map(|part| if let Op::Variable(axis) = part.op { Some(axis) } else { None });
        let axis =
            if convolved.contains(&tensor.id) || tensor.is_made_by_pixel() { Some(1) } else { axes.find(is_wide) };
        let is_next = |state: &State| state.next.id == tensor.id && !state.is_half;
        let is_features =
            tensor.ty == Type::Float && tensor.reduced().is_empty() && !program.states.iter().any(is_next);
        layouts.entry(tensor.id).or_insert(Layout::new(tensor, axis, allows_halves && is_features));
    }
    layouts
}
