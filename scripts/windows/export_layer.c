// A Vulkan layer for tests. It gives stock Wine 10 what Proton has: memory that a Windows program exports as
// OPAQUE_WIN32 becomes an OPAQUE_FD export on the host. It serves buffers, and one driver at a time.
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr next_instance_proc;
static PFN_vkGetDeviceProcAddr next_device_proc;
static VkInstance last_instance;

// With this variable set the layer only lets Wine start without a display, and exports fail as on stock Wine.
static int exporting(void) { return !getenv("PLANELINK_TEST_STOCK_WINE"); }

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *alloc, VkInstance *out) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_instance_proc = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    return ((PFN_vkCreateInstance)next_instance_proc(NULL, "vkCreateInstance"))(info, alloc, out);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *alloc, VkDevice *out) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    PFN_vkCreateDevice next = (void *)link->u.pLayerInfo->pfnNextGetInstanceProcAddr(last_instance, "vkCreateDevice");
    next_device_proc = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;

    VkDeviceCreateInfo widened = *info;
    const char *names[info->enabledExtensionCount + 1];
    memcpy(names, info->ppEnabledExtensionNames, info->enabledExtensionCount * sizeof *names);
    if (exporting()) names[widened.enabledExtensionCount++] = "VK_KHR_external_memory_fd";
    widened.ppEnabledExtensionNames = names;
    return next(physical, &widened, alloc, out);
}

// Both structures keep their handle types at the same offset.
static void win32_to_fd(const void *chain) {
    for (VkBaseOutStructure *item = (void *)chain; item && exporting(); item = item->pNext) {
        VkExportMemoryAllocateInfo *export = (void *)item;
        if ((item->sType == VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO ||
             item->sType == VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO) &&
            export->handleTypes == VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_BIT)
            export->handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
    }
}

static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *alloc,
                                VkDeviceMemory *out) {
    win32_to_fd(info);
    return ((PFN_vkAllocateMemory)next_device_proc(device, "vkAllocateMemory"))(device, info, alloc, out);
}

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info, const VkAllocationCallbacks *alloc,
                              VkBuffer *out) {
    win32_to_fd(info);
    return ((PFN_vkCreateBuffer)next_device_proc(device, "vkCreateBuffer"))(device, info, alloc, out);
}

#define HOOK(wanted, function) \
    if (!strcmp(name, wanted)) return (PFN_vkVoidFunction)function

static PFN_vkVoidFunction device_proc(VkDevice device, const char *name) {
    HOOK("vkGetDeviceProcAddr", device_proc);
    HOOK("vkAllocateMemory", allocate_memory);
    HOOK("vkCreateBuffer", create_buffer);
    return next_device_proc(device, name);
}

static PFN_vkVoidFunction instance_proc(VkInstance instance, const char *name) {
    if (instance) last_instance = instance;
    HOOK("vkGetInstanceProcAddr", instance_proc);
    HOOK("vkCreateInstance", create_instance);
    HOOK("vkCreateDevice", create_device);
    HOOK("vkGetDeviceProcAddr", device_proc);
    return next_instance_proc ? next_instance_proc(instance, name) : NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface) {
    interface->loaderLayerInterfaceVersion = 2;
    interface->pfnGetInstanceProcAddr = instance_proc;
    interface->pfnGetDeviceProcAddr = device_proc;
    interface->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
