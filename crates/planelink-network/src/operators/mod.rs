//! Writes ONNX's operators as formulas. Each has this one form, which is right for any shape.

mod call;
mod convolution;
mod elementwise;
mod grid_sample;
mod normalise;
mod pool;
mod products;
mod reduce;
mod reshape;
pub mod resize;
mod slice;
mod window;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use call::Call;
pub use reshape::reshaped;

use crate::{
    graph::Graph,
    onnx::{Body, File},
    tensor::Tensor,
};

type Operator = fn(&Call<'_>) -> Result<Vec<Tensor>>;
pub type Names<'a> = HashMap<&'a str, Tensor>;

fn find(name: &str) -> Option<Operator> {
    let families = [
        elementwise::find,
        convolution::find,
        grid_sample::find,
        normalise::find,
        pool::find,
        products::find,
        reduce::find,
        reshape::find,
        resize::find,
        slice::find,
    ];
    families.into_iter().find_map(|family| family(name))
}

/// Refuses a file with operators that have no form here, and names them all.
pub fn check(file: &File) -> Result<()> {
    let names = file.body.all_nodes().into_iter().map(|node| &*node.operator);
    let lacking = BTreeSet::from_iter(names.filter(|name| *name != "If" && find(name).is_none()));
    let lacking = Vec::from_iter(lacking.into_iter().map(|name| name.escape_debug().to_string()));
    ensure!(lacking.is_empty(), "it has operators that planelink lacks: {}", lacking.join(", "));
    Ok(())
}

/// Adds a body's nodes to the graph, and gives its outputs. `names` has its inputs.
pub fn lower<'a>(graph: &Graph, body: &'a Body, opset: i64, names: &mut Names<'a>) -> Result<Vec<Tensor>> {
    for (name, constant) in &body.constants {
        if !names.contains_key(&**name) {
            names.insert(name, graph.constant(constant)?);
        }
    }
    let named = |names: &Names<'a>, name: &str| {
        names.get(name).cloned().with_context(|| format!("nothing that planelink computes gives {name:?}"))
    };
    for node in &body.nodes {
        graph.set_label(&node.operator);
        let mut results = || {
            let inputs = node.inputs.iter().map(|name| (!name.is_empty()).then(|| named(names, name)).transpose());
            let call = Call { graph, node, opset, inputs: inputs.collect::<Result<_>>()? };
            let Some(operator) = find(&node.operator) else {
                let is_then = graph.holds(call.scalar(0)?.truth());
                let branch = node.attributes.get(if is_then { "then_branch" } else { "else_branch" });
                return lower(
                    graph,
                    branch.and_then(|branch| branch.body.as_ref()).context("it has no branch")?,
                    opset,
                    names,
                );
            };
            operator(&call)
        };
        let first = node.outputs.first().map_or("", |name| name);
        let results = results().with_context(|| format!("the {} that gives {first:?}", node.operator))?;
        names.extend(node.outputs.iter().map(|name| &**name).zip(results));
    }
    body.outputs.iter().map(|port| named(names, &port.name)).collect()
}

fn one(tensor: Result<Tensor>) -> Result<Vec<Tensor>> {
    tensor.map(|tensor| vec![tensor])
}
