// Inverts a Vulkan renderer's frames with planelink, and checks every texel.
//
//   invert invert.ptx    with a kernel: invert.ptx for CUDA, invert.hsaco for HIP, invert.linear.ptx for ZLUDA
//   invert               with a host callback, which needs no GPU
#include <planelink.h>
#include <stdio.h>
#include <stdlib.h>

#include "renderer.h"

enum { INPUT, OUTPUT };
enum { FRAMES = 10, COLOUR_BITS = 0x00ffffff };

static void check(planelink_result result) {
    if (result == PLANELINK_OK) return;
    fprintf(stderr, "planelink: %s\n", planelink_last_error());
    exit(1);
}

static planelink_device *open_device(Renderer *renderer) {
    renderer_choose_device(renderer);

    planelink_vulkan_requirements *requirements;
    check(planelink_vulkan_requirements_query(vkGetInstanceProcAddr, renderer->instance, renderer->physical_device,
                                              &requirements));
    VkPhysicalDeviceVulkan12Features vulkan12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &vulkan12};
    check(planelink_vulkan_requirements_enable(requirements, &features.features, &vulkan12));
    const char *const *extensions;
    uint32_t extension_count;
    check(planelink_vulkan_requirements_extensions(requirements, &extensions, &extension_count));

    renderer_open(renderer, &features, extensions, extension_count);

    planelink_vulkan_device_desc desc = {
        .struct_size = sizeof desc, .get_instance_proc_addr = vkGetInstanceProcAddr, .instance = renderer->instance,
        .physical_device = renderer->physical_device, .device = renderer->device, .queue = renderer->queue,
        .queue_family = renderer->queue_family, .enabled = requirements};
    planelink_device *device;
    check(planelink_vulkan_device_create(&desc, &device));
    planelink_vulkan_requirements_destroy(requirements);
    return device;
}

static planelink_module *load_module(const char *path) {
    static char code[1 << 20];
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        exit(1);
    }
    planelink_module *module;
    check(planelink_module_create(code, fread(code, 1, sizeof code, file), &module));
    fclose(file);
    return module;
}

static planelink_work *kernel_work(planelink_link *link, const planelink_plane *planes, const char *path) {
    planelink_module *module = load_module(path);
    planelink_argument arguments[] = {
        {.struct_size = sizeof arguments[0], .kind = PLANELINK_ARGUMENT_PLANE, .plane = planes[INPUT]},
        {.struct_size = sizeof arguments[0], .kind = PLANELINK_ARGUMENT_PLANE, .plane = planes[OUTPUT]}};
    planelink_launch launch = {.struct_size = sizeof launch, .module = module, .entry = "invert",
                               .arguments = arguments, .argument_count = 2, .over = planes[OUTPUT]};
    planelink_work *work;
    check(planelink_link_kernels(link, &launch, 1, &work));
    planelink_module_destroy(module);
    return work;
}

static planelink_result invert_on_host(void *user_data, const planelink_host_frame *frame) {
    const planelink_plane *planes = (const planelink_plane *)user_data;
    planelink_host_plane input = {.struct_size = sizeof input}, output = {.struct_size = sizeof output};
    if (planelink_host_frame_input(frame, planes[INPUT], &input) != PLANELINK_OK ||
        planelink_host_frame_output(frame, planes[OUTPUT], &output) != PLANELINK_OK)
        return planelink_last_error_kind();
    for (size_t y = 0; y < output.height; y++) {
        const uint32_t *from = (const uint32_t *)((const char *)input.data + y * input.pitch);
        uint32_t *to = (uint32_t *)((char *)output.data + y * output.pitch);
        for (size_t x = 0; x < output.width; x++) to[x] = from[x] ^ COLOUR_BITS;
    }
    return PLANELINK_OK;
}

static planelink_work *host_work(planelink_link *link, planelink_plane *planes) {
    planelink_host_callback_desc desc = {
        .struct_size = sizeof desc, .planes = planes, .plane_count = 2, .callback = invert_on_host, .user_data = planes};
    planelink_work *work;
    check(planelink_link_host_callback(link, &desc, &work));
    return work;
}

int main(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: invert [invert.ptx | invert.hsaco | invert.linear.ptx]\n", stderr);
        return 2;
    }
    Renderer renderer;
    planelink_device *device = open_device(&renderer);

    planelink_link *link;
    check(planelink_device_link(device, NULL, &link));
    planelink_plane planes[2];
    planelink_resource *textures[2];
    for (int i = INPUT; i <= OUTPUT; i++) {
        planelink_access access = i == INPUT ? PLANELINK_ACCESS_READ : PLANELINK_ACCESS_WRITE;
        planelink_plane_desc plane = {
            .struct_size = sizeof plane, .name = i == INPUT ? "input" : "output", .access = access,
            .format = PLANELINK_FORMAT_RGBA8_UNORM, .width = WIDTH, .height = HEIGHT};
        check(planelink_link_plane(link, &plane, &planes[i]));
        planelink_vulkan_texture_desc texture = {
            .struct_size = sizeof texture, .image = renderer.images[i], .format = VK_FORMAT_R8G8B8A8_UNORM,
            .width = WIDTH, .height = HEIGHT, .usage = USAGE, .layout_before = VK_IMAGE_LAYOUT_GENERAL};
        check(planelink_vulkan_wrap_texture(device, &texture, &textures[i]));
    }
    planelink_work *work = argc > 1 ? kernel_work(link, planes, argv[1]) : host_work(link, planes);
    planelink_binding bindings[] = {
        {.struct_size = sizeof bindings[0], .plane = planes[INPUT], .resource = textures[INPUT]},
        {.struct_size = sizeof bindings[0], .plane = planes[OUTPUT], .resource = textures[OUTPUT]}};

    planelink_choice *choice;
    check(planelink_link_explain(link, work, bindings, 2, &choice));
    puts(planelink_choice_text(choice));
    planelink_choice_destroy(choice);

    planelink_report report = {.struct_size = sizeof report};
    for (uint32_t number = 0; number < FRAMES; number++) {
        renderer_draw(&renderer, number);
        planelink_frame_id frame;
        check(planelink_link_submit(link, work, bindings, 2, &frame));
        const uint32_t *shown = renderer_show(&renderer);

        check(planelink_link_wait(link, frame, &report));
        for (uint32_t i = 0; i < WIDTH * HEIGHT; i++) {
            if (shown[i] == (renderer_texel(number, i) ^ COLOUR_BITS)) continue;
            fprintf(stderr, "texel %u of frame %u is wrong\n", i, number);
            return 1;
        }
    }
    printf("%d frames are right, by %s\n", FRAMES, planelink_route_name(report.route));

    planelink_work_destroy(work);
    planelink_resource_destroy(textures[INPUT]);
    planelink_resource_destroy(textures[OUTPUT]);
    planelink_link_destroy(link);
    planelink_device_destroy(device);
    renderer_close(&renderer);
    return 0;
}
