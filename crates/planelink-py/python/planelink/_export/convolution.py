"""A convolution for PyTorch's compiler that needs little shared memory, and so runs well inline.

PyTorch's own Triton convolution pads each tap's channels to a whole block, and takes no dilated or transposed layer.
This one multiplies over taps and channels together, takes every two-dimensional layer, and reads the parts of a
concatenation where they lie.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch._inductor import ir
from torch._inductor.lowering import lowerings, pointwise_cat
from torch._inductor.select_algorithm import SymbolicGridFn, TritonTemplate, autotune_select_algorithm
from torch._inductor.utils import pad_listlike
from torch._inductor.virtualized import V
from torch._prims_common import make_channels_last_strides_for

aten = torch.ops.aten

# Narrow groups are taken together up to this many outputs, with zeros for the weights between them.
MERGED_OUTPUTS = 32
# As many as the source has names for.
MOST_PARTS = 4
# The pixels of a block, how much is multiplied in a step, the stages of loading, and the warps.
SHAPES = (
    (256, 16, 1, 4),
    (256, 16, 2, 4),
    (128, 16, 1, 4),
    (128, 16, 3, 4),
    (128, 32, 1, 4),
    (128, 32, 2, 4),
    (128, 32, 3, 4),
    (64, 16, 3, 4),
    (64, 32, 2, 4),
    (64, 32, 3, 4),
)

SOURCE = r"""
{{def_kernel("W", *["X0", "X1", "X2", "X3"][:PARTS])}}
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    idx_w = (pixel % {{size(None, 2)}})[:, None]
    idx_h = (pixel // {{size(None, 2)}} % {{size(None, 1)}})[:, None]
    idx_n = (pixel // ({{size(None, 2)}} * {{size(None, 1)}}))[:, None]
    output = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    group = tl.program_id(2) * MERGED
    idx_c = group * OUTPUTS + output
    is_pixel = idx_n < {{size("X0", 0)}}
    is_output = output < MERGED * OUTPUTS

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
{% set read = namespace(channels=0) %}
{% for x in ["X0", "X1", "X2", "X3"][:PARTS] %}
{% set count = size(x, 1) | int // GROUPS * MERGED %}
    for start in range(0, TAPS_H * TAPS_W * {{count}}, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        channel = k % {{count}}
        tap = k // {{count}}
        i = tap // TAPS_W
        j = tap % TAPS_W
        is_tap = tap < TAPS_H * TAPS_W
{% if TRANSPOSED %}
        h = idx_h + (PADDING_H - i * DILATION_H)[None, :]
        w = idx_w + (PADDING_W - j * DILATION_W)[None, :]
        is_inside = (h >= 0) & (w >= 0) & (h % STRIDE_H == 0) & (w % STRIDE_W == 0)
        h = h // STRIDE_H
        w = w // STRIDE_W
        weight = (group * INPUTS + {{read.channels}} + channel)[:, None] * {{stride("W", 0)}} + output % OUTPUTS * {{stride("W", 1)}}
{% else %}
        h = idx_h * STRIDE_H + (i * DILATION_H - PADDING_H)[None, :]
        w = idx_w * STRIDE_W + (j * DILATION_W - PADDING_W)[None, :]
        is_inside = (h >= 0) & (w >= 0)
        weight = idx_c * {{stride("W", 0)}} + ({{read.channels}} + channel % INPUTS)[:, None]
{% endif %}
        is_inside &= (h < {{size(x, 2)}}) & (w < {{size(x, 3)}}) & is_pixel & is_tap[None, :]
        place = idx_n * {{stride(x, 0)}} + h * {{stride(x, 2)}} + w * {{stride(x, 3)}}
        x = tl.load({{x}} + (place + ((group * INPUTS + channel) * {{stride(x, 1)}})[None, :]), is_inside, 0.0)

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
{% set read.channels = read.channels + count %}
{% endfor %}

    mask = is_pixel & is_output
    {{store_output(("idx_n", "idx_h", "idx_w", "idx_c"), "acc", "mask", val_shape=("BLOCK_M", "BLOCK_N"))}}
"""


def _grid(batch: int, height: int, width: int, _: int, meta: dict[str, int], *, cdiv: Callable[..., int]) -> Any:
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
                yield {
                    "BLOCK_M": pixels,
                    "BLOCK_N": columns,
                    "BLOCK_K": depth,
                    "num_stages": stages,
                    "num_warps": warps,
                }


def _lower(x: Any, parts: Sequence[Any], weight: Any, layer: dict[str, Any], most_shared_bytes: int) -> Any:
    """`parts` hold the channels of `x` between them."""
    for tensor in (*parts, weight):
        tensor.realize()
    parts = [ir.ExternKernel.require_channels_last(part) for part in parts]
    weight = ir.ExternKernel.require_exact_strides(weight, make_channels_last_strides_for(weight.get_size()))
    size = [int(side) for side in V.graph.current_node.meta["val"].shape]
    # The compiler fuses what follows only into a result whose axes are in the order of its memory.
    layout = ir.FixedLayout(x.get_device(), x.get_dtype(), [size[axis] for axis in (0, 2, 3, 1)])
    groups, (taps_h, taps_w) = layer["groups"], map(int, weight.get_size()[2:])
    inputs, outputs = int(x.get_size()[1]) // groups, int(size[1]) // groups
    merged = max(count for count in range(1, max(1, MERGED_OUTPUTS // outputs) + 1) if groups % count == 0)
    constants = {
        "PARTS": len(parts),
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
        TEMPLATE.maybe_append_choice(choices, input_nodes=(weight, *parts), layout=layout, **constants, **block)
    return lowerings[aten.permute](
        autotune_select_algorithm("convolution", choices, [weight, *parts], layout), [0, 3, 1, 2]
    )


@contextmanager
def replaced(most_shared_bytes: int, say: Callable[[str], None]) -> Iterator[None]:
    original, original_cat = lowerings[aten.convolution.default], lowerings[aten.cat.default]
    concatenated: dict[Any, Sequence[Any]] = {}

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
        is_own = V.graph.current_node.target is aten.convolution.default
        if not is_own or len(x.get_size()) != 4 or len(weight.get_size()) != 4 or x.get_dtype().itemsize > 4:
            return original(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
        layers = list(V.graph.current_node.graph.find_nodes(op="call_function", target=aten.convolution.default))
        say(f"  convolution {layers.index(V.graph.current_node) + 1} of {len(layers)}")
        sides = {"stride": stride, "padding": padding, "dilation": dilation}
        layer: dict[str, Any] = {name: tuple(pad_listlike(own, 2)) for name, own in sides.items()}
        parts = concatenated.get(V.graph.current_node.args[0], [x])
        result = _lower(x, parts, weight, layer | {"transposed": transposed, "groups": groups}, most_shared_bytes)
        # The compiler fuses this, and what follows it, into the same kernel.
        return result if bias is None else lowerings[aten.add](result, lowerings[aten.view](bias, [-1, 1, 1]))

    def cat(parts: Sequence[Any], dim: int = 0) -> Any:
        node = V.graph.current_node
        is_plain = node.target is aten.cat.default and dim == 1 and len(parts) == len(set(node.args[0])) <= MOST_PARTS
        is_convolved = any(user.target is aten.convolution.default for user in node.users)
        is_grouped = any(user.target is aten.convolution.default and user.args[-1] > 1 for user in node.users)
        if not is_plain or not is_convolved or is_grouped or len({part.get_dtype() for part in parts}) > 1:
            return original_cat(parts, dim)
        concatenated[node] = parts
        # It becomes a kernel only if something else reads it.
        return pointwise_cat(parts, dim)

    with mock.patch.dict(lowerings, {aten.convolution.default: convolution, aten.cat.default: cat}):
        yield
