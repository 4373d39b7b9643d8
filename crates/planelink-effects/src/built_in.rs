//! The effects that make each frame from that frame's colour alone.

use planelink::{Builds, CpuKernels, Link, Plane, Result, Step, Work};

use crate::{
    Description, Parameter, Sizing,
    portable::{Entry, builds},
    scope::Scopes,
};

unsafe extern "C" {
    #[link_name = "planelink_effects_0_1_builtin"]
    safe static ON_CPU: CpuKernels;
    #[link_name = "planelink_effects_0_1_filters"]
    safe static FILTERS_ON_CPU: CpuKernels;
}

static BUILDS: Builds = builds!("builtin", &ON_CPU);
static FILTERS: Builds = builds!("filters", &FILTERS_ON_CPU);
const SOURCE: &str = include_str!("../kernels/builtin.cu");
const FILTERS_SOURCE: &str = include_str!("../kernels/filters.cu");
const UPSCALES: Sizing = Sizing::Any { usual: 2.0 };

/// An effect of one step.
pub(crate) struct Filter {
    entry: Entry,
    pub describe: fn() -> Description,
}

pub(crate) static COPY: Filter = Filter {
    entry: Entry::new("copy", SOURCE, &BUILDS),
    describe: || Description::new("Copies every bit.", Sizing::Same),
};
pub(crate) static UPSCALE: Filter = Filter {
    entry: Entry::new("upscale", SOURCE, &BUILDS),
    describe: || Description::new("Enlarges or shrinks by Catmull-Rom.", UPSCALES),
};
pub(crate) static EDGE_UPSCALE: Filter = Filter {
    entry: Entry::new("edge_upscale", FILTERS_SOURCE, &FILTERS),
    describe: || Description::new("Enlarges with smooth edges and no ringing.", UPSCALES),
};
pub(crate) static SHARPEN: Filter = Filter {
    entry: Entry::new("sharpen", FILTERS_SOURCE, &FILTERS),
    describe: || Description {
        values: vec![Parameter::new("strength", 0.5f32, Some([0.0, 1.0]), "How much detail it adds")],
        ..Description::new("Sharpens most where contrast is low.", Sizing::Same)
    },
};

impl Filter {
    pub fn step(&self, link: &Link, [input, output]: [Plane; 2], scopes: &Scopes) -> Result<Step> {
        let values = (self.describe)().values.iter().map(|parameter| scopes.argument(parameter)).collect();
        self.entry.step(link, &[input], Some(output), values)
    }

    fn work(&self, link: &mut Link, planes: [Plane; 2]) -> Result<Work> {
        let step = self.step(link, planes, &Scopes::default())?;
        // SAFETY: these keep to their planes at every size.
        unsafe { link.program([step]) }
    }
}

/// Copies every bit, or between two formats every value. The planes have one size.
pub fn copy(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    COPY.work(link, [input, output])
}

/// Resizes by Catmull-Rom on the stored values, with pixel centres aligned and edges clamped.
///
/// It weights an integer format's colour by its alpha, keeps a float within the range of its nearest inputs, and widens
/// the filter to shrink.
pub fn upscale(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    UPSCALE.work(link, [input, output])
}

/// Enlarges the stored values with smoother edges than [`upscale`] gives, and with no ringing.
pub fn edge_upscale(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    EDGE_UPSCALE.work(link, [input, output])
}

/// Sharpens most where contrast is low. The value `strength` goes from 0 to 1, and is 0.5 if the link lacks it.
/// The planes have one size.
pub fn sharpen(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    SHARPEN.work(link, [input, output])
}
