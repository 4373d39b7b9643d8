//! A peer that runs as another user. Linux gives each thread credentials of its own, so a thread plays that user.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use planelink::{
    ErrorKind,
    publish::{Consumer, ConsumerOptions, Mode},
};
use rustix::{io::Errno, net, process::Uid};

use crate::{
    peer::{HELLO, Peer, new_socket, path_of},
    rig::{PATIENCE, Rig, Way, assert_error, unique_name},
};

fn as_another_user<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    let act = || {
        rustix::thread::set_thread_uid(Uid::from_raw(64_321)).unwrap();
        action()
    };
    thread::scope(|scope| scope.spawn(act).join().unwrap())
}

#[test]
#[ignore = "needs root: scripts/checks/other-user runs it"]
fn another_users_consumer_is_refused() {
    Rig::run(Way::Cpu, |rig| {
        let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
        let (socket, address) = new_socket(&rig.name);
        assert_eq!(as_another_user(|| net::connect(&socket, &address)), Err(Errno::ACCESS));

        // With the file modes out of the way, the renderer's own check is all that is left.
        let (path, open_to_all) = (path_of(&rig.name), fs::Permissions::from_mode(0o777));
        let in_the_open = path.parent().unwrap().with_file_name(&rig.name);
        fs::hard_link(&path, &in_the_open).and_then(|()| fs::set_permissions(&path, open_to_all)).unwrap();
        let address = net::SocketAddrUnix::new(&in_the_open).unwrap();
        as_another_user(|| net::connect(&socket, &address)).unwrap();
        let stranger = Peer(socket);
        assert_eq!(stranger.receive(), b"");

        let (socket, _) = new_socket(&rig.name);
        net::connect(&socket, &address).unwrap();
        let owner = Peer(socket);
        owner.send(HELLO, None);
        assert_eq!(owner.receive()[0], 2);
        fs::remove_file(in_the_open).unwrap();
        rig.serve_one(&mut renderer);
    });
}

#[test]
#[ignore = "needs root: scripts/checks/other-user runs it"]
fn another_users_renderer_is_refused() {
    let name = unique_name();
    let (listener, address) = new_socket(&name);
    net::bind(&listener, &address).unwrap();
    // A peer's credentials are those of whoever began to listen.
    as_another_user(|| net::listen(&listener, 1)).unwrap();
    let consumer = Consumer::connect(&name, ConsumerOptions::new().timeout(PATIENCE));
    fs::remove_file(path_of(&name)).unwrap();
    assert_error(consumer, ErrorKind::Unavailable, "runs as another user");
    assert_eq!(Peer(net::accept(&listener).unwrap()).receive(), b"");
}
