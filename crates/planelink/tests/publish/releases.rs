//! Peers of a later release, with what docs/protocol.md lets it add.

use planelink::{
    ErrorKind,
    publish::{ConsumerOptions, Mode},
};
use rustix::fs::SealFlags;

use crate::{
    peer::{Peer, against_renderer, frame, memory, offer},
    rig::{PATIENCE, Rig, Way, assert_error},
};

const UNKNOWN: u8 = 200;
const HELLO_IN_1_TO_9: &[u8] = b"\x01planelink\x01\0\x09\0";

fn extended(message: &[u8]) -> Vec<u8> {
    [message, b"a later field"].concat()
}

#[test]
fn a_newer_consumer_is_served_in_version_1() {
    Rig::run(Way::Cpu, |rig| {
        let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        let peer = Peer::connect(&rig.name);
        peer.send(&extended(HELLO_IN_1_TO_9), None);
        assert_eq!(peer.receive()[..3], [2, 1, 0]);
        peer.send(&extended(&[3, 3, 2, 5, 0, 0, 5, 0, 0]), None);
        assert_eq!(peer.receive(), [4]);
        peer.send(&extended(&[5]), None);
        renderer.await_consumer();
        let drawn = renderer.draw(1).unwrap();
        assert_eq!(peer.receive()[0], 6);
        peer.send(&extended(&[7, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]), None);
        renderer.result(drawn).unwrap();
    });
}

#[test]
fn a_newer_consumers_format_is_refused_and_is_no_fault() {
    Rig::run(Way::Cpu, |rig| {
        let _renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        let peer = Peer::connect(&rig.name);
        peer.send(HELLO_IN_1_TO_9, None);
        peer.receive();
        peer.send(&[3, 3, 2, UNKNOWN, 0, 0, 5, 0, 0], None);
        let goodbye = peer.receive();
        assert_eq!(goodbye[..2], [8, 3]);
        assert!(String::from_utf8_lossy(&goodbye).contains("named a format that planelink"));
    });
}

fn serve(offer: &[u8], host: bool) -> planelink::Result<()> {
    against_renderer(&extended(offer), ConsumerOptions::new().host(host), |peer| {
        peer.send(&extended(&frame(16, 4, 4)), Some(&memory(16, SealFlags::SHRINK)));
        assert_eq!(peer.receive(), [7, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    })
}

#[test]
fn a_newer_renderer_is_served_by_a_route_that_both_know() {
    serve(&offer(1, 4, &[UNKNOWN, 3], 1), false).unwrap();
    serve(&offer(1, UNKNOWN, &[UNKNOWN, 3], 1), false).unwrap();
    serve(&offer(1, UNKNOWN, &[1, 3], 1), true).unwrap();
}

#[test]
fn a_consumer_that_is_too_old_says_so() {
    for (offer, words) in [
        (offer(1, UNKNOWN, &[1, 3], 1), "back end is newer than this consumer"),
        (offer(1, 1, &[UNKNOWN], 1), "routes are all newer than this consumer"),
        (offer(UNKNOWN, 4, &[3], 1), "named a mode that planelink"),
        (offer(1, 4, &[3], UNKNOWN), "named a format that planelink"),
    ] {
        assert_error(serve(&offer, false), ErrorKind::Unavailable, words);
    }
}
