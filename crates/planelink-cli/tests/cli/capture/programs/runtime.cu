// An ordinary CUDA runtime program with one case for each way in which a kernel reaches memory.
// It prints a checksum of its results. Built with -DPLANTED, `scale` gets one value wrong.
#include <cooperative_groups.h>
#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call) \
    if (int code = (call)) { \
        fprintf(stderr, "%s gave %d\n", #call, code); \
        exit(3); \
    }

constexpr int COUNT = 1 << 16;
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

struct Node {
    Node* next;
    float* value;
};
struct Job {
    int flags;
    Node* head;
    float* sum;
};

__device__ float bias = 1;
__device__ float* hidden;
__constant__ float weights[4];

extern "C" {
__global__ void scale(float* data, float factor) {
    data[INDEX] = data[INDEX] * factor + 1;
#ifdef PLANTED
    if (INDEX == 1234) data[INDEX] += 1;
#endif
}
__global__ void negate(float* data) { data[INDEX] = -data[INDEX]; }
// Sums a list, and reverses it.
__global__ void walk(Job job) {
    Node *node = job.head, *previous = nullptr;
    while (node) {
        *job.sum += *node->value;
        Node* next = node->next;
        node->next = previous;
        previous = node;
        node = next;
    }
}
__global__ void use_globals() {
    hidden[INDEX] += weights[INDEX % 4] + bias;
}
__global__ void sample(cudaTextureObject_t texture, cudaSurfaceObject_t surface) {
    float4 texel = tex2D<float4>(texture, threadIdx.x / 97.0f, blockIdx.x / 41.0f);
    surf2Dwrite(texel, surface, threadIdx.x * sizeof texel, blockIdx.x);
}
__global__ void sample_table(const cudaTextureObject_t* table, float* out) {
    float at = INDEX / float(COUNT);
    out[INDEX] = tex2DLod<float>(table[0], at, at, 1.5f) + tex3D<float>(table[1], at, 1 - at, at) +
                 tex1Dfetch<float>(table[2], INDEX) + tex2D<float>(table[3], at, at);
}
__global__ void __cluster_dims__(2) clustered(float* data) {
    extern __shared__ float shared[];
    auto cluster = cooperative_groups::this_cluster();
    shared[20000 + threadIdx.x] = data[INDEX];
    cluster.sync();
    data[INDEX] = cluster.map_shared_rank(shared, cluster.block_rank() ^ 1)[20000 + threadIdx.x];
    cluster.sync();
}
__global__ void cooperative(float* data) {
    float value = data[(INDEX + 999) % (gridDim.x * blockDim.x)];
    cooperative_groups::this_grid().sync();
    data[INDEX] = value;
}
__global__ void spread(float* data, size_t stride) { data[INDEX * stride] += INDEX; }
__global__ void racy(unsigned long long* data) { data[INDEX] = clock64(); }
__global__ void randomise(unsigned long long* data, size_t count) {
    for (size_t at = INDEX; at < count; at += COUNT) {
        unsigned long long x = (at + 1) * 0x9e3779b97f4a7c15;
        x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
        x = (x ^ x >> 27) * 0x94d049bb133111eb;
        data[at] = x ^ x >> 31;
    }
}
__global__ void use_weights(const unsigned* all, unsigned* out, int step) { out[threadIdx.x] = all[step * 999 + threadIdx.x]; }
__global__ void busy(float* data, int rounds) {
    float value = data[INDEX];
    for (int round = 0; round < rounds; round++) value = value * 0.999f + 1;
    data[INDEX] = value;
}
__global__ void stream_through(float4* data) { data[INDEX].x += 1; }
__global__ void nothing() {}
}

static std::vector<float> pattern(size_t count = COUNT) {
    std::vector<float> values(count);
    for (size_t at = 0; at < count; at++) values[at] = at * 37 % 1009 * 0.25f;
    return values;
}

template <class T> static T* upload(const std::vector<T>& values) {
    T* data;
    CHECK(cudaMalloc(&data, values.size() * sizeof(T)));
    CHECK(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
    return data;
}

static void print(const float* data, size_t count = COUNT) {
    std::vector<float> values(count);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(values.data(), data, count * sizeof(float), cudaMemcpyDefault));
    double sum = 0;
    for (size_t at = 0; at < count; at++) sum += values[at] * (at % 7 + 1);
    printf("%.3f\n", sum);
}

static cudaTextureObject_t texture_on(cudaResourceDesc resource) {
    cudaTextureDesc sampler{};
    if (resource.resType != cudaResourceTypeLinear) {
        sampler.filterMode = sampler.mipmapFilterMode = cudaFilterModeLinear;
        sampler.normalizedCoords = 1;
        sampler.maxMipmapLevelClamp = 8;
    }
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    return texture;
}

static cudaResourceDesc filled(cudaArray_t array, size_t texel_floats, cudaExtent extent) {
    auto values = pattern(texel_floats * extent.width * extent.height * extent.depth);
    cudaMemcpy3DParms copy{};
    copy.srcPtr = {values.data(), extent.width * texel_floats * sizeof(float), extent.width, extent.height};
    copy.dstArray = array;
    copy.extent = extent;
    copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&copy));
    cudaResourceDesc resource{};
    resource.res.array.array = array;
    return resource;
}

static void textures(float* data) {
    auto four = cudaCreateChannelDesc<float4>(), one = cudaCreateChannelDesc<float>();
    cudaArray_t source, target, solid, level;
    CHECK(cudaMallocArray(&source, &four, 333, 301));
    CHECK(cudaMallocArray(&target, &four, 100, 50, cudaArraySurfaceLoadStore));
    auto resource = filled(source, 4, {333, 301, 1});
    // Unused ones, so that the handles in use are not the first that a new process would get.
    for (int spare = 0; spare < 5; spare++) texture_on(resource);
    auto texture = texture_on(resource);
    resource = filled(target, 4, {100, 50, 1});
    cudaSurfaceObject_t surface;
    CHECK(cudaCreateSurfaceObject(&surface, &resource));
    sample<<<50, 100>>>(texture, surface);

    cudaMipmappedArray_t mipmap;
    CHECK(cudaMallocMipmappedArray(&mipmap, &one, {64, 64, 0}, 3));
    for (size_t index = 0; index < 3; index++) {
        CHECK(cudaGetMipmappedArrayLevel(&level, mipmap, index));
        filled(level, 1, {size_t(64) >> index, size_t(64) >> index, 1});
    }
    CHECK(cudaMalloc3DArray(&solid, &one, {70, 90, 50}));
    cudaResourceDesc mipmapped{cudaResourceTypeMipmappedArray}, linear{cudaResourceTypeLinear}, pitched{cudaResourceTypePitch2D};
    mipmapped.res.mipmap.mipmap = mipmap;
    linear.res.linear = {upload(pattern()), one, COUNT * sizeof(float)};
    pitched.res.pitch2D = {upload(pattern()), one, 200, 200, 1024};
    std::vector<cudaTextureObject_t> table{texture_on(mipmapped), texture_on(filled(solid, 1, {70, 90, 50})),
                                           texture_on(linear), texture_on(pitched)};
    for (int twice = 0; twice < 2; twice++) sample_table<<<COUNT / 256, 256>>>(upload(table), data);
}

static void memories() {
    float *managed, *pinned, *pooled;
    CHECK(cudaMallocManaged(&managed, COUNT * sizeof(float)));
    CHECK(cudaMallocHost(&pinned, COUNT * sizeof(float)));
    CHECK(cudaMallocAsync(&pooled, COUNT * sizeof(float), 0));
    for (float* data : {managed, pinned, pooled}) {
        CHECK(cudaMemcpy(data, pattern().data(), COUNT * sizeof(float), cudaMemcpyDefault));
        negate<<<COUNT / 256, 256>>>(data);
        print(data);
    }
    // One array over three mappings of virtual memory.
    CUdeviceptr start;
    size_t page = 2 << 20;
    CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK(cuMemAddressReserve(&start, 64 * page, 0, 0, 0));
    for (size_t index = 0; index < 3; index++) {
        CUmemGenericAllocationHandle memory;
        CHECK(cuMemCreate(&memory, page, &properties, 0));
        CHECK(cuMemMap(start + index * page, page, 0, memory, 0));
    }
    CHECK(cuMemSetAccess(start, 3 * page, &access, 1));
    CHECK(cuMemsetD8(start, 0, 3 * page));
    spread<<<3, 128>>>((float*)start, 4096);
    print((float*)start, 3 * page / sizeof(float));
}

static void graph(float* data) {
    cudaStream_t stream, other;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    float* more = upload(pattern());
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    scale<<<COUNT / 256, 256, 0, stream>>>(data, 2);
    negate<<<COUNT / 256, 256, 0, other>>>(more);
    scale<<<COUNT / 256, 256, 0, stream>>>(data, 3);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&ready, graph));
    CHECK(cudaGraphLaunch(ready, stream));
    print(more);
}

static unsigned long long* random_bytes(size_t size) {
    unsigned long long* data;
    CHECK(cudaMalloc(&data, size));
    randomise<<<COUNT / 256, 256>>>(data, size / 8);
    CHECK(cudaDeviceSynchronize());
    return data;
}

template <class Work> static double seconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int, char** arguments) {
    std::string name = arguments[1];
    float* data = upload(pattern());
    if (name == "in-place") {
        negate<<<COUNT / 256, 256>>>(data);
        scale<<<COUNT / 256, 256, 0, cudaStreamPerThread>>>(data, 2);
        negate<<<COUNT / 256, 256>>>(data);
    } else if (name == "list") {
        Node* head = nullptr;
        for (int index = 0; index < 50; index++) head = upload<Node>({{head, upload<float>({index * 1.5f})}});
        walk<<<1, 1>>>({0, head, data + 5});
    } else if (name == "globals") {
        float values[] = {5, 6, 7, 8};
        CHECK(cudaMemcpyToSymbol(weights, values, sizeof values));
        CHECK(cudaMemcpyToSymbol(bias, values, sizeof(float)));
        CHECK(cudaMemcpyToSymbol(hidden, &data, sizeof data));
        use_globals<<<COUNT / 256, 256>>>();
    } else if (name == "textures") {
        textures(data);
    } else if (name == "memories") {
        memories();
    } else if (name == "attributes") {
        CHECK(cudaFuncSetAttribute(clustered, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
        clustered<<<COUNT / 256, 256, 100000>>>(data);
        void* parameters[] = {&data};
        CHECK(cudaLaunchCooperativeKernel((void*)cooperative, 32, 256, parameters));
    } else if (name == "graph") {
        graph(data);
    } else if (name == "racy") {
        racy<<<1, 32>>>((unsigned long long*)upload(pattern()));
    } else if (name == "weights") {
        auto all = (unsigned*)random_bytes(256 << 20);
        for (int step = 0; step < 100; step++) use_weights<<<1, 256>>>(all, (unsigned*)data, step);
        return cudaDeviceSynchronize();
    } else if (name == "time-saving") {
        auto all = (unsigned*)random_bytes(size_t(2) << 30);
        printf("%f\n", seconds([&] { use_weights<<<1, 256>>>(all, (unsigned*)data, 0); }));
        return cudaDeviceSynchronize();
    } else if (name == "time-launches") {
        // Batches short enough never to fill the driver's queue.
        for (int batch = 0; batch < 400; batch++) {
            printf("%.9f\n", seconds([] { for (int launch = 0; launch < 200; launch++) nothing<<<1, 1>>>(); }) / 200);
            CHECK(cudaDeviceSynchronize());
        }
        return 0;
    } else if (name == "time-kernels") {
        for (int rounds : {50000, 200000, 1000000}) busy<<<COUNT / 256, 256>>>(data, rounds);
        stream_through<<<1 << 16, 256>>>((float4*)upload(pattern(1 << 26)));
    } else {
        return 2;
    }
    print(data);
}
