//! Loads and stores. Every address is clamped to its buffer, so no file and no frame can make a shader leave one.

use super::writer::{Parameter, Place, Writer, place_in};
use crate::{
    expr::{Expr, Function, Op, Type, product},
    layout::{Layout, SLACK},
    tensor::{Source, Tensor},
};

const LOW: &str = "low($0)";
const HIGH: &str = "high($0)";

/// The part of a vector at `place`, of `count`.
fn component(vector: &Expr, ty: Type, place: &Expr, count: i64) -> Expr {
    match place.fixed() {
        Some(place) => Expr::code(ty, &format!("$0[{}]", place.clamp(0, count - 1)), [vector.clone()]),
        None => Expr::code(ty, &format!("$0[$1 & {}]", count - 1), [vector.clone(), place.clone()]),
    }
}

/// Two floats as halves in one integer. Two that were just unpacked are not packed again.
pub fn packed(low: &Expr, high: &Expr) -> Expr {
    let is_code = |expr: &Expr, text: &str| matches!(&expr.op, Op::Code(code) if **code == *text);
    let is_select = |expr: &Expr| expr.op == Op::Call(Function::Select);
    match (low, high) {
        _ if low.literal() == Some(0.0) && high.literal() == Some(0.0) => Expr::code(Type::Bits, "0u", []),
        _ if is_code(low, LOW) && is_code(high, HIGH) && low.args == high.args => low.args[0].clone(),
        _ if is_select(low) && is_select(high) && low.args[0] == high.args[0] => {
            low.args[0].select(packed(&low.args[1], &high.args[1]), packed(&low.args[2], &high.args[2]))
        }
        _ => Expr::code(Type::Bits, "packFloat2x16(f16vec2($0, $1))", [low.float(), high.float()]),
    }
}

impl Writer<'_> {
    /// A body at this index, with these sums, and with its loads as code.
    pub fn resolved(&mut self, body: &Expr, index: &[Expr], sums: &[Expr]) -> Expr {
        body.rewrite(&mut |op, args| match op {
            Op::Variable(number) => index.get(*number).cloned(),
            Op::Sum(number) => sums.get(*number).cloned(),
            Op::Load(tensor) => Some(self.load(&self.context.program.graph.tensor(*tensor), args)),
            _ => None,
        })
    }

    fn load(&mut self, tensor: &Tensor, index: &[Expr]) -> Expr {
        let index = Vec::from_iter(index.iter().map(Expr::int));
        if let Source::Plane(plane) = tensor.source {
            let [x, y] = [0, 1].map(|axis| &index[2 - axis] + self.parameter(Parameter::InputOrigin(plane, axis)));
            let call = format!("pl_load_stored(pl_input({}), $0, $1)", place_in(&mut self.shader.inputs, plane));
            return component(&Expr::code(Type::Texel, &call, [x, y]), Type::Float, &index[0], 4);
        }
        if tensor.elements() == 0 {
            return 0.0.into();
        }
        let layout = self.layout(tensor);
        let (word, lane) = self.address(tensor, layout, &index);
        let (place, word) = match tensor.numbers() {
            Some(numbers) => {
                let first =
                    self.number((tensor.id, "first", 0), |weights| weights.add(layout.packed(&tensor.shape, numbers)));
                (Place::Weights, first + word)
            }
            None => (Place::Tensor(tensor.id), word),
        };
        let mut element = |ty: Type, at: Expr| Expr::code(ty, &format!("{}[$0]", self.block(place, ty, false)), [at]);
        let is_whole = lane.fixed().is_some();
        let bits = match layout.lanes() {
            1 => return element(Type::Float, word),
            4 if !is_whole => return element(Type::Float, word * 4 + lane),
            4 => {
                return Expr::code(
                    Type::Float,
                    "uintBitsToFloat($0)",
                    [component(&element(Type::Word, word), Type::Bits, &lane, 4)],
                );
            }
            _ if is_whole => component(&element(Type::Word, word), Type::Bits, &lane.quotient(2), 4),
            _ if lane.remainder(4).fixed().is_some() => component(
                &element(Type::HalfWord, word * 2 + lane.quotient(4)),
                Type::Bits,
                &lane.remainder(4).quotient(2),
                2,
            ),
            _ => element(Type::Bits, word * 4 + lane.quotient(2)),
        };
        lane.remainder(2)
            .less(1)
            .select(Expr::code(Type::Float, LOW, [bits.clone()]), Expr::code(Type::Float, HIGH, [bits]))
    }

    pub fn layout(&self, tensor: &Tensor) -> Layout {
        self.context.layouts.get(&tensor.id).copied().unwrap_or_else(|| Layout::of_constant(tensor))
    }

    /// An element's word, and its lane in that.
    fn address(&mut self, tensor: &Tensor, layout: Layout, index: &[Expr]) -> (Expr, Expr) {
        // State must lie as it did in the last frame, which may have had another size.
        let shape =
            tensor.shape.iter().enumerate().map(|(axis, size)| match layout.state.is_some() && size.sides != 0 {
                true => self.number((tensor.id, "size", axis), |_| size.now()),
                false => size.clone(),
            });
        let (word, lane) = layout.place(&Vec::from_iter(shape), index);
        let last = product(&layout.words(&tensor.shape)) - 1;
        let (slack, near) = match (tensor.numbers(), &word.op) {
            (Some(_), _) => (0, 0),
            (_, Op::Linear(constant, _)) if constant.abs() <= SLACK => (SLACK, *constant),
            _ => (SLACK, 0),
        };
        let (word, last) = (word - near + slack, last + 2 * slack);
        let last = if last.sides == 0 { last } else { self.number((tensor.id, "last", 0), |_| last.now()) };
        let word = match word.fixed().zip(last.fixed()) {
            Some((word, last)) => word.clamp(0, last).into(),
            None => Expr::code(Type::Int, "int(min(uint($0), uint($1)))", [word, last]),
        };
        let word = word + near + slack;
        (word, lane)
    }

    /// Stores neighbours along the tensor's words from `index` on, where the condition holds. They start a word, or
    /// half of one of halves.
    pub fn store(&mut self, tensor: &Tensor, index: &[Expr], numbers: &[Expr], condition: &Expr) {
        let layout = self.layout(tensor);
        for (first, numbers) in (0..).step_by(layout.lanes() as usize).zip(numbers.chunks(layout.lanes() as usize)) {
            let (mut index, mut condition) = (index.to_vec(), condition.clone());
            if let Some(axis) = layout.axis {
                index[axis] = &index[axis] + first;
                condition = condition.and(index[axis].less(&tensor.shape[axis]));
            }
            if condition.fixed() == Some(0) || layout.axis.is_none() && first > 0 {
                return;
            }
            let (word, lane) = self.address(tensor, layout, &index);
            let pairs = || Vec::from_iter(numbers.chunks(2).map(|pair| packed(&pair[0], &pair[1])));
            let (value, at) = match (layout.is_half, numbers.len()) {
                (true, 8) => (Expr::code(Type::Word, "uvec4($0, $1, $2, $3)", pairs()), word),
                (true, _) => (Expr::code(Type::HalfWord, "uvec2($0, $1)", pairs()), word * 2 + lane.quotient(4)),
                (_, 1) => (numbers[0].float(), word),
                _ => (Function::Texel.of(numbers), word),
            };
            let block = self.block(Place::Tensor(tensor.id), value.ty, true);
            let [condition, at, value] = [&condition, &at, &value].map(|expr| self.text(expr));
            self.line(format!("if (bool({condition})) {block}[{at}] = {value};"));
        }
    }

    /// Stores an output's texel at this row and column, if it lies in the part that the tile keeps.
    pub fn store_texel(&mut self, tensor: &Tensor, index: &[Expr], texel: &Expr, condition: &Expr) {
        let plane = self.context.program.outputs.iter().position(|output| output.id == tensor.id).unwrap_or(0);
        let mut condition = condition.clone();
        let [x, y] = [0, 1].map(|axis| {
            let [origin, from, to] = [Parameter::OutputOrigin, Parameter::KeptFrom, Parameter::KeptTo]
                .map(|kind| self.parameter(kind(plane, axis)));
            let place = &index[1 - axis];
            condition = condition.and((from - 1).less(place).and(place.less(to.min(&tensor.shape[1 - axis]))));
            place + origin
        });
        let output = place_in(&mut self.shader.outputs, plane);
        let [condition, x, y, texel] = [&condition, &x, &y, texel].map(|expr| self.text(expr));
        self.line(format!("if (bool({condition})) pl_store_stored(pl_output({output}), {x}, {y}, {texel});"));
    }
}
