//! Reads an ONNX file into plain nodes and constants. It knows no operator.

mod constants;
mod proto;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use constants::Reader;
pub use constants::{Constant, element, type_of};
use prost::{Message, bytes::Bytes};

use crate::limits;

const OLDEST_OPSET: i64 = 9;
const NOT_ONNX: &str = "it is not ONNX, or is damaged or cut short";
const DEEPEST_BRANCH: usize = 8;

pub struct File {
    pub made_with: String,
    pub weight_files: Vec<PathBuf>,
    pub opset: i64,
    pub metadata: HashMap<String, String>,
    pub body: Body,
}

/// A graph, or a branch of one.
#[derive(Default)]
pub struct Body {
    pub nodes: Vec<Node>,
    pub constants: Vec<(String, Constant)>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

pub struct Port {
    pub name: String,
    pub element: i32,
    /// The sizes that it declares as numbers.
    pub shape: Option<Vec<Option<i64>>>,
}

pub struct Node {
    /// With its domain in front, unless that is ONNX's own.
    pub operator: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: HashMap<String, Attribute>,
}

pub struct Attribute {
    pub float: f64,
    pub int: i64,
    pub text: String,
    pub floats: Vec<f64>,
    pub ints: Vec<i64>,
    pub constant: Option<Constant>,
    pub body: Option<Body>,
}

impl File {
    /// `folder` has the files of its weights.
    pub fn read(bytes: Vec<u8>, folder: Option<&Path>) -> Result<Self> {
        let model: proto::Model = decode(&bytes.into())?;
        let graph = model.graph.context(NOT_ONNX)?;
        let opset = model.opsets.iter().find(|opset| is_standard(&opset.domain)).context(NOT_ONNX)?.version;
        ensure!(opset >= OLDEST_OPSET, "it has opset {opset}, and the oldest that is read is {OLDEST_OPSET}");
        let mut reader = Reader::new(folder);
        Ok(Self {
            made_with: format!("{} {}", model.producer, model.producer_version).trim().to_owned(),
            opset,
            metadata: model.metadata.into_iter().map(|entry| (entry.key, entry.value)).collect(),
            body: Body::read(&graph, &mut reader, &mut 0, 0)?,
            weight_files: reader.files.into_iter().collect(),
        })
    }
}

impl Body {
    fn read(graph: &proto::Graph, reader: &mut Reader<'_>, nodes: &mut usize, depth: usize) -> Result<Self> {
        *nodes += graph.nodes.len();
        let longest = [*nodes, graph.initializers.len(), graph.inputs.len(), graph.outputs.len()];
        ensure!(longest.iter().all(|count| *count <= limits::NODES), "a network has at most {} nodes", limits::NODES);
        ensure!(depth <= DEEPEST_BRANCH, "branches lie at most {DEEPEST_BRANCH} deep");
        let mut body = Self::default();
        for bytes in &graph.initializers {
            let tensor: proto::Tensor = decode(bytes)?;
            body.constants.push((tensor.name.clone(), reader.read(&tensor)?));
        }
        for bytes in &graph.nodes {
            let proto::Node { inputs, outputs, operator, attributes, domain } = decode(bytes)?;
            let operator = if is_standard(&domain) { operator } else { format!("{domain}.{operator}") };
            ensure!(attributes.len() <= 64, "a node has at most 64 attributes");
            let mut node = Node { operator, inputs, outputs, attributes: HashMap::new() };
            for bytes in &attributes {
                let given: proto::Attribute = decode(bytes)?;
                let attribute = Attribute {
                    float: given.float.into(),
                    int: given.int,
                    text: String::from_utf8_lossy(&given.text).into_owned(),
                    floats: given.floats.into_iter().map(f64::from).collect(),
                    ints: given.ints,
                    constant: given.tensor.map(|tensor| reader.read(&tensor)).transpose()?,
                    body: given.graph.map(|graph| Self::read(&graph, reader, nodes, depth + 1)).transpose()?,
                };
                node.attributes.insert(given.name, attribute);
            }
            body.nodes.push(node);
        }
        body.inputs = graph.inputs.iter().map(Port::read).collect::<Result<_>>()?;
        body.outputs = graph.outputs.iter().map(Port::read).collect::<Result<_>>()?;
        Ok(body)
    }

    /// Its nodes and those of its branches.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let branches =
            self.nodes.iter().flat_map(|node| node.attributes.values()).flat_map(|attribute| &attribute.body);
        self.nodes.iter().chain(branches.flat_map(Self::all_nodes)).collect()
    }
}

impl Port {
    fn read(bytes: &Bytes) -> Result<Self> {
        let info: proto::ValueInfo = decode(bytes)?;
        let tensor = info.kind.and_then(|kind| kind.tensor).unwrap_or_default();
        let sizes =
            |shape: proto::Shape| shape.dims.iter().map(|dim| Some(dim.size).filter(|size| *size > 0)).collect();
        Ok(Self { name: info.name, element: tensor.element, shape: tensor.shape.map(sizes) })
    }
}

fn is_standard(domain: &str) -> bool {
    ["", "ai.onnx"].contains(&domain)
}

fn decode<T: Message + Default>(bytes: &Bytes) -> Result<T> {
    T::decode(bytes.clone()).ok().context(NOT_ONNX)
}
