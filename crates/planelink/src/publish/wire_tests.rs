use proptest::prelude::*;

use super::*;
use crate::Format;

fn offer(planes: usize, name: &str) -> Message {
    let plane = PlaneInfo {
        name: name.to_owned(),
        access: Access::ReadWrite,
        format: Format::Rgba16Float,
        planar: true,
        nchw: false,
        width: 3,
        height: 2,
    };
    let pci = Some(PciAddress { domain: 1, bus: 2, device: 3, function: 4 });
    Message::Offer(Offer {
        mode: Mode::LatestFrame,
        compute: Compute::Hip,
        routes: vec![Route::BUFFER_WORKER, Route::HOST_WORKER],
        timeout: Duration::from_secs(2),
        device: GraphicsInfo { name: name.to_owned(), uuid: Some([7; 16]), pci, ..GraphicsInfo::default() },
        planes: vec![plane; planes],
    })
}

/// Where the list of values starts in the specimen `Frame`.
const VALUES_AT: usize = 49;

/// Every message in this version.
fn specimens() -> Vec<(Message, &'static str)> {
    let placed =
        Placed { buffer: 2, new_bytes: 256, dedicated: true, width: 3, height: 2, pitch: 16, channel_stride: 32 };
    let layouts = vec![Layout { format: Format::R32Float, planar: false }];
    let usage = Usage { read_only: false, nchw: true };
    let mut values = Values::default();
    values.set("j", [[1u32, 2]].into()).unwrap();
    vec![
        (Message::Hello { version: VERSION }, "01 706c616e656c696e6b 0200 0200"),
        (
            offer(1, "a"),
            "02 02 02 020203 d0070000 010061 0107070707070707070707070707070707 000000000000000000 \
             0101000000020000000300000004000000 01 010061 03 1100 01 03000000 02000000",
        ),
        (Message::Accept { route: Route::BUFFER_SEMAPHORE, layouts, usage }, "03 01 01 1200 00 00 01"),
        (Message::Welcome, "04"),
        (Message::Next, "05"),
        (
            Message::Frame {
                value: 1,
                number: 9,
                with_semaphores: true,
                planes: vec![placed],
                values,
                name: "a".into(),
            },
            "06 0100000000000000 0900000000000000 01 01 02 0001000000000000 01 03000000 02000000 10000000 \
             2000000000000000 01 01006a 04 020102 0800 0100000002000000 010061",
        ),
        (
            Message::Release { value: 1, failure: Some("no".into()), kept: vec![5] },
            "07 0100000000000000 01 02006e6f 01 05000000000000000000000000000000",
        ),
        (Message::Goodbye { reason: Reason::Closed, text: String::new() }, "08 01 0000"),
    ]
}

#[test]
fn every_message_keeps_its_bytes() {
    for (message, hex) in specimens() {
        let mut bytes = message.encode();
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), hex.replace(' ', ""));
        assert_eq!(format!("{:?}", Message::decode(&bytes).unwrap()), format!("{message:?}"));
        assert!((0..bytes.len()).all(|length| Message::decode(&bytes[..length]).is_err()), "{message:?}");
        bytes.push(0);
        assert_eq!(Message::decode(&bytes).unwrap_err(), Malformed("a message that goes on after its last field"));
    }
}

#[test]
fn a_damaged_list_of_values_is_an_error() {
    let start = &specimens()[5].0.encode()[..VALUES_AT];
    let decode =
        |values: &[&[u8]]| Message::decode(&[start, &[values.len() as u8], &values.concat(), b"\0\0"].concat());
    let good: &[u8] = b"\x01\0j\x04\0\x04\0abcd";
    assert!(matches!(decode(&[good]), Ok(Message::Frame { values, .. }) if values.iter().len() == 1));
    for (damaged, what) in [
        (&b"\x01\0k\x07\0\x04\0abcd"[..], "a value of an unknown type"),
        (b"\x01\0k\x04\0\x03\0abc", "a value whose shape or length is wrong"),
        (b"\x01\0k\x04\x03\x01\x01\x01\x04\0abcd", "a value whose shape or length is wrong"),
        (b"\x01\0k\x04\0\x40\0abcd", "a message that ends too soon"),
        (b"\x01\0\xff\x04\0\x04\0abcd", "text that is too long or not UTF-8"),
        (b"\0\0\x04\0\x04\0abcd", "a value with a bad name, or too many values"),
        (good, "two values of one name"),
    ] {
        assert_eq!(decode(&[good, damaged]).unwrap_err(), Malformed(what));
    }
}

#[test]
fn every_code_keeps_its_number() {
    assert_eq!(
        format!("{MODES:?} {BACK_ENDS:?} {ACCESSES:?} {REASONS:?} {}", ROUTES.map(|route| route.to_string()).join(" ")),
        "[EveryFrame, LatestFrame] [Cuda, Hip, Zluda, Cpu] [Read, Write, ReadWrite] [Closed, Busy, Refused, Fault] \
         buffer+semaphore buffer+worker host+worker"
    );
    assert!(Compute::ALL.iter().all(|compute| BACK_ENDS.contains(compute)));
    assert!(crate::publish::ROUTES.iter().all(|route| ROUTES.contains(route)));
}

#[test]
fn the_largest_messages_fit() {
    assert!(offer(MOST_PLANES, &"n".repeat(LONGEST_PLANE_NAME)).encode().len() + LONGEST_TEXT <= LONGEST_MESSAGE);
    let long = Message::Goodbye { reason: Reason::Fault, text: "€".repeat(LONGEST_MESSAGE) };
    assert!(matches!(Message::decode(&long.encode()), Ok(Message::Goodbye { text, .. }) if text.len() == 1023));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_message_is_refused_or_stays_within_bounds(which in 0..8usize, at: usize, byte: u8) {
        let mut bytes = specimens()[which].0.encode();
        let at = at % bytes.len();
        bytes[at] = byte;
        if let Ok(message) = Message::decode(&bytes) {
            prop_assert!(message.handles() <= MOST_HANDLES && message.encode().len() <= bytes.len());
        }
    }
}
