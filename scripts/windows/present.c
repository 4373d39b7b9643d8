// A Direct3D 12 program that knows nothing of planelink. It shows a green window until it is stopped, and prints its clicks.
#define COBJMACROS
#define INITGUID
#include <d3d12.h>
#include <dxgi1_4.h>
#include <stdio.h>

#define CHECK(call) if (FAILED(call)) return fprintf(stderr, "%s failed\n", #call), 1

enum { WIDTH = 240, HEIGHT = 160, LEFT = 300, TOP = 200, IMAGES = 2 };

static LRESULT CALLBACK take(HWND window, UINT message, WPARAM first, LPARAM second) {
    if (message == WM_LBUTTONDOWN) printf("click %d %d\n", LOWORD(second), HIWORD(second)), fflush(stdout);
    return DefWindowProcA(window, message, first, second);
}

static void change_state(ID3D12GraphicsCommandList *list, ID3D12Resource *image, int before, int after) {
    D3D12_RESOURCE_BARRIER barrier = {.Transition = {image, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, before, after}};
    ID3D12GraphicsCommandList_ResourceBarrier(list, 1, &barrier);
}

int main(void) {
    WNDCLASSA kind = {.lpfnWndProc = take, .hCursor = LoadCursor(NULL, IDC_ARROW), .lpszClassName = "present"};
    RegisterClassA(&kind);
    HWND window = CreateWindowA("present", "present", WS_POPUP | WS_SYSMENU | WS_VISIBLE, LEFT, TOP, WIDTH, HEIGHT, NULL, NULL, NULL, NULL);

    ID3D12Device *device;
    IDXGIFactory2 *factory;
    ID3D12CommandQueue *queue;
    IDXGISwapChain3 *swapchain;
    ID3D12CommandAllocator *allocator;
    ID3D12DescriptorHeap *heap;
    ID3D12Fence *fence;
    ID3D12GraphicsCommandList *lists[IMAGES];
    DXGI_SWAP_CHAIN_DESC1 chain = {
        .Width = WIDTH, .Height = HEIGHT, .Format = DXGI_FORMAT_R8G8B8A8_UNORM, .SampleDesc.Count = 1,
        .BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT, .BufferCount = IMAGES, .SwapEffect = DXGI_SWAP_EFFECT_FLIP_DISCARD,
    };
    D3D12_DESCRIPTOR_HEAP_DESC targets = {.Type = D3D12_DESCRIPTOR_HEAP_TYPE_RTV, .NumDescriptors = 1};
    CHECK(D3D12CreateDevice(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&device));
    CHECK(CreateDXGIFactory1(&IID_IDXGIFactory2, (void **)&factory));
    CHECK(ID3D12Device_CreateCommandQueue(device, &(D3D12_COMMAND_QUEUE_DESC){0}, &IID_ID3D12CommandQueue, (void **)&queue));
    CHECK(IDXGIFactory2_CreateSwapChainForHwnd(factory, (IUnknown *)queue, window, &chain, NULL, NULL, (void *)&swapchain));
    CHECK(ID3D12Device_CreateCommandAllocator(device, 0, &IID_ID3D12CommandAllocator, (void **)&allocator));
    CHECK(ID3D12Device_CreateFence(device, 0, 0, &IID_ID3D12Fence, (void **)&fence));

    for (int index = 0; index < IMAGES; ++index) {
        ID3D12Resource *image;
        CHECK(IDXGISwapChain3_GetBuffer(swapchain, index, &IID_ID3D12Resource, (void **)&image));
        CHECK(ID3D12Device_CreateDescriptorHeap(device, &targets, &IID_ID3D12DescriptorHeap, (void **)&heap));
        D3D12_CPU_DESCRIPTOR_HANDLE target;
        heap->lpVtbl->GetCPUDescriptorHandleForHeapStart(heap, &target);
        ID3D12Device_CreateRenderTargetView(device, image, NULL, target);
        CHECK(ID3D12Device_CreateCommandList(device, 0, 0, allocator, NULL, &IID_ID3D12GraphicsCommandList, (void **)&lists[index]));
        change_state(lists[index], image, D3D12_RESOURCE_STATE_PRESENT, D3D12_RESOURCE_STATE_RENDER_TARGET);
        ID3D12GraphicsCommandList_ClearRenderTargetView(lists[index], target, ((float[]){0, 1, 0, 1}), 0, NULL);
        change_state(lists[index], image, D3D12_RESOURCE_STATE_RENDER_TARGET, D3D12_RESOURCE_STATE_PRESENT);
        CHECK(ID3D12GraphicsCommandList_Close(lists[index]));
    }

    HANDLE finished = CreateEventA(NULL, FALSE, FALSE, NULL);
    for (UINT64 frame = 1;; ++frame) {
        for (MSG message; PeekMessageA(&message, NULL, 0, 0, PM_REMOVE);) DispatchMessageA(&message);
        ID3D12CommandQueue_ExecuteCommandLists(queue, 1, (void *)&lists[IDXGISwapChain3_GetCurrentBackBufferIndex(swapchain)]);
        CHECK(IDXGISwapChain3_Present(swapchain, 1, 0));
        CHECK(ID3D12CommandQueue_Signal(queue, fence, frame));
        CHECK(ID3D12Fence_SetEventOnCompletion(fence, frame, finished));
        WaitForSingleObject(finished, INFINITE);
    }
}
