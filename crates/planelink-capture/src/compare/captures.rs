//! Pairs the launches and buffers of two captures, and finds the first that differ.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;

use super::{Comparison, Difference, Tally};
use crate::error::{OnPath, refused};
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
    pub remarks: Vec<String>,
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
    let lone = |launch: Launch, launch_a, launch_b, capture: &Capture| {
        let remarks = vec![format!("only {} has this launch", capture.path().display())];
        LaunchDifference { kernel: launch.kernel, launch_a, launch_b, buffers: Vec::new(), remarks }
    };

    let mut agreed = 0;
    for launch in a.launches() {
        let launch = launch?;
        let partner = waiting.get_mut(&blake3::hash(launch.kernel.as_bytes())).and_then(VecDeque::pop_front);
        let Some((index, offset)) = partner else {
            return trouble.map(|()| Diff { agreed, first: Some(lone(launch, Some(agreed), None, a)) });
        };
        let other = b.launch_at(offset)?;
        if let Some(found) = Pair::new([a, b], [&launch, &other], rules).compare()? {
            let first = LaunchDifference { launch_a: Some(agreed), launch_b: Some(index), ..found };
            return Ok(Diff { agreed, first: Some(first) });
        }
        agreed += 1;
    }
    trouble?;
    let first = match waiting.into_values().flatten().min() {
        Some((index, offset)) => Some(lone(b.launch_at(offset)?, None, Some(index), b)),
        None => None,
    };
    Ok(Diff { agreed, first })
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

    fn compare(&self) -> Result<Option<LaunchDifference>> {
        let [a, b] = self.launches;
        let (mut buffers, mut remarks, mut compared) = (Vec::new(), self.unpaired(), false);
        for side in [0, 1] {
            if let (Some(failure), None) = (&self.launches[side].failure, &self.launches[1 - side].failure) {
                remarks.push(format!("in {}, {failure}", self.captures[side].path().display()));
            }
        }
        let mut rules = self.rules.clone();
        for (index, [left, right]) in self.pairs() {
            if left.size != right.size {
                remarks.push(format!("buffer {index} has {} bytes in one and {} in the other", left.size, right.size));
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
        if buffers.is_empty() && remarks.is_empty() {
            if !compared && self.pairs().next().is_some() {
                return Err(refused!("{} has only inputs in one capture and only outputs in the other", a.kernel));
            }
            return Ok(None);
        }
        remarks.extend(self.causes()?);
        Ok(Some(LaunchDifference { kernel: b.kernel.clone(), launch_a: None, launch_b: None, buffers, remarks }))
    }

    /// A buffer that one side merely could reach says nothing: a stale pointer is enough for that.
    fn unpaired(&self) -> Vec<String> {
        let mut paired =
            [self.partners.iter().map(Option::is_some).collect(), vec![false; self.launches[1].buffers.len()]];
        self.partners.iter().flatten().for_each(|&index| paired[1][index] = true);
        let mut remarks = Vec::new();
        for ((launch, capture), paired) in self.launches.iter().zip(self.captures).zip(paired) {
            let lone =
                launch.buffers.iter().zip(paired).filter(|(buffer, paired)| !paired && buffer.changed() != Some(false));
            let path = capture.path().display();
            remarks
                .extend(lone.take(20).map(|(buffer, _)| format!("only {path} has the buffer from {}", buffer.origin)));
        }
        remarks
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

/// Compares two files of raw values as far as the shorter goes, and gives their sizes too. `a` is the reference.
pub fn diff_files(a: &Path, b: &Path, rules: &Comparison) -> Result<([u64; 2], Option<Difference>)> {
    let size = |path| {
        let metadata = std::fs::metadata(path).on("read", path)?;
        if metadata.is_file() { Ok(metadata.len()) } else { Err(refused!("{} is not a file", path.display())) }
    };
    let sizes = [size(a)?, size(b)?];
    let common = sizes[0].min(sizes[1]);
    let mut tally = Tally::new(rules, common, None);
    for ((expected, actual), offset) in pieces(a, common)?.zip(pieces(b, common)?).zip((0..).step_by(CHUNK_BYTES)) {
        tally.add(offset, &expected?, &actual?);
    }
    Ok((sizes, tally.finish(pieces(a, common)?)?))
}

fn pieces(path: &Path, size: u64) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
    let mut file = File::open(path).on("read", path)?;
    Ok((0..size).step_by(CHUNK_BYTES).map(move |offset| {
        let mut piece = vec![0; (size - offset).min(CHUNK_BYTES as u64) as usize];
        io::Result::map(file.read_exact(&mut piece), |()| piece).on("read", path)
    }))
}
