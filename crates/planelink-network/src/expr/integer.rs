//! Simplifies arithmetic on indices, by their factors and their ranges.

use num_integer::Integer;

use super::{ENDLESS, Expr, Function, Op, Type};

type Terms = Vec<(Expr, i64)>;

/// An end that stands for no bound stays one.
fn times(end: i64, factor: i64) -> i64 {
    end.saturating_mul(factor).clamp(-ENDLESS, ENDLESS)
}

fn ends_of(ends: &[i64]) -> [i64; 2] {
    ends.iter().fold([ENDLESS, -ENDLESS], |[least, most], end| [least.min(*end), most.max(*end)])
}

impl Expr {
    fn terms(&self) -> (i64, Terms) {
        match &self.op {
            Op::Linear(constant, factors) => (*constant, self.args.iter().cloned().zip(factors.clone()).collect()),
            _ => (0, vec![(self.clone(), 1)]),
        }
    }

    pub(super) fn linear(mut constant: i64, parts: impl IntoIterator<Item = (Self, i64)>) -> Self {
        let mut terms = Terms::new();
        for (part, scale) in parts {
            let (added, inner) = part.terms();
            constant = constant.saturating_add(times(added, scale));
            for (term, factor) in inner {
                match terms.iter_mut().find(|(known, _)| *known == term) {
                    Some((_, known)) => *known = known.saturating_add(times(factor, scale)),
                    None => terms.push((term, times(factor, scale))),
                }
            }
        }
        terms.retain(|(_, factor)| *factor != 0);
        if let Some(rejoined) = rejoined(&terms) {
            return Self::linear(constant, rejoined);
        }
        match &terms[..] {
            [] => return constant.into(),
            [(term, 1)] if constant == 0 => return term.clone(),
            _ => {}
        }
        let range = terms.iter().fold([constant; 2], |sum, (term, factor)| {
            let added = ends_of(&term.range.map(|end| times(end, *factor)));
            [0, 1].map(|end| match (sum[end], added[end]) {
                (endless, _) | (_, endless) if endless.saturating_abs() >= ENDLESS => [-ENDLESS, ENDLESS][end],
                (sum, added) => sum + added,
            })
        });
        let (args, factors) = terms.into_iter().unzip();
        Self::new(Op::Linear(constant.clamp(-ENDLESS, ENDLESS), factors), args, Type::Int, range)
    }

    pub(super) fn product(&self, other: &Self) -> Self {
        match (self.fixed(), other.fixed()) {
            (Some(factor), _) => Self::linear(0, [(other.clone(), factor)]),
            (_, Some(factor)) => Self::linear(0, [(self.clone(), factor)]),
            _ => {
                let range = ends_of(self.range.map(|end| other.range.map(|other| times(end, other))).as_flattened());
                Self::new(Op::Product, vec![self.clone(), other.clone()], Type::Int, range)
            }
        }
    }

    /// The quotient and the remainder by a positive number.
    fn divided(&self, divisor: i64) -> [Self; 2] {
        let (constant, terms) = self.terms();
        let (whole, rest): (Terms, Terms) = terms.into_iter().partition(|(_, factor)| factor % divisor == 0);
        let whole = whole.into_iter().map(|(term, factor)| (term, factor / divisor));
        let (whole, constant) = (Self::linear(constant.div_euclid(divisor), whole), constant.rem_euclid(divisor));
        let common = rest.iter().fold(divisor, |common, (_, factor)| common.gcd(factor));
        let reduced = Self::linear(constant / common, rest.into_iter().map(|(term, factor)| (term, factor / common)));
        let divisor = divisor / common;
        let range = reduced.range.map(|end| if end.abs() < ENDLESS { end.div_euclid(divisor) } else { end });
        let [quotient, remainder] = if range[0] == range[1] {
            [range[0].into(), reduced - times(range[0], divisor)]
        } else {
            let args = vec![reduced, divisor.into()];
            [
                Self::new(Op::Quotient, args.clone(), Type::Int, range),
                Self::new(Op::Remainder, args, Type::Int, [0, divisor - 1]),
            ]
        };
        [whole + quotient, remainder * common + constant % common]
    }

    /// Rounded down. The divisor is positive.
    pub fn quotient(&self, divisor: impl Into<Self>) -> Self {
        let (dividend, divisor) = (self.int(), divisor.into().int());
        match divisor.fixed() {
            Some(divisor) => dividend.divided(divisor.max(1))[0].clone(),
            None if dividend == divisor => 1.into(),
            None if dividend.fixed() == Some(0) => dividend,
            None => {
                let range = [dividend.range[0].min(0), dividend.range[1].max(0)];
                Self::new(Op::Quotient, vec![dividend, divisor], Type::Int, range)
            }
        }
    }

    pub fn quotient_up(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + &divisor - 1).quotient(divisor)
    }

    /// From 0 to below the divisor, which is positive.
    pub fn remainder(&self, divisor: impl Into<Self>) -> Self {
        let (dividend, divisor) = (self.int(), divisor.into().int());
        match divisor.fixed() {
            Some(divisor) => dividend.divided(divisor.max(1))[1].clone(),
            None if dividend == divisor || dividend.fixed() == Some(0) => 0.into(),
            None => {
                let range = [0, divisor.range[1]];
                Self::new(Op::Remainder, vec![dividend, divisor], Type::Int, range)
            }
        }
    }

    /// The common factor is taken out, so that `8 * word + lane < 32` is the same for each lane.
    pub(super) fn is_negative(&self) -> Self {
        if self.range[1] < 0 || self.range[0] >= 0 {
            return i64::from(self.range[1] < 0).into();
        }
        let (constant, terms) = self.terms();
        let common = terms.iter().fold(0, |common, (_, factor)| common.gcd(factor)).max(1);
        let reduced = Self::linear(0, terms.into_iter().map(|(term, factor)| (term, factor / common)));
        let args = vec![reduced, (-constant.div_euclid(common)).into()];
        Self::new(Op::Call(Function::Less), args, Type::Bool, [0, 1])
    }

    pub(super) fn extreme(&self, other: &Self, function: Function) -> Self {
        let ([least, most], is_min) = ((self - other).range, function == Function::Min);
        if most <= 0 || least >= 0 {
            return if (most <= 0) == is_min { self } else { other }.clone();
        }
        let pick = if is_min { i64::min } else { i64::max };
        let range = [0, 1].map(|end| pick(self.range[end], other.range[end]));
        Self::new(Op::Call(function), vec![self.clone(), other.clone()], Type::Int, range)
    }
}

/// The terms with a quotient and its remainder put together again, if they have such a pair.
fn rejoined(terms: &Terms) -> Option<Terms> {
    terms.iter().filter(|(term, _)| term.op == Op::Remainder).find_map(|(remainder, factor)| {
        let wanted = times(remainder.args[1].fixed()?, *factor);
        let is_partner = |term: &Expr| term.op == Op::Quotient && term.args == remainder.args;
        terms.iter().find(|(term, factor)| is_partner(term) && *factor == wanted)?;
        let others = terms.iter().filter(|(term, _)| term != remainder && !is_partner(term)).cloned();
        Some(others.chain([(remainder.args[0].clone(), *factor)]).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lanes_of_a_word_share_their_address_and_their_tests() {
        let word = Expr::variable(0, [0, 99]);
        for lane in 0..8 {
            let channel = &word * 8 + lane;
            assert_eq!((channel.quotient(8), channel.remainder(8)), (word.clone(), lane.into()));
            assert_eq!(channel.less(32), word.less(4));
        }
        assert_eq!(word.quotient(3) * 3 + word.remainder(3), word);
    }

    #[test]
    fn simplifying_keeps_the_value_and_the_range_holds_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let numbers = [random.i64(0..9), random.i64(-20..40), random.i64(1..50)];
            let leaves = [Expr::variable(0, [0, 8]), Expr::variable(1, [-20, 39]), Expr::side(0, numbers[2])];
            let mut made = Vec::from_iter(leaves.into_iter().zip(numbers));
            for _ in 0..8 {
                let [(a, x), (b, y)] = [(); 2].map(|()| made[random.usize(..made.len())].clone());
                let small = random.i64(1..9);
                let (expr, wanted) = match random.u8(..8) {
                    0 => (a * small + b, x * small + y),
                    1 => (a - b + small, x - y + small),
                    2 => (a.quotient(small), x.div_euclid(small)),
                    3 => (a.remainder(small), x.rem_euclid(small)),
                    4 => (a.min(b), x.min(y)),
                    5 => (a.max(b), x.max(y)),
                    6 => (a.less(&b).select(&a, small), if x < y { x } else { small }),
                    _ => (a.remainder(7) * b, x.rem_euclid(7) * y),
                };
                let found = expr.at(&numbers.map(Expr::from), &mut |_, _| None).now();
                assert!(found == wanted && (expr.range[0]..=expr.range[1]).contains(&wanted), "{expr:?}");
                made.push((expr, wanted));
            }
        }
    }
}
