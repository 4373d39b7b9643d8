//! The C example's kernel path, which needs a compute driver.

use std::process::Command;

use planelink::Route;
use planelink_test_driver::{Flavour, StandIn};

#[test]
#[ignore = "scripts/checks/c builds the example and runs this"]
fn the_example_runs_its_kernel_on_every_route() {
    let program = std::env::var_os("PLANELINK_C_EXAMPLE").expect("the example's path");
    let folder = std::fs::canonicalize("../../examples/c").unwrap();
    // The example's textures are its own, so only an inline kernel can use them in place.
    for route in Route::ALL.iter().filter(|route| ![Route::IMAGE_SEMAPHORE, Route::IMAGE_WORKER].contains(route)) {
        let stand_in = StandIn::new(Flavour::Cuda);
        let mut command = Command::new(&program);
        command.arg(folder.join("generated/invert.ptx")).env("PLANELINK_ROUTE", route.to_string());
        let settings = format!("source={}", folder.join("invert.cu").display());
        let output = stand_in.attach(&mut command, &settings).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains(&format!("right, by {route}")), "{output:?}");
        stand_in.child_report().assert_clean();
    }
}
