//! Command lists of ours, which go back to a pool when they are dropped.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use windows::{Win32::Graphics::Direct3D12::*, core::HRESULT};

use crate::{ngx::Fault, sync::lock};

type Pair = (ID3D12CommandAllocator, ID3D12GraphicsCommandList);
/// Lists that are closed and that no queue is running.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Pair>>);

/// A list with an allocator to itself. Whoever submits it keeps it until it has run.
pub struct PooledList {
    pair: Pair,
    is_closed: AtomicBool,
    spares: Arc<Spares>,
}

impl PooledList {
    pub fn open(device: &ID3D12Device, kind: D3D12_COMMAND_LIST_TYPE, spares: &Arc<Spares>) -> Result<Self, Fault> {
        // SAFETY: a spare list is closed and has run.
        let pair = unsafe {
            let spare = lock(&spares.0).extract_if(.., |(_, list)| list.GetType() == kind).next();
            match spare {
                Some((allocator, list)) => {
                    allocator.Reset().and_then(|()| list.Reset(&allocator, None)).map(|()| (allocator, list))?
                }
                None => {
                    let allocator = device.CreateCommandAllocator(kind)?;
                    let list = device.CreateCommandList(0, kind, &allocator, None)?;
                    (allocator, list)
                }
            }
        };
        Ok(Self { pair, is_closed: false.into(), spares: spares.clone() })
    }

    pub fn list(&self) -> &ID3D12GraphicsCommandList {
        &self.pair.1
    }

    /// # Safety
    /// It is open.
    pub unsafe fn close(&self) -> HRESULT {
        // SAFETY: the caller's promise.
        let code = HRESULT::from(unsafe { self.list().Close() });
        self.is_closed.store(code.is_ok(), Ordering::Relaxed);
        code
    }
}

impl Drop for PooledList {
    fn drop(&mut self) {
        lock(&self.spares.0).extend(self.is_closed.get_mut().then(|| self.pair.clone()));
    }
}
