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
        compute: Some(Compute::Hip),
        routes: vec![Route::BUFFER_WORKER, Route::HOST_WORKER],
        timeout: Duration::from_secs(2),
        device: GraphicsInfo { name: name.to_owned(), uuid: Some([7; 16]), pci, ..GraphicsInfo::default() },
        planes: vec![plane; planes],
    })
}

/// The length of the specimen `Frame` as the first release sends it.
const FRAME_WITHOUT_VALUES: usize = 49;

/// Version 1 of every message, which must never change.
fn specimens() -> Vec<(Message, &'static str)> {
    let placed =
        Placed { buffer: 2, new_bytes: 256, dedicated: true, width: 3, height: 2, pitch: 16, channel_stride: 32 };
    let layouts = vec![Layout { format: Format::R32Float, planar: false }];
    let mut values = Values::default();
    values.set("j", [[1u32, 2]].into()).unwrap();
    vec![
        (Message::Hello { lowest: 1, highest: 2 }, "01 706c616e656c696e6b 0100 0200"),
        (
            offer(1, "a"),
            "02 0100 02 02 020203 d0070000 010061 0107070707070707070707070707070707 000000000000000000 \
             0101000000020000000300000004000000 01 010061 03 1100 01 03000000 02000000",
        ),
        (Message::Accept { route: Route::BUFFER_SEMAPHORE, layouts, wishes: Wishes::default() }, "03 01 01 1200 00"),
        (Message::Welcome(Wishes::default()), "04"),
        (Message::Next, "05"),
        (
            Message::Frame {
                value: 1,
                number: 9,
                with_semaphores: true,
                planes: vec![placed],
                values,
                name: String::new(),
            },
            "06 0100000000000000 0900000000000000 01 01 02 0001000000000000 01 03000000 02000000 10000000 \
             2000000000000000 01 01006a 04 020102 0800 0100000002000000",
        ),
        (Message::Release { value: 1, failure: Some("no".into()) }, "07 0100000000000000 01 02006e6f"),
        (Message::Goodbye { reason: Reason::Closed, text: String::new() }, "08 01 0000"),
    ]
}

#[test]
fn every_message_keeps_its_bytes() {
    for (message, hex) in specimens() {
        let mut bytes = message.encode();
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), hex.replace(' ', ""));
        let shortest = if matches!(message, Message::Frame { .. }) { FRAME_WITHOUT_VALUES } else { bytes.len() };
        assert!((0..shortest).all(|length| Message::decode(&bytes[..length]).is_err()), "{message:?}");
        bytes.extend(b"a later field");
        assert_eq!(format!("{:?}", Message::decode(&bytes).unwrap()), format!("{message:?}"));
    }
}

#[test]
fn values_that_are_absent_or_unknown_are_left_out() {
    let bytes = specimens()[5].0.encode();
    let mut of_a_later_type = bytes.clone();
    of_a_later_type[FRAME_WITHOUT_VALUES + 4] = 200;
    for bytes in [&bytes[..FRAME_WITHOUT_VALUES], &of_a_later_type] {
        assert!(
            matches!(Message::decode(bytes), Ok(Message::Frame { number: 9, values, .. }) if values.iter().len() == 0)
        );
    }
}

#[test]
fn wishes_and_names_follow_the_first_releases_fields() {
    let wishes = Wishes { only_reads: false, nchw: true };
    let (planes, values) = Default::default();
    for (message, end) in [
        (Message::Accept { route: Route::HOST_WORKER, layouts: Vec::new(), wishes }, &[3, 3, 0, 0, 1][..]),
        (Message::Welcome(wishes), &[4, 0, 1]),
        (
            Message::Frame { value: 1, number: 1, with_semaphores: true, planes, values, name: "a".into() },
            b"\0\0\x01\0a",
        ),
    ] {
        assert!(message.encode().ends_with(end), "{message:?}");
        assert_eq!(format!("{:?}", Message::decode(&message.encode()).unwrap()), format!("{message:?}"));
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
            prop_assert!(message.handles() <= MOST_HANDLES && message.encode().len() <= bytes.len() + 1);
        }
    }
}
