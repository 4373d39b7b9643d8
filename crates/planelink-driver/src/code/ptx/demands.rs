//! Works out what a PTX kernel asks for, with every function that it calls.

use std::collections::{HashMap, HashSet};

use super::{Tokens, integer, is_name, measure};
use crate::code::demands::{Demands, Feature, product};

/// Alignment counts from the start of a constant bank, and the parameters start at a multiple of only this.
const SURE_ALIGNMENT: u32 = 16;
/// Calls nested deeper than this count as recursion.
const DEEPEST_CALL: usize = 256;

/// A function, or a variable in shared memory.
#[derive(Default)]
struct Item<'a> {
    own: Demands,
    /// The items that its body names.
    uses: HashSet<&'a [u8]>,
    is_defined: bool,
}

type Items<'a> = HashMap<&'a [u8], Item<'a>>;

pub fn demands(text: &[u8], entry: &str) -> Option<Demands> {
    let items = items(text);
    let kernel = items.get(entry.as_bytes()).filter(|kernel| kernel.is_defined)?;
    let mut total = Demands { shared_bytes: 0, ..kernel.own.clone() };
    total.local_bytes = visit(&items, entry.as_bytes(), 0, &mut HashMap::new(), &mut total);
    Some(total)
}

/// Adds an item and all that it uses to `total`, each once. Returns the stack of its deepest chain of calls.
fn visit<'a>(
    items: &Items<'a>,
    name: &'a [u8],
    depth: usize,
    stacks: &mut HashMap<&'a [u8], Option<u32>>,
    total: &mut Demands,
) -> u32 {
    let Some(item) = items.get(name) else { return 0 };
    if let Some(Some(stack)) = stacks.get(name) {
        return *stack;
    }
    if depth > DEEPEST_CALL || stacks.insert(name, None).is_some() {
        total.note(Feature::UnboundedStack);
        return 0;
    }
    if !item.is_defined {
        total.note(Feature::DriverCalls);
    }
    total.shared_bytes = total.shared_bytes.saturating_add(item.own.shared_bytes);
    item.own.features.iter().for_each(|feature| total.note(*feature));
    let mut uses = Vec::from_iter(&item.uses);
    uses.sort();
    let deepest = uses.into_iter().map(|used| visit(items, used, depth + 1, stacks, total)).max();
    let stack = item.own.local_bytes.saturating_add(deepest.unwrap_or(0));
    stacks.insert(name, Some(stack));
    stack
}

fn items(text: &[u8]) -> Items<'_> {
    let (mut items, mut tokens) = (Items::new(), Tokens(text));
    while let Some(token) = tokens.next() {
        match token {
            b".shared" => {
                for (name, shared_bytes) in variables(&mut tokens) {
                    let own = Demands { shared_bytes, ..Demands::default() };
                    items.insert(name, Item { own, is_defined: true, ..Item::default() });
                }
            }
            b".entry" | b".func" => {
                let Some((name, mut item)) = head(&mut tokens, token == b".entry") else { break };
                // A function may name itself, and may be declared again after its body.
                let defined = items.entry(name).or_default().is_defined;
                if item.is_defined {
                    body(&mut tokens, &items, &mut item);
                }
                if !defined {
                    items.insert(name, item);
                }
            }
            _ => {}
        }
    }
    items
}

/// Reads the rest of a declaration, and gives each variable's name and size. Dynamic shared memory has none.
fn variables<'a>(tokens: &mut Tokens<'a>) -> Vec<(&'a [u8], u32)> {
    let declaration: Vec<_> = tokens.take_while(|&token| token != b";").collect();
    let (kind, list) = declaration.split_at(declaration.iter().position(|token| is_name(token)).unwrap_or(0));
    let lanes = kind.iter().find_map(|token| integer(token.strip_prefix(b".v")?)).unwrap_or(1);
    let kind: Vec<_> = kind.iter().copied().filter(|token| !token.starts_with(b".v")).collect();
    let variable = |words: &[&'a [u8]]| {
        let padded = |(size, alignment): (u32, u32)| size.checked_mul(lanes)?.checked_next_multiple_of(alignment);
        let unsized_array = words.windows(2).any(|pair| pair == [b"[", b"]"]);
        let size = if unsized_array { Some(0) } else { measure(&[&kind, words].concat()).and_then(padded) };
        Some((*words.first()?, size.unwrap_or(u32::MAX)))
    };
    list.split(|&token| token == b",").filter_map(variable).collect()
}

/// Reads a function up to its body, or to the end of its declaration.
fn head<'a>(tokens: &mut Tokens<'a>, is_kernel: bool) -> Option<(&'a [u8], Item<'a>)> {
    let (mut name, mut item) = (None, Item::default());
    let own = &mut item.own;
    loop {
        match tokens.next()? {
            b"(" => {
                let list: Vec<_> = tokens.take_while(|&token| token != b")").collect();
                let mut parameters = list.split(|&token| token == b",").filter(|words| !words.is_empty());
                let is_sure = |words| measure(words).is_some_and(|(_, alignment)| alignment <= SURE_ALIGNMENT);
                if is_kernel && !parameters.all(is_sure) {
                    own.note(Feature::UnsureLayout);
                }
            }
            b".maxntid" => own.limit_threads(product(sides(tokens))),
            b".reqntid" => own.block = Some(sides(tokens)),
            b".reqnctapercluster" => {
                own.cluster = Some(sides(tokens));
                own.note(Feature::Clusters);
            }
            b".explicitcluster" | b".blocksareclusters" => own.note(Feature::Clusters),
            b".pragma" => drop(tokens.find(|&token| token == b";")),
            end @ (b";" | b"{") => return Some((name?, Item { is_defined: end == b"{", ..item })),
            word if is_name(word) => name = name.or(Some(word)),
            _ => {}
        }
    }
}

/// Reads one to three numbers.
fn sides(tokens: &mut Tokens<'_>) -> [u32; 3] {
    let mut sides = [1; 3];
    for side in &mut sides {
        *side = tokens.next().and_then(integer).unwrap_or(1);
        if tokens.clone().next() != Some(b",") {
            break;
        }
        tokens.next();
    }
    sides
}

fn body<'a>(tokens: &mut Tokens<'a>, items: &Items<'a>, item: &mut Item<'a>) {
    let total = |tokens: &mut Tokens<'a>| variables(tokens).iter().fold(0, |sum, (_, size)| size.saturating_add(sum));
    let (own, mut depth) = (&mut item.own, 1u32);
    // The statement's first name. A declaration has none before its state space, unlike an instruction.
    let mut instruction: Option<&[u8]> = None;
    while depth > 0
        && let Some(token) = tokens.next()
    {
        match (instruction, token) {
            (_, b"{") => depth += 1,
            (_, b"}") => depth -= 1,
            (None, b".shared") => own.shared_bytes = own.shared_bytes.saturating_add(total(tokens)),
            (None, b".local") => own.local_bytes = own.local_bytes.saturating_add(total(tokens)),
            (Some(b"cp"), b".bulk") | (_, b".tensormap" | b"tensormap") => own.note(Feature::TensorMaps),
            (Some(b"cvta"), b".param") => own.note(Feature::ParameterAddress),
            (_, b".cluster" | b"mapa" | b"getctarank" | b"clusterlaunchcontrol") => own.note(Feature::Clusters),
            (_, b"cluster") if tokens.0.starts_with(b".") => own.note(Feature::Clusters),
            (_, b"%nclusterid" | b"%is_explicit_cluster") => own.note(Feature::Clusters),
            (_, register) if register.starts_with(b"%cluster") => own.note(Feature::Clusters),
            (_, b".callprototype" | b".calltargets" | b"alloca") => own.note(Feature::UnboundedStack),
            (_, b"%envreg1" | b"%envreg2") => own.note(Feature::CooperativeLaunch),
            // A line of debugging information has no semicolon.
            (None, b".loc") => tokens.skip_line(),
            // An instruction can have a function's name, but only an operand refers to one.
            (Some(_), name) if items.contains_key(name) => drop(item.uses.insert(name)),
            _ => {}
        }
        instruction = match token {
            b";" => None,
            // A label ends at its colon, but `::` belongs to a modifier.
            b":" if tokens.0.starts_with(b":") => tokens.next().and(instruction),
            b":" => None,
            // The guard's register is not the instruction.
            b"@" => tokens.find(|&token| token != b"!").and(None),
            name if is_name(name) => instruction.or(Some(name)),
            _ => instruction,
        };
    }
}
