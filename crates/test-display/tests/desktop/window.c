// A Vulkan program on X11 that knows nothing of planelink. Like a browser, it draws each image yellow once, and after that
// only a corner. It prints its input, and these keys act:
//
//   p  opens a menu     l  takes the mouse, as for mouse look     q  quits
//
// With the argument `rest` it presents one frame and no more. With `unruly` it ignores its children. With `aliases` it
// draws into images of its own, which share the swapchain's memory.
#define _GNU_SOURCE
#define VK_USE_PLATFORM_XCB_KHR
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#define CHECK(call) if ((call) < 0) fprintf(stderr, "%s failed\n", #call), exit(1)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

enum { WIDTH = 240, HEIGHT = 160, LEFT = 300, TOP = 200, MOST_IMAGES = 8, KEY_Q = 24, KEY_P = 33, KEY_L = 46 };
enum { EVENTS = XCB_EVENT_MASK_BUTTON_PRESS | XCB_EVENT_MASK_KEY_PRESS | XCB_EVENT_MASK_VISIBILITY_CHANGE };

static xcb_connection_t *server;
static xcb_screen_t *screen;
static VkPhysicalDevice physical;
static VkDevice device;
static VkSurfaceKHR surface;
static VkSwapchainKHR swapchain;
static VkImage images[MOST_IMAGES];
static bool is_drawn[MOST_IMAGES], aliases;
static VkExtent2D size;

static xcb_window_t open_window(int left, int top, int width, int height, uint32_t is_menu) {
    // A position that the user has chosen, for the window's inside.
    uint32_t hints[18] = {1 | 512, [17] = XCB_GRAVITY_STATIC};
    xcb_window_t window = xcb_generate_id(server);
    xcb_create_window(server, 0, window, screen->root, left, top, width, height, 0, XCB_WINDOW_CLASS_INPUT_OUTPUT, 0,
                      XCB_CW_BACK_PIXEL | XCB_CW_OVERRIDE_REDIRECT | XCB_CW_EVENT_MASK, (uint32_t[]){0, is_menu, EVENTS});
    xcb_change_property(server, 0, window, XCB_ATOM_WM_NORMAL_HINTS, XCB_ATOM_WM_SIZE_HINTS, 32, 18, hints);
    xcb_change_property(server, 0, window, XCB_ATOM_WM_NAME, XCB_ATOM_STRING, 8, 4, is_menu ? "menu" : "game");
    xcb_map_window(server, window);
    return window;
}

static void take_mouse(xcb_window_t window) {
    xcb_pixmap_t empty = xcb_generate_id(server);
    xcb_gcontext_t pen = xcb_generate_id(server);
    xcb_cursor_t blank = xcb_generate_id(server);
    xcb_create_pixmap(server, 1, empty, window, 1, 1);
    xcb_create_gc(server, pen, empty, XCB_GC_FOREGROUND, (uint32_t[]){0});
    xcb_poly_point(server, 0, empty, pen, 1, &(xcb_point_t){0});
    xcb_create_cursor(server, blank, empty, empty, 0, 0, 0, 0, 0, 0, 0, 0);
    xcb_change_window_attributes(server, window, XCB_CW_CURSOR, &blank);
    xcb_warp_pointer(server, 0, window, 0, 0, 0, 0, WIDTH / 2, HEIGHT / 2);
    xcb_grab_pointer(server, 0, window, XCB_EVENT_MASK_POINTER_MOTION, XCB_GRAB_MODE_ASYNC, XCB_GRAB_MODE_ASYNC, window, 0, 0);
    puts("looking");
}

// Returns whether to go on.
static bool take_input(xcb_window_t window) {
    for (xcb_generic_event_t *event; (event = xcb_poll_for_event(server)); free(event)) {
        // Keys, clicks and movements are laid out alike. One that another program has sent has a further bit, and does not count.
        xcb_button_press_event_t *input = (void *)event;
        int x = input->event_x, y = input->event_y;
        if (event->response_type == XCB_BUTTON_PRESS) {
            printf("click %s %d %d\n", input->event == window ? "game" : "menu", x, y);
            if (input->event != window) xcb_destroy_window(server, input->event);
        } else if (event->response_type == XCB_MOTION_NOTIFY && (x != WIDTH / 2 || y != HEIGHT / 2)) {
            printf("look %d %d\n", x - WIDTH / 2, y - HEIGHT / 2);
            xcb_warp_pointer(server, 0, window, 0, 0, 0, 0, WIDTH / 2, HEIGHT / 2);
        } else if (event->response_type == XCB_VISIBILITY_NOTIFY) {
            if (((xcb_visibility_notify_event_t *)event)->state == XCB_VISIBILITY_FULLY_OBSCURED) puts("covered");
        } else if (event->response_type == XCB_KEY_PRESS) {
            printf("key %d\n", input->detail);
            if (input->detail == KEY_Q) return false;
            if (input->detail == KEY_P) open_window(input->root_x - 10, input->root_y - 10, 40, 40, true);
            if (input->detail == KEY_L) take_mouse(window);
        }
    }
    xcb_flush(server);
    return true;
}

static void make_swapchain(void) {
    VkSurfaceCapabilitiesKHR offered;
    CHECK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(physical, surface, &offered));
    VkSwapchainCreateInfoKHR info = {
        TYPE(SWAPCHAIN_CREATE_INFO_KHR), .surface = surface, .minImageCount = offered.minImageCount,
        .imageFormat = VK_FORMAT_B8G8R8A8_UNORM, .imageExtent = offered.currentExtent, .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT, .preTransform = offered.currentTransform,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR, .presentMode = VK_PRESENT_MODE_FIFO_KHR, .oldSwapchain = swapchain,
    };
    CHECK(vkCreateSwapchainKHR(device, &info, NULL, &swapchain));
    vkDestroySwapchainKHR(device, info.oldSwapchain, NULL);
    uint32_t count;
    CHECK(vkGetSwapchainImagesKHR(device, swapchain, &count, NULL));
    CHECK(MOST_IMAGES - (int)count);
    CHECK(vkGetSwapchainImagesKHR(device, swapchain, &count, images));
    for (uint32_t index = 0; aliases && index < count; index++) {
        VkImageCreateInfo like = {
            TYPE(IMAGE_CREATE_INFO), &(VkImageSwapchainCreateInfoKHR){TYPE(IMAGE_SWAPCHAIN_CREATE_INFO_KHR), NULL, swapchain},
            0, VK_IMAGE_TYPE_2D, info.imageFormat, {info.imageExtent.width, info.imageExtent.height, 1}, 1, 1, 1, .usage = info.imageUsage,
        };
        CHECK(vkCreateImage(device, &like, NULL, &images[index]));
        VkBindImageMemorySwapchainInfoKHR shared = {TYPE(BIND_IMAGE_MEMORY_SWAPCHAIN_INFO_KHR), NULL, swapchain, index};
        CHECK(vkBindImageMemory2(device, 1, &(VkBindImageMemoryInfo){TYPE(BIND_IMAGE_MEMORY_INFO), &shared, images[index]}));
    }
    memset(is_drawn, 0, sizeof is_drawn);
    size = info.imageExtent;
    printf("size %u %u\n", size.width, size.height);
}

static void change_layout(VkCommandBuffer commands, VkImage image, VkImageLayout old, VkImageLayout new) {
    VkImageMemoryBarrier barrier = {
        TYPE(IMAGE_MEMORY_BARRIER), NULL, VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_MEMORY_WRITE_BIT, old, new,
        VK_QUEUE_FAMILY_IGNORED, VK_QUEUE_FAMILY_IGNORED, image, {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1},
    };
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &barrier);
}

// The buffer holds the corner's one texel.
static void draw(VkCommandBuffer commands, uint32_t index, VkBuffer corner) {
    VkImageLayout general = VK_IMAGE_LAYOUT_GENERAL, present = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR;
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    vkCmdFillBuffer(commands, corner, 0, 4, 0xffffff33);
    VkMemoryBarrier filled = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_TRANSFER_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &filled, 0, NULL, 0, NULL);
    change_layout(commands, images[index], is_drawn[index] ? present : VK_IMAGE_LAYOUT_UNDEFINED, general);
    VkBufferImageCopy texel = {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, .imageExtent = {1, 1, 1}};
    VkImageSubresourceRange whole = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    if (is_drawn[index]) vkCmdCopyBufferToImage(commands, corner, images[index], general, 1, &texel);
    else vkCmdClearColorImage(commands, images[index], general, &(VkClearColorValue){{1, 1, 0.2f, 1}}, 1, &whole);
    change_layout(commands, images[index], general, present);
    CHECK(vkEndCommandBuffer(commands));
    is_drawn[index] = true;
}

int main(int count, char **arguments) {
    bool rests = count > 1 && !strcmp(arguments[1], "rest"), is_unruly = count > 1 && !strcmp(arguments[1], "unruly");
    aliases = count > 1 && !strcmp(arguments[1], "aliases");
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (is_unruly) signal(SIGCHLD, SIG_IGN);
    server = xcb_connect(NULL, NULL);
    screen = xcb_setup_roots_iterator(xcb_get_setup(server)).data;
    xcb_window_t window = open_window(LEFT, TOP, WIDTH, HEIGHT, false);
    xcb_change_window_attributes(server, window, XCB_CW_EVENT_MASK, (uint32_t[]){XCB_EVENT_MASK_EXPOSURE});
    xcb_flush(server);
    free(xcb_wait_for_event(server));
    xcb_change_window_attributes(server, window, XCB_CW_EVENT_MASK, (uint32_t[]){EVENTS});

    VkInstance instance;
    const char *names[] = {"VK_KHR_surface", "VK_KHR_xcb_surface", "VK_KHR_swapchain"};
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){TYPE(INSTANCE_CREATE_INFO), .enabledExtensionCount = 2, names}, NULL, &instance));
    CHECK(vkCreateXcbSurfaceKHR(instance, &(VkXcbSurfaceCreateInfoKHR){TYPE(XCB_SURFACE_CREATE_INFO_KHR), .connection = server, window}, NULL, &surface));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical));
    VkDeviceQueueCreateInfo queues = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, &(float){1}};
    VkDeviceCreateInfo wanted = {TYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, &queues, .enabledExtensionCount = 1, names + 2};
    CHECK(vkCreateDevice(physical, &wanted, NULL, &device));
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkSemaphore acquired;
    VkBuffer corner;
    VkDeviceMemory memory;
    VkMemoryRequirements needs;
    vkGetDeviceQueue(device, 0, 0, &queue);
    CHECK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){TYPE(COMMAND_POOL_CREATE_INFO), .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT}, NULL, &pool));
    CHECK(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool, .commandBufferCount = 1}, &commands));
    CHECK(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO)}, NULL, &acquired));
    CHECK(vkCreateBuffer(device, &(VkBufferCreateInfo){TYPE(BUFFER_CREATE_INFO), .size = 4, VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT}, NULL, &corner));
    vkGetBufferMemoryRequirements(device, corner, &needs);
    CHECK(vkAllocateMemory(device, &(VkMemoryAllocateInfo){TYPE(MEMORY_ALLOCATE_INFO), NULL, needs.size, __builtin_ctz(needs.memoryTypeBits)}, NULL, &memory));
    CHECK(vkBindBufferMemory(device, corner, memory, 0));
    make_swapchain();

    for (long frame = 0; take_input(window); ++frame) {
        usleep(10000);
        if (rests && frame > 0) continue;
        uint32_t index;
        VkResult result = vkAcquireNextImageKHR(device, swapchain, UINT64_MAX, acquired, VK_NULL_HANDLE, &index);
        if (result >= 0) {
            draw(commands, index, corner);
            VkSubmitInfo batch = {TYPE(SUBMIT_INFO), NULL, 1, &acquired, &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}, 1, &commands};
            CHECK(vkQueueSubmit(queue, 1, &batch, VK_NULL_HANDLE));
            CHECK(vkQueueWaitIdle(queue));
            result = vkQueuePresentKHR(queue, &(VkPresentInfoKHR){TYPE(PRESENT_INFO_KHR), .swapchainCount = 1, &swapchain, &index});
        }
        VkSurfaceCapabilitiesKHR now;
        CHECK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(physical, surface, &now));
        if (result != VK_SUCCESS || memcmp(&now.currentExtent, &size, sizeof size)) make_swapchain();
    }
    CHECK(vkDeviceWaitIdle(device));
    vkDestroySwapchainKHR(device, swapchain, NULL);
    vkDestroyBuffer(device, corner, NULL);
    vkFreeMemory(device, memory, NULL);
    vkDestroySemaphore(device, acquired, NULL);
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroySurfaceKHR(instance, surface, NULL);
    vkDestroyInstance(instance, NULL);
}
