//! Writes `planelink.glsl` for the planes of one dispatch, so that each access is only the code that its plane needs.
//!
//! It is written for each dispatch, since a shader that chose among formats and kinds of memory at run time would be
//! slower than a kernel.

use std::fmt::Write;

use crate::{Format, resource::ViewKind};

const TEXELS: &str = include_str!("../../shaders/texels.glsl");
const INTERFACE: &str = include_str!("../../shaders/planelink.glsl");
/// Where the interface wants the code for the planes.
const MARK: &str = "// The link writes the code for each plane here.\n";

/// How a shader gets at a plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Image(ViewKind),
    Linear { planar: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlaneForm {
    pub format: Format,
    pub reach: Reach,
}

/// All that the text depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub inputs: Vec<PlaneForm>,
    pub outputs: Vec<PlaneForm>,
    pub rounds_halves: bool,
}

/// What changes of a plane from frame to frame, as `pl_parameters` has it.
#[derive(Clone, Copy, Default, bytemuck::NoUninit)]
#[repr(C)]
pub(crate) struct PlaneParameters {
    pub origin: [u32; 2],
    pub size: [u32; 2],
    /// In a buffer: the first texel's byte, the pitch, the distance between channels, and nothing.
    pub linear: [u32; 4],
}

impl Header {
    /// The descriptor set of the planes. Binding 0 has their parameters, and the inputs and the outputs follow.
    pub const SET: u32 = 1;

    pub fn text(&self) -> String {
        let (mut code, count) = (String::new(), self.inputs.len() + self.outputs.len());
        let mut line = |text: String| _ = writeln!(code, "{text}");
        if count > 0 {
            line(format!(
                "layout(set = {}, binding = 0) uniform pl_Planes {{ pl_parameters pl_planes[{count}]; }};",
                Self::SET
            ));
        }
        let inputs = || (0..).zip(&self.inputs).map(|(index, form)| Plane { index, place: index, form });
        let outputs =
            || (0..).zip(&self.outputs).map(|(index, form)| Plane { index, place: self.inputs.len() + index, form });
        inputs().for_each(|plane| line(plane.declaration("readonly")));
        outputs().for_each(|plane| line(plane.declaration("writeonly")));

        // Every index is a constant once these are inlined, which leaves one case of each.
        let mut function = |head: &str, planes: &mut dyn Iterator<Item = (usize, String)>, otherwise: &str| {
            let cases = planes.map(|(index, body)| format!("    if (index == {index}) {{ {body} }}\n"));
            line(format!("{head} {{\n{}    {otherwise}\n}}", String::from_iter(cases)));
        };
        let mut found = inputs().map(|plane| (plane.index, plane.found("pl_source")));
        function("pl_source pl_input(int index)", &mut found, "return PL_NO_PLANE(pl_source);");
        let mut found = outputs().map(|plane| (plane.index, plane.found("pl_target")));
        function("pl_target pl_output(int index)", &mut found, "return PL_NO_PLANE(pl_target);");
        for (form, name, kind) in
            [(Texel::Bits, "bits", "uvec4"), (Texel::Stored, "stored", "vec4"), (Texel::Value, "value", "vec4")]
        {
            let mut loads = inputs().map(|plane| (plane.index, format!("return {};", plane.load(form))));
            function(&format!("{kind} pl_read_{name}(int index, ivec2 at)"), &mut loads, &format!("return {kind}(0);"));
            let mut stores = outputs().map(|plane| (plane.index, format!("{};", plane.store(form))));
            function(&format!("void pl_write_{name}(int index, ivec2 at, {kind} texel)"), &mut stores, "");
        }
        let rounds = format!("#define PL_ROUND_HALVES {}\n", !self.rounds_halves);
        let formats = String::from_iter(
            Format::ALL.iter().map(|format| format!("const int {} = {};\n", format.kernel_name(), *format as u16)),
        );
        INTERFACE.replacen(MARK, &[&rounds, &formats, TEXELS, &code].map(|part: &str| part).concat(), 1)
    }
}

/// The three forms in which a texel is loaded and stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Texel {
    Bits,
    /// With the sRGB curve left on.
    Stored,
    Value,
}

struct Plane<'a> {
    /// Among the inputs, or among the outputs.
    index: usize,
    /// Among both.
    place: usize,
    form: &'a PlaneForm,
}

impl Plane<'_> {
    fn declaration(&self, access: &str) -> String {
        let (Self { place, .. }, PlaneForm { format, reach }) = (self, *self.form);
        let binding = format!("set = {}, binding = {}", Header::SET, place + 1);
        match reach {
            Reach::Image(ViewKind { storage, integer }) => {
                let unsigned = if integer { "u" } else { "" };
                match (storage, format.storage_format(integer)) {
                    (false, _) => format!("layout({binding}) uniform {unsigned}texture2D pl_plane{place};"),
                    (true, name) => {
                        let name = name.map(|(name, _)| format!(", {name}")).unwrap_or_default();
                        format!("layout({binding}{name}) uniform {access} {unsigned}image2D pl_plane{place};")
                    }
                }
            }
            Reach::Linear { planar } => {
                let pieces = if planar { format.channels() } else { 1 };
                let bytes = format.texel_bytes() / pieces;
                let (kind, access, way) = match (access, bytes) {
                    ("readonly", 16) => ("uvec4", access, "READ_QUAD"),
                    ("readonly", 8) => ("uvec2", access, "READ_PAIR"),
                    ("readonly", _) => ("uint", access, "READ_PIECES"),
                    (_, 16) => ("uvec4", access, "WRITE_QUAD"),
                    (_, 8) => ("uvec2", access, "WRITE_PAIR"),
                    (_, 4) => ("uint", access, "WRITE_WORDS"),
                    _ => ("uint", "", "WRITE_PIECES"),
                };
                format!(
                    "layout({binding}) {access} buffer pl_Plane{place} {{ {kind} pl_plane{place}[]; }};\n\
                     PL_{way}(pl_linear{place}, pl_plane{place}, pl_planes[{place}].linear, {bytes}u, {pieces}u)"
                )
            }
        }
    }

    fn found(&self, kind: &str) -> String {
        let Self { index, place, form } = self;
        format!("return {kind}({index}, {}, pl_planes[{place}].size.x, pl_planes[{place}].size.y);", form.format as u16)
    }

    /// The word that describes the format to the functions of `texels.glsl`.
    fn layout(&self, texel: Texel) -> u32 {
        if texel == Texel::Stored { self.form.format.without_srgb() } else { self.form.format }.layout()
    }

    fn has_curve(&self) -> bool {
        self.form.format != self.form.format.without_srgb()
    }

    fn load(&self, texel: Texel) -> String {
        let (place, layout) = (self.place, self.layout(texel));
        let at = format!("pl_plane{place}, at + pl_planes[{place}].origin");
        let (fetched, has_bits) = match self.form.reach {
            Reach::Image(ViewKind { storage: false, integer }) => (format!("texelFetch({at}, 0)"), integer),
            Reach::Image(ViewKind { storage: true, integer }) => (format!("imageLoad({at})"), integer),
            Reach::Linear { .. } => (format!("pl_linear{place}(at)"), true),
        };
        match (has_bits, texel) {
            (true, Texel::Bits) => format!("pl_trimmed({layout}u, {fetched})"),
            (true, _) => format!("pl_decode({layout}u, {fetched})"),
            (false, Texel::Bits) => format!("pl_trimmed({layout}u, pl_encode({layout}u, {fetched}))"),
            (false, Texel::Stored) if self.has_curve() => format!("pl_with_curve({fetched})"),
            (false, _) if self.form.format.is_depth() => format!("vec4({fetched}.r, 0, 0, 1)"),
            (false, _) => fetched,
        }
    }

    fn store(&self, texel: Texel) -> String {
        let (place, layout) = (self.place, self.layout(texel));
        let takes_bits = !matches!(self.form.reach, Reach::Image(ViewKind { integer: false, .. }));
        let given = match (takes_bits, texel) {
            (true, Texel::Bits) => "texel".to_owned(),
            (true, _) => format!("pl_encode({layout}u, texel)"),
            (false, Texel::Bits) => format!("pl_decode({layout}u, texel)"),
            (false, Texel::Stored) if self.has_curve() => "pl_without_curve(texel)".to_owned(),
            (false, _) => format!("pl_storable({layout}u, texel)"),
        };
        match self.form.reach {
            Reach::Image(_) if takes_bits => {
                format!("imageStore(pl_plane{place}, at + pl_planes[{place}].origin, pl_trimmed({layout}u, {given}))")
            }
            Reach::Image(_) => format!("imageStore(pl_plane{place}, at + pl_planes[{place}].origin, {given})"),
            Reach::Linear { .. } => format!("pl_linear{place}(at, {given})"),
        }
    }
}
