//! Reading and checking.

use planelink::ErrorKind;
use planelink_model::Model;
use planelink_test_kernels::models::{adder, enlarger};
use serde_json::{Value, json};

use crate::built;

fn refusal(bytes: &[u8]) -> String {
    Model::read(bytes).unwrap_err().to_string()
}

#[test]
fn a_model_survives_its_file() {
    let bytes = built(&enlarger(&[[8, 4], [16, 16]], Some(1))).unwrap().to_bytes().unwrap();
    let model = Model::read(&bytes[..]).unwrap();
    assert_eq!(model.to_bytes().unwrap(), bytes);
    let summary = model.summary();
    assert_eq!((summary.margin, summary.programs[1].outputs[0].width, &*summary.values[0].name), (Some(1), 32, "gain"));
    assert_eq!(model.plane_size("output", [101, 7]).unwrap(), [202, 14]);
}

#[test]
fn any_damage_to_a_file_is_found() {
    let bytes = built(&adder()).unwrap().to_bytes().unwrap();
    for at in 0..bytes.len() {
        assert!(refusal(&bytes[..at]).contains(if at < 8 { "not a model" } else { "truncated" }), "{at}");
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        refusal(&changed);
    }
    let mut newer = bytes;
    newer[8] = 2;
    assert_eq!(Model::read(&newer[..]).unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn what_reaches_outside_its_memory_is_refused() {
    for (place, value, expected) in [
        ("/programs/0/inputs/0/strides/0", json!(u32::MAX), "reaches past"),
        ("/programs/0/outputs/0/at/1", json!(u64::MAX), "reaches past"),
        ("/programs/0/inputs/0/at/1", json!(2), "not aligned"),
        ("/programs/0/inputs/0/size/0", json!(0), "is 0x4"),
        ("/programs/0/values/0/0", json!("state"), "reaches past"),
        ("/programs/0/steps/0/fill/bytes", json!(1 << 20), "step 0 reaches past"),
        ("/programs/0/steps/1/launch/arguments/4/1", json!(25), "step 1 reaches past"),
        ("/programs/0/steps/1/launch/module", json!(1), "not there"),
        ("/programs/0/steps/2/copy/to/1", json!(3000), "step 2 reaches past"),
        ("/programs/0/constant/contents/0/0", json!(17), "past its end"),
        ("/programs/0/constant/contents/0/1/0", json!(u64::MAX), "outside the data"),
        ("/programs/0/work/bytes", json!(1u64 << 40), "the limit"),
        ("/programs/0/outputs", json!([]), "other planes"),
        ("/modules/0/1", json!(1 << 30), "outside the data"),
        ("/inputs/0/channels", json!(5), "5 channels"),
        ("/outputs/0/name", json!("colour"), "taken"),
        ("/outputs/0/name", json!("\u{1b}[2J"), "control"),
        ("/values/0/shape", json!([2]), "gain"),
        ("/margin", json!(2), "leaves nothing"),
    ] {
        let mut description = enlarger(&[[8, 4]], None);
        *description.pointer_mut(place).unwrap() = value;
        let error = built(&description).unwrap_err().to_string();
        assert!(error.contains(expected), "{place}: {error}");
    }
}

fn change(value: &mut Value, random: &mut fastrand::Rng) {
    let goes_deeper = random.u8(..12) > 0;
    match value {
        Value::Array(items) => match random.usize(..items.len().max(1)) {
            at if goes_deeper && at < items.len() => change(&mut items[at], random),
            at => items.truncate(at),
        },
        Value::Object(fields) => change(random.choice(fields.values_mut()).unwrap(), random),
        _ => {
            let edge = (1u64 << random.u8(..64)).wrapping_sub(random.u64(..2));
            let small = random.u8(..40);
            *value = random.choice([json!(edge), json!(edge), json!(small), json!("state"), json!(null)]).unwrap();
        }
    }
}

/// The description of a model with up to three random changes.
pub fn mutant(seed: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut description = if random.bool() { adder() } else { enlarger(&[[8, 8]], random.bool().then_some(1)) };
    (0..random.u8(1..4)).for_each(|_| change(&mut description, &mut random));
    description
}

#[test]
fn no_description_causes_a_panic() {
    let sound = (0..20_000).filter_map(|seed| built(&mutant(seed)).ok()).inspect(|model| {
        let name = &model.summary().outputs[0].name;
        [[1, 1], [100, 30_000], [u32::MAX; 2]].into_iter().for_each(|size| drop(model.plane_size(name, size)));
    });
    assert!((1000..19_000).contains(&sound.count()));
}
