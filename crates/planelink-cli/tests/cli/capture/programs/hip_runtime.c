// The part of HIP's runtime that compiled programs call, made of its module calls. The hook must see each launch once.
#include <stddef.h>

typedef struct { unsigned x, y, z; } dim3;
int hipModuleLoadData(), hipModuleGetFunction(), hipModuleLaunchKernel();

static void *module, *function;

void *__hipRegisterFatBinary(void **wrapper) {
    hipModuleLoadData(&module, wrapper[1]);
    return &module;
}

void __hipRegisterFunction(void **modules, const void *host, const char *device, const char *name) {
    hipModuleGetFunction(&function, *modules, name);
}

int hipLaunchKernel(const void *host, dim3 grid, dim3 block, void **parameters, size_t shared, void *stream) {
    return hipModuleLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, parameters, NULL);
}
