//! Describes a link's device to the compiler.

use std::sync::{Mutex, PoisonError};

use planelink::{Link, MatrixNumber, MatrixShape, Result, Shader, ShaderFeatures, ShaderSupport};
use planelink_network::{Matrices, MatrixProbe, Target};

/// AMD's matrices are fastest in subgroups of this many threads, and NVIDIA has no other.
const BEST_LANES: u32 = 32;

/// `wants_matrices` is the user's choice, if there is one.
pub fn of(link: &Link, wants_matrices: Option<bool>) -> Result<Target> {
    let support = link.shader_support()?;
    let has_halves = support.features.contains(ShaderFeatures::FLOAT16);
    let matrices = (has_halves && wants_matrices.unwrap_or(!support.is_cpu)).then(|| matrices(link, support)).flatten();
    let ShaderSupport { is_cpu, storage_bytes, memory_bytes, .. } = *support;
    Ok(Target { has_halves, matrices, is_cpu, storage_bytes, memory_bytes })
}

/// Each driver is asked once.
fn matrices(link: &Link, support: &ShaderSupport) -> Option<Matrices> {
    static KNOWN: Mutex<Vec<(String, Option<Matrices>)>> = Mutex::new(Vec::new());
    let half = MatrixNumber::Float(16);
    let shapes =
        || support.matrices.iter().filter(|shape| shape.factors == half && shape.m.max(shape.n).max(shape.k) <= 32);
    let MatrixShape { m, n, k, .. } =
        *shapes().max_by_key(|shape| (shape.m == 16 && shape.n == 16 && shape.k == 16, shape.m * shape.n * shape.k))?;
    let sums = [16, 32].map(|bits| {
        shapes().any(|shape| (shape.m, shape.n, shape.k, shape.sums) == (m, n, k, MatrixNumber::Float(bits)))
    });
    let lanes = match support.subgroup_sizes {
        // Intel's matrices want a thread for each column.
        Some([fewest, most]) if fewest < BEST_LANES => n.clamp(fewest, most),
        Some([fewest, most]) => BEST_LANES.clamp(fewest, most),
        None => support.subgroup_size,
    };
    let probe = MatrixProbe { shape: [m, n, k].map(|size| size as usize), lanes: lanes as usize, sums };
    let key = format!("{} {} {probe:?}", support.device, link.graphics().driver);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, matrices)) = known().iter().find(|(known, _)| *known == key) {
        return matrices.clone();
    }
    let (source, mut contents) = probe.shader();
    // SAFETY: the shader was written for these contents.
    let asked = Shader::glsl("matrix probe", &source)
        .and_then(|shader| unsafe { link.run_shader_now(&shader, Some(lanes), &mut contents) });
    asked.inspect_err(|error| log::warn!("networks run without matrices: {error}")).ok()?;
    known().push_mut((key, probe.read(&contents))).1.clone()
}
