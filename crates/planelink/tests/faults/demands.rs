//! Which kernels go inline, and what the others get on a stream. The stand-in loses the device as a GPU would.

use std::sync::{Arc, Mutex};

use planelink::{ErrorKind, Launch, Module, Route, Synchronization};
use planelink_test_driver::{Flavour, StandIn};

use crate::rig::{Rig, Setup};

const KIB: u32 = 1 << 10;

fn launch(directives: &str, body: &str) -> Launch {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k()\n{directives}\n{{\n{body}\nret;\n}}"
    );
    Launch::new(&Module::new(text).unwrap(), "k").grid([4, 1, 1])
}

fn with_shared(fixed: u32, dynamic: u32) -> Launch {
    launch("", &format!(".shared .align 4 .b8 tile[{fixed}];\nst.shared.u32 [tile], 1;")).shared_bytes(dynamic)
}

/// The dynamic shared memory and the cluster of each launch that has run, and whether it was cooperative.
type Seen = Arc<Mutex<Vec<(u32, Option<[u32; 3]>, bool)>>>;

fn watch(stand_in: &StandIn) -> Seen {
    let seen = Seen::default();
    let notes = seen.clone();
    stand_in.add_kernel("k", &[], move |launch| {
        notes.lock().unwrap().push((launch.shared_bytes, launch.cluster, launch.cooperative));
        Ok(())
    });
    seen
}

#[test]
fn only_what_is_known_to_work_goes_inline() {
    let rig = Rig::on(Flavour::Cuda, Route::IMAGE_INLINE);
    let seen = watch(rig.stand_in());
    let pair = Some([2, 1, 1]);
    let cases = [
        (launch("", "").shared_bytes(36 * KIB), None, (36 * KIB, None, false)),
        (launch("", "").shared_bytes(36 * KIB + 1), Some("has 36864 in all"), (36 * KIB + 1, None, false)),
        (with_shared(20 * KIB, 16 * KIB), None, (16 * KIB, None, false)),
        (launch("", "").shared_bytes(48 * KIB), Some("49152 of dynamic shared memory"), (48 * KIB, None, false)),
        (with_shared(20 * KIB, 16 * KIB + 1), Some("20480 bytes of static"), (16 * KIB + 1, None, false)),
        (with_shared(48 * KIB, 0), Some("49152 bytes of static"), (0, None, false)),
        (with_shared(4 * KIB, 200 * KIB), Some("shared memory"), (200 * KIB, None, false)),
        (launch(".explicitcluster\n.reqnctapercluster 2, 1, 1", ""), Some("clusters"), (0, pair, false)),
        (launch("", "").cluster([2, 1, 1]), Some("clusters"), (0, pair, false)),
        (launch("", "mov.u32 %r1, %cluster_ctarank;"), Some("clusters"), (0, None, false)),
        (launch("", "cp.async.bulk.commit_group;"), Some("tensor maps"), (0, None, false)),
        (launch("", "mov.u32 %r1, %envreg2;"), Some("cooperative"), (0, None, true)),
        (launch("", "").cooperative(true), Some("cooperative"), (0, None, true)),
        (launch("", ".local .align 4 .b8 depot[1028];"), Some("local memory"), (0, None, false)),
    ];
    for (launch, reason, given) in cases {
        // Ten launches make a graph.
        for count in [1, 10] {
            let mut link = rig.gpu.device().link(rig.options().route(None)).unwrap();
            // SAFETY: the kernel's host version touches nothing.
            let work = unsafe { link.kernels(vec![launch.clone(); count]) }.unwrap();
            let choice = link.explain(&work, &[]).unwrap();
            assert_eq!(choice.route.sync() == Synchronization::Inline, reason.is_none(), "{launch:?}: {choice}");
            assert!(choice.to_string().contains(reason.unwrap_or_default()), "{choice}");
            let ended = link.submit(&work, &[]).and_then(|frame| link.wait(frame));
            assert!(ended.is_ok(), "{launch:?}: {ended:?}");
            assert_eq!(std::mem::take(&mut *seen.lock().unwrap()), vec![given; count], "{choice}");
        }
        if let Some(reason) = reason {
            // SAFETY: as above.
            let error = unsafe { rig.gpu.device().link(rig.options()).unwrap().kernels([launch]) }.unwrap_err();
            assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains(reason), "{error}");
        }
    }
    rig.finish();
}

#[test]
fn a_long_program_is_one_graph_where_the_driver_has_them() {
    for (missing, graph_launches) in [(&[][..], 3), (&["cuGraphCreate"], 0)] {
        let stand_in = Arc::new(StandIn::without_symbols(Flavour::Cuda, missing));
        let (seen, rig) = (watch(&stand_in), Rig::open(&stand_in, Setup::of(Route::BUFFER_SEMAPHORE), true).unwrap());
        let mut link = rig.gpu.device().link(rig.options()).unwrap();
        // SAFETY: the kernel's host version touches nothing.
        let work = unsafe { link.kernels(vec![launch("", ""); 200]) }.unwrap();
        (0..3).for_each(|_| _ = link.submit(&work, &[]).unwrap());
        link.drain().unwrap();
        let calls = ["cuGraphLaunch", "cuGraphExecKernelNodeSetParams"].map(|name| stand_in.report().calls_to(name));
        assert_eq!((calls, seen.lock().unwrap().len()), ([graph_launches, 0], 600));
        drop((work, link));
        rig.finish();
    }
}
