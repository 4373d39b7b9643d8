//! vkd3d-proton, in a program that `planelink attach --ngx` started.

use super::*;
use crate::ShaderFeatures;

#[test]
#[ignore = "needs vkd3d-proton, and the layer"]
fn shaders_get_the_features_that_the_layer_enabled() {
    let gpu = Headless::builder().open().unwrap();
    let link = gpu.device().link(options()).unwrap();
    let support = link.shader_support().unwrap();
    assert!(support.features.contains(ShaderFeatures::ROBUSTNESS) && support.not_enabled.is_empty(), "{support:?}");
}
