//! Recording a stream's launches into a graph, which is its own executable form here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::call::{Call, Out, Outcome};
use super::errors::INVALID_VALUE;
use super::stream::stream;
use crate::kernels::Launch;
use crate::ledger::Object;
use crate::machine::lock;

const CAPTURE_UNSUPPORTED: i32 = 900;

struct Graph(Arc<Vec<Launch>>);

impl Object for Graph {
    const KIND: &'static str = "graph";
}

/// By stream.
static RECORDING: Mutex<BTreeMap<u64, Vec<Launch>>> = Mutex::new(BTreeMap::new());

pub(super) fn is_recording(stream: u64) -> bool {
    lock(&RECORDING).contains_key(&stream)
}

/// Gives the launch back unless its stream is recording.
pub(super) fn offer(stream: u64, launch: Launch) -> Option<Launch> {
    match lock(&RECORDING).get_mut(&stream) {
        Some(launches) => launches.push(launch),
        None => return Some(launch),
    }
    None
}

/// Waiting for a stream that records, or for every stream, spoils the graph.
pub(super) fn allow_wait(call: &Call, stream: Option<u64>) -> Outcome {
    let spoils = stream.map_or_else(|| !lock(&RECORDING).is_empty(), is_recording);
    if spoils { Err(call.misuse(CAPTURE_UNSUPPORTED, "a graph is being recorded")) } else { Ok(()) }
}

entry_points!(
    #[export(Context: cuStreamBeginCapture_v2, hipStreamBeginCapture)]
    fn begin(call: &Call, on: u64, _mode: u32) -> Outcome {
        stream(call, on)?;
        call.require(lock(&RECORDING).insert(on, Vec::new()).is_none(), "the stream is recording already")
    }

    #[export(Context: cuStreamEndCapture, hipStreamEndCapture)]
    fn end(call: &Call, on: u64, out: Out<u64>) -> Outcome {
        let launches = lock(&RECORDING).remove(&on).ok_or(INVALID_VALUE)?;
        call.create_into(out, Graph(launches.into()))
    }

    #[export(Context: cuGraphLaunch, hipGraphLaunch)]
    fn launch(call: &Call, graph: u64, on: u64) -> Outcome {
        let launches = call.get::<Graph>(graph)?.0.clone();
        stream(call, on)?.enqueue(call, move || launches.iter().try_for_each(Launch::run));
        Ok(())
    }
);
