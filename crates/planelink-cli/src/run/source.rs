//! Where the frames of a clip come from: a video, an animation or pages in one file, or a list of images.

use std::path::Path;

use anyhow::{Context, ensure};

use super::conversion::{ROW_BYTES, holder};
use super::frames::{Form, Frames};
use super::plan::{Job, Sink, Source};
use crate::images::{self, Picture, Precision, Shape, Timing};
use crate::video::{Decoder, Encoding, Footage, Range, Stream};

/// With its time in microseconds.
pub type Frame = (u64, Picture);
/// Browsers show a frame for this long if it asks for no more than a tenth of that.
const USUAL_DELAY: u64 = 100_000;

/// A clip that has been looked at.
pub struct Clip<'a> {
    job: &'a Job,
    pub stream: Option<Stream>,
    /// That of its first frame, as the work gets it.
    pub shape: Shape,
    pub has_alpha: bool,
    frames_per_second: f64,
    /// How many frames it has. For a video that is a guess.
    pub count: Option<u64>,
}

/// How a clip's frames travel.
#[derive(Clone, Copy, Default)]
pub struct Way {
    pub form: Form,
    /// The work is `copy`, so it is given the frame's bytes as they are, and there are this many.
    pub bare_bytes: Option<usize>,
}

impl<'a> Clip<'a> {
    pub fn open(job: &'a Job, range: Range, frames: &Frames) -> anyhow::Result<Self> {
        let (frames_per_second, result_shape) = (1.0 / frames.seconds_of(1), frames.result_shape());
        let admit = |shape| result_shape(shape).map(drop);
        let (first, count) = match &job.source {
            Source::Video => {
                let stream = Stream::probe(&job.input, range)?;
                let ([width, height], precision) =
                    (stream.size, if stream.is_deep() { Precision::U16 } else { Precision::U8 });
                let (shape, has_alpha, count) =
                    (Shape { width, height, precision }, stream.has_alpha(), stream.frames());
                return Ok(Self { job, stream: Some(stream), shape, has_alpha, frames_per_second, count });
            }
            Source::Images(paths) => (images::read(&paths[0], admit)?, paths.len()),
            Source::Series(_) => {
                // An animated PNG starts with its number of frames, so they are counted first.
                let mut all = images::read_all(&job.input, admit)?;
                (all.next().context("it has no frames")??, 1 + all.map_while(Result::ok).count())
            }
        };
        let frames_per_second = first.tags.timing.map_or(frames_per_second, |timing| 1e6 / shown_for(timing) as f64);
        Ok(Self {
            job,
            stream: None,
            shape: first.shape,
            has_alpha: !first.is_opaque(),
            frames_per_second,
            count: Some(count as u64),
        })
    }

    /// Decides how its frames travel, and tells `frames`. Also gives the encoding, if the result is a video.
    pub fn prepare<'b>(
        &'b self,
        frames: &mut Frames,
        options: &'b str,
    ) -> anyhow::Result<(Shape, Way, Option<Encoding<'b>>)> {
        let (source, size) = (self.stream.as_ref(), [self.shape.width, self.shape.height]);
        let mut form = Form { pixel_aspect: source.map(Stream::pixel_aspect), ..Form::default() };
        frames.begin(form)?;
        let Shape { width, height, .. } = frames.result_shape()(self.shape)?;
        form.yuv = source.and_then(Stream::yuv).filter(|_| frames.can_convert());
        let Self { has_alpha, frames_per_second, mut shape, .. } = *self;
        let footage =
            Footage { source, yuv: form.yuv, is_deep: shape.precision != Precision::U8, has_alpha, frames_per_second };
        let encoding =
            (self.job.sink == Sink::Video).then(|| Encoding::choose(footage, &self.job.output, options)).transpose()?;
        let mut bare_bytes = None;
        if let Some((yuv, encoding)) = form.yuv.zip(encoding.as_ref()) {
            form.coded = Some(encoding.size_for([width, height]));
            // Floats hold the colours outside RGB's range. But `upscale` weights only integers by their alpha, and another
            // process has been promised integers.
            if !frames.chain().publishes() && (!has_alpha || [width, height] == size) {
                shape.precision = if yuv.bits > 8 { Precision::F32 } else { Precision::F16 };
            }
            bare_bytes = (frames.is_exact() && form.coded == Some(size)).then(|| yuv.bytes(size));
        }
        frames.begin(if bare_bytes.is_some() { Form::default() } else { form })?;
        Ok((shape, Way { form, bare_bytes }, encoding))
    }

    /// Gives each frame to `take` until that says no. If not all could be read, the result says why.
    pub fn read(
        &self,
        (shape, way): (Shape, Way),
        admit: impl Fn(Shape) -> anyhow::Result<()> + Copy,
        mut take: impl FnMut(Frame) -> bool,
    ) -> anyhow::Result<Option<String>> {
        let read = |path: &Path| images::read(path, admit).with_context(|| path.display().to_string());
        let pictures: Box<dyn Iterator<Item = _>> = match (&self.job.source, &self.stream) {
            (_, Some(stream)) => {
                let (mut decoder, shape) =
                    (Decoder::start(stream, way.form.yuv)?, way.bare_bytes.map_or(shape, holder));
                while let Some((time, mut texels)) = decoder.next(ROW_BYTES)? {
                    way.bare_bytes.inspect(|_| texels.resize(shape.bytes() as usize, 0));
                    if !take((time, Picture { shape, texels, tags: decoder.tags() })) {
                        return Ok(None);
                    }
                }
                return decoder.finish();
            }
            (Source::Images(paths), _) => Box::new(paths.iter().map(|path| read(path))),
            _ => images::read_all(&self.job.input, admit)?,
        };
        let mut time = 0.0;
        for (number, picture) in (1..).zip(pictures) {
            let mut picture = match picture {
                Err(error) if matches!(self.job.source, Source::Series(_)) => {
                    return Ok(Some(format!("frame {number}: {error:#}")));
                }
                picture => picture?,
            };
            let (Shape { width, height, .. }, first) = (picture.shape, self.shape);
            let may_differ = matches!(
                self.job.sink,
                Sink::Numbered(_) | Sink::Series(images::Container::Other(image::ImageFormat::Tiff))
            );
            ensure!(
                may_differ || (width, height) == (first.width, first.height),
                "frame {number} is {width}x{height}, and the first is {}x{}",
                first.width,
                first.height
            );
            let step = picture.tags.timing.map_or(1e6 / self.frames_per_second, |timing| shown_for(timing) as f64);
            picture.tags.timing.get_or_insert(Timing { microseconds: step.round() as u64, plays: 0 });
            if !take((f64::round(time) as u64, picture)) {
                break;
            }
            time += step;
        }
        Ok(None)
    }
}

fn shown_for(Timing { microseconds, .. }: Timing) -> u64 {
    if microseconds <= USUAL_DELAY / 10 { USUAL_DELAY } else { microseconds }
}
