"""Upscales a renderer's frames with a small convolution network.

    planelink-showcase --publish demo &
    python network.py demo

The network is untrained, so it only tints a bilinear upscale. Put your own in its place.
"""

import sys
from collections.abc import Callable

import planelink
import torch

Model = Callable[[torch.Tensor], torch.Tensor]
SCALE = 3


def build(link: planelink.Link) -> Model:
    """A model from the link's colour to its output, both as channels × height × width."""
    torch.manual_seed(0)
    detail = torch.nn.Sequential(
        torch.nn.Conv2d(4, 16, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv2d(16, 16, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv2d(16, 4 * SCALE**2, 3, padding=1),
        torch.nn.PixelShuffle(SCALE),
    ).to(link.device, torch.float16)
    _, height, width = link.planes["output"].shape

    @torch.no_grad()
    def model(colour: torch.Tensor) -> torch.Tensor:
        batch = colour[None].contiguous()
        smooth = torch.nn.functional.interpolate(batch, scale_factor=SCALE, mode="bilinear")
        return (smooth + detail(batch))[0, :, :height, :width]

    # The first call is slow, and the renderer does not wait for us yet.
    model(torch.zeros(link.planes["colour"].shape, dtype=torch.float16, device=link.device))
    return model


def main(name: str) -> None:
    with planelink.connect(name, planar=["colour", "output"]) as link:
        model = build(link)
        for frame in link:
            colour = torch.from_dlpack(frame["colour"])
            torch.from_dlpack(frame["output"]).copy_(model(colour))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo")
