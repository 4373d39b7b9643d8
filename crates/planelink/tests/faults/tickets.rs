//! Recorded frames that are cancelled or never submitted, among others that are.

use std::time::Duration;

use ash::vk;
use planelink::{Delivery, ErrorKind, Result, Status, Ticket};

use crate::rig::{Left, Recorder, Rig, Setup, any};
use crate::scene::{SIZE, Scene, Sent, Textures, picture};

on_every_machine! {
    a_split_frame_can_be_cancelled_at_any_stage: any,
    a_discarded_recording_harms_no_other_frame: Setup::is_inline,
    work_without_its_inputs_is_not_a_good_frame: any,
    running_out_of_slots_is_an_error: any,
}

/// A frame with textures of its own, whose inputs have been recorded.
struct Split {
    ticket: Ticket,
    inputs: vk::CommandBuffer,
    textures: Textures,
    step: u32,
}

impl Split {
    fn begin(rig: &Rig, scene: &mut Scene, recorder: &Recorder) -> Result<Self> {
        let (textures, inputs) = (Textures::new(rig, SIZE)?, recorder.begin());
        let (step, bindings) = (scene.draw(&textures)?, textures.bind(scene.planes));
        // SAFETY: the commands are open, and nothing else uses these textures.
        let ticket = unsafe { scene.link.record_inputs(inputs, &scene.work, &bindings, Delivery::SameFrame) }?;
        Ok(Self { ticket, inputs, textures, step })
    }

    fn end(&self, scene: &mut Scene, recorder: &Recorder) -> Sent {
        let outputs = recorder.begin();
        // SAFETY: the commands are open, and the work has been joined.
        unsafe { scene.link.record_outputs(outputs, &self.ticket, &[]) }.unwrap();
        recorder.submit(outputs);
        scene.sent(self.ticket.frame(), &self.textures, self.step).unwrap()
    }
}

fn a_split_frame_can_be_cancelled_at_any_stage(rig: &Rig) -> Left {
    let (recorder, mut scene) = (Recorder::new(&rig.gpu), Scene::new(rig, rig.options()).unwrap());
    for stage in 0..5 {
        let [earlier, doomed, later] = [(); 3].map(|()| Split::begin(rig, &mut scene, &recorder).unwrap());
        recorder.submit(earlier.inputs);
        scene.link.start_work(&earlier.ticket).unwrap();
        if stage >= 1 {
            recorder.submit(doomed.inputs);
        }
        if stage >= 2 {
            scene.link.start_work(&doomed.ticket).unwrap();
        }
        recorder.submit(later.inputs);
        scene.link.start_work(&later.ticket).unwrap();
        if stage >= 3 {
            scene.link.join_work(&doomed.ticket).unwrap();
        }
        if stage >= 4 {
            // SAFETY: the commands are open, and are never submitted.
            unsafe { scene.link.record_outputs(recorder.begin(), &doomed.ticket, &[]) }.unwrap();
        }
        let cancelled = doomed.ticket.frame();
        scene.link.cancel(doomed.ticket).unwrap();

        // This one takes the cancelled frame's slot, and its copies, while the other two are still in flight.
        let successor = scene.send().unwrap();
        let others = [earlier, later].map(|split| {
            scene.link.join_work(&split.ticket).unwrap();
            split.end(&mut scene, &recorder)
        });
        assert_eq!(scene.link.wait(cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
        others.into_iter().chain([successor]).for_each(|sent| _ = scene.check(sent).unwrap());
    }
    Left::Nothing
}

fn a_discarded_recording_harms_no_other_frame(rig: &Rig) -> Left {
    let (recorder, mut scene) = (Recorder::new(&rig.gpu), Scene::new(rig, rig.options()).unwrap());
    let [earlier, discarded, later] = [(); 3].map(|()| {
        let (textures, commands) = (Textures::new(rig, SIZE).unwrap(), recorder.begin());
        rig.gpu.write(&textures.output, &picture(SIZE, 0)).unwrap();
        let step = scene.draw(&textures).unwrap();
        // SAFETY: the commands are open, and are submitted at most once.
        let ticket = unsafe { scene.link.record(commands, &scene.work, &textures.bind(scene.planes)) }.unwrap();
        Split { ticket, inputs: commands, textures, step }
    });
    for kept in [earlier, later] {
        recorder.submit(kept.inputs);
        let sent = scene.sent(kept.ticket.frame(), &kept.textures, kept.step).unwrap();
        scene.check(sent).unwrap();
    }
    (0..6).for_each(|_| _ = scene.frame().unwrap());
    let frame = discarded.ticket.frame();
    assert!(matches!(scene.link.status(frame).unwrap(), Status::Pending));
    scene.link.cancel(discarded.ticket).unwrap();
    assert_eq!(scene.link.wait(frame).unwrap_err().kind(), ErrorKind::Cancelled);
    scene.sent(frame, &discarded.textures, 0).unwrap().check_output().unwrap();
    Left::Nothing
}

fn work_without_its_inputs_is_not_a_good_frame(rig: &Rig) -> Left {
    let (recorder, mut scene) = (Recorder::new(&rig.gpu), Scene::new(rig, rig.options()).unwrap());
    scene.frame().unwrap();
    let split = Split::begin(rig, &mut scene, &recorder).unwrap();
    scene.link.submit_work(&split.ticket).unwrap();
    let sent = split.end(&mut scene, &recorder);
    assert_eq!(scene.check(sent).unwrap_err().kind(), ErrorKind::Cancelled);
    scene.frame().unwrap();
    Left::Nothing
}

fn running_out_of_slots_is_an_error(rig: &Rig) -> Left {
    let options = rig.options().frames_in_flight(2).timeout(Duration::from_millis(100));
    let (recorder, mut scene) = (Recorder::new(&rig.gpu), Scene::new(rig, options).unwrap());
    let [first, second] = [(); 2].map(|()| Split::begin(rig, &mut scene, &recorder).unwrap());
    // A slot is never taken back on a timeout, however often one passes.
    for error in [scene.send().err(), Split::begin(rig, &mut scene, &recorder).err()].map(Option::unwrap) {
        assert!(error.kind() == ErrorKind::Busy && error.to_string().contains("cancel"), "{error}");
    }
    scene.link.cancel(second.ticket).unwrap();
    scene.recover();
    scene.link.cancel(first.ticket).unwrap();
    crate::work::settle(&mut scene)
}
