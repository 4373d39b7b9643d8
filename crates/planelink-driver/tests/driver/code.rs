//! Reading modules without a driver.

use std::io::Read;

use planelink_driver::{Code, CodeKind};

use crate::{AMD_BUNDLE, COMPRESSED_FATBIN, PTX, mixed_parameters, parameters};

const HEAD: &str = ".version 7.0\n.target sm_70\n.address_size 64\n";

/// What the compressed bundle holds.
fn plain_bundle() -> &'static [u8] {
    let mut bytes = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(&AMD_BUNDLE[24..]).unwrap().read_to_end(&mut bytes).unwrap();
    bytes.leak()
}

/// The bundle's first code object, which runs to the next one's page.
fn amd_object() -> &'static [u8] {
    let bundle = plain_bundle();
    let word = |at: usize| u64::from_le_bytes(bundle[at..at + 8].try_into().unwrap()) as usize;
    let second_entry = 56 + word(48);
    &bundle[word(second_entry)..][..word(second_entry + 8)]
}

fn readable_binaries() -> [(&'static [u8], CodeKind); 7] {
    [
        (include_bytes!("../data/sm_90.cubin"), CodeKind::Cubin),
        (include_bytes!("../data/sm_120.cubin"), CodeKind::Cubin),
        (include_bytes!("../data/plain.fatbin"), CodeKind::Fatbin),
        (COMPRESSED_FATBIN, CodeKind::Fatbin),
        (AMD_BUNDLE, CodeKind::AmdCodeObject),
        (plain_bundle(), CodeKind::AmdCodeObject),
        (amd_object(), CodeKind::AmdCodeObject),
    ]
}

#[test]
fn every_format_gives_the_same_kernels() {
    for (bytes, kind) in readable_binaries().into_iter().chain([(PTX, CodeKind::Ptx)]) {
        let code = Code::new(bytes).unwrap();
        assert_eq!(code.kind(), kind);
        let mut entries = code.entries().unwrap();
        entries.sort();
        assert_eq!(entries, ["mixed", "nothing", "reverse"], "{code:?}");
        assert_eq!(code.parameters("mixed"), Some(mixed_parameters()), "{code:?}");
        assert_eq!(code.parameters("nothing"), Some(Vec::new()), "{code:?}");
        assert_eq!(code.parameters("absent"), None);
        assert!(code.bytes().starts_with(bytes) && code.bytes().as_ptr().addr().is_multiple_of(8));
    }
}

#[test]
fn a_fatbin_that_cannot_be_unpacked_is_accepted_with_its_kernels_unknown() {
    let code = crate::unreadable_fatbin();
    assert_eq!((code.kind(), code.entries(), code.parameters("mixed")), (CodeKind::Fatbin, None, None));
}

#[test]
fn ptx_gets_exactly_one_terminator() {
    for padding in 0..3 {
        let code = Code::new(&[PTX, &vec![0; padding]].concat()).unwrap();
        assert_eq!(code.bytes(), [PTX, &[0]].concat());
    }
}

#[test]
fn ptx_may_have_a_byte_order_mark() {
    let marked = format!("\u{feff}{}", str::from_utf8(PTX).unwrap());
    for file in [marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes()] {
        assert_eq!(Code::new(&file).unwrap().bytes(), [PTX, &[0]].concat());
    }
}

#[test]
fn amd_metadata_that_nests_without_end_leaves_the_kernels_unknown() {
    let mut object = amd_object().to_vec();
    let start = object.windows(8).position(|name| name == b"AMDGPU\0\0").unwrap() + 8;
    object[start..start + 1000].fill(0x91);
    assert_eq!(Code::new(&object).unwrap().entries(), None);
}

#[test]
fn ptx_is_read_past_comments_pointers_and_declarations() {
    let text = format!(
        r#"/* .entry no() {{ */ // }}
        {HEAD}.file 1 "a // b }}.cu"
        .extern .entry declared(.param .u32 a);
        .func (.param .b32 out) helper(.param .b32 a) {{ ret; }}
        .visible .entry k$1(.param .u8 a, .param .u64 .ptr.global.align 16 b, // a pointer
                            .param .align 0x10 .b8 c[3], .param .f32 d[2][3]) .maxntid 32, 8, 1 .pragma "nounroll";
        {{ {{ ret; }} }}
        .entry bare {{ ret; }}
        .entry opaque(.param .texref t) {{ ret; }}"#
    );
    let code = Code::new(text.as_bytes()).unwrap();
    assert_eq!(code.entries().unwrap(), ["k$1", "bare", "opaque"]);
    assert_eq!(code.parameters("k$1"), Some(parameters(&[(0, 1), (8, 8), (16, 3), (20, 24)])));
    assert_eq!(code.parameters("bare"), Some(Vec::new()));
    assert_eq!(code.parameters("opaque"), None);
}

#[test]
fn every_truncation_is_refused() {
    for bytes in readable_binaries().map(|(bytes, _)| bytes).into_iter().chain([COMPRESSED_FATBIN]) {
        for length in (0..bytes.len()).rev().step_by(bytes.len() / 500 + 1).chain(0..200) {
            assert!(Code::new(&bytes[..length]).is_err(), "{length} of {} bytes", bytes.len());
        }
    }
    let kernel = ".entry k(.param .u32 a) { ret; }";
    for length in ".entry".len()..kernel.len() {
        let error = Code::new(format!("{HEAD}{}", &kernel[..length]).as_bytes()).unwrap_err();
        assert!(error.to_string().contains("truncated"), "{error}");
    }
}

#[test]
fn foreign_bytes_are_refused_by_name() {
    let refusal = |bytes: &[u8]| Code::new(bytes).unwrap_err().to_string();
    for bytes in [&b""[..], b"\0\0\0\0", b"\x89PNG\r\n", b"__global__ void k() {}", b"// only a comment"] {
        assert!(refusal(bytes).contains("not PTX, a cubin, a fatbin or an AMD code object"));
    }
    let mut for_x86 = amd_object().to_vec();
    for_x86[18] = 62;
    assert!(refusal(&for_x86).contains("for a CPU"));
}

#[test]
fn damage_is_refused_or_read_without_a_panic() {
    let mut state = 1u64;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    for bytes in readable_binaries().map(|(bytes, _)| bytes).into_iter().chain([PTX, COMPRESSED_FATBIN]) {
        let mut refused = 0;
        for _ in 0..400 {
            let mut damaged = bytes.to_vec();
            for region in [bytes.len(), bytes.len(), 4096.min(bytes.len()), 256] {
                let at = random(region - 8);
                damaged[at..at + 1 + random(8)].fill([0, 0xff, 0x7f, random(256) as u8][random(4)]);
            }
            refused += usize::from(Code::new(&damaged).is_err());
        }
        assert!(refused > 0);
    }
}

#[test]
fn pointers_to_device_functions_are_found_in_machine_code() {
    let uses = planelink_driver::Survey::uses_function_pointers;
    assert!(uses(include_bytes!("../data/pointers.cubin")) && uses(include_bytes!("../data/pointers-separate.cubin")));
    assert!(!uses(include_bytes!("../data/sm_90.cubin")) && !uses(include_bytes!("../data/compressed.fatbin")));
}
