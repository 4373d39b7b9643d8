// A Windows client of the d4r exports. It imports Vulkan memory, never calls cuInit before that, and copies through it.
// scripts/checks/windows builds it, and runs it under Wine on a stand-in driver.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>
#include <windows.h>

enum { WORDS = 1024, BYTES = 4 * WORDS, INVALID_HANDLE = 400, NOT_SUPPORTED = 801 };

static HMODULE bridge, vulkan;
static uint64_t address;

#define CHECK(holds) ((holds) ? (void)0 : (printf("line %d: %s\n", __LINE__, #holds), exit(1)))
#define VK(name) ((PFN_##name)(void (*)(void))GetProcAddress(vulkan, #name))

// Every argument is an integer or a pointer, so one type of call serves.
#define CALL(name, ...) ((int (*)())(void (*)(void))find(name))(__VA_ARGS__)

static FARPROC find(const char *name) {
    FARPROC function = GetProcAddress(bridge, name);
    if (!function) printf("%s is not exported\n", name), exit(1);
    return function;
}

static void check_exports(void) {
    const char *plain[] = {"cuInit",         "cuDeviceGet",         "cuCtxSynchronize", "cuMemHostAlloc",     "cuLaunchKernel",
                           "cuStreamCreate", "cuStreamSynchronize", "cuModuleLoadData", "cuModuleGetFunction"};
    const char *versioned[] = {"cuCtxCreate",  "cuMemAlloc",   "cuArrayCreate", "cuMemcpy2D",        "cuMemsetD32",
                               "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD",  "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"};
    for (size_t i = 0; i < ARRAYSIZE(plain); i++) find(plain[i]);
    for (size_t i = 0; i < ARRAYSIZE(versioned); i++) {
        char name[40];
        snprintf(name, sizeof name, "%s_v2", versioned[i]);
        find(versioned[i]), find(name);
    }
}

static VkDeviceMemory allocate(VkDevice *device) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo instance_info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice physical;
    CHECK(VK(vkCreateInstance)(&instance_info, NULL, &instance) == VK_SUCCESS);
    CHECK(VK(vkEnumeratePhysicalDevices)(instance, &(uint32_t){1}, &physical) >= 0);
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    CHECK(VK(vkCreateDevice)(physical, &device_info, NULL, device) == VK_SUCCESS);

    const VkExternalMemoryHandleTypeFlags kind = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_BIT;
    VkExternalMemoryBufferCreateInfo external = {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL, kind};
    VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .pNext = &external, .size = BYTES, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkMemoryDedicatedAllocateInfo dedicated = {.sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO};
    CHECK(VK(vkCreateBuffer)(*device, &buffer, NULL, &dedicated.buffer) == VK_SUCCESS);
    VkExportMemoryAllocateInfo export = {VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, &dedicated, kind};
    // The stand-in's third memory type can be mapped.
    VkMemoryAllocateInfo memory_info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &export, BYTES, 2};
    VkDeviceMemory memory;
    CHECK(VK(vkAllocateMemory)(*device, &memory_info, NULL, &memory) == VK_SUCCESS);
    return memory;
}

static DWORD WINAPI fill_from_a_thread_with_no_context(void *unused) {
    (void)unused;
    return CALL("cuMemsetD32", address, 0xabcd1234u, (size_t)WORDS) || CALL("cuCtxSynchronize");
}

int main(void) {
    CHECK((bridge = LoadLibraryA(getenv("PLANELINK_WINE_BRIDGE"))) && (vulkan = LoadLibraryA("vulkan-1.dll")));
    check_exports();
    VkDevice device;
    VkDeviceMemory memory = allocate(&device);
    uint32_t *mapped, back[WORDS];
    CHECK(VK(vkMapMemory)(device, memory, 0, BYTES, 0, (void **)&mapped) == VK_SUCCESS);
    for (uint32_t i = 0; i < WORDS; i++) mapped[i] = i * 2654435761u;

    void *import;
    CHECK(CALL("d4rImportVulkanMemory", device, (uint64_t)0x1234, (uint64_t)BYTES, &address, &import) == NOT_SUPPORTED);
    CHECK(CALL("d4rImportVulkanMemory", (void *)back, memory, (uint64_t)BYTES, &address, &import) == NOT_SUPPORTED);
    CHECK(CALL("d4rImportVulkanMemory", device, memory, (uint64_t)BYTES, &address, &import) == 0);
    CHECK(CALL("cuMemcpyDtoH", back, address, (size_t)BYTES) == 0 && !memcmp(back, mapped, BYTES));

    DWORD failed;
    HANDLE thread = CreateThread(NULL, 0, fill_from_a_thread_with_no_context, NULL, 0, NULL);
    CHECK(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0 && GetExitCodeThread(thread, &failed) && !failed);
    CHECK(mapped[0] == 0xabcd1234u && mapped[WORDS - 1] == 0xabcd1234u);

    // A client with a context of its own still reaches the import.
    void *context, *stream;
    uint64_t own;
    CHECK(CALL("cuInit", 0) == 0 && CALL("cuCtxCreate_v2", &context, 0, 0) == 0);
    CHECK(CALL("cuMemAlloc", &own, (size_t)BYTES) == 0 && CALL("cuStreamCreate", &stream, 1) == 0);
    CHECK(CALL("cuMemcpyHtoDAsync_v2", own, back, (size_t)BYTES, stream) == 0 && CALL("cuStreamSynchronize", stream) == 0);
    CHECK(CALL("cuMemcpyDtoD_v2", address, own, (size_t)BYTES) == 0 && CALL("cuCtxSynchronize") == 0);
    CHECK(!memcmp(back, mapped, BYTES));

    CHECK(CALL("d4rReleaseVulkanMemory", import) == 0);
    CHECK(CALL("d4rReleaseVulkanMemory", import) == INVALID_HANDLE);
    puts("the client's copies are right");
}
