//! What the kernels compute, and what is said of a kernel or a route that cannot be had.

use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Png, steps_apart};
use crate::support::{fails, json, succeeds};

/// Catmull-Rom from its definition, as a function of distance, in double precision. For one 16-bit channel.
fn reference(input: &Png, (width, height): (u32, u32)) -> Vec<u32> {
    let kernel = |distance: f64| match distance.abs() {
        d if d < 1.0 => 1.5 * d.powi(3) - 2.5 * d.powi(2) + 1.0,
        d if d < 2.0 => -0.5 * d.powi(3) + 2.5 * d.powi(2) - 4.0 * d + 2.0,
        _ => 0.0,
    };
    let taps = |index: u32, from: u32, to: u32| {
        let centre = (f64::from(index) + 0.5) * f64::from(from) / f64::from(to) - 0.5;
        let width = (f64::from(from) / f64::from(to)).max(1.0);
        let places = (-16..16).map(move |tap| centre.floor() + f64::from(tap));
        let total: f64 = places.clone().map(|at| kernel((at - centre) / width)).sum();
        places.map(move |at| (at.clamp(0.0, f64::from(from - 1)) as u32, kernel((at - centre) / width) / total))
    };
    let samples = input.samples();
    let pixel = |x, y| {
        let row = |row| {
            taps(x, input.size.0, width)
                .map(|(at, weight)| weight * f64::from(samples[(row * input.size.0 + at) as usize]))
                .sum::<f64>()
        };
        taps(y, input.size.1, height).map(|(at, weight)| weight * row(at)).sum::<f64>().round().clamp(0.0, 65535.0)
            as u32
    };
    (0..width * height).map(|index| pixel(index % width, index / width)).collect()
}

#[test]
fn upscale_is_catmull_rom_at_any_size() {
    let desk = Desk::new();
    for (from, option, to) in [
        ((17, 9), "", (34, 18)),
        ((1, 1), "--scale 3", (3, 3)),
        ((17, 9), "--scale 1.5", (26, 14)),
        ((17, 9), "--size 5x40", (5, 40)),
        ((3001, 1), "--size 8000x1", (8000, 1)),
    ] {
        let input = Png::noise(from, ColorType::Grayscale, BitDepth::Sixteen, 1);
        input.write(desk.path("in.png"));
        succeeds(&mut desk.run(&format!("in.png -o out.png --compute cpu {option}")));
        let output = Png::read(desk.path("out.png"));
        assert_eq!((output.size, output.colour), (to, ColorType::Grayscale));
        assert!(steps_apart(&output.samples(), &reference(&input, to)) <= 1, "{option}");
    }
}

#[test]
fn a_scale_of_one_changes_nothing() {
    let desk = Desk::new();
    Png::small(1).write(desk.path("in.png"));
    succeeds(&mut desk.run("in.png -o out.png --scale 1"));
    assert_eq!(Png::read(desk.path("out.png")), Png::small(1));
}

#[test]
fn the_summary_names_the_device_the_route_and_the_time() {
    let desk = Desk::new();
    Png::small(1).write(desk.path("in.png"));
    let summary = json(&mut desk.run("in.png -o out.png --compute cpu --json"));
    assert_eq!(
        (&summary["compute"], &summary["route"], &summary["frames"]),
        (&"cpu".into(), &"host+worker".into(), &1.into())
    );
    assert_eq!(summary["passed_over"].as_array().unwrap().len(), 6);

    let text = succeeds(&mut desk.run("in.png -o out.png --compute cpu"));
    for expected in [summary["graphics_device"].as_str().unwrap(), "host+worker", "s a frame", "out.png, 18x10"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn what_cannot_be_had_is_an_error_and_never_a_fallback() {
    let desk = Desk::new();
    Png::small(1).write(desk.path("in.png"));
    desk.write("junk.ptx", "not a module");
    desk.write("good.ptx", planelink_test_kernels::BUILT_IN.ptx);
    for (args, expected) in [
        ("--compute cpu --route image+inline", "image+inline"),
        ("--compute zluda", "ZLUDA"),
        ("--kernel absent.ptx:copy", "absent.ptx"),
        ("--kernel junk.ptx:copy", "junk.ptx"),
        ("--kernel good.ptx:copy --compute cpu", "need a GPU"),
        ("--device 99", "device"),
    ] {
        let error = fails(&mut desk.run(&format!("in.png -o out.png {args}")));
        assert!(error.contains(expected), "{args}: {error}");
    }
    let error = fails(desk.run("in.png -o out.png").env("VK_DRIVER_FILES", desk.path("none.json")));
    assert!(error.contains("Vulkan"), "{error}");
    assert!(!desk.path("out.png").exists());
}
