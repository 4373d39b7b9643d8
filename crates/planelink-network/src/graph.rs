//! Builds a network's tensors for one size of frame, and folds what is constant as it goes.
//!
//! Sizes are expressions of the frame's. Wherever a choice depends on what one is for this frame, the graph keeps that
//! as a guard. The same shaders then serve every smaller frame for which all guards hold.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    rc::Rc,
};

use anyhow::{Result, ensure};

use crate::{
    expr::{Expr, Function, Op, Type, evaluate, product, unflatten},
    interpret, limits,
    onnx::Constant,
    tensor::{Definition, Formula, Reduction, Source, Tensor, variables},
};

/// A tensor of up to this many numbers can hold sizes.
const MOST_SIZES: i64 = 64;
/// The steps of folding that one graph may take. What is left runs on the GPU.
const FOLDING_STEPS: f64 = 2e8;
/// A reduction is written out as far as this many terms.
const MOST_UNROLLED: i64 = 9;
/// Until it is compiled a tensor can be larger than the limit, since a tile's will be smaller.
const MOST_ELEMENTS: i64 = 1 << 44;
const DEEPEST_EXPRESSION: u32 = 400;

#[derive(Default)]
pub struct Graph {
    tensors: RefCell<Vec<Tensor>>,
    guards: RefCell<HashSet<Expr>>,
    label: RefCell<Rc<str>>,
    folded: Cell<f64>,
    /// The one size of frame that the file was exported at, if it is being run at others.
    pub declared: Option<[i64; 2]>,
}

impl Graph {
    pub fn new(declared: Option<[i64; 2]>) -> Self {
        Self { declared, ..Self::default() }
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.tensors.borrow().clone()
    }

    pub fn tensor(&self, id: usize) -> Tensor {
        self.tensors.borrow()[id].clone()
    }

    pub fn set_label(&self, label: &str) {
        self.label.replace(label.into());
    }

    /// Whether a condition on sizes holds for this frame.
    pub fn holds(&self, condition: Expr) -> bool {
        let holds = condition.now() != 0;
        if condition.sides != 0 {
            self.guards.borrow_mut().insert(if holds { condition } else { condition.not() });
        }
        holds
    }

    pub fn same(&self, one: &Expr, other: impl Into<Expr>) -> bool {
        self.holds(one.equal(other))
    }

    /// The number that a size is for this frame, which ties the graph to it.
    pub fn pin(&self, size: &Expr) -> f64 {
        let number = size.value.unwrap_or(0.0);
        self.holds(if size.ty == Type::Float { size.equal(number) } else { size.equal(size.now()) });
        number
    }

    /// The least width and height from which every guard holds, up to this frame's.
    pub fn least_frame(&self, size: [i64; 2]) -> [i64; 2] {
        [0, 1].map(|axis| {
            let guards = self.guards.borrow();
            let first_good = guards.iter().filter(|guard| guard.sides >> axis & 1 == 1).map(|guard| {
                let held = evaluate(guard, size[axis] as usize, |op, first, _, row| match op {
                    Op::Side(side) if *side == axis => (first + 1..).zip(row).for_each(|(at, to)| *to = at as f64),
                    _ => row.fill(size[1 - axis] as f64),
                });
                held.iter().rposition(|holds| *holds == 0.0).map_or(1, |last_bad| last_bad as i64 + 2)
            });
            first_good.max().unwrap_or(1).min(size[axis])
        })
    }

    fn check_shape(&self, shape: &[Expr]) -> Result<Vec<Expr>> {
        let shape = Vec::from_iter(shape.iter().map(Expr::int));
        let sizes = Vec::from_iter(shape.iter().map(Expr::now));
        ensure!(shape.len() <= limits::RANK, "a tensor has at most {} axes", limits::RANK);
        ensure!(sizes.iter().all(|size| *size >= 0), "a tensor would have the shape {sizes:?}");
        let elements = sizes.iter().try_fold(1i64, |all, size| all.checked_mul((*size).max(1)));
        ensure!(elements.is_some_and(|all| all <= MOST_ELEMENTS), "a tensor of {sizes:?} has over 2^31 elements");
        ensure!(shape.iter().all(|size| size.depth < DEEPEST_EXPRESSION), "its sizes take too long to work out");
        Ok(shape.into_iter().map(|size| if self.holds(size.less(1)) { 0.into() } else { size }).collect())
    }

    pub fn add(&self, ty: Type, shape: &[Expr], source: Source) -> Result<Tensor> {
        let (shape, label) = (self.check_shape(shape)?, self.label.borrow().clone());
        let mut tensors = self.tensors.borrow_mut();
        ensure!(tensors.len() < limits::TENSORS, "a network has at most {} tensors", limits::TENSORS);
        let source = if product(&shape).now() == 0 { Source::Constant([].into()) } else { source };
        let tensor = Rc::new(Definition { id: tensors.len(), shape, ty, source, label });
        Ok(tensors.push_mut(tensor).clone())
    }

    pub fn constant(&self, Constant { shape, ty, numbers }: &Constant) -> Result<Tensor> {
        self.add(*ty, &Vec::from_iter(shape.iter().copied().map(Expr::from)), Source::Constant(numbers.clone()))
    }

    /// A tensor of a few numbers that depend on nothing but the frame's size.
    pub fn sizes(&self, ty: Type, shape: &[Expr], sizes: Vec<Expr>) -> Result<Tensor> {
        ensure!(sizes.iter().all(|size| size.depth < DEEPEST_EXPRESSION), "its sizes take too long to work out");
        let literals: Option<_> = sizes.iter().map(Expr::literal).collect();
        self.add(ty, shape, literals.map_or(Source::Sizes(sizes), Source::Constant))
    }

    pub fn formula(&self, ty: Type, shape: &[Expr], element: impl Fn(&[Expr]) -> Expr) -> Result<Tensor> {
        self.joined(ty, shape, Vec::new(), element)
    }

    /// A copy that is never folded.
    pub fn stored_copy(&self, tensor: &Tensor) -> Result<Tensor> {
        let formula = Formula { body: tensor.at(&variables(&tensor.shape)), reduction: None, parts: Vec::new() };
        self.add(Type::Float, &tensor.shape, Source::Formula(formula))
    }

    /// A formula that joins `parts` along its second axis.
    pub fn joined(
        &self,
        ty: Type,
        shape: &[Expr],
        parts: Vec<Tensor>,
        element: impl Fn(&[Expr]) -> Expr,
    ) -> Result<Tensor> {
        let shape = self.check_shape(shape)?;
        self.fold(ty, &shape, Formula { body: element(&variables(&shape)), reduction: None, parts })
    }

    /// A formula whose terms are combined over further indices. `may_share` suits few results of many terms.
    pub fn reduction(
        &self,
        (ty, shape): (Type, &[Expr]),
        (combine, extents): (Function, &[Expr]),
        may_share: bool,
        term: impl Fn(&[Expr], &[Expr]) -> Expr,
    ) -> Result<Tensor> {
        let (shape, extents) = (self.check_shape(shape)?, self.check_shape(extents)?);
        if product(&extents).now() == 0 {
            return self.formula(ty, &shape, |_| Reduction::start(combine).into());
        }
        // A thread for each column of a large window reads beside its neighbours.
        let is_large = may_share && extents.len() > 1 && product(&extents).fixed().is_some_and(|terms| terms >= 32);
        let columns = extents.last().and_then(Expr::fixed).filter(|size| is_large && [4, 8, 16, 32].contains(size));
        let outer = &extents[..extents.len() - usize::from(columns.is_some())];
        // Terms that are written out share their loads, where they are a texel's or a word's channels.
        let mut room = MOST_UNROLLED;
        let mut unrolled = Vec::from_iter(outer.iter().rev().map(|extent| {
            let whole = extent.fixed().filter(|whole| *whole <= room).unwrap_or(1);
            room /= whole;
            whole
        }));
        unrolled.reverse();
        unrolled.resize(extents.len(), 1);
        if let Some(axis) = outer.iter().position(|extent| extent.fixed().is_some_and(|whole| whole % 8 == 0))
            && room == MOST_UNROLLED
        {
            unrolled[axis] = 8;
        }
        let rolled = Vec::from_iter(extents.iter().zip(&unrolled).map(|(extent, count)| extent.quotient(*count)));
        let kept = Vec::from_iter(rolled.iter().filter(|extent| extent.fixed() != Some(1)).cloned());
        let all = variables(shape.iter().chain(&kept));
        let (index, mut loops) = (&all[..shape.len()], all[shape.len()..].iter().cloned());
        let mut next = |extent: &Expr| (extent.fixed() != Some(1)).then(|| loops.next()).flatten().unwrap_or(0.into());
        let starts = Vec::from_iter(rolled.iter().zip(&unrolled).map(|(extent, count)| next(extent) * *count));
        let counts = Vec::from_iter(unrolled.iter().copied().map(Expr::from));
        let term_at = |place: i64| {
            term(
                index,
                &Vec::from_iter(starts.iter().zip(unflatten(&place.into(), &counts)).map(|(start, by)| start + by)),
            )
        };
        let body = (1..product(&counts).now()).fold(term_at(0), |all, place| combine.of([all, term_at(place)]));
        let are_few = product(&shape).fixed().is_some_and(|results| results <= 4096);
        let is_long = |last: &Expr| last.fixed().is_none_or(|terms| terms >= 64 || are_few && terms >= 4);
        let team =
            columns.unwrap_or(if may_share && kept.last().is_some_and(is_long) { Reduction::WORKGROUP } else { 1 });
        let reduction = (!kept.is_empty()).then_some(Reduction { combine, extents: kept, team });
        self.fold(ty, &shape, Formula { body, reduction, parts: Vec::new() })
    }

    fn fold(&self, ty: Type, shape: &[Expr], mut formula: Formula) -> Result<Tensor> {
        if ty == Type::Float {
            formula.body = formula.body.float();
        }
        let (parts, elements) = (formula.body.parts(), product(shape));
        ensure!(formula.body.depth < 4 * DEEPEST_EXPRESSION, "its sizes take too long to work out");
        let is_known = ty != Type::Texel
            && parts.iter().all(|part| match part.op {
                Op::Load(tensor) => self.tensor(tensor).numbers().is_some(),
                Op::Value(..) => false,
                _ => true,
            });
        let extents = formula.reduction.as_ref().map_or(&[][..], |reduction| &reduction.extents);
        match (elements.fixed().filter(|_| is_known), product(extents).fixed()) {
            (Some(count), Some(terms)) if formula.body.sides == 0 => {
                let steps = self.folded.get() + count as f64 * terms as f64 * (1 + parts.len() / 8) as f64;
                if steps <= FOLDING_STEPS {
                    self.folded.set(steps);
                    let numbers = interpret::formula(&formula, shape, &|id| {
                        let tensor = self.tensor(id);
                        (tensor.sizes(), tensor.numbers().cloned().unwrap_or_default())
                    });
                    return self.add(ty, shape, Source::Constant(numbers.into()));
                }
            }
            (Some(count @ ..=MOST_SIZES), Some(1)) => {
                let element = |place: i64| {
                    formula.body.at(&unflatten(&place.into(), shape), &mut |id, at| Some(self.tensor(id).at(at)))
                };
                let sizes = Vec::from_iter((0..count).map(element));
                if sizes.iter().all(|size| size.value.is_some()) {
                    return self.sizes(ty, shape, sizes);
                }
            }
            _ => {}
        }
        self.add(ty, shape, Source::Formula(formula))
    }
}
