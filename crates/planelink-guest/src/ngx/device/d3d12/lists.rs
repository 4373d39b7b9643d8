//! Follows the game's command lists, and sends what it records after a cut into a list of ours.
//!
//! A list that has an evaluation has its `Reset` hooked. Only once some work has needed a cut is every method of every
//! list hooked, since a cut needs all the bindings from the list's beginning.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::c_void,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use windows::{
    Win32::Graphics::Direct3D12::*,
    core::{GUID, HRESULT, IUnknown, Interface, implement},
};

use super::{
    Device,
    bindings::Bindings,
    hooks::{self, Call, place, unhooked},
};
use crate::{
    log::guarded,
    ngx::{
        Fault,
        device::Cut,
        evaluation::Evaluation,
        gpu::{Commands, PooledList, adopt},
        note_plain,
    },
    sync::lock,
};

const CLOSE: usize = place!(ID3D12GraphicsCommandList_Vtbl.Close);
const RESET: usize = place!(ID3D12GraphicsCommandList_Vtbl.Reset);
const SENTINEL: GUID = GUID::from_u128(0x5c1f_82a4_7be3_4d09_a6f1_30d8_9e42_c7b5);

/// A list of ours that goes on where the game's stood.
pub type Piece = PooledList;

/// An evaluation in a list, and the piece that follows it if the list is cut there.
pub(super) struct Step {
    pub device: usize,
    pub evaluation: Arc<Evaluation>,
    pub next: Option<Piece>,
}

#[derive(Default)]
struct List {
    steps: Vec<Arc<Step>>,
    /// Where commands go, if not into the game's own list.
    open_piece: Option<usize>,
    /// Whether `bindings` has seen it from its beginning.
    is_followed: bool,
    bindings: Bindings,
}

static LISTS: Mutex<BTreeMap<usize, Arc<Mutex<List>>>> = Mutex::new(BTreeMap::new());
/// Changes whenever `LISTS` does.
static VERSION: AtomicU64 = AtomicU64::new(1);
/// Once some work has not been inline, every list is followed, since any may get the next evaluation.
static FOLLOWS_ALL: AtomicBool = AtomicBool::new(false);

/// Each call of a list comes here, so a thread remembers the last that it found.
///
/// # Safety
/// The list outlives the result.
unsafe fn find<'a>(raw: Commands) -> Option<&'a Mutex<List>> {
    thread_local!(static LAST: Cell<(Commands, u64, *const Mutex<List>)> = const { Cell::new((std::ptr::null_mut(), 0, std::ptr::null())) });
    let (version, (last, seen, mut found)) = (VERSION.load(Ordering::Acquire), LAST.get());
    if (last, seen) != (raw, version) {
        found = lock(&LISTS).get(&raw.addr()).map_or(std::ptr::null(), Arc::as_ptr);
        LAST.set((raw, version, found));
    }
    // SAFETY: an entry goes only with its list.
    unsafe { found.as_ref() }
}

/// A list holds it as private data, and so drops it as the list is destroyed.
#[implement]
struct Sentinel(usize);

impl Drop for Sentinel {
    fn drop(&mut self) {
        let list = lock(&LISTS).remove(&self.0);
        VERSION.fetch_add(1, Ordering::Release);
        guarded(|| unhooked(|| list.map(|list| restart(&list))));
    }
}

fn find_or_add(list: &ID3D12GraphicsCommandList) -> Result<&Mutex<List>, Fault> {
    let raw = list.as_raw();
    // SAFETY: the result borrows the list.
    unsafe {
        if let Some(found) = find(raw) {
            return Ok(found);
        }
        list.SetPrivateDataInterface(&SENTINEL, &IUnknown::from(Sentinel(raw.addr())))?;
        lock(&LISTS).insert(raw.addr(), Arc::default());
        VERSION.fetch_add(1, Ordering::Release);
        Ok(find(raw).ok_or("a list went missing")?)
    }
}

fn restart(list: &Mutex<List>) {
    let mut state = lock(list);
    (state.open_piece, state.is_followed) = (None, false);
    let steps = std::mem::take(&mut state.steps);
    drop(state);
    steps.into_iter().rev().for_each(drop);
}

/// Hooks every method that records. Returns whether they were hooked already.
fn hook_all(list: &ID3D12GraphicsCommandList) -> Result<bool, Fault> {
    let mut bytes = size_of::<ID3D12GraphicsCommandList_Vtbl>();
    macro_rules! widen {
        ($($interface:ident)*) => {$(
            if let Ok(later) = list.cast::<$interface>() {
                if later.as_raw() != list.as_raw() {
                    return Err("the game's list has interfaces at several addresses".into());
                }
                bytes = size_of_val(later.vtable());
            }
        )*};
    }
    widen!(ID3D12GraphicsCommandList1 ID3D12GraphicsCommandList2 ID3D12GraphicsCommandList3 ID3D12GraphicsCommandList4);
    widen!(ID3D12GraphicsCommandList5 ID3D12GraphicsCommandList6 ID3D12GraphicsCommandList7 ID3D12GraphicsCommandList8);
    widen!(ID3D12GraphicsCommandList9 ID3D12GraphicsCommandList10);
    // SAFETY: the table has the methods of the last interface that the list has.
    unsafe { hooks::hook(list.as_raw(), CLOSE..bytes / size_of::<usize>(), on_list) }
}

unsafe fn on_list(place: usize, call: *mut Call, original: usize) -> usize {
    match place {
        CLOSE => return close as *const () as usize,
        RESET => return reset as *const () as usize,
        _ => {}
    }
    // SAFETY: the game is calling that method of a live list, and a piece is of the same class.
    unsafe {
        let Some(mut list) = find((*call).object).map(lock) else { return original };
        if list.is_followed {
            list.bindings.note(place, call);
        }
        let Some(piece) = list.open_piece.map(std::ptr::with_exposed_provenance_mut) else { return original };
        let method = hooks::method(piece, place);
        (*call).object = piece;
        method
    }
}

unsafe extern "system" fn close(raw: Commands) -> HRESULT {
    // SAFETY: the game is closing a live list, whose pieces are open until then.
    unsafe {
        let original = hooks::original::<unsafe extern "system" fn(Commands) -> HRESULT>();
        let steps = find(raw).map(lock).and_then(|mut list| list.open_piece.take().map(|_| list.steps.clone()));
        unhooked(|| {
            let pieces = steps.iter().flatten().filter_map(|step| step.next.as_ref());
            pieces
                .map(|piece| piece.close())
                .fold(original(raw), |first, next| if first.is_err() { first } else { next })
        })
    }
}

unsafe extern "system" fn reset(raw: Commands, allocator: *mut c_void, pipeline: *mut c_void) -> HRESULT {
    // SAFETY: the game is resetting a live list.
    unsafe {
        let original = hooks::original::<unsafe extern "system" fn(Commands, *mut c_void, *mut c_void) -> HRESULT>();
        let code = unhooked(|| original(raw, allocator, pipeline));
        if code.is_ok() {
            begin(raw, pipeline);
        }
        code
    }
}

/// # Safety
/// The list has just been created or reset.
unsafe fn begin(raw: Commands, pipeline: *mut c_void) {
    // SAFETY: the caller's promise.
    let follow = || unsafe {
        find(raw).into_iter().for_each(restart);
        if FOLLOWS_ALL.load(Ordering::Relaxed) {
            let list = adopt(raw)?;
            // A runtime may give each list a table of its own, and write that anew at each reset.
            hook_all(&list)?;
            let state = &mut *lock(find_or_add(&list)?);
            state.is_followed = true;
            state.bindings.begin(pipeline);
        }
        Ok::<_, Fault>(())
    };
    guarded(|| unhooked(follow).map_err(note_plain));
}

unsafe fn on_device(_: usize, _: *mut Call, _: usize) -> usize {
    create as *const () as usize
}

type Create =
    unsafe extern "system" fn(*mut c_void, u32, i32, *mut c_void, *mut c_void, &GUID, *mut *mut c_void) -> HRESULT;

unsafe extern "system" fn create(
    device: *mut c_void,
    nodes: u32,
    kind: i32,
    allocator: *mut c_void,
    pipeline: *mut c_void,
    interface: &GUID,
    made: *mut *mut c_void,
) -> HRESULT {
    // SAFETY: the game is creating a list, which is an `IUnknown` whatever it asks for.
    unsafe {
        let original = hooks::original::<Create>();
        let code = unhooked(|| original(device, nodes, kind, allocator, pipeline, interface, made));
        let list = made.as_ref().filter(|_| code.is_ok()).and_then(|made| IUnknown::from_raw_borrowed(made));
        if let Some(list) = list.and_then(|list| list.cast::<ID3D12GraphicsCommandList>().ok()) {
            begin(list.as_raw(), pipeline);
        }
        code
    }
}

/// The list that the game's commands go into now.
///
/// # Safety
/// The list is alive.
pub unsafe fn open_piece(list: Commands) -> Commands {
    // SAFETY: the caller's promise.
    unsafe { find(list) }.and_then(|state| lock(state).open_piece).map_or(list, std::ptr::with_exposed_provenance_mut)
}

/// # Safety
/// Here and below, the list is open, and the hooks are off.
pub(super) unsafe fn next_piece(device: &Device, list: &ID3D12GraphicsCommandList) -> Result<Cut, Fault> {
    FOLLOWS_ALL.store(true, Ordering::Relaxed);
    // SAFETY: the caller's promise, and every device has that method.
    unsafe {
        hooks::hook(device.raw.as_raw(), [place!(ID3D12Device_Vtbl.CreateCommandList)], on_device)?;
        let (was_hooked, state) = (hook_all(list)?, &mut *lock(find_or_add(list)?));
        if state.is_followed && !was_hooked {
            state.is_followed = false;
            return Ok(Cut::No("something else rewrites the methods of the game's list"));
        }
        Ok(match (state.is_followed, state.bindings.why_uncut()) {
            (false, _) => Cut::NotYet,
            (_, Some(why)) => Cut::No(why),
            _ => Cut::Yes(PooledList::open(&device.raw, list.GetType(), &device.spare_lists)?),
        })
    }
}

pub(super) unsafe fn attach(
    device: &Device,
    list: &ID3D12GraphicsCommandList,
    evaluation: Evaluation,
    next: Option<Piece>,
) -> Result<(), Fault> {
    // SAFETY: the caller's promise, and every list has that method.
    let state = match unsafe { hooks::hook(list.as_raw(), [RESET], on_list) }.and_then(|_| find_or_add(list)) {
        Ok(state) => &mut *lock(state),
        Err(error) => {
            // Its commands are in the list, whose end will not be seen.
            std::mem::forget(evaluation);
            return Err(error);
        }
    };
    state.open_piece = next.as_ref().map(|next| next.list().as_raw().expose_provenance()).or(state.open_piece);
    if state.is_followed {
        // SAFETY: the caller's promise.
        unsafe {
            state.bindings.restore(state.open_piece.map_or(list.as_raw(), std::ptr::with_exposed_provenance_mut))
        };
    }
    state.steps.push(Arc::new(Step {
        device: std::ptr::from_ref(device).addr(),
        evaluation: Arc::new(evaluation),
        next,
    }));
    Ok(())
}

/// # Safety
/// The list is alive.
pub(super) unsafe fn steps_of(list: Commands) -> Vec<Arc<Step>> {
    // SAFETY: the caller's promise.
    unsafe { find(list) }.map(|state| lock(state).steps.clone()).unwrap_or_default()
}

/// Drops a device's evaluations.
pub(super) fn forget(device: &Device, is_last: bool) {
    FOLLOWS_ALL.fetch_and(!is_last, Ordering::Relaxed);
    let lists = Vec::from_iter(lock(&LISTS).values().cloned());
    let is_its =
        |list: &Mutex<List>| lock(list).steps.iter().any(|step| step.device == std::ptr::from_ref(device).addr());
    lists.iter().filter(|list| is_last || is_its(list)).for_each(|list| restart(list));
}
