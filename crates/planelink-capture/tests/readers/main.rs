//! The readers, against a capture of the first format version and against damage to it.
//!
//! `PLANELINK_FUZZ_ROUNDS` and `PLANELINK_FUZZ_SEED` make the fuzzing longer or different.

mod forge;
mod fuzz;

use planelink_capture::{Capture, Comparison, Error, Launch, Result, diff, export_launch};
use serde_json::json;

use forge::{Record, Scratch};

/// Four launches: one in place, one on a linked list, one through a global and one on a texture.
const FIRST_VERSION: &[u8] = include_bytes!("version-1.plcap");

/// The launches that can be read in full, and how the reading ended.
fn read(capture: &Capture) -> (Vec<Launch>, Result<()>) {
    let mut whole = Vec::new();
    let ending = capture.launches().try_for_each(|launch| {
        let launch = launch?;
        capture.verify(&launch).map(|()| whole.push(launch))
    });
    (whole, ending)
}

#[test]
fn the_first_version_reads_as_it_was_written() {
    let scratch = Scratch::new();
    let capture = scratch.open("c", FIRST_VERSION).unwrap();
    let (launches, ending) = read(&capture);
    ending.unwrap();
    let kernels: Vec<_> = launches.iter().map(|launch| &*launch.kernel).collect();
    assert_eq!(kernels, ["reach_add", "reach_list", "reach_global", "reach_texture"]);
    let after = capture.read(launches[0].buffers[0].after.as_ref().unwrap()).next().unwrap().unwrap();
    let expected = (0..1000).map(|at| at as f32 * 0.25 + if at < 2 { 0.0 } else { 1.5 });
    assert_eq!(after, Vec::from_iter(expected.flat_map(f32::to_le_bytes)));
}

#[test]
fn a_cut_anywhere_keeps_the_launches_before_it_and_is_an_error() {
    let (scratch, records) = (Scratch::new(), forge::split(FIRST_VERSION));
    let launch_ends: Vec<_> =
        records.iter().filter(|record| &record.kind == b"LNCH").map(|record| record.end).collect();
    let edges = records.iter().flat_map(|record| [record.end - 1, record.end, record.end + 55, record.end + 56]);
    for cut in edges.chain(12..70).filter(|&cut| cut < FIRST_VERSION.len()) {
        let (launches, ending) = read(&scratch.open("c", &FIRST_VERSION[..cut]).unwrap());
        assert_eq!(launches.len(), launch_ends.iter().filter(|&&end| end <= cut).count());
        assert!(matches!(ending, Err(Error::Truncated { .. })), "cut at {cut}: {ending:?}");
    }
}

#[test]
fn later_versions_can_add_what_this_one_may_ignore_and_mark_what_it_may_not() {
    let scratch = Scratch::new();
    let original = scratch.open("original", FIRST_VERSION).unwrap();
    let with_record = |flags| {
        let mut records = forge::split(FIRST_VERSION);
        records.insert(records.len() - 1, Record { kind: *b"SEQN", flags, plain: b"[0, 1]".into(), end: 0 });
        read(&scratch.open("c", &forge::join(&records)).unwrap()).1
    };
    with_record(2).unwrap();
    assert!(matches!(with_record(0), Err(Error::Newer { .. })));

    let extended = scratch.open("c", &forge::edited(FIRST_VERSION, 3, |launch| launch["colour"] = json!([1]))).unwrap();
    assert!(diff(&original, &extended, &Comparison::default()).unwrap().first.is_none());
    for needs in [json!("sequences"), json!(["sequences", "graphs"])] {
        let marked = forge::edited(FIRST_VERSION, 3, |launch| launch["requires"] = needs);
        let (launches, ending) = read(&scratch.open("c", &marked).unwrap());
        let error = ending.unwrap_err();
        assert!(launches.len() == 3 && matches!(error, Error::Newer { .. }) && error.to_string().contains("sequences"));
    }
}

#[test]
fn a_launch_of_an_unknown_api_is_compared_but_never_run() {
    let scratch = Scratch::new();
    let original = scratch.open("original", FIRST_VERSION).unwrap();
    let later = forge::edited(FIRST_VERSION, 0, |launch| {
        (launch["api"], launch["module"]) = (json!("metal"), launch["buffers"][0]["before"].clone());
    });
    let later = scratch.open("c", &later).unwrap();
    assert!(diff(&original, &later, &Comparison::default()).unwrap().first.is_none());
    let launch = later.launch(0).unwrap();
    assert_eq!(later.module_info(&launch).unwrap().kind, "bin");
    let error = export_launch(&later, &launch, &scratch.output("e")).unwrap_err();
    assert!(error.to_string().ends_with("`metal` needs a newer planelink"), "{error}");
}

#[test]
fn a_launch_that_its_caller_has_changed_is_refused() {
    let scratch = Scratch::new();
    let capture = scratch.open("c", FIRST_VERSION).unwrap();
    let mut launch = capture.launch(0).unwrap();
    launch.buffers.clear();
    assert!(matches!(export_launch(&capture, &launch, &scratch.output("e")), Err(Error::Refused(_))));
}

#[test]
fn claims_with_good_checksums_are_still_not_believed() {
    let scratch = Scratch::new();
    for (place, claim) in [
        ("/module/size", json!(u64::MAX)),
        ("/module/chunks/0", json!(u64::MAX)),
        ("/buffers/1/size", json!(1_u64 << 60)),
        ("/buffers/1/storage/device/address", json!(u64::MAX)),
        ("/buffers/1/origin", json!({"buffer": [1, 0]})),
        ("/buffers/0/storage/array/shape/width", json!(1_u64 << 62)),
        ("/buffers/0/storage/array/level", json!(3)),
        ("/objects/0/resource/array", json!(1)),
        ("/references/0/offset", json!(12)),
        ("/parameters/1/size", json!(u32::MAX)),
        ("/kernel", json!("--driver=./module.ptx")),
        ("/compute_device", json!("\u{1b}[2J")),
    ] {
        let forged = forge::edited(FIRST_VERSION, 3, |launch| *launch.pointer_mut(place).unwrap() = claim);
        let ending = read(&scratch.open("c", &forged).unwrap()).1;
        assert!(matches!(ending, Err(Error::Damaged { .. })), "{place}: {ending:?}");
    }
}

#[test]
fn a_small_file_that_claims_a_huge_module_is_described_by_its_start() {
    // Every chunk but the first is missing, so reading on would fail.
    let module = json!({"size": 1 << 30, "chunks": Vec::from_iter((0..1024).map(|index| usize::from(index > 0) + 12))});
    let mut records = forge::split(&forge::edited(FIRST_VERSION, 0, |launch| launch["module"] = module));
    records.insert(0, Record { kind: *b"CHNK", flags: 1, plain: vec![0; 1 << 20], end: 12 });
    let scratch = Scratch::new();
    let capture = scratch.open("c", &forge::join(&records)).unwrap();
    let launch = capture.launches().next().unwrap().unwrap();
    assert!(capture.module_info(&launch).is_ok() && capture.verify(&launch).is_err());
}

#[test]
fn a_hostile_name_stays_out_of_paths_and_is_quoted_in_the_command() {
    let scratch = Scratch::new();
    let forged = forge::edited(FIRST_VERSION, 0, |launch| launch["kernel"] = json!("../../x; touch y"));
    let capture = scratch.open("c", &forged).unwrap();
    let exported = export_launch(&capture, &capture.launch(0).unwrap(), &scratch.output("e")).unwrap();
    assert_eq!(shlex::split(&exported.command).unwrap()[3], "../../x; touch y");
    assert_eq!(scratch.names(""), ["c", "e"]);
    assert_eq!(scratch.names("e"), ["buffer-0.bin", "command", "expected", "module.ptx", "out"]);
}
