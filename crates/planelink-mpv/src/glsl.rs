//! Writes the compute shader around a pass's body. Sizes are uniforms, so a new size seldom needs a new shader.

use std::fmt::Write;

use crate::{
    Argument, Dispatch, Encoding, File, Frame, Image,
    graph::{Bound, Node},
    resources::Resource,
};

/// What the last pass calls the texture that has the alpha.
pub const ALPHA: &str = "pl_alpha";
const THREADS: [u32; 2] = [16, 8];
/// A driver on the CPU is quickest along rows.
const CPU_THREADS: [u32; 2] = [64, 2];
const HALVES: &str = "GL_EXT_shader_explicit_arithmetic_types_float16";

pub enum Target {
    Image(Image),
    /// With the channel of [`ALPHA`] that has the alpha.
    Output {
        alpha: char,
    },
}

struct Writer {
    source: String,
    bindings: usize,
}

impl Writer {
    fn line(&mut self, text: impl AsRef<str>) {
        _ = writeln!(self.source, "{}", text.as_ref());
    }

    fn declare(&mut self, layout: &str, declaration: &str) {
        self.line(format!("layout(binding = {}{layout}) {declaration};", self.bindings));
        self.bindings += 1;
    }

    fn texture(&mut self, place: usize, Bound { names, texture, shift }: &Bound, node: &Node<'_>, frame: &Frame) {
        let (raw, facts) = (format!("pl_texture{place}"), format!("pl_facts[{}]", 3 * place + 3));
        let (rect, moved) = (format!("pl_facts[{}]", 3 * place + 4), format!("pl_facts[{}].xy", 3 * place + 5));
        self.declare("", &format!("uniform sampler2D {raw}"));
        let shown = |texel: String| if texture.hides_alpha { format!("vec4({texel}.rgb, 1.0)") } else { texel };
        let moved = if *shift == [0.0; 2] { String::new() } else { format!(" + {moved}") };
        let mut near = format!("textureLod({raw}, pl_position{moved} + {facts}.zw * vec2(offset), 0.0)");
        if frame.is_cpu && texture.size == node.size && moved.is_empty() && node.compute.is_none() {
            near = format!("pl_near({raw}, {facts}, vec2(offset))");
        }
        let name = &names[0];
        for (ending, text) in [
            ("raw", raw.clone()),
            ("pos", format!("(pl_position{moved})")),
            ("map(texel)", format!("((vec2(texel) + 0.5) * pl_facts[0].zw{moved})")),
            ("size", format!("{facts}.xy")),
            ("pt", format!("{facts}.zw")),
            ("off", format!("{rect}.xy")),
            ("mul", "1.0".to_owned()),
            ("rot", "mat2(1.0)".to_owned()),
            ("tex(position)", shown(format!("textureLod({raw}, position, 0.0)"))),
            ("texOff(offset)", shown(near)),
            ("gather(position, channel)", format!("textureGather({raw}, position, channel)")),
        ] {
            self.line(format!("#define {name}_{ending} {text}"));
            let ending = ending.split('(').next().unwrap_or(ending);
            names[1..].iter().for_each(|alias| self.line(format!("#define {alias}_{ending} {name}_{ending}")));
        }
        if node.origin.is_none() {
            self.line(format!("#define {name}_rect {rect}"));
        }
    }

    fn resource(&mut self, (name, resource): &(String, Resource)) {
        match resource {
            Resource::Texture(image, sampling) => {
                let (sign, axes) = (if image.encoding == Encoding::Uint32 { "u" } else { "" }, image.size.len());
                if sampling.is_some() {
                    self.declare("", &format!("uniform {sign}sampler{axes}D {name}"));
                    self.line(format!("#define {name}_tex(position) textureLod({name}, position, 0.0)"));
                } else {
                    self.declare(
                        &format!(", {}", image.qualifier()),
                        &format!("coherent uniform {sign}image{axes}D {name}"),
                    );
                }
            }
            Resource::Buffer { members, is_storage, .. } => {
                let (layout, access) = if *is_storage { (", std430", "coherent") } else { (", std140", "readonly") };
                self.declare(layout, &format!("{access} buffer pl_Buffer{} {{ {members}}}", self.bindings));
            }
        }
    }
}

/// Each size comes with its inverse. The shader has them as `pl_facts`.
fn facts(node: &Node<'_>, frame: &Frame) -> Vec<f32> {
    let sized = |size: [u32; 2]| [size.map(|side| side as f32), size.map(|side| 1.0 / side as f32)].concat();
    let mut facts =
        [sized(node.size), node.reference.start.into(), node.reference.extent.into(), sized(frame.output)].concat();
    for Bound { texture, shift, .. } in &node.textures {
        let shift = [0, 1].map(|axis| shift[axis] / texture.size[axis] as f32);
        facts.extend(
            sized(texture.size).into_iter().chain([texture.rect.start, texture.rect.extent, shift, [0.0; 2]].concat()),
        );
    }
    facts
}

/// `arguments` has those for the node's textures, its resources and its image.
pub fn dispatch(
    node: &Node<'_>,
    file: Option<(&File, &[f64])>,
    frame: &Frame,
    target: &Target,
    mut arguments: Vec<Argument>,
) -> Dispatch {
    let mut out = Writer { source: "#version 450\n".to_owned(), bindings: 0 };
    let (loads_colour, stores_output) =
        (node.textures.is_empty() && file.is_none(), matches!(target, Target::Output { .. }));
    let has_quads = node.compute.is_none() && ["dFdx", "dFdy", "fwidth"].iter().any(|name| node.body.contains(name));
    let [tile, threads] = node.compute.unwrap_or([if frame.is_cpu { CPU_THREADS } else { THREADS }; 2]);
    for (name, is_on) in [("LOADS_COLOUR", loads_colour), ("HAS_FLOATS", frame.has_floats), ("HAS_QUADS", has_quads)] {
        out.line(format!("#define PL_{name} {}", u8::from(is_on)));
    }
    out.line(format!("#define PL_LUMA vec2({:?}, {:?})", frame.luma[0], frame.luma[1]));
    if has_quads {
        out.line("#extension GL_KHR_shader_subgroup_quad : require");
    }
    if loads_colour || stores_output {
        out.line("#include \"planelink.glsl\"");
    }
    out.line(format!("layout(local_size_x = {}, local_size_y = {}) in;", threads[0], threads[1]));
    node.textures.iter().enumerate().for_each(|(place, bound)| out.texture(place, bound, node, frame));
    file.iter()
        .flat_map(|(file, _)| node.resources.iter().map(|at| &file.resources[*at]))
        .for_each(|resource| out.resource(resource));
    if let Target::Image(image) = target {
        out.declare(&format!(", {}", image.qualifier()), "writeonly uniform image2D out_image");
    }

    let (facts, mut defined) = (facts(node, frame), String::new());
    let mut members = format!("vec4 pl_facts[{}]; int frame; float pl_colour_space; ", facts.len() / 4);
    arguments.extend([Argument::Floats(facts), Argument::FrameNumber, Argument::ColourSpace]);
    for (place, (parameter, value)) in
        file.iter().flat_map(|(file, values)| file.parameters.iter().zip(*values)).enumerate()
    {
        let name = &parameter.name;
        if parameter.is_constant {
            _ = writeln!(defined, "#define {name} {}", parameter.literal(*value));
        } else if node.body.contains(name) {
            _ = write!(members, "{} pl_parameter{place}; ", parameter.number.glsl());
            _ = writeln!(defined, "#define {name} pl_parameter{place}");
            arguments.push(Argument::Parameter(place));
        }
        parameter.words.iter().enumerate().for_each(|(number, word)| _ = writeln!(defined, "#define {word} {number}"));
    }
    out.declare("", &format!("uniform pl_Uniforms {{ {members}}}"));
    out.line(include_str!("glsl/built_in.glsl"));

    // It comes before the body, whose macros could break it.
    out.line(match (node.compute, target) {
        (Some(_), _) => "void hook();\nvoid main() { hook(); }".to_owned(),
        (_, Target::Image(_)) => main("imageStore(out_image, pl_texel, texel)"),
        (_, Target::Output { alpha }) => {
            let alpha = format!("textureLod({ALPHA}_raw, pl_position, 0.0).{alpha}");
            main(&format!(
                "pl_store_stored(pl_output(0), pl_texel.x, pl_texel.y, vec4(pl_given_back(texel.rgb), {alpha}))"
            ))
        }
    });
    out.line(format!("{defined}#line {}", node.origin.map_or(1, |(_, line)| line)));
    // The compiler defines that name whatever the device has, and files test for it.
    out.line(if frame.has_halves {
        node.body.to_string()
    } else {
        node.body.replace(&format!("def {HALVES}"), "def PL_HAS_HALVES")
    });
    let groups = [0, 1].map(|axis| node.size[axis].div_ceil(tile[axis]));
    Dispatch {
        file: node.origin.map(|(file, _)| file),
        source: out.source,
        groups,
        loads_colour,
        stores_output,
        arguments,
    }
}

/// A thread beyond the edge works too where its neighbours take differences with it.
fn main(store: &str) -> String {
    format!(
        "vec4 hook();\nvoid main() {{\n    bool is_inside = all(lessThan(vec2(pl_texel), pl_facts[0].xy));\n    \
         if (!is_inside && PL_HAS_QUADS == 0) return;\n    vec4 texel = hook();\n    if (is_inside) {store};\n}}"
    )
}
