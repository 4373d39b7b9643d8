#!/usr/bin/env python3
"""Times 1920x1080 colour and depth from OpenGL into PyTorch, and colour back, in three ways:  opengl.py [FRAMES]

`read-back` goes through the CPU, `registered` is written by hand on CUDA's registration of GL objects, and the others are
planelink's routes. It needs an NVIDIA GPU with EGL, PyTorch, moderngl, cuda-bindings and the planelink package.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import moderngl
import planelink
import torch
from cuda.bindings import driver as cuda

WIDTH, HEIGHT = SIZE = 1920, 1080
RUNS = 5
GL_TEXTURE_2D = 0x0DE1
LEAST_GAIN, MOST_LOSS = 5.0, 1.05

VERTEX = """#version 430
void main() { gl_Position = vec4(gl_VertexID == 1 ? 0.5 : -0.5, gl_VertexID == 2 ? 0.5 : -0.5, 0.0, 1.0); }"""
FRAGMENT = """#version 430
uniform float shade;
out vec4 colour;
void main() { colour = vec4(fract(gl_FragCoord.xy / 256.0), shade, 1.0); }"""
# CUDA registers no depth texture.
DEPTH_AS_COLOUR = """#version 430
layout(local_size_x = 32, local_size_y = 8) in;
layout(binding = 0) uniform sampler2D depth;
layout(binding = 0, r32f) writeonly uniform image2D copy;
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    imageStore(copy, at, texelFetch(depth, at, 0));
}"""

Way = Callable[[], None]


class Scene:
    def __init__(self) -> None:
        self.gl = gl = moderngl.create_context(
            standalone=True, backend="egl", require=430, libgl="libGL.so.1", libegl="libEGL.so.1"
        )
        self.colour, self.depth, self.screen = gl.texture(SIZE, 4), gl.depth_texture(SIZE), gl.texture(SIZE, 4)
        self.depth.compare_func = ""
        self.target = gl.framebuffer(self.colour, self.depth)
        self.program = gl.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT)
        self.triangle = gl.vertex_array(self.program, [])
        gl.enable(moderngl.DEPTH_TEST)

    def draw(self, number: int) -> None:
        self.program["shade"] = number % 256 / 255
        self.target.use()
        self.target.clear()
        self.triangle.render(vertices=3)


def work(colour: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
    return torch.where(depth < 1, ~colour, colour)


def read_back(scene: Scene) -> Way:
    colour = torch.empty(HEIGHT, WIDTH, 4, dtype=torch.uint8, pin_memory=True)
    depth = torch.empty(HEIGHT, WIDTH, 1, pin_memory=True)

    def frame() -> None:
        scene.target.read_into(colour.numpy(), components=4)
        scene.target.read_into(depth.numpy(), components=1, attachment=-1, dtype="f4")
        colour.copy_(work(colour.cuda(non_blocking=True), depth.cuda(non_blocking=True)))
        scene.screen.write(colour.numpy())

    return frame


def checked(result: tuple[Any, ...]) -> Any:
    if result[0] != cuda.CUresult.CUDA_SUCCESS:
        raise RuntimeError(result[0])
    return result[-1]


def registered(scene: Scene) -> Way:
    colour = torch.empty(HEIGHT, WIDTH, 4, dtype=torch.uint8, device="cuda")
    depth = torch.empty(HEIGHT, WIDTH, 1, device="cuda")
    depth_copy, copier = scene.gl.texture(SIZE, 1, dtype="f4"), scene.gl.compute_shader(DEPTH_AS_COLOUR)
    flags, kinds = cuda.CUgraphicsRegisterFlags, cuda.CUmemorytype
    read, write = flags.CU_GRAPHICS_REGISTER_FLAGS_READ_ONLY, flags.CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD
    uses = (scene.colour, read), (depth_copy, read), (scene.screen, write)
    resources = [checked(cuda.cuGraphicsGLRegisterImage(texture.glo, GL_TEXTURE_2D, int(use))) for texture, use in uses]
    handles = torch.tensor([int(resource) for resource in resources], dtype=torch.int64)

    def copy(index: int, tensor: torch.Tensor, to_tensor: bool) -> None:
        array = checked(cuda.cuGraphicsSubResourceGetMappedArray(resources[index], 0, 0))
        move = cuda.CUDA_MEMCPY2D()
        move.WidthInBytes, move.Height, move.srcPitch, move.dstPitch = WIDTH * 4, HEIGHT, WIDTH * 4, WIDTH * 4
        if to_tensor:
            move.srcMemoryType, move.srcArray = kinds.CU_MEMORYTYPE_ARRAY, array
            move.dstMemoryType, move.dstDevice = kinds.CU_MEMORYTYPE_DEVICE, tensor.data_ptr()
        else:
            move.srcMemoryType, move.srcDevice = kinds.CU_MEMORYTYPE_DEVICE, tensor.data_ptr()
            move.dstMemoryType, move.dstArray = kinds.CU_MEMORYTYPE_ARRAY, array
        checked(cuda.cuMemcpy2DAsync(move, 0))

    def frame() -> None:
        scene.depth.use(0)
        depth_copy.bind_to_image(0, read=False)
        copier.run(WIDTH // 32, HEIGHT // 8)
        scene.gl.memory_barrier()
        all_three = cuda.CUgraphicsResource(_ptr=handles.data_ptr())
        checked(cuda.cuGraphicsMapResources(3, all_three, 0))
        copy(0, colour, True)
        copy(1, depth, True)
        copy(2, work(colour, depth), False)
        checked(cuda.cuGraphicsUnmapResources(3, all_three, 0))

    return frame


def ours(scene: Scene, route: str) -> Way:
    gl = planelink.OpenGL(route=route)

    def frame() -> None:
        colour, depth = gl.read(scene.colour.glo), gl.read(scene.depth.glo)
        gl.write(scene.screen.glo, work(torch.from_dlpack(colour), torch.from_dlpack(depth)))

    return frame


def timed(scene: Scene, way: Way, frames: int) -> tuple[float, bytes]:
    """The microseconds that a frame takes, and the last one's picture."""
    scene.screen.write(bytes(WIDTH * HEIGHT * 4))
    scene.gl.finish()
    start = time.perf_counter()
    for number in range(frames):
        scene.draw(number)
        way()
    scene.gl.finish()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / frames * 1e6, scene.screen.read()


def main() -> None:
    frames, scene = int(sys.argv[1]) if sys.argv[1:] else 300, Scene()
    ways = {"read-back": read_back(scene), "registered": registered(scene)}
    ways |= {f"planelink, {route}": ours(scene, route) for route in ("registration", "shared", "host")}
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + RUNS):
        results = {name: timed(scene, way, frames) for name, way in ways.items()}
        for name, (microseconds, picture) in results.items():
            if picture != results["read-back"][1]:
                sys.exit(f"{name} gave a wrong picture")
            times[name].append(microseconds)
    medians = {name: statistics.median(runs[1:]) for name, runs in times.items()}
    print(f"{torch.cuda.get_device_name()}; targets: a gain of {LEAST_GAIN} or more, a ratio of {MOST_LOSS} or less")
    for name, median in medians.items():
        gain, ratio = medians["read-back"] / median, median / medians["registered"]
        print(
            f"{name:26}{median:8.0f} µs a frame, {gain:5.1f} times read-back's rate, {ratio:5.2f} of registered's time"
        )


if __name__ == "__main__":
    main()
