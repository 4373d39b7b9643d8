//! One of a game's upscalers: finds its work, and records each evaluation on the best schedule that is open.
//!
//! Inline work goes into the list. Other work runs where the list is cut in two, or else a frame late. Until there is
//! work, and wherever it fails, the evaluation is a plain picture.

use std::sync::{Arc, Mutex, atomic::Ordering};

use super::{
    Fault,
    device::{Cut, Device, Piece, open_piece},
    evaluation::{Evaluation, History, Schedule},
    gpu::Commands,
    note_plain,
    passes::{self, Previous, Textures},
    request::{Creation, Request},
    upscaler::{Frame, Upscaler},
};
use crate::{
    controls,
    log::{guarded, log_once},
    report::Event,
    settings::{self, Settings},
    sync::lock,
    work::{Engine, FrameDesc, INPUT_FORMATS},
};

pub struct Feature {
    pub device: Arc<Device>,
    pub creation: Creation,
    /// The largest render size that the work is made for.
    room: [u32; 2],
    history: Arc<Mutex<History>>,
    upscaler: Option<Arc<Upscaler>>,
    engine: Option<Engine>,
}

impl Feature {
    pub fn new(device: Arc<Device>, creation: Creation, engine: Option<Engine>) -> Self {
        Self { device, creation, room: creation.render, history: Arc::default(), upscaler: None, engine }
    }

    /// Ends the feature, and gives its engine.
    pub fn release(&mut self) -> Option<Engine> {
        self.upscaler = None;
        self.engine.take()
    }

    /// An error means that not even a plain picture could be recorded.
    ///
    /// # Safety
    /// The list is open, and the request's textures are as NGX wants them. It is not submitted once the device has
    /// been closed.
    pub unsafe fn evaluate(&mut self, list: Commands, request: Request) -> Result<(), Fault> {
        Event::NgxEvaluated.tell();
        // SAFETY: the caller's promise.
        unsafe {
            let (mut evaluation, commands) = (Evaluation::new(&self.history), open_piece(list));
            let with_work = || self.with_work((list, commands), &request, &mut evaluation).map_err(note_plain).ok();
            let next = guarded(with_work).flatten().flatten();
            let mut outcome = Ok(());
            if let Schedule::Plain = evaluation.schedule {
                let plain = self.device.passes.record(commands, &passes::plain(&request));
                outcome = plain.map(|descriptors| evaluation.used.descriptors.push(descriptors));
            } else {
                lock(&self.history).previous =
                    Some(Previous { jitter: request.jitter, pre_exposure: request.pre_exposure });
            }
            self.device.attach(list, evaluation, next).and(outcome)
        }
    }

    /// Leaves the evaluation's schedule plain if the work cannot have it. Returns the list's next piece, if it is to be cut.
    unsafe fn with_work(
        &mut self,
        (list, commands): (Commands, Commands),
        request: &Request,
        evaluation: &mut Evaluation,
    ) -> Result<Option<Piece>, Fault> {
        let Some(settings) = settings::current().filter(|_| controls::is_on()) else { return Ok(None) };
        let last = self.upscaler.clone();
        // SAFETY: the caller's promise.
        let Some(upscaler) = unsafe { self.find_upscaler(settings, request) }? else { return Ok(None) };
        let goes_on = !request.reset && last.is_some_and(|last| Arc::ptr_eq(&last, &upscaler));
        let previous = evaluation.previous().filter(|_| goes_on);
        let frame = Frame {
            render: request.render(),
            jitter: request.jitter,
            history_gain: previous.map_or(1.0, |last| request.pre_exposure / last.pre_exposure),
            sharpness: request.sharpness,
            is_hdr: self.creation.is_hdr,
            has_alpha: self.creation.has_alpha,
            reset: previous.is_none(),
        };
        let (textures, used) = (&upscaler.textures, &mut evaluation.used);
        used.textures = Some(textures.clone());
        // SAFETY: the caller's promise. The evaluation keeps what the commands name, and discards an unused ticket.
        unsafe {
            let mut record = |pass: &_| self.device.passes.record(commands, pass).map(|set| used.descriptors.push(set));
            let prepare = passes::prepare(&self.creation, request, previous, textures, !upscaler.wants_jitter);
            if upscaler.is_inline {
                let output = upscaler.queue.wrap_output(&request.output.image)?;
                record(&prepare)?;
                if let ticket @ Some(_) = upscaler.record(commands, &frame, (&output, request.output.rect)) {
                    evaluation.schedule = Schedule::Inline { upscaler: upscaler.clone(), frame, ticket };
                }
                self.device.passes.follow_work(commands)?;
                return Ok(None);
            }
            match self.device.next_piece(list)? {
                Cut::Yes(next) => {
                    record(&prepare)?;
                    evaluation.schedule = Schedule::Split {
                        upscaler: Arc::downgrade(&upscaler),
                        frame,
                        request: Box::new(request.clone()),
                    };
                    return Ok(Some(next));
                }
                Cut::NotYet => {}
                Cut::No(why) => {
                    log_once(format_args!("the output is one frame late, because {why}"));
                    let result = upscaler.result()?;
                    record(&prepare)?;
                    record(&if frame.reset {
                        passes::plain(request)
                    } else {
                        passes::show(request, textures, result)
                    })?;
                    used.result = Some(result.clone());
                    evaluation.schedule = Schedule::Late { upscaler: Arc::downgrade(&upscaler), frame };
                }
            }
        }
        Ok(None)
    }

    /// There is none until the game has shown its queue, and the work has been made for that.
    unsafe fn find_upscaler(
        &mut self,
        settings: &'static Settings,
        request: &Request,
    ) -> Result<Option<Arc<Upscaler>>, Fault> {
        let (Some(mut queue), Some(engine)) = (lock(&self.history).queue.upgrade(), &mut self.engine) else {
            return Ok(None);
        };
        if let Some(old) = self.upscaler.take_if(|old| old.has_failed.load(Ordering::Relaxed)) {
            engine.abandon(old.desc);
        }
        if let Some(old) = self.upscaler.as_ref().filter(|old| old.is_inline && old.queue.is_like(&queue)) {
            queue = old.queue.clone();
        }
        let render = request.render();
        if settings.has_one_size {
            self.room = render;
        } else if render[0] > self.room[0] || render[1] > self.room[1] {
            self.room = [0, 1].map(|axis| render[axis].max(self.room[axis]).max(self.creation.output[axis]));
        }
        // SAFETY: the caller of `evaluate` vouches for the request.
        let output = unsafe { queue.wrap_output(&request.output.image) }?;
        let desc = FrameDesc {
            queue: queue.number(),
            formats: [INPUT_FORMATS[0], output.format()],
            is_timed: false,
            input: self.room,
            output: self.creation.output,
        };
        let old = self.upscaler.take().filter(|old| old.desc == desc);
        let Some((lease, _)) = engine.ready(desc, || queue.opener()) else { return Ok(None) };
        let make = |old: Option<Arc<Upscaler>>| {
            let textures = old.map_or_else(|| Textures::new(&queue, &desc), |old| Ok(old.textures.clone()))?;
            Upscaler::new(lease.clone(), (queue.clone(), desc), textures, (&output, request.output.rect))
        };
        self.upscaler = Some(match old {
            Some(old) if Arc::ptr_eq(&old.lease, &lease) => old,
            old => Arc::new(make(old).inspect_err(|_| engine.abandon(desc))?),
        });
        Ok(self.upscaler.clone())
    }
}
