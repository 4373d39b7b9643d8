//! Either end of the protocol, played by hand.

use std::{
    io::IoSlice,
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    thread,
    time::Duration,
};

use planelink::{
    ErrorKind, Result,
    publish::{Consumer, ConsumerOptions},
};
use rustix::{fs, net};

use crate::rig::{PATIENCE, Renderer, Rig, unique_name};

pub const HELLO: &[u8] = b"\x01planelink\x02\0\x02\0";
pub const NEXT: &[u8] = &[5];

/// The library says where it looks for a name.
pub fn path_of(name: &str) -> PathBuf {
    let elsewhere = Consumer::connect(&unique_name(), ConsumerOptions::new().timeout(Duration::ZERO)).unwrap_err();
    assert_eq!(elsewhere.kind(), ErrorKind::Timeout);
    let text = elsewhere.to_string();
    PathBuf::from(&text[text.find('(').unwrap() + 1..text.rfind(')').unwrap()]).with_file_name(format!("{name}.sock"))
}

pub fn new_socket(name: &str) -> (OwnedFd, net::SocketAddrUnix) {
    let socket = net::socket(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, None).unwrap();
    (socket, net::SocketAddrUnix::new(path_of(name)).unwrap())
}

pub struct Peer(pub OwnedFd);

impl Peer {
    pub fn connect(name: &str) -> Self {
        let (socket, address) = new_socket(name);
        rustix::io::retry_on_intr(|| net::connect(&socket, &address)).unwrap();
        Self(socket)
    }

    /// A consumer on the rig's route that has asked for frames.
    pub fn seated(rig: &Rig, renderer: &Renderer<'_>) -> Self {
        let peer = Self::connect(&rig.name);
        let route = if rig.stand_in.is_some() { 1 } else { 3 };
        for (message, answer) in [(HELLO, 2), (&[3, route, 2, 5, 0, 0, 5, 0, 0, 0, 0], 4)] {
            peer.send(message, None);
            assert_eq!(peer.receive()[0], answer);
        }
        peer.send(NEXT, None);
        renderer.await_consumer();
        peer
    }

    pub fn send(&self, bytes: &[u8], file: Option<&OwnedFd>) {
        let files: Vec<_> = file.map(AsFd::as_fd).into_iter().collect();
        let mut space = [MaybeUninit::uninit(); 64];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        assert!(files.is_empty() || control.push(net::SendAncillaryMessage::ScmRights(&files)));
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, net::SendFlags::NOSIGNAL).unwrap();
    }

    pub fn receive(&self) -> Vec<u8> {
        net::sockopt::set_socket_timeout(&self.0, net::sockopt::Timeout::Recv, Some(PATIENCE)).unwrap();
        let mut bytes = vec![0; 16384];
        let (length, _) = net::recv(&self.0, &mut bytes[..], net::RecvFlags::empty()).unwrap();
        bytes[..length].to_vec()
    }

    #[track_caller]
    pub fn assert_goodbye(&self, words: &str) {
        let goodbye = self.receive();
        let text = String::from_utf8_lossy(&goodbye);
        assert!(goodbye[0] == 8 && text.contains(words), "{text}");
    }
}

pub fn memory(bytes: u64, seals: fs::SealFlags) -> OwnedFd {
    let file = fs::memfd_create("test", fs::MemfdFlags::ALLOW_SEALING).unwrap();
    fs::ftruncate(&file, bytes).and_then(|()| fs::fcntl_add_seals(&file, seals)).unwrap();
    file
}

/// An offer of one 4 by 4 input, `p`. The arguments are the protocol's codes.
pub fn offer(mode: u8, back_end: u8, routes: &[u8], format: u8) -> Vec<u8> {
    let (start, no_device) = ([2, mode, back_end, routes.len() as u8], [0; 4 + 2 + 17 + 9 + 17]);
    [&start, routes, &no_device, b"\x01\x01\0p\x01", &[format, 0, 0], &[4, 0, 0, 0, 4, 0, 0, 0]].concat()
}

/// The first frame of that plane.
pub fn frame(new_bytes: u64, height: u32, pitch: u32) -> Vec<u8> {
    let (sizes, no_values_or_name) = ([4, height, pitch].map(u32::to_le_bytes).concat(), [0; 3]);
    [
        &[6][..],
        &1u64.to_le_bytes(),
        &[0; 8],
        &[0, 1, 0],
        &new_bytes.to_le_bytes(),
        &[0],
        &sizes,
        &[0; 8],
        &no_values_or_name,
    ]
    .concat()
}

/// Has a consumer serve one frame of a renderer that answers its greeting with `offer`, and that `then` plays from the first request on.
pub fn against_renderer(offer: &[u8], options: ConsumerOptions, then: impl FnOnce(Peer) + Send) -> Result<()> {
    let name = unique_name();
    let (listener, address) = new_socket(&name);
    net::bind(&listener, &address).and_then(|()| net::listen(&listener, 1)).unwrap();
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            let peer = Peer(net::accept(&listener).unwrap());
            assert_eq!(peer.receive(), HELLO);
            peer.send(offer, None);
            // Anything but `Accept` is the consumer's goodbye, which its error shows.
            if peer.receive().first() == Some(&3) {
                peer.send(&[4], None);
                assert_eq!(peer.receive(), NEXT);
                then(peer);
            }
        });
        Consumer::connect(&name, options.timeout(PATIENCE))?.next_frame()?.unwrap().release()
    });
    std::fs::remove_file(path_of(&name)).unwrap();
    outcome
}
