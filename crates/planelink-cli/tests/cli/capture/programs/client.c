// A driver-API program: client DRIVER WAY MODULE STEP...
//
// WAY is how it finds and calls the driver: `dlsym`, `hip`, `extra` (arguments in one buffer), `runtime` (as CUDA's
// runtime does), `linked` (with -DLINKED) or `hip-runtime` (with -DHIP_RUNTIME). It prints its data's checksum.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef uint64_t word;
typedef int (*call)(word, word, word, word, word, word, word, word, word, word, word);
typedef struct { unsigned x, y, z; } dim3;

enum { COUNT = 1000 };
static void *library;
static const char *way, *driver;
static int hip;
static word context, module, stream, data;

static int is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static void check(int code, const char *what) {
    if (code) {
        fprintf(stderr, "%s gave %d\n", what, code);
        exit(3);
    }
}

#ifdef LINKED
int cuModuleLoadData(), cuModuleGetFunction(), cuLaunchKernel();
#endif
#ifdef HIP_RUNTIME
void *__hipRegisterFatBinary(const void *);
void __hipRegisterFunction(void *, const void *, const char *, const char *, unsigned, void *, void *, void *, void *, void *);
int hipLaunchKernel(const void *, dim3, dim3, void **, size_t, word);
#endif

static void *find(const char *name) {
#ifdef LINKED
    if (is(name, "cuModuleLoadData")) return cuModuleLoadData;
    if (is(name, "cuModuleGetFunction")) return cuModuleGetFunction;
    if (is(name, "cuLaunchKernel")) return cuLaunchKernel;
#endif
    if (!is(way, "runtime")) return dlsym(library, name);
    // The runtime finds even the look-up function by a look-up, and leaves the suffixes off.
    int (*look_up)(const char *, void *, int, word, int *) = dlsym(library, "cuGetProcAddress_v2");
    char plain[64] = "";
    void *found;
    look_up("cuGetProcAddress", &look_up, 12000, 0, NULL);
    sscanf(name, "%63[^_]", plain);
    look_up(plain, &found, 12000, 2, NULL);
    return found;
}

static int try(const char *cuda, const char *amd, const word *w) {
    return ((call)find(hip ? amd : cuda))(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10]);
}
#define W(value) ((word)(value))
#define TRY(cuda, amd, ...) try(cuda, amd, (word[11]){__VA_ARGS__})
#define CALL(cuda, amd, ...) check(TRY(cuda, amd, __VA_ARGS__), cuda)

static word upload(const void *bytes, size_t size) {
    word address;
    CALL("cuMemAlloc_v2", "hipMalloc", W(&address), size);
    CALL("cuMemcpyHtoD_v2", "hipMemcpyHtoD", address, W(bytes), size);
    CALL("cuStreamSynchronize", "hipStreamSynchronize", 0);
    return address;
}

static void launch(const char *name, void **parameters, void *packed, size_t size) {
    word function;
#ifdef HIP_RUNTIME
    if (hip) {
        __hipRegisterFunction((void *)module, name, name, name, 0, NULL, NULL, NULL, NULL, NULL);
        check(hipLaunchKernel(name, (dim3){4, 3, 2}, (dim3){32, 2, 1}, parameters, 16, stream), name);
        return;
    }
#endif
    if (is(way, "runtime")) {
        word cluster[9] = {4, 1 | W(1) << 32, 1, 0xbad};
        struct { unsigned shape[7]; word stream, *attributes; unsigned count; } config = {{4, 3, 2, 32, 2, 1, 16}, stream, cluster, 1};
        CALL("cuLibraryGetKernel", "", W(&function), module, W(name));
        CALL("cuLaunchKernelEx", "", W(&config), function, W(parameters));
        return;
    }
    word extra[] = {1, W(packed), 2, W(&size), 0};
    int whole = is(way, "extra") && packed;
    CALL("cuModuleGetFunction", "hipModuleGetFunction", W(&function), module, W(name));
    CALL("cuLaunchKernel", "hipModuleLaunchKernel", function, 4, 3, 2, 32, 2, 1, 16, stream, whole ? 0 : W(parameters), whole ? W(extra) : 0);
}

static void add(word to, float amount) {
    struct { word data; unsigned count; float amount; } all = {to, COUNT - 2, amount};
    launch("reach_add", (void *[]){&all.data, &all.count, &all.amount}, &all, sizeof all);
}

static void *add_in_thread(void *to) {
    CALL("cuCtxSetCurrent", "", context);
    for (int round = 0; round < 5; round++) add(W(to), 1);
    return NULL;
}

static volatile int released;
static void hold(void *unused) {
    while (!released) usleep(1000);
}

static void step(const char *name, const float *values) {
    if (is(name, "add")) {
        add(data + 8, 1.5f);
    } else if (is(name, "add-more")) {
        add(data + 8, 2.5f);
    } else if (is(name, "unrelated")) {
        upload(values, 4 * COUNT);
    } else if (is(name, "list")) {
        word job[3] = {7, 0, data + 4};
        for (int at = 0; at < 5; at++) job[1] = upload((word[]){job[1], upload(values + at, 4)}, 16);
        launch("reach_list", (void *[]){job}, job, sizeof job);
    } else if (is(name, "global")) {
        word state;
        struct { float value, unused; word out; } contents = {21, 0, data};
        CALL(is(way, "runtime") ? "cuLibraryGetGlobal" : "cuModuleGetGlobal_v2", "", W(&state), 0, module, W("state"));
        CALL("cuStreamSynchronize", "", stream);
        CALL("cuMemcpyHtoD_v2", "", state, W(&contents), sizeof contents);
        CALL("cuStreamSynchronize", "", 0);
        launch("reach_global", NULL, NULL, 0);
    } else if (is(name, "texture")) {
        word resource[18] = {0}, sampler[13] = {0}, texture, shape[5] = {5, 3, 0, 0x20 | W(4) << 32};
        CALL("cuArray3DCreate_v2", "hipArray3DCreate", W(&resource[1]), W(shape));
        word copy[16] = {0, 0, 1, W(values), 0, 0, 80, 0, 0, hip ? 10 : 3, 0, 0, resource[1], 0, 80, 3};
        CALL("cuMemcpy2D_v2", "hipMemcpyParam2D", W(copy));
        CALL("cuStreamSynchronize", "hipStreamSynchronize", 0);
        CALL("cuTexObjectCreate", "hipTexObjectCreate", W(&texture), W(resource), W(sampler));
        launch("reach_texture", (void *[]){&texture, &data}, NULL, 0);
    } else if (is(name, "ticket") || is(name, "trap")) {
        launch(is(name, "trap") ? "reach_trap" : "reach_ticket", (void *[]){&data}, NULL, 0);
    } else if (is(name, "large")) {
        // Three megabytes that do not compress, shared by ten launches.
        static uint32_t noise[3 << 18];
        for (size_t at = 0; at < 3 << 18; at++) noise[at] = mrand48();
        word job[3] = {upload(noise, sizeof noise), 0, data};
        for (int round = 0; round < 10; round++) launch("reach_list", (void *[]){job}, NULL, 0);
    } else if (is(name, "graph")) {
        // As PyTorch does, it destroys the graph and keeps the executable.
        word graph, executable, recording = stream, other = upload(values, 4 * COUNT);
        CALL("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0);
        add(data, 4);
        CALL("cuStreamCreate", "hipStreamCreateWithFlags", W(&stream), 1);
        add(other, 8);
        stream = recording;
        add(data + 8, 16);
        CALL("cuStreamEndCapture", "hipStreamEndCapture", stream, W(&graph));
        CALL("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", W(&executable), graph, 0);
        CALL("cuGraphDestroy", "hipGraphDestroy", graph);
        for (int round = 0; round < 2; round++) CALL("cuGraphLaunch", "hipGraphLaunch", executable, stream);
        CALL("cuGraphExecDestroy", "hipGraphExecDestroy", executable);
    } else if (is(name, "graph-changes")) {
        word graphs[2], executable, nodes[2], function;
        for (int at = 0; at < 2; at++) {
            CALL("cuStreamBeginCapture_v2", "", stream, 0);
            add(data, 1 + 2 * at), add(data, 2 + 2 * at);
            CALL("cuStreamEndCapture", "", stream, W(graphs + at));
        }
        CALL("cuGraphInstantiateWithFlags", "", W(&executable), graphs[0], 0);
        CALL("cuGraphExecUpdate_v2", "", executable, graphs[1], 0);
        CALL("cuGraphLaunch", "", executable, stream);
        // The stand-in lists the last node first.
        CALL("cuGraphGetNodes", "", graphs[0], W(nodes), W(&(size_t){2}));
        CALL("cuGraphNodeSetEnabled", "", executable, nodes[0], 0);
        CALL("cuModuleGetFunction", "", W(&function), module, W("reach_add"));
        void *parameters[] = {&data, &(unsigned){COUNT}, &(float){5}};
        struct { word function; unsigned shape[7]; void **parameters, **extra; } changed = {function, {1, 1, 1, 1, 1, 1}, parameters};
        CALL("cuGraphExecKernelNodeSetParams", "", executable, nodes[1], W(&changed));
        CALL("cuGraphLaunch", "", executable, stream);
    } else if (is(name, "host-virtual")) {
        word pages, address, size = 2 << 20;
        CALL("cuMemCreate", "", W(&pages), size, W(((int[8]){1, 0, 3})), 0);
        CALL("cuMemAddressReserve", "", W(&address), 4 * size);
        CALL("cuMemMap", "", address, size, 0, pages);
        add(address + 64, 3);
    } else if (is(name, "function")) {
        launch("reach_function", (void *[]){&data}, NULL, 0);
    } else if (is(name, "pageable")) {
        launch("reach_ignore", (void *[]){&values}, NULL, 0);
    } else if (is(name, "threads")) {
        pthread_t threads[4];
        for (int at = 0; at < 4; at++) pthread_create(&threads[at], NULL, add_in_thread, (void *)upload(values, 4 * COUNT));
        for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
    } else if (is(name, "held")) {
        // The stream waits for something that this thread does only after the launch.
        CALL("cuLaunchHostFunc", "hipLaunchHostFunc", stream, W(hold));
        add(data, 1);
        released = 1;
    } else if (is(name, "exec")) {
        execl("./client", "./client", driver, way, "other", "add", NULL);
    } else if (is(name, "linger")) {
        // What a fork leaves behind when it falls within another thread's launch.
        struct sockaddr_un recorder = {AF_UNIX};
        int connection = socket(AF_UNIX, SOCK_STREAM, 0);
        strncpy(recorder.sun_path, getenv("PLANELINK_CAPTURE_SOCKET"), sizeof recorder.sun_path - 1);
        check(connect(connection, (void *)&recorder, sizeof recorder), "connect");
        if (fork() == 0) _exit(read(connection, &recorder, 1));
    } else if (is(name, "kill")) {
        raise(SIGKILL);
    } else if (is(name, "stop-recorder")) {
        kill(getppid(), SIGTERM);
        pause();
    } else if (is(name, "absent")) {
        printf("%d %d\n", !dlsym(RTLD_DEFAULT, "hipModuleLaunchKernel"), !!dlerror());
    } else {
        exit(atoi(name));
    }
}

int main(int count, char **arguments) {
    // The module ends where readable memory does.
    char *image = mmap(NULL, 2 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(image + (1 << 12), 1 << 12, PROT_NONE);
    static float values[COUNT];
    word wrapper[] = {0x148495046, W(image), 0};
    library = dlopen(driver = arguments[1], RTLD_NOW);
    way = arguments[2];
    hip = strncmp(way, "hip", 3) == 0;
    check(!library || !fread(image, 1, (1 << 12) - 1, fopen(arguments[3], "rb")), "loading");
    CALL("cuInit", "hipInit", 0);
    if (!hip) CALL("cuCtxCreate_v2", "", W(&context));
    // The option says that the image is preserved, and comes with no list of values.
    if (is(way, "runtime")) CALL("cuLibraryLoadData", "", W(&module), W(image), 0, 0, 0, W((int[]){1}), 0, 1);
#ifdef HIP_RUNTIME
    else if (hip) module = W(__hipRegisterFatBinary(wrapper));
#endif
    else CALL("cuModuleLoadData", "hipModuleLoadData", W(&module), W(image));
    CALL("cuStreamCreate", "hipStreamCreateWithFlags", W(&stream), 1);
    for (int at = 0; at < COUNT; at++) values[at] = at * 0.25f;
    // Shifts every later address.
    if (getenv("SHIFT")) upload(values, sizeof values);
    data = upload(values, sizeof values);

    for (int at = 4; at < count; at++) step(arguments[at], values);
    int code = TRY("cuCtxSynchronize", "hipDeviceSynchronize", 0);
    if (!code) CALL("cuMemcpyDtoH_v2", "hipMemcpyDtoH", W(values), data, sizeof values);
    double sum = 0;
    for (int at = 0; at < COUNT; at++) sum += values[at] * (at + 1);
    printf("%d %.2f\n", code, sum);
}
