//! Models that are built by hand: their files, and their frames.

mod file;
#[cfg(target_os = "linux")]
mod frames;

use planelink_model::Model;
use planelink_test_kernels::models;

fn built(description: &serde_json::Value) -> planelink::Result<Model> {
    Model::from_parts(description.to_string().as_bytes(), models::data())
}
