// Stands for the application: a Vulkan device, two images and a picture. Nothing here knows of planelink.
#ifndef RENDERER_H
#define RENDERER_H

#include <vulkan/vulkan.h>

#define WIDTH 321
#define HEIGHT 200
#define USAGE (VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT)

typedef struct Renderer {
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family;
    // RGBA8, in the GENERAL layout: the one that is drawn, and the one that is shown.
    VkImage images[2];
    VkBuffer pixels;
    VkDeviceMemory memory[3];
    uint32_t *mapped;
    VkCommandPool pool;
    VkCommandBuffer commands[2];
} Renderer;

void renderer_choose_device(Renderer *renderer);
void renderer_open(Renderer *renderer, const VkPhysicalDeviceFeatures2 *features, const char *const *extensions,
                   uint32_t extension_count);
void renderer_close(Renderer *renderer);

// A texel of the picture that frame `number` draws.
uint32_t renderer_texel(uint32_t number, uint32_t index);
// Submits the drawing of the first image.
void renderer_draw(Renderer *renderer, uint32_t number);
// Submits a copy of the second image, and waits for it.
const uint32_t *renderer_show(Renderer *renderer);

#endif
