#include "renderer.h"

#include <stdio.h>
#include <stdlib.h>

#define VK(call) require((call) >= VK_SUCCESS, #call)

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

void renderer_choose_device(Renderer *renderer) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    require(vkCreateInstance(&info, NULL, &renderer->instance) == VK_SUCCESS,
            "starting Vulkan 1.2; install a Vulkan driver (with no GPU, mesa-vulkan-drivers)");

    VkPhysicalDevice devices[16];
    uint32_t count = 16;
    VK(vkEnumeratePhysicalDevices(renderer->instance, &count, devices));
    require(count > 0, "finding a Vulkan device");
    renderer->physical_device = devices[0];
    for (uint32_t i = count; i-- > 0;) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(devices[i], &properties);
        if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) renderer->physical_device = devices[i];
    }

    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(renderer->physical_device, &count, families);
    uint32_t family = 0;
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    require(family < count, "finding a compute queue");
    renderer->queue_family = family;
}

static VkDeviceMemory allocate(Renderer *renderer, VkMemoryRequirements needs, VkMemoryPropertyFlags flags) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(renderer->physical_device, &memory);
    uint32_t type = 0;
    while (type < memory.memoryTypeCount &&
           !(needs.memoryTypeBits >> type & 1 && (memory.memoryTypes[type].propertyFlags & flags) == flags))
        type++;
    require(type < memory.memoryTypeCount, "finding a memory type");
    VkMemoryAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type};
    VkDeviceMemory allocation;
    VK(vkAllocateMemory(renderer->device, &info, NULL, &allocation));
    return allocation;
}

static void begin(VkCommandBuffer commands) {
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VK(vkBeginCommandBuffer(commands, &info));
}

static void submit(Renderer *renderer, VkCommandBuffer commands) {
    VK(vkEndCommandBuffer(commands));
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    VK(vkQueueSubmit(renderer->queue, 1, &info, VK_NULL_HANDLE));
}

static void create_image(Renderer *renderer, int index) {
    VkImageCreateInfo info = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D,
                              .format = VK_FORMAT_R8G8B8A8_UNORM, .extent = {WIDTH, HEIGHT, 1}, .mipLevels = 1,
                              .arrayLayers = 1, .samples = VK_SAMPLE_COUNT_1_BIT, .usage = USAGE};
    VK(vkCreateImage(renderer->device, &info, NULL, &renderer->images[index]));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(renderer->device, renderer->images[index], &needs);
    renderer->memory[index] = allocate(renderer, needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    VK(vkBindImageMemory(renderer->device, renderer->images[index], renderer->memory[index], 0));

    VkImageMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                    .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                    .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = renderer->images[index],
                                    .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
    begin(renderer->commands[index]);
    vkCmdPipelineBarrier(renderer->commands[index], VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &barrier);
    submit(renderer, renderer->commands[index]);
}

// Room for the picture on its way in, and after it on its way out.
static void create_pixels(Renderer *renderer) {
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = 2 * 4 * WIDTH * HEIGHT,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VK(vkCreateBuffer(renderer->device, &info, NULL, &renderer->pixels));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(renderer->device, renderer->pixels, &needs);
    renderer->memory[2] =
        allocate(renderer, needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    VK(vkBindBufferMemory(renderer->device, renderer->pixels, renderer->memory[2], 0));
    void *mapped;
    VK(vkMapMemory(renderer->device, renderer->memory[2], 0, VK_WHOLE_SIZE, 0, &mapped));
    renderer->mapped = (uint32_t *)mapped;
}

void renderer_open(Renderer *renderer, const VkPhysicalDeviceFeatures2 *features, const char *const *extensions,
                   uint32_t extension_count) {
    float priority = 1;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = renderer->queue_family, .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .pNext = features,
                                 .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                                 .enabledExtensionCount = extension_count, .ppEnabledExtensionNames = extensions};
    VK(vkCreateDevice(renderer->physical_device, &device, NULL, &renderer->device));
    vkGetDeviceQueue(renderer->device, renderer->queue_family, 0, &renderer->queue);

    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = renderer->queue_family};
    VK(vkCreateCommandPool(renderer->device, &pool, NULL, &renderer->pool));
    VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = renderer->pool, .commandBufferCount = 2};
    VK(vkAllocateCommandBuffers(renderer->device, &commands, renderer->commands));
    create_image(renderer, 0);
    create_image(renderer, 1);
    create_pixels(renderer);
    VK(vkQueueWaitIdle(renderer->queue));
}

void renderer_close(Renderer *renderer) {
    vkDestroyCommandPool(renderer->device, renderer->pool, NULL);
    vkDestroyBuffer(renderer->device, renderer->pixels, NULL);
    for (int i = 0; i < 2; i++) vkDestroyImage(renderer->device, renderer->images[i], NULL);
    for (int i = 0; i < 3; i++) vkFreeMemory(renderer->device, renderer->memory[i], NULL);
    vkDestroyDevice(renderer->device, NULL);
    vkDestroyInstance(renderer->instance, NULL);
}

uint32_t renderer_texel(uint32_t number, uint32_t index) { return (index + number * 977) * 2654435761u; }

static VkBufferImageCopy whole_image(VkDeviceSize offset) {
    VkBufferImageCopy region = {.bufferOffset = offset, .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                .imageExtent = {WIDTH, HEIGHT, 1}};
    return region;
}

void renderer_draw(Renderer *renderer, uint32_t number) {
    for (uint32_t i = 0; i < WIDTH * HEIGHT; i++) renderer->mapped[i] = renderer_texel(number, i);
    VkCommandBuffer commands = renderer->commands[0];
    VkBufferImageCopy region = whole_image(0);
    begin(commands);
    vkCmdCopyBufferToImage(commands, renderer->pixels, renderer->images[0], VK_IMAGE_LAYOUT_GENERAL, 1, &region);
    submit(renderer, commands);
}

const uint32_t *renderer_show(Renderer *renderer) {
    VkCommandBuffer commands = renderer->commands[1];
    VkBufferImageCopy region = whole_image(4 * WIDTH * HEIGHT);
    VkMemoryBarrier to_host = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                               .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    begin(commands);
    vkCmdCopyImageToBuffer(commands, renderer->images[1], VK_IMAGE_LAYOUT_GENERAL, renderer->pixels, 1, &region);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL,
                         0, NULL);
    submit(renderer, commands);
    VK(vkQueueWaitIdle(renderer->queue));
    return renderer->mapped + WIDTH * HEIGHT;
}
