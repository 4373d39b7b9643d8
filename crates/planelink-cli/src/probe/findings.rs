//! The probe's results, as JSON and as text.

use planelink::{Compute, Route};
use serde::Serialize;

use super::inventory::Inventory;
use super::trial::{FRAMES, Verdict};
use super::{Args, remedy};
use crate::choices::{Size, WorkKind};
use crate::output::Status;

#[derive(Serialize)]
pub struct Findings {
    version: &'static str,
    width: u32,
    height: u32,
    frames: u32,
    graphics: &'static str,
    #[serde(flatten)]
    pub inventory: Inventory,
    shaders: Vec<Row>,
    /// With kernels.
    routes: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    route: String,
    compute: String,
    status: Status,
    reason: Option<String>,
    remedy: Option<String>,
    mismatches: u64,
}

impl Row {
    pub fn new((kind, route): (WorkKind, Route), verdict: Verdict, args: &Args, inventory: &Inventory) -> Self {
        let Verdict { status, reason, mismatches, compute } = verdict;
        let compute = (kind == WorkKind::Shader)
            .then(|| "shader".to_owned())
            .or(compute)
            .or_else(|| Some(args.compute.forced()?.to_string()))
            .or_else(|| Some(inventory.chosen_driver()?.compute.clone()))
            .unwrap_or(Compute::Cpu.to_string());
        let remedy = match status {
            Status::Pass => None,
            Status::Fail => Some(remedy::for_failure()),
            Status::Unavailable if kind == WorkKind::Shader && inventory.chosen_graphics().is_some() => {
                Some("shaders need a Vulkan device with a compute queue: use --graphics vulkan".to_owned())
            }
            Status::Unavailable => Some(remedy::for_absence(route, args.compute.forced(), inventory)),
        };
        // The row names the route already.
        let reason =
            reason.map(|reason| reason.strip_prefix(&format!("{route} cannot work: ")).unwrap_or(&reason).to_owned());
        Self { route: route.to_string(), compute, status, reason, remedy, mismatches }
    }
}

impl Findings {
    pub fn new(args: &Args, inventory: Inventory) -> Self {
        let (Size { width, height }, graphics) = (args.size, args.graphics.api());
        Self {
            version: env!("CARGO_PKG_VERSION"),
            width,
            height,
            frames: FRAMES,
            graphics,
            inventory,
            shaders: Vec::new(),
            routes: Vec::new(),
        }
    }

    pub fn add(&mut self, kind: WorkKind, row: Row) {
        if kind == WorkKind::Shader { &mut self.shaders } else { &mut self.routes }.push(row);
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.shaders.iter().chain(&self.routes)
    }

    fn count(&self, status: Status) -> usize {
        self.rows().filter(|row| row.status == status).count()
    }

    pub fn is_good(&self) -> bool {
        self.count(Status::Pass) > 0 && self.count(Status::Fail) == 0
    }

    pub fn heading(&self) -> String {
        let Self { inventory, frames, width, height, .. } = self;
        let device = inventory.chosen_graphics().map(|device| format!(" on {}", device.name)).unwrap_or_default();
        format!("{inventory}\nRoutes{device}, each with {frames} frames of {width}x{height}")
    }

    pub fn row_text(&self, index: usize) -> String {
        let rows = Vec::from_iter(self.rows());
        let Row { route, compute, status, reason, remedy, .. } = rows[index];
        let status = match status {
            Status::Pass => "pass",
            Status::Fail => "FAIL",
            Status::Unavailable => "unavailable",
        };
        let start = format!("  {route:<16}  {compute:<6}  {status}");
        let above = rows[..index].last().map(|above| (&above.reason, &above.remedy));
        match reason.as_ref().zip(remedy.as_ref()) {
            None => start,
            Some(_) if above == Some((reason, remedy)) => format!("{start}, as above"),
            Some((reason, remedy)) => format!("{start}\n      reason: {reason}\n      remedy: {remedy}"),
        }
    }

    pub fn conclusion(&self) -> String {
        let [passed, failed, unavailable] =
            [Status::Pass, Status::Fail, Status::Unavailable].map(|status| self.count(status));
        let fastest = [("shaders", &self.shaders), ("kernels", &self.routes)].into_iter().filter_map(|(kind, rows)| {
            Some(format!("{} for {kind}", rows.iter().find(|row| row.status == Status::Pass)?.route))
        });
        let fastest = Some(Vec::from_iter(fastest).join(", and ")).filter(|text| !text.is_empty());
        let fastest = fastest.map_or("No route works.".to_owned(), |text| format!("The fastest that works is {text}."));
        format!("\n{passed} passed, {failed} failed, {unavailable} unavailable. {fastest}")
    }
}
