//! Remembers the calls that set a list's state, so that another list can go on where it stands.

use std::{collections::HashSet, ffi::c_void};

use windows::Win32::Graphics::Direct3D12::*;

use super::hooks::{self, Call, place};

type List = ID3D12GraphicsCommandList_Vtbl;
type List1 = ID3D12GraphicsCommandList1_Vtbl;
type List3 = ID3D12GraphicsCommandList3_Vtbl;
type List4 = ID3D12GraphicsCommandList4_Vtbl;
type List5 = ID3D12GraphicsCommandList5_Vtbl;
type List8 = ID3D12GraphicsCommandList8_Vtbl;
type List9 = ID3D12GraphicsCommandList9_Vtbl;
type List10 = ID3D12GraphicsCommandList10_Vtbl;

const PIPELINE: usize = place!(List.SetPipelineState);
const HEAPS: usize = place!(List.SetDescriptorHeaps);
const TARGETS: usize = place!(List.OMSetRenderTargets);
/// For compute; those for graphics follow each. The root's arguments lie from the tables to the last.
const SIGNATURE: usize = place!(List.SetComputeRootSignature);
const TABLE: usize = place!(List.SetComputeRootDescriptorTable);
const LAST_ARGUMENT: usize = place!(List.SetGraphicsRootUnorderedAccessView);

/// What must be known of a method to call it again.
#[derive(Clone, Copy, Default)]
struct Form {
    /// A bit for each argument that says which part of the state it sets.
    selectors: u8,
    /// The arguments that point to data, each with its size.
    data: [Option<(usize, usize)>; 2],
    takes_floats: bool,
    has_fourth: bool,
}

/// `None` for a method that sets no state.
fn form_of(place: usize, words: [u64; 3]) -> Option<Form> {
    let count = |index: usize| words[index] as u32 as usize;
    let plain = |selectors| Form { selectors, ..Form::default() };
    let with = |selectors, index, bytes| Form { data: [Some((index, bytes)), None], ..plain(selectors) };
    macro_rules! forms {
        ($($($table:ident.$method:ident)|+ => $form:expr,)*) => {
            match place { $(_ if $(place == place!($table.$method))||+ => $form,)* _ => return None }
        };
    }
    Some(forms! {
        List.SetComputeRootDescriptorTable | List.SetGraphicsRootDescriptorTable
            | List.SetComputeRootConstantBufferView | List.SetGraphicsRootConstantBufferView
            | List.SetComputeRootShaderResourceView | List.SetGraphicsRootShaderResourceView
            | List.SetComputeRootUnorderedAccessView | List.SetGraphicsRootUnorderedAccessView => plain(0b1),
        List.SetComputeRoot32BitConstant | List.SetGraphicsRoot32BitConstant => plain(0b101),
        List.SetComputeRoot32BitConstants | List.SetGraphicsRoot32BitConstants =>
            Form { has_fourth: true, ..with(0b1011, 2, 4 * count(1)) },
        List.SetPipelineState | List.SetComputeRootSignature | List.SetGraphicsRootSignature
            | List.IASetPrimitiveTopology | List.OMSetStencilRef | List1.SetViewInstanceMask | List4.SetPipelineState1
            | List5.RSSetShadingRateImage | List8.OMSetFrontAndBackStencilRef
            | List9.IASetIndexBufferStripCutValue => plain(0),
        List.IASetIndexBuffer => with(0, 0, size_of::<D3D12_INDEX_BUFFER_VIEW>()),
        List.IASetVertexBuffers => with(0b11, 2, count(1) * size_of::<D3D12_VERTEX_BUFFER_VIEW>()),
        List.SOSetTargets => with(0b11, 2, count(1) * size_of::<D3D12_STREAM_OUTPUT_BUFFER_VIEW>()),
        List.RSSetViewports => with(0, 1, count(0) * size_of::<D3D12_VIEWPORT>()),
        List.RSSetScissorRects => with(0, 1, count(0) * size_of::<[i32; 4]>()),
        List.OMSetBlendFactor => with(0, 0, size_of::<[f32; 4]>()),
        List.SetDescriptorHeaps => with(0, 1, count(0) * size_of::<usize>()),
        List.OMSetRenderTargets => {
            let handles = if count(2) == 0 { count(0) } else { count(0).min(1) };
            Form { data: [Some((1, 8 * handles)), Some((3, 8))], has_fourth: true, ..plain(0) }
        },
        List1.SetSamplePositions => with(0, 2, count(0) * count(1) * size_of::<D3D12_SAMPLE_POSITION>()),
        List5.RSSetShadingRate => with(0, 1, size_of::<[D3D12_SHADING_RATE_COMBINER; 2]>()),
        List10.SetProgram => with(0, 0, size_of::<D3D12_SET_PROGRAM_DESC>()),
        List1.OMSetDepthBounds | List9.RSSetDepthBias => Form { takes_floats: true, ..plain(0) },
    })
}

struct Saved {
    place: usize,
    form: Form,
    /// A pointer that is not null is its data's index, plus 1.
    words: [u64; 4],
}

#[derive(Default)]
pub(super) struct Bindings {
    calls: Vec<Saved>,
    data: Vec<u64>,
    /// The calls that last changed the compute root signature, the graphics one, and the heaps.
    changes: [Option<usize>; 3],
    /// Each one's heap, type and index.
    queries: Vec<[u64; 3]>,
    is_predicated: bool,
    is_in_render_pass: bool,
    is_protected: bool,
}

impl Bindings {
    /// Those of a list that has just been created or reset.
    ///
    /// # Safety
    /// The pipeline is null, or stays alive while the list is open.
    pub unsafe fn begin(&mut self, pipeline: *mut c_void) {
        self.queries.clear();
        (self.is_in_render_pass, self.is_protected) = (false, false);
        self.clear(pipeline as u64);
    }

    fn clear(&mut self, pipeline: u64) {
        self.calls.clear();
        self.data.clear();
        (self.changes, self.is_predicated) = ([None; 3], false);
        self.calls.extend((pipeline != 0).then(|| Saved {
            place: PIPELINE,
            form: Form::default(),
            words: [pipeline, 0, 0, 0],
        }));
    }

    pub fn why_uncut(&self) -> Option<&'static str> {
        let reasons = [
            (!self.queries.is_empty(), "a query is open in the game's list"),
            (self.is_predicated, "the game's list has predication on"),
            (self.is_in_render_pass, "a render pass is open in the game's list"),
            (self.is_protected, "the game's list has a protected session"),
        ];
        reasons.into_iter().find(|reason| reason.0).map(|reason| reason.1)
    }

    /// # Safety
    /// The call is a valid one of the method at that place.
    pub unsafe fn note(&mut self, place: usize, call: *const Call) {
        // SAFETY: the caller's promise.
        let Call { floats, words, .. } = unsafe { call.read() };
        let query = [words[0], u64::from(words[1] as u32), u64::from(words[2] as u32)];
        match form_of(place, words) {
            Some(form) => {
                let [first, second, third] = if form.takes_floats { floats } else { words };
                // SAFETY: the form is the method's.
                unsafe {
                    self.save(Saved {
                        place,
                        form,
                        words: [first, second, third, if form.has_fourth { Call::fourth_word(call) } else { 0 }],
                    })
                }
            }
            None if place == place!(List.ClearState) => self.clear(words[0]),
            None if place == place!(List.BeginQuery) => self.queries.push(query),
            None if place == place!(List.EndQuery) => self.queries.retain(|open| *open != query),
            None if place == place!(List.SetPredication) => self.is_predicated = words[0] != 0,
            None if place == place!(List3.SetProtectedResourceSession) => self.is_protected = words[0] != 0,
            None if place == place!(List4.BeginRenderPass) => {
                self.is_in_render_pass = true;
                // A pass leaves no targets set.
                self.calls.iter_mut().filter(|saved| saved.place == TARGETS).for_each(|saved| saved.words = [0; 4]);
            }
            None if place == place!(List4.EndRenderPass) => self.is_in_render_pass = false,
            None => {}
        }
    }

    unsafe fn save(&mut self, mut saved: Saved) {
        for (index, bytes) in saved.form.data.into_iter().flatten() {
            if saved.words[index] != 0 {
                let (start, from) = (self.data.len(), saved.words[index] as *const u8);
                self.data.resize(start + bytes.div_ceil(8), 0);
                // SAFETY: the game's pointer is to that many bytes.
                unsafe { from.copy_to_nonoverlapping(self.data[start..].as_mut_ptr().cast(), bytes) };
                saved.words[index] = start as u64 + 1;
            }
        }
        // Setting the same signature or heaps again keeps the arguments.
        if let Some(kind) = [SIGNATURE, SIGNATURE + 1, HEAPS].iter().position(|place| *place == saved.place) {
            if self.changes[kind].is_some_and(|last| self.objects_of(&self.calls[last]) == self.objects_of(&saved)) {
                return;
            }
            self.changes[kind] = Some(self.calls.len());
        }
        self.calls.push(saved);
    }

    /// The signature or the heaps that a call sets, in any order.
    fn objects_of(&self, saved: &Saved) -> [u64; 2] {
        if saved.place != HEAPS {
            return [saved.words[0], 0];
        }
        let heaps =
            self.data.iter().skip((saved.words[1] as usize).wrapping_sub(1)).take(saved.words[0] as u32 as usize);
        heaps.fold([0; 2], |[most, least], heap| [most.max(*heap), least.max(most.min(*heap))])
    }

    /// Whether it set an argument of a signature, or in heaps, that have been replaced since.
    fn is_void(&self, index: usize, place: usize) -> bool {
        let precedes = |kind: usize| self.changes[kind].is_some_and(|change| index < change);
        (TABLE..=LAST_ARGUMENT).contains(&place) && precedes((place - TABLE) % 2)
            || (place == TABLE || place == TABLE + 1) && precedes(2)
    }

    /// Makes the calls that still count.
    ///
    /// # Safety
    /// The list is open, and of the same kind and device.
    pub unsafe fn restore(&self, list: *mut c_void) {
        let mut seen = HashSet::new();
        let counts = |(index, saved): &(usize, &Saved)| {
            let selectors =
                [0, 1, 2, 3].map(|at| if saved.form.selectors >> at & 1 == 1 { saved.words[at] as u32 } else { 0 });
            !self.is_void(*index, saved.place) && seen.insert((saved.place, selectors))
        };
        for (_, Saved { place, form, words }) in
            Vec::from_iter(self.calls.iter().enumerate().rev().filter(counts)).into_iter().rev()
        {
            let mut words = *words;
            for (index, _) in form.data.into_iter().flatten() {
                words[index] =
                    (words[index] as usize).checked_sub(1).map_or(0, |start| self.data[start..].as_ptr() as u64);
            }
            // SAFETY: the caller's promise. A method ignores the arguments after its own.
            unsafe {
                let method = hooks::method(list, *place);
                if form.takes_floats {
                    let [first, second, third, _] = words.map(|word| f32::from_bits(word as u32));
                    std::mem::transmute::<usize, extern "system" fn(*mut c_void, f32, f32, f32)>(method)(
                        list, first, second, third,
                    );
                } else {
                    let [first, second, third, fourth] = words;
                    let method =
                        std::mem::transmute::<usize, extern "system" fn(*mut c_void, u64, u64, u64, u64)>(method);
                    method(list, first, second, third, fourth);
                }
            }
        }
    }
}
