//! Ends of different versions refuse each other. Version 1 is that of planelink 0.1.

use planelink::{
    ErrorKind,
    publish::{ConsumerOptions, Mode},
};

use crate::{
    peer::{HELLO, Peer, against_renderer},
    rig::{PATIENCE, Rig, Way, assert_error},
};

/// A `Goodbye` whose reason is "refused". A consumer of any version gives its text as the error.
fn refusal(text: &str) -> Vec<u8> {
    [&[8, 3], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}

#[test]
fn a_renderer_refuses_a_consumer_of_another_version_and_names_the_older_end() {
    Rig::run(Way::Cpu, |rig| {
        let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        for (hello, end) in [
            (b"\x01planelink\x01\0\x01\0", "version 1; upgrade planelink in the consumer"),
            (b"\x01planelink\x03\0\x03\0", "version 3; upgrade planelink in the renderer"),
        ] {
            let peer = Peer::connect(&rig.name);
            peer.send(hello, None);
            let text = format!("the renderer speaks version 2 of the protocol and the consumer {end}");
            assert_eq!(peer.receive(), refusal(&text));
        }
        rig.serve_one(&mut renderer);
    });
}

#[test]
fn a_consumer_reports_the_refusal_of_a_renderer_of_version_1() {
    // That renderer reads the two numbers of a greeting as a range of versions, and answers with these words.
    let [lowest, highest] = [10, 12].map(|at| u16::from_le_bytes([HELLO[at], HELLO[at + 1]]));
    assert!(HELLO.starts_with(b"\x01planelink") && lowest > 1);
    let text = format!(
        "the renderer speaks version 1 of the protocol and the consumer {lowest} to {highest}; update the older one"
    );
    assert_error(against_renderer(&refusal(&text), ConsumerOptions::new(), drop), ErrorKind::Unavailable, &text);
}
