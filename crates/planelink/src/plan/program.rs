//! Launches and dispatches with their arguments packed once, and the list of what each frame patches.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

use planelink_driver::{Filter, Parameter};

use super::{
    ArgumentKind, DispatchLayout, Given, Grid, KernelPlane, Launch, PlaneUse, Scratch, Value, Values,
    kernel_frame::{FrameValues, KernelFrame},
    signature::Signature,
};
use crate::{Error, Plane, Rect, Result, error::lock};

const MOST_THREADS: [u32; 3] = [1024, 1024, 64];
const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// A program with its kernels, as one of the three runners has loaded them.
pub(crate) struct LoadedProgram<Kernel> {
    pub program: Program,
    pub kernels: Vec<Kernel>,
}

/// A variable's bytes, and each offset that they go to.
type VariableUses = (Arc<Mutex<Vec<u8>>>, Vec<usize>);

/// Planes are named by their place among a frame's.
#[derive(Default)]
pub(crate) struct Program {
    launches: Vec<Packed>,
    /// The arguments of the launches that are the same in every frame.
    fixed: Vec<u8>,
    /// Those of the others, which each frame copies and patches.
    template: Vec<u8>,
    patches: Vec<(usize, Source)>,
    variables: Vec<VariableUses>,
    checks: Vec<Check<usize>>,
    scratch: Vec<Scratch>,
}

/// An argument, and its place among a step's packed ones.
#[derive(Clone)]
pub(crate) struct Piece {
    pub offset: usize,
    pub argument: ArgumentKind,
    /// Of a value's bytes, where they do not all lie in a row.
    pub part: Option<Range<usize>>,
}

/// One launch or dispatch.
#[derive(Default)]
pub(crate) struct Packed {
    pub kernel: usize,
    pub entry: String,
    /// The threads of a launch's block, or the texels of a dispatch's workgroup.
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    /// Where each of the kernel's parameters starts.
    pub offsets: Vec<u32>,
    /// The grid, unless it is over a plane.
    blocks: [u32; 3],
    most_blocks: [u32; 3],
    is_shader: bool,
    over: Option<usize>,
    arguments: Range<usize>,
    is_patched: bool,
}

/// One launch of one frame.
pub(crate) struct Call<'a, Kernel> {
    pub kernel: &'a Kernel,
    pub launch: &'a Packed,
    pub grid: [u32; 3],
    pub arguments: &'a [u8],
}

enum Source {
    Plane(usize, Form),
    Value(usize, Range<usize>),
    ValueOr(Vec<String>, Value, Range<usize>),
    Frame(FrameValues),
    FrameNumber,
}

#[derive(Clone, Copy)]
enum Form {
    Described,
    Pointer,
    Surface,
    Texture(Filter),
    Pitch,
    Width,
    Height,
    Dense { address: u64 },
}

/// What must hold of a frame's planes for a step to stay within its memory.
#[derive(Clone, Copy)]
pub(crate) enum Check<P> {
    SameSize(P, P),
    FitsIn(P, u64),
    Between(P, [[u32; 2]; 2]),
}

fn image_for_kernel() -> Error {
    Error::invalid("only a shader can take a scratch image")
}

fn index_of(planes: &[Plane], plane: Plane) -> Result<usize> {
    planes
        .iter()
        .position(|declared| *declared == plane)
        .ok_or_else(|| Error::invalid("the work did not declare this plane"))
}

impl Launch {
    /// An inline launch reports nothing, and a bad one loses the device, so its shape is checked here.
    pub(crate) fn check_shape(&self) -> Result<()> {
        let fits = self.block.iter().zip(MOST_THREADS).all(|(threads, most)| (1..=most).contains(threads));
        if !fits || self.block.iter().product::<u32>() > MOST_THREADS[0] {
            return Err(Error::invalid(format!("a block of {:?} threads is not 1 to 1024 in all", self.block)));
        }
        let cluster = self.cluster.unwrap_or([1; 3]);
        if !cluster.iter().all(|blocks| (1..=MOST_BLOCKS[1]).contains(blocks)) {
            return Err(Error::invalid(format!("no GPU has a cluster of {cluster:?} blocks")));
        }
        match self.grid {
            Grid::Blocks(grid) if !grid.iter().zip(cluster).all(|(blocks, each)| blocks.is_multiple_of(each)) => {
                Err(Error::invalid(format!("a grid of {grid:?} is no whole number of clusters of {cluster:?}")))
            }
            _ => Ok(()),
        }
    }
}

impl Program {
    /// Appends a launch whose scratch has been placed. `planes` are those of the whole program.
    pub fn push(
        &mut self,
        launch: &Launch,
        kernel: usize,
        parameters: Option<&[Parameter]>,
        planes: &[Plane],
        values: &Values,
    ) -> Result<()> {
        let sizes = launch.arguments.iter().map(|argument| size_and_alignment(argument, values));
        let signature = Signature::new(&sizes.collect::<Result<Vec<_>>>()?, parameters)?;
        let pieces = Vec::from_iter(launch.arguments.iter().zip(signature.arguments).map(|(argument, offset)| Piece {
            offset: offset as usize,
            argument: argument.clone(),
            part: None,
        }));
        let Launch { block, shared_bytes, cluster, .. } = *launch;
        let packed = Packed {
            kernel,
            entry: launch.entry.clone(),
            block,
            shared_bytes,
            cluster,
            cooperative: launch.cooperative == Some(true),
            offsets: signature.parameters,
            most_blocks: MOST_BLOCKS,
            ..self.pack(&pieces, signature.bytes as usize, planes, values)?
        };
        self.append(packed, launch.grid, planes)
    }

    /// The same for a dispatch, on a device that allows `most_groups` along each axis.
    pub fn push_dispatch(
        &mut self,
        layout: &DispatchLayout,
        (kernel, most_groups): (usize, [u32; 3]),
        planes: &[Plane],
        values: &Values,
    ) -> Result<()> {
        for (.., given) in &layout.descriptors {
            self.scratch.extend(if let Given::Scratch(range) = given { Some(range.scratch.clone()) } else { None });
        }
        let packed = Packed {
            kernel,
            entry: layout.dispatch.shader.name().to_owned(),
            block: [layout.tile[0], layout.tile[1], 1],
            most_blocks: most_groups,
            is_shader: true,
            ..self.pack(&layout.pieces, layout.packed_bytes, planes, values)?
        };
        self.append(packed, layout.dispatch.grid, planes)
    }

    fn append(&mut self, packed: Packed, grid: Grid, planes: &[Plane]) -> Result<()> {
        let (blocks, over) = match grid {
            Grid::Blocks(blocks) => (blocks, None),
            Grid::Over(plane) => (packed.cluster.unwrap_or([1; 3]), Some(index_of(planes, plane)?)),
        };
        self.launches.push(Packed { blocks, over, ..packed });
        Ok(())
    }

    /// Makes room for a step's arguments, writes those that are fixed, and lists the others.
    fn pack(&mut self, pieces: &[Piece], bytes: usize, planes: &[Plane], values: &Values) -> Result<Packed> {
        let is_fixed =
            |piece: &Piece| matches!(piece.argument, ArgumentKind::Constant { .. } | ArgumentKind::Scratch(_));
        let is_patched = !pieces.iter().all(is_fixed);
        let packed = if is_patched { &mut self.template } else { &mut self.fixed };
        let start = packed.len().next_multiple_of(16);
        packed.resize(start + bytes, 0);

        for Piece { offset, argument, part } in pieces {
            let at = start + offset;
            let of_plane = |plane: &Plane, form| index_of(planes, *plane).map(|index| Source::Plane(index, form));
            self.scratch.extend(argument.scratch().map(|range| range.scratch.clone()));
            let source = match argument {
                ArgumentKind::Constant { bytes, .. } => {
                    put(packed, at, bytes);
                    continue;
                }
                ArgumentKind::Scratch(range) => {
                    put(packed, at, &range.address().to_ne_bytes());
                    continue;
                }
                ArgumentKind::Variable { bytes, .. } => {
                    match self.variables.iter_mut().find(|(known, _)| Arc::ptr_eq(known, bytes)) {
                        Some((_, places)) => places.push(at),
                        None => self.variables.push((bytes.clone(), vec![at])),
                    }
                    continue;
                }
                ArgumentKind::Described(plane) => of_plane(plane, Form::Described)?,
                ArgumentKind::Pointer(plane) => of_plane(plane, Form::Pointer)?,
                ArgumentKind::Surface(plane) => of_plane(plane, Form::Surface)?,
                ArgumentKind::Texture(plane, filter) => of_plane(plane, Form::Texture(*filter))?,
                ArgumentKind::Pitch(plane) => of_plane(plane, Form::Pitch)?,
                ArgumentKind::Width(plane) => of_plane(plane, Form::Width)?,
                ArgumentKind::Height(plane) => of_plane(plane, Form::Height)?,
                ArgumentKind::Dense(range, plane) => of_plane(plane, Form::Dense { address: range.address() })?,
                ArgumentKind::Value(name) => {
                    Source::Value(values.position(name)?, part.clone().unwrap_or(0..values.value(name)?.bytes().len()))
                }
                ArgumentKind::ValueOr(names, default) => {
                    Source::ValueOr(names.clone(), *default, part.clone().unwrap_or(0..default.bytes().len()))
                }
                ArgumentKind::Frame(seen) => Source::Frame(seen.clone()),
                ArgumentKind::FrameNumber => Source::FrameNumber,
                ArgumentKind::Image(..) => return Err(image_for_kernel()),
            };
            self.patches.push((at, source));
        }
        Ok(Packed { arguments: start..start + bytes, is_patched, ..Packed::default() })
    }

    pub fn require(&mut self, check: Check<Plane>, planes: &[Plane]) -> Result<()> {
        self.checks.push(match check {
            Check::SameSize(one, other) => Check::SameSize(index_of(planes, one)?, index_of(planes, other)?),
            Check::FitsIn(plane, bytes) => Check::FitsIn(index_of(planes, plane)?, bytes),
            Check::Between(plane, sizes) => Check::Between(index_of(planes, plane)?, sizes),
        });
        Ok(())
    }

    pub fn has_only_shaders(&self) -> bool {
        self.launches.iter().all(|launch| launch.is_shader)
    }

    pub fn launch_count(&self) -> usize {
        self.launches.len()
    }

    /// The arguments that frames patch, before any has.
    pub fn template(&self) -> &[u8] {
        &self.template
    }

    /// Checks a frame's planes, and writes its arguments.
    pub fn patch(&self, number: u64, planes: &[PlaneUse], values: &Values, arguments: &mut Vec<u8>) -> Result<()> {
        self.checks.iter().try_for_each(|check| check.holds(planes))?;
        self.launches.iter().try_for_each(|launch| launch.check_grid(planes))?;
        arguments.clone_from(&self.template);
        // One lock for all of its uses, so that every launch sees the same value.
        for (variable, places) in &self.variables {
            let bytes = lock(variable);
            places.iter().for_each(|at| put(arguments, *at, &bytes));
        }
        let mut frame = None;
        for (at, source) in &self.patches {
            let mut put = |bytes: &[u8]| put(arguments, *at, bytes);
            let make = |seen| KernelFrame::new(number, values, seen);
            match source {
                Source::Plane(index, form) => form.give(&planes[*index], put),
                Source::Value(index, part) => put(&values.at(*index).bytes()[part.clone()]),
                Source::ValueOr(names, default, part) => put(&values.first_or(names, default)?.bytes()[part.clone()]),
                Source::FrameNumber => put(&(number as u32).to_ne_bytes()),
                Source::Frame(seen) if seen.are_plain() => {
                    put(bytemuck::bytes_of(frame.get_or_insert_with(|| make(seen))))
                }
                Source::Frame(seen) => put(bytemuck::bytes_of(&make(seen))),
            }
        }
        Ok(())
    }
}

impl<Kernel> LoadedProgram<Kernel> {
    /// The launches of a frame, given what [`Program::patch`] wrote for it. With no planes a grid over one is the least.
    pub fn calls<'a>(&'a self, planes: &'a [PlaneUse], patched: &'a [u8]) -> impl Iterator<Item = Call<'a, Kernel>> {
        self.program.launches.iter().map(move |launch| Call {
            kernel: &self.kernels[launch.kernel],
            launch,
            grid: launch.grid(planes),
            arguments: &(if launch.is_patched { patched } else { &self.program.fixed })[launch.arguments.clone()],
        })
    }
}

impl Packed {
    /// Whether its grid or its arguments can differ between frames.
    pub fn changes(&self) -> bool {
        self.is_patched || self.over.is_some()
    }

    fn grid(&self, planes: &[PlaneUse]) -> [u32; 3] {
        let Some(PlaneUse { rect, .. }) = self.over.and_then(|index| planes.get(index)) else { return self.blocks };
        let threads = [rect.width, rect.height, 1];
        // `blocks` is one cluster.
        std::array::from_fn(|axis| threads[axis].div_ceil(self.block[axis]).next_multiple_of(self.blocks[axis]))
    }

    fn check_grid(&self, planes: &[PlaneUse]) -> Result<()> {
        let (grid, Self { entry, most_blocks, .. }) = (self.grid(planes), self);
        if grid.iter().zip(most_blocks).all(|(blocks, most)| (1..=*most).contains(blocks)) {
            return Ok(());
        }
        let kind = if self.is_shader { "shader" } else { "kernel" };
        Err(Error::invalid(format!("{kind} \"{entry}\": a grid of {grid:?} is not from 1 to {most_blocks:?}")))
    }
}

impl Form {
    fn give(self, plane: &PlaneUse, put: impl FnOnce(&[u8])) {
        match self {
            Self::Described => put(bytemuck::bytes_of(&plane.view)),
            Self::Pointer => put(&plane.view.address.to_ne_bytes()),
            Self::Surface => put(&plane.view.surface.to_ne_bytes()),
            Self::Texture(filter) => put(&plane.texture(filter).to_ne_bytes()),
            Self::Pitch => put(&plane.view.pitch.to_ne_bytes()),
            Self::Width => put(&plane.rect.width.to_ne_bytes()),
            Self::Height => put(&plane.rect.height.to_ne_bytes()),
            Self::Dense { address } => {
                let pitch = plane.rect.width * plane.shape.shared.texel_bytes();
                put(bytemuck::bytes_of(&KernelPlane { address, pitch, ..KernelPlane::linear(plane) }));
            }
        }
    }
}

impl Check<usize> {
    fn holds(self, planes: &[PlaneUse]) -> Result<()> {
        let (Self::SameSize(index, _) | Self::FitsIn(index, _) | Self::Between(index, _)) = self;
        let PlaneUse { name, rect: Rect { width, height, .. }, shape, .. } = &planes[index];
        let bytes = u64::from(*width) * u64::from(*height) * u64::from(shape.shared.texel_bytes());
        let other = match self {
            Self::SameSize(_, other) if (planes[other].rect.width, planes[other].rect.height) != (*width, *height) => {
                let PlaneUse { name, rect, .. } = &planes[other];
                format!("plane \"{name}\" of {}x{}", rect.width, rect.height)
            }
            Self::FitsIn(_, room) if bytes > room => format!("{room} bytes of scratch"),
            Self::Between(_, [[across, down], _]) if *width < across || *height < down => {
                return Err(Error::invalid(format!(
                    "the frame uses {width}x{height} of plane \"{name}\", and the work was made for at least {across}x{down}"
                )));
            }
            Self::Between(_, [_, [across, down]]) if *width > across || *height > down => {
                return Err(Error::invalid(format!(
                    "the frame uses {width}x{height} of plane \"{name}\", and the work was made for up to {across}x{down}"
                )));
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("nothing can be copied between plane \"{name}\" of {width}x{height} and {other}")))
    }
}

fn put(packed: &mut [u8], at: usize, bytes: &[u8]) {
    packed[at..][..bytes.len()].copy_from_slice(bytes);
}

fn size_and_alignment(argument: &ArgumentKind, values: &Values) -> Result<(u32, u32)> {
    let (size, alignment) = match argument {
        ArgumentKind::Described(_) | ArgumentKind::Dense(..) => (size_of::<KernelPlane>(), 8),
        ArgumentKind::Pointer(_) | ArgumentKind::Surface(_) | ArgumentKind::Texture(..) | ArgumentKind::Scratch(_) => {
            (8, 8)
        }
        ArgumentKind::Pitch(_) | ArgumentKind::Width(_) | ArgumentKind::Height(_) | ArgumentKind::FrameNumber => (4, 4),
        ArgumentKind::Image(..) => return Err(image_for_kernel()),
        ArgumentKind::Constant { bytes, alignment } => (bytes.len(), *alignment),
        ArgumentKind::Variable { bytes, alignment } => (lock(bytes).len(), *alignment),
        ArgumentKind::Value(name) => {
            values.value(name).map(|value| (value.bytes().len(), value.scalar().bytes() as u32))?
        }
        ArgumentKind::ValueOr(_, default) => (default.bytes().len(), default.scalar().bytes() as u32),
        ArgumentKind::Frame(_) => (size_of::<KernelFrame>(), 4),
    };
    Ok((size.min(1 << 20) as u32, alignment))
}
