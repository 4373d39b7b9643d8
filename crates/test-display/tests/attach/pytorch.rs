//! It needs more than the GPU suite's pack has, so it is run by name.

use std::process::Command;

use crate::{
    gpu::FRAMES,
    rig::{Desk, INVERTED},
};

const NETWORK: &str = "
import sys, planelink, torch
with planelink.connect(sys.argv[1], timeout=60) as link:
    mask = torch.tensor([255, 255, 0, 0], dtype=torch.uint8, device=link.device)
    mask ^ mask
    for frame in link:
        torch.bitwise_xor(torch.from_dlpack(frame['colour']), mask, out=torch.from_dlpack(frame['output']))
";

#[test]
#[ignore = "needs an NVIDIA GPU, PyTorch and the Python package"]
fn pytorch_serves_every_frame() {
    let (desk, name) = (Desk::new(), format!("attach-{}", std::process::id()));
    let mut game = desk.play(&format!("--publish {name}"), "");
    let mut python = Command::new("python3").args(["-c", NETWORK, &name]).spawn().unwrap();
    game.comes_to(INVERTED, FRAMES);
    game.ends();
    assert!(python.wait().unwrap().success());
}
