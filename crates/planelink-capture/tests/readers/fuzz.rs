//! Seeded fuzzing of everything that reads a capture or a dump.

use fastrand::Rng;
use planelink_capture::{BufferExport, Capture, Comparison, ValueType, diff, export_buffer, export_launch, import_d4r};
use serde_json::{Value, json};

use crate::forge::{self, Scratch};
use crate::{FIRST_VERSION, read};

const EDGES: [u64; 12] = [0, 1, 2, 3, 7, 8, 0x20, 1 << 20, u32::MAX as u64, 1 << 32, (1 << 63) - 1, u64::MAX];

/// Gives each round its own generator. A failing test's last line of output names the seed that repeats it.
fn rounds() -> impl Iterator<Item = Rng> {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let first = setting("PLANELINK_FUZZ_SEED", 1);
    (first..first + setting("PLANELINK_FUZZ_ROUNDS", 300)).inspect(|seed| println!("seed {seed}")).map(Rng::with_seed)
}

/// Everything that can be done to a capture with no GPU. Errors are fine, and panics are not.
fn exercise(scratch: &Scratch, original: &Capture, capture: &Capture, launch: u64, random: &mut Rng) {
    let mut rules = Comparison::default();
    rules.value_type =
        *random.choice(&[None, Some(ValueType::F64), Some(ValueType::Bf16), Some(ValueType::I64)]).unwrap();
    (rules.heat_map, rules.changed_only, rules.ulp) = (true, random.bool(), random.bool().then_some(1));
    for (a, b) in [(original, capture), (capture, original)] {
        let buffers = diff(a, b, &rules).into_iter().flat_map(|found| found.first).flat_map(|first| first.buffers);
        buffers
            .flat_map(|buffer| buffer.difference.heat_map)
            .for_each(|map| map.save(&scratch.output("heat")).unwrap());
    }
    let Ok(launch) = capture.launch(launch) else { return };
    let _ = (capture.module_info(&launch), export_launch(capture, &launch, &scratch.output("launch")));
    let mut what = BufferExport::default();
    (what.value_type, what.offset) = (rules.value_type, random.u64(0..2) * 8);
    let name = random.choice(["raw", "a.npy", "a.png"]).unwrap();
    launch.buffers.iter().take(2).for_each(|buffer| drop(export_buffer(capture, buffer, &what, &scratch.output(name))));
}

#[test]
fn a_flipped_bit_is_an_error_or_changes_nothing() {
    let scratch = Scratch::new();
    let expected = read(&scratch.open("original", FIRST_VERSION).unwrap()).0;
    for mut random in rounds() {
        let mut bytes = FIRST_VERSION.to_vec();
        bytes[random.usize(..FIRST_VERSION.len())] ^= 1 << random.u8(..8);
        let Ok(capture) = scratch.open("c", &bytes) else { continue };
        let (launches, ending) = read(&capture);
        assert_eq!(launches, expected[..launches.len()]);
        assert!(ending.is_err() || launches.len() == expected.len());
    }
}

fn mutate(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Object(fields) if !fields.is_empty() && random.u8(..20) > 0 => {
            let field = random.usize(..fields.len());
            mutate(fields.values_mut().nth(field).unwrap(), random);
        }
        Value::Array(items) if !items.is_empty() => match (random.u8(..8), random.usize(..items.len())) {
            (0, at) => drop(items.remove(at)),
            (1, at) => items.push(items[at].clone()),
            (2, at) => items.swap(0, at),
            (_, at) => mutate(&mut items[at], random),
        },
        Value::Number(_) => *value = json!(random.choice(EDGES)),
        Value::Bool(flag) => *flag = !*flag,
        Value::String(text) if random.bool() => text.truncate(random.usize(..=text.len() / 2) * 2),
        _ => *value = random.choice([json!(null), json!(0), json!("../x"), json!([])]).unwrap(),
    }
}

#[test]
fn forged_launches_with_good_checksums_cause_no_panic() {
    let (scratch, mut accepted, mut refused) = (Scratch::new(), 0, 0);
    let original = scratch.open("original", FIRST_VERSION).unwrap();
    for mut random in rounds() {
        let launch = random.usize(..4);
        let forged = forge::edited(FIRST_VERSION, launch, |value| {
            for _ in 0..random.u8(1..3) {
                // Most of what can go wrong is in the buffers.
                let buffers = random.bool() && value.get("buffers").is_some();
                mutate(if buffers { &mut value["buffers"] } else { value }, &mut random);
            }
        });
        let capture = scratch.open("c", &forged).unwrap();
        *(if capture.launch(launch as u64).is_ok() { &mut accepted } else { &mut refused }) += 1;
        exercise(&scratch, &original, &capture, launch as u64, &mut random);
    }
    assert!(accepted + refused < 100 || (accepted > 10 && refused > 10), "{accepted} accepted, {refused} refused");
}

#[test]
fn a_garbled_dump_is_refused_or_gives_a_sound_capture() {
    const MANIFEST: &str =
        "kernel k \n launch 1 1 1 1 1 1 0 \n args 16 \n alloc 0 0x1000 8 \n pointer 0 0 4 \n texture 8";
    const OUTPUTS: [&str; 2] = [
        "launch- 1 -k-arg 0 -buffer-base 0x1000 + 0x4 -fmt-1.bin",
        "launch- 1 -k-arg 8 -texture- 2 x 1 x 1 -fmt 32 .bin",
    ];
    for mut random in rounds() {
        let mut garble = |text: &str, glue| {
            let word =
                |word: &str| if random.u8(..30) == 0 { random.choice(EDGES).unwrap().to_string() } else { word.into() };
            text.split(' ').map(word).collect::<Vec<_>>().join(glue)
        };
        let scratch = Scratch::new();
        scratch.write("d/replay-1-k/manifest.txt", garble(MANIFEST, " ").as_bytes());
        scratch.write("d/replay-1-k/args.bin", [0x1004_u64, 5].map(u64::to_le_bytes).as_flattened());
        scratch.write("d/replay-1-k/alloc-0.bin", &[1; 8]);
        OUTPUTS.iter().for_each(|name| drop(scratch.write(&format!("d/{}", garble(name, "")), &[2; 8])));
        let module =
            scratch.write("m", b".version 7.0\n.target sm_52\n.entry k(.param .u64 a, .param .u64 b) { ret; }");
        match import_d4r(&[scratch.path("d")], &[module], &scratch.output("c")) {
            Ok(_) => read(&Capture::open(scratch.path("c")).unwrap()).1.unwrap(),
            Err(_) => assert_eq!(scratch.names(""), ["d", "m"]),
        }
    }
}
