//! Runs a command on the stand-in for CUDA, and fails if that breaks one of its rules:  with_stand_in COMMAND...

#[cfg(target_os = "linux")]
fn main() {
    use planelink_test_driver::{Flavour, StandIn};

    let (stand_in, mut words) = (StandIn::new(Flavour::Cuda), std::env::args_os().skip(1));
    let mut command = std::process::Command::new(words.next().expect("name a command"));
    let status = stand_in.attach(command.args(words), "").status().expect("the command starts");
    assert!(status.success(), "the command ended with {status}");
    assert_eq!(stand_in.child_report().violations, [""; 0]);
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("the stand-in runs only on Linux");
}
