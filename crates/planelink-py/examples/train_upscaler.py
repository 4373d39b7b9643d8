"""Trains a small 2× upscaler on the showcase's frames and on photographs, and exports it.

    python train_upscaler.py -o upscale2x.onnx [PHOTOGRAPH...]
    planelink run photo.png -o large.png --model upscale2x.onnx

It needs PyTorch, scikit-image, and `planelink` and `planelink-showcase` on PATH. It ends by comparing the model with the
built-in `upscale`, on photographs that it was not trained on.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import planelink
import skimage
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# scikit-image's own, which are in the public domain or under CC0. It lists their authors.
TRAINED_ON = ("astronaut", "rocket", "immunohistochemistry", "camera", "brick", "grass", "gravel", "text")
HELD_OUT = ("chelsea", "coffee", "coins")
WIDTH, HIDDEN_LAYERS = 32, 3
PATCH, PATCHES_OF_EACH, BATCH = 64, 3000, 64


class Upscaler(nn.Module):
    """It learns only what to add to the enlarged pixels."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(3, WIDTH, 3, padding=1), nn.ReLU()]
        for _ in range(HIDDEN_LAYERS):
            layers += [nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.ReLU()]
        self.detail = nn.Sequential(*layers, nn.Conv2d(WIDTH, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, colour: Tensor) -> Tensor:
        return self.detail(colour - 0.5) + F.interpolate(colour, scale_factor=2)


def as_tensor(picture: object) -> Tensor:
    pixels = torch.tensor(skimage.util.img_as_float32(picture), device="cuda")
    pixels = pixels[..., :3] if pixels.dim() == 3 else pixels[..., None].expand(-1, -1, 3)
    return pixels.permute(2, 0, 1)[None, :, : pixels.shape[0] // 2 * 2, : pixels.shape[1] // 2 * 2]


def halved(pictures: Tensor) -> Tensor:
    return F.interpolate(pictures, scale_factor=0.5, mode="bicubic", antialias=True).clamp(0, 1)


def showcase_frames() -> list[Tensor]:
    name, frames = f"train-{os.getpid()}", []
    command = ["planelink-showcase", "--headless", "--size", "5760x3240", "--frames", "120", "--publish", name]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL), planelink.connect(name, timeout=60) as link:
        for frame in link:
            torch.from_dlpack(frame["output"]).zero_()
            if frame.number % 60 == 0:
                light = torch.from_dlpack(frame["colour"])[..., :3].float().clamp(0, 1)
                # Halving smooths the edges, which are drawn with one sample.
                frames.append(F.avg_pool2d(light.permute(2, 0, 1)[None], 2) ** (1 / 2.2))
    return frames


def patches_of(picture: Tensor) -> Tensor:
    windows = picture[0].unfold(1, PATCH, 1).unfold(2, PATCH, 1)
    rows, columns = (torch.randint(count, (PATCHES_OF_EACH,)) for count in windows.shape[1:3])
    return windows[:, rows, columns].transpose(0, 1).half()


def train(pictures: list[Tensor], steps: int) -> Upscaler:
    # Smaller copies add finer detail, and have less of a camera's noise.
    smaller = [
        F.interpolate(picture, scale_factor=0.7, mode="bicubic", antialias=True).clamp(0, 1) for picture in pictures
    ]
    patches = torch.cat([patches_of(picture) for picture in pictures + smaller if min(picture.shape[2:]) >= PATCH])
    network = Upscaler().cuda()
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for step in range(steps):
        large = patches[torch.randint(len(patches), (BATCH,), device="cuda")].float()
        large = (large.mT if step & 4 else large).flip([axis for axis in (2, 3) if step & axis - 1]).roll(step % 3, 1)
        loss = F.l1_loss(network(halved(large)), large)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 2000 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.4f}", flush=True)
    return network


def compare(model: Path, folder: Path) -> None:
    for name in HELD_OUT:
        truth, small, large = as_tensor(getattr(skimage.data, name)()), folder / f"{name}.png", folder / "large.png"
        skimage.io.imsave(small, (halved(truth)[0].permute(1, 2, 0) * 255).round().byte().cpu().numpy())
        for label, options in (("upscale", []), ("model", ["--model", str(model)])):
            subprocess.run(["planelink", "run", small, "-o", large, *options], check=True, stdout=subprocess.DEVNULL)
            print(f"{name}, {label}: {-10 * F.mse_loss(as_tensor(skimage.io.imread(large)), truth).log10():.2f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs", nargs="*", type=Path, help="more to train on")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=20_000)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    photographs = [
        *(getattr(skimage.data, name)() for name in TRAINED_ON),
        *map(skimage.io.imread, arguments.photographs),
    ]
    network = train([*map(as_tensor, photographs), *showcase_frames()], arguments.steps)

    example = torch.rand(1, 3, 480, 864, device="cuda").half()
    planelink.export(network.half().eval(), arguments.output, inputs={"colour": example}, outputs=["output"])
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.output, Path(folder))


if __name__ == "__main__":
    main()
