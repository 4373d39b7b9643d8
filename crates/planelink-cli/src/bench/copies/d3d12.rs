//! Direct3D 12's own transfer copies.

use planelink::d3d12::{BufferDesc, Headless, State};
use windows::Win32::Graphics::Direct3D12::*;
use windows::core::Interface;

use super::graphics::Way;
use super::measure::{Shape, Stopwatch, Unavailable, verify};
use crate::graphics::direct3d::{Application, borrowed, in_buffer, in_texture, read_back, transition};

pub fn time(gpu: &Headless, shape: Shape, way: Way, stopwatch: &mut Stopwatch) -> anyhow::Result<()> {
    let texture =
        gpu.texture(shape.format(), shape.width, shape.height).map_err(|error| Unavailable(error.to_string()))?;
    let (mut app, mut place) = (Application::new(gpu)?, D3D12_PLACED_SUBRESOURCE_FOOTPRINT::default());
    // SAFETY: the texture is alive, and there is room for its one footprint.
    let raw = unsafe {
        let raw: ID3D12Resource = borrowed(texture.raw())?;
        app.device.GetCopyableFootprints(&raw.GetDesc(), 0, 1, 0, Some(&mut place), None, None, None);
        raw
    };
    let (pitch, row_bytes, sent) = (place.Footprint.RowPitch as usize, shape.row_bytes(), shape.noise(1));
    let heap = if way == Way::Readback { D3D12_HEAP_TYPE_READBACK } else { D3D12_HEAP_TYPE_DEFAULT };
    let (buffer, list) = (app.buffer(heap, (pitch * shape.height as usize) as u64)?, app.list()?);
    // SAFETY: a buffer in the default heap is back in this state after each submission.
    let wrapped = || unsafe { gpu.device().wrap_buffer(BufferDesc::new(buffer.as_raw(), State::COMMON)) };

    let (mut ends, mut state) = ([in_buffer(&buffer, place), in_texture(&raw)], D3D12_RESOURCE_STATE_COPY_SOURCE);
    if way == Way::FromBuffer {
        let padded = |row: &[u8]| [row, &vec![0; pitch - row_bytes]].concat();
        gpu.write(&wrapped()?, &sent.chunks(row_bytes).flat_map(padded).collect::<Vec<_>>())?;
        ends.reverse();
        state = D3D12_RESOURCE_STATE_COPY_DEST;
    }
    gpu.write(&texture, &if way == Way::FromBuffer { shape.noise(2) } else { sent.clone() })?;
    // SAFETY: the buffer holds the texture's footprint, and each run is waited for.
    let padded = unsafe {
        list.open()?.ResourceBarrier(&[transition(&raw, [D3D12_RESOURCE_STATE_COMMON, state])]);
        list.raw.CopyTextureRegion(&ends[0], 0, 0, 0, &ends[1], None);
        list.raw.ResourceBarrier(&[transition(&raw, [state, D3D12_RESOURCE_STATE_COMMON])]);
        list.raw.Close()?;
        stopwatch.time(|| {
            app.execute(&list);
            app.finish()
        })?;
        match way {
            Way::FromBuffer => return verify(&gpu.read(&texture)?.wait()?, &sent),
            Way::IntoBuffer => gpu.read(&wrapped()?)?.wait()?,
            Way::Readback => read_back(&buffer)?,
        }
    };
    verify(&padded.chunks(pitch).map(|row| &row[..row_bytes]).collect::<Vec<_>>().concat(), &sent)
}
