//! A present of the program's: paints each of its frames, and presents the real images in their place.

use std::{sync::Arc, time::Instant};

use ash::vk;

use super::{
    paint::Batch,
    shared::{Holder, Swapchain},
    table::Swapchains,
    target::Place,
};
use crate::{
    layer::{
        arrays::items,
        pnext::{self, OwnedChain},
    },
    log::guarded,
    sync::lock,
};

/// That of `VkPresentId2KHR`, which is laid out as `VkPresentIdKHR` is.
const PRESENT_ID_2: vk::StructureType = vk::StructureType::from_raw(1_000_479_001);
/// More than any program waits behind.
const MOST_IDS: usize = 64;

/// # Safety
/// As for `vkQueuePresentKHR`, on the device that has these swapchains.
pub unsafe fn present(swapchains: &Swapchains, raw: vk::Queue, info: &vk::PresentInfoKHR<'_>) -> vk::Result {
    // SAFETY: the caller's promise. What `changed` points to outlives the call.
    unsafe {
        let next =
            |info: &_| swapchains.queues.locked(raw, || (swapchains.device.swapchain.queue_present_khr)(raw, info));
        let mut handles = items(info.p_swapchains, info.swapchain_count).to_vec();
        let mut indices = items(info.p_image_indices, info.swapchain_count).to_vec();
        let ours = Vec::from_iter(
            (0usize..).zip(&handles).filter_map(|(entry, handle)| Some((entry, swapchains.get(*handle)?))),
        );
        if handles.iter().any(|handle| swapchains.is_destroyed(*handle)) {
            return vk::Result::ERROR_OUT_OF_DATE_KHR;
        }
        let Some(queue) = swapchains.queues.get(raw).filter(|_| !ours.is_empty()) else { return next(info) };

        let mut batch = Batch::new(swapchains, queue, items(info.p_wait_semaphores, info.wait_semaphore_count));
        // They stay locked until the driver has the present, so that our own thread keeps off the real swapchains.
        let mut painted = Vec::new();
        for (entry, swapchain) in &ours {
            let Ok(mut state) = swapchain.lock() else { return vk::Result::ERROR_OUT_OF_DATE_KHR };
            let slot = indices[*entry] as usize;
            let paint = || {
                let Holder::Program(place) = std::mem::replace(&mut state.slots[slot].holder, Holder::Nobody) else {
                    return Err(vk::Result::ERROR_OUT_OF_DATE_KHR);
                };
                state.presents += 1;
                state.slots[slot].order = state.presents;
                batch.paint(swapchain, &mut state, slot, &place).map(|()| place)
            };
            match guarded(paint).unwrap_or(Err(vk::Result::ERROR_OUT_OF_DATE_KHR)) {
                Ok(place) => {
                    (handles[*entry], indices[*entry]) = (place.target.handle, place.index);
                    painted.push((*entry, swapchain, place, state));
                }
                Err(code) => return batch.give_up(info, code),
            }
        }
        let (waits, mut results) = (batch.waits(), vec![vk::Result::SUCCESS; handles.len()]);
        let mut changed =
            info.wait_semaphores(&waits).swapchains(&handles).image_indices(&indices).results(&mut results);
        // The work can change texels outside the regions that the program changed.
        let regions = pnext::find::<vk::PresentRegionsKHR<'_>>(info.p_next);
        let mut rest = regions.and_then(|regions| OwnedChain::without(info.p_next, Some(regions.s_type)).ok());
        changed.p_next = rest.as_mut().map_or(info.p_next, OwnedChain::first);
        let mut code = next(&changed);

        for (entry, swapchain, place, state) in &mut painted {
            // A driver need not write a result that is the call's own.
            let result = if handles.len() == 1 { code } else { results[*entry] };
            results[*entry] = place.target.for_program(result);
            if results[*entry] != result {
                code = results
                    .iter()
                    .copied()
                    .min_by_key(|result| (*result == vk::Result::SUCCESS, *result))
                    .unwrap_or(code);
            }
            state.last.iter_mut().for_each(|last| last.presented_at = Instant::now());
            note_id(swapchain, place, id_of(info, *entry));
        }
        if !info.p_results.is_null() {
            info.p_results.copy_from(results.as_ptr(), results.len());
        }
        code
    }
}

/// 0 is none.
unsafe fn id_of(info: &vk::PresentInfoKHR<'_>, entry: usize) -> u64 {
    // SAFETY: the caller vouches for the chain, whose list has an ID for each swapchain or is null.
    unsafe {
        let node = pnext::nodes(info.p_next)
            .find(|node| [vk::StructureType::PRESENT_ID_KHR, PRESENT_ID_2].contains(&node.s_type));
        let ids = node.map(|node| (*std::ptr::from_ref(node).cast::<vk::PresentIdKHR<'_>>()).p_present_ids);
        ids.filter(|ids| !ids.is_null()).map_or(0, |ids| *ids.add(entry))
    }
}

fn note_id(swapchain: &Swapchain, place: &Place, id: u64) {
    if id != 0 {
        let mut presents = lock(&swapchain.presents);
        presents.push_back((id, Arc::downgrade(&place.target)));
        if presents.len() > MOST_IDS {
            presents.pop_front();
        }
    }
}
