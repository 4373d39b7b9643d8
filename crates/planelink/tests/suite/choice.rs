//! Which route a frame takes, and what is refused.

use planelink::{
    ErrorKind, Format, Launch, Link, Memory, Module, Plane, PlaneDesc, Rect, Route, Scratch, View,
    vulkan::ash::vk::{ImageLayout, ImageUsageFlags as Usage},
};

use crate::{
    app::App,
    machine::{IS_OPENGL, Job, Kind, Machine, host_work, needs_shared_textures},
};

const WORDS: Format = Format::R32Uint;

fn planes(link: &mut Link) -> (Plane, Plane) {
    (
        link.plane(PlaneDesc::input("in", WORDS, 8, 8)).unwrap(),
        link.plane(PlaneDesc::output("out", WORDS, 8, 8)).unwrap(),
    )
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: planelink::Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

pub fn the_fastest_route_is_taken_and_explained(machine: &Machine) {
    let mut link = machine.link(None);
    let (input, output) = planes(&mut link);
    let work = machine.work(&mut link, Job::Stir, input, output);
    let [source, target] = [(); 2].map(|()| machine.texture(Route::HOST_WORKER, WORDS, [8, 8], &[0; 256]));
    let bindings = [input.bind(&source), output.bind(&target)];
    let choice = link.explain(&work, &bindings).unwrap();
    assert_eq!(choice.route, machine.routes[0]);
    let faster: Vec<Route> = Route::ALL.iter().copied().take_while(|route| *route != choice.route).collect();
    assert_eq!(choice.passed_over.iter().map(|(route, _)| *route).collect::<Vec<_>>(), faster);
    assert!(choice.passed_over.iter().all(|(_, reason)| !reason.is_empty()));
    let frame = link.submit(&work, &bindings).unwrap();
    assert_eq!(link.wait(frame).unwrap().route, choice.route);
}

pub fn memory_is_chosen_plane_by_plane(machine: &Machine) {
    let app = App::new(machine);
    let mut link = machine.link(None);
    let (input, output) = planes(&mut link);
    let wrapped =
        |usage| app.wrap(app.image(WORDS, [8, 8], usage, Default::default(), ImageLayout::GENERAL).desc(usage));
    let (sampled, transferred, shared) =
        (wrapped(Usage::SAMPLED), wrapped(Usage::TRANSFER_DST), machine.gpu.shared_texture(WORDS, 8, 8).unwrap());

    let kernel = machine.work(&mut link, Job::Stir, input, output);
    let choice = link.explain(&kernel, &[input.bind(&sampled), output.bind(&transferred)]).unwrap();
    assert_eq!(choice.route, Route::BUFFER_INLINE);
    assert_eq!(choice.planes, [("out".into(), Memory::Buffer), ("in".into(), Memory::Image)]);
    assert!(
        choice.to_string().contains("not image+inline: plane \"out\": writing it in place needs storage usage"),
        "{choice}"
    );

    let callback = link.stream_callback(&[(input, View::Any), (output, View::Any)], |_| Ok(())).unwrap();
    let choice = link.explain(&callback, &[input.bind(&shared), output.bind(&transferred)]).unwrap();
    assert_eq!(choice.route, Route::BUFFER_SEMAPHORE);
    assert_eq!(choice.planes, [("in".into(), Memory::Image), ("out".into(), Memory::Buffer)]);
    assert!(choice.to_string().contains("a callback cannot be inline"), "{choice}");
}

pub fn a_forced_route_never_falls_back(machine: &Machine) {
    let [source, target] = [(); 2].map(|()| machine.texture(Route::HOST_WORKER, WORDS, [8, 8], &[0; 256]));
    for route in Route::ALL {
        let attempt = machine.gpu.device().link(machine.options.clone().route(*route)).and_then(|mut link| {
            let (input, output) = planes(&mut link);
            let work = machine.try_work(&mut link, Job::Stir, input, output)?;
            let frame = link.submit(&work, &[input.bind(&source), output.bind(&target)])?;
            link.wait(frame)
        });
        if (machine.routes.contains(route) || *route == Route::HOST_WORKER)
            && (IS_OPENGL || !needs_shared_textures(*route))
        {
            assert_eq!(attempt.unwrap().route, *route);
        } else {
            assert_refused(attempt, ErrorKind::Unavailable, &format!("{route} cannot work: "));
        }
    }

    let mut link = machine.gpu.device().link(machine.options.clone().allow_host(false)).unwrap();
    let (input, output) = planes(&mut link);
    let work = host_work(&mut link, Job::Stir, input, output);
    assert_refused(
        link.submit(&work, &[input.bind(&source), output.bind(&target)]),
        ErrorKind::Unavailable,
        "forbidden",
    );
    if machine.kind == Kind::Cpu {
        // SAFETY: it is refused.
        assert_refused(unsafe { link.kernels([machine.launch("stir")]) }, ErrorKind::Unavailable, "kernels need a GPU");
    }
}

pub fn bad_bindings_are_refused(machine: &Machine) {
    let (mut link, mut other) = (machine.link(None), machine.link(None));
    let (input, output) = planes(&mut link);
    let work = machine.work(&mut link, Job::Stir, input, output);
    let texture = |format, side| machine.gpu.texture(format, side, side).unwrap();
    let (source, target, large, floats) =
        (texture(WORDS, 8), texture(WORDS, 8), texture(WORDS, 9), texture(Format::R32Float, 8));
    for (binding, words) in [
        (output.bind(&source), "the same resource"),
        (input.bind(&target), "bound exactly once"),
        (output.bind(&large), "resize the plane first"),
        (output.bind(&floats), "its texture is R32Float"),
        (output.bind(&target).rect(Rect::new(1, 0, 8, 8)), "leaves its resource"),
        (output.bind(&target).rect(Rect::new(u32::MAX, 0, 2, 2)), "leaves its resource"),
        (output.bind(&target).rect(Rect::new(0, 0, 0, 8)), "is empty"),
    ] {
        assert_refused(link.submit(&work, &[input.bind(&source), binding]), ErrorKind::Invalid, words);
    }

    let bindings = [input.bind(&source), output.bind(&target)];
    assert_refused(other.submit(&work, &bindings), ErrorKind::Invalid, "another link");
    assert_refused(other.resize(input, 1, 1), ErrorKind::Invalid, "another link");
    assert_refused(link.resize(input, 0, 1), ErrorKind::Invalid, "0x1 is not a size");
    assert_refused(
        link.plane(PlaneDesc::input("p", WORDS, 1, 1).convert(Format::R8Unorm)),
        ErrorKind::Invalid,
        "converts to",
    );
    let frame = link.submit(&work, &bindings).unwrap();
    assert_eq!(frame.number(), 0, "a refused frame takes no number");
    assert_refused(other.status(frame), ErrorKind::Invalid, "another link");
    link.remove(output).unwrap();
    assert_refused(link.submit(&work, &bindings), ErrorKind::Invalid, "removed");
    link.wait(frame).unwrap();
}

pub fn bad_kernels_are_refused(machine: &Machine) {
    assert_eq!(Module::new("not a module").unwrap_err().kind(), ErrorKind::Invalid);
    for route in [machine.routes[0], Route::HOST_WORKER] {
        let mut link = machine.link(route);
        let (input, output) = planes(&mut link);
        let stir = || machine.launch("stir").over(output).argument(input);
        // SAFETY: each is refused.
        let mut refuse = |launch: Launch| unsafe { link.kernels([launch]) }.unwrap_err().to_string();
        assert!(refuse(machine.launch("absent")).contains("absent"));
        assert!(refuse(stir().argument(output).block([64, 32, 1])).contains("1 to 1024"));
        assert!(
            refuse(machine.launch("emit_reversed").argument(&Scratch::zeroed(0)).argument(output)).contains("0 bytes")
        );
        if machine.kind != Kind::HipStandIn {
            assert!(refuse(stir()).contains("parameters of [56, 56] bytes"));
            assert!(refuse(stir().argument(output.pointer())).contains("arguments of [56, 8]"));
        }
        // Under Wine the GPU may be a stand-in, which compiles nothing.
        if machine.kind == Kind::Nvidia && !cfg!(windows) {
            let faulty = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry k() { nonsense; }";
            assert!(refuse(Launch::new(&Module::new(faulty).unwrap(), "k")).contains("\"k\""));
        }
    }
}
