use proptest::prelude::*;

use super::*;

fn roomy() -> ShaderSupport {
    let descriptors = DescriptorLimits {
        sets: 4,
        samplers: 2,
        sampled_images: 2,
        storage_images: 2,
        uniform_blocks: 2,
        storage_blocks: 2,
        all: 8,
    };
    ShaderSupport {
        device: "the device".into(),
        workgroup_size: [256; 3],
        workgroup_threads: 256,
        shared_bytes: 1024,
        push_bytes: 128,
        uniform_bytes: 1024,
        descriptors,
        ..ShaderSupport::default()
    }
}

fn compiled(body: &str) -> Arc<[u32]> {
    Shader::glsl("test", &format!("#version 460\n{body}")).unwrap().compile(&Header::default()).unwrap()
}

#[test]
fn a_missing_feature_says_whether_the_device_has_it() {
    let halves = compiled(
        "#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
         shared float16_t h; void main() { h *= 2.0hf; }",
    );
    let refusal = |support| examine(&halves, &[], &support).unwrap_err().to_string();
    assert_eq!(refusal(roomy()), "it needs shaderFloat16, which the device lacks");
    assert!(
        refusal(ShaderSupport { not_enabled: ShaderFeatures::FLOAT16, ..roomy() })
            .contains("has but was not created with")
    );
    examine(&halves, &[], &ShaderSupport { features: ShaderFeatures::FLOAT16, ..roomy() }).unwrap();
}

#[test]
fn a_matrix_must_have_one_of_the_devices_shapes() {
    let shape = MatrixShape { m: 16, n: 8, k: 16, factors: MatrixNumber::Float(16), sums: MatrixNumber::Float(32) };
    let support = ShaderSupport { features: ShaderFeatures::all(), matrices: vec![shape], ..roomy() };
    let code = compiled(
        "#extension GL_KHR_cooperative_matrix : require
         #extension GL_KHR_memory_scope_semantics : require
         layout(constant_id = 0) const int COLUMNS = 8;
         shared float one;
         void main() { one = coopmat<float, gl_ScopeSubgroup, 16, COLUMNS, gl_MatrixUseAccumulator>(one)[0]; }",
    );
    examine(&code, &[], &support).unwrap();
    let error = examine(&code, &[(0, 16)], &support).unwrap_err().to_string();
    assert!(error.contains("a 16x16 matrix") && error.ends_with("its products are 16x8x16"), "{error}");
}

#[test]
fn shared_memory_is_counted_with_its_padding() {
    let fits = |count: u32| {
        let code = compiled(&format!("shared float one; shared vec3 all[{count}]; void main() {{ all[0].x = one; }}"));
        examine(&code, &[], &roomy()).is_ok()
    };
    assert_eq!([fits(63), fits(64)], [true, false]);
}

#[test]
fn a_source_is_read_as_people_save_it_and_errors_name_the_users_line() {
    let folder = std::env::temp_dir().join(crate::cache::unique_name());
    std::fs::create_dir_all(folder.join("parts")).unwrap();
    std::fs::write(folder.join("parts/one.h"), "\u{feff}#include \"../two.h\"\r\n").unwrap();
    std::fs::write(folder.join("two.h"), "\r\nint two() { return BROKEN; }\r\n").unwrap();
    let (path, text) = (
        folder.join("main.comp"),
        "\u{feff}// é\r\n#version 460\r\n#include \"parts/one.h\"\r\nvoid main() { two(); }",
    );
    std::fs::write(&path, text).unwrap();
    let shaders = [&[("BROKEN", "2")][..], &[]]
        .map(|macros| Shader::glsl_with(path.to_str().unwrap(), text, &[], macros).unwrap());
    std::fs::remove_dir_all(folder).unwrap();
    shaders[0].compile(&Header::default()).unwrap();
    let error = shaders[1].compile(&Header::default()).unwrap_err().to_string();
    assert!(error.contains("two.h:2: 'BROKEN'"), "{error}");
}

#[test]
fn spirv_is_taken_in_either_byte_order_and_nothing_else_is() {
    let words = compiled("void main() {}");
    for bytes in [u32::to_le_bytes, u32::to_be_bytes].map(|order| Vec::from_iter(words.iter().copied().flat_map(order)))
    {
        assert_eq!(Shader::spirv("test", &bytes).unwrap().compile(&Header::default()).unwrap(), words);
        assert!(Shader::spirv("test", &bytes[..bytes.len() - 1]).is_err());
    }
    assert!(Shader::spirv("test", b"#version 460").unwrap_err().to_string().contains("not SPIR-V"));
    assert!(examine(&words[..words.len() - 1], &[], &roomy()).is_err());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damaged_spirv_is_never_a_panic(changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..80u32, any::<u32>()]), 1..6)) {
        static WHOLE: std::sync::LazyLock<Arc<[u32]>> = std::sync::LazyLock::new(|| compiled(
            "layout(local_size_x_id = 0) in;
             layout(constant_id = 1) const int N = 2;
             struct S { mat3 m; ivec2 v[2]; };
             layout(binding = 0) uniform U { S s[2]; };
             layout(binding = 1) buffer B { vec4 head; float tail[]; };
             layout(binding = 2, r32f) uniform image2D picture;
             layout(push_constant) uniform P { float gain; };
             shared S kept[N * 2];
             void main() { kept[0] = s[1]; tail[0] = gain + imageLoad(picture, ivec2(0)).r; }",
        ));
        examine(&WHOLE, &[(1, 2)], &roomy()).unwrap();
        let mut words = WHOLE.to_vec();
        changes.into_iter().for_each(|(place, word)| *place.get_mut(&mut words) = word);
        let _ = examine(&words, &[(1, 2)], &roomy());
    }
}
