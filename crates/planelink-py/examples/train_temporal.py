"""Trains a small recurrent 3× upscaler on a renderer's frames, and exports it.

    python train_temporal.py -o temporal3x.onnx
    planelink attach --ngx --model temporal3x.onnx -- game

It needs PyTorch, onnx, onnxscript and onnxruntime, and `planelink-showcase` on PATH. The defaults take about four minutes
on an H200. With no GPU, try `--scenes 4 --steps 50` first. It learns from scenes that the showcase makes up. To learn
from a game, give `--source NAME`, and play it at its full size under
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
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import planelink
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SCALE, SAMPLES = 3, 3
STRIDE = SCALE * SAMPLES
# A clip's size as a renderer would draw it, and its frames.
ROWS, COLUMNS, FRAMES = 48, 64, 32
# A scene is drawn this many times as wide and high as a clip, and gives that many clips.
CLIPS_ACROSS, CLIPS_A_SCENE = 4, 5
WIDTH = 32
# The frames through which a step's gradient flows, and the clips that start with each step.
WINDOW, NEW_CLIPS = 8, 12
# What the network says of each large pixel, and what it notes for the next frame at each small one.
VERDICTS, NOTES = 4, 3
MOST_WEIGHT = 16.0
REPORT_EVERY = 500
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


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


def luma(colour: Tensor) -> Tensor:
    return 0.25 * colour[:, :1] + 0.5 * colour[:, 1:2] + 0.25 * colour[:, 2:3]


def nearest_surface(depth: Tensor, motion: Tensor) -> Tensor:
    """The depth and the motion of what is nearest around each pixel, so that a smoothed edge moves with its object."""
    (rows, columns), nearest = depth.shape[2:], torch.cat([depth, motion], 1)
    padded = F.pad(nearest, (1, 1, 1, 1), mode="replicate")
    for down in range(3):
        for across in range(3):
            other = padded[:, :, down : down + rows, across : across + columns]
            nearest = torch.where(other[:, :1] > depth, other, nearest)
            depth = torch.maximum(depth, other[:, :1])
    return nearest


def spread(small: Tensor) -> Tensor:
    """A pixel shuffle in which each large pixel's channels are neighbours, so that one load fetches them."""
    batch, _, rows, columns = small.shape
    cells = small.reshape(batch, SCALE, SCALE, -1, rows, columns).permute(0, 3, 4, 1, 5, 2)
    return cells.reshape(batch, -1, SCALE * rows, SCALE * columns)


class Upscaler(nn.Module):
    """Gathers each frame's samples into a history, as `temporal` does. The network decides, for each pixel, how far to
    trust that history, how much to take from the enlarged frame, how much to sharpen, and how much to brighten. It works
    at the small size.
    """

    def __init__(self) -> None:
        super().__init__()
        last = nn.Conv2d(WIDTH, VERDICTS * SCALE**2 + NOTES, 3, padding=1)
        with torch.no_grad():
            last.weight *= 0.1
        layers = (layer for _ in range(2) for layer in (nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.ReLU()))
        self.judge = nn.Sequential(*layers, last)
        self.focus = nn.Parameter(torch.tensor(1.6))

    def forward(self, drawn: list[Tensor], jitter: Tensor, gain: Tensor, state: list[Tensor]) -> list[Tensor]:
        """Gives the next state: the picture with the weight behind it, and the depth with the network's notes."""
        (colour, depth, own_motion), (history, memory) = drawn, state
        colour, jitter = colour.clamp(min=0), jitter.reshape(-1, 2, 1, 1)
        near, motion = nearest_surface(depth, own_motion).split([1, 2], 1)
        small, large = centres(colour), centres(colour, SCALE)
        among_samples = as_share(large - jitter, colour)
        closest, moved = (sample(plane, among_samples, "nearest") for plane in (colour, motion))
        guess = sample(colour, among_samples, "bilinear")
        offset = SCALE * ((large - jitter).floor() + 0.5 - (large - jitter))

        was = as_share(large, colour) + moved
        is_within = torch.maximum((was[:, :1] - 0.5).abs(), (was[:, 1:] - 0.5).abs()) < 0.5
        factors = torch.where(torch.arange(4, device=was.device).reshape(4, 1, 1) < 3, gain, is_within.to(gain.dtype))
        past, weight = (sample(history, was, "bicubic").clamp(min=0) * factors).split([3, 1], 1)

        def in_pixels(shares: Tensor) -> Tensor:
            return SCALE * torch.cat([shares[:, :1] * colour.shape[3], shares[:, 1:] * colour.shape[2]], 1)

        seen, steps = tone(colour), in_pixels(motion)
        was_near, notes = sample(memory, as_share(small, colour) + motion, "nearest").split([1, NOTES], 1)
        features = [
            2 * seen - 1,
            4 * (seen - tone(sample(past, as_share(small + jitter, colour), "bilinear"))),
            4 * (seen - tone(F.avg_pool2d(past, SCALE))),
            4 * (tone(luma(F.pixel_unshuffle(past, SCALE).unflatten(1, (3, -1)))[:, 0]) - tone(luma(colour))),
            2 * tone(F.avg_pool2d(weight, SCALE) / 8),
            (8 * (was_near - near) / (near + 1e-9)).clamp(-1, 1),
            (8 * (near - depth) / (near + 1e-9)).clamp(0, 1),
            notes,
            2 * tone(steps.abs() / 4),
            4 * (steps - steps.floor() - 0.5).abs() - 1,
            2 * tone(in_pixels(motion - own_motion).abs() / 4),
            2 * jitter.expand_as(motion),
        ]
        verdicts, notes = self.judge(torch.cat(features, 1)).split([VERDICTS * SCALE**2, NOTES], 1)
        trust, doubt, sharpness, brightness = spread(verdicts).split(1, 1)

        kept = weight * torch.sigmoid(2 * trust + 2)
        fresh = torch.exp(-self.focus * (offset[:, :1] ** 2 + offset[:, 1:] ** 2))
        guessed = 2 * torch.sigmoid(2 * doubt - 4) + 1e-3
        mixed = (kept * past + fresh * closest + guessed * guess) / (kept + fresh + guessed)
        picture = (mixed + 0.25 * torch.tanh(sharpness) * (mixed - guess)) * (1 + 0.5 * torch.tanh(brightness / 4))
        weight = (kept + fresh + 0.05).clamp(max=MOST_WEIGHT)
        return [torch.cat([picture.clamp(0, 65504), weight], 1), torch.cat([near, torch.tanh(notes)], 1)]


def first_state(batch: int, device: str) -> list[Tensor]:
    history = torch.zeros(batch, 4, SCALE * ROWS, SCALE * COLUMNS, device=device)
    return [history, torch.zeros(batch, 1 + NOTES, ROWS, COLUMNS, device=device)]


class InTheFrame(nn.Module):
    """The same with its state changed in place."""

    def __init__(self, upscaler: Upscaler) -> None:
        super().__init__()
        self.upscaler = upscaler
        self.history, self.memory = (nn.Buffer(part) for part in first_state(1, "cpu"))

    def forward(self, colour: Tensor, depth: Tensor, motion: Tensor, jitter: Tensor, gain: Tensor) -> Tensor:
        history, memory = self.upscaler([colour, depth, motion], jitter, gain, [self.history, self.memory])
        self.history.copy_(history)
        self.memory.copy_(memory)
        return torch.as_tensor(history[:, :3])


@dataclass
class Clips:
    """Each has its frames first, and then its clips."""

    # Colour, depth and motion.
    drawn: Tensor
    jitter: Tensor
    truth: Tensor

    @staticmethod
    def joined(parts: list["Clips"]) -> "Clips":
        tensors = zip(*((part.drawn, part.jitter, part.truth) for part in parts), strict=True)
        return Clips(*(torch.cat(same, 1) for same in tensors))

    def window(self, first: int) -> "Clips":
        return Clips(*(tensor[first : first + WINDOW] for tensor in (self.drawn, self.jitter, self.truth)))

    def varied(self) -> "Clips":
        """Perhaps mirrored, with their channels in any order, and darker or brighter."""
        order, gain = random.sample(range(3), 3), 2 ** random.uniform(-1, 1)
        colour, truth = (gain * torch.stack([part[:, :, at] for at in order], 2) for part in (self.drawn, self.truth))
        drawn, jitter = torch.cat([colour, self.drawn[:, :, 3:]], 2), self.jitter.clone()
        for axis in (0, 1):
            if random.random() < 0.5:
                drawn, truth = drawn.flip(4 - axis), truth.flip(4 - axis)
                drawn[:, :, 4 + axis] *= -1
                jitter[:, :, axis] *= -1
        return Clips(drawn, jitter, truth)


def clip_of(frames: Tensor) -> Clips:
    # The R2 sequence, from anywhere in it.
    ages = torch.arange(len(frames))[:, None] + random.randrange(1000)
    places = (ages * torch.tensor([0.754877666, 0.569840291]) % 1 * STRIDE).long()
    drawn = [frame[:, y::STRIDE, x::STRIDE] for frame, (x, y) in zip(frames, places.tolist(), strict=True)]
    jitter, truth = (places.to(DEVICE) + 0.5) / STRIDE - 0.5, F.avg_pool2d(frames[:, :3], SAMPLES).half()
    return Clips(torch.stack(drawn)[:, None], jitter[:, None], truth[:, None])


def collect(name: str) -> Iterator[list[Clips]]:
    """For each run of frames with no cut in it, clips from some parts of them."""
    frames: list[Tensor] = []
    rows, columns, corners = ROWS * STRIDE, COLUMNS * STRIDE, [(0, 0)]
    with planelink.connect(name, timeout=120, read_only=True, host=DEVICE == "cpu") as link:
        for frame in link:
            colour, depth, motion = (torch.from_dlpack(frame[plane]) for plane in ("colour", "depth", "motion"))
            height, width = colour.shape[:2]
            if frame.values["reset"] or not frames:
                spare = height - rows, width - columns
                corners = [(random.randint(0, spare[0]), random.randint(0, spare[1])) for _ in range(CLIPS_A_SCENE)]
                frames = []
            motion = torch.stack([motion[..., 0].float() * width / columns, motion[..., 1].float() * height / rows], 2)
            whole = torch.cat([colour[..., :3], depth.reshape(height, width, 1), motion], 2).permute(2, 0, 1)
            frames.append(torch.stack([whole[:, y : y + rows, x : x + columns] for y, x in corners]))
            if len(frames) == FRAMES:
                yield [clip_of(part) for part in torch.stack(frames, 1)]
                frames = []


def gather(source: str | None, scenes: int) -> list[Clips]:
    # The showcase draws at a third of the size that it is given.
    name, times = source or f"train-{os.getpid()}", 3 * STRIDE * CLIPS_ACROSS
    # Scene 0 and those after the last are left to test on.
    showcase = f"planelink-showcase --headless --size {COLUMNS * times}x{ROWS * times} --scene 1 --cut-every {FRAMES}"
    command = [*showcase.split(), "--frames", str(scenes * FRAMES), "--publish", name]
    with contextlib.nullcontext() if source else subprocess.Popen(command, stdout=subprocess.DEVNULL):
        return [clip for clips, _ in zip(collect(name), range(scenes), strict=False) for clip in clips]


def train(clips: list[Clips], steps: int) -> Upscaler:
    upscaler = Upscaler().to(DEVICE)
    optimiser = torch.optim.AdamW(upscaler.parameters(), weight_decay=0.01, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.05, cycle_momentum=False)

    @torch.compile(dynamic=False, disable=DEVICE == "cpu")
    def advance(drawn: Tensor, jitter: Tensor, truth: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        state = upscaler([drawn[:, :3], drawn[:, 3:4], drawn[:, 4:]], jitter, jitter.new_ones(1), state)
        error = ((state[0][:, :3] + 0.004).sqrt() - (truth.float() + 0.004).sqrt()).square().mean((1, 2, 3))
        # A root keeps the hardest clips and the first frames from drowning the rest.
        return (error + 1e-5).sqrt().mean(), state

    def new_clips() -> Clips:
        return Clips.joined(random.choices(clips, k=NEW_CLIPS)).varied()

    # The batch has clips of every age, the youngest first, and keeps their state from step to step.
    playing = deque((new_clips() for _ in range(FRAMES // WINDOW)), maxlen=FRAMES // WINDOW)
    state, start, total = first_state(len(playing) * NEW_CLIPS, DEVICE), first_state(NEW_CLIPS, DEVICE), torch.zeros(())
    for step in range(1, steps + 1):
        playing.appendleft(new_clips())
        now = Clips.joined([part.window(age * WINDOW) for age, part in enumerate(playing)])
        state = [torch.cat([new, old[:-NEW_CLIPS].detach()]) for new, old in zip(start, state, strict=True)]
        state, errors = [part.requires_grad_() for part in state], []
        for drawn, jitter, truth in zip(now.drawn, now.jitter, now.truth, strict=True):
            error, state = advance(drawn, jitter, truth, state)
            errors.append(error)
        loss = torch.stack(errors).mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(upscaler.parameters(), 0.05)
        optimiser.step()
        schedule.step()
        total = total + loss.detach()
        if step % REPORT_EVERY == 0:
            print(f"step {step}: {-20 * math.log10(total.item() / REPORT_EVERY):.2f} dB", flush=True)
            total = torch.zeros(())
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
    parser.add_argument("--scenes", type=int, default=70, help=f"how many runs of {FRAMES} frames to collect")
    parser.add_argument("--steps", type=int, default=3000)
    args = parser.parse_args()
    export(train(gather(args.source, args.scenes), args.steps), args.output)


if __name__ == "__main__":
    main()
