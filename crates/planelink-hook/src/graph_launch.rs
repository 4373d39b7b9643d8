//! Captures the kernels of a graph, by launching the program's own executable a part at a time with all other nodes
//! switched off. So the program gets what the driver holds, whatever we believe the nodes to be.

use std::sync::atomic::Ordering::Relaxed;

use planelink_hook_wire::Counter;

use crate::binding::Binding;
use crate::decode::Launch;
use crate::driver::{Driver, Failure, Words, out};
use crate::graph::{self, Node};
use crate::launch;
use crate::recorder::Recorder;

/// # Safety
/// `words` are the program's arguments to the bound call.
pub unsafe fn launch(binding: &Binding, words: &Words) -> u64 {
    // SAFETY: by the caller.
    let run = || unsafe { binding.forward(words) };
    let (driver, executable, stream) = (binding.driver, words[0], launch::stream_of(binding, words[1]));
    // SAFETY: the stream is the program's.
    let Some(recorder) = Recorder::get().filter(|_| !unsafe { launch::is_recording(driver, stream) }) else {
        return run();
    };
    recorder.counter(Counter::Graphs).fetch_add(1, Relaxed);
    let switches = Switches { driver, executable };
    let nodes = match graph::nodes_of(executable).and_then(|nodes| Ok(switches.those_on(nodes)?)) {
        Ok(nodes) => nodes,
        Err(why) => {
            if recorder.is_open() {
                recorder.skipped(c"(a graph)", &why);
            }
            return run();
        }
    };
    recorder.counter(Counter::EnteredGraphs).fetch_add(1, Relaxed);
    let select = |(at, node): (usize, &Node)| {
        let call = node.kernel.clone()?;
        launch::select(recorder, driver, call.launch.function).map(|selected| (at, call, selected))
    };
    let selected: Vec<_> = nodes.iter().enumerate().filter_map(select).collect();
    if selected.is_empty() {
        return run();
    }
    if let Err(failure) = switches.set(&nodes, false) {
        let _ = switches.set(&nodes, true);
        recorder.skipped(c"(a graph)", &failure.to_string());
        return run();
    }

    let run_part = |part: &[Node]| match switches.set(part, true) {
        _ if part.is_empty() => 0,
        Ok(()) => {
            let result = run();
            switches.set(part, false).map_or_else(|failure| failure.code.into(), |()| result)
        }
        Err(failure) => failure.code.into(),
    };
    let (mut done, mut result) = (0, 0);
    for (at, call, (kernel, ordinal)) in selected {
        if result as u32 != 0 || !recorder.is_open() {
            break;
        }
        (result, done) = (run_part(&nodes[done..at]), at);
        let size = call.arguments.len();
        let extra = [1, call.arguments.as_ptr() as u64, 2, &raw const size as u64, 0];
        let attributes = call.launch.attributes.clone();
        let launch = Launch { stream, extra: extra.as_ptr() as u64, attributes, ..call.launch };
        let run_kernel = || run_part(&nodes[at..=at]);
        // SAFETY: the arguments are our copy, and the executable keeps its function loaded.
        let capture = || unsafe { launch::capture(recorder, driver, &launch, &kernel, ordinal, run_kernel) };
        match (result as u32 == 0).then(capture) {
            Some(Ok(Some(made))) => (result, done) = (made, at + 1),
            Some(Err(reason)) => recorder.skipped(&kernel.name, &reason),
            _ => {}
        }
    }
    if result as u32 == 0 {
        result = run_part(&nodes[done..]);
    }
    switches.set(&nodes, true).map_or_else(|failure| failure.code.into(), |()| result)
}

/// A change reaches later launches of the executable, and none that is queued already.
struct Switches {
    driver: Driver,
    executable: u64,
}

impl Switches {
    /// Leaves out those that the program has switched off.
    fn those_on(&self, nodes: Vec<Node>) -> Result<Vec<Node>, Failure> {
        let (get, mut on) = (self.driver.function(c"cuGraphNodeGetEnabled", c""), Vec::new());
        for node in nodes {
            let mut is_on = 0_u32;
            // SAFETY: the node's graph is kept for as long as the executable, and one flag is written.
            unsafe { get.call([self.executable, node.handle, out(&mut is_on)]) }?;
            on.extend((is_on != 0).then_some(node));
        }
        Ok(on)
    }

    fn set(&self, nodes: &[Node], on: bool) -> Result<(), Failure> {
        let set = self.driver.function(c"cuGraphNodeSetEnabled", c"");
        // SAFETY: as above.
        nodes.iter().try_for_each(|node| unsafe { set.call([self.executable, node.handle, on.into()]) })
    }
}
