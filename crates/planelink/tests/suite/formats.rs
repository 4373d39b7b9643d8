//! Every format, by every way that texels can travel.

use planelink::{
    ErrorKind, Format, Link, Memory, PlaneDesc, Resource, Route,
    vulkan::ash::vk::{self, FormatFeatureFlags as Feature, ImageLayout as Layout, ImageUsageFlags as Usage},
};

use crate::{
    app::{App, TRANSFERS},
    data::{any_texels, assert_close, assert_same, converted, noise, plain_texels},
    machine::{Job, Kind, Machine, needs_shared_textures},
};

pub const SIZE: [u32; 2] = [37, 35];
const WIDE: Format = Format::Rgba32Float;

pub fn input(format: Format) -> PlaneDesc {
    PlaneDesc::input("in", format, SIZE[0], SIZE[1])
}

pub fn output(format: Format) -> PlaneDesc {
    PlaneDesc::output("out", format, SIZE[0], SIZE[1])
}

/// Runs one frame between two new planes.
fn pass(
    machine: &Machine,
    link: &mut Link,
    job: Job,
    descs: [PlaneDesc; 2],
    ends: [&dyn AsRef<Resource>; 2],
) -> planelink::Result<Route> {
    let [input, output] = descs.map(|desc| link.plane(desc).unwrap());
    let work = machine.work(link, job, input, output);
    let frame = link.submit(&work, &[input.bind(ends[0]), output.bind(ends[1])]);
    let route = frame.map(|frame| link.wait(frame).unwrap().route);
    [input, output].into_iter().for_each(|plane| link.remove(plane).unwrap());
    route
}

/// Runs one frame from `contents` into a new texture, and returns what that then holds.
fn through(
    machine: &Machine,
    (route, link): (Route, &mut Link),
    job: Job,
    formats: [Format; 2],
    descs: [PlaneDesc; 2],
    contents: &[u8],
) -> planelink::Result<Vec<u8>> {
    let source = machine.texture(route, formats[0], SIZE, contents);
    let target = machine.texture(route, formats[1], SIZE, &any_texels(formats[1], SIZE, 99));
    assert_eq!(pass(machine, link, job, descs, [&source, &target])?, route);
    Ok(machine.read(&target))
}

/// Calls `check` for every format on every route. It may be refused only where an image cannot be used in place.
fn for_every_format(
    machine: &Machine,
    writes: bool,
    check: impl Fn(Route, &mut Link, Format) -> planelink::Result<()>,
) {
    let app = App::new(machine);
    for (route, mut link) in machine.links_by_memory() {
        for format in
            machine.formats().into_iter().filter(|format| !(format.is_depth() && needs_shared_textures(route)))
        {
            let storage = app.supports(format, Feature::STORAGE_IMAGE) && !format.is_depth();
            match check(route, &mut link, format) {
                Err(error) if route == Route::IMAGE_INLINE && writes && !storage => {
                    assert_eq!(error.kind(), ErrorKind::Unavailable)
                }
                Err(error)
                    if route == Route::IMAGE_INLINE
                        && !crate::app::HAS_INTEGER_VIEWS
                        && machine.kind == Kind::Shaders =>
                {
                    assert!(error.to_string().contains("an exact plane needs integer views"), "{error}")
                }
                other => other.unwrap_or_else(|error| panic!("{route}, {format:?}: {error}")),
            }
        }
    }
}

pub fn exact_planes_keep_every_bit(machine: &Machine) {
    for_every_format(machine, true, |route, link, format| {
        let (contents, descs) = (any_texels(format, SIZE, 1), [input(format).exact(true), output(format).exact(true)]);
        assert_same(
            format,
            &through(machine, (route, link), Job::CopyBits, [format; 2], descs, &contents)?,
            &contents,
            route,
        );
        Ok(())
    });
}

pub fn values_reach_the_work(machine: &Machine) {
    for_every_format(machine, false, |route, link, format| {
        let contents = plain_texels(format, SIZE, 2);
        let got =
            through(machine, (route, link), Job::CopyValues, [format, WIDE], [input(format), output(WIDE)], &contents)?;
        assert_close(WIDE, &got, &converted(&contents, format, WIDE), 0.004, (route, format));
        match format {
            // Lavapipe does not always round 24-bit depth to the nearest float.
            Format::D24UnormS8 if cfg!(windows) || machine.kind != crate::machine::Kind::Nvidia => {
                assert_close(WIDE, &got, &converted(&contents, format, WIDE), 1.3e-7, route)
            }
            _ => assert_same(format, &converted(&got, WIDE, format), &contents, route),
        }
        Ok(())
    });
}

pub fn values_reach_the_texture(machine: &Machine) {
    for_every_format(machine, true, |route, link, format| {
        let wanted = plain_texels(format, SIZE, 3);
        let contents = converted(&wanted, format, WIDE);
        let got =
            through(machine, (route, link), Job::CopyValues, [WIDE, format], [input(WIDE), output(format)], &contents)?;
        assert_same(format, &got, &wanted, route);
        Ok(())
    });
}

/// Copies between two of the application's images, of which the link knows only `usages`, in layouts that change.
fn between_own_images(
    machine: &Machine,
    link: &mut Link,
    app: &App<'_>,
    format: Format,
    usages: [Usage; 2],
    integer: bool,
) {
    let flags = if integer {
        vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE
    } else {
        Default::default()
    };
    let contents = if integer { any_texels(format, SIZE, 4) } else { plain_texels(format, SIZE, 4) };
    let before =
        if usages[0] == Usage::SAMPLED { Layout::SHADER_READ_ONLY_OPTIMAL } else { Layout::TRANSFER_DST_OPTIMAL };
    let [source, target] = usages
        .map(|usage| app.image(format, SIZE, usage, flags, if usage == usages[0] { before } else { Layout::GENERAL }));
    let layouts = [(before, Layout::TRANSFER_SRC_OPTIMAL), (Layout::UNDEFINED, Layout::TRANSFER_SRC_OPTIMAL)];
    let wrap = |image: crate::app::Image, usage, (before, after)| {
        app.wrap(image.desc(usage).layouts(before, after).integer_views(integer))
    };
    let [whole_source, whole_target] = [wrap(source, TRANSFERS, layouts[0]), wrap(target, TRANSFERS, layouts[1])];
    machine.gpu.write(&whole_source, &contents).unwrap();

    let descs = [input(format).exact(integer), output(format).exact(integer)];
    let route = pass(
        machine,
        link,
        Job::CopyBits,
        descs,
        [&wrap(source, usages[0], layouts[0]), &wrap(target, usages[1], layouts[1])],
    );
    let route = route.unwrap_or_else(|error| panic!("{format:?}, {usages:?}: {error}"));
    match format {
        // A shader sees 24-bit depth as a float, which a driver need not round to nearest.
        Format::D24UnormS8 => assert_close(format, &machine.read(&whole_target), &contents, 1.3e-7, (route, usages)),
        _ => assert_same(format, &machine.read(&whole_target), &contents, (route, usages)),
    }
    assert_same(format, &machine.read(&whole_source), &contents, (route, usages));
}

/// A link that chooses for itself, and one that must copy.
fn free_and_copying_links(machine: &Machine) -> impl Iterator<Item = Link> {
    let copying = machine.routes.iter().find(|route| route.memory() != Memory::Image).copied();
    let free = machine.routes.contains(&Route::IMAGE_INLINE).then_some(None);
    free.into_iter().chain([copying]).map(|route| machine.link(route))
}

pub fn any_one_usage_is_enough(machine: &Machine) {
    let app = App::new(machine);
    for mut link in free_and_copying_links(machine) {
        for format in machine.formats() {
            between_own_images(machine, &mut link, &app, format, [Usage::SAMPLED, Usage::TRANSFER_DST], false);
            if app.supports(format, Feature::STORAGE_IMAGE) && !format.is_depth() {
                between_own_images(machine, &mut link, &app, format, [Usage::TRANSFER_SRC, Usage::STORAGE], false);
                if format.without_srgb() == format && format != Format::Bgra8Unorm {
                    between_own_images(machine, &mut link, &app, format, [Usage::STORAGE, Usage::TRANSFER_DST], false);
                }
            }
        }
    }
}

pub fn integer_views_are_exact_without_transfers(machine: &Machine) {
    let app = App::new(machine);
    for mut link in free_and_copying_links(machine) {
        for format in [
            Format::R8Unorm,
            Format::R16Float,
            Format::Rg16Snorm,
            Format::Bgra8Unorm,
            Format::Rgba16Float,
            Format::R32Float,
            WIDE,
        ] {
            for reading in [Usage::SAMPLED, Usage::STORAGE] {
                between_own_images(machine, &mut link, &app, format, [reading, Usage::STORAGE], true);
            }
        }
    }
}

pub fn planes_are_converted_both_ways(machine: &Machine) {
    let app = App::new(machine);
    let route = *machine.routes.iter().find(|route| route.memory() != Memory::Image).unwrap();
    let mut link = machine.link(route);
    for format in machine.formats() {
        let shown = if format.channels() == 1 { Format::R32Float } else { Format::Rgba16Float };
        let bounded = |bytes: Vec<u8>| converted(&converted(&bytes, Format::Rgba16Snorm, format), format, format);
        let contents = bounded(noise((SIZE[0] * SIZE[1] * 8) as usize, 5));
        let contents =
            if format.is_depth() || format == Format::R32Uint { plain_texels(format, SIZE, 5) } else { contents };
        let wanted = converted(&contents, format, shown);
        let step = if shown == Format::R32Float && format.without_srgb() == format { 1e-6 } else { 0.004 };

        let got = through(
            machine,
            (route, &mut link),
            Job::CopyBits,
            [format, shown],
            [input(format).convert(shown), output(shown)],
            &contents,
        );
        assert_close(shown, &got.unwrap(), &wanted, step, (format, "in"));
        let got = through(
            machine,
            (route, &mut link),
            Job::CopyBits,
            [shown, format],
            [input(shown), output(format).convert(shown)],
            &wanted,
        );
        assert_close(
            format,
            &got.unwrap(),
            &converted(&wanted, shown, format),
            if shown == Format::R32Float { step } else { 0.001 },
            (format, "out"),
        );

        // With only transfer usage, a conversion goes through a second buffer.
        let plain =
            |format| app.wrap(app.image(format, SIZE, TRANSFERS, Default::default(), Layout::GENERAL).desc(TRANSFERS));
        let (source, target) = (plain(format), plain(format));
        machine.gpu.write(&source, &contents).unwrap();
        pass(
            machine,
            &mut link,
            Job::CopyBits,
            [input(format).convert(WIDE), output(format).convert(WIDE)],
            [&source, &target],
        )
        .unwrap();
        assert_same(format, &machine.read(&target), &contents, "through a second buffer");
    }
}

pub fn planar_planes_keep_their_texels(machine: &Machine) {
    let formats = [Format::Rg8Unorm, Format::Bgra8Srgb, Format::Rgba16Float, Format::Rg32Float, WIDE, Format::R16Snorm];
    for (route, mut link) in machine.links_by_memory().filter(|(route, _)| route.memory() != Memory::Image) {
        for format in machine.formats().into_iter().filter(|format| formats.contains(format)) {
            let contents = plain_texels(format, SIZE, 6);
            for planar in [true, false] {
                let descs = [input(format).planar(planar), output(format).planar(!planar)];
                let job = if machine.kind == Kind::Cpu { Job::CopyValues } else { Job::CopyBits };
                let got = through(machine, (route, &mut link), job, [format; 2], descs, &contents).unwrap();
                assert_same(format, &got, &contents, (route, planar));
            }
        }
    }

    // Seen from the host, the second channel's rows follow the first's.
    let mut link = machine.link(Route::HOST_WORKER);
    let plane = link.plane(PlaneDesc::in_out("rg", Format::Rg8Unorm, 3, 2).planar(true)).unwrap();
    let work = link.host_callback(&[plane], move |frame| {
        frame.output(plane)?.for_each_row(|row, bytes| bytes.iter_mut().for_each(|byte| *byte += 10 * row as u8));
        Ok(())
    });
    let texture = machine.texture(Route::HOST_WORKER, Format::Rg8Unorm, [3, 2], &[1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6]);
    link.submit(&work.unwrap(), &[plane.bind(&texture)]).unwrap();
    assert_eq!(machine.read(&texture), [1, 22, 3, 24, 5, 26, 11, 32, 13, 34, 15, 36]);
}

/// Vulkan forbids any other depth.
#[cfg(not(windows))]
pub fn float_depth_is_written_within_0_to_1(machine: &Machine) {
    let cycled =
        |values: [f32; 7]| values.map(f32::to_le_bytes).as_flattened().repeat((SIZE[0] * SIZE[1] / 7) as usize);
    let given = cycled([0.25, 1.0, 1.5, -0.5, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
    let wanted = cycled([0.25, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
    let (float, depth) = (Format::R32Float, Format::D32Float);
    for (route, mut link) in machine.links_by_memory().filter(|(route, _)| route.memory() != Memory::Image) {
        for target in [output(depth), output(depth).convert(float)] {
            let got =
                through(machine, (route, &mut link), Job::CopyBits, [float, depth], [input(float), target], &given);
            assert_same(depth, &got.unwrap(), &wanted, route);
        }
    }
    let texture = machine.texture(Route::HOST_WORKER, depth, SIZE, &wanted);
    assert_eq!(machine.gpu.write(&texture, &given).unwrap_err().kind(), ErrorKind::Invalid);
}
