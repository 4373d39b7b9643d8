//! Pairs the launches and buffers of two captures, and finds the first that differ.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;

use super::{Comparison, Difference, Tally};
use crate::error::refused;
use crate::format::CHUNK_BYTES;
use crate::relocate::Relocation;
use crate::{Blob, Buffer, Capture, Launch, Origin, Result, Storage, Target};

/// Pairing holds a few bytes for each launch of the second capture.
const MOST_LAUNCHES: u64 = 1 << 20;

/// The outcome of [`diff`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// How many pairs of launches agreed before the first difference, or in all.
    pub agreed: u64,
    /// How many of those agreed only in their inputs, since a capture lacks their outputs.
    pub unchecked: u64,
    /// The first launch that differs.
    pub first: Option<LaunchDifference>,
}

/// A launch that differs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LaunchDifference {
    /// The kernel's name.
    pub kernel: String,
    /// Its index in the first capture, if it is there.
    pub launch_a: Option<u64>,
    /// Its index in the second.
    pub launch_b: Option<u64>,
    /// The buffers that differ.
    pub buffers: Vec<BufferDifference>,
    /// What else differs, such as the grid or the inputs.
    pub notes: Vec<String>,
}

/// A buffer that differs after a launch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BufferDifference {
    /// Its index in the launch.
    pub buffer: usize,
    /// How the launch reaches it.
    pub origin: Origin,
    /// How it differs.
    #[serde(flatten)]
    pub difference: Difference,
}

/// Pairs the nth launch of each kernel in `a` with the nth in `b`, and compares what they left in memory.
///
/// Buffers pair by how the launch reaches them, and pointers to paired buffers count as equal. `a` is the reference.
pub fn diff(a: &Capture, b: &Capture, rules: &Comparison) -> Result<Diff> {
    let (mut waiting, mut launches) = (HashMap::<_, VecDeque<_>>::new(), b.launches());
    // Trouble late in `b` need not hide a difference early in it.
    let trouble = (|| {
        for index in 0..MOST_LAUNCHES {
            let Some(offset) = launches.next_offset()? else { return Ok(()) };
            let kernel = blake3::hash(b.launch_at(offset)?.kernel.as_bytes());
            waiting.entry(kernel).or_default().push_back((index, offset));
        }
        Err(refused!("{} has more than {MOST_LAUNCHES} launches", b.path().display()))
    })();

    let mut found = Diff { agreed: 0, unchecked: 0, first: None };
    for (index, launch) in (0..).zip(a.launches()) {
        let launch = launch?;
        let partner = waiting.get_mut(&blake3::hash(launch.kernel.as_bytes())).and_then(VecDeque::pop_front);
        let Some((other, offset)) = partner else {
            return trouble.map(|()| Diff { first: Some(lone(launch, [Some(index), None], a)), ..found });
        };
        found.add(&Pair::new([a, b], [&launch, &b.launch_at(offset)?], rules), [index, other])?;
        if found.first.is_some() {
            return Ok(found);
        }
    }
    trouble?;
    if let Some((index, offset)) = waiting.into_values().flatten().min() {
        found.first = Some(lone(b.launch_at(offset)?, [None, Some(index)], b));
    }
    Ok(found)
}

/// Compares one launch of `a` with its partner in `b`. They pair as in [`diff`], unless `b` holds just one launch of
/// the kernel and that has the same [`Launch::ordinal`], as after a replay of that launch alone.
pub fn diff_launch(a: &Capture, index: u64, b: &Capture, rules: &Comparison) -> Result<Diff> {
    let launch = a.launch(index)?;
    let mut earlier = 0_u64;
    for (_, other) in (0..index).zip(a.launches()) {
        earlier += u64::from(other?.kernel == launch.kernel);
    }
    let (mut partner, mut count) = (None, 0);
    for (place, other) in (0..).zip(b.launches()) {
        let other = other?;
        if other.kernel == launch.kernel {
            partner = (count == earlier || count == 0 && other.ordinal == launch.ordinal).then_some((place, other));
            if count == earlier {
                break;
            }
            count += 1;
        }
    }
    let mut found = Diff { agreed: 0, unchecked: 0, first: None };
    match partner {
        Some((place, other)) => found.add(&Pair::new([a, b], [&launch, &other], rules), [index, place])?,
        None => found.first = Some(lone(launch, [Some(index), None], a)),
    }
    Ok(found)
}

fn lone(launch: Launch, [launch_a, launch_b]: [Option<u64>; 2], capture: &Capture) -> LaunchDifference {
    let notes = vec![format!("only {} has this launch", capture.path().display())];
    LaunchDifference { kernel: launch.kernel, launch_a, launch_b, buffers: Vec::new(), notes }
}

impl Diff {
    fn add(&mut self, pair: &Pair<'_>, indices: [u64; 2]) -> Result<()> {
        self.first = pair.compare(indices)?;
        if self.first.is_none() {
            // The comparison reads only some of their data.
            pair.captures.into_iter().zip(pair.launches).try_for_each(|(capture, launch)| capture.verify(launch))?;
            self.agreed += 1;
            self.unchecked += u64::from(!pair.has_outputs());
        }
        Ok(())
    }
}

struct Pair<'a> {
    captures: [&'a Capture; 2],
    launches: [&'a Launch; 2],
    rules: &'a Comparison,
    /// For each buffer of the first launch, the second's.
    partners: Vec<Option<usize>>,
    /// From the first launch's addresses to the second's.
    relocation: Relocation,
}

fn level(buffer: &Buffer) -> Option<u32> {
    if let Storage::Array { level, .. } = buffer.storage { Some(level.unwrap_or(0)) } else { None }
}

impl<'a> Pair<'a> {
    fn new(captures: [&'a Capture; 2], launches: [&'a Launch; 2], rules: &'a Comparison) -> Self {
        let [a, b] = launches;
        let mut ways: HashMap<_, VecDeque<_>> = HashMap::new();
        for (index, buffer) in b.buffers.iter().enumerate() {
            ways.entry((buffer.origin.clone(), level(buffer))).or_default().push_back(index);
        }
        let (mut partners, mut relocation) = (Vec::<Option<usize>>::new(), Relocation::default());
        for buffer in &a.buffers {
            let origin = match buffer.origin {
                Origin::Buffer(parent, offset) => partners[parent].map(|parent| Origin::Buffer(parent, offset)),
                ref other => Some(other.clone()),
            };
            let partner = origin.and_then(|origin| ways.get_mut(&(origin, level(buffer)))?.pop_front());
            if let Some((from, to)) = buffer.address().zip(partner.and_then(|index| b.buffers[index].address())) {
                relocation.add(from, buffer.size, to);
            }
            partners.push(partner);
        }
        for (from, to) in a.objects.iter().zip(&b.objects) {
            relocation.add_handle(from.handle, to.handle);
        }
        Self { captures, launches, rules, partners, relocation }
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, [&'a Buffer; 2])> {
        let [a, b] = self.launches;
        let pair = move |(index, partner): (usize, &Option<usize>)| {
            Some((index, [&a.buffers[index], &b.buffers[(*partner)?]]))
        };
        self.partners.iter().enumerate().filter_map(pair)
    }

    /// Whether both captures say what the launch left in every buffer that either saw it change, and in at least one.
    fn has_outputs(&self) -> bool {
        let both = |sides: [&Buffer; 2]| sides.iter().all(|buffer| buffer.after.is_some());
        let missed = |sides: [&Buffer; 2]| !both(sides) && sides.iter().any(|buffer| buffer.changed() == Some(true));
        let mut pairs = self.pairs().map(|(_, sides)| sides).peekable();
        (pairs.peek().is_none() || self.pairs().any(|(_, sides)| both(sides))) && !pairs.any(missed)
    }

    fn compare(&self, indices: [u64; 2]) -> Result<Option<LaunchDifference>> {
        let [a, b] = self.launches;
        let (mut buffers, mut notes, mut compared) = (Vec::new(), self.unpaired(), false);
        for side in [0, 1] {
            if let (Some(failure), None) = (&self.launches[side].failure, &self.launches[1 - side].failure) {
                notes.push(format!("in {}, {failure}", self.captures[side].path().display()));
            }
        }
        let mut rules = self.rules.clone();
        for (index, [left, right]) in self.pairs() {
            if left.size != right.size {
                notes.push(format!("buffer {index} has {} bytes in one and {} in the other", left.size, right.size));
                continue;
            }
            let befores = left.before.as_ref().zip(right.before.as_ref());
            let Some(sides) = left.after.as_ref().zip(right.after.as_ref()).or(befores) else { continue };
            compared = true;
            let befores = befores.filter(|_| rules.changed_only && left.after.is_some() && right.after.is_some());
            if let Some(difference) = self.blobs(&rules, [left, right], sides, befores)? {
                buffers.push(BufferDifference { buffer: index, origin: left.origin.clone(), difference });
                rules.heat_map = false;
            }
        }
        if buffers.is_empty() && notes.is_empty() {
            if !compared && self.pairs().next().is_some() {
                return Err(refused!("{} has only inputs in one capture and only outputs in the other", a.kernel));
            }
            return Ok(None);
        }
        notes.extend(self.causes()?);
        let [launch_a, launch_b] = indices.map(Some);
        Ok(Some(LaunchDifference { kernel: b.kernel.clone(), launch_a, launch_b, buffers, notes }))
    }

    /// A buffer that one side merely could reach says nothing: a stale pointer is enough for that.
    fn unpaired(&self) -> Vec<String> {
        let mut paired =
            [self.partners.iter().map(Option::is_some).collect(), vec![false; self.launches[1].buffers.len()]];
        self.partners.iter().flatten().for_each(|&index| paired[1][index] = true);
        let mut notes = Vec::new();
        for ((launch, capture), paired) in self.launches.iter().zip(self.captures).zip(paired) {
            let lone =
                launch.buffers.iter().zip(paired).filter(|(buffer, paired)| !paired && buffer.changed() != Some(false));
            let path = capture.path().display();
            notes.extend(lone.take(20).map(|(buffer, _)| format!("only {path} has the buffer from {}", buffer.origin)));
        }
        notes
    }

    /// What was different already, and so may explain the rest.
    fn causes(&self) -> Result<Vec<String>> {
        let [a, b] = self.launches;
        let mut causes = Vec::new();
        if a.obstacle.is_none() && b.obstacle.is_none() {
            if (a.grid, a.block, a.shared_bytes) != (b.grid, b.block, b.shared_bytes) {
                causes.push("the grid, block or shared memory differs".into());
            }
            if plain_arguments(a) != plain_arguments(b) {
                causes.push("the arguments differ".into());
            }
        }
        let exact = Comparison::default();
        for (index, [left, right]) in self.pairs().filter(|(_, [left, right])| left.size == right.size) {
            if let Some(sides) = left.before.as_ref().zip(right.before.as_ref())
                && self.blobs(&exact, [left, right], sides, None)?.is_some()
            {
                causes.push(format!("buffer {index} differed already before the launch"));
            }
        }
        Ok(causes)
    }

    fn blobs(
        &self,
        rules: &Comparison,
        [left, right]: [&Buffer; 2],
        (expected, actual): (&Blob, &Blob),
        befores: Option<(&Blob, &Blob)>,
    ) -> Result<Option<Difference>> {
        let [a, b] = self.captures;
        let mut tally = Tally::new(rules, left.size, left.shape());
        for index in 0..expected.chunks.len() {
            if a.chunk_hash(expected, index)? == b.chunk_hash(actual, index)? {
                continue;
            }
            let (wanted, mut got) = (a.chunk(expected, index)?, b.chunk(actual, index)?);
            if let Some((first, second)) = befores {
                tally.forgive([&a.chunk(first, index)?, &b.chunk(second, index)?], &wanted, &mut got);
            }
            if left.holds_addresses || right.holds_addresses {
                self.relocation.undo(&wanted, &mut got);
            }
            tally.add(index as u64 * CHUNK_BYTES as u64, &wanted, &got);
        }
        tally.finish(a.read(expected))
    }
}

/// The arguments with each address made an offset into its buffer, and each handle zero.
fn plain_arguments(launch: &Launch) -> Vec<u8> {
    let mut bytes = launch.arguments.clone();
    for reference in &launch.references {
        let base = match reference.target {
            Target::Buffer(index) => launch.buffers[index].address().unwrap_or(0),
            Target::Object(index) => launch.objects[index].handle,
        };
        let offset = launch.word(reference.offset).unwrap_or(0).wrapping_sub(base);
        bytes[reference.offset as usize..][..8].copy_from_slice(&offset.to_le_bytes());
    }
    bytes
}
