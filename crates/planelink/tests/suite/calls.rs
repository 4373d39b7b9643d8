//! The three ways to call, with frames in flight whose data differ by place and by frame.

use planelink::{
    Binding, Delivery, ErrorKind, Format, Link, Memory, Plane, PlaneDesc, Rect, Route, Status, Synchronization, Ticket,
    Work,
};

use crate::{
    app::{App, List, Texture},
    data::{any_texels, assert_same, cut, pasted, stirred},
    machine::{Job, Kind, Machine},
};

const WORDS: Format = Format::R32Uint;
const SIZE: [u32; 2] = [150, 67];
const FRAMES: usize = 8;

/// A renderer that draws each frame into one pair of textures, and keeps what it then finds in the output.
pub struct Scene<'a> {
    machine: &'a Machine,
    route: Route,
    pub planes: [Plane; 2],
    pub work: Work,
    ends: [Texture; 2],
    drawn: Vec<Texture>,
    pub kept: Vec<Texture>,
    pub app: App<'a>,
}

impl<'a> Scene<'a> {
    pub fn new(machine: &'a Machine, route: Route, link: &mut Link) -> Self {
        let input = link.plane(PlaneDesc::input("in", WORDS, SIZE[0], SIZE[1])).unwrap();
        let output = link.plane(PlaneDesc::output("out", WORDS, SIZE[0], SIZE[1])).unwrap();
        let texture = |route, seed: usize| machine.texture(route, WORDS, SIZE, &any_texels(WORDS, SIZE, seed as u32));
        Self {
            machine,
            route,
            planes: [input, output],
            work: machine.work(link, Job::Stir, input, output),
            ends: [texture(route, 100), texture(route, 101)],
            drawn: (0..FRAMES).map(|frame| texture(Route::HOST_WORKER, frame)).collect(),
            kept: (0..FRAMES).map(|_| texture(Route::HOST_WORKER, 102)).collect(),
            app: App::new(machine),
        }
    }

    pub fn bindings(&self) -> [Binding<'_>; 2] {
        [0, 1].map(|end| self.planes[end].bind(&self.ends[end]))
    }

    pub fn draw(&self, commands: List, frame: usize) {
        self.app.copy(commands, &self.drawn[frame], &self.ends[0]);
    }

    pub fn keep(&self, commands: List, frame: usize) {
        self.app.copy(commands, &self.ends[1], &self.kept[frame]);
    }

    fn inputs(&self, link: &mut Link, frame: usize, delivery: Delivery) -> (List, Ticket) {
        self.app.record(|commands| {
            self.app.barrier(commands, &[]);
            self.draw(commands, frame);
            // SAFETY: the commands are open, and the cases submit them at most once.
            unsafe { link.record_inputs(commands, &self.work, &self.bindings(), delivery) }.unwrap()
        })
    }

    pub fn split(&self, link: &mut Link, frame: usize) -> Ticket {
        let (first, ticket) = self.inputs(link, frame, Delivery::SameFrame);
        let (second, ()) = self.app.record(|commands| {
            // SAFETY: the commands are open, and are submitted after the work.
            unsafe { link.record_outputs(commands, &ticket, &[]) }.unwrap();
            self.keep(commands, frame);
        });
        self.app.submit(first);
        link.submit_work(&ticket).unwrap();
        self.app.submit(second);
        ticket
    }

    #[track_caller]
    pub fn assert_kept(&self, frames: impl IntoIterator<Item = usize>) {
        for frame in frames {
            let wanted = stirred(&any_texels(WORDS, SIZE, frame as u32), SIZE[0]);
            assert_same(WORDS, &self.machine.read(&self.kept[frame]), &wanted, (self.route, frame));
        }
    }
}

pub fn frames_in_flight_keep_their_own_data(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let scene = Scene::new(machine, route, &mut link);
        for frame in 0..FRAMES {
            scene.app.submit(scene.app.record(|commands| scene.draw(commands, frame)).0);
            assert_eq!(link.submit(&scene.work, &scene.bindings()).unwrap().number(), frame as u64);
            scene.app.submit(scene.app.record(|commands| scene.keep(commands, frame)).0);
        }
        scene.assert_kept(0..FRAMES);
        link.drain().unwrap();
        assert_eq!(link.failed_frames(), 0);
    }
}

pub fn recorded_frames_run_in_place(machine: &Machine) {
    let own_barriers = [Route::IMAGE_INLINE, Route::BUFFER_INLINE].into_iter().map(|route| {
        (route, machine.gpu.device().link(machine.options.clone().route(route).leading_barrier(false)).unwrap(), true)
    });
    for (route, mut link, own_barrier) in machine.links().map(|(route, link)| (route, link, false)).chain(own_barriers)
    {
        let scene = Scene::new(machine, route, &mut link);
        if route.sync() != Synchronization::Inline {
            // SAFETY: the commands are open.
            let error = scene
                .app
                .record(|commands| unsafe { link.record(commands, &scene.work, &scene.bindings()) })
                .1
                .unwrap_err();
            assert!(error.to_string().contains("only inline work can be recorded"), "{error}");
            continue;
        }
        // Two frames to a command buffer, each between two passes of the application's.
        for pair in 0..FRAMES / 2 {
            let (commands, tickets) = scene.app.record(|commands| {
                [2 * pair, 2 * pair + 1].map(|frame| {
                    scene.draw(commands, frame);
                    if own_barrier {
                        scene.app.barrier(commands, &[]);
                    }
                    // SAFETY: the commands are open, and are submitted once.
                    let ticket = unsafe { link.record(commands, &scene.work, &scene.bindings()) }.unwrap();
                    scene.keep(commands, frame);
                    ticket
                })
            });
            assert!(matches!(link.status(tickets[0].frame()).unwrap(), Status::Pending));
            scene.app.submit(commands);
            assert_eq!(link.wait(tickets[0].frame()).unwrap().route, route);
        }
        scene.assert_kept(0..FRAMES);
    }
}

pub fn split_frames_run_between_command_buffers(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let scene = Scene::new(machine, route, &mut link);
        let tickets: Vec<Ticket> = (0..FRAMES).map(|frame| scene.split(&mut link, frame)).collect();
        scene.assert_kept(0..FRAMES);
        tickets.iter().for_each(|ticket| assert_eq!(link.wait(ticket.frame()).unwrap().route, route));
        assert_eq!(link.submit_work(&tickets[0]).unwrap_err().kind(), ErrorKind::Invalid);
    }
}

pub fn late_outputs_go_to_the_next_texture(machine: &Machine) {
    for (route, mut link) in machine.links().filter(|(route, _)| route.memory() != Memory::Image) {
        let scene = Scene::new(machine, route, &mut link);
        let mut previous: Option<Ticket> = None;
        for frame in 0..=FRAMES {
            let current = (frame < FRAMES).then(|| {
                let (commands, ticket) = scene.inputs(&mut link, frame, Delivery::Late);
                scene.app.submit(commands);
                link.start_work(&ticket).unwrap();
                ticket
            });
            if let Some(ticket) = std::mem::replace(&mut previous, current) {
                let rebind = [scene.planes[1].bind(&scene.kept[frame - 1])];
                // SAFETY: the commands are open, and are submitted after the work is joined.
                let (commands, ()) =
                    scene.app.record(|commands| unsafe { link.record_outputs(commands, &ticket, &rebind) }.unwrap());
                link.join_work(&ticket).unwrap();
                scene.app.submit(commands);
            }
        }
        scene.assert_kept(0..FRAMES);
        assert_same(WORDS, &machine.read(&scene.ends[1]), &any_texels(WORDS, SIZE, 101), "the first binding");
    }
}

pub fn a_cancelled_frame_frees_its_slot(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let scene = Scene::new(machine, route, &mut link);
        // More cancelled frames than slots: never submitted, submitted, and with their work started.
        for frame in 0..6 {
            scene.split(&mut link, frame);
            let (commands, ticket) = scene.inputs(&mut link, 7, Delivery::SameFrame);
            if frame % 3 > 0 {
                scene.app.submit(commands);
            }
            if frame % 3 > 1 {
                link.start_work(&ticket).unwrap();
            }
            let cancelled = ticket.frame();
            link.cancel(ticket).unwrap();
            assert_eq!(link.wait(cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
        }
        scene.assert_kept(0..6);
        link.drain().unwrap();
        assert_eq!(link.failed_frames(), 6);
    }
}

pub fn a_frame_reports_its_route_and_time(machine: &Machine) {
    for route in machine.routes {
        for timing in [false, true] {
            let mut link = machine.gpu.device().link(machine.options.clone().route(*route).timing(timing)).unwrap();
            let scene = Scene::new(machine, *route, &mut link);
            let frames = [link.submit(&scene.work, &scene.bindings()).unwrap(), scene.split(&mut link, 0).frame()];
            scene.assert_kept([0]);
            for report in frames.map(|frame| link.wait(frame).unwrap()) {
                assert_eq!(report.route, *route);
                assert_eq!(report.gpu_time.is_some_and(|time| !time.is_zero()), timing, "{report:?}");
            }
        }
    }
}

/// A plane this small stays whole in the GPU's cache between the copy in and the copy out.
pub fn in_place_frames_never_see_their_old_texels(machine: &Machine) {
    let size = [44, 20];
    for (route, mut link) in machine.links_by_memory() {
        let plane = link.plane(PlaneDesc::in_out("both", WORDS, size[0], size[1])).unwrap();
        let work = machine.work(&mut link, Job::Stir, plane, plane);
        let mut wanted = any_texels(WORDS, size, 1);
        let texture = machine.texture(route, WORDS, size, &wanted);
        let racy = machine.kind == Kind::Nvidia && route == Route::HOST_WORKER;
        for _ in 0..if racy { 400 } else { FRAMES } {
            link.submit(&work, &[plane.bind(&texture)]).unwrap();
            wanted = stirred(&wanted, size[0]);
        }
        assert_same(WORDS, &machine.read(&texture), &wanted, route);
    }
}

/// With one slot, each frame finds the commands of the one before, and may reuse them only if nothing has changed.
pub fn one_slot_follows_every_change_of_binding(machine: &Machine) {
    let size = [9, 6];
    for route in machine.routes.iter().copied() {
        let mut link = machine.gpu.device().link(machine.options.clone().route(route).frames_in_flight(1)).unwrap();
        let plane = link.plane(PlaneDesc::in_out("both", WORDS, size[0], size[1])).unwrap();
        let work = machine.work(&mut link, Job::Stir, plane, plane);
        for seed in 0..3 {
            let mut wanted = any_texels(WORDS, size, seed);
            let texture = machine.texture(route, WORDS, size, &wanted);
            let (whole, part) = (Rect::new(0, 0, 9, 6), Rect::new(2, 1, 4, 3));
            for (step, rect) in [whole, whole, part, Rect { x: 5, ..part }, whole, whole].into_iter().enumerate() {
                if step == 5 {
                    link.resize(plane, 20 + seed, 6).unwrap();
                }
                link.submit(&work, &[plane.bind(&texture).rect(rect)]).unwrap();
                wanted = pasted(&wanted, 36, 4, rect, &stirred(&cut(&wanted, 36, 4, rect), rect.width));
            }
            assert_same(WORDS, &machine.read(&texture), &wanted, (route, seed));
            link.drain().unwrap();
        }
    }
}
