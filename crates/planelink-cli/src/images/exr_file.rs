//! OpenEXR: the colour and alpha of the first flat part, at its largest level.

use std::io::{BufRead, Cursor, Seek};

use anyhow::{Context, bail, ensure};
use exr::meta::header::Header;
use exr::prelude::{
    AnyChannel, AnyChannels, Encoding, FlatSamples, Image, ImageAttributes, IntegerBounds, Layer, LayerAttributes,
    MetaData, ReadChannels, ReadLayers, SampleType, Vec2, WritableImage,
};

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
    /// Of a lone channel, such as `Z`.
    grey_name: String,
}

pub(super) fn read(
    mut file: impl BufRead + Seek,
    admit: impl Fn(Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Picture> {
    let meta = MetaData::read_from_buffered(&mut file, false).context(DAMAGED)?;
    let header = meta.headers.iter().find(|header| !header.deep).context("deep EXR images are not supported")?;
    let names: Vec<String> = header.channels.list.iter().map(|channel| channel.name.to_string()).collect();
    let (channels, chosen) = choose_channels(&names)?;
    let shape = shape(header, &chosen)?;
    admit(shape)?;
    let pixel_bytes = header.channels.bytes_per_pixel as u64;
    ensure!(
        pixel_bytes.saturating_mul(header.layer_size.area() as u64) <= MOST_BYTES,
        "the image is too large: its {} channels take more than {} GiB",
        names.len(),
        MOST_BYTES >> 30
    );

    file.rewind()?;
    let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels().first_valid_layer();
    let image = reader.all_attributes().non_parallel().from_buffered(file).context(DAMAGED)?;
    let layer = image.layer_data;

    let mut tags = Tags::new(channels);
    tags.left_out =
        (0..names.len()).filter(|index| !chosen.contains(index)).map(|index| names[index].clone()).collect();
    let other_parts = meta.headers.iter().filter(|other| !std::ptr::eq(*other, header));
    let part_names = other_parts.filter_map(|other| other.own_attributes.layer_name.as_ref());
    tags.left_out.extend(part_names.map(|name| format!("part {name}")));
    let grey_name = names[chosen[0]].clone();
    tags.exr =
        Some(Box::new(Attributes { image: image.attributes, layer: layer.attributes, size: layer.size, grey_name }));

    let sample =
        |pixel, channel: usize| layer.channel_data.list[chosen[channel]].sample_data.value_by_flat_index(pixel);
    match shape.precision {
        Precision::F16 => Picture::gather(shape, tags, |pixel, channel| sample(pixel, channel).to_f16()),
        _ => Picture::gather(shape, tags, |pixel, channel| sample(pixel, channel).to_f32()),
    }
}

/// Picks R, G and B, else the first layer that has them (as `Combined.R`), else Y, else a lone channel; and its alpha.
fn choose_channels(names: &[String]) -> anyhow::Result<(Channels, Vec<usize>)> {
    let find = |layer: &str, channel: &str| {
        names.iter().position(|name| name.strip_prefix(layer).is_some_and(|rest| rest.eq_ignore_ascii_case(channel)))
    };
    let mut layers: Vec<&str> = names.iter().map(|name| &name[..name.rfind('.').map_or(0, |dot| dot + 1)]).collect();
    layers.sort_by_key(|layer| (!layer.is_empty(), !layer.ends_with("Combined.")));

    let colour =
        layers.iter().find_map(|&layer| Some((layer, vec![find(layer, "R")?, find(layer, "G")?, find(layer, "B")?])));
    let grey = || find("", "Y").filter(|_| find("", "X").or(find("", "RY")).is_none()).map(|y| ("", vec![y]));
    let Some((layer, mut chosen)) = colour.or_else(grey) else {
        if names.len() == 1 {
            return Ok((Channels { colour: false, alpha: false }, vec![0]));
        }
        bail!("the EXR needs channels R, G and B, or Y, or one alone, but has {}", names.join(", "));
    };
    let channels = Channels { colour: chosen.len() == 3, alpha: find(layer, "A").is_some() };
    chosen.extend(find(layer, "A"));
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
    let channels = picture.channels_to_write();
    let first = match source {
        _ if channels.colour => "R",
        Some(source) if !channels.alpha => &source.grey_name,
        _ => "Y",
    };
    let list = channels.places().iter().map(|&place| {
        let samples = match picture.shape.precision {
            Precision::F16 => FlatSamples::F16(picture.samples(&[place]).collect()),
            _ => FlatSamples::F32(picture.samples(&[place]).collect()),
        };
        AnyChannel::new([first, "G", "B", "A"][place], samples)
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
        assert_eq!(chosen("X Y Z"), None);
        assert_eq!(chosen("BY RY Y"), None);
    }
}
