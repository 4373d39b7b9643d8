//! What only shaders have: their blocks, their own images, and the device's limits.

use planelink::{
    Argument, Dispatch, ErrorKind, Filter, Format, Link, Plane, PlaneDesc, Rect, Route, Scratch, ScratchImage, Shader,
    ShaderFeatures, Step, Variable, Work,
};

use crate::{
    data::{any_texels, assert_close, assert_same, converted, cut, noise, pasted, stirred},
    machine::Machine,
};

const WORDS: Format = Format::R32Uint;
const SIZE: [u32; 2] = [71, 30];
const COUNT: u32 = SIZE[0] * SIZE[1];

fn dispatch(body: &str) -> Dispatch {
    Dispatch::new(&Shader::glsl("case", &format!("#version 460\n{body}")).unwrap())
}

fn stir(input: Plane, output: Plane) -> Step {
    let shader = Shader::glsl_with("stir", planelink_test_kernels::SUITE_SHADERS, &[], &[("stir", "1")]).unwrap();
    Dispatch::new(&shader).over(output).input(input).output(output).into()
}

fn program(link: &mut Link, steps: impl IntoIterator<Item = impl Into<Step>>) -> planelink::Result<Work> {
    // SAFETY: each case's shaders keep to what they are given.
    unsafe { link.program(steps.into_iter().map(Into::into)) }
}

fn planes(link: &mut Link, format: Format) -> [Plane; 2] {
    [PlaneDesc::input("in", format, SIZE[0], SIZE[1]), PlaneDesc::output("out", format, SIZE[0], SIZE[1])]
        .map(|desc| link.plane(desc).unwrap())
}

pub fn a_chain_runs_in_order_with_each_frames_values(machine: &Machine) {
    const STEPS: u32 = 6;
    let shuffle = dispatch(
        "layout(local_size_x = 64) in;
         layout(constant_id = 3) const uint COUNT = 1;
         layout(binding = 0) readonly buffer From { uint from[]; };
         layout(binding = 1) writeonly buffer To { uint to[]; };
         layout(binding = 2) uniform Block { uint salt; };
         layout(push_constant) uniform Push { uint pepper; };
         void main() {
             uint at = gl_GlobalInvocationID.x;
             if (at < COUNT) to[at] = from[(at * 7919 + 13) % COUNT] * 3 + salt + pepper;
         }",
    );
    for (route, mut link) in machine.links() {
        let ([input, output], pepper) = (planes(&mut link, WORDS), Variable::new(0u32));
        link.set_value("salt", 0u32).unwrap();
        let arena = Scratch::zeroed(1 << 15);
        let half =
            |step: u32| arena.range(u64::from(step % 2) << 14..(u64::from(step % 2) << 14) + u64::from(4 * COUNT));
        let chain = (0..STEPS).map(|step| {
            let dispatch = shuffle.clone().constant(3, COUNT).groups([COUNT.div_ceil(64), 1, 1]);
            dispatch
                .argument(half(step))
                .argument(half(step + 1))
                .argument(Argument::frame_value("salt"))
                .argument(&pepper)
                .into()
        });
        let steps = [Step::copy(input, half(0))].into_iter().chain(chain).chain([Step::copy(half(STEPS), output)]);
        let work = program(&mut link, steps).unwrap();
        assert!(work.is_inline() && work.has_only_shaders());

        let contents = any_texels(WORDS, SIZE, 4);
        let [source, targets @ ..] = [(); 6].map(|()| machine.texture(route, WORDS, SIZE, &contents));
        for (salt, target) in (100u32..).zip(&targets) {
            link.set_value("salt", salt).unwrap();
            pepper.set(salt << 8);
            link.submit(&work, &[input.bind(&source), output.bind(target)]).unwrap();
        }
        for (salt, target) in (100u32..).zip(&targets) {
            let wanted = (0..STEPS).fold(bytemuck::pod_collect_to_vec::<u8, u32>(&contents), |from, _| {
                let next = |at: u32| from[((at * 7919 + 13) % COUNT) as usize].wrapping_mul(3);
                (0..COUNT).map(|at| next(at).wrapping_add(salt + (salt << 8))).collect()
            });
            assert_same(WORDS, &machine.read(target), bytemuck::cast_slice(&wanted), (route, salt));
        }
    }
}

pub fn blocks_take_values_number_by_number(machine: &Machine) {
    let show = dispatch(
        "#include \"planelink.glsl\"
         #extension GL_EXT_buffer_reference : require
         layout(buffer_reference) buffer Floats { float at[]; };
         layout(local_size_x = 8) in;
         layout(binding = 0) uniform Block { vec3 tint; float padded[2]; mat3x2 camera; };
         layout(push_constant) uniform Push { Floats table; int width; float gain; int count; };
         void main() {
             float all[8] = {tint.b, padded[1], camera[2][0], camera[0][1], table.at[1], width, gain, count};
             pl_store(pl_output(0), pl_thread_x(), 0, vec4(all[pl_thread_x()]));
         }",
    );
    for (route, mut link) in machine.links() {
        let output = link.plane(PlaneDesc::output("out", Format::R32Float, 8, 1)).unwrap();
        link.set_value("tint", [1f32, 2.0, 3.0]).unwrap();
        link.set_value("pair", [4f32, 5.0]).unwrap();
        link.set_value("camera", [[10f32, 11.0, 12.0], [13.0, 14.0, 15.0]]).unwrap();
        let table = Scratch::with_contents(bytemuck::cast_slice(&[6f32, 7.0]));
        let values =
            ["tint", "pair", "camera"].map(Argument::frame_value).into_iter().chain([(&table).into(), output.width()]);
        let optional =
            [Argument::frame_value_or(["mine.gain", "gain"], 0.5f32), Argument::frame_value_or(["count"], 2i32)];
        let work =
            program(&mut link, [values.chain(optional).fold(show.clone().output(output), Dispatch::argument)]).unwrap();
        let target = machine.texture(route, Format::R32Float, [8, 1], &[0; 32]);
        for (name, value, wanted) in [
            ("other", 0f64, [0.5, 2.0]),
            ("gain", 9.0, [9.0, 2.0]),
            ("mine.gain", 1.0, [1.0, 2.0]),
            ("count", -3.0, [1.0, -3.0]),
        ] {
            link.set_value(name, value).unwrap();
            link.submit(&work, &[output.bind(&target)]).unwrap();
            let seen = bytemuck::pod_collect_to_vec::<u8, f32>(&machine.read(&target));
            assert_eq!(seen, [3.0, 5.0, 12.0, 13.0, 7.0, 8.0, wanted[0], wanted[1]], "{route}");
        }
    }
}

/// Where a texture will not do as it is, an image stands in for it.
pub fn a_shaders_own_images_are_any_plane(machine: &Machine) {
    let mirror = dispatch(
        "layout(local_size_x = 8, local_size_y = 8) in;
         layout(binding = 0) uniform sampler2D from;
         layout(binding = 1, rgba16f) uniform writeonly image2D to;
         void main() {
             ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = imageSize(to);
             if (all(lessThan(at, size))) imageStore(to, at, textureLod(from, (vec2(size.x - 1 - at.x, at.y) + 0.5) / size, 0));
         }",
    );
    let (whole, part) = (Rect::new(0, 0, SIZE[0], SIZE[1]), Rect::new(5, 3, 40, 9));
    let mut link = machine.link(None);
    for (format, rect, route) in [
        (Format::Rgba16Float, whole, Route::IMAGE_INLINE),
        (Format::Rgba16Float, part, Route::BUFFER_INLINE),
        (Format::Rgba8Unorm, whole, Route::BUFFER_INLINE),
        (Format::Rgba8Srgb, part, Route::BUFFER_INLINE),
    ] {
        let ([input, output], texel) = (planes(&mut link, format), format.texel_bytes());
        let work =
            program(&mut link, [mirror.clone().over(output).argument(input.texture(Filter::Nearest)).argument(output)]);
        let [contents, before] =
            [1, 2].map(|seed| converted(&noise(4 * COUNT as usize, seed), Format::Rgba8Unorm, format));
        let [source, target] = [&contents, &before].map(|bytes| machine.texture(route, format, SIZE, bytes));
        let frame =
            link.submit(&work.unwrap(), &[input.bind(&source).rect(rect), output.bind(&target).rect(rect)]).unwrap();
        assert_eq!(link.wait(frame).unwrap().route, route, "{format:?}");
        let rows = cut(&contents, SIZE[0] * texel, texel, rect);
        let mirrored =
            rows.chunks((rect.width * texel) as usize).flat_map(|row| row.chunks(texel as usize).rev().flatten());
        let wanted = pasted(&before, SIZE[0] * texel, texel, rect, &Vec::from_iter(mirrored.copied()));
        assert_close(format, &machine.read(&target), &wanted, 0.001, rect);
    }
}

pub fn results_pass_through_the_links_own_textures(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let [input, output] = planes(&mut link, WORDS);
        let [read, written] = planes(&mut link, WORDS);
        let temporary = link.plane(PlaneDesc::temporary("between", WORDS, SIZE[0], SIZE[1])).unwrap();
        let [within, across] = [(); 2].map(|()| link.texture(WORDS, SIZE[0], SIZE[1]).unwrap());
        for (plane, texture) in [(temporary, &within), (written, &across), (read, &across)] {
            link.keep_bound(plane, texture, Some(input)).unwrap();
        }
        let first = program(&mut link, [stir(input, temporary), stir(temporary, written)]).unwrap();
        let second = program(&mut link, [Step::copy(read, output), stir(input, temporary)]).unwrap();
        let contents = any_texels(WORDS, SIZE, 1);
        for rect in [Rect::new(0, 0, SIZE[0], SIZE[1]), Rect::new(3, 2, 20, 7)] {
            let [source, target] = [(); 2].map(|()| machine.texture(route, WORDS, SIZE, &contents));
            for work in [&first, &second] {
                link.submit(work, &[input.bind(&source).rect(rect), output.bind(&target).rect(rect)]).unwrap();
            }
            let twice = stirred(&stirred(&cut(&contents, SIZE[0] * 4, 4, rect), rect.width), rect.width);
            assert_same(WORDS, &machine.read(&target), &pasted(&contents, SIZE[0] * 4, 4, rect, &twice), (route, rect));
        }
    }
}

pub fn shaders_and_inline_kernels_share_a_program(machine: &Machine) {
    for route in [Route::IMAGE_INLINE, Route::BUFFER_INLINE] {
        let mut link = machine.link(route);
        let [input, output] = planes(&mut link, WORDS);
        let between = [(); 2].map(|()| {
            let plane = link.plane(PlaneDesc::temporary("between", WORDS, SIZE[0], SIZE[1])).unwrap();
            let texture = link.texture(WORDS, SIZE[0], SIZE[1]).unwrap();
            link.keep_bound(plane, &texture, None).map(|()| plane).unwrap()
        });
        let kernel = machine.launch("stir").over(between[1]).argument(between[0]).argument(between[1]);
        let work = program(&mut link, [stir(input, between[0]), kernel.into(), stir(between[1], output)]).unwrap();
        for seed in 0..4 {
            let contents = any_texels(WORDS, SIZE, seed);
            let [source, target] = [(); 2].map(|()| machine.texture(route, WORDS, SIZE, &contents));
            link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
            let wanted = (0..3).fold(contents, |texels, _| stirred(&texels, SIZE[0]));
            assert_same(WORDS, &machine.read(&target), &wanted, route);
        }
    }
}

#[track_caller]
fn assert_refused(link: &mut Link, dispatch: Dispatch, kind: ErrorKind, words: &str) {
    let error = program(link, [dispatch]).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// None of these is ever submitted.
pub fn what_the_device_cannot_run_is_refused(machine: &Machine) {
    let mut link = machine.link(None);
    let support = link.shader_support().unwrap().clone();
    let shared = dispatch(
        "layout(local_size_x_id = 0, local_size_y_id = 1) in;
         layout(constant_id = 2) const uint WORDS = 1;
         shared uint all[WORDS * 2];
         void main() { all[gl_LocalInvocationIndex] = 1; }",
    );
    let most = support.shared_bytes / 8;
    program(&mut link, [shared.clone().constant(2, most)]).unwrap();
    assert_refused(&mut link, shared.clone().constant(2, most + 1), ErrorKind::Unavailable, "bytes of shared memory");
    let crowded = shared.clone().constant(0, support.workgroup_threads / 2).constant(1, 3);
    assert_refused(&mut link, crowded, ErrorKind::Unavailable, "threads in a workgroup");
    assert_refused(&mut link, shared.clone().subgroup_size(3), ErrorKind::Unavailable, "ubgroup");
    let pushed = format!(
        "layout(push_constant) uniform P {{ uint all[{}]; }}; void main() {{ all[0]; }}",
        support.push_bytes / 4 + 1
    );
    assert_refused(&mut link, dispatch(&pushed), ErrorKind::Unavailable, "bytes of push constants");
    let odd = "#extension GL_KHR_cooperative_matrix : require
               #extension GL_KHR_memory_scope_semantics : require
               layout(local_size_x = 64) in;
               shared float one;
               void main() { one = coopmat<float, gl_ScopeSubgroup, 5, 7, gl_MatrixUseAccumulator>(one)[0]; }";
    let words = if support.features.contains(ShaderFeatures::MATRICES) { "5x7 matrix" } else { "cooperativeMatrix" };
    assert_refused(&mut link, dispatch(odd), ErrorKind::Unavailable, words);

    let work = program(&mut link, [shared.groups([1, support.workgroups[1].saturating_add(1), 1])]).unwrap();
    assert!(link.submit(&work, &[]).unwrap_err().to_string().contains("a grid of"));
    let mut on_host = machine.link(Route::HOST_WORKER);
    assert_refused(&mut on_host, dispatch("void main() {}"), ErrorKind::Unavailable, "shaders run only inline");
}

pub fn bad_arguments_are_refused(machine: &Machine) {
    let mut link = machine.link(None);
    let ([input, output], scratch) = (planes(&mut link, WORDS), Scratch::zeroed(1024));
    link.set_value("count", 1u32).unwrap();
    let block = dispatch(
        "layout(binding = 0) buffer B { uint head[8]; }; layout(push_constant) uniform P { float gain; };
                          void main() { head[0] = uint(gain); }",
    );
    let header = dispatch("#include \"planelink.glsl\"\nvoid main() {}");
    let image = dispatch("layout(binding = 0) uniform sampler2D s; void main() { textureSize(s, 0); }");
    for (dispatch, words) in [
        (image.clone().argument(&ScratchImage::new(Format::R8Unorm, &[4], None).unwrap()), "other dimensions"),
        (image.clone().argument(&ScratchImage::new(WORDS, &[4, 4], None).unwrap()), "another format"),
        (dispatch("\nvoid main() { oops; }"), "case:3: 'oops'"),
        (block.clone().argument(&scratch), "no argument is left for \"gain\""),
        (block.clone().argument(&scratch).value(1f32).value(2f32), "takes 2 arguments, but was given 3"),
        (block.clone().argument(scratch.range(..16)).value(1f32), "needs 32 bytes"),
        (block.clone().argument(input).value(1f32), "is no scratch"),
        (block.clone().argument(&scratch).argument(Argument::frame_value("count")), "does not fit \"gain\""),
        (block.clone().argument(&scratch).value(1f32).constant(9, 0), "no specialization constant 9"),
        (block.output(output), "does not include planelink.glsl"),
        (header.output(input), "only read"),
        (image.argument(input), "not both of integers"),
    ] {
        assert_refused(&mut link, dispatch, ErrorKind::Invalid, words);
    }
}
