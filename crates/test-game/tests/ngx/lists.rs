//! Each way in which a game can record and submit its lists.

use planelink_test_driver::Flavour;

use crate::{
    footage::{FOOTAGE, FRAMES, JUDGED},
    rig::{Api, Machine, Run, has_proton},
};

const MACHINES: [Machine; 2] = [Machine::Cpu, Machine::StandIn(Flavour::Cuda)];

crate::on_both!(
    lists_in_any_order_keep_the_history,
    lists_that_are_never_submitted_hold_nothing_up,
    features_come_and_go
);

fn lists_in_any_order_keep_the_history(api: Api) {
    for machine in MACHINES {
        for habit in ["ahead", "swapped", "ahead secondary", "discards jittered-motion exposure"] {
            Run::new(api, machine).with(habit).play().matches_the_showcase(habit);
        }
    }
}

fn lists_that_are_never_submitted_hold_nothing_up(api: Api) {
    for machine in MACHINES {
        let played = Run::new(api, machine).with("hoards").play();
        let is_inline = played.log.contains("+inline");
        assert_eq!(
            (played.is_plain(JUDGED), played.log.contains("have not run")),
            (is_inline, is_inline),
            "{}",
            played.log
        );
    }
}

fn features_come_and_go(api: Api) {
    for machine in MACHINES {
        let played = Run::new(api, machine).with("recreated ahead").until(None).play();
        played.is_all_plain();
        assert_eq!(played.log, "");
        // The log cannot tell when the second is ready.
        let played = Run::new(api, machine).with("two-views").game("--further 40").play();
        played.matches_the_showcase("two views");
    }
}

#[test]
#[ignore = "needs Wine"]
fn under_wine_a_list_keeps_its_bindings_whether_or_not_it_can_be_split() {
    let start = || Run::new(Api::D3d12, Machine::Cpu).with("kept-bindings");
    start().play().matches_the_showcase("split");
    start().with("two-views ahead").game("--further 40").play().matches_the_showcase("split twice");
    for (habit, reason) in [("query", "a query is open"), ("predication", "predication on")] {
        let played = start().with(habit).lag(1).play();
        played.matches_the_showcase(habit);
        assert!(played.log.contains(reason) && played.is_plain(0), "{}", played.log);
    }
}

#[test]
fn a_queue_that_waits_for_the_game_is_not_waited_for() {
    Run::new(Api::Vulkan, Machine::Cpu).with("late-signal").until("has yet to give").play().is_all_plain();
    Run::new(Api::Vulkan, Machine::Bare).with("late-signal").play().matches_the_showcase("inline");
}

#[test]
#[ignore = "needs Wine"]
fn under_wine_a_queue_that_waits_for_the_game_is_not_waited_for() {
    for (habit, lag) in [("", 0), ("query", 1)] {
        let played =
            Run::new(Api::D3d12, Machine::Cpu).with("late-signal").with(habit).lag(lag).until("has yet to give").play();
        played.is_all_plain();
    }
    if has_proton() {
        let played = Run::new(Api::D3d12, MACHINES[1]).with("late-signal").play();
        assert!(played.psnr() > FOOTAGE.psnr - 0.2 && played.frames.len() == FRAMES as usize, "{}", played.log);
    }
}
