//! Random graphs and damaged files are compiled or refused, and never make the compiler panic.
//!
//! `PLANELINK_FUZZ_SEEDS=FROM..TO` runs other seeds than the usual few thousand.

#[allow(dead_code)]
#[path = "../src/onnx/proto.rs"]
mod proto;

use std::ops::Range;

use fastrand::Rng;
use planelink_network::{Frame, Network, Precision, Settings, Target};
use prost::{Message, bytes::Bytes};

const ODD_NUMBERS: [i64; 9] = [-1, -2, -5, 9, 1 << 15, 1 << 31, -(1 << 31), i64::MAX, i64::MIN];
const ATTRIBUTES: &str = "align_corners allowzero alpha antialias auto_pad axes axis batch_dims blocksize ceil_mode \
    coordinate_transformation_mode count_include_pad dilations end ends equation exclude_outside group \
    keep_aspect_ratio_policy keepdims kernel_shape mode nearest_mode num_groups output_padding output_shape p \
    padding_mode pads perm reverse scales split start starts strides to transA transB value";
const WORDS: &str = "SAME_UPPER SAME_LOWER VALID CRD linear cubic reflect edge wrap border reflection align_corners \
    asymmetric tf_crop_and_resize not_larger ceil abcd,abcd->abcd abcd->abdc ...ij,...jk->...ik ii->i ->,";

/// Those that the manual lists.
fn operators() -> Vec<&'static str> {
    let section = include_str!("../../../docs/models.md").split("### Operators\n\n").nth(1).unwrap();
    section.split("\n\n").next().unwrap().split('`').skip(1).step_by(2).collect()
}

fn seeds(usual: u64) -> Range<u64> {
    let given = std::env::var("PLANELINK_FUZZ_SEEDS").ok();
    let ends = given.as_ref().and_then(|given| given.split_once(".."));
    ends.map_or(0..usual, |(from, to)| from.parse().unwrap()..to.parse().unwrap())
}

fn number(random: &mut Rng) -> i64 {
    if random.u8(..6) == 0 { random.choice(ODD_NUMBERS).unwrap() } else { random.i64(0..4) }
}

fn float(random: &mut Rng) -> f32 {
    random.choice([0.0, 1.0, 1.0, 1.0, 2.0, 0.5, -1.0, 1e30, 1e-30, f32::NAN, f32::INFINITY]).unwrap()
}

fn constant(random: &mut Rng, name: String) -> proto::Tensor {
    let shapes: [&[i64]; 11] =
        [&[], &[0], &[1], &[2], &[3], &[4], &[8], &[3, 1, 1], &[3, 3, 3, 3], &[12, 3, 1, 1], &[3, 1, 2, 2]];
    let dims = random.choice(shapes).unwrap().to_vec();
    let (count, tensor) = (dims.iter().product(), proto::Tensor { name, dims, ..Default::default() });
    match random.bool() {
        true => proto::Tensor { element: 1, floats: (0..count).map(|_| float(random)).collect(), ..tensor },
        false => proto::Tensor { element: 7, longs: (0..count).map(|_| number(random)).collect(), ..tensor },
    }
}

fn attribute(random: &mut Rng, name: &str) -> Bytes {
    let count = random.choice([0, 1, 2, 2, 2, 4, 4, 8]).unwrap();
    encoded(proto::Attribute {
        name: name.to_owned(),
        float: float(random),
        int: number(random),
        text: random.choice(Vec::from_iter(WORDS.split(' '))).unwrap().into(),
        tensor: Some(constant(random, String::new())),
        graph: None,
        floats: (0..count).map(|_| float(random)).collect(),
        ints: (0..count).map(|_| number(random).saturating_add(random.i64(0..2))).collect(),
    })
}

fn encoded(message: impl Message) -> Bytes {
    message.encode_to_vec().into()
}

fn port(name: &str, sizes: &[i64]) -> Bytes {
    let shape = Some(proto::Shape { dims: sizes.iter().map(|size| proto::Dimension { size: *size }).collect() });
    let kind = Some(proto::Type { tensor: Some(proto::TensorType { element: 1, shape }) });
    encoded(proto::ValueInfo { name: name.to_owned(), kind })
}

/// The mean of the last node is added to the input, so that any shape of result makes a picture.
fn random_file(random: &mut Rng, operators: &[&str]) -> Vec<u8> {
    let (mut graph, mut names) = (proto::Graph::default(), vec!["x".to_owned()]);
    let mut add = |operator: &str, inputs: Vec<String>, attributes| {
        let outputs = vec![format!("t{}", graph.nodes.len())];
        let node = proto::Node { operator: operator.to_owned(), inputs, outputs, attributes, domain: String::new() };
        graph.nodes.push(encoded(node.clone()));
        node.outputs[0].clone()
    };
    for _ in 0..random.usize(1..4) {
        let mut inputs = vec![names[names.len() - 1].clone()];
        for _ in 0..random.choice([0, 1, 1, 2, 2, 3, 4]).unwrap() {
            inputs.push(match random.u8(..8) {
                0 => String::new(),
                1 | 2 => random.choice(&names).unwrap().clone(),
                _ => {
                    let name = format!("c{}", graph.initializers.len());
                    graph.initializers.push(encoded(constant(random, name.clone())));
                    name
                }
            });
        }
        let is_needed = |name: &str| ["kernel_shape", "blocksize", "to", "equation", "num_groups"].contains(&name);
        let chosen = Vec::from_iter(ATTRIBUTES.split(' ').filter(|name| is_needed(name) || random.u8(..5) == 0));
        let attributes = chosen.iter().map(|name| attribute(random, name)).collect();
        names.push(add(random.choice(operators).unwrap(), inputs, attributes));
    }
    let all = encoded(proto::Attribute { name: "keepdims".into(), ..Default::default() });
    let mean = add("ReduceMean", vec![names[names.len() - 1].clone()], vec![all]);
    let output = add("Add", vec!["x".into(), mean], Vec::new());
    graph.inputs.push(port("x", random.choice([&[1, 3, 0, 0], &[1, 3, 8, 8], &[0, 0, 0, 3]]).unwrap()));
    graph.outputs.push(port(&output, &[]));
    let opsets = vec![proto::Opset { domain: String::new(), version: random.i64(9..26) }];
    let metadata = vec![proto::Entry { key: "planelink".into(), value: "{}".into() }];
    proto::Model { graph: Some(graph), opsets, metadata, ..Default::default() }.encode_to_vec()
}

/// Whether it compiles.
fn attempt(seed: u64, file: Vec<u8>) -> bool {
    let settings = Settings { precision: Some(Precision::Half), ..Settings::default() };
    let frame = Frame { size: [13, 6], ..Frame::default() };
    match Network::read(file, None).and_then(|network| network.compile(&Target::default(), &settings, &frame)) {
        Ok(plan) => assert!(!plan.shaders.concat().contains("unresolved"), "seed {seed}"),
        Err(error) => {
            assert!(!format!("{error:#}").contains("please report"), "seed {seed}");
            return false;
        }
    }
    true
}

#[test]
fn a_random_graph_compiles_or_is_refused() {
    let (operators, seeds) = (operators(), seeds(4000));
    let compiled = seeds.clone().filter(|seed| attempt(*seed, random_file(&mut Rng::with_seed(*seed), &operators)));
    assert!(compiled.count() > seeds.count() / 10);
}

#[test]
fn a_damaged_file_compiles_or_is_refused() {
    let (operators, seeds) = (operators(), seeds(4000));
    let compiled = seeds.clone().filter(|seed| {
        let random = &mut Rng::with_seed(*seed);
        let mut file = random_file(random, &operators);
        let at = random.usize(..file.len());
        match random.u8(..4) {
            0 => file.truncate(at),
            1 => file.insert(at, random.u8(..)),
            _ => file[at] ^= 1 << random.u8(..8),
        }
        attempt(*seed, file)
    });
    assert!((1..seeds.count()).contains(&compiled.count()));
}

#[test]
fn each_operator_in_the_manual_is_known() {
    for operator in operators() {
        let error = Network::read(random_file(&mut Rng::with_seed(0), &[operator]), None).err();
        assert!(!format!("{error:?}").contains("planelink lacks"), "{operator}");
    }
}
