//! Takes a frame through mpv's stages, as if it were RGB and then also a video of the full range with all its chroma.

use anyhow::Result;

use crate::{
    Frame,
    graph::{Plane, Rect, Source, Texture},
    hooks::Hooks,
};

pub struct Finished {
    pub colour: Texture,
    /// A texture of any size, and its channel that has the alpha.
    pub alpha: (Texture, char),
    /// The size that the passes had given the picture when it was scaled to the output's.
    pub unscaled: [u32; 2],
}

pub fn run(hooks: &mut Hooks<'_>, frame: &Frame) -> Result<Finished> {
    let mut source = Texture::whole(Source::Plane(Plane::Colour), frame.input);
    if !frame.can_sample_colour {
        source = hooks.graph.built_in_pass(source, 4, &[], "loaded()");
    }
    source.hides_alpha = true;
    for (name, plane, size) in [("DEPTH", Plane::Depth, frame.depth), ("MOTION", Plane::Motion, frame.motion)] {
        size.into_iter().for_each(|size| hooks.offer(name, Texture::whole(Source::Plane(plane), size)));
    }
    // Conditions name these sizes at any stage.
    ["LUMA", "CHROMA", "NATIVE", "MAIN"].into_iter().for_each(|name| hooks.offer(name, source));
    let rgb = hooks.run("RGB", source)?;
    let main = through_planes(hooks, rgb)?;
    let main = hooks.run("MAIN", main)?;
    let mut colour = scale(hooks, main, frame.output)?;
    for stage in ["PREOUTPUT", "OUTPUT"] {
        colour = hooks.run(stage, colour)?;
    }
    Ok(Finished { colour, alpha: alpha(hooks, source, frame.output)?, unscaled: main.size })
}

/// Whatever no pass changes is taken from `rgb`, so that its conversion is not needed.
fn through_planes(hooks: &mut Hooks<'_>, rgb: Texture) -> Result<Texture> {
    let plain_luma = hooks.graph.map(rgb, 1, "to_yuv(TEXEL)");
    let plain_chroma = hooks.graph.map(rgb, 2, "to_yuv(TEXEL).yzxw");
    hooks.offer("CHROMA", plain_chroma);
    let luma = hooks.run("LUMA", plain_luma)?;
    let chroma = hooks.run("CHROMA", plain_chroma)?;

    // The luma keeps its texels and its offset, and the chroma is brought to those.
    let ratio = [0, 1].map(|axis| chroma.rect.extent[axis] / luma.rect.extent[axis]);
    let rect = Rect {
        start: [0, 1].map(|axis| chroma.rect.start[axis] - ratio[axis] * luma.rect.start[axis]),
        extent: [0, 1].map(|axis| ratio[axis] * luma.size[axis] as f32),
    };
    let (from, channels) = if chroma == plain_chroma { (rgb, 4) } else { (chroma, 2) };
    let (mut from, texel) = hooks.graph.resampling(Texture { rect, ..from }, luma.size, channels);
    let mut pair = if chroma == plain_chroma { format!("to_yuv({texel}).yz") } else { format!("{texel}.xy") };
    let plain_scaled = hooks.graph.built_in_pass(luma, 2, &[("FROM", from)], &format!("vec4({pair}, 0, 1)"));
    let scaled = hooks.run("CHROMA_SCALED", plain_scaled)?;
    if scaled != plain_scaled {
        (from, pair) = (scaled, "FROM_texOff(0).xy".to_owned());
    }

    hooks.reference = luma.rect;
    let (planes, merged) = ([("FROM", from), ("Y", luma)], format!("vec4(Y_texOff(0).x, {pair}, 1)"));
    let plain_native = hooks.graph.built_in_pass(luma, 4, &planes, &merged);
    Ok(match hooks.run("NATIVE", plain_native)? {
        native if native != plain_native => hooks.graph.map(native, 4, "to_rgb(TEXEL)"),
        _ if [luma, chroma, scaled] == [plain_luma, plain_chroma, plain_scaled] => rgb,
        _ => hooks.graph.built_in_pass(luma, 4, &planes, &format!("to_rgb({merged})")),
    })
}

/// It works on the stored values, unless a pass asks for light.
fn scale(hooks: &mut Hooks<'_>, mut picture: Texture, size: [u32; 2]) -> Result<Texture> {
    let has_sigmoid = hooks.are_at("SIGMOID");
    let is_linear = has_sigmoid || hooks.are_at("LINEAR");
    for (is_wanted, texel, stage) in
        [(is_linear, "linearize(TEXEL)", "LINEAR"), (has_sigmoid, "to_sigmoid(TEXEL)", "SIGMOID")]
    {
        if is_wanted {
            picture = hooks.graph.map(picture, 4, texel);
            picture = hooks.run(stage, picture)?;
        }
    }
    picture = hooks.run("PREKERNEL", picture)?;
    picture = hooks.graph.resampled(picture, size, 4);
    picture = hooks.run("POSTKERNEL", picture)?;
    picture = if has_sigmoid { hooks.graph.map(picture, 4, "from_sigmoid(TEXEL)") } else { picture };
    picture = hooks.run("SCALED", picture)?;
    Ok(if is_linear { hooks.graph.map(picture, 4, "delinearize(TEXEL)") } else { picture })
}

fn alpha(hooks: &mut Hooks<'_>, source: Texture, size: [u32; 2]) -> Result<(Texture, char)> {
    if !hooks.are_at("ALPHA") && !hooks.are_at("ALPHA_SCALED") {
        return Ok((source, 'a'));
    }
    let plane = hooks.graph.map(Texture { hides_alpha: false, ..source }, 1, "TEXEL.aaaa");
    let plane = hooks.run("ALPHA", plane)?;
    let scaled = hooks.graph.resampled(plane, size, 1);
    Ok((hooks.run("ALPHA_SCALED", scaled)?, 'x'))
}
