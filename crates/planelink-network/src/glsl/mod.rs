//! Writes the shader of each kernel.
//!
//! A shader's text depends on neither the frame's size nor the place of its weights, which it gets as parameters. So
//! layers of one shape share a shader, and a new size needs no new one.

mod access;
mod convolution;
mod formula;
mod matrix;
mod plain;
mod tiling;
mod writer;

pub use writer::{Context, Parameter, Place, Shader, Weights};

use crate::schedule::Kernel;

pub fn write(context: &Context<'_>, kernel: &Kernel, weights: &mut Weights) -> anyhow::Result<Shader> {
    let writer = writer::Writer::new(context, weights);
    match (kernel, context.matrices) {
        (Kernel::Formula(store), _) => formula::write(writer, store),
        (Kernel::Convolution(fused), Some(matrices)) => Ok(matrix::write(writer, fused, matrices)),
        (Kernel::Convolution(fused), None) => Ok(plain::write(writer, fused)),
    }
}
