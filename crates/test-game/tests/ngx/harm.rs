//! Whatever goes wrong, the game gets a picture and goes on.

use planelink_test_driver::Flavour;

use crate::{
    footage::FRAMES,
    rig::{Api, Machine, Run},
};

crate::on_both!(
    wrong_calls_get_their_codes,
    work_that_cannot_be_loaded_leaves_a_plain_picture,
    a_game_need_not_tidy_up
);

fn wrong_calls_get_their_codes(api: Api) {
    let played = Run::new(api, Machine::Cpu).with("misuse").play();
    assert!(
        played.log.contains(r#""Output" is missing"#) && played.log.contains(r#""Color" is smaller"#),
        "{}",
        played.log
    );
}

fn work_that_cannot_be_loaded_leaves_a_plain_picture(api: Api) {
    for (setting, cause) in
        [("PLANELINK_MODEL=m.plmodel", "m.plmodel"), ("PLANELINK_KERNEL=absent.ptx:k", "absent.ptx")]
    {
        let run = Run::new(api, Machine::Cpu).file("m.plmodel", "not a model").variable(setting);
        let played = run.with("subrects bare").until("plainly scaled").play();
        played.is_all_plain();
        assert!(played.log.contains(cause) && played.log.lines().count() == 1, "{}", played.log);
    }
}

fn a_game_need_not_tidy_up(api: Api) {
    for machine in [Machine::Cpu, Machine::StandIn(Flavour::Cuda)] {
        Run::new(api, machine).with("untidy").play().matches_the_showcase("untidy");
    }
}

const STALLS: &str = r#"
#include "planelink_kernel.h"
extern "C" unsigned sleep(unsigned);
PL_KERNEL void paint(pl_plane, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (x == 0 && y == 0 && pl_value(frame, "age") == 10 && pl_value(frame, "jitter") == JITTER) sleep(3);
    pl_store(out, x, y, {1, 0, 1, 1});
}"#;

#[test]
fn a_kernel_that_stalls_is_given_up_and_its_frame_is_not_shown() {
    let source = STALLS.replace("JITTER", &format!("{:?}f", planelink_effects::temporal::jitter(10)[0]));
    let played = Run::new(Api::Vulkan, Machine::Cpu).file("k.cu", source).attach("--kernel k.cu:paint").play();
    assert!((0..10).all(|number| played.result(number).iter().all(|texel| *texel == [1.0, 0.0, 1.0, 1.0])));
    assert!((11..FRAMES as usize).all(|number| played.is_plain(number)), "{}", played.log);
    assert_eq!(played.log.matches("plainly scaled").count(), 1, "{}", played.log);
}
