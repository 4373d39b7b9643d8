"""Trains a small recurrent 3× upscaler on a renderer's frames, and exports it.

    python train_temporal.py -o temporal3x.onnx
    planelink attach --ngx --model temporal3x.onnx -- game

It needs PyTorch, onnx, onnxscript and onnxruntime, and `planelink-showcase` on PATH, but no GPU. By default it learns from
scenes that the showcase makes up. To learn from a game, give `--source NAME`, and play it at its full size under
`planelink attach --ngx --scale 1 --publish NAME`.

Frames are collected at three times the size of the result. Their mean over 3 × 3 pixels is the truth, and one pixel of
each 9 × 9 is what a renderer would have drawn, with any jitter.
"""

import argparse
import contextlib
import math
import os
import random
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import planelink
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SCALE, SAMPLES = 3, 3
STRIDE = SCALE * SAMPLES
# A clip's size as a renderer would draw it, and its frames.
ROWS, COLUMNS, FRAMES = 48, 64, 24
WIDTH = 32
# The clips of one step, and the frames through which its gradient flows.
BATCH, WINDOW = 4, 4
MOST_WEIGHT = 16.0


def tone(light: Tensor) -> Tensor:
    """Brings light of any brightness within 0 to 1, about as a display does."""
    return light / (light + 0.25)


def centres(like: Tensor, scale: int = 1) -> Tensor:
    """The centre of each pixel of a picture that many times as large, across and down, in pixels of `like`."""
    rows, columns = (torch.arange(scale * side, dtype=like.dtype, device=like.device) for side in like.shape[2:])
    return (torch.stack(torch.meshgrid(columns, rows, indexing="xy"))[None] + 0.5) / scale


def as_share(places: Tensor, like: Tensor) -> Tensor:
    return torch.cat([places[:, :1] / like.shape[3], places[:, 1:] / like.shape[2]], 1)


def sample(picture: Tensor, shares: Tensor, mode: str) -> Tensor:
    grid = (2 * shares - 1).permute(0, 2, 3, 1)
    return F.grid_sample(picture, grid, mode=mode, padding_mode="border", align_corners=False)


def nearest_surface(depth: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
    """The depth and the motion of what is nearest around each pixel, so that a smoothed edge moves with its object."""
    rows, columns = depth.shape[2:]
    near, padded = F.max_pool2d(depth, 3, 1, 1), F.pad(torch.cat([depth, motion], 1), (1, 1, 1, 1), mode="replicate")
    for down in range(3):
        for across in range(3):
            other = padded[:, :, down : down + rows, across : across + columns]
            motion = torch.where(other[:, :1] > depth, other[:, 1:], motion)
            depth = torch.maximum(depth, other[:, :1])
    return near, motion


class Upscaler(nn.Module):
    """Gathers each frame's samples into a history, as `temporal` does. The network decides, for each pixel, how far to
    trust that history, how much to take from the enlarged frame, and how much to sharpen. It works at the small size.
    """

    def __init__(self) -> None:
        super().__init__()
        last = nn.Conv2d(WIDTH, 3 * SCALE**2, 1)
        with torch.no_grad():
            last.weight *= 0.1
        self.judge = nn.Sequential(
            nn.Conv2d(24, WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
            nn.ReLU(),
            last,
            nn.PixelShuffle(SCALE),
        )
        self.focus = nn.Parameter(torch.tensor(1.6))

    def forward(self, drawn: list[Tensor], jitter: Tensor, gain: Tensor, state: list[Tensor]) -> list[Tensor]:
        """Gives the next state: the history, which is the picture with the weight behind it, and the depth."""
        (colour, depth, motion), (history, last_depth) = drawn, state
        colour, jitter = colour.clamp(min=0), jitter.reshape(-1, 2, 1, 1)
        near, motion = nearest_surface(depth, motion)
        small, large = centres(colour), centres(colour, SCALE)
        among_samples = as_share(large - jitter, colour)
        own, moved = (sample(plane, among_samples, "nearest") for plane in (colour, motion))
        guess = sample(colour, among_samples, "bilinear")
        offset = SCALE * ((large - jitter).floor() + 0.5 - (large - jitter))

        was = as_share(large, colour) + moved
        is_within = torch.maximum((was[:, :1] - 0.5).abs(), (was[:, 1:] - 0.5).abs()) < 0.5
        factors = torch.where(torch.arange(4, device=was.device).reshape(4, 1, 1) < 3, gain, is_within.to(gain.dtype))
        past, weight = (sample(history, was, "bicubic").clamp(min=0) * factors).split([3, 1], 1)

        seen, remembered = tone(colour), tone(past)
        expected = sample(remembered, as_share(small + jitter, colour), "bilinear")
        was_near = sample(last_depth, as_share(small, colour) + motion, "nearest")
        steps = torch.cat([motion[:, :1] * colour.shape[3], motion[:, 1:] * colour.shape[2]], 1) * SCALE
        features = [
            2 * seen - 1,
            4 * (seen - expected),
            4 * (seen - F.avg_pool2d(remembered, SCALE)),
            4 * (F.pixel_unshuffle(remembered[:, 1:2], SCALE) - seen[:, 1:2]),
            2 * tone(F.avg_pool2d(weight, SCALE) / 8),
            (8 * (was_near - near) / (near + 1e-9)).clamp(-1, 1),
            2 * tone(steps.abs() / 4),
            2 * jitter.expand_as(motion),
        ]
        trust, doubt, sharpness = self.judge(torch.cat(features, 1)).split(1, 1)

        kept = weight * torch.sigmoid(2 * trust + 2)
        fresh = torch.exp(-self.focus * (offset[:, :1] ** 2 + offset[:, 1:] ** 2))
        guessed = 2 * torch.sigmoid(2 * doubt - 4) + 1e-3
        mixed = (kept * past + fresh * own + guessed * guess) / (kept + fresh + guessed)
        picture = (mixed + 0.25 * torch.tanh(sharpness) * (mixed - guess)).clamp(0, 65504)
        return [torch.cat([picture, (kept + fresh + 0.05).clamp(max=MOST_WEIGHT)], 1), near]


class InTheFrame(nn.Module):
    """The same with its state changed in place."""

    def __init__(self, upscaler: Upscaler) -> None:
        super().__init__()
        self.upscaler = upscaler
        self.history = nn.Buffer(torch.zeros(1, 4, SCALE * ROWS, SCALE * COLUMNS))
        self.near = nn.Buffer(torch.zeros(1, 1, ROWS, COLUMNS))

    def forward(self, colour: Tensor, depth: Tensor, motion: Tensor, jitter: Tensor, gain: Tensor) -> Tensor:
        history, near = self.upscaler([colour, depth, motion], jitter, gain, [self.history, self.near])
        self.history.copy_(history)
        self.near.copy_(near)
        return torch.as_tensor(history[:, :3])


@dataclass
class Clip:
    """Each has its frames first."""

    # Colour, depth and motion.
    drawn: Tensor
    jitter: Tensor
    truth: Tensor

    def varied(self) -> "Clip":
        """Perhaps mirrored, with its channels in any order, and darker or brighter."""
        order, gain = [*random.sample(range(3), 3), 3, 4, 5], 2 ** random.uniform(-1, 1)
        drawn, jitter, truth = (
            self.drawn[:, order].float(),
            self.jitter.clone(),
            gain * self.truth[:, order[:3]].float(),
        )
        drawn[:, :3] *= gain
        for axis in (0, 1):
            if random.random() < 0.5:
                drawn, truth = drawn.flip(3 - axis), truth.flip(3 - axis)
                drawn[:, 4 + axis] *= -1
                jitter[:, axis] *= -1
        return Clip(drawn, jitter, truth)


def clip_of(frames: list[Tensor]) -> Clip:
    # The R2 sequence, from anywhere in it.
    ages = torch.arange(len(frames))[:, None] + random.randrange(1000)
    places = (ages * torch.tensor([0.754877666, 0.569840291]) % 1 * STRIDE).long()
    drawn = [frame[:, down::STRIDE, across::STRIDE] for frame, (across, down) in zip(frames, places, strict=True)]
    truth = F.avg_pool2d(torch.stack([frame[:3] for frame in frames]), SAMPLES)
    return Clip(torch.stack(drawn), (places + 0.5) / STRIDE - 0.5, truth.half())


def collect(name: str) -> Iterator[Clip]:
    """Clips from a part of each frame, none of which spans a cut."""
    frames: list[Tensor] = []
    size, corner = np.array([ROWS, COLUMNS]) * STRIDE, np.zeros(2, int)
    with planelink.connect(name, timeout=120, read_only=True, host=True) as link:
        for frame in link:
            planes = [np.atleast_3d(np.asarray(frame[plane])) for plane in ("colour", "depth", "motion")]
            whole = np.array(planes[0].shape[:2])
            if frame.values["reset"] or not frames:
                frames, corner = [], np.random.default_rng().integers(whole - size + 1)
            colour, depth, motion = (plane[corner[0] :, corner[1] :][: size[0], : size[1]] for plane in planes)
            joined = np.concatenate([colour[..., :3], depth, motion * (whole / size)[::-1]], 2, dtype="float32")
            frames.append(torch.from_numpy(joined).permute(2, 0, 1))
            if len(frames) == FRAMES:
                yield clip_of(frames)
                frames = []


def gather(source: str | None, count: int) -> list[Clip]:
    name, size = source or f"train-{os.getpid()}", f"{COLUMNS * STRIDE * 3}x{ROWS * STRIDE * 3}"
    # Scene 0 and those after the last are left to test on.
    showcase = f"planelink-showcase --headless --size {size} --scene 1 --cut-every {FRAMES} --frames {count * FRAMES}"
    command = [*showcase.split(), "--publish", name]
    with contextlib.nullcontext() if source else subprocess.Popen(command, stdout=subprocess.DEVNULL):
        return [clip for clip, _ in zip(collect(name), range(count), strict=False)]


def train(clips: list[Clip], steps: int, device: str) -> Upscaler:
    upscaler = Upscaler().to(device)
    optimiser = torch.optim.AdamW(upscaler.parameters(), weight_decay=0.01, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.05, cycle_momentum=False)
    history = torch.zeros(BATCH, 4, SCALE * ROWS, SCALE * COLUMNS, device=device)
    near = torch.zeros(BATCH, 1, ROWS, COLUMNS, device=device)
    # Each place in the batch is at another age, and keeps its state from step to step.
    playing, ages = [random.choice(clips).varied() for _ in range(BATCH)], [0] * BATCH
    ends, losses = [WINDOW * (1 + place % (FRAMES // WINDOW)) for place in range(BATCH)], []
    for step in range(steps):
        history, near, errors = history.detach().clone(), near.detach().clone(), []
        for place in (place for place in range(BATCH) if ages[place] >= ends[place]):
            playing[place], ages[place], ends[place] = random.choice(clips).varied(), 0, FRAMES
            history[place], near[place] = 0, 0
        for _ in range(WINDOW):
            now = [
                (clip.drawn[age], clip.jitter[age], clip.truth[age]) for clip, age in zip(playing, ages, strict=True)
            ]
            drawn, jitter, truth = (torch.stack(part).to(device) for part in zip(*now, strict=True))
            history, near = upscaler(drawn.split([3, 1, 2], 1), jitter, jitter.new_ones(1), [history, near])
            errors.append(((history[:, :3] + 0.004).sqrt() - (truth + 0.004).sqrt()).square().mean((1, 2, 3)))
            ages = [age + 1 for age in ages]
        # A root keeps the hardest clips and the first frames from drowning the rest.
        loss = (torch.stack(errors) + 1e-5).sqrt().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(upscaler.parameters(), 0.05)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if (step + 1) % 200 == 0:
            print(f"step {step + 1}: {-20 * math.log10(np.mean(losses[-200:])):.2f} dB", flush=True)
    return upscaler.cpu().eval()


def export(upscaler: Upscaler, path: Path) -> None:
    inputs = {"colour": 3, "depth": 1, "motion": 2}
    planelink.export(
        InTheFrame(upscaler).eval(),
        path,
        inputs={name: torch.rand(1, channels, ROWS, COLUMNS) / 10 for name, channels in inputs.items()},
        outputs=["output"],
        values={"jitter": torch.zeros(2), "history_gain": torch.ones(1)},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--source", metavar="NAME", help="a link that is published, in place of the showcase")
    parser.add_argument("--clips", type=int, default=150)
    parser.add_argument("--steps", type=int, default=5000)
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    export(train(gather(args.source, args.clips), args.steps, device), args.output)


if __name__ == "__main__":
    main()
