//! What photographs carry, and the kinds of file that editors save.

use std::io::Cursor;

use exif::{Field, In, Tag, Value};
use image::ImageDecoder;
use jpeg_encoder::{ColorType, Encoder, PixelDensity};
use moxcms::{ColorProfile, DataColorSpace, LutDataType, LutStore, LutType, LutWarehouse, Matrix3d, ProfileClass};
use tiff::encoder::{TiffEncoder, colortype};

use super::Desk;
use crate::pictures::{Png, noise};
use crate::support::succeeds;

const XMP: &[u8] = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'>A rating of five</x:xmpmeta>";

fn find(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[test]
fn exif_xmp_resolution_and_profile_go_through_every_kind() {
    let (desk, profile) = (Desk::new(), ColorProfile::new_display_p3().encode().unwrap());
    let text = |text: &str| Value::Ascii(vec![text.into()]);
    let fields = [
        (Tag::Model, text("Box camera")),
        (Tag::DateTimeOriginal, text("2020:01:02 03:04:05")),
        (Tag::GPSLatitudeRef, text("N")),
        (Tag::Orientation, Value::Short(vec![6])),
        (Tag::PixelXDimension, Value::Long(vec![16])),
        (Tag::XResolution, Value::Rational(vec![(300, 1).into()])),
        (Tag::YResolution, Value::Rational(vec![(300, 1).into()])),
    ];
    let fields = fields.map(|(tag, value)| Field { tag, ifd_num: In::PRIMARY, value });
    let (mut writer, mut exif) = (exif::experimental::Writer::new(), Cursor::new(Vec::new()));
    fields.iter().for_each(|field| writer.push_field(field));
    writer.write(&mut exif, false).unwrap();
    let mut encoder = Encoder::new_file(desk.path("in.jpg"), 90).unwrap();
    encoder.set_density(PixelDensity::dpi(300));
    encoder.add_exif_metadata(exif.get_ref()).unwrap();
    encoder.add_app_segment(1, [b"http://ns.adobe.com/xap/1.0/\0", XMP].concat()).unwrap();
    encoder.add_icc_profile(&profile).unwrap();
    encoder.encode(&noise(16 * 8 * 3, 1), 16, 8, ColorType::Rgb).unwrap();

    for (step, pair) in ["in.jpg", "a.png", "b.webp", "c.tif", "d.jpg"].windows(2).enumerate() {
        assert_eq!(desk.notes(&format!("{} -o {}", pair[0], pair[1])), "");
        let file = desk.read(pair[1]);
        let found = exif::Reader::new().read_from_container(&mut Cursor::new(&file)).unwrap();
        let shown = |tag| found.get_field(tag, In::PRIMARY).map(|field| field.display_value().to_string());
        assert!(
            fields[..3].iter().all(|field| shown(field.tag) == Some(field.display_value().to_string())),
            "{pair:?}"
        );
        let number = |tag| found.get_field(tag, In::PRIMARY).and_then(|field| field.value.get_uint(0));
        assert_eq!((number(Tag::Orientation).unwrap_or(1), number(Tag::PixelXDimension)), (1, Some(16 << step)));
        assert!(find(&file, XMP), "{pair:?}");
        match image::ImageReader::open(desk.path(pair[1])).unwrap().into_decoder() {
            Ok(mut decoder) if pair[1] != "c.tif" => assert_eq!(decoder.icc_profile().unwrap().unwrap(), profile),
            _ => assert!(find(&file, &profile)),
        }
    }
    assert!(find(&desk.read("d.jpg"), b"JFIF\0\x01\x02\x01\x01\x2c\x01\x2c"));
    assert!(desk.notes("in.jpg -o e.exr").contains("its colour profile, its EXIF, its XMP"));
}

#[test]
fn a_lower_quality_gives_a_smaller_file_and_webp_is_exact_without_one() {
    let (desk, picture) = (Desk::new(), Png::noise((32, 32), png::ColorType::Rgb, png::BitDepth::Eight, 1));
    picture.write(desk.path("in.png"));
    for ending in ["jpg", "webp"] {
        let sizes = ["--quality 30", "--quality 80", ""].map(|quality| {
            succeeds(&mut desk.run(&format!("in.png -o out.{ending} --kernel copy {quality}")));
            desk.read(&format!("out.{ending}")).len()
        });
        assert!(sizes.is_sorted_by(|less, more| less < more), "{sizes:?}");
    }
    assert_eq!(image::open(desk.path("out.webp")).unwrap().into_rgb8().into_raw(), picture.bytes);
}

/// That of a press which prints only its black ink, and that as a dark grey.
fn press() -> Vec<u8> {
    let straight = |channels| LutStore::Store16([0, 0xffff].repeat(channels));
    let mut profile = ColorProfile::default();
    (profile.color_space, profile.pcs) = (DataColorSpace::Cmyk, DataColorSpace::Lab);
    profile.profile_class = ProfileClass::OutputDevice;
    profile.lut_a_to_b_perceptual = Some(LutWarehouse::Lut(LutDataType {
        num_input_channels: 4,
        num_output_channels: 3,
        num_clut_grid_points: 2,
        matrix: Matrix3d::IDENTITY,
        num_input_table_entries: 2,
        num_output_table_entries: 2,
        input_table: straight(4),
        clut_table: LutStore::Store16([0xffff, 0x8080, 0x8080, 0x2000, 0x8080, 0x8080].repeat(8)),
        output_table: straight(3),
        lut_type: LutType::Lut16,
    }));
    profile.encode().unwrap()
}

#[test]
fn cmyk_goes_through_its_profile() {
    let desk = Desk::new();
    for (profile, cyan) in [(Some(press()), [255; 3]), (None, [0, 255, 255])] {
        let mut encoder = Encoder::new_file(desk.path("in.jpg"), 100).unwrap();
        profile.inspect(|profile| encoder.add_icc_profile(profile).unwrap());
        encoder
            .encode(&[[255, 0, 0, 0].repeat(64), [0, 0, 0, 255].repeat(64)].concat(), 8, 16, ColorType::Cmyk)
            .unwrap();
        assert_eq!(desk.notes("in.jpg -o out.png --kernel copy"), "");
        let found = Png::read(desk.path("out.png")).bytes;
        let ends = found[..3].iter().chain(&found[found.len() - 3..]);
        assert!(
            ends.clone().zip(cyan.into_iter().chain([0; 3])).all(|(found, wanted)| found.abs_diff(wanted) <= 3),
            "{ends:?}"
        );
        assert!(!find(&desk.read("out.png"), b"iCCP"));
    }
}

#[test]
fn a_palette_tiff_and_an_uncompressed_dds_are_read_exactly() {
    let (desk, places, mut file) = (Desk::new(), noise(45, 1), Cursor::new(Vec::new()));
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    let mut page = encoder.new_image::<colortype::Gray8>(9, 5).unwrap();
    let palette = Vec::from_iter(noise(768, 2).into_iter().map(|sample| u16::from(sample) * 257));
    page.encoder().write_tag(tiff::tags::Tag::PhotometricInterpretation, 3u16).unwrap();
    page.encoder().write_tag(tiff::tags::Tag::ColorMap, &palette[..]).unwrap();
    page.write_data(&places).unwrap();
    desk.write("in.tif", file.into_inner());
    let colours = places.iter().map(|place| [0, 256, 512].map(|first| palette[first + usize::from(*place)] as u8));

    let mut header = [0u32; 31];
    header[..5].copy_from_slice(&[124, 0x100f, 5, 9, 27]);
    header[18..27].copy_from_slice(&[32, 0x40, 0, 24, 0xff_0000, 0xff00, 0xff, 0, 0x1000]);
    let backwards = Vec::from_iter(colours.clone().flat_map(|[red, green, blue]| [blue, green, red]));
    desk.write("in.dds", [b"DDS ", bytemuck::cast_slice(&header), &backwards].concat());
    for input in ["in.tif", "in.dds"] {
        succeeds(&mut desk.run(&format!("{input} -o out.png --kernel copy")));
        assert_eq!(Png::read(desk.path("out.png")).bytes, Vec::from_iter(colours.clone().flatten()), "{input}");
    }
}
