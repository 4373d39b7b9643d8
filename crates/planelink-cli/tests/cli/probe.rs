//! `planelink probe`.

use std::process::Command;

use serde_json::Value;

use crate::support::{fails, json, planelink, succeeds};

fn probe(args: &str) -> Command {
    let mut command = planelink();
    command.args(["probe", "--size", "37x11"]).args(args.split_whitespace());
    command
}

/// The findings of a probe that must exit with 1.
#[track_caller]
fn bad_findings(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Asserts the initial of each route's status, fastest first, and that a row explains itself unless it passed.
#[track_caller]
fn assert_rows(findings: &Value, compute: &str, expected: &str) {
    let rows = findings["routes"].as_array().unwrap();
    let initials: String = rows.iter().map(|row| &row["status"].as_str().unwrap()[..1]).collect();
    assert_eq!(initials, expected, "{findings:#}");
    for (row, route) in rows.iter().zip(planelink::Route::ALL) {
        assert_eq!(
            (&row["route"], &row["compute"], &row["mismatches"]),
            (&route.to_string().into(), &compute.into(), &0.into())
        );
        assert!(["reason", "remedy"].iter().all(|text| row[text].is_null() == (row["status"] == "pass")), "{row}");
    }
}

#[test]
fn the_cpu_back_end_passes_its_one_route() {
    assert_rows(&json(&mut probe("--compute cpu --json")), "cpu", "uuuuuup");
}

#[test]
fn the_report_holds_the_results_and_no_unrelated_variable() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.txt");
    let printed =
        succeeds(probe("--compute cpu --report").arg(&path).env("CUDA_VISIBLE_DEVICES", "7").env("TOKEN", "secret"));
    assert!(printed.contains("1 passed, 0 failed, 6 unavailable"), "{printed}");
    let report = std::fs::read_to_string(path).unwrap();
    assert!(
        report.contains(&printed) && report.contains("CUDA_VISIBLE_DEVICES=7") && !report.contains("secret"),
        "{report}"
    );
}

#[test]
fn with_no_graphics_driver_nothing_passes() {
    let findings = bad_findings(probe("--json").env("VK_DRIVER_FILES", "absent.json"));
    assert_rows(&findings, "cpu", "uuuuuuu");
    assert!(findings["routes"][0]["remedy"].as_str().unwrap().contains("graphics driver"));
}

#[test]
fn a_size_that_cannot_be_is_no_fault_of_a_route() {
    assert!(fails(planelink().args(["probe", "--size", "999999x1"])).contains("999999x1 is too large"));
}

#[test]
fn a_back_end_that_is_absent_is_not_replaced() {
    assert_rows(
        &bad_findings(probe("--compute hip --json").env("PLANELINK_HIP_DRIVER", "absent.so")),
        "hip",
        "uuuuuuu",
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn gpu_passes_every_route() {
    let findings = json(planelink().args(["probe", "--json", "--size", "641x359"]));
    assert_rows(&findings, "cuda", "ppppppp");
    assert!(
        findings["compute_drivers"][0]["devices"].as_array().unwrap().iter().any(|device| device["pairs_with"] == 0)
    );
}

#[cfg(target_os = "linux")]
mod stand_ins {
    use planelink_test_driver::{Flavour, StandIn};

    use super::*;

    /// A probe on `driver`, which is given a host version of the kernel.
    fn probe_on(driver: &StandIn, args: &str, settings: &str) -> Command {
        let mut command = probe(&format!("--json {args}"));
        driver.attach(&mut command, &format!("source=kernels/probe.cu;{settings}"));
        command
    }

    #[test]
    fn cuda_passes_every_route_on_the_device_that_pairs() {
        let findings = json(&mut probe_on(&StandIn::new(Flavour::Cuda), "", "gpus=other,paired"));
        assert_rows(&findings, "cuda", "ppppppp");
        let devices = &findings["compute_drivers"][0]["devices"];
        assert_eq!((&devices[0]["pairs_with"], &devices[1]["pairs_with"]), (&Value::Null, &0.into()));
    }

    #[test]
    fn amd_drivers_pass_the_routes_that_they_have() {
        for (flavour, compute, expected) in
            [(Flavour::Hip6, "hip", "uuuuupp"), (Flavour::Hip7, "hip", "uuuuupp"), (Flavour::Zluda, "zluda", "uuuuupp")]
        {
            let driver = StandIn::new(flavour);
            assert_rows(&json(&mut probe_on(&driver, &format!("--compute {compute}"), "")), compute, expected);
        }
    }

    #[test]
    fn a_driver_that_aborts_costs_only_its_rows() {
        let driver = StandIn::new(Flavour::Cuda);
        let findings = bad_findings(&mut probe_on(&driver, "", "abort=cuImportExternalSemaphore"));
        assert_rows(&findings, "cuda", "ppffppp");
        assert!(findings["routes"][2]["reason"].as_str().unwrap().contains("SIGABRT"));
    }

    #[test]
    fn a_driver_that_hangs_costs_only_its_rows() {
        let driver = StandIn::new(Flavour::Hip7);
        let stall = "stall=hipImportExternalMemory:600000";
        let findings = bad_findings(&mut probe_on(&driver, "--timeout 12", stall));
        assert_rows(&findings, "hip", "uuuuufp");
        assert!(findings["routes"][5]["reason"].as_str().unwrap().contains("hung"));
    }
}
