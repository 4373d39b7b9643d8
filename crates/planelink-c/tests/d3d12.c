// A split frame on Direct3D 12 through the C API, and each of that API's calls with null. scripts/checks/c-windows runs it.
#define COBJMACROS
#include <initguid.h>
#include <d3d12.h>
#include <planelink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 37, HEIGHT = 9, PITCH = 256 };

#define REQUIRE(holds) require(holds, #holds)
#define COM(call) require(SUCCEEDED(call), #call)
#define OK(call) require((call) == PLANELINK_OK, #call)
#define INVALID(call) require((call) == PLANELINK_ERROR_INVALID, #call)

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "failed: %s\nlast error: %s\n", what, planelink_last_error());
    exit(1);
}

static ID3D12Device *device;
static ID3D12CommandQueue *queue;

static ID3D12Resource *create(D3D12_HEAP_TYPE type, D3D12_RESOURCE_STATES state) {
    D3D12_HEAP_PROPERTIES heap = {.Type = type};
    D3D12_RESOURCE_DESC texture = {.Dimension = D3D12_RESOURCE_DIMENSION_TEXTURE2D, .Width = WIDTH, .Height = HEIGHT,
                                   .DepthOrArraySize = 1, .MipLevels = 1, .Format = DXGI_FORMAT_R32_UINT,
                                   .SampleDesc = {1, 0}};
    D3D12_RESOURCE_DESC buffer = {.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER, .Width = PITCH * HEIGHT, .Height = 1,
                                  .DepthOrArraySize = 1, .MipLevels = 1, .SampleDesc = {1, 0},
                                  .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR};
    ID3D12Resource *resource;
    COM(ID3D12Device_CreateCommittedResource(device, &heap, D3D12_HEAP_FLAG_NONE,
                                             type == D3D12_HEAP_TYPE_DEFAULT ? &texture : &buffer, state, NULL,
                                             &IID_ID3D12Resource, (void **)&resource));
    return resource;
}

static uint32_t *map(ID3D12Resource *buffer) {
    void *mapped;
    COM(ID3D12Resource_Map(buffer, 0, NULL, &mapped));
    return mapped;
}

static ID3D12GraphicsCommandList *open_list(void) {
    ID3D12CommandAllocator *allocator;
    ID3D12GraphicsCommandList *list;
    COM(ID3D12Device_CreateCommandAllocator(device, D3D12_COMMAND_LIST_TYPE_DIRECT, &IID_ID3D12CommandAllocator,
                                            (void **)&allocator));
    COM(ID3D12Device_CreateCommandList(device, 0, D3D12_COMMAND_LIST_TYPE_DIRECT, allocator, NULL,
                                       &IID_ID3D12GraphicsCommandList, (void **)&list));
    return list;
}

static void execute(ID3D12GraphicsCommandList *list) {
    COM(ID3D12GraphicsCommandList_Close(list));
    ID3D12CommandQueue_ExecuteCommandLists(queue, 1, (ID3D12CommandList **)&list);
}

static planelink_result add_one(void *user_data, const planelink_host_frame *frame) {
    const planelink_plane *planes = user_data;
    planelink_host_plane from = {.struct_size = sizeof from}, to = {.struct_size = sizeof to};
    OK(planelink_host_frame_input(frame, planes[0], &from));
    OK(planelink_host_frame_output(frame, planes[1], &to));
    for (size_t y = 0; y < to.height; y++)
        for (size_t x = 0; x < to.width; x++)
            ((uint32_t *)to.data)[y * to.pitch / 4 + x] = ((uint32_t *)from.data)[y * from.pitch / 4 + x] + 1;
    return PLANELINK_OK;
}

static void refuse_misuse(planelink_device *ours, planelink_resource *texture) {
    planelink_device *no_device;
    planelink_resource *resource;
    ID3D12Resource *raw;
    uint32_t number;
    planelink_d3d12_device_desc empty = {.struct_size = sizeof empty};
    planelink_d3d12_texture_desc unsized = {0}, no_texture = {.struct_size = sizeof no_texture};
    INVALID(planelink_d3d12_device_create(NULL, &no_device));
    INVALID(planelink_d3d12_device_create(&empty, &no_device));
    INVALID(planelink_d3d12_device_is_proton(NULL, &number));
    INVALID(planelink_d3d12_wrap_texture(ours, &unsized, &resource));
    INVALID(planelink_d3d12_wrap_texture(ours, &no_texture, &resource));
    INVALID(planelink_d3d12_shared_texture(ours, NULL, &resource));
    INVALID(planelink_d3d12_texture_with_state(texture, NULL, &resource));
    INVALID(planelink_d3d12_texture_format(NULL, &number));
    INVALID(planelink_d3d12_texture_raw(texture, NULL));
    INVALID(planelink_d3d12_wrap_buffer(ours, NULL, &resource));
    INVALID(planelink_d3d12_shared_buffer(ours, NULL, &resource));
    INVALID(planelink_d3d12_buffer_raw(texture, &raw));
    INVALID(planelink_vulkan_wrap_texture(ours, NULL, &resource));
    REQUIRE(strstr(planelink_last_error(), "another graphics API") != NULL);
}

int main(void) {
    D3D12_COMMAND_QUEUE_DESC direct = {.Type = D3D12_COMMAND_LIST_TYPE_DIRECT};
    COM(D3D12CreateDevice(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&device));
    COM(ID3D12Device_CreateCommandQueue(device, &direct, &IID_ID3D12CommandQueue, (void **)&queue));
    ID3D12Resource *upload = create(D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ);
    ID3D12Resource *readback = create(D3D12_HEAP_TYPE_READBACK, D3D12_RESOURCE_STATE_COPY_DEST);
    ID3D12Resource *between = create(D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COPY_SOURCE);
    uint32_t *first = map(upload);
    for (uint32_t i = 0; i < PITCH / 4 * HEIGHT; i++) first[i] = i * 2654435761u;

    planelink_device *ours;
    planelink_link *link;
    planelink_d3d12_device_desc desc = {.struct_size = sizeof desc, .device = device, .queue = queue};
    planelink_options options = {.struct_size = sizeof options, .timeout_ns = 60000000000};
    OK(planelink_d3d12_device_create(&desc, &ours));
    OK(planelink_device_link(ours, &options, &link));

    planelink_resource *resources[3];
    planelink_d3d12_buffer_desc source = {.struct_size = sizeof source, .resource = upload,
                                          .state = {.legacy = D3D12_RESOURCE_STATE_GENERIC_READ}, .pitch = PITCH};
    planelink_d3d12_texture_desc texture = {.struct_size = sizeof texture, .resource = between,
                                            .state = {.legacy = D3D12_RESOURCE_STATE_COPY_SOURCE}};
    planelink_d3d12_buffer_desc target = {.struct_size = sizeof target, .resource = readback,
                                          .state = {.legacy = D3D12_RESOURCE_STATE_COPY_DEST}, .pitch = PITCH};
    OK(planelink_d3d12_wrap_buffer(ours, &source, &resources[0]));
    OK(planelink_d3d12_wrap_texture(ours, &texture, &resources[1]));
    OK(planelink_d3d12_wrap_buffer(ours, &target, &resources[2]));
    refuse_misuse(ours, resources[1]);

    planelink_plane planes[2];
    planelink_plane_desc plane = {.struct_size = sizeof plane, .name = "plane", .width = WIDTH, .height = HEIGHT};
    OK(planelink_d3d12_texture_format(resources[1], &plane.format));
    for (int i = 0; i < 2; i++) {
        plane.access = i == 0 ? PLANELINK_ACCESS_READ : PLANELINK_ACCESS_WRITE;
        OK(planelink_link_plane(link, &plane, &planes[i]));
    }
    planelink_work *work;
    planelink_host_callback_desc callback = {
        .struct_size = sizeof callback, .planes = planes, .plane_count = 2, .callback = add_one, .user_data = planes};
    OK(planelink_link_host_callback(link, &callback, &work));

    // A split frame into the texture, and a submitted one out of it.
    planelink_binding bindings[] = {{.struct_size = sizeof bindings[0], .plane = planes[0], .resource = resources[0]},
                                    {.struct_size = sizeof bindings[0], .plane = planes[1], .resource = resources[1]}};
    ID3D12GraphicsCommandList *inputs = open_list(), *outputs = open_list();
    planelink_ticket ticket;
    OK(planelink_link_record_inputs(link, inputs, work, bindings, 2, PLANELINK_DELIVERY_SAME_FRAME, &ticket));
    OK(planelink_link_record_outputs(link, outputs, ticket, NULL, 0));
    execute(inputs);
    OK(planelink_link_submit_work(link, ticket));
    execute(outputs);
    bindings[0].resource = resources[1];
    bindings[1].resource = resources[2];
    planelink_frame_id frame;
    OK(planelink_link_submit(link, work, bindings, 2, &frame));
    OK(planelink_link_wait(link, ticket.frame, NULL));
    OK(planelink_link_wait(link, frame, NULL));

    const uint32_t *last = map(readback);
    for (size_t y = 0; y < HEIGHT; y++)
        for (size_t x = 0; x < WIDTH; x++) REQUIRE(last[y * PITCH / 4 + x] == first[y * PITCH / 4 + x] + 2);

    planelink_device_destroy(ours);
    planelink_link_destroy(link);
    planelink_work_destroy(work);
    for (int i = 0; i < 3; i++) planelink_resource_destroy(resources[i]);
    REQUIRE(ID3D12Resource_Release(between) == 0);
    puts("both frames are right");
    return 0;
}
