//! Turns expressions into lines of GLSL, each once, and gathers what the shader must be given.

use std::{collections::HashMap, fmt::Write};

use crate::{
    Matrices, Precision,
    expr::{Expr, Op, Type},
    interface::Interface,
    layout::Layout,
    picture::Program,
};

/// Every device has this many bytes of push constants.
const PUSH_BYTES: usize = 128;
const FUNCTIONS: &str = include_str!("functions.glsl");

pub struct Context<'a> {
    pub program: &'a Program,
    pub interface: &'a Interface,
    pub layouts: &'a HashMap<usize, Layout>,
    pub precision: Precision,
    pub matrices: Option<&'a Matrices>,
    pub is_cpu: bool,
}

/// The one buffer of all weights and constants.
#[derive(Default)]
pub struct Weights {
    pub bytes: Vec<u8>,
    places: HashMap<Vec<u8>, i64>,
}

impl Weights {
    /// The word at which these bytes start.
    pub fn add(&mut self, mut bytes: Vec<u8>) -> i64 {
        bytes.resize(bytes.len().next_multiple_of(16), 0);
        *self.places.entry(bytes).or_insert_with_key(|bytes| {
            self.bytes.extend(bytes);
            (self.bytes.len() - bytes.len()) as i64 / 16
        })
    }
}

/// What a storage block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Weights,
    Tensor(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Number(i64),
    Side(usize),
    Value(usize),
    /// A workgroup's row is the first plus this step for each of the dispatch's.
    FirstRow,
    RowStep,
    /// A plane and an axis. Where a tile starts in an input or an output, and the part of an output that it keeps.
    InputOrigin(usize, usize),
    OutputOrigin(usize, usize),
    KeptFrom(usize, usize),
    KeptTo(usize, usize),
}

#[derive(Default)]
pub struct Shader {
    pub source: String,
    pub groups: [i64; 3],
    pub subgroup_size: Option<u32>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub blocks: Vec<Place>,
    pub parameters: Vec<Parameter>,
}

pub struct Writer<'a> {
    pub context: &'a Context<'a>,
    pub weights: &'a mut Weights,
    pub shader: Shader,
    /// What comes before `main`, and its body.
    pub head: String,
    body: String,
    /// The type of each block's elements, and whether it is written.
    blocks: Vec<(Type, bool)>,
    /// The parameters that stand for something of a tensor's.
    known: HashMap<(usize, &'static str, usize), Expr>,
    scopes: Vec<HashMap<Expr, String>>,
    names: usize,
}

fn glsl_type(ty: Type) -> &'static str {
    match ty {
        Type::Float => "float",
        Type::Int => "int",
        Type::Bool => "bool",
        Type::Texel => "vec4",
        Type::Bits => "uint",
        Type::HalfWord => "uvec2",
        Type::Word => "uvec4",
    }
}

pub fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a Context<'a>, weights: &'a mut Weights) -> Self {
        let (shader, head, body, blocks, known) = Default::default();
        Self { context, weights, shader, head, body, blocks, known, scopes: vec![HashMap::new()], names: 0 }
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        _ = writeln!(self.body, "{}{}", "    ".repeat(self.scopes.len()), text.as_ref());
    }

    pub fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.scopes.push(HashMap::new());
    }

    pub fn close(&mut self) {
        self.scopes.pop();
        self.line("}");
    }

    /// Opens a loop that is not unrolled, or a plain block for one turn, and gives its counter.
    pub fn repeat(&mut self, name: &str, count: i64) -> Expr {
        self.open(if count > 1 {
            format!("[[dont_unroll]] for (int {name} = 0; {name} < {count}; ++{name})")
        } else {
            String::new()
        });
        Expr::counter(name, count)
    }

    pub fn parameter(&mut self, parameter: Parameter) -> Expr {
        let list = &mut self.shader.parameters;
        // Numbers that happen to be equal stay apart, or the text would depend on them.
        let place = if let Parameter::Number(_) = parameter {
            list.len()
        } else {
            list.iter().position(|known| *known == parameter).unwrap_or(list.len())
        };
        list.extend((place == list.len()).then_some(parameter));
        Expr::code(Type::Int, &format!("p{place}"), [])
    }

    /// One parameter for each `key`.
    pub fn number(&mut self, key: (usize, &'static str, usize), number: impl FnOnce(&mut Weights) -> i64) -> Expr {
        if !self.known.contains_key(&key) {
            let number = number(self.weights);
            let parameter = self.parameter(Parameter::Number(number));
            self.known.insert(key, parameter);
        }
        self.known[&key].clone()
    }

    /// The name of an array of this type over a buffer.
    pub fn block(&mut self, place: Place, ty: Type, is_written: bool) -> String {
        let known = self.shader.blocks.iter().zip(&self.blocks).position(|known| known == (&place, &(ty, is_written)));
        if known.is_none() {
            self.shader.blocks.push(place);
            self.blocks.push((ty, is_written));
        }
        format!("b{}", known.unwrap_or(self.blocks.len() - 1))
    }

    /// The workgroup's row, which is one of up to 2^20.
    pub fn group_row(&mut self) -> Expr {
        let [first, step] = [Parameter::FirstRow, Parameter::RowStep].map(|parameter| self.parameter(parameter));
        let row = self.text(&(first + step * Expr::counter("int(gl_WorkGroupID.y)", 1 << 16)));
        Expr::counter(&row, 1 << 20)
    }

    /// A name or a literal for an expression, after the lines that it needs.
    pub fn text(&mut self, expr: &Expr) -> String {
        if let Some(name) = self.scopes.iter().rev().find_map(|scope| scope.get(expr)) {
            return name.clone();
        }
        let args = Vec::from_iter(expr.args.iter().map(|arg| self.text(arg)));
        let filled = |template: &str| {
            args.iter()
                .enumerate()
                .fold(template.to_owned(), |text, (place, arg)| text.replace(&format!("${place}"), arg))
        };
        let is_natural = || expr.args[0].range[0] >= 0;
        let shift =
            || expr.args[1].fixed().filter(|divisor| divisor.count_ones() == 1 && *divisor < 1 << 31).map(i64::ilog2);
        let text = match &expr.op {
            Op::Number(bits) => return float(f64::from_bits(*bits) as f32),
            Op::Linear(constant, _) if args.is_empty() => return integer(*constant),
            Op::Side(axis) => {
                let side = self.parameter(Parameter::Side(*axis));
                return self.text(&side);
            }
            Op::Value(value, number) => {
                let name = self.parameter(Parameter::Value(*value));
                return format!("{}_{number}", self.text(&name));
            }
            Op::Code(text) if args.is_empty() => return text.to_string(),
            Op::Code(template) => filled(template),
            Op::Call(function) => filled(function.glsl()),
            Op::Linear(constant, factors) => {
                let terms = args.iter().zip(factors).map(|(arg, factor)| {
                    if *factor == 1 { arg.clone() } else { format!("{} * {arg}", integer(*factor)) }
                });
                Vec::from_iter(terms.chain((*constant != 0).then(|| integer(*constant)))).join(" + ")
            }
            Op::Product => filled("$0 * $1"),
            Op::Quotient if let Some(shift) = shift() => format!("{} >> {shift}", args[0]),
            Op::Remainder if let Some(shift) = shift() => format!("{} & {}", args[0], (1 << shift) - 1),
            Op::Quotient => filled(if is_natural() { "int(uint($0) / uint($1))" } else { "floor_quotient($0, $1)" }),
            Op::Remainder => {
                filled(if is_natural() { "int(uint($0) % uint($1))" } else { "$0 - floor_quotient($0, $1) * $1" })
            }
            // Whoever writes a kernel has replaced these. The compiler would name one that was left.
            Op::Variable(_) | Op::Load(_) | Op::Sum(_) => "unresolved".to_owned(),
        };
        let name = format!("t{}", self.names);
        self.names += 1;
        self.line(format!("{} {name} = {text};", glsl_type(expr.ty)));
        self.scopes.last_mut().map(|scope| scope.insert(expr.clone(), name.clone()));
        name
    }

    /// Ends the thread where the condition holds.
    pub fn leave_if(&mut self, condition: &Expr) {
        if condition.fixed() != Some(0) {
            let condition = self.text(condition);
            self.line(format!("if (bool({condition})) return;"));
        }
    }

    pub fn finish(mut self, threads: [i64; 2], groups: [i64; 3]) -> Shader {
        let mut source = "#version 460\n#extension GL_EXT_control_flow_attributes : require\n".to_owned();
        let mut line = |text: &str| _ = writeln!(source, "{text}");
        if self.body.contains("16") && self.context.precision != Precision::Float {
            line("#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require");
        }
        self.head.lines().for_each(&mut line);
        if !self.shader.inputs.is_empty() || !self.shader.outputs.is_empty() {
            line("#include \"planelink.glsl\"");
        }
        line(&format!("layout(local_size_x = {}, local_size_y = {}) in;", threads[0], threads[1]));
        for (number, (ty, is_written)) in self.blocks.iter().enumerate() {
            let access = if *is_written { "writeonly" } else { "readonly restrict" };
            line(&format!(
                "layout(binding = {number}) {access} buffer B{number} {{ {} b{number}[]; }};",
                glsl_type(*ty)
            ));
        }
        let members =
            Vec::from_iter(self.shader.parameters.iter().enumerate().flat_map(|(place, parameter)| match parameter {
                Parameter::Value(value) => {
                    let count = self.context.interface.values.get(*value).map_or(1, |value| value.default.len());
                    (0..count).map(|number| format!("float p{place}_{number};")).collect()
                }
                _ => vec![format!("int p{place};")],
            }));
        let place = if 4 * members.len() <= PUSH_BYTES {
            "push_constant".to_owned()
        } else {
            format!("binding = {}", self.blocks.len())
        };
        line(&format!("layout({place}) uniform Parameters {{ {} }};", members.join(" ")));
        let name_of = |function: &'static str| function.split(' ').nth(1)?.split_inclusive('(').next();
        let is_used = |function: &&'static str| {
            !function.starts_with("//") && name_of(function).is_some_and(|name| self.body.contains(name))
        };
        FUNCTIONS.lines().filter(is_used).for_each(&mut line);
        let space = Parameter::Value(self.context.interface.values.len());
        match self.shader.parameters.iter().position(|known| *known == space).filter(|_| !self.context.is_cpu) {
            // One branch for the whole shader, where one for each texel would keep its loads from waiting together.
            Some(place) => line(&format!(
                "void run(float p{place}_0) {{\n{}}}\nvoid main() {{ if (p{place}_0 == 1.0) run(1.0); else run(0.0); }}",
                self.body
            )),
            None => line(&format!("void main() {{\n{}}}", self.body)),
        }
        (self.shader.source, self.shader.groups) = (source, groups);
        self.shader
    }
}

fn integer(number: i64) -> String {
    match number.clamp((-i32::MAX).into(), i32::MAX.into()) {
        number @ 0.. => number.to_string(),
        number => format!("({number})"),
    }
}

pub fn float(number: f32) -> String {
    match number {
        _ if !number.is_finite() => format!("uintBitsToFloat({:#x}u)", number.to_bits()),
        _ if number.is_sign_negative() => format!("({number:?})"),
        _ => format!("{number:?}"),
    }
}
