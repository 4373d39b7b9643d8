//! The shader of any formula. A thread makes one word, or a whole workgroup does for a long reduction.

use anyhow::{Result, ensure};

use super::writer::{Shader, Writer, float};
use crate::{
    expr::{Expr, Type, product, unflatten},
    layout::Layout,
    schedule::Store,
    tensor::Reduction,
};

const THREADS: i64 = 128;
/// The threads across and down, for a tensor that is like a picture.
const TILE: [i64; 2] = [16, 8];
/// Otherwise the words are counted through rows of this many workgroups.
const GROUPS_ACROSS: i64 = 256;
/// The turns of one thread's loops. Mesa's CPU driver stops a loop at 65,535, and more would take a GPU too long.
const MOST_TURNS: [i64; 2] = [1 << 20, 60_000];

pub fn write(mut writer: Writer<'_>, Store { tensor, body }: &Store) -> Result<Shader> {
    let layout = if tensor.ty == Type::Texel { Layout::default() } else { writer.layout(tensor) };
    let reduction = tensor.formula().and_then(|formula| formula.reduction.as_ref());
    let (mut words, is_shared) = (layout.words(&tensor.shape), reduction.is_some_and(|reduction| reduction.is_shared));
    // Neighbouring threads take the words of a bundle.
    if let Some(bundle) = words.pop_if(|_| layout.bundle.is_some()) {
        words[tensor.rank() - 1] = &words[tensor.rank() - 1] * bundle;
    }
    let (mut index, threads, groups) = place_threads(&mut writer, &words, is_shared);
    let bundle = layout.bundle.unwrap_or(1);
    if let Some(axis) = layout.axis {
        let across = std::mem::replace(&mut index[words.len() - 1], 0.into());
        index[words.len() - 1] = across.quotient(bundle);
        index[axis] = (&index[axis] * bundle + across.remainder(bundle)) * layout.lanes();
    }
    let lanes = Vec::from_iter((0..layout.lanes()).map(|lane| {
        let mut index = index.clone();
        let is_padding = layout.axis.is_some_and(|axis| {
            index[axis] = &index[axis] + lane;
            index[axis].less(&tensor.shape[axis]).fixed() == Some(0)
        });
        (!is_padding).then_some(index)
    }));
    let indices = Vec::from_iter(lanes.iter().flatten().cloned());
    let (mut numbers, is_mine) = match reduction {
        Some(reduction) => reduce(&mut writer, reduction, body, &indices)?,
        None => (indices.iter().map(|index| writer.resolved(body, index, &[])).collect(), 1.into()),
    };
    numbers.resize(lanes.len(), 0.0.into());
    match tensor.ty {
        Type::Texel => writer.store_texel(tensor, &index, &numbers[0], &is_mine),
        _ => writer.store(tensor, &index, &numbers, &is_mine),
    }
    Ok(writer.finish(threads, groups))
}

/// Gives the thread's word, the threads of a workgroup, and the workgroups.
fn place_threads(writer: &mut Writer<'_>, words: &[Expr], is_shared: bool) -> (Vec<Expr>, [i64; 2], [i64; 3]) {
    let (row, across) = (writer.group_row(), Expr::counter("int(gl_WorkGroupID.x)", 1 << 16));
    let is_long =
        |size: &Expr| matches!(size.sides, 1 | 2) || size.fixed().is_some_and(|size| (32..1 << 16).contains(&size));
    if let [outer @ .., height, width] = words
        && !is_shared
        && is_long(height)
        && is_long(width)
        && let Some(layers @ ..0x1_0000) = product(outer).fixed()
    {
        let x = across * TILE[0] + Expr::counter("int(gl_LocalInvocationID.x)", TILE[0]);
        let y = row * TILE[1] + Expr::counter("int(gl_LocalInvocationID.y)", TILE[1]);
        writer.leave_if(&x.less(width).and(y.less(height)).not());
        let index = [unflatten(&Expr::counter("int(gl_WorkGroupID.z)", layers), outer), vec![y, x]].concat();
        return (index, TILE, [width.quotient_up(TILE[0]).now(), height.quotient_up(TILE[1]).now(), layers]);
    }
    let (count, each) = (product(words), if is_shared { 1 } else { THREADS });
    let place = (row * GROUPS_ACROSS + across) * each + Expr::counter("int(gl_LocalInvocationID.x)", each);
    let place = writer.text(&place);
    writer.leave_if(&Expr::code(Type::Int, &place, []).is_within(&count).not());
    let groups = count.quotient_up(each);
    let index = unflatten(&Expr::counter(&place, count.range[1]), words);
    (index, [THREADS, 1], [groups.now().min(GROUPS_ACROSS), groups.quotient_up(GROUPS_ACROSS).now(), 1])
}

/// Gives each lane's result, and whether this thread is to store them.
fn reduce(
    writer: &mut Writer<'_>,
    reduction: &Reduction,
    body: &Expr,
    lanes: &[Vec<Expr>],
) -> Result<(Vec<Expr>, Expr)> {
    let Reduction { combine, extents, is_shared } = reduction;
    let (turns, most) =
        (product(extents).now() / if *is_shared { THREADS } else { 1 }, MOST_TURNS[usize::from(writer.context.is_cpu)]);
    ensure!(turns <= most, "one of its sums takes {turns} steps, and this device is given at most {most}");
    let results = Vec::from_iter((0..lanes.len()).map(|lane| Expr::code(Type::Float, &format!("r{lane}"), [])));
    for lane in 0..lanes.len() {
        writer.line(format!("float r{lane} = {};", float(Reduction::start(*combine) as f32)));
    }
    let mut taps = Vec::new();
    for (number, extent) in extents.iter().enumerate() {
        let (first, step) =
            if *is_shared && number + 1 == extents.len() { ("int(gl_LocalInvocationID.x)", THREADS) } else { ("0", 1) };
        let end = writer.text(extent);
        writer.open(format!("for (int i{number} = {first}; i{number} < {end}; i{number} += {step})"));
        taps.push(Expr::counter(&format!("i{number}"), extent.range[1]));
    }
    let combined = |lane: usize, term: &str| combine.glsl().replace("$0", &format!("r{lane}")).replace("$1", term);
    for (lane, index) in lanes.iter().enumerate() {
        let term = writer.resolved(body, &[&index[..], &taps].concat(), &[]).float();
        let term = writer.text(&term);
        writer.line(format!("r{lane} = {};", combined(lane, &term)));
    }
    extents.iter().for_each(|_| writer.close());
    if !is_shared {
        return Ok((results, 1.into()));
    }
    writer.head += &format!("shared float partial[{}][{THREADS}];\n", lanes.len());
    writer.open(format!(
        "[[unroll]] for (uint thread = gl_LocalInvocationID.x, rest = {THREADS} / 2; rest > 0; rest /= 2)"
    ));
    (0..lanes.len()).for_each(|lane| {
        writer.line(format!("if (thread >= rest && thread < 2 * rest) partial[{lane}][thread] = r{lane};"))
    });
    writer.line("barrier();");
    for lane in 0..lanes.len() {
        writer.line(format!(
            "if (thread < rest) r{lane} = {};",
            combined(lane, &format!("partial[{lane}][thread + rest]"))
        ));
    }
    writer.close();
    Ok((results, Expr::counter("int(gl_LocalInvocationID.x)", THREADS).less(1)))
}
