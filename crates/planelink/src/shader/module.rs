//! Reads the declarations of a SPIR-V module, and works out its integer constants.

use std::collections::HashMap;

use spirv::{Decoration, Op};

use crate::{Error, Result};

const HEADER_WORDS: usize = 5;
const MOST_BYTES: usize = 64 << 20;

/// The words of a SPIR-V file in either byte order.
pub(super) fn words_of(bytes: &[u8]) -> Result<Vec<u32>> {
    if bytes.len() > MOST_BYTES {
        return Err(Error::invalid(format!("SPIR-V has at most {} MiB", MOST_BYTES >> 20)));
    }
    let (words, rest) = bytes.as_chunks();
    let orders = [u32::from_le_bytes, u32::from_be_bytes];
    match orders.into_iter().find(|read| words.first().map(|first| read(*first)) == Some(spirv::MAGIC_NUMBER)) {
        Some(read) if rest.is_empty() && words.len() > HEADER_WORDS => Ok(words.iter().copied().map(read).collect()),
        Some(_) => Err(damaged()),
        None => Err(Error::invalid("it is not SPIR-V")),
    }
}

pub(super) fn damaged() -> Error {
    Error::invalid("its SPIR-V is damaged or cut short")
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub op: Op,
    pub operands: &'a [u32],
}

impl Instruction<'_> {
    pub fn operand(&self, index: usize) -> Result<u32> {
        self.operands.get(index).copied().ok_or_else(damaged)
    }

    /// The string that starts at this operand.
    pub fn text(&self, index: usize) -> String {
        let bytes = self.operands.iter().skip(index).flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0);
        String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
    }
}

/// An ID, or one member of the struct with that ID.
type Target = (u32, Option<u32>);

#[derive(Default)]
pub(super) struct Module<'a> {
    pub version: (u32, u32),
    /// All that comes before the first function.
    pub declarations: Vec<Instruction<'a>>,
    /// Types and constants.
    definitions: HashMap<u32, Instruction<'a>>,
    decorations: HashMap<(Target, u32), u32>,
    names: HashMap<Target, String>,
    /// The integers of each constant whose value is known, after specialization.
    numbers: HashMap<u32, Vec<u32>>,
}

impl<'a> Module<'a> {
    /// `constants` has the ID and the bits of each specialization constant that is set.
    pub fn read(words: &'a [u32], constants: &[(u32, u32)]) -> Result<Self> {
        let (header, mut rest) = words.split_at_checked(HEADER_WORDS).ok_or_else(damaged)?;
        let mut module = Self { version: (header[1] >> 16, header[1] >> 8 & 0xff), ..Self::default() };
        let (mut in_functions, mut last) = (false, None);
        while let Some(first) = rest.first() {
            let (instruction, after) = rest.split_at_checked((first >> 16) as usize).ok_or_else(damaged)?;
            let op = Op::from_u32(first & 0xffff).ok_or_else(damaged)?;
            let instruction = Instruction { op, operands: instruction.get(1..).ok_or_else(damaged)? };
            in_functions |= op == Op::Function;
            if !in_functions {
                module.declare(instruction, constants)?;
            }
            (rest, last) = (after, Some(op));
        }
        if last != Some(Op::FunctionEnd) {
            return Err(damaged());
        }
        let ids = Vec::from_iter(module.decorated(Decoration::SpecId));
        for (id, _) in constants {
            let Some((constant, _)) = ids.iter().find(|(_, known)| known == id) else {
                return Err(Error::invalid(format!("it has no specialization constant {id}")));
            };
            let kind = module.definition(module.definition(*constant)?.operand(0)?)?;
            if kind.op != Op::TypeBool && kind.operand(1)? != 32 {
                return Err(Error::invalid(format!("its specialization constant {id} does not have 32 bits")));
            }
        }
        Ok(module)
    }

    fn declare(&mut self, instruction: Instruction<'a>, constants: &[(u32, u32)]) -> Result<()> {
        let operand = |index| instruction.operand(index);
        let value = |index| operand(index).unwrap_or(0);
        match instruction.op {
            Op::Name => _ = self.names.insert((operand(0)?, None), instruction.text(1)),
            Op::MemberName => _ = self.names.insert((operand(0)?, Some(operand(1)?)), instruction.text(2)),
            Op::Decorate => _ = self.decorations.insert(((operand(0)?, None), operand(1)?), value(2)),
            Op::MemberDecorate => {
                _ = self.decorations.insert(((operand(0)?, Some(operand(1)?)), operand(2)?), value(3))
            }
            Op::DecorationGroup => return Err(Error::unavailable("it has decoration groups, which are obsolete")),
            Op::TypeForwardPointer => {}
            op if op.is_type() => self.define(operand(0)?, instruction)?,
            op if op.is_constant() => {
                let id = operand(1)?;
                let given = self.decoration(id, Decoration::SpecId).and_then(|wanted| {
                    constants.iter().find(|(known, _)| *known == wanted).map(|(_, bits)| vec![*bits])
                });
                self.numbers.extend(given.or_else(|| self.evaluate(instruction)).map(|numbers| (id, numbers)));
                self.define(id, instruction)?;
            }
            _ => {}
        }
        self.declarations.push(instruction);
        Ok(())
    }

    fn define(&mut self, id: u32, instruction: Instruction<'a>) -> Result<()> {
        self.definitions.insert(id, instruction).map_or(Ok(()), |_| Err(damaged()))
    }

    /// `None` for what no size or shape is likely to be made of.
    fn evaluate(&self, Instruction { op, operands }: Instruction<'_>) -> Option<Vec<u32>> {
        let one = |id: &u32| self.numbers.get(id).filter(|numbers| numbers.len() == 1).map(|numbers| numbers[0]);
        let number = match (op, operands.get(2..)?) {
            (Op::Constant | Op::SpecConstant, [low] | [low, 0]) => *low,
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => 1,
            (Op::ConstantFalse | Op::SpecConstantFalse, _) => 0,
            (Op::ConstantComposite | Op::SpecConstantComposite, parts) => return parts.iter().map(one).collect(),
            (Op::SpecConstantOp, [op, arguments @ ..]) => match (Op::from_u32(*op)?, arguments) {
                (Op::CompositeExtract, [whole, index]) => *self.numbers.get(whole)?.get(*index as usize)?,
                (Op::Select, [condition, yes, no]) => one(if one(condition)? != 0 { yes } else { no })?,
                (Op::SNegate, [value]) => one(value)?.wrapping_neg(),
                (Op::Not, [value]) => !one(value)?,
                (Op::LogicalNot, [value]) => u32::from(one(value)? == 0),
                (op, [left, right]) => combine(op, one(left)?, one(right)?)?,
                _ => return None,
            },
            _ => return None,
        };
        Some(vec![number])
    }

    pub fn all(&self, op: Op) -> impl Iterator<Item = Instruction<'a>> {
        self.declarations.iter().copied().filter(move |instruction| instruction.op == op)
    }

    pub fn definition(&self, id: u32) -> Result<Instruction<'a>> {
        self.definitions.get(&id).copied().ok_or_else(damaged)
    }

    pub fn numbers(&self, id: u32) -> Result<&[u32]> {
        let unknown = || Error::unavailable("one of its sizes is an expression that cannot be worked out beforehand");
        self.numbers.get(&id).map(Vec::as_slice).ok_or_else(unknown)
    }

    pub fn number(&self, id: u32) -> Result<u32> {
        self.numbers(id)?.first().copied().ok_or_else(damaged)
    }

    /// The first operand of a decoration, or 0 if it has none.
    pub fn decoration(&self, id: u32, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&((id, None), decoration as u32)).copied()
    }

    pub fn member_decoration(&self, id: u32, member: u32, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&((id, Some(member)), decoration as u32)).copied()
    }

    /// Each ID that has this decoration, with the decoration's operand.
    pub fn decorated(&self, decoration: Decoration) -> impl Iterator<Item = (u32, u32)> {
        let wanted = self.decorations.iter().filter(move |((_, kind), _)| *kind == decoration as u32);
        wanted.map(|(((id, _), _), operand)| (*id, *operand))
    }

    pub fn name(&self, id: u32, member: Option<u32>) -> Option<&str> {
        self.names.get(&(id, member)).map(String::as_str).filter(|name| !name.is_empty())
    }
}

fn combine(op: Op, left: u32, right: u32) -> Option<u32> {
    let (signed_left, signed_right) = (left as i32, right as i32);
    Some(match op {
        Op::IAdd => left.wrapping_add(right),
        Op::ISub => left.wrapping_sub(right),
        Op::IMul => left.wrapping_mul(right),
        Op::UDiv => left.checked_div(right)?,
        Op::UMod => left.checked_rem(right)?,
        Op::SDiv => signed_left.checked_div(signed_right)? as u32,
        Op::SRem => signed_left.checked_rem(signed_right)? as u32,
        Op::SMod if signed_right > 0 => signed_left.rem_euclid(signed_right) as u32,
        Op::ShiftLeftLogical => left.checked_shl(right)?,
        Op::ShiftRightLogical => left.checked_shr(right)?,
        Op::ShiftRightArithmetic => signed_left.checked_shr(right)? as u32,
        Op::BitwiseAnd => left & right,
        Op::BitwiseOr => left | right,
        Op::BitwiseXor => left ^ right,
        Op::LogicalAnd => (left != 0 && right != 0).into(),
        Op::LogicalOr => (left != 0 || right != 0).into(),
        Op::IEqual => (left == right).into(),
        Op::INotEqual => (left != right).into(),
        Op::ULessThan => (left < right).into(),
        Op::ULessThanEqual => (left <= right).into(),
        Op::UGreaterThan => (left > right).into(),
        Op::UGreaterThanEqual => (left >= right).into(),
        Op::SLessThan => (signed_left < signed_right).into(),
        Op::SLessThanEqual => (signed_left <= signed_right).into(),
        Op::SGreaterThan => (signed_left > signed_right).into(),
        Op::SGreaterThanEqual => (signed_left >= signed_right).into(),
        _ => return None,
    })
}
