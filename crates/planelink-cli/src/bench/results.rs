//! What the benchmarks of frames report, and how they end.

use std::{path::Path, process::ExitCode};

use anyhow::ensure;
use planelink::Link;
use planelink_reference::Size;
use serde::Serialize;

use crate::{output, report::Report};

/// The first of every so many frames warm up, and are not timed.
pub const WARM_UP_SHARE: usize = 8;

#[derive(Serialize)]
pub struct Results<Timed, Absent> {
    graphics: &'static str,
    graphics_device: String,
    graphics_driver: String,
    compute: String,
    compute_device: Option<String>,
    pub width: u32,
    pub height: u32,
    pub frames: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shaders: Vec<Timed>,
    pub routes: Vec<Timed>,
    pub unavailable: Vec<Absent>,
}

#[derive(Serialize)]
pub struct Gap {
    pub median: f64,
    pub p99: f64,
}

impl Gap {
    /// There is at least one.
    pub fn of(gaps: impl Iterator<Item = f64>) -> Self {
        let mut gaps = Vec::from_iter(gaps);
        gaps.sort_by(f64::total_cmp);
        Self { median: gaps[gaps.len() / 2], p99: gaps[gaps.len() * 99 / 100] }
    }
}

impl<Timed: Serialize, Absent: Serialize> Results<Timed, Absent> {
    pub fn new(graphics: &'static str, link: &Link, Size { width, height }: Size, frames: u32) -> Self {
        Self {
            graphics,
            graphics_device: link.graphics().name.clone(),
            graphics_driver: link.graphics().driver.clone(),
            compute: link.compute().to_string(),
            compute_device: link.compute_device().ok().map(|device| device.name.clone()),
            width,
            height,
            frames,
            shaders: Vec::new(),
            routes: Vec::new(),
            unavailable: Vec::new(),
        }
    }

    pub fn subtitle(&self) -> String {
        let Self { graphics, graphics_device: device, graphics_driver: driver, compute, width, height, .. } = self;
        format!("{device}, {driver}, {graphics}, {compute}, {width}×{height}")
    }

    pub fn finish(
        &self,
        report: &Report,
        json: bool,
        plot: Option<&Path>,
        has_failed: bool,
    ) -> anyhow::Result<ExitCode> {
        if json {
            output::json(self)?
        } else {
            output::line(report)?
        }
        ensure!(!self.routes.is_empty() || !self.shaders.is_empty(), "no route could be timed");
        plot.map(|path| report.plot(path)).transpose()?;
        ensure!(
            !has_failed,
            "a route failed or gave wrong frames; `planelink probe --report FILE` writes what a bug report needs"
        );
        Ok(ExitCode::SUCCESS)
    }
}
