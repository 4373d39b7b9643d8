"""Reads the code that RADV makes of our shaders. scripts/checks/amd runs it: amd_code.py MESA PROGRAMS [FILE...]"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from networks import NETWORKS, Network, luma

DECK, FAMILIES = "vangogh", {"navi31": "rdna3", "gfx1201": "rdna4"}
LEAST_PACKED, LEAST_WAVES = 0.7, 4
Command = list[str | Path]


@dataclass
class Pipeline:
    code: list[str]
    statistics: dict[str, int]

    def spills(self) -> bool:
        return any(self.statistics[name] for name in ("Spilled SGPRs", "Spilled VGPRs", "Scratch size"))

    def loops(self) -> Iterator[list[list[str]]]:
        """The words of the vector instructions of each innermost loop."""
        labels: dict[str, int] = {}
        for place, words in enumerate(line.replace(",", " ").split() for line in self.code):
            if words[0].endswith(":"):
                labels[words[0][:-1]] = place
            elif "branch" in words[0] and words[1] in labels:
                body = (line.replace(",", " ").split() for line in self.code[labels[words[1]] : place])
                yield [words for words in body if words[0].startswith("v_")]
                labels.clear()


def compiled(mesa: Path, gpu: str, command: Command) -> list[Pipeline]:
    libraries = mesa / "usr/lib/x86_64-linux-gnu"
    loader: Command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    loader += ["--preload", libraries / "libamdgpu_noop_drm_shim.so"]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "AMDGPU_GPU_ID": gpu,
            "MESA_SHADER_CACHE_DISABLE": "1",
            "PLANELINK_CACHE_DIR": cache,
            "RADV_DEBUG": "shaderstats,asm",
            "VK_DRIVER_FILES": str(next(mesa.glob("usr/share/vulkan/icd.d/radeon_icd*.json"))),
            "VK_LOADER_LAYERS_DISABLE": "~all~",
        }
        done = subprocess.run(
            [*loader, *command], env=environment, check=False, capture_output=True, text=True, timeout=300
        )
    pipelines = []
    for code, figures in re.findall(r"Compute Shader\ndisasm:(.*?)SHADER STATS(.*?)\*{9}", done.stderr, re.DOTALL):
        lines = [text for line in code.splitlines() if (text := line.split(";")[0].strip())]
        pipelines.append(Pipeline(lines, {name: int(n) for name, n in re.findall(r"(.+): (\d+)\n", figures)}))
    if done.returncode or not pipelines:
        sys.exit(f"{command} made no pipelines on {gpu}: {done.stderr[-2000:]}")
    return pipelines


def judged(name: str, pipelines: list[Pipeline], remark: str = "", is_good: bool = True) -> bool:
    spills, registers = sum(each.spills() for each in pipelines), max(each.statistics["VGPRs"] for each in pipelines)
    is_good = is_good and not spills
    print(
        f"{'ok' if is_good else 'FAILED':6} {name}: {spills} of {len(pipelines)} spill, {registers} registers{remark}"
    )
    return is_good


def is_fit_for_deck(name: str, pipelines: list[Pipeline]) -> bool:
    """The first layer converts the picture as it goes, and has a small part of the work, so its loop does not count."""
    loops = [loop for each in pipelines[1:] for loop in each.loops()]
    products = [[words for words in loop if words[0] in ("v_pk_fma_f16", "v_pk_fmac_f16")] for loop in loops]
    share = min((len(found) / len(loop) for found, loop in zip(products, loops, strict=True) if found), default=0)
    are_scalar = all(any(word.startswith(("s", "vcc")) for word in words[1:]) for found in products for words in found)
    remark = f", at least {share:.0%} packed multiply-adds, weights {'' if are_scalar else 'not '}in scalar registers"
    return judged(name, pipelines, remark, share >= LEAST_PACKED and are_scalar)


def has_waves(name: str, pipelines: list[Pipeline]) -> bool:
    products = [each for each in pipelines if any(line.startswith("v_wmma") for line in each.code)]
    waves = min((each.statistics["Subgroups per SIMD"] for each in products), default=0)
    return judged(name, pipelines, f", at least {waves} waves to a SIMD", waves >= LEAST_WAVES)


def verdicts(mesa: Path, programs: Path, files: list[Path], folder: Path) -> Iterator[bool]:
    def saved(name: str, network: Network) -> Path:
        onnx.save(network.model(), folder / name)
        return folder / name

    def built(gpu: str, family: str, precision: str, file: Path) -> list[Pipeline]:
        return compiled(mesa, gpu, [programs / "examples/other_gpus", "build", family, precision, file, "640", "400"])

    chain = [f"--kernel={name}" for name in ("copy", "upscale", "sharpen", "edge-upscale")]
    for gpu in DECK, *FAMILIES:
        run: Command = [programs / "planelink", "run", "sample/cat.jpg", "-o", folder / "out.png", *chain]
        yield judged(f"{gpu}, the spatial effects", compiled(mesa, gpu, run))
        showcase: Command = [programs / "planelink-showcase", "--headless", "--frames", "1"]
        yield judged(f"{gpu}, temporal", compiled(mesa, gpu, showcase))
    for file in saved("luma", Network(luma, (640, 400), 1)), saved("small", NETWORKS["small"]), *files:
        yield is_fit_for_deck(f"{DECK}, {file.stem}", built(DECK, "plain", "half", file))
    for name in "espcn", "small", "sample", "compact":
        for gpu, family in FAMILIES.items():
            for precision in "half", "mixed":
                pipelines = built(gpu, family, precision, saved(name, NETWORKS[name]))
                yield has_waves(f"{gpu}, {name} in {precision}", pipelines)


if __name__ == "__main__":
    mesa, programs, *files = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not all(list(verdicts(mesa, programs, files, Path(folder)))))
