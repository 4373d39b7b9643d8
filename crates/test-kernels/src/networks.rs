//! ONNX files that do what the recordings of [`models`](crate::models) do.

#[allow(dead_code)]
#[path = "../../planelink-network/src/onnx/proto.rs"]
mod proto;

use prost::{Message, bytes::Bytes};

use crate::models::WEIGHTS;

fn encoded(message: impl Message) -> Bytes {
    message.encode_to_vec().into()
}

fn port(name: &str, sizes: &[i64]) -> Bytes {
    let shape = Some(proto::Shape { dims: sizes.iter().map(|size| proto::Dimension { size: *size }).collect() });
    let kind = Some(proto::Type { tensor: Some(proto::TensorType { element: 1, shape }) });
    encoded(proto::ValueInfo { name: name.to_owned(), kind })
}

fn node(operator: &str, inputs: &[&str], output: &str, attribute: Option<(&str, i64, &[i64])>) -> Bytes {
    let attribute = attribute.map(|(name, int, ints)| {
        encoded(proto::Attribute { name: name.to_owned(), int, ints: ints.to_vec(), ..Default::default() })
    });
    encoded(proto::Node {
        inputs: inputs.iter().map(|name| (*name).to_owned()).collect(),
        outputs: vec![output.to_owned()],
        operator: operator.to_owned(),
        attributes: Vec::from_iter(attribute),
        domain: String::new(),
    })
}

/// Enlarges the tensor `from`, which `graph` has.
fn enlarging(mut graph: proto::Graph, from: &str, scale: i64) -> Vec<u8> {
    let outputs = 3 * scale * scale;
    let taps = |place: i64| if place / 3 % 3 == place % 3 { [WEIGHTS[1], 0.0, 0.0, WEIGHTS[0]] } else { [0.0; 4] };
    let (dims, floats) = (vec![outputs, 3, 2, 2], (0..3 * outputs).flat_map(taps).collect());
    graph.initializers.push(encoded(proto::Tensor {
        name: "w".into(),
        element: 1,
        dims,
        floats,
        ..Default::default()
    }));
    graph.nodes.extend([
        node("Conv", &[from, "w"], "cells", Some(("pads", 0, &[1, 1, 0, 0]))),
        node("DepthToSpace", &["cells"], "large", Some(("blocksize", scale, &[]))),
        node("Mul", &["large", "gain"], "output", None),
    ]);
    graph.inputs.insert(0, port("colour", &[1, 3, 0, 0]));
    graph.inputs.push(port("gain", &[1]));
    graph.outputs.insert(0, port("output", &[]));
    let opsets = vec![proto::Opset { domain: String::new(), version: 17 }];
    let metadata = vec![proto::Entry { key: "planelink".into(), value: r#"{"values": {"gain": [1]}}"#.into() }];
    let model = proto::Model { graph: Some(graph), opsets, metadata, ..Default::default() };
    // Every ONNX file starts with the version of its format, by which it is known.
    [vec![8, 8], model.encode_to_vec()].concat()
}

/// As [`models::enlarger`](crate::models::enlarger), by any whole scale.
pub fn enlarger(scale: i64) -> Vec<u8> {
    enlarging(proto::Graph::default(), "colour", scale)
}

/// As [`models::gatherer`](crate::models::gatherer).
pub fn gatherer() -> Vec<u8> {
    let graph = proto::Graph {
        nodes: vec![node("Add", &["sum", "colour"], "sum_next", None)],
        inputs: vec![port("sum", &[1, 3, 0, 0])],
        outputs: vec![port("sum_next", &[])],
        initializers: Vec::new(),
    };
    enlarging(graph, "sum_next", 2)
}
