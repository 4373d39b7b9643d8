// The ABI, written out so that no number, layout or signature changes by accident. A change that makes programs
// rebuild needs its upgrade step in CHANGELOG.md.
#include <planelink.h>

#define VALUE(name, value) _Static_assert(name == value, #name " has another value");
#define SIZE(bytes) _Static_assert(sizeof(S) == bytes, "the struct has another size");
#define FIELD(name, offset, bytes) \
    _Static_assert(offsetof(S, name) == offset && sizeof ((S *)0)->name == bytes, #name " has moved or changed size");

VALUE(PLANELINK_OK, 0) VALUE(PLANELINK_ERROR_INVALID, -1) VALUE(PLANELINK_ERROR_UNAVAILABLE, -2)
VALUE(PLANELINK_ERROR_DRIVER, -3) VALUE(PLANELINK_ERROR_DEVICE_LOST, -4) VALUE(PLANELINK_ERROR_TIMEOUT, -5)
VALUE(PLANELINK_ERROR_BUSY, -6) VALUE(PLANELINK_ERROR_CALLBACK, -7) VALUE(PLANELINK_ERROR_CANCELLED, -8)
VALUE(PLANELINK_ERROR_INTERNAL, -9) VALUE(PLANELINK_ERROR_DISCONNECTED, -10) VALUE(PLANELINK_COMPUTE_AUTO, 0)
VALUE(PLANELINK_COMPUTE_CUDA, 1) VALUE(PLANELINK_COMPUTE_HIP, 2) VALUE(PLANELINK_COMPUTE_ZLUDA, 3)
VALUE(PLANELINK_COMPUTE_CPU, 4) VALUE(PLANELINK_ROUTE_AUTO, 0) VALUE(PLANELINK_ROUTE_IMAGE_INLINE, 1)
VALUE(PLANELINK_ROUTE_BUFFER_INLINE, 2) VALUE(PLANELINK_ROUTE_IMAGE_SEMAPHORE, 3)
VALUE(PLANELINK_ROUTE_BUFFER_SEMAPHORE, 4) VALUE(PLANELINK_ROUTE_IMAGE_WORKER, 5)
VALUE(PLANELINK_ROUTE_BUFFER_WORKER, 6) VALUE(PLANELINK_ROUTE_HOST_WORKER, 7) VALUE(PLANELINK_MEMORY_IMAGE, 1)
VALUE(PLANELINK_MEMORY_BUFFER, 2) VALUE(PLANELINK_MEMORY_HOST, 3) VALUE(PLANELINK_FORMAT_R8_UNORM, 1)
VALUE(PLANELINK_FORMAT_R8_SRGB, 2) VALUE(PLANELINK_FORMAT_RG8_UNORM, 3) VALUE(PLANELINK_FORMAT_RG8_SRGB, 4)
VALUE(PLANELINK_FORMAT_RGBA8_UNORM, 5) VALUE(PLANELINK_FORMAT_RGBA8_SRGB, 6) VALUE(PLANELINK_FORMAT_BGRA8_UNORM, 7)
VALUE(PLANELINK_FORMAT_BGRA8_SRGB, 8) VALUE(PLANELINK_FORMAT_R16_UNORM, 9) VALUE(PLANELINK_FORMAT_RG16_UNORM, 10)
VALUE(PLANELINK_FORMAT_RGBA16_UNORM, 11) VALUE(PLANELINK_FORMAT_R16_SNORM, 12) VALUE(PLANELINK_FORMAT_RG16_SNORM, 13)
VALUE(PLANELINK_FORMAT_RGBA16_SNORM, 14) VALUE(PLANELINK_FORMAT_R16_FLOAT, 15) VALUE(PLANELINK_FORMAT_RG16_FLOAT, 16)
VALUE(PLANELINK_FORMAT_RGBA16_FLOAT, 17) VALUE(PLANELINK_FORMAT_R32_FLOAT, 18) VALUE(PLANELINK_FORMAT_RG32_FLOAT, 19)
VALUE(PLANELINK_FORMAT_RGBA32_FLOAT, 20) VALUE(PLANELINK_FORMAT_R32_UINT, 21) VALUE(PLANELINK_FORMAT_RGB10A2_UNORM, 22)
VALUE(PLANELINK_FORMAT_RG11B10_FLOAT, 23) VALUE(PLANELINK_FORMAT_D16_UNORM, 24) VALUE(PLANELINK_FORMAT_D24_UNORM_S8, 25)
VALUE(PLANELINK_FORMAT_D32_FLOAT, 26) VALUE(PLANELINK_FORMAT_D32_FLOAT_S8, 27) VALUE(PLANELINK_ACCESS_READ, 1)
VALUE(PLANELINK_ACCESS_WRITE, 2) VALUE(PLANELINK_ACCESS_READ_WRITE, 3) VALUE(PLANELINK_ARGUMENT_PLANE, 1)
VALUE(PLANELINK_ARGUMENT_VALUE, 2) VALUE(PLANELINK_ARGUMENT_VARIABLE, 3) VALUE(PLANELINK_ARGUMENT_SCRATCH, 4)
VALUE(PLANELINK_ARGUMENT_POINTER, 5) VALUE(PLANELINK_ARGUMENT_PITCH, 6) VALUE(PLANELINK_ARGUMENT_WIDTH, 7)
VALUE(PLANELINK_ARGUMENT_HEIGHT, 8) VALUE(PLANELINK_ARGUMENT_SURFACE, 9) VALUE(PLANELINK_ARGUMENT_TEXTURE_NEAREST, 10)
VALUE(PLANELINK_ARGUMENT_TEXTURE_LINEAR, 11) VALUE(PLANELINK_VIEW_POINTER, 0) VALUE(PLANELINK_VIEW_ARRAY, 1)
VALUE(PLANELINK_VIEW_ANY, 2) VALUE(PLANELINK_PUBLISH_EVERY_FRAME, 0) VALUE(PLANELINK_PUBLISH_LATEST_FRAME, 1)
VALUE(PLANELINK_DELIVERY_SAME_FRAME, 0) VALUE(PLANELINK_DELIVERY_LATE, 1) VALUE(PLANELINK_STATUS_PENDING, 0)
VALUE(PLANELINK_STATUS_DONE, 1) VALUE(PLANELINK_STATUS_FAILED, 2) VALUE(PLANELINK_LOG_ERROR, 1)
VALUE(PLANELINK_LOG_WARN, 2) VALUE(PLANELINK_LOG_INFO, 3) VALUE(PLANELINK_LOG_DEBUG, 4)
VALUE(PLANELINK_SCALAR_F32, 1) VALUE(PLANELINK_SCALAR_F64, 2) VALUE(PLANELINK_SCALAR_I32, 3)
VALUE(PLANELINK_SCALAR_U32, 4) VALUE(PLANELINK_SCALAR_I64, 5) VALUE(PLANELINK_SCALAR_U64, 6)
VALUE(PLANELINK_ARGUMENT_FRAME_VALUE, 12) VALUE(PLANELINK_ARGUMENT_FRAME, 13) VALUE(PLANELINK_STEP_LAUNCH, 1)
VALUE(PLANELINK_STEP_FILL, 2) VALUE(PLANELINK_STEP_CLEAR, 3) VALUE(PLANELINK_STEP_COPY, 4) VALUE(PLANELINK_STEP_STORE, 5)

#define S planelink_graphics_info
SIZE(584) FIELD(struct_size, 0, 8) FIELD(name, 8, 256) FIELD(driver, 264, 256) FIELD(pci, 520, 32) FIELD(uuid, 552, 16)
FIELD(luid, 568, 8) FIELD(vendor, 576, 4) FIELD(largest_side, 580, 4)
#undef S
#define S planelink_vulkan_device_desc
SIZE(104) FIELD(struct_size, 0, 8) FIELD(get_instance_proc_addr, 8, 8) FIELD(instance, 16, 8)
FIELD(physical_device, 24, 8) FIELD(device, 32, 8) FIELD(queue, 40, 8) FIELD(queue_family, 48, 4)
FIELD(buffer_device_address, 52, 4) FIELD(storage_write_without_format, 56, 4) FIELD(extension_count, 60, 4)
FIELD(extensions, 64, 8) FIELD(enabled, 72, 8) FIELD(lock_queue, 80, 8) FIELD(unlock_queue, 88, 8)
FIELD(user_data, 96, 8)
#undef S
#define S planelink_vulkan_texture_desc
SIZE(56) FIELD(struct_size, 0, 8) FIELD(image, 8, 8) FIELD(format, 16, 4) FIELD(width, 20, 4) FIELD(height, 24, 4)
FIELD(usage, 28, 4) FIELD(layout_before, 32, 4) FIELD(layout_after, 36, 4) FIELD(mip_level, 40, 4) FIELD(layer, 44, 4)
FIELD(integer_views, 48, 4) FIELD(linear_tiling, 52, 4)
#undef S
#define S planelink_vulkan_shared_texture_desc
SIZE(32) FIELD(struct_size, 0, 8) FIELD(usage, 8, 8) FIELD(format, 16, 4) FIELD(width, 20, 4) FIELD(height, 24, 4)
FIELD(layout, 28, 4)
#undef S
#define S planelink_vulkan_buffer_desc
SIZE(40) FIELD(struct_size, 0, 8) FIELD(buffer, 8, 8) FIELD(offset, 16, 8) FIELD(bytes, 24, 8) FIELD(usage, 32, 4)
FIELD(pitch, 36, 4)
#undef S
#define S planelink_vulkan_shared_buffer_desc
SIZE(32) FIELD(struct_size, 0, 8) FIELD(bytes, 8, 8) FIELD(usage, 16, 8) FIELD(pitch, 24, 4) FIELD(host_visible, 28, 4)
#undef S
#define S planelink_vulkan_semaphore_value
SIZE(16) FIELD(semaphore, 0, 8) FIELD(value, 8, 8)
#undef S
#define S planelink_vulkan_submission
SIZE(80) FIELD(struct_size, 0, 8) FIELD(wait, 8, 8) FIELD(wait_count, 16, 8) FIELD(before, 24, 8)
FIELD(before_count, 32, 8) FIELD(after, 40, 8) FIELD(after_count, 48, 8) FIELD(signal, 56, 8) FIELD(signal_count, 64, 8)
FIELD(fence, 72, 8)
#undef S
#define S planelink_rect
SIZE(16) FIELD(x, 0, 4) FIELD(y, 4, 4) FIELD(width, 8, 4) FIELD(height, 12, 4)
#undef S
#define S planelink_binding
SIZE(40) FIELD(struct_size, 0, 8) FIELD(plane, 8, 8) FIELD(resource, 16, 8) FIELD(rect, 24, 16)
#undef S
#define S planelink_frame_id
SIZE(16) FIELD(link, 0, 8) FIELD(number, 8, 8)
#undef S
#define S planelink_options
SIZE(56) FIELD(struct_size, 0, 8) FIELD(driver, 8, 8) FIELD(timeout_ns, 16, 8) FIELD(compute, 24, 4) FIELD(route, 28, 4)
FIELD(frames_in_flight, 32, 4) FIELD(forbid_host, 36, 4) FIELD(timing, 40, 4) FIELD(binary_semaphores, 44, 4)
FIELD(omit_leading_barrier, 48, 4) FIELD(reserved, 52, 4)
#undef S
#define S planelink_compute_device
SIZE(328) FIELD(struct_size, 0, 8) FIELD(name, 8, 256) FIELD(architecture, 264, 60) FIELD(ordinal, 324, 4)
#undef S
#define S planelink_plane_desc
SIZE(48) FIELD(struct_size, 0, 8) FIELD(name, 8, 8) FIELD(access, 16, 4) FIELD(format, 20, 4) FIELD(width, 24, 4)
FIELD(height, 28, 4) FIELD(convert, 32, 4) FIELD(exact, 36, 4) FIELD(planar, 40, 4) FIELD(reserved, 44, 4)
#undef S
#define S planelink_argument
SIZE(72) FIELD(struct_size, 0, 8) FIELD(kind, 8, 4) FIELD(value_alignment, 12, 4) FIELD(plane, 16, 8)
FIELD(value, 24, 8) FIELD(value_bytes, 32, 8) FIELD(variable, 40, 8) FIELD(scratch, 48, 8)
FIELD(scratch_offset, 56, 8) FIELD(name, 64, 8)
#undef S
#define S planelink_launch
SIZE(96) FIELD(struct_size, 0, 8) FIELD(module, 8, 8) FIELD(entry, 16, 8) FIELD(arguments, 24, 8)
FIELD(argument_count, 32, 8) FIELD(over, 40, 8) FIELD(grid, 48, 12) FIELD(block, 60, 12) FIELD(shared_bytes, 72, 8)
FIELD(cluster, 80, 12) FIELD(cooperative, 92, 4)
#undef S
#define S planelink_value
SIZE(32) FIELD(struct_size, 0, 8) FIELD(scalar, 8, 4) FIELD(rows, 12, 4) FIELD(columns, 16, 4) FIELD(numbers, 24, 8)
#undef S
#define S planelink_place
SIZE(32) FIELD(plane, 0, 8) FIELD(scratch, 8, 8) FIELD(offset, 16, 8) FIELD(bytes, 24, 8)
#undef S
#define S planelink_step
SIZE(120) FIELD(struct_size, 0, 8) FIELD(kind, 8, 4) FIELD(pattern, 12, 4) FIELD(launch, 16, 8) FIELD(from, 24, 32)
FIELD(to, 56, 32) FIELD(colour, 88, 16) FIELD(name, 104, 8) FIELD(dispatch, 112, 8)
#undef S
VALUE(PLANELINK_STEP_DISPATCH, 6)
#define S planelink_constant
SIZE(8) FIELD(id, 0, 4) FIELD(bits, 4, 4)
#undef S
#define S planelink_dispatch
SIZE(112) FIELD(struct_size, 0, 8) FIELD(shader, 8, 8) FIELD(inputs, 16, 8) FIELD(input_count, 24, 8)
FIELD(outputs, 32, 8) FIELD(output_count, 40, 8) FIELD(arguments, 48, 8) FIELD(argument_count, 56, 8)
FIELD(constants, 64, 8) FIELD(constant_count, 72, 8) FIELD(over, 80, 8) FIELD(tile, 88, 8) FIELD(groups, 96, 12)
FIELD(subgroup_size, 108, 4)
#undef S
#define S planelink_shader_support
SIZE(40) FIELD(struct_size, 0, 8) FIELD(storage_bytes, 8, 8) FIELD(has_halves, 16, 4) FIELD(has_matrices, 20, 4)
FIELD(subgroup_size, 24, 4) FIELD(workgroup_threads, 28, 4) FIELD(shared_bytes, 32, 4) FIELD(push_bytes, 36, 4)
#undef S
#define S planelink_chain_planes
SIZE(48) FIELD(struct_size, 0, 8) FIELD(colour, 8, 8) FIELD(output, 16, 8) FIELD(depth, 24, 8) FIELD(motion, 32, 8)
FIELD(exposure, 40, 8)
#undef S
#define S planelink_stream_callback_desc
SIZE(56) FIELD(struct_size, 0, 8) FIELD(planes, 8, 8) FIELD(plane_count, 16, 8) FIELD(views, 24, 8)
FIELD(callback, 32, 8) FIELD(user_data, 40, 8) FIELD(release, 48, 8)
#undef S
#define S planelink_host_callback_desc
SIZE(48) FIELD(struct_size, 0, 8) FIELD(planes, 8, 8) FIELD(plane_count, 16, 8) FIELD(callback, 24, 8)
FIELD(user_data, 32, 8) FIELD(release, 40, 8)
#undef S
#define S planelink_device_plane
SIZE(80) FIELD(struct_size, 0, 8) FIELD(format, 8, 4) FIELD(width, 12, 4) FIELD(height, 16, 4) FIELD(pitch, 20, 4)
FIELD(address, 24, 8) FIELD(channel_stride, 32, 8) FIELD(array, 40, 8) FIELD(surface, 48, 8) FIELD(origin, 56, 8)
FIELD(descriptor, 64, 8) FIELD(descriptor_bytes, 72, 8)
#undef S
#define S planelink_host_plane
SIZE(48) FIELD(struct_size, 0, 8) FIELD(format, 8, 4) FIELD(width, 12, 4) FIELD(height, 16, 4) FIELD(pitch, 20, 4)
FIELD(data, 24, 8) FIELD(bytes, 32, 8) FIELD(channel_stride, 40, 8)
#undef S
#define S planelink_publish_desc
SIZE(40) FIELD(struct_size, 0, 8) FIELD(name, 8, 8) FIELD(planes, 16, 8) FIELD(plane_count, 24, 8) FIELD(mode, 32, 4)
FIELD(reserved, 36, 4)
#undef S
#define S planelink_ticket
SIZE(16) FIELD(frame, 0, 16)
#undef S
#define S planelink_report
SIZE(24) FIELD(struct_size, 0, 8) FIELD(route, 8, 4) FIELD(has_gpu_time, 12, 4) FIELD(gpu_time_ns, 16, 8)
#undef S

typedef struct planelink_choice planelink_choice;
typedef struct planelink_device planelink_device;
typedef struct planelink_host_frame planelink_host_frame;
typedef struct planelink_link planelink_link;
typedef struct planelink_module planelink_module;
typedef struct planelink_resource planelink_resource;
typedef struct planelink_scratch planelink_scratch;
typedef struct planelink_stream_frame planelink_stream_frame;
typedef struct planelink_variable planelink_variable;
typedef struct planelink_model planelink_model;
typedef struct planelink_vulkan_requirements planelink_vulkan_requirements;
typedef struct planelink_work planelink_work;
typedef int32_t planelink_result;
typedef uint32_t planelink_compute;
typedef uint32_t planelink_route;
typedef uint32_t planelink_memory;
typedef uint32_t planelink_format;
typedef void (*planelink_vulkan_function)(void);
typedef planelink_vulkan_function (*planelink_vulkan_loader)(struct VkInstance_T *, const char *);
typedef uint32_t planelink_bool;
typedef uint64_t planelink_plane;
typedef uint32_t planelink_access;
typedef uint32_t planelink_argument_kind;
typedef uint32_t planelink_scalar;
typedef uint32_t planelink_step_kind;
typedef uint32_t planelink_view;
typedef planelink_result (*planelink_stream_callback)(void *, const planelink_stream_frame *);
typedef void (*planelink_release)(void *);
typedef planelink_result (*planelink_host_callback)(void *, const planelink_host_frame *);
typedef uint32_t planelink_publish_mode;
typedef uint32_t planelink_delivery;
typedef uint32_t planelink_status;
typedef uint32_t planelink_log_level;
typedef void (*planelink_log_callback)(void *, planelink_log_level, const char *);
const char *planelink_version(void);
const char *planelink_last_error(void);
planelink_result planelink_last_error_kind(void);
const char *planelink_last_error_call(void);
int64_t planelink_last_error_code(void);
planelink_result planelink_callback_error(const char *);
const char *planelink_compute_name(planelink_compute);
const char *planelink_route_name(planelink_route);
const char *planelink_memory_name(planelink_memory);
planelink_result planelink_compute_parse(const char *, planelink_compute *);
planelink_result planelink_route_parse(const char *, planelink_route *);
uint32_t planelink_format_texel_bytes(planelink_format);
uint32_t planelink_format_channels(planelink_format);
planelink_result planelink_format_decode(planelink_format, const void *, float *);
planelink_result planelink_format_encode(planelink_format, const float *, void *);
planelink_result planelink_device_info(const planelink_device *, planelink_graphics_info *);
void planelink_device_destroy(planelink_device *);
void planelink_resource_destroy(planelink_resource *);
planelink_result planelink_vulkan_requirements_query(planelink_vulkan_loader, struct VkInstance_T *,
    struct VkPhysicalDevice_T *, planelink_vulkan_requirements **);
planelink_result planelink_vulkan_requirements_extensions(const planelink_vulkan_requirements *, const char *const **,
    uint32_t *);
planelink_result planelink_vulkan_requirements_enable(const planelink_vulkan_requirements *,
    struct VkPhysicalDeviceFeatures *, struct VkPhysicalDeviceVulkan12Features *);
void planelink_vulkan_requirements_destroy(planelink_vulkan_requirements *);
planelink_result planelink_vulkan_device_create(const planelink_vulkan_device_desc *, planelink_device **);
planelink_format planelink_vulkan_format_from_vk(uint32_t);
uint32_t planelink_vulkan_format_to_vk(planelink_format);
planelink_result planelink_vulkan_wrap_texture(const planelink_device *, const planelink_vulkan_texture_desc *,
    planelink_resource **);
planelink_result planelink_vulkan_shared_texture(const planelink_device *, const planelink_vulkan_shared_texture_desc *,
    planelink_resource **);
planelink_result planelink_vulkan_texture_with_layouts(const planelink_resource *, uint32_t, uint32_t,
    planelink_resource **);
planelink_result planelink_vulkan_texture_raw(const planelink_resource *, struct VkImage_T **);
planelink_result planelink_vulkan_wrap_buffer(const planelink_device *, const planelink_vulkan_buffer_desc *,
    planelink_resource **);
planelink_result planelink_vulkan_shared_buffer(const planelink_device *, const planelink_vulkan_shared_buffer_desc *,
    planelink_resource **);
planelink_result planelink_vulkan_buffer_raw(const planelink_resource *, struct VkBuffer_T **);
planelink_result planelink_vulkan_buffer_mapped(const planelink_resource *, void **);
planelink_result planelink_vulkan_submit_with(const planelink_link *, const planelink_vulkan_submission *,
    const planelink_work *, const planelink_binding *, size_t, planelink_frame_id *);
planelink_result planelink_device_link(const planelink_device *, const planelink_options *, planelink_link **);
void planelink_link_destroy(planelink_link *);
planelink_result planelink_link_compute(const planelink_link *, planelink_compute *);
planelink_result planelink_link_compute_device(const planelink_link *, planelink_compute_device *);
planelink_result planelink_link_context(const planelink_link *, void **);
planelink_result planelink_link_plane(const planelink_link *, const planelink_plane_desc *, planelink_plane *);
planelink_result planelink_link_resize(const planelink_link *, planelink_plane, uint32_t, uint32_t);
planelink_result planelink_link_remove(const planelink_link *, planelink_plane);
const char *planelink_kernel_header(void);
planelink_result planelink_module_create(const void *, size_t, planelink_module **);
planelink_result planelink_link_compile(const planelink_link *, const char *, const char *, planelink_module **);
void planelink_module_destroy(planelink_module *);
planelink_result planelink_scratch_create(const void *, size_t, planelink_scratch **);
void planelink_scratch_destroy(planelink_scratch *);
planelink_result planelink_variable_create(const void *, size_t, uint32_t, planelink_variable **);
planelink_result planelink_variable_set(const planelink_variable *, const void *, size_t);
void planelink_variable_destroy(planelink_variable *);
planelink_result planelink_link_set_value(const planelink_link *, const char *, const planelink_value *);
planelink_result planelink_stream_frame_value(const planelink_stream_frame *, const char *, planelink_value *);
planelink_result planelink_host_frame_value(const planelink_host_frame *, const char *, planelink_value *);
planelink_result planelink_link_program(const planelink_link *, const planelink_step *, size_t, planelink_work **);
planelink_result planelink_vulkan_requirements_create_device(planelink_vulkan_requirements *,
    planelink_vulkan_function, struct VkPhysicalDevice_T *, const void *, const void *, struct VkDevice_T **);
planelink_result planelink_shader_create_glsl(const char *, const char *, planelink_shader **);
planelink_result planelink_shader_create_spirv(const char *, const void *, size_t, planelink_shader **);
void planelink_shader_destroy(planelink_shader *);
planelink_result planelink_link_shader_support(const planelink_link *, planelink_shader_support *);
planelink_result planelink_chain_open(const char *, planelink_chain **);
planelink_result planelink_chain_usual_size(const planelink_chain *, uint32_t, uint32_t, uint32_t *);
planelink_result planelink_link_set_chain_value(const planelink_link *, const planelink_chain *, const char *);
void planelink_chain_destroy(planelink_chain *);
planelink_result planelink_link_runner(const planelink_link *, const planelink_chain *, const planelink_chain_planes *,
    planelink_runner **);
planelink_result planelink_runner_fit(const planelink_runner *, const planelink_link *);
planelink_result planelink_runner_work(const planelink_runner *, planelink_work **);
planelink_result planelink_runner_submit(const planelink_runner *, const planelink_link *, const planelink_binding *,
    size_t, planelink_frame_id *);
planelink_result planelink_runner_wait_until_known(const planelink_runner *, const planelink_link *);
void planelink_runner_destroy(planelink_runner *, const planelink_link *);
planelink_result planelink_model_open(const char *, planelink_model **);
planelink_result planelink_model_create(const void *, size_t, planelink_model **);
planelink_result planelink_model_plane_size(const planelink_model *, const char *, uint32_t, uint32_t, uint32_t *);
planelink_result planelink_link_model(const planelink_link *, const planelink_model *, const char *const *,
    const planelink_plane *, size_t, planelink_work **);
void planelink_model_destroy(planelink_model *);
planelink_result planelink_link_kernels(const planelink_link *, const planelink_launch *, size_t, planelink_work **);
void planelink_work_destroy(planelink_work *);
planelink_result planelink_link_stream_callback(const planelink_link *, const planelink_stream_callback_desc *,
    planelink_work **);
planelink_result planelink_link_host_callback(const planelink_link *, const planelink_host_callback_desc *,
    planelink_work **);
planelink_result planelink_stream_frame_id(const planelink_stream_frame *, planelink_frame_id *);
planelink_result planelink_stream_frame_stream(const planelink_stream_frame *, void **);
planelink_result planelink_stream_frame_plane(const planelink_stream_frame *, planelink_plane,
    planelink_device_plane *);
planelink_result planelink_host_frame_id(const planelink_host_frame *, planelink_frame_id *);
planelink_result planelink_host_frame_input(const planelink_host_frame *, planelink_plane, planelink_host_plane *);
planelink_result planelink_host_frame_output(const planelink_host_frame *, planelink_plane, planelink_host_plane *);
planelink_result planelink_link_publish(const planelink_link *, const planelink_publish_desc *, planelink_work **);
planelink_result planelink_link_wait_for_consumer(const planelink_link *, const planelink_work *, uint64_t);
planelink_result planelink_link_set_frame_name(const planelink_link *, const char *);
planelink_result planelink_link_submit(const planelink_link *, const planelink_work *, const planelink_binding *,
    size_t, planelink_frame_id *);
planelink_result planelink_link_record(const planelink_link *, void *, const planelink_work *,
    const planelink_binding *, size_t, planelink_ticket *);
planelink_result planelink_link_record_inputs(const planelink_link *, void *, const planelink_work *,
    const planelink_binding *, size_t, planelink_delivery, planelink_ticket *);
planelink_result planelink_link_submit_work(const planelink_link *, planelink_ticket);
planelink_result planelink_link_start_work(const planelink_link *, planelink_ticket);
planelink_result planelink_link_join_work(const planelink_link *, planelink_ticket);
planelink_result planelink_link_record_outputs(const planelink_link *, void *, planelink_ticket,
    const planelink_binding *, size_t);
planelink_result planelink_link_cancel(const planelink_link *, planelink_ticket);
planelink_result planelink_link_status(const planelink_link *, planelink_frame_id, planelink_status *,
    planelink_report *);
planelink_result planelink_link_wait(const planelink_link *, planelink_frame_id, planelink_report *);
planelink_result planelink_link_wait_ready_to_present(const planelink_link *, planelink_frame_id);
planelink_result planelink_link_failed_frames(const planelink_link *, uint64_t *);
planelink_result planelink_link_drain(const planelink_link *);
planelink_result planelink_link_tidy(const planelink_link *);
planelink_result planelink_link_explain(const planelink_link *, const planelink_work *, const planelink_binding *,
    size_t, planelink_choice **);
const char *planelink_choice_text(const planelink_choice *);
planelink_route planelink_choice_route(const planelink_choice *);
planelink_memory planelink_choice_memory(const planelink_choice *, const char *);
const char *planelink_choice_passed_over(const planelink_choice *, planelink_route);
void planelink_choice_destroy(planelink_choice *);
planelink_result planelink_set_log(planelink_log_level, planelink_log_callback, void *);

#ifdef __linux__
#define S planelink_opengl_device_desc
SIZE(24) FIELD(struct_size, 0, 8) FIELD(get_function, 8, 8) FIELD(user_data, 16, 8)
#undef S
#define S planelink_opengl_texture_desc
SIZE(24) FIELD(struct_size, 0, 8) FIELD(name, 8, 4) FIELD(mip_level, 12, 4) FIELD(layer, 16, 4) FIELD(reserved, 20, 4)
#undef S
#define S planelink_opengl_framebuffer_desc
SIZE(32) FIELD(struct_size, 0, 8) FIELD(name, 8, 4) FIELD(attachment, 12, 4) FIELD(depth, 16, 4)
FIELD(width, 20, 4) FIELD(height, 24, 4) FIELD(reserved, 28, 4)
#undef S
#define S planelink_opengl_texture_info
SIZE(24) FIELD(struct_size, 0, 8) FIELD(name, 8, 4) FIELD(format, 12, 4) FIELD(width, 16, 4) FIELD(height, 20, 4)
#undef S

planelink_result planelink_opengl_device_create(const planelink_opengl_device_desc *, planelink_device **);
planelink_result planelink_opengl_wrap_texture(const planelink_device *, const planelink_opengl_texture_desc *,
    planelink_resource **);
planelink_result planelink_opengl_wrap_renderbuffer(const planelink_device *, uint32_t, planelink_resource **);
planelink_result planelink_opengl_wrap_framebuffer(const planelink_device *, const planelink_opengl_framebuffer_desc *,
    planelink_resource **);
planelink_result planelink_opengl_shared_texture(const planelink_device *, planelink_format, uint32_t, uint32_t,
    planelink_resource **);
planelink_result planelink_opengl_texture_describe(const planelink_resource *, planelink_opengl_texture_info *);
#endif

#ifdef _WIN32
VALUE(PLANELINK_D3D12_EXPORT_AUTO, 0) VALUE(PLANELINK_D3D12_EXPORT_COMMITTED, 1) VALUE(PLANELINK_D3D12_EXPORT_HEAP, 2)
VALUE(PLANELINK_D3D12_EXPORT_PRIVATE_DEVICE, 3)

#define S planelink_d3d12_device_desc
SIZE(32) FIELD(struct_size, 0, 8) FIELD(device, 8, 8) FIELD(queue, 16, 8) FIELD(export_way, 24, 4)
FIELD(forbid_vulkan_interop, 28, 4)
#undef S
#define S planelink_d3d12_state
SIZE(20) FIELD(legacy, 0, 4) FIELD(enhanced, 4, 4) FIELD(layout, 8, 4) FIELD(access, 12, 4) FIELD(sync, 16, 4)
#undef S
#define S planelink_d3d12_texture_desc
SIZE(48) FIELD(struct_size, 0, 8) FIELD(resource, 8, 8) FIELD(state, 16, 20) FIELD(format, 36, 4)
FIELD(mip_level, 40, 4) FIELD(layer, 44, 4)
#undef S
#define S planelink_d3d12_shared_texture_desc
SIZE(24) FIELD(struct_size, 0, 8) FIELD(format, 8, 4) FIELD(width, 12, 4) FIELD(height, 16, 4) FIELD(reserved, 20, 4)
#undef S
#define S planelink_d3d12_buffer_desc
SIZE(40) FIELD(struct_size, 0, 8) FIELD(resource, 8, 8) FIELD(state, 16, 20) FIELD(pitch, 36, 4)
#undef S
#define S planelink_d3d12_shared_buffer_desc
SIZE(24) FIELD(struct_size, 0, 8) FIELD(bytes, 8, 8) FIELD(pitch, 16, 4) FIELD(reserved, 20, 4)
#undef S

typedef uint32_t planelink_d3d12_export;
planelink_result planelink_d3d12_device_create(const planelink_d3d12_device_desc *, planelink_device **);
planelink_result planelink_d3d12_device_is_proton(const planelink_device *, planelink_bool *);
planelink_result planelink_d3d12_wrap_texture(const planelink_device *, const planelink_d3d12_texture_desc *,
    planelink_resource **);
planelink_result planelink_d3d12_shared_texture(const planelink_device *, const planelink_d3d12_shared_texture_desc *,
    planelink_resource **);
planelink_result planelink_d3d12_texture_with_state(const planelink_resource *, const planelink_d3d12_state *,
    planelink_resource **);
planelink_result planelink_d3d12_texture_format(const planelink_resource *, planelink_format *);
planelink_result planelink_d3d12_texture_raw(const planelink_resource *, struct ID3D12Resource **);
planelink_result planelink_d3d12_wrap_buffer(const planelink_device *, const planelink_d3d12_buffer_desc *,
    planelink_resource **);
planelink_result planelink_d3d12_shared_buffer(const planelink_device *, const planelink_d3d12_shared_buffer_desc *,
    planelink_resource **);
planelink_result planelink_d3d12_buffer_raw(const planelink_resource *, struct ID3D12Resource **);
#endif
