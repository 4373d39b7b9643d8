//! The file that `--report` writes.

use std::env;
use std::fmt::Write;

use super::findings::Findings;

/// Only variables that steer a driver, as others may hold secrets.
const VARIABLE_PREFIXES: &[&str] = &["PLANELINK_", "VK_", "VKD3D_", "MESA_VK_", "RADV_", "__NV_", "__VK_", "DRI_PRIME"];
const VARIABLES: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];
const VERSION_FILES: &[&str] =
    &["/proc/sys/kernel/osrelease", "/proc/driver/nvidia/version", "/sys/module/amdgpu/version"];

pub fn bug_report(findings: &Findings, logs: &[(String, String)]) -> anyhow::Result<String> {
    let mut text = String::new();
    let arguments: Vec<_> = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    writeln!(text, "planelink {}, {} on {}", env!("CARGO_PKG_VERSION"), env::consts::OS, env::consts::ARCH)?;
    writeln!(text, "Command: planelink {}", arguments.join(" "))?;
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    if let Some(name) = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")) {
        writeln!(text, "System: {}", name.trim_matches('"'))?;
    }
    for path in VERSION_FILES {
        if let Some(line) = std::fs::read_to_string(path).unwrap_or_default().lines().next() {
            writeln!(text, "{path}: {line}")?;
        }
    }
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        if VARIABLES.contains(&&*name) || VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            writeln!(text, "{name}={}", value.display())?;
        }
    }

    writeln!(text, "\n{}", findings.heading())?;
    (0..findings.rows().count()).try_for_each(|index| writeln!(text, "{}", findings.row_text(index)))?;
    writeln!(text, "{}", findings.conclusion())?;
    for (part, log) in logs {
        writeln!(text, "\nPrinted while trying {part}:\n{log}")?;
    }
    writeln!(text, "\nAs JSON:\n{}", serde_json::to_string_pretty(findings)?)?;
    Ok(text)
}
