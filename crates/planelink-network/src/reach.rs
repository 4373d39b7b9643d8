//! Works out how far a network sees, which is the margin by which its tiles must overlap.

use std::collections::HashMap;

use num_integer::Integer;

use crate::{
    expr::{Expr, Function, Op, Type},
    interface::Interface,
    picture::Program,
    tensor::{Source, Tensor},
};

/// An integer with a wider range than this says where in the picture a pixel is, or how large the picture is.
const WIDEST_LOCAL_RANGE: i64 = 1 << 12;
const MOST_ALIGNMENT: i64 = 1 << 10;

/// The first and the last index along each axis.
type Region = Vec<[i64; 2]>;

/// Tiles start at multiples of this, so that every stride in the network sees the same grid in each.
pub fn alignment(program: &Program, size: [i64; 2]) -> i64 {
    let sizes = program
        .graph
        .tensors()
        .into_iter()
        .flat_map(|tensor| tensor.shape.clone())
        .filter(|size| matches!(size.sides, 1 | 2));
    let step = MOST_ALIGNMENT * 3;
    let stride_of =
        |extent: Expr| step / (extent.for_frame(size.map(|side| side + step)).now() - extent.now()).gcd(&step);
    sizes.map(stride_of).fold(1, |all, stride| all.lcm(&stride))
}

/// In pixels of the first input. There is none for a network that sees the whole picture, or knows where in it it is.
pub fn margin(program: &Program, interface: &Interface, scales: &[[[i64; 2]; 2]], size: [i64; 2]) -> Option<i64> {
    let (tensors, block) = (program.graph.tensors(), alignment(program, size));
    let last = size.map(|side| (side - 1) / block * block);
    let mut margin = 0;
    for start in [[0; 2], last.map(|last| last / block / 2 * block), last] {
        let mut regions = HashMap::new();
        for (output, scale) in program.outputs.iter().zip(scales) {
            let range =
                |axis: usize| [start[axis], start[axis] + block].map(|end| end * scale[axis][0] / scale[axis][1]);
            if scale.iter().any(|[up, _]| *up == 0) {
                return None;
            }
            widen(&mut regions, output, [1, 0].map(|axis| [range(axis)[0], range(axis)[1] - 1]).to_vec());
        }
        for tensor in tensors.iter().rev() {
            let Some(region) = regions.remove(&tensor.id) else { continue };
            if let Source::Plane(number) = tensor.source {
                let example = interface.inputs[number].example;
                for axis in (0..2).filter(|_| example != Some([1; 2])) {
                    let ([up, down], [first, last]) = (interface.ratio(example, axis), region[2 - axis]);
                    margin = margin
                        .max(start[axis] - first * down / up)
                        .max(((last + 1) * down + up - 1) / up - start[axis] - block);
                }
            }
            for (read, region) in reads(tensor, &region, size)? {
                widen(&mut regions, &tensors[read], region);
            }
        }
    }
    Some(margin).filter(|margin| *margin < size[0].min(size[1]) / 3 && program.states.is_empty())
}

fn widen(regions: &mut HashMap<usize, Region>, tensor: &Tensor, region: Region) {
    let within = region.iter().zip(tensor.sizes()).map(|(ends, size)| ends.map(|end| end.clamp(0, (size - 1).max(0))));
    let known = regions.entry(tensor.id).or_insert_with(|| within.clone().collect());
    known.iter_mut().zip(within).for_each(|(known, new)| *known = [known[0].min(new[0]), known[1].max(new[1])]);
}

fn reads(tensor: &Tensor, region: &Region, size: [i64; 2]) -> Option<Vec<(usize, Region)>> {
    if let Some(layer) = tensor.convolution() {
        let along = |axis: usize| {
            let [first, last] = region[2 + axis].map(|end| end * layer.stride[axis] - layer.padding[axis].now());
            [first, last + (layer.taps[axis] - 1) * layer.dilation[axis]]
        };
        return Some(vec![(layer.input.id, vec![region[0], [0, layer.input.shape[1].now()], along(0), along(1)])]);
    }
    let Some(formula) = tensor.formula() else { return Some(Vec::new()) };
    let is_wide = |integer: &Expr| integer.ty == Type::Int && integer.range[1] - integer.range[0] > WIDEST_LOCAL_RANGE;
    let parts = formula.body.parts();
    if parts
        .iter()
        .filter(|part| part.op == Op::Call(Function::ToFloat))
        .map(|part| &part.args[0])
        .chain([&formula.body])
        .any(is_wide)
    {
        return None;
    }
    let ranges = region.iter().copied().chain(tensor.reduced().iter().map(|extent| [0, extent.now() - 1]));
    let index = Vec::from_iter(ranges.enumerate().map(|(number, range)| Expr::variable(number, range)));
    let loads = formula.body.for_frame(size).at(&index, &mut |_, _| None).loads();
    Some(loads.into_iter().map(|(read, index)| (read, index.iter().map(|index| index.range).collect())).collect())
}
