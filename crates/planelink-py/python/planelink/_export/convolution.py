"""A convolution for PyTorch's compiler that needs little shared memory, and so runs well inline.

PyTorch's own Triton convolution pads each tap's channels to a whole block, and takes no dilated or transposed layer.
This one multiplies over taps and channels together, and takes every two-dimensional layer.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch._inductor import ir
from torch._inductor.kernel.conv import conv_layout
from torch._inductor.lowering import lowerings
from torch._inductor.select_algorithm import SymbolicGridFn, TritonTemplate, autotune_select_algorithm
from torch._inductor.utils import pad_listlike

aten = torch.ops.aten

# Narrow groups are taken together up to this many outputs, with zeros for the weights between them.
MERGED_OUTPUTS = 32
# The pixels of a block, how much is multiplied in a step, the stages of loading, and the warps.
SHAPES = (
    *((pixels, depth, stages, 4) for pixels in (64, 128) for depth in (16, 32) for stages in (1, 2, 3)),
    *((256, depth, stages, 4) for depth, stages in ((16, 1), (16, 2), (16, 3), (32, 1), (32, 2))),
    (64, 64, 1, 4),
    (64, 64, 2, 4),
    (64, 32, 2, 2),
    (128, 64, 1, 4),
)

SOURCE = r"""
{{def_kernel("X", "W")}}
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    idx_w = (pixel % {{size(None, 3)}})[:, None]
    idx_h = (pixel // {{size(None, 3)}} % {{size(None, 2)}})[:, None]
    idx_n = (pixel // ({{size(None, 3)}} * {{size(None, 2)}}))[:, None]
    output = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    group = tl.program_id(2) * MERGED
    idx_c = group * OUTPUTS + output
    is_pixel = idx_n < {{size("X", 0)}}
    is_output = output < MERGED * OUTPUTS

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for start in range(0, TAPS_H * TAPS_W * MERGED * INPUTS, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        channel = k % (MERGED * INPUTS)
        tap = k // (MERGED * INPUTS)
        i = tap // TAPS_W
        j = tap % TAPS_W
        is_tap = tap < TAPS_H * TAPS_W
{% if TRANSPOSED %}
        h = idx_h + (PADDING_H - i * DILATION_H)[None, :]
        w = idx_w + (PADDING_W - j * DILATION_W)[None, :]
        is_inside = (h >= 0) & (w >= 0) & (h % STRIDE_H == 0) & (w % STRIDE_W == 0)
        h = h // STRIDE_H
        w = w // STRIDE_W
        weight = (group * INPUTS + channel)[:, None] * {{stride("W", 0)}} + output % OUTPUTS * {{stride("W", 1)}}
{% else %}
        h = idx_h * STRIDE_H + (i * DILATION_H - PADDING_H)[None, :]
        w = idx_w * STRIDE_W + (j * DILATION_W - PADDING_W)[None, :]
        is_inside = (h >= 0) & (w >= 0)
        weight = idx_c * {{stride("W", 0)}} + (channel % INPUTS)[:, None] * {{stride("W", 1)}}
{% endif %}
        is_inside &= (h < {{size("X", 2)}}) & (w < {{size("X", 3)}}) & is_pixel & is_tap[None, :]
        place = idx_n * {{stride("X", 0)}} + h * {{stride("X", 2)}} + w * {{stride("X", 3)}}
        x = tl.load(X + (place + ((group * INPUTS + channel) * {{stride("X", 1)}})[None, :]), is_inside, 0.0)

        is_weight = is_tap[:, None] & is_output
{% if MERGED > 1 %}
        is_weight &= (channel // INPUTS)[:, None] == output // OUTPUTS
{% endif %}
{% if TRANSPOSED %}
        weight += (i * {{stride("W", 2)}} + j * {{stride("W", 3)}})[:, None]
{% else %}
        weight += (tap * INPUTS)[:, None]
{% endif %}
        acc += tl.dot(x, tl.load(W + weight, is_weight, 0.0), allow_tf32=ALLOW_TF32)

    mask = is_pixel & is_output
    {{store_output(("idx_n", "idx_c", "idx_h", "idx_w"), "acc", "mask", val_shape=("BLOCK_M", "BLOCK_N"))}}
"""


def _grid(batch: int, _: int, height: int, width: int, meta: dict[str, int], *, cdiv: Callable[..., int]) -> Any:
    columns = cdiv(meta["MERGED"] * meta["OUTPUTS"], meta["BLOCK_N"])
    return cdiv(batch * height * width, meta["BLOCK_M"]), columns, meta["GROUPS"] // meta["MERGED"]


TEMPLATE = TritonTemplate(name="planelink_convolution", grid=SymbolicGridFn(_grid), source=SOURCE)


def _blocks(outputs: int, element_bytes: int, most_shared_bytes: int) -> Iterator[dict[str, int]]:
    """The shapes that may fit. Triton has the last word, and the tuner times those that do."""
    widest = min(128, max(16, 1 << (outputs - 1).bit_length()))
    for columns in {widest, max(32, widest // 2)} if widest > 32 else {widest}:
        for pixels, depth, stages, warps in SHAPES:
            shared = (pixels + columns) * depth * element_bytes * max(1, stages - 1)
            # More sums than this for a thread would not stay in its registers.
            if shared <= most_shared_bytes and pixels * columns <= 64 * 32 * warps:
                yield {"BLOCK_M": pixels, "BLOCK_N": columns, "BLOCK_K": depth, "num_stages": stages, "num_warps": warps}


def _dense_channels_last(tensor: Any) -> Any:
    _, channels, height, width = tensor.get_size()
    return ir.ExternKernel.require_exact_strides(tensor, [height * width * channels, 1, width * channels, channels])


def _lower(x: Any, weight: Any, layer: dict[str, Any], most_shared_bytes: int) -> Any:
    x.realize()
    weight.realize()
    x, weight = ir.ExternKernel.require_channels_last(x), _dense_channels_last(weight)
    size = conv_layout(x, weight, None, **layer).size
    strides = ir.FlexibleLayout.stride_ordered(size, ir.NHWC_STRIDE_ORDER)
    layout = ir.FixedLayout(x.get_device(), x.get_dtype(), size, strides)
    groups, (taps_h, taps_w) = layer["groups"], map(int, weight.get_size()[2:])
    inputs, outputs = int(x.get_size()[1]) // groups, int(size[1]) // groups
    merged = max(count for count in range(1, max(1, MERGED_OUTPUTS // outputs) + 1) if groups % count == 0)
    constants = {
        "INPUTS": inputs,
        "OUTPUTS": outputs,
        "GROUPS": groups,
        "MERGED": merged,
        "TAPS_H": taps_h,
        "TAPS_W": taps_w,
        "TRANSPOSED": layer["transposed"],
        "ALLOW_TF32": torch.backends.cudnn.allow_tf32,
    }
    for name in ("stride", "padding", "dilation"):
        constants[f"{name.upper()}_H"], constants[f"{name.upper()}_W"] = layer[name]
    choices: list[Any] = []
    for block in _blocks(merged * outputs, x.get_dtype().itemsize, most_shared_bytes):
        TEMPLATE.maybe_append_choice(choices, input_nodes=(x, weight), layout=layout, **constants, **block)
    return autotune_select_algorithm("convolution", choices, [x, weight], layout)


@contextmanager
def replaced(most_shared_bytes: int) -> Iterator[None]:
    original = lowerings[aten.convolution.default]

    def convolution(
        x: Any,
        weight: Any,
        bias: Any,
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        transposed: bool,
        output_padding: Sequence[int],
        groups: int,
    ) -> Any:
        if len(x.get_size()) != 4 or len(weight.get_size()) != 4 or x.get_dtype().itemsize > 4:
            return original(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
        sides = {"stride": stride, "padding": padding, "dilation": dilation, "output_padding": output_padding}
        layer: dict[str, Any] = {name: tuple(pad_listlike(own, 2)) for name, own in sides.items()}
        result = _lower(x, weight, layer | {"transposed": transposed, "groups": groups}, most_shared_bytes)
        # The compiler fuses this, and what follows it, into the same kernel.
        return result if bias is None else lowerings[aten.add](result, lowerings[aten.view](bias, [-1, 1, 1]))

    with mock.patch.dict(lowerings, {aten.convolution.default: convolution}):
        yield
