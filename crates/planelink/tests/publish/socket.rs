//! Names, and peers that speak the protocol by hand, and badly.

use std::{
    io::IoSlice,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::PermissionsExt,
    },
    path::PathBuf,
    thread,
    time::Duration,
};

use planelink::{
    ErrorKind, Format, Options, PlaneDesc,
    publish::{Consumer, ConsumerOptions, Mode},
};
use rustix::{fs, net};

use crate::rig::{PATIENCE, Renderer, Rig, Way, assert_error, unique_name};

const HELLO: &[u8] = b"\x01planelink\x01\0\x01\0";
const NEXT: &[u8] = &[5];

/// The library says where it looks for a name.
fn path_of(name: &str) -> PathBuf {
    let elsewhere = Consumer::connect(&unique_name(), ConsumerOptions::new().timeout(Duration::ZERO)).unwrap_err();
    assert_eq!(elsewhere.kind(), ErrorKind::Timeout);
    let text = elsewhere.to_string();
    PathBuf::from(&text[text.find('(').unwrap() + 1..text.rfind(')').unwrap()]).with_file_name(format!("{name}.sock"))
}

fn new_socket(name: &str) -> (OwnedFd, net::SocketAddrUnix) {
    let socket = net::socket(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, None).unwrap();
    (socket, net::SocketAddrUnix::new(path_of(name)).unwrap())
}

struct Peer(OwnedFd);

impl Peer {
    fn connect(name: &str) -> Self {
        let (socket, address) = new_socket(name);
        rustix::io::retry_on_intr(|| net::connect(&socket, &address)).unwrap();
        Self(socket)
    }

    /// A consumer on the rig's route that has asked for frames.
    fn seated(rig: &Rig, renderer: &Renderer<'_>) -> Self {
        let peer = Self::connect(&rig.name);
        let route = if rig.stand_in.is_some() { 1 } else { 3 };
        for (message, answer) in [(HELLO, 2), (&[3, route, 2, 5, 0, 0, 5, 0, 0], 4)] {
            peer.send(message, None);
            assert_eq!(peer.receive()[0], answer);
        }
        peer.send(NEXT, None);
        renderer.await_consumer();
        peer
    }

    fn send(&self, bytes: &[u8], file: Option<&OwnedFd>) {
        let files: Vec<_> = file.map(AsFd::as_fd).into_iter().collect();
        let mut space = [MaybeUninit::uninit(); 64];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        assert!(files.is_empty() || control.push(net::SendAncillaryMessage::ScmRights(&files)));
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, net::SendFlags::NOSIGNAL).unwrap();
    }

    fn receive(&self) -> Vec<u8> {
        net::sockopt::set_socket_timeout(&self.0, net::sockopt::Timeout::Recv, Some(PATIENCE)).unwrap();
        let mut bytes = vec![0; 16384];
        let (length, _) = net::recv(&self.0, &mut bytes[..], net::RecvFlags::empty()).unwrap();
        bytes[..length].to_vec()
    }

    #[track_caller]
    fn assert_goodbye(&self, words: &str) {
        let goodbye = self.receive();
        let text = String::from_utf8_lossy(&goodbye);
        assert!(goodbye[0] == 8 && text.contains(words), "{text}");
    }
}

fn memory(bytes: u64, seals: fs::SealFlags) -> OwnedFd {
    let file = fs::memfd_create("test", fs::MemfdFlags::ALLOW_SEALING).unwrap();
    fs::ftruncate(&file, bytes).and_then(|()| fs::fcntl_add_seals(&file, seals)).unwrap();
    file
}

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
            assert_error(Consumer::connect(name, rig.options()), ErrorKind::Invalid, "not a link's name");
        }
        let twins = [(); 2].map(|()| link.plane(PlaneDesc::input("twin", Format::R8Unorm, 1, 1)).unwrap());
        assert_error(link.publish(&unique_name(), &twins, Mode::EveryFrame), ErrorKind::Invalid, "a name of its own");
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
            (b"\x01planelink\x02\0\x03\0", "speaks version 1 of the protocol and the consumer 2 to 3"),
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

#[test]
fn a_consumer_that_dies_or_talks_nonsense_is_replaced() {
    let cases: [(&[u8], _, _); 6] = [
        (&[], false, "probably died"),
        (&[99], false, "no known kind"),
        (&[7, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], false, "Release out of turn"),
        (&[7, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], true, "Release with 1 handles"),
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
        peer.send(&[7, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], None);
        drop(peer);
        assert_error(renderer.result(drawn), ErrorKind::Disconnected, "probably died");
    });
}

/// Plays a renderer with one R8 input in host memory, up to the first request for a frame.
fn against_renderer(then: impl FnOnce(Peer) + Send) -> planelink::Result<()> {
    let name = unique_name();
    let (listener, address) = new_socket(&name);
    net::bind(&listener, &address).and_then(|()| net::listen(&listener, 1)).unwrap();
    let offer =
        [&[2, 1, 0, 1, 4, 1, 3][..], &[0; 4 + 2 + 17 + 9 + 17], b"\x01\x01\0p\x01\x01\0\0", &[4, 0, 0, 0, 4, 0, 0, 0]];
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            let peer = Peer(net::accept(&listener).unwrap());
            for (asked, answer) in [(1, offer.concat()), (3, vec![4])] {
                assert_eq!(peer.receive()[0], asked);
                peer.send(&answer, None);
            }
            assert_eq!(peer.receive(), NEXT);
            then(peer);
        });
        Consumer::connect(&name, ConsumerOptions::new().timeout(PATIENCE))?.next_frame()?.unwrap().release()
    });
    std::fs::remove_file(path_of(&name)).unwrap();
    outcome
}

#[test]
fn a_renderer_that_dies_or_talks_nonsense_is_reported() {
    let frame = |new_bytes: u64, height: u32, pitch: u32| {
        let sizes = [4, height, pitch].map(u32::to_le_bytes).concat();
        [&[6][..], &1u64.to_le_bytes(), &[0; 8], &[0, 1, 0], &new_bytes.to_le_bytes(), &[0], &sizes, &[0; 8]].concat()
    };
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
