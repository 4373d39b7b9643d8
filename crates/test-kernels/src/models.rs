//! Small models, built by hand: their descriptions, and the data that those refer to.

use serde_json::{Value, json};

use crate::NETWORK;

/// What [`enlarger`] takes of a texel, and of the one before it both ways.
pub const WEIGHTS: [f32; 2] = [0.75, 0.25];

/// The weights, and then the code.
pub fn data() -> Vec<u8> {
    [WEIGHTS.map(f32::to_le_bytes).as_flattened(), NETWORK.ptx].concat()
}

fn word(value: u32) -> String {
    format!("{:08x}", value.swap_bytes())
}

fn tensor(region: &str, offset: u32, [width, height]: [u32; 2]) -> Value {
    let strides = [width * height, width, 1];
    json!({"at": [region, offset], "element": "f32", "size": [width, height], "strides": strides, "shuffle": 1})
}

fn launch(entry: &str, threads: [u32; 2], arguments: Value) -> Value {
    json!({"launch": {
        "module": 0, "entry": entry, "grid": [threads[0].div_ceil(8), threads[1], 1], "block": [8, 1, 1],
        "shared_bytes": 0, "cluster": null, "cooperative": false, "arguments": arguments,
    }})
}

fn model(channels: u32, values: Value, margin: Option<u32>, programs: Vec<Value>) -> Value {
    json!({
        "made_with": "a test", "margin": margin, "modules": [[8, NETWORK.ptx.len()]], "values": values,
        "inputs": [{"name": "colour", "channels": channels}], "outputs": [{"name": "output", "channels": channels}],
        "programs": programs,
    })
}

/// Doubles the size of three channels, and multiplies them by the value `gain`. It has a program for each size.
pub fn enlarger(sizes: &[[u32; 2]], margin: Option<u32>) -> Value {
    let program = |&[width, height]: &[u32; 2]| {
        let bytes = 12 * width * height;
        let (input, gain, made, output) = (0, bytes, bytes + 16, 5 * bytes + 16);
        let arguments =
            json!([["work", input], ["work", made], word(width), word(height), ["constant", 16], ["work", gain]]);
        json!({
            "architecture": 80, "portable": true, "inline_us": width * height, "stream_us": width * height + 400,
            "constant": {"bytes": 24, "contents": [[16, [0, 8]]]},
            "state": {"bytes": 0, "contents": []},
            "work": {"bytes": 9 * bytes + 16, "contents": []},
            "inputs": [tensor("work", input, [width, height])],
            "outputs": [tensor("work", output, [2 * width, 2 * height])],
            "values": [["work", gain]],
            "steps": [
                {"fill": {"to": ["work", made], "bytes": 4 * bytes, "pattern": u32::MAX}},
                launch("enlarge_twice", [2 * width, 2 * height], arguments),
                {"copy": {"from": ["work", made], "to": ["work", output], "bytes": 4 * bytes}},
            ],
        })
    };
    model(3, json!([{"name": "gain", "shape": [], "default": [1.0]}]), margin, sizes.iter().map(program).collect())
}

/// As [`enlarger`], but of the sum of all its inputs so far, which is its state.
pub fn gatherer([width, height]: [u32; 2]) -> Value {
    let (mut model, count) = (enlarger(&[[width, height]], None), 3 * width * height);
    let program = &mut model["programs"][0];
    program["state"]["bytes"] = (4 * count).into();
    program["steps"][1]["launch"]["arguments"][0] = json!(["state", 0]);
    program["steps"][0] = launch("add_to_state", [count, 1], json!([["work", 0], ["state", 0], word(count)]));
    model
}

/// Gives the sum of all its inputs so far, of one channel and two texels, which starts at the [`WEIGHTS`].
pub fn adder() -> Value {
    let program = json!({
        "architecture": 80, "portable": true, "inline_us": 1, "stream_us": 400,
        "constant": {"bytes": 0, "contents": []},
        "state": {"bytes": 8, "contents": [[0, [0, 8]]]},
        "work": {"bytes": 8, "contents": []},
        "inputs": [tensor("work", 0, [2, 1])], "outputs": [tensor("state", 0, [2, 1])], "values": [],
        "steps": [launch("add_to_state", [2, 1], json!([["work", 0], ["state", 0], word(2)]))],
    });
    model(1, json!([]), None, vec![program])
}

/// Has no steps: its output is its input's memory, in half floats, read with this pixel shuffle.
pub fn shuffler(size: [u32; 2], shuffle: u32) -> Value {
    let tensor = |shuffle: u32| {
        let cell = 4 * shuffle * shuffle;
        let strides = [1, cell * size[0] / shuffle, cell];
        json!({"at": ["work", 0], "element": "f16", "size": size, "strides": strides, "shuffle": shuffle})
    };
    let program = json!({
        "architecture": 80, "portable": true, "inline_us": 1, "stream_us": 400,
        "constant": {"bytes": 0, "contents": []},
        "state": {"bytes": 0, "contents": []},
        "work": {"bytes": 8 * size[0] * size[1], "contents": []},
        "inputs": [tensor(1)], "outputs": [tensor(shuffle)], "values": [], "steps": [],
    });
    model(4, json!([]), None, vec![program])
}
