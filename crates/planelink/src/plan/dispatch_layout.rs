//! Lays a dispatch's arguments over what its shader declares.

use std::{iter::Peekable, ops::Range, slice};

use planelink_driver::Filter;

use super::{ArgumentKind, Border, Dispatch, Grid, Piece, Scalar, ScratchImage, ScratchRange, Value, Values};
use crate::{
    Error, Format, Plane, Result, ShaderFeatures, ShaderSupport,
    error::lock,
    plane::Shape,
    resource::ViewKind,
    route::{Needs, ShaderNeeds},
    shader::{self, Header, Number, NumberKind, PlaneForm, Reach, Slot, SlotKind},
};

/// No device asks more of the start of a uniform block.
pub(crate) const UNIFORM_ALIGNMENT: usize = 256;

/// A dispatch that has been compiled and checked. Its packed arguments are its uniform blocks, and then its push constants.
#[derive(Clone)]
pub(crate) struct DispatchLayout {
    pub dispatch: Dispatch,
    /// The way that its planes will most likely lie: in textures that allow all that it wants.
    pub likely: Header,
    /// Each with its set and binding.
    pub descriptors: Vec<(u32, u32, Given)>,
    pub pieces: Vec<Piece>,
    pub push_constants: Range<usize>,
    pub packed_bytes: usize,
    /// The texels of one workgroup.
    pub tile: [u32; 2],
    pub needs: Vec<(Plane, Needs)>,
}

/// What one of the shader's own descriptors gets.
#[derive(Clone)]
pub(crate) enum Given {
    Sampler,
    Image(GivenImage),
    /// With no sampler it is a storage image.
    ScratchImage(ScratchImage, Option<(Filter, Border)>),
    Scratch(ScratchRange),
    /// A part of the packed arguments.
    Uniforms(Range<usize>),
}

#[derive(Clone, Copy)]
pub(crate) struct GivenImage {
    pub plane: Plane,
    pub view: ViewKind,
    pub filter: Option<Filter>,
    pub is_written: bool,
    /// The format of the image that stands in where the texture itself will not do.
    pub stand_in: Format,
}

type Arguments<'a> = Peekable<slice::Iter<'a, ArgumentKind>>;

impl DispatchLayout {
    pub fn new(
        dispatch: &Dispatch,
        shape_of: &dyn Fn(Plane) -> Result<Shape>,
        values: &Values,
        support: &ShaderSupport,
    ) -> Result<Self> {
        let (likely, mut needs) = header_of(dispatch, shape_of, support)?;
        let interface = shader::examine(&dispatch.shader.compile(&likely)?, &dispatch.constants, support)?;
        support.check_subgroups(&interface, dispatch.subgroup_size)?;
        let tile = dispatch.tile.unwrap_or([interface.workgroup[0], interface.workgroup[1]]);
        if tile.contains(&0) {
            return Err(Error::invalid("a workgroup covers at least one texel"));
        }
        if let Grid::Over(plane) = dispatch.grid {
            needs.push((plane, Needs::of_shader(ShaderNeeds::default())));
        }

        let arguments = dispatch.arguments.iter().peekable();
        let mut packer = Packer { dispatch, arguments, values, support, pieces: Vec::new(), needs, end: 0 };
        let mut descriptors = Vec::new();
        for slot in &interface.slots {
            if slot.set == Header::SET && !(dispatch.inputs.is_empty() && dispatch.outputs.is_empty()) {
                if !slot.name.starts_with("\"pl_") {
                    return Err(Error::invalid(format!("{} is in set 1, which planelink.glsl takes", slot.name)));
                }
                continue;
            }
            let given = match &slot.kind {
                SlotKind::Sampler => Given::Sampler,
                SlotKind::SampledImage { .. } | SlotKind::StorageImage { .. } => match packer.next(&slot.name)? {
                    ArgumentKind::Image(image, filter, border) => scratch_image(slot, image, (*filter, *border))?,
                    argument => Given::Image(packer.image(slot, argument, shape_of)?),
                },
                SlotKind::Storage { least_bytes } => Given::Scratch(packer.scratch(slot, *least_bytes)?),
                SlotKind::Uniforms(numbers) => Given::Uniforms(packer.block(numbers, UNIFORM_ALIGNMENT, 16)?),
            };
            descriptors.push((slot.set, slot.binding, given));
        }
        let push_constants = packer.block(&interface.push_constants, 4, 4)?;
        if let spare @ 1.. = packer.arguments.len() {
            let given = dispatch.arguments.len();
            return Err(Error::invalid(format!("it takes {} arguments, but was given {given}", given - spare)));
        }
        let Packer { pieces, needs, end: packed_bytes, .. } = packer;
        Ok(Self { dispatch: dispatch.clone(), likely, descriptors, pieces, push_constants, packed_bytes, tile, needs })
    }
}

fn header_of(
    dispatch: &Dispatch,
    shape_of: &dyn Fn(Plane) -> Result<Shape>,
    support: &ShaderSupport,
) -> Result<(Header, Vec<(Plane, Needs)>)> {
    let (mut header, mut needs) = (Header { rounds_halves: support.rounds_halves, ..Header::default() }, Vec::new());
    let inputs = dispatch.inputs.iter().map(|plane| (*plane, false));
    for (plane, writes) in inputs.chain(dispatch.outputs.iter().map(|plane| (*plane, true))) {
        if !dispatch.shader.includes_header() {
            return Err(Error::invalid("it does not include planelink.glsl, so give it each plane as an argument"));
        }
        let shape = shape_of(plane)?;
        if writes && !shape.access.writes() {
            return Err(Error::invalid("one of its outputs is a plane that is only read"));
        }
        let format = shape.shared;
        let view = ViewKind { storage: writes, integer: shape.needs_bits() };
        let needs_no_format =
            format == Format::Bgra8Unorm && support.features.contains(ShaderFeatures::WRITE_WITHOUT_FORMAT);
        let has_view =
            !writes || needs_no_format || format.storage_format(view.integer).is_some() && !format.is_depth();
        let in_place = has_view && !shape.is_converted();
        let reach = if in_place { Reach::Image(view) } else { Reach::Linear { planar: shape.planar } };
        if writes { &mut header.outputs } else { &mut header.inputs }.push(PlaneForm { format, reach });
        needs.push((plane, Needs::of_shader(ShaderNeeds { reads: !writes, writes, ..ShaderNeeds::default() })));
    }
    Ok((header, needs))
}

fn scratch_image(slot: &Slot, image: &ScratchImage, sampler: (Filter, Border)) -> Result<Given> {
    let format = image.0.format;
    let planes_format = format.storage_format(false).map(|(_, stored)| stored as u32);
    let (is_integer, sampler) = match slot.kind {
        SlotKind::StorageImage { format: declared, is_integer, .. }
            if declared == 0 || Some(declared) == planes_format =>
        {
            (Some(is_integer), None)
        }
        SlotKind::SampledImage { is_integer, .. } => (Some(is_integer), Some(sampler)),
        _ => (None, None),
    };
    if is_integer != Some(format == Format::R32Uint) || slot.axes != image.0.size.len() {
        return Err(Error::invalid(format!("{} has other dimensions or another format than {image:?}", slot.name)));
    }
    Ok(Given::ScratchImage(image.clone(), sampler))
}

struct Packer<'a> {
    dispatch: &'a Dispatch,
    arguments: Arguments<'a>,
    values: &'a Values,
    support: &'a ShaderSupport,
    pieces: Vec<Piece>,
    needs: Vec<(Plane, Needs)>,
    /// Of the packed arguments so far.
    end: usize,
}

impl<'a> Packer<'a> {
    fn next(&mut self, name: &str) -> Result<&'a ArgumentKind> {
        self.arguments.next().ok_or_else(|| Error::invalid(format!("no argument is left for {name}")))
    }

    fn image(
        &mut self,
        slot: &Slot,
        argument: &ArgumentKind,
        shape_of: &dyn Fn(Plane) -> Result<Shape>,
    ) -> Result<GivenImage> {
        let refused = |why: &str| Err(Error::invalid(format!("{} {why}", slot.name)));
        let (plane, filter) = match *argument {
            _ if slot.axes != 2 => return refused("is not of two dimensions, so its argument must be a scratch image"),
            ArgumentKind::Described(plane) | ArgumentKind::Surface(plane) => (plane, Filter::Linear),
            ArgumentKind::Texture(plane, filter) => (plane, filter),
            _ => return refused("is an image, and its argument is no plane"),
        };
        let shape = shape_of(plane)?;
        let (format, mut needs) = (shape.shared, ShaderNeeds::default());
        let mut image = GivenImage {
            plane,
            view: ViewKind { storage: false, integer: format == Format::R32Uint },
            filter: None,
            is_written: false,
            stand_in: format.storable(),
        };
        match slot.kind {
            SlotKind::SampledImage { is_integer, .. } | SlotKind::StorageImage { is_integer, .. }
                if is_integer != image.view.integer =>
            {
                return refused(&format!("and its plane of {format:?} are not both of integers, or both not"));
            }
            SlotKind::StorageImage { format: declared, is_written, .. } => {
                let named = Format::ALL
                    .iter()
                    .find(|known| known.storage_format(false).is_some_and(|(_, known)| known as u32 == declared));
                if declared != 0 && named.is_none() {
                    return refused("has a format that no plane can have");
                }
                image.stand_in = named.copied().unwrap_or(image.stand_in);
                (image.view.storage, image.is_written) = (true, is_written && shape.access.writes());
                (needs.storage_image, needs.other_format) = (true, named.is_some_and(|named| *named != format));
            }
            _ => {
                needs.sampled_image = true;
                image.filter = matches!(slot.kind, SlotKind::SampledImage { has_sampler: true, .. }).then_some(filter);
            }
        }
        self.needs.push((plane, Needs::of_shader(needs)));
        Ok(image)
    }

    fn scratch(&mut self, slot: &Slot, least_bytes: u64) -> Result<ScratchRange> {
        let name = &slot.name;
        let ArgumentKind::Scratch(range) = self.next(name)? else {
            return Err(Error::invalid(format!("{name} is a storage block, and its argument is no scratch")));
        };
        let (bytes, alignment) = (range.bytes()?, self.support.storage_alignment);
        if bytes < least_bytes.max(1) {
            return Err(Error::invalid(format!(
                "{name} needs {} bytes, and its scratch has {bytes}",
                least_bytes.max(1)
            )));
        }
        if !range.start.is_multiple_of(alignment) {
            return Err(Error::invalid(format!(
                "the scratch of {name} starts at {}; this device needs a multiple of {alignment}, and none more than 256",
                range.start
            )));
        }
        self.support.at_most(bytes, self.support.storage_bytes, format_args!("bytes of scratch in {name}"))?;
        Ok(range.clone())
    }

    /// Fills a block of these numbers, which starts at a multiple of `alignment` and has a multiple of `unit` bytes.
    fn block(&mut self, numbers: &[Number], alignment: usize, unit: usize) -> Result<Range<usize>> {
        let start = self.end.next_multiple_of(alignment);
        let (bytes, mut rest) = (Number::extent(numbers) as usize, numbers);
        self.end = start + bytes.next_multiple_of(unit);
        let block = start..self.end;
        while let Some(first) = rest.first() {
            let argument = self.next(&first.member)?;
            let taken = match argument {
                ArgumentKind::Value(name) if !self.dispatch.ignores_types => {
                    self.value(argument, (name, self.values.value(name)?), start, rest)?
                }
                ArgumentKind::ValueOr(names, default) => {
                    self.value(argument, (names.last().map_or("", |name| name), default), start, rest)?
                }
                _ => self.bytes(argument, &block, rest)?,
            };
            rest = &rest[taken..];
        }
        Ok(block)
    }

    /// Gives each of the value's numbers to one of the block's. Returns how many that was.
    fn value(
        &mut self,
        argument: &ArgumentKind,
        (name, value): (&str, &Value),
        start: usize,
        numbers: &[Number],
    ) -> Result<usize> {
        let (scalar, count) = (value.scalar(), value.count());
        let kind = if matches!(scalar, Scalar::F32 | Scalar::F64) { NumberKind::Float } else { NumberKind::Integer };
        let fits = |number: &Number| number.kind == kind && number.bytes as usize == scalar.bytes();
        let ends_a_member = numbers.get(count).is_none_or(|next| next.member != numbers[count - 1].member);
        if !numbers.get(..count).is_some_and(|taken| taken.iter().all(fits)) || !ends_a_member {
            return Err(Error::invalid(format!(
                "value {name:?} is {value:?}, which does not fit {}",
                numbers[0].member
            )));
        }
        let mut from = 0;
        for run in numbers[..count].chunk_by(|number, next| number.offset + number.bytes == next.offset) {
            let part = from..from + run.len() * scalar.bytes();
            from = part.end;
            self.pieces.push(Piece {
                offset: start + run[0].offset as usize,
                argument: argument.clone(),
                part: Some(part),
            });
        }
        Ok(count)
    }

    /// Puts the argument's bytes at the next number. Returns how many numbers they cover.
    fn bytes(&mut self, argument: &ArgumentKind, block: &Range<usize>, numbers: &[Number]) -> Result<usize> {
        let first = &numbers[0];
        let refused = |what: &str| Err(Error::invalid(format!("{} cannot take {what}", first.member)));
        let (mut part, mut needs) = (None, Needs::of_shader(ShaderNeeds::default()));
        let bytes = match argument {
            ArgumentKind::Constant { bytes, .. } => bytes.len(),
            ArgumentKind::Variable { bytes, .. } => lock(bytes).len(),
            ArgumentKind::Value(name) => part.insert(0..self.values.value(name)?.bytes().len()).len(),
            ArgumentKind::ValueOr(_, default) => default.bytes().len(),
            ArgumentKind::Frame(_) => return refused("a kernel's frame; give a shader each value by itself"),
            ArgumentKind::Described(_)
            | ArgumentKind::Surface(_)
            | ArgumentKind::Texture(..)
            | ArgumentKind::Dense(..) => {
                return refused("a plane, which goes to an image or through planelink.glsl");
            }
            ArgumentKind::Image(..) => return refused("an image"),
            _ if first.kind == NumberKind::Float => return refused("a size or an address, since it is of floats"),
            ArgumentKind::Pitch(_) | ArgumentKind::Width(_) | ArgumentKind::Height(_) | ArgumentKind::FrameNumber => 4,
            ArgumentKind::Scratch(_) | ArgumentKind::Pointer(_) => {
                argument.scratch().map(ScratchRange::bytes).transpose()?;
                needs.pointer = true;
                self.support.require(ShaderFeatures::ADDRESSES).map(|()| 8)?
            }
        };
        let (offset, end) = (first.offset as usize, first.offset as usize + bytes);
        let covers = |number: &&Number| (offset..end).contains(&(number.offset as usize));
        let taken = numbers.iter().take_while(covers).count();
        let is_whole = numbers[..taken].iter().all(|number| (number.offset + number.bytes) as usize <= end);
        // A struct may end with padding, as a uniform block does.
        if taken == 0
            || !is_whole
            || end > block.len().next_multiple_of(16)
            || numbers[taken..].iter().any(|later| covers(&later))
        {
            return refused(&format!("an argument of {bytes} bytes"));
        }
        self.end = self.end.max(block.start + end);
        self.needs.extend(argument.plane().map(|plane| (plane, needs)));
        self.pieces.push(Piece { offset: block.start + offset, argument: argument.clone(), part });
        Ok(taken)
    }
}
