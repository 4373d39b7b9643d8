"""An ordinary PyTorch program: cuDNN convolutions, a cuBLAS product and a Triton kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(source, target, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + index, tl.load(source + index, index < count) + 1, index < count)


frame = torch.randn(1, 3, 480, 856, device="cuda", dtype=torch.half)
upscaler = (
    torch.nn.Sequential(
        torch.nn.Conv2d(3, 32, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv2d(32, 27, 3, padding=1),
        torch.nn.PixelShuffle(3),
    )
    .cuda()
    .half()
)
upscaled = upscaler(frame)
matrix = torch.randn(2048, 2048, device="cuda", dtype=torch.half)
product = matrix @ matrix
add_one[(4096,)](matrix, product, matrix.numel(), 1024)
torch.cuda.synchronize()
print("done")
