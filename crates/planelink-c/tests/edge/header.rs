//! The committed header is the one that the source gives.

const PATH: &str = "generated/planelink.h";

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let mut generated = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate().unwrap().write(&mut generated);
    let generated = String::from_utf8(generated).unwrap();
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(PATH, &generated).unwrap();
    }
    let committed = std::fs::read_to_string(PATH).unwrap();
    let difference = generated.lines().zip(committed.lines()).find(|(new, old)| new != old);
    assert!(
        generated == committed,
        "{PATH} is out of date at {difference:?}. If the change is meant, run:\n\
         UPDATE_HEADER=1 cargo test -p planelink-c header"
    );
}

#[test]
fn the_header_numbers_formats_as_the_kernel_header_does() {
    let header = std::fs::read_to_string(PATH).unwrap();
    let list = planelink::KERNEL_HEADER.split_once("enum pl_format {").unwrap().1.split_once('}').unwrap().0;
    let names: Vec<_> = list.split(',').map(|name| name.trim().trim_end_matches(" = 1")).collect();
    assert_eq!(names.len(), planelink::Format::ALL.len());
    for (name, code) in names.iter().zip(1..) {
        let line = format!("#define PLANELINK_FORMAT_{} {code}\n", name.trim_start_matches("PL_"));
        assert!(header.contains(&line), "{line}");
    }
}
