"""Gives each block of memory that a recording uses a place in the model's own."""

from collections.abc import Iterable
from dataclasses import dataclass

# What PyTorch's allocator gives, and so all that a kernel can count on.
ALIGNMENT = 512


@dataclass(eq=False)
class Block:
    address: int
    size: int
    region: str
    # The first and the last step that use it.
    first: int | None = None
    last: int = 0
    offset: int = 0

    def use(self, step: int) -> None:
        self.first, self.last = (step, step) if self.first is None else (min(self.first, step), max(self.last, step))

    def is_live_with(self, other: "Block") -> bool:
        return self.region != "work" or (self.first or 0) <= other.last and (other.first or 0) <= self.last


def place(blocks: Iterable[Block]) -> int:
    """Sets the offsets of one region's blocks, and returns its size. Blocks that are never live together overlap."""
    placed: list[Block] = []
    for block in sorted(blocks, key=lambda block: -block.size):
        block.offset = 0
        for other in sorted(filter(block.is_live_with, placed), key=lambda other: other.offset):
            if block.offset + block.size <= other.offset:
                break
            block.offset = max(block.offset, -(-(other.offset + other.size) // ALIGNMENT) * ALIGNMENT)
        placed.append(block)
    return max((block.offset + block.size for block in placed), default=0)
