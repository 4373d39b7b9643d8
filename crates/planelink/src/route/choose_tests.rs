use proptest::{prelude::*, sample::select};

use super::*;
use crate::{Access, Format, PlaneDesc};

fn verdict(holds: bool) -> Verdict<'static> {
    require(holds, "the machine says no")
}

prop_compose! {
    fn machines()(able in prop::array::uniform3(prop::bool::weighted(0.8))) -> Machine<'static> {
        Machine { import_images: verdict(able[0]), import_buffers: verdict(able[1]), shader_copies: verdict(able[2]), inline_images: Ok(()) }
    }
}

prop_compose! {
    fn requests()(
        format in select(Format::ALL),
        access in select(&[Access::Read, Access::Write, Access::ReadWrite][..]),
        rare in prop::array::uniform10(prop::bool::weighted(0.12)),
        usage in prop::array::uniform6(prop::bool::weighted(0.7)),
        shader in prop::array::uniform2(select(&[Fidelity::Nothing, Fidelity::Values, Fidelity::Bits][..])),
    ) -> Request<'static> {
        let desc = PlaneDesc::new("p", access, format, 4, 4).exact(rare[0]).planar(rare[1]);
        let extent = match rare[2] {
            true => Extent::Linear { bytes: 256, pitch: None },
            false => Extent::Image { format, width: 4, height: 4 },
        };
        let facts = Facts {
            surface: usage[0],
            sampled: usage[1],
            address: usage[2].into(),
            exportable: usage[3],
            transfer_read: usage[4],
            transfer_write: usage[5],
            unit_range: format == Format::D32Float,
            shader_read: shader[0],
            shader_write: shader[1],
            ..Facts::new(extent)
        };
        let needs = Needs { pointer: rare[3], surface: rare[4], texture: rare[5], array: rare[6], ..Needs::default() };
        Request { shape: desc.shape, needs, facts, is_whole: true, late: rare[7], import: verdict(!rare[8]), staging: verdict(!rare[9]) }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_forced_route_is_taken_or_refused_with_a_reason(route in select(Route::ALL), plane in requests(), machine in machines()) {
        match path_on(route, true, &plane, &machine) {
            Ok(path) => prop_assert_eq!(path.memory(), route.memory()),
            Err(reason) => prop_assert!(!reason.is_empty()),
        }
    }

    #[test]
    fn a_free_choice_is_the_fastest_that_could_be_forced(route in select(Route::ALL), plane in requests(), machine in machines()) {
        let fastest = Route::ALL
            .iter()
            .filter(|other| other.sync() == route.sync() && other.memory() as u8 <= route.memory() as u8)
            .find_map(|other| path_on(*other, true, &plane, &machine).ok());
        prop_assert_eq!(path_on(route, false, &plane, &machine).ok(), fastest);
    }

    #[test]
    fn a_path_asks_only_what_the_resource_allows(route in select(Route::ALL), plane in requests(), machine in machines()) {
        let Ok(path) = path_on(route, false, &plane, &machine) else { return Ok(()) };
        let Request { shape, facts, needs, .. } = plane;
        let inline = route.sync() == Synchronization::Inline;
        let copied = matches!(path, Path::Copied { .. });
        prop_assert!(copied || !(plane.late || shape.is_converted()));
        prop_assert!(copied || inline || facts.exportable && plane.import.is_ok());
        let image = path.memory() == Memory::Image;
        let refused = if image { needs.pointer } else { needs.surface || needs.texture || needs.array };
        prop_assert!(!refused);
        if path == Path::Texture {
            prop_assert!(facts.sampled && !shape.access.writes() && (!shape.exact || shape.stored == Format::R32Uint));
        }
        prop_assert!(!facts.unit_range || path.movers()[1] != Some(Mover::Transfer));
        let ways = [
            (shape.access.reads(), facts.shader_read, facts.transfer_read),
            (shape.access.writes(), facts.shader_write, facts.transfer_write),
        ];
        for (mover, (wanted, fidelity, transfer)) in path.movers().into_iter().zip(ways) {
            prop_assert_eq!(mover.is_some(), wanted && copied);
            prop_assert!(match mover {
                Some(Mover::Shader) => machine.shader_copies.is_ok()
                    && (fidelity == Fidelity::Bits || fidelity == Fidelity::Values && !shape.exact),
                Some(Mover::Transfer) => transfer && !shape.is_converted(),
                Some(Mover::TransferAndConvert) => transfer && machine.shader_copies.is_ok(),
                None => true,
            }, "{mover:?}");
        }
    }
}
