//! Turns a chain into work on a program's planes, and sends frames through it.
//!
//! Neighbours that run inline become one program, with temporary planes between them. Any other effect is a work of
//! its own, and a frame then goes through the works one after another, by textures that the link owns.

use std::time::Duration;

use planelink::{Binding, Choice, FrameId, Link, Plane, Report, Result, Route, Step, Work, publish::Mode};

use crate::{
    Chain, Effect, Input, Planes,
    between::{self, Between, Wanted},
    chain::Stage,
    invalid,
    loaded::Steps,
    shader,
};

/// A [`Chain`] as work on one link.
pub struct Runner {
    chain: Chain,
    planes: Planes,
    works: Vec<Work>,
    /// For each work, the mode of the other process that does it.
    modes: Vec<Option<Mode>>,
    /// For each work, the labels of its effects.
    labels: Vec<String>,
    keeps_apart: bool,
    between: Between,
    /// They last when the rest is made again, so that no consumer loses its connection.
    published: Vec<Published>,
    frames: u64,
    notes: Vec<String>,
}

struct Published {
    effect: Effect,
    work: Work,
    planes: Planes,
}

/// One picture on its way through a [`Runner`]: a frame of the link's for each work.
#[derive(Clone, Debug)]
pub struct Frame(Vec<FrameId>);

impl Runner {
    /// Makes the chain's work, for the sizes that the planes have now. It may submit to the queue.
    ///
    /// Each work takes one of the link's frames in flight, so give the link that many more.
    ///
    /// # Safety
    /// The chain's kernels and models are sound, as for [`Link::kernels`]. The built-in effects are.
    pub unsafe fn new(link: &mut Link, chain: &Chain, planes: Planes) -> Result<Self> {
        Self::make(link, chain, planes, false)
    }

    /// The same with a work for each effect, which is slower but lets a link [time](planelink::Options::timing) each.
    /// Neighbouring shader files still share one.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn apart(link: &mut Link, chain: &Chain, planes: Planes) -> Result<Self> {
        Self::make(link, chain, planes, true)
    }

    fn make(link: &mut Link, chain: &Chain, planes: Planes, keeps_apart: bool) -> Result<Self> {
        chain.compile(link)?;
        let (chain, (works, modes, labels, between, published, frames, notes)) = (chain.clone(), Default::default());
        let mut runner = Self { chain, planes, works, modes, labels, keeps_apart, between, published, frames, notes };
        match runner.build(link) {
            Ok(()) => Ok(runner),
            Err(error) => runner.remove(link).and(Err(error)),
        }
    }

    /// Takes its planes off the link. Dropping it leaves them, and their textures, until the link goes.
    pub fn remove(mut self, link: &mut Link) -> Result<()> {
        self.between.clear();
        self.between.remove_unused(link, &[])
    }

    /// Whether [`fit`](Self::fit) only makes textures. Otherwise it loads work again.
    pub fn fits_quickly(&self) -> bool {
        !self.chain.effects().iter().any(|effect| effect.has_sized_memory())
    }

    /// Follows the program's planes after they have been resized. After an error it has no work until this succeeds.
    pub fn fit(&mut self, link: &mut Link) -> Result<()> {
        if !self.fits_quickly() || self.works.is_empty() {
            return self.build(link).inspect_err(|_| self.works.clear());
        }
        self.stages(link).and_then(|_| self.between.resize(link)).inspect_err(|_| self.works.clear())
    }

    fn stages(&self, link: &Link) -> Result<Vec<Stage>> {
        self.chain.stages(link.plane_size(self.planes.colour)?, link.plane_size(self.planes.output)?)
    }

    fn build(&mut self, link: &mut Link) -> Result<()> {
        // The old work's memory is let go first.
        (self.works, self.modes, self.labels) = Default::default();
        self.between.clear();
        let known = Vec::from_iter(self.published.iter().flat_map(|known| [known.planes.colour, known.planes.output]));
        self.between.remove_unused(link, &known)?;

        let stages = self.stages(link)?;
        self.notes = stages.iter().filter_map(|stage| stage.effect.note(stage.input)).collect();
        // SAFETY: whoever made the runner vouched for the effects.
        let inline = Vec::from_iter(stages.iter().map(|stage| unsafe { stage.effect.runs_inline(link, stage.input) }));
        let (mut colour, mut first_colour, mut first, mut steps) =
            (self.planes.colour, self.planes.colour, 0, Steps::default());
        for (index, stage) in stages.iter().enumerate() {
            let goes_on = !self.keeps_apart && inline[index] && inline.get(index + 1) == Some(&true);
            let [output, next] = match stages.get(index + 1) {
                Some(_) => self.planes_after(link, &stages, index, goes_on, &[colour, first_colour])?,
                None => [self.planes.output; 2],
            };
            let planes = Planes { colour, output, ..self.planes };
            if let Effect::Publish { name, mode } = stage.effect.effect() {
                let work = self.publish(link, stage.effect.effect(), (name, *mode), planes)?;
                self.add(work, Some(*mode));
            } else {
                self.notes.extend(add_steps(link, stage, planes, &mut steps)?);
                if !goes_on {
                    // SAFETY: whoever made the runner vouched for the effects.
                    let work = unsafe { std::mem::take(&mut steps).work(link) };
                    self.add(work.map_err(|error| name_in(&stages[first..=index], &error))?, None);
                }
            }
            colour = next;
            if !goes_on {
                self.labels.push(label_of(&stages[first..=index]));
                (first, first_colour) = (index + 1, next);
            }
        }
        Ok(())
    }

    fn add(&mut self, work: Work, mode: Option<Mode>) {
        self.works.push(work);
        self.modes.push(mode);
    }

    /// The plane that the stage at `index` writes, and the one that the next reads.
    fn planes_after(
        &mut self,
        link: &mut Link,
        stages: &[Stage],
        index: usize,
        is_within_work: bool,
        busy: &[Plane],
    ) -> Result<[Plane; 2]> {
        let (before, after) = stages.split_at(index + 1);
        let (ends, Planes { colour, output, .. }) = ([&before[index], &after[0]], self.planes);
        let keep_size = |stages: &[Stage]| !stages.iter().any(|stage| stage.scales);
        let source = link.plane_format(colour)?;
        let is_published = ends.iter().any(|stage| matches!(stage.effect.effect(), Effect::Publish { .. }));
        let wanted = Wanted {
            // Another process gets the same format wherever it stands in a chain.
            format: if is_published { source } else { between::format_for(source, link.plane_format(output)?) },
            size: ends[0].output,
            sized_like: keep_size(before).then_some(colour).or(keep_size(after).then_some(output)),
            is_within_work,
        };
        let known = |stage: &Stage| self.published.iter().find(|known| known.effect == *stage.effect.effect());
        let known = [known(ends[0]).map(|known| known.planes.output), known(ends[1]).map(|known| known.planes.colour)];
        self.between.take(link, wanted, busy, known)
    }

    fn publish(
        &mut self,
        link: &mut Link,
        effect: &Effect,
        (name, mode): (&str, Mode),
        planes: Planes,
    ) -> Result<Work> {
        let is_same = |known: &&Published| known.effect == *effect && known.planes.colour == planes.colour;
        if let Some(known) = self.published.iter().find(is_same) {
            return Ok(known.work.clone());
        }
        let further = Input::ALL.into_iter().filter_map(|input| planes.get(input));
        let work =
            link.publish(name, &Vec::from_iter([planes.colour, planes.output].into_iter().chain(further)), mode)?;
        Ok(self.published.push_mut(Published { effect: effect.clone(), work, planes }).work.clone())
    }

    /// What it runs.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// What a user should know of how its effects treat frames of the planes' sizes, a line each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Its works, which a picture goes through in order. Each takes the bindings of the program's own planes.
    ///
    /// Effects that all run inline make one work, which can be given to any of the link's calls.
    pub fn works(&self) -> &[Work] {
        &self.works
    }

    /// For each of its works, the [labels](Effect::label) of the effects in it.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// Its one work, if all of it runs inline.
    pub fn inline_work(&self) -> Option<&Work> {
        if let [work] = &self.works[..] { work.is_inline().then_some(work) } else { None }
    }

    /// The choice of the work that takes the slowest route.
    pub fn explain(&self, link: &Link, bindings: &[Binding<'_>]) -> Result<Choice> {
        let choices = self.works.iter().map(|work| link.explain(work, bindings)).collect::<Result<Vec<_>>>()?;
        choices.into_iter().max_by_key(|choice| slowness(choice.route)).ok_or_else(no_work)
    }

    /// Waits until each other process of the chain takes frames, as [`Link::wait_for_consumer`] does.
    pub fn wait_for_consumers(&self, link: &Link, timeout: Duration) -> Result<()> {
        self.published.iter().try_for_each(|published| link.wait_for_consumer(&published.work, timeout))
    }

    /// Sends a picture through the works, each by [`Link::submit`].
    ///
    /// After an error the output is as it was, though the first works may have been submitted.
    pub fn submit(&mut self, link: &mut Link, bindings: &[Binding<'_>]) -> Result<Frame> {
        self.submit_by(link, |link, _, work| link.submit(work, bindings))
    }

    /// The same, where `hand_over` gives each work to the link in its own way. It is also told the work's place.
    pub fn submit_by(
        &mut self,
        link: &mut Link,
        mut hand_over: impl FnMut(&mut Link, usize, &Work) -> Result<FrameId>,
    ) -> Result<Frame> {
        match self.works.len() {
            0 => return Err(no_work()),
            1 => return Ok(Frame(vec![hand_over(link, 0, &self.works[0])?])),
            _ => self.wait_for_consumers(link, Duration::ZERO)?,
        }
        link.set_frame_number(self.frames);
        self.frames += 1;
        let frames =
            self.works.iter().enumerate().map(|(index, work)| hand_over(link, index, work)).collect::<Result<_>>();
        link.set_frame_number(None);
        frames.map(Frame)
    }

    /// Waits only until it is known that the picture's output will be good, and that a present may follow.
    ///
    /// That needs no wait for inline work, or for a consumer of the latest frame.
    pub fn wait_until_known(&self, link: &mut Link, frame: &Frame) -> Result<()> {
        frame.0.iter().zip(&self.works).zip(&self.modes).try_for_each(|((id, work), mode)| {
            if work.is_inline() || *mode == Some(Mode::LatestFrame) {
                link.wait_ready_to_present(*id)
            } else {
                link.wait(*id).map(drop)
            }
        })
    }
}

impl Frame {
    /// Waits until the picture has gone through. The report has the slowest route, and the time of all works together.
    pub fn wait(&self, link: &mut Link) -> Result<Report> {
        let reports = self.0.iter().map(|id| link.wait(*id)).collect::<Result<Vec<_>>>()?;
        let mut report = *reports.iter().max_by_key(|report| slowness(report.route)).ok_or_else(no_work)?;
        report.gpu_time = reports.iter().map(|report| report.gpu_time).sum();
        Ok(report)
    }

    /// The link's frames, in the order of the works.
    pub fn ids(&self) -> &[FrameId] {
        &self.0
    }
}

/// Gives what a user should know of them.
fn add_steps(link: &mut Link, stage: &Stage, planes: Planes, all: &mut Steps) -> Result<Vec<String>> {
    let Stage { effect, scopes, joined, .. } = stage;
    if let Some(first) = effect.shader() {
        let others = joined.iter().filter_map(|(effect, scopes)| Some((effect.shader()?, scopes)));
        let (steps, notes) = shader::steps(link, &Vec::from_iter([(first, scopes)].into_iter().chain(others)), planes)?;
        all.steps.extend(steps);
        return Ok(notes);
    }
    if let (Effect::Temporal, Some(depth)) = (effect.effect(), planes.get(Input::Depth))
        && link.plane_size(depth)? != stage.input
    {
        return Err(invalid("temporal needs the colour at the size of the depth, so nothing before it can scale"));
    }
    // What it leaves unwritten would show an earlier picture.
    if !effect.description().writes_all && planes.output != planes.colour {
        all.steps.push(Step::clear(planes.output, [0.0; 4]));
    }
    // SAFETY: whoever made the runner vouched for the effects.
    let Steps { steps, why_stream } = unsafe { effect.steps(link, planes, scopes) }?;
    all.steps.extend(steps);
    all.why_stream = why_stream;
    Ok(Vec::new())
}

fn label_of(stages: &[Stage]) -> String {
    let effects =
        stages.iter().flat_map(|stage| [&stage.effect].into_iter().chain(stage.joined.iter().map(|(next, _)| next)));
    Vec::from_iter(effects.map(|effect| effect.effect().label())).join(" + ")
}

fn name_in(stages: &[Stage], error: &planelink::Error) -> planelink::Error {
    // A shader's errors name its file.
    if stages.iter().any(|stage| stage.effect.shader().is_some()) && error.to_string().starts_with("shader \"") {
        return error.clone();
    }
    let names = Vec::from_iter(stages.iter().map(|stage| stage.effect.effect().to_string()));
    planelink::Error::new(error.kind(), format!("{}: {error}", names.join("; ")))
}

fn slowness(route: Route) -> Option<usize> {
    Route::ALL.iter().position(|known| *known == route)
}

fn no_work() -> planelink::Error {
    invalid("the chain has no work for planes of this size")
}

impl std::fmt::Debug for Runner {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Runner").field("chain", &self.chain).field("works", &self.works.len()).finish_non_exhaustive()
    }
}
