//! What a PTX entry needs besides its arguments. It is read apart from the product's parser, which it checks.

/// The shared memory of a block, unless a larger limit is asked for. Inline it cannot be.
pub(crate) const DEFAULT_SHARED: u32 = 48 << 10;
/// What NVIDIA's driver takes of it for an inline launch.
const RESERVED_SHARED: u32 = 1 << 10;

#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    pub static_shared: u32,
    /// From `.reqnctapercluster`.
    pub cluster: Option<[u32; 3]>,
    pub must_have_cluster: bool,
    pub grid_barrier: bool,
    tensor_maps: bool,
}

impl Needs {
    /// `entry` is the text from an entry's name up to the next entry.
    pub(crate) fn of(entry: &str) -> Self {
        let cluster = entry.split_once(".reqnctapercluster").map(|(_, rest)| {
            let mut sides = rest.lines().next().unwrap_or_default().split(',').map(|side| side.trim().parse().ok());
            [(); 3].map(|()| sides.next().flatten().unwrap_or(1))
        });
        let declarations = entry.lines().filter(|line| line.trim_start().starts_with(".shared"));
        let static_shared = declarations.filter_map(super::code::ptx_parameter).map(|array| array.size as u32).sum();
        Self {
            static_shared,
            cluster,
            must_have_cluster: entry.contains(".explicitcluster"),
            grid_barrier: entry.contains("%envreg"),
            tensor_maps: entry.contains("cp.async.bulk"),
        }
    }

    /// Why an inline launch would lose the device, or give wrong results.
    pub(crate) fn breaks_inline(&self, dynamic_shared: u32) -> Option<&'static str> {
        if self.static_shared + dynamic_shared + RESERVED_SHARED > DEFAULT_SHARED {
            Some("its shared memory and the driver's 1 KiB are more than 48 KiB")
        } else if self.cluster.is_some() || self.must_have_cluster {
            Some("an inline launch has no clusters")
        } else if self.grid_barrier {
            Some("an inline launch is not cooperative")
        } else {
            self.tensor_maps.then_some("an inline launch has no tensor maps")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Needs;

    #[test]
    fn inline_has_47_kib_of_shared_memory_and_no_clusters() {
        let tiled = Needs::of("()\n{\n\t.shared .align 4 .b8 tile[1024];\n\t.shared .f32 one;\n}");
        assert_eq!([47100, 47101].map(|dynamic| tiled.breaks_inline(dynamic).is_some()), [false, true]);
        let clustered = Needs::of("()\n.reqnctapercluster 2, 4\n{}");
        assert_eq!((clustered.cluster, clustered.breaks_inline(0).is_some()), (Some([2, 4, 1]), true));
    }
}
