//! Another process does the work.

use std::{sync::mpsc::channel, time::Duration};

use planelink::publish::{Consumer, ConsumerOptions, Frame};

use crate::rig::{Desk, Game, INVERTED, PATIENCE, UNCHANGED, send};

fn connect(name: &str) -> Consumer {
    Consumer::connect(name, ConsumerOptions::new().timeout(PATIENCE)).unwrap()
}

fn name(test: &str) -> String {
    format!("attach-{test}-{}", std::process::id())
}

fn invert(mut frame: Frame) {
    let [colour, output] = ["colour", "output"].map(|name| frame.plane(name).unwrap());
    for (y, x) in (0..colour.height()).flat_map(|y| (0..colour.width()).map(move |x| (y, 4 * x))) {
        // SAFETY: on the CPU back end the planes are host memory, which is ours until the frame is released.
        unsafe {
            let [red, green, blue, alpha] = *((colour.address() + u64::from(y * colour.pitch() + x)) as *const [u8; 4]);
            *((output.address() + u64::from(y * output.pitch() + x)) as *mut [u8; 4]) = [!red, !green, blue, alpha];
        }
    }
    let _ = frame.release();
}

fn is_either(game: &Game, frame: &planelink_test_display::Shown) -> bool {
    game.has(frame, INVERTED) || game.is_plain(frame)
}

#[test]
fn a_consumer_in_steams_container_lasts_through_a_resize_and_its_stall_leaves_frames_unchanged() {
    let (desk, name) = (Desk::new(), name("stall"));
    let mut command = desk.attach(&format!("--publish {name} --compute cpu"), "--no-old");
    let mut game = desk.start(command.env("container", "pressure-vessel").env("XDG_RUNTIME_DIR", desk.path("")));
    let (stall, stalled) = channel();
    let consumer = std::thread::spawn(move || {
        let mut consumer = connect(&name);
        while stalled.try_recv().is_err() {
            invert(consumer.next_frame().unwrap().unwrap());
        }
        let _held = consumer.next_frame().unwrap();
        stalled.recv().unwrap();
    });
    game.comes_to(INVERTED, 5);
    desk.write("size", "64 20");
    game.until(|_, frame| frame.size[0] == 64, |game, frame| game.has(frame, INVERTED));
    game.stays(INVERTED, 5);
    stall.send(()).unwrap();
    game.until(Game::is_plain, is_either);
    game.stays(UNCHANGED, 50);
    stall.send(()).unwrap();
    consumer.join().unwrap();
    assert_eq!(game.ends().matches("left unchanged").count(), 1);
}

#[test]
fn a_consumer_that_leaves_gives_way_to_another() {
    let (desk, name) = (Desk::new(), name("leave"));
    let mut game = desk.play(&format!("--publish {name} --compute cpu"), "");
    for _ in 0..2 {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut consumer = connect(&name);
                (0..5).for_each(|_| invert(consumer.next_frame().unwrap().unwrap()));
            });
            game.comes_to(INVERTED, 4);
            game.stays(UNCHANGED, 20);
        });
    }
    game.ends();
}

#[test]
fn a_reader_of_the_latest_frame_writes_nothing_and_holds_nothing_up() {
    let (desk, name) = (Desk::new(), name("read"));
    let mut game = desk.play(&format!("--publish {name} --latest --compute cpu"), "");
    let ((tell, told), (go, went)) = (channel(), channel());
    let reader = std::thread::spawn(move || {
        let mut consumer = connect(&name);
        for _ in 0..3 {
            let mut frame = consumer.next_frame().unwrap().unwrap();
            // SAFETY: on the CPU back end the plane is host memory, which is ours until the frame is released.
            tell.send(unsafe { *(frame.plane("colour").unwrap().address() as *const [u8; 4]) }).unwrap();
            went.recv_timeout(Duration::from_secs(60)).unwrap();
            frame.release().unwrap();
        }
    });
    for _ in 0..3 {
        game.until(|_, _| told.try_recv().is_ok_and(|texel| texel[3] == 255), Game::is_plain);
        game.stays(UNCHANGED, 30);
        go.send(()).unwrap();
    }
    game.until(|_, _| reader.is_finished(), Game::is_plain);
    reader.join().unwrap();
    let log = game.ends();
    assert!(!log.contains("left unchanged"), "{log}");
}

#[test]
fn a_consumer_outlasts_a_game_that_is_stopped_in_the_middle_of_a_frame() {
    let (desk, name) = (Desk::new(), name("stop"));
    let mut game = desk.play(&format!("--publish {name} --compute cpu"), "");
    let id = game.child.id();
    let consumer = std::thread::spawn(move || {
        let mut consumer = connect(&name);
        let held = consumer.next_frame().unwrap().unwrap();
        send("STOP", id);
        std::thread::sleep(Duration::from_secs(5));
        send("CONT", id);
        std::thread::sleep(Duration::from_millis(100));
        invert(held);
        (0..5).for_each(|_| invert(consumer.next_frame().unwrap().unwrap()));
    });
    game.until(|_, _| consumer.is_finished(), is_either);
    consumer.join().unwrap();
    game.ends();
}
