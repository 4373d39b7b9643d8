//! Finds out which elements of a cooperative matrix each thread holds.
//!
//! Vulkan leaves that to the driver, and offers only loads and stores of whole matrices. But once it is known, a thread
//! can fetch its own pixels and store its own sums, with no shared memory and no barrier, and weights can lie in the
//! order in which the threads want them. On an H200 that takes a third off a narrow layer. So a small shader loads
//! matrices whose elements are their own places, and reports what each thread got.

use half::f16;

/// The most elements of one matrix that a thread can report.
const MOST_ELEMENTS: usize = 64;
const INDEX_BYTES: usize = 2048;
/// The two factors, and the sums in halves and in floats.
const KINDS: usize = 4;

/// One shape of a device's products of halves.
#[derive(Clone, Copy, Debug)]
pub struct MatrixProbe {
    /// The rows and the columns of the result, and the products in each sum.
    pub shape: [usize; 3],
    /// The threads of a subgroup.
    pub lanes: usize,
    /// Whether it has sums in halves, and in floats.
    pub sums: [bool; 2],
}

/// Cooperative matrices whose elements are known.
#[derive(Clone, Debug)]
pub struct Matrices {
    pub(crate) probe: MatrixProbe,
    /// The pixels are the rows of the first factor. Otherwise they are the columns of the second.
    pub(crate) pixels_are_rows: bool,
    pub(crate) inputs: Fragment,
    /// In halves, and in floats.
    pub(crate) sums: [Option<Fragment>; 2],
    /// The output and the input of each element of each thread.
    pub(crate) weights: Table,
}

type Table = Vec<Vec<[usize; 2]>>;

/// Some bits of a thread's number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bits {
    pub shift: usize,
    pub count: usize,
}

/// A matrix of pixels by channels in which each thread has the same few channels of a few pixels.
#[derive(Clone, Debug)]
pub(crate) struct Fragment {
    /// A thread's first pixel, and how far from that each of its pixels is.
    pub pixel: Bits,
    pub offsets: Vec<usize>,
    /// For each of those pixels, the elements that hold its channels.
    pub elements: Vec<Vec<usize>>,
    /// Which list of channels a thread has, and the lists.
    pub part: Bits,
    pub channels: Vec<Vec<usize>>,
}

impl MatrixProbe {
    /// A shader of one workgroup, and the first contents of its one storage block.
    pub fn shader(&self) -> (String, Vec<u8>) {
        let [m, n, k] = self.shape;
        let macros = [
            ("M", m),
            ("N", n),
            ("K", k),
            ("LANES", self.lanes),
            ("HALF_SUMS", self.sums[0].into()),
            ("FLOAT_SUMS", self.sums[1].into()),
        ];
        let macros = String::from_iter(macros.map(|(name, value)| format!("#define {name} {value}\n")));
        let halves = (0..INDEX_BYTES / 2).flat_map(|place| f16::from_f32(place as f32).to_le_bytes());
        let floats = (0..INDEX_BYTES / 2).flat_map(|place| (place as f32).to_le_bytes());
        let contents = halves.chain(floats).chain(vec![0xff; 4 * KINDS * self.lanes * MOST_ELEMENTS]).collect();
        (format!("#version 460\n{macros}{}", include_str!("glsl/probe.glsl")), contents)
    }

    /// What the shader left. There are none if the threads hold their elements in a way that is of no use here.
    pub fn read(&self, contents: &[u8]) -> Option<Matrices> {
        let ([m, n, k], words) = (self.shape, contents.get(3 * INDEX_BYTES..)?.as_chunks().0);
        let table = |kind: usize, [rows, columns]: [usize; 2]| -> Option<Table> {
            let lanes = words.chunks(MOST_ELEMENTS).skip(kind * self.lanes).take(self.lanes);
            let places = |lane: &[[u8; 4]]| {
                let places = lane
                    .iter()
                    .map(|word| u32::from_le_bytes(*word) as usize)
                    .take_while(|place| *place < rows * columns);
                Vec::from_iter(places.map(|place| [place / columns, place % columns]))
            };
            let table = Vec::from_iter(lanes.map(places));
            let is_even = table.len() == self.lanes && table.iter().all(|lane| lane.len() == table[0].len());
            let is_whole = (0..rows * columns)
                .all(|place| table.iter().any(|lane| lane.contains(&[place / columns, place % columns])));
            (is_even && is_whole).then_some(table)
        };
        self.with_tables([table(0, [m, k])?, table(1, [k, n])?], [table(2, [m, n]), table(3, [m, n])])
    }

    /// From the row and the column of each element of each thread: of the two factors, and of the two kinds of sums.
    pub fn with_tables(&self, [a, b]: [Table; 2], sums: [Option<Table>; 2]) -> Option<Matrices> {
        let turned = |table: &Table| {
            Vec::from_iter(table.iter().map(|lane| Vec::from_iter(lane.iter().map(|[row, column]| [*column, *row]))))
        };
        [true, false].into_iter().find_map(|pixels_are_rows| {
            let (inputs, weights) = if pixels_are_rows { (a.clone(), turned(&b)) } else { (turned(&b), a.clone()) };
            let sums = sums.each_ref().map(|table| {
                Fragment::of(&table.as_ref().map(|table| if pixels_are_rows { table.clone() } else { turned(table) })?)
            });
            // Four channels are the least that a thread can store.
            let sums = sums.map(|sums| sums.filter(|sums| sums.share().is_multiple_of(4)));
            let matrices = Matrices { probe: *self, pixels_are_rows, inputs: Fragment::of(&inputs)?, sums, weights };
            (matrices.sums.iter().any(Option::is_some) && matrices.weights[0].len().is_multiple_of(4))
                .then_some(matrices)
        })
    }
}

impl Bits {
    /// The bits that give each thread its number.
    fn giving(numbers: &[usize]) -> Option<Self> {
        let count = numbers.iter().max()? + 1;
        let shift =
            (0..8).find(|shift| numbers.iter().enumerate().all(|(lane, number)| (lane >> shift) % count == *number))?;
        Some(Self { shift, count })
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut known, item| {
        known.extend((!known.contains(&item)).then_some(item));
        known
    })
}

impl Fragment {
    /// `table` has the pixel and the channel of each element.
    fn of(table: &Table) -> Option<Self> {
        let first = table.first()?;
        let offsets = distinct(first.iter().map(|[pixel, _]| *pixel));
        let elements = Vec::from_iter(
            offsets.iter().map(|offset| Vec::from_iter((0..first.len()).filter(|at| first[*at][0] == *offset))),
        );
        let list = |lane: &Vec<[usize; 2]>, pixel: usize| Vec::from_iter(elements[pixel].iter().map(|at| lane[*at][1]));
        let channels = distinct(table.iter().map(|lane| list(lane, 0)));
        let parts = table.iter().map(|lane| channels.iter().position(|known| *known == list(lane, 0)));
        let part = Bits::giving(&parts.collect::<Option<Vec<_>>>()?)?;
        let pixel = Bits::giving(&Vec::from_iter(table.iter().map(|lane| lane[0][0])))?;
        let is_regular = table.iter().all(|lane| {
            let is_placed = |group: usize| elements[group].iter().all(|at| lane[*at][0] == lane[0][0] + offsets[group]);
            (0..offsets.len()).all(|group| is_placed(group) && list(lane, group) == list(lane, 0))
        });
        let all = channels.concat();
        let fits = is_regular && distinct(all.iter()).len() == all.len();
        fits.then_some(Self { pixel, offsets, elements, part, channels })
    }

    /// The channels that a thread has of each of its pixels.
    pub fn share(&self) -> usize {
        self.channels[0].len()
    }

    /// The channels of one matrix.
    pub fn width(&self) -> usize {
        self.channels.len() * self.share()
    }

    /// Several matrices go together, so that a thread's channels in all of them are neighbours in a tensor. This gives
    /// the place among those of the channel that the hardware has at `channel` of matrix `which`.
    pub fn place_of(&self, channel: usize, which: usize, together: usize) -> usize {
        let at = self.channels.iter().flatten().position(|known| *known == channel).unwrap_or(0);
        (at / self.share() * together + which) * self.share() + at % self.share()
    }
}

impl Matrices {
    /// The pixels of one matrix.
    pub(crate) fn pixels(&self) -> usize {
        self.probe.shape[usize::from(!self.pixels_are_rows)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As NVIDIA's manual of PTX gives them for `mma.m16n8k16`, twice over.
    #[test]
    fn nvidias_threads_have_four_channels_of_two_pixels() {
        let table = |place: fn(usize, usize) -> [usize; 2]| {
            Vec::from_iter((0..32).map(|lane| Vec::from_iter((0..8).map(|at| place(lane, at)))))
        };
        let rows = table(|lane, at| [lane / 4 + at / 2 % 2 * 8, lane % 4 * 2 + at % 2 + at / 4 * 8]);
        let columns = table(|lane, at| [lane % 4 * 2 + at % 2 + at / 2 % 2 * 8, lane / 4 + at / 4 * 8]);
        let probe = MatrixProbe { shape: [16; 3], lanes: 32, sums: [true, false] };
        let Matrices { pixels_are_rows, inputs, .. } =
            probe.with_tables([rows.clone(), columns], [Some(rows), None]).unwrap();
        assert!(pixels_are_rows && inputs.offsets == [0, 8] && inputs.channels[1] == [2, 3, 10, 11]);
        assert_eq!([inputs.place_of(10, 0, 1), inputs.place_of(10, 1, 2)], [6, 14]);
    }

    #[test]
    fn a_probe_that_did_not_run_gives_no_matrices() {
        let probe = MatrixProbe { shape: [16; 3], lanes: 32, sums: [true; 2] };
        let contents = probe.shader().1;
        assert!(
            probe.read(&contents).is_none()
                && probe.read(&vec![0; contents.len()]).is_none()
                && probe.read(&[]).is_none()
        );
    }
}
