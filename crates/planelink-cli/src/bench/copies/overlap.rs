//! A whole frame through host memory: the reference frame's three inputs go up while its output comes down.

use planelink::driver::{self, Context, Element, Place, Stream};

use super::compute::{Kind, Store};
use super::measure::{Bench, Shape, needs, verify};

const OUTPUT: Shape = Shape { width: 2560, height: 1440, element: Element::F16, channels: 4 };
/// Colour, depth and motion.
const INPUTS: [Shape; 3] = [
    Shape { width: 856, height: 480, ..OUTPUT },
    Shape { width: 856, height: 480, element: Element::F32, channels: 1 },
    Shape { channels: 2, ..OUTPUT },
];

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// Blocking copies straight between the host and the arrays.
    Direct,
    /// Through linear device memory, with the download finished before the uploads start.
    Staged,
    /// The same, with both directions at once.
    Overlapped,
}

pub fn cases(bench: &mut Bench<'_>, context: &Result<Context, String>) {
    let bytes = INPUTS.into_iter().chain([OUTPUT]).map(Shape::bytes).sum();
    let orders = [(Order::Direct, "direct"), (Order::Staged, "staged"), (Order::Overlapped, "staged and overlapped")];
    for (order, name) in orders {
        bench.case("overlap", format!("frame, {name}"), bytes, |stopwatch| {
            let context = needs(context)?;
            let _current = context.enter()?;
            let mut frame = Frame::new(context)?;
            // A failed run may leave copies queued, which must not outlive their memory.
            stopwatch.time(|| frame.exchange(order).and(context.synchronize()))?;
            let mut paths = frame.inputs.iter_mut().chain([&mut frame.output]);
            paths.try_for_each(|path| verify(&path.to.read()?, &path.to.shape.noise(path.seed)))
        });
    }
}

/// One plane's way between the host and its array.
struct Path {
    from: Store,
    staging: Store,
    to: Store,
    seed: u64,
}

impl Path {
    fn new(context: &Context, [from, to]: [Kind; 2], shape: Shape, seed: u64) -> driver::Result<Self> {
        let store = |kind, seed| Store::new(context, kind, shape, seed);
        Ok(Self { from: store(from, seed)?, staging: store(Kind::Linear, 0)?, to: store(to, 0)?, seed })
    }

    fn copy_directly(&mut self) -> driver::Result<()> {
        self.to.copy_from(&mut self.from)
    }
}

/// # Safety
/// Both have one shape, and are left alone until the stream has finished.
unsafe fn queue(stream: &Stream, to: &mut Store, from: &mut Store) -> driver::Result<()> {
    let shape = to.shape;
    // SAFETY: passed on to the caller. Linear copies are the only ones that ZLUDA can queue.
    unsafe {
        match (to.place(), from.place()) {
            (Place::Device { address, .. }, Place::Host { pointer, .. }) => {
                stream.upload(address, pointer, shape.bytes())
            }
            (Place::Host { pointer, .. }, Place::Device { address, .. }) => {
                stream.download(pointer, address, shape.bytes())
            }
            (to, from) => stream.copy_2d(to, from, shape.row_bytes(), shape.height as usize),
        }
    }
}

struct Frame {
    inputs: Vec<Path>,
    output: Path,
    up: Stream,
    down: Stream,
}

impl Frame {
    fn new(context: &Context) -> driver::Result<Self> {
        let input = |(shape, seed)| Path::new(context, [Kind::Pinned, Kind::Array], shape, seed);
        Ok(Self {
            inputs: INPUTS.into_iter().zip(2..).map(input).collect::<Result<_, _>>()?,
            output: Path::new(context, [Kind::Array, Kind::Pinned], OUTPUT, 1)?,
            up: Stream::new(context)?,
            down: Stream::new(context)?,
        })
    }

    /// Starts every copy. The caller waits for the device before anything else touches the frame.
    fn exchange(&mut self, order: Order) -> driver::Result<()> {
        let Self { inputs, output, up, down } = self;
        if order == Order::Direct {
            return inputs.iter_mut().chain([output]).try_for_each(Path::copy_directly);
        }
        // SAFETY: a path's stores have one shape and stay on one stream, and the caller waits.
        unsafe {
            queue(down, &mut output.staging, &mut output.from)?;
            queue(down, &mut output.to, &mut output.staging)?;
            if order == Order::Staged {
                down.synchronize()?;
            }
            inputs.iter_mut().try_for_each(|input| queue(up, &mut input.staging, &mut input.from))?;
            inputs.iter_mut().try_for_each(|input| queue(up, &mut input.to, &mut input.staging))
        }
    }
}
