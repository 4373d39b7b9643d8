//! The shader of any formula. A thread makes one word or one pixel, or a whole workgroup does for a long reduction.

use anyhow::{Result, ensure};

use super::writer::{Shader, Writer, float};
use crate::{
    expr::{Expr, Type, product, unflatten},
    schedule::Store,
    tensor::{Reduction, Tensor},
};

const THREADS: i64 = Reduction::WORKGROUP;
/// The threads across and down, for a tensor that is like a picture.
const TILE: [i64; 2] = [16, 8];
/// Otherwise the words are counted through rows of this many workgroups.
const GROUPS_ACROSS: i64 = 256;
/// A thread has this many loads under way, as terms of a long sum or as rows of a light plane, since one alone would wait.
const TERMS_AT_ONCE: i64 = 4;
const ROWS_AT_ONCE: i64 = 2;
const LIGHT_PARTS: usize = 400;
/// The turns of one thread's loops. Mesa's CPU driver stops a loop at 65,535, and more would take a GPU too long.
const MOST_TURNS: [i64; 2] = [1 << 20, 60_000];

pub fn write(mut writer: Writer<'_>, Store { tensor, body }: &Store) -> Result<Shader> {
    if tensor.ty == Type::Texel {
        return Ok(write_plane(writer, tensor, body));
    }
    let layout = writer.layout(tensor);
    let reduction = tensor.formula().and_then(|formula| formula.reduction.as_ref());
    let (mut words, team) = (layout.words(&tensor.shape), reduction.map_or(1, |reduction| reduction.team));
    let (mut bundle, mut each) =
        (words.pop_if(|_| layout.bundle.is_some()).map_or(1, |bundle| bundle.now()), layout.lanes());
    if tensor.is_made_by_pixel() && layout.axis == Some(1) {
        (words[1], bundle, each) = (1.into(), 1, tensor.shape[1].quotient_up(each).now() * each);
    } else if bundle > 1 {
        // Neighbouring threads take the words of a bundle.
        words[tensor.rank() - 1] = &words[tensor.rank() - 1] * bundle;
    }
    let (mut index, is_inside, threads, groups) = place_threads(&mut writer, &words, team);
    if let Some(axis) = layout.axis {
        let across = std::mem::replace(&mut index[words.len() - 1], 0.into());
        index[words.len() - 1] = across.quotient(bundle);
        index[axis] = (&index[axis] * bundle + across.remainder(bundle)) * layout.lanes();
    }
    let lanes = Vec::from_iter((0..each).map(|lane| {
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
    writer.store(tensor, &index, &numbers, &is_mine.and(is_inside));
    Ok(writer.finish(threads, groups))
}

fn write_plane(mut writer: Writer<'_>, tensor: &Tensor, body: &Expr) -> Shader {
    let rows = if writer.context.is_cpu || body.parts().len() > LIGHT_PARTS { 1 } else { ROWS_AT_ONCE };
    let (height, width) = (&tensor.shape[0], &tensor.shape[1]);
    let x = Expr::counter("int(gl_WorkGroupID.x)", 1 << 16) * TILE[0]
        + Expr::counter("int(gl_LocalInvocationID.x)", TILE[0]);
    let top = (writer.group_row() * TILE[1] + Expr::counter("int(gl_LocalInvocationID.y)", TILE[1])) * rows;
    writer.leave_if(&x.less(width).and(top.less(height)).not());
    let indices = Vec::from_iter((0..rows).map(|row| [&top + row, x.clone()]));
    let texels = Vec::from_iter(indices.iter().map(|index| writer.resolved(body, index, &[])));
    // No load can be moved before a store.
    texels.iter().for_each(|texel| _ = writer.text(texel));
    indices.iter().zip(&texels).for_each(|(index, texel)| writer.store_texel(tensor, index, texel, &1.into()));
    writer.finish(TILE, [width.quotient_up(TILE[0]).now(), height.quotient_up(TILE[1] * rows).now(), 1])
}

/// Gives the thread's word, whether the tensor has that, the threads of a workgroup, and the workgroups.
fn place_threads(writer: &mut Writer<'_>, words: &[Expr], team: i64) -> (Vec<Expr>, Expr, [i64; 2], [i64; 3]) {
    let (row, across) = (writer.group_row(), Expr::counter("int(gl_WorkGroupID.x)", 1 << 16));
    let is_long =
        |size: &Expr| matches!(size.sides, 1 | 2) || size.fixed().is_some_and(|size| (32..1 << 16).contains(&size));
    if let [outer @ .., height, width] = words
        && team == 1
        && is_long(height)
        && is_long(width)
        && let Some(layers @ ..0x1_0000) = product(outer).fixed()
    {
        let x = across * TILE[0] + Expr::counter("int(gl_LocalInvocationID.x)", TILE[0]);
        let y = row * TILE[1] + Expr::counter("int(gl_LocalInvocationID.y)", TILE[1]);
        writer.leave_if(&x.less(width).and(y.less(height)).not());
        let index = [unflatten(&Expr::counter("int(gl_WorkGroupID.z)", layers), outer), vec![y, x]].concat();
        return (index, 1.into(), TILE, [width.quotient_up(TILE[0]).now(), height.quotient_up(TILE[1]).now(), layers]);
    }
    let (count, each) = (product(words), THREADS / team);
    let first = writer.text(&((row * GROUPS_ACROSS + across) * each));
    let place =
        Expr::code(Type::Int, &first, []) + Expr::counter("int(gl_LocalInvocationID.x)", THREADS).quotient(team);
    // Teams meet at barriers, so they can only leave together.
    let leaving = if team == 1 { place.clone() } else { Expr::code(Type::Int, &first, []) };
    writer.leave_if(&leaving.is_within(&count).not());
    let (is_inside, place) = (place.less(&count), writer.text(&place.min(&count - 1)));
    let (index, groups) = (unflatten(&Expr::counter(&place, count.range[1]), words), count.quotient_up(each));
    (index, is_inside, [THREADS, 1], [groups.now().min(GROUPS_ACROSS), groups.quotient_up(GROUPS_ACROSS).now(), 1])
}

/// Gives each lane's result, and whether this thread is to store them.
fn reduce(
    writer: &mut Writer<'_>,
    reduction: &Reduction,
    body: &Expr,
    lanes: &[Vec<Expr>],
) -> Result<(Vec<Expr>, Expr)> {
    let (Reduction { combine, extents, .. }, team) = (reduction, reduction.team);
    let (turns, most) = (product(extents).now() / team, MOST_TURNS[usize::from(writer.context.is_cpu)]);
    ensure!(turns <= most, "one of its sums takes {turns} steps, and this device is given at most {most}");
    let results = Vec::from_iter((0..lanes.len()).map(|lane| Expr::code(Type::Float, &format!("r{lane}"), [])));
    for lane in 0..lanes.len() {
        writer.line(format!("float r{lane} = {};", float(Reduction::start(*combine) as f32)));
    }
    let (member, last) = (Expr::counter("int(gl_LocalInvocationID.x)", THREADS).remainder(team), extents.len() - 1);
    let is_long = team == THREADS && extents[last].sides != 0 && body.parts().len() <= LIGHT_PARTS;
    let (mut taps, at_once) = (Vec::new(), if is_long && !writer.context.is_cpu { TERMS_AT_ONCE } else { 1 });
    for (number, extent) in extents.iter().enumerate() {
        let (first, step) = if number == last { (writer.text(&member), team * at_once) } else { ("0".to_owned(), 1) };
        let end = writer.text(extent);
        writer.open(format!("for (int i{number} = {first}; i{number} < {end}; i{number} += {step})"));
        taps.push(Expr::counter(&format!("i{number}"), extent.range[1]));
    }
    let combined = |lane: usize, term: &str| combine.glsl().replace("$0", &format!("r{lane}")).replace("$1", term);
    for (turn, (lane, index)) in (0..at_once).flat_map(|turn| lanes.iter().enumerate().map(move |lane| (turn, lane))) {
        let tap = &taps[last] + turn * team;
        let term =
            writer.resolved(body, &[&index[..], &taps[..last], std::slice::from_ref(&tap)].concat(), &[]).float();
        let term = if turn == 0 { term } else { tap.less(&extents[last]).select(term, Reduction::start(*combine)) };
        let term = writer.text(&term);
        writer.line(format!("r{lane} = {};", combined(lane, &term)));
    }
    extents.iter().for_each(|_| writer.close());
    if team == 1 {
        return Ok((results, 1.into()));
    }
    writer.head += &format!("shared float partial[{}][{THREADS}];\n", lanes.len());
    writer.line(format!("uint thread = gl_LocalInvocationID.x, member = thread % {team};"));
    writer.open(format!("[[unroll]] for (uint rest = {team} / 2; rest > 0; rest /= 2)"));
    for lane in 0..lanes.len() {
        writer.line(format!("if (member >= rest && member < 2 * rest) partial[{lane}][thread] = r{lane};"));
    }
    writer.line("barrier();");
    for lane in 0..lanes.len() {
        let sum = combined(lane, &format!("partial[{lane}][thread + rest]"));
        writer.line(format!("if (member < rest) r{lane} = {sum};"));
    }
    writer.close();
    Ok((results, member.less(1)))
}
