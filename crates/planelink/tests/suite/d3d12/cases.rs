//! Direct3D 12's versions of the cases that speak to the graphics API directly.

use std::time::Duration;

use planelink::{Format, PlaneDesc, Route, Status};
use windows::Win32::Graphics::{Direct3D12::*, Dxgi::Common::DXGI_FORMAT_R8_TYPELESS};

use crate::{
    app::{App, in_states, lend, object},
    data::{any_texels, assert_same, noise, plain_texels, stirred},
    machine::{Job, Machine, host_work},
};

const WORDS: Format = Format::R32Uint;
/// A row of stencil fills the pitch.
const SIZE: [u32; 2] = [256, 9];

pub fn the_queue_waits_for_withheld_work(machine: &Machine) {
    let (app, mut link) = (App::new(machine), machine.link(Route::HOST_WORKER));
    let plane = link.plane(PlaneDesc::in_out("both", WORDS, SIZE[0], SIZE[1])).unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let work = link.host_callback(&[plane], move |frame| {
        released.recv()?;
        frame.output(plane)?.for_each_row(crate::data::stir_row);
        Ok(())
    });
    let (contents, end) = (any_texels(WORDS, SIZE, 1), app.fence());
    let texture = machine.texture(Route::HOST_WORKER, WORDS, SIZE, &contents);
    let frame = link.submit(&work.unwrap(), &[plane.bind(&texture)]).unwrap();
    let readback = machine.gpu.read(&texture).unwrap();
    // SAFETY: the fence is new.
    let reached = unsafe {
        app.queue.Signal(&end, 1).unwrap();
        std::thread::sleep(Duration::from_millis(60));
        end.GetCompletedValue()
    };
    let held = link.status(frame).unwrap();
    release.send(()).unwrap();
    assert!(matches!((reached, held), (0, Status::Pending)));
    assert_same(WORDS, &readback.wait().unwrap(), &stirred(&contents, SIZE[0]), "after the signal");
}

/// Wine's own Direct3D 12 cannot tell the two planes apart.
pub fn the_stencil_plane_is_left_alone(machine: &Machine) {
    let (app, mut link) = (App::new(machine), machine.link(Route::HOST_WORKER));
    for asked in [Format::D24UnormS8, Format::D32FloatS8] {
        let target = machine.gpu.texture(asked, SIZE[0], SIZE[1]).unwrap();
        let (format, stencil) = (target.format(), noise((SIZE[0] * SIZE[1]) as usize, 7));
        let [first, second] = [(); 2].map(|()| machine.gpu.buffer(stencil.len() as u64, None).unwrap());
        let mover = |buffer, inward: bool| {
            let (buffer, texture) = (object(buffer), object(target.raw()));
            let rows = D3D12_SUBRESOURCE_FOOTPRINT {
                Format: DXGI_FORMAT_R8_TYPELESS,
                Width: SIZE[0],
                Height: SIZE[1],
                Depth: 1,
                RowPitch: SIZE[0],
            };
            let rows = D3D12_TEXTURE_COPY_LOCATION_0 {
                PlacedFootprint: D3D12_PLACED_SUBRESOURCE_FOOTPRINT { Offset: 0, Footprint: rows },
            };
            let place = |resource, kind, at| {
                (resource, D3D12_TEXTURE_COPY_LOCATION { pResource: lend(resource), Type: kind, Anonymous: at })
            };
            let mut ends = [
                place(&buffer, D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT, rows),
                place(
                    &texture,
                    D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX,
                    D3D12_TEXTURE_COPY_LOCATION_0 { SubresourceIndex: 1 },
                ),
            ];
            ends.rotate_left(usize::from(!inward));
            let states = [(ends[0].0, D3D12_RESOURCE_STATE_COPY_SOURCE), (ends[1].0, D3D12_RESOURCE_STATE_COPY_DEST)];
            // SAFETY: the buffer holds one byte for each texel.
            let copy =
                |list: crate::app::List| unsafe { list.raw().CopyTextureRegion(&ends[1].1, 0, 0, 0, &ends[0].1, None) };
            app.submit(app.record(|list| in_states(list, states, || copy(list))).0);
        };
        machine.gpu.write(&first, &stencil).unwrap();
        mover(first.raw(), true);

        let depth = plain_texels(format, SIZE, 8);
        let source = machine.texture(Route::HOST_WORKER, format, SIZE, &depth);
        let input = link.plane(PlaneDesc::input("in", format, SIZE[0], SIZE[1])).unwrap();
        let output = link.plane(PlaneDesc::output("out", format, SIZE[0], SIZE[1])).unwrap();
        let work = host_work(&mut link, Job::CopyBits, input, output);
        link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
        mover(second.raw(), false);
        assert_same(format, &machine.read(&target), &depth, "depth");
        assert_same(Format::R8Unorm, &machine.read(&second), &stencil, "stencil");
    }
}
