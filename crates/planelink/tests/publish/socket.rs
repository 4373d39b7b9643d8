//! Names, and peers that speak the protocol badly.

use std::{
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    time::Duration,
};

use planelink::{
    ErrorKind, Format, Options, PlaneDesc,
    publish::{Consumer, ConsumerOptions, Mode},
};
use rustix::{fs, net};

use crate::{
    peer::{self, HELLO, NEXT, Peer, frame, memory, new_socket, offer, path_of},
    rig::{PATIENCE, Rig, Way, assert_error, unique_name},
};

#[test]
fn a_name_is_private_and_has_one_owner() {
    Rig::run(Way::Cpu, |rig| {
        // What a renderer that died has left behind.
        let (stale, address) = new_socket(&rig.name);
        net::bind(stale, &address).unwrap();
        let renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        let path = path_of(&rig.name);
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));

        let mut link = rig.link(Options::new());
        assert_error(link.publish(&rig.name, &[], Mode::EveryFrame), ErrorKind::Unavailable, "already");
        for name in ["", "../up", ".hidden", "a b", &"n".repeat(49)] {
            assert_error(link.publish(name, &[], Mode::EveryFrame), ErrorKind::Invalid, "not a link's name");
            assert_error(
                planelink::publish::transport::Listener::bind(name).map(drop),
                ErrorKind::Invalid,
                "not a link's name",
            );
            assert_error(Consumer::connect(name, rig.options()), ErrorKind::Invalid, "not a link's name");
        }
        let alike = [(); 2].map(|()| link.plane(PlaneDesc::input("same", Format::R8Unorm, 1, 1)).unwrap());
        assert_error(link.publish(&unique_name(), &alike, Mode::EveryFrame), ErrorKind::Invalid, "a name of its own");
        assert_error(link.wait_for_consumer(&renderer.work, Duration::ZERO), ErrorKind::Invalid, "not published");

        drop(renderer.work);
        assert!(!path.exists() && !path.with_extension("lock").exists());
    });
}

#[test]
fn a_bad_or_silent_greeting_keeps_nobody_out() {
    Rig::run(Way::Cpu, |rig| {
        let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        let greetings: [(&[u8], _); 5] = [
            (b"GET / HTTP/1.1\r\n\r\n", "no known kind"),
            (b"\x01planelink\x02\0\x03\0", "a greeting with two versions"),
            (&HELLO[..11], "ends too soon"),
            (&[1; 20_000], "too long"),
            (NEXT, "Next out of turn"),
        ];
        for (greeting, words) in greetings {
            let peer = Peer::connect(&rig.name);
            peer.send(greeting, None);
            peer.assert_goodbye(words);
        }
        let silent: Vec<_> = (0..12).map(|_| Peer::connect(&rig.name)).collect();
        silent[0].assert_goodbye("too many others");
        rig.serve_one(&mut renderer);
    });
}

/// With no failure, and no buffer kept.
fn release(value: u64, planes: u8) -> Vec<u8> {
    [&[7][..], &value.to_le_bytes(), &[0, 0, 0, planes], &vec![0; 16 * usize::from(planes)]].concat()
}

#[test]
fn a_consumer_that_dies_or_talks_nonsense_is_replaced() {
    let cases: [(&[u8], _, _); 7] = [
        (&[], false, "probably died"),
        (&[99], false, "no known kind"),
        (&release(1, 1), false, "another number of planes"),
        (&release(9, 2), false, "Release out of turn"),
        (&release(1, 2), true, "Release with 1 handles"),
        (&[7, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0xff], false, "not UTF-8"),
        (HELLO, false, "Hello out of turn"),
    ];
    for way in [Way::Cpu, Way::CudaStandIn] {
        Rig::run(way, |rig| {
            let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
            for (message, with_file, words) in cases {
                let peer = Peer::seated(rig, &renderer);
                let drawn = renderer.draw(1).unwrap();
                assert_eq!(peer.receive()[0], 6);
                if !message.is_empty() {
                    peer.send(message, with_file.then(|| memory(1, fs::SealFlags::empty())).as_ref());
                    peer.assert_goodbye(words);
                }
                drop(peer);
                assert_error(renderer.result(drawn), ErrorKind::Disconnected, words);
            }
            rig.serve_one(&mut renderer);
        });
    }
}

#[test]
fn a_release_with_no_signal_is_not_a_good_frame() {
    Rig::run(Way::CudaStandIn, |rig| {
        let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        let peer = Peer::seated(rig, &renderer);
        let drawn = renderer.draw(1).unwrap();
        assert_eq!(peer.receive()[0], 6);
        peer.send(&release(1, 2), None);
        drop(peer);
        assert_error(renderer.result(drawn), ErrorKind::Disconnected, "probably died");
    });
}

fn against_renderer(then: impl FnOnce(Peer) + Send) -> planelink::Result<()> {
    peer::against_renderer(&offer(1, 4, &[3], 1), ConsumerOptions::new(), then)
}

#[test]
fn a_renderer_that_dies_or_talks_nonsense_is_reported() {
    let sealed = |bytes| Some(memory(bytes, fs::SealFlags::SHRINK));
    let exchange = |message: Vec<u8>, file: Option<OwnedFd>| {
        against_renderer(move |peer| {
            peer.send(&message, file.as_ref());
            peer.receive();
        })
    };
    exchange(frame(16, 4, 4), sealed(16)).unwrap();
    assert_error(against_renderer(drop), ErrorKind::Disconnected, "probably died");
    for (message, file, kind, words) in [
        (vec![0xee; 40], None, ErrorKind::Disconnected, "no known kind"),
        (
            [&frame(16, 4, 4)[..49], b"\x01\x01\0k\x07\0\0\0\0\0"].concat(),
            sealed(16),
            ErrorKind::Disconnected,
            "a value of an unknown type",
        ),
        (vec![4], None, ErrorKind::Disconnected, "Welcome out of turn"),
        (frame(16, 4, 4), None, ErrorKind::Disconnected, "Frame with 0 handles"),
        (frame(0, 4, 4), None, ErrorKind::Disconnected, "does not lie in its buffer"),
        (frame(16, 5, 4), sealed(16), ErrorKind::Disconnected, "does not lie in its buffer"),
        (frame(16, 4, 3), sealed(16), ErrorKind::Disconnected, "does not lie in its buffer"),
        (frame(16, u32::MAX, u32::MAX), sealed(16), ErrorKind::Disconnected, "does not lie in its buffer"),
        (frame(1 << 20, 4, 4), sealed(16), ErrorKind::Unavailable, "not sealed memory"),
        (frame(16, 4, 4), Some(memory(16, fs::SealFlags::empty())), ErrorKind::Unavailable, "not sealed memory"),
    ] {
        assert_error(exchange(message, file), kind, words);
    }
}

#[test]
fn an_offer_with_an_unknown_code_is_reported() {
    for (offer, words) in [
        (offer(200, 4, &[3], 1), "an unknown mode"),
        (offer(1, 200, &[3], 1), "an unknown back end"),
        (offer(1, 4, &[200, 3], 1), "an unknown route"),
        (offer(1, 4, &[3], 200), "an unknown format"),
    ] {
        assert_error(peer::against_renderer(&offer, ConsumerOptions::new(), drop), ErrorKind::Disconnected, words);
    }
}
