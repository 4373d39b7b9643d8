//! OpenEXR: the colour and alpha of the first flat part that has colour, at its largest level.

use std::io::{BufRead, Cursor, Seek};

use anyhow::{Context, bail, ensure};
use exr::meta::header::Header;
use exr::prelude::{
    AnyChannel, AnyChannels, Compression, Encoding, FlatSamples, Image, ImageAttributes, IntegerBounds, Layer,
    LayerAttributes, MetaData, ReadChannels, ReadLayers, SampleType, Vec2, WritableImage,
};
use half::f16;

use super::picture::Channels;
use super::{Picture, Precision, Shape, Tags};

const DAMAGED: &str = "damaged or unsupported EXR";
/// All channels are decoded, even those that the picture leaves out.
const MOST_BYTES: u64 = 8 << 30;

/// The header of the file that a picture came from.
#[derive(Clone)]
pub(super) struct Attributes {
    image: ImageAttributes,
    layer: LayerAttributes,
    size: Vec2<usize>,
    /// Of channels that are no colour, such as `Z`, or `X` and `Y`.
    names: Vec<String>,
}

pub(super) fn read(
    mut file: impl BufRead + Seek,
    file_bytes: u64,
    admit: impl Fn(Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Picture> {
    let meta = MetaData::read_from_buffered(&mut file, false).context(DAMAGED)?;
    let names_of =
        |header: &Header| Vec::from_iter(header.channels.list.iter().map(|channel| channel.name.to_string()));
    let flat = Vec::from_iter(meta.headers.iter().filter(|header| !header.deep));
    let part = flat.iter().position(|header| find_colour(&names_of(header)).is_some()).unwrap_or(0);
    let header = *flat.get(part).context("deep EXR images are not supported")?;
    let names = names_of(header);
    let (channels, chosen) = choose_channels(&names)?;
    let shape = shape(header, &chosen)?;
    admit(shape)?;
    let decoded = if part == 0 { &flat[..1] } else { &flat };
    let bytes =
        |header: &Header| (header.channels.bytes_per_pixel as u64).saturating_mul(header.layer_size.area() as u64);
    let total = |of: &dyn Fn(&Header) -> u64| decoded.iter().map(|header| of(header)).fold(0, u64::saturating_add);
    ensure!(
        total(&bytes) <= MOST_BYTES,
        "the image is too large: its {} channels take more than {} GiB",
        names.len(),
        MOST_BYTES >> 30
    );
    let least_stored = total(&|header| bytes(header) / best_ratio(header.compression));
    ensure!(least_stored <= file_bytes, "{DAMAGED}: it ends too soon for {}x{} pixels", shape.width, shape.height);

    file.rewind()?;
    let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
    let (image, layer) = if part == 0 {
        let image = reader.first_valid_layer().all_attributes().non_parallel().from_buffered(file).context(DAMAGED)?;
        (image.attributes, image.layer_data)
    } else {
        let image = reader.all_layers().all_attributes().non_parallel().from_buffered(file).context(DAMAGED)?;
        (image.attributes, image.layer_data.into_iter().nth(part).context(DAMAGED)?)
    };

    let mut tags = Tags::new(channels);
    tags.left_out =
        (0..names.len()).filter(|index| !chosen.contains(index)).map(|index| names[index].clone()).collect();
    let other_parts = meta.headers.iter().filter(|other| !std::ptr::eq(*other, header));
    let part_names = other_parts.filter_map(|other| other.own_attributes.layer_name.as_ref());
    tags.left_out.extend(part_names.map(|name| format!("part {name}")));
    let kept_names = Vec::from_iter(chosen.iter().map(|index| names[*index].clone()));
    let kept_names = if find_colour(&names).is_some() { Vec::new() } else { kept_names };
    tags.is_pair = channels.colour && chosen.len() == 2;
    tags.exr = Some(Box::new(Attributes { image, layer: layer.attributes, size: layer.size, names: kept_names }));

    let stored = Vec::from_iter(chosen.iter().map(|index| &layer.channel_data.list[*index].sample_data));
    let sample = |pixel, channel: usize| stored.get(channel).map(|plane| plane.value_by_flat_index(pixel));
    match shape.precision {
        Precision::F16 => Picture::gather(shape, tags, |pixel, channel| {
            sample(pixel, channel).map_or(f16::ZERO, |number| number.to_f16())
        }),
        _ => {
            Picture::gather(shape, tags, |pixel, channel| sample(pixel, channel).map_or(0.0, |number| number.to_f32()))
        }
    }
}

/// More than a compression can reach.
fn best_ratio(compression: Compression) -> u64 {
    match compression {
        Compression::Uncompressed => 1,
        Compression::DWAA(_) | Compression::DWAB(_) => 1 << 17,
        _ => 2048,
    }
}

fn find(names: &[String], layer: &str, channel: &str) -> Option<usize> {
    names.iter().position(|name| name.strip_prefix(layer).is_some_and(|rest| rest.eq_ignore_ascii_case(channel)))
}

/// R, G and B, or else those of the first layer that has them, as `Combined.R`; and that layer.
fn find_colour(names: &[String]) -> Option<(&str, Vec<usize>)> {
    let mut layers: Vec<&str> = names.iter().map(|name| &name[..name.rfind('.').map_or(0, |dot| dot + 1)]).collect();
    layers.sort_by_key(|layer| (!layer.is_empty(), !layer.ends_with("Combined.")));
    layers.into_iter().find_map(|layer| {
        Some((layer, ["R", "G", "B"].into_iter().map(|letter| find(names, layer, letter)).collect::<Option<_>>()?))
    })
}

/// Picks colour, else Y, with its alpha; else all of up to four channels.
fn choose_channels(names: &[String]) -> anyhow::Result<(Channels, Vec<usize>)> {
    let has = |name| find(names, "", name).is_some();
    ensure!(
        !has("RY") || find_colour(names).is_some(),
        "luminance-chroma EXR is not supported; it has {}",
        names.join(", ")
    );
    let grey = || find(names, "", "Y").filter(|_| !has("X")).map(|y| ("", vec![y]));
    let Some((layer, mut chosen)) = find_colour(names).or_else(grey) else {
        if !(1..=4).contains(&names.len()) {
            bail!("the EXR needs channels R, G and B, or Y, or at most four in all, but has {}", names.join(", "));
        }
        // A file has them in the order of the alphabet.
        let mut chosen = Vec::from_iter(0..names.len());
        chosen.sort_by_key(|index| {
            names[*index].chars().last().and_then(|last| "RGBUVXYZWA".find(last.to_ascii_uppercase()))
        });
        return Ok((Channels { colour: names.len() > 1, alpha: names.len() == 4 }, chosen));
    };
    let channels = Channels { colour: chosen.len() == 3, alpha: find(names, layer, "A").is_some() };
    chosen.extend(find(names, layer, "A"));
    Ok((channels, chosen))
}

fn shape(header: &Header, chosen: &[usize]) -> anyhow::Result<Shape> {
    let mut precision = Precision::F16;
    for channel in chosen.iter().map(|&index| &header.channels.list[index]) {
        match channel.sample_type {
            SampleType::F16 => {}
            SampleType::F32 => precision = Precision::F32,
            SampleType::U32 => bail!("the EXR's channel {} holds integers, which are not supported", channel.name),
        }
    }
    Ok(Shape {
        width: header.layer_size.width().try_into()?,
        height: header.layer_size.height().try_into()?,
        precision,
    })
}

/// Integers are stored as 32-bit floats from 0 to 1.
pub(super) fn encode(picture: &Picture) -> anyhow::Result<Vec<u8>> {
    let size = Vec2(picture.shape.width as usize, picture.shape.height as usize);
    let source = picture.tags.exr.as_deref();
    let places = picture.places_to_write();
    let kept_names = source.map(|source| &source.names).filter(|names| names.len() == places.len());
    let first = if places.contains(&1) { "R" } else { "Y" };
    let list = places.iter().enumerate().map(|(index, &place)| {
        let samples = match picture.shape.precision {
            Precision::F16 => FlatSamples::F16(picture.samples(&[place]).collect()),
            _ => FlatSamples::F32(picture.samples(&[place]).collect()),
        };
        AnyChannel::new(kept_names.map_or([first, "G", "B", "A"][place], |names| &names[index]), samples)
    });

    let (image, layer) = match source {
        Some(source) => source.resized(size),
        None => (ImageAttributes::with_size(size), LayerAttributes::default()),
    };
    let layer = Layer::new(size, layer, Encoding::SMALL_LOSSLESS, AnyChannels::sort(list.collect()));
    let mut file = Cursor::new(Vec::new());
    // The input's attributes pass through as they are, even those that a strict writer would refuse.
    Image::new(image, layer).write().skip_compatibility_checks().to_buffered(&mut file)?;
    Ok(file.into_inner())
}

impl Attributes {
    /// The attributes for pixels of another size: a crop or an overscan keeps its place in the display window.
    fn resized(&self, size: Vec2<usize>) -> (ImageAttributes, LayerAttributes) {
        let x = |value: f64| (value * size.x() as f64 / self.size.x() as f64).round();
        let y = |value: f64| (value * size.y() as f64 / self.size.y() as f64).round();
        let position = |at: Vec2<i32>| Vec2(x(at.x().into()) as i32, y(at.y().into()) as i32);
        let (mut image, mut layer) = (self.image.clone(), self.layer.clone());
        let window = image.display_window;
        let extent = Vec2(x(window.size.x() as f64).max(1.0) as usize, y(window.size.y() as f64).max(1.0) as usize);
        image.display_window = IntegerBounds::new(position(window.position), extent);
        layer.layer_position = position(layer.layer_position);
        // It shows the input.
        layer.preview = None;
        (image, layer)
    }
}

#[cfg(test)]
mod tests {
    fn chosen(names: &str) -> Option<String> {
        let names: Vec<String> = names.split(' ').map(str::to_owned).collect();
        let (_, chosen) = super::choose_channels(&names).ok()?;
        Some(chosen.iter().map(|&index| names[index].as_str()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_picture_is_found_among_a_renderers_channels() {
        assert_eq!(chosen("A AO.B AO.G AO.R B G R Z").unwrap(), "R G B A");
        assert_eq!(
            chosen("v.AO.B v.AO.G v.AO.R v.Combined.A v.Combined.B v.Combined.G v.Combined.R").unwrap(),
            "v.Combined.R v.Combined.G v.Combined.B v.Combined.A"
        );
        assert_eq!(chosen("A Y").unwrap(), "Y A");
        assert_eq!(chosen("A").unwrap(), "A");
        assert_eq!(chosen("W X Y Z").unwrap(), "X Y Z W");
        assert_eq!(chosen("G R").unwrap(), "R G");
        assert_eq!(chosen("P Q S T U"), None);
        assert_eq!(chosen("BY RY Y"), None);
    }
}
