//! A file, and its passes.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use crate::{
    blocks::{Block, blocks},
    expression::Expression,
    limits,
    parameter::Parameter,
    resources::Resource,
};

/// A file in mpv's format that has been read. Its GLSL has not been looked at.
#[derive(Debug)]
pub struct File {
    /// What errors call it.
    pub name: String,
    /// What a user can set.
    pub parameters: Vec<Parameter>,
    pub(crate) passes: Vec<Pass>,
    pub(crate) resources: Vec<(String, Resource)>,
}

#[derive(Debug, Default)]
pub struct Pass {
    pub line: usize,
    pub about: String,
    pub hooks: Vec<String>,
    pub binds: Vec<String>,
    pub save: Option<String>,
    pub size: [Option<Expression>; 2],
    pub when: Option<Expression>,
    pub offset: [f32; 2],
    pub aligns: bool,
    /// The texels of a workgroup, and its threads.
    pub compute: Option<[[u32; 2]; 2]>,
    pub body: String,
    pub body_line: usize,
}

/// mpv can put subtitles between its two names for this stage, and we have none.
pub fn plain_name(name: &str) -> &str {
    if name == "MAINPRESUB" { "MAIN" } else { name }
}

impl File {
    /// Errors start with the line.
    pub fn read(name: &str, text: &str) -> Result<Self> {
        ensure!(!text.contains('\0'), "it holds a NUL, so it is not text");
        let mut file =
            Self { name: name.to_owned(), parameters: Vec::new(), passes: Vec::new(), resources: Vec::new() };
        for block in blocks(text)? {
            match block.directives[0].word {
                "PARAM" => file.parameters.push(Parameter::read(&block)?),
                "TEXTURE" => file.resources.push(Resource::texture(&block)?),
                "BUFFER" => file.resources.push(Resource::buffer(&block)?),
                _ => file.passes.push(Pass::read(&block)?),
            }
            let (line, most) = (block.line(), limits::PARAMETERS);
            let bytes: u64 = file.resources.iter().map(|(_, resource)| resource.bytes()).sum();
            ensure!(bytes <= limits::RESOURCE_BYTES, "line {line}: a file's textures and buffers have at most 1 GiB");
            ensure!(file.parameters.len() <= most, "line {line}: a file has at most {most} parameters");
        }
        file.passes.retain(|pass| !pass.hooks.is_empty());
        ensure!(!file.passes.is_empty(), "it has no //!HOOK line, so it is no shader in mpv's format");
        // The first of two with one name counts.
        let mut names = HashSet::new();
        file.parameters.retain(|parameter| names.insert(parameter.name.clone()));
        // Sizes and conditions are worked out once, so a pass must see the number that they saw.
        let expressions = file.passes.iter().flat_map(|pass| pass.size.iter().chain([&pass.when]).flatten());
        let mut named = HashSet::<_>::from_iter(expressions.flat_map(Expression::names));
        // GLSL wants the same of a constant outside a function, and so of the macros in one.
        for line in file.passes.iter().flat_map(|pass| pass.body.lines().rev()) {
            let words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            let defined = line.strip_prefix("#define ").and_then(|rest| rest.split_whitespace().next());
            if line.starts_with("const ") || defined.is_some_and(|name| named.contains(name)) {
                named.extend(words);
            }
        }
        file.parameters.iter_mut().for_each(|parameter| parameter.is_constant |= named.contains(&*parameter.name));
        Ok(file)
    }

    /// What its first pass says of itself.
    pub fn about(&self) -> &str {
        &self.passes[0].about
    }

    /// Whether a pass binds a texture of this name that the file does not make.
    pub fn needs(&self, name: &str) -> bool {
        let is_made = self.passes.iter().any(|pass| pass.save.as_deref() == Some(name));
        let is_bound = self.passes.iter().any(|pass| pass.binds.iter().any(|bound| bound == name));
        is_bound && !is_made && self.resources.iter().all(|(known, _)| known != name)
    }
}

impl Pass {
    fn read(block: &Block<'_>) -> Result<Self> {
        let (line, body) = (block.line(), block.body.join("\n"));
        let mut pass = Self { line, body, body_line: line + block.directives.len(), ..Self::default() };
        block.read(|directive| {
            let name = || directive.name().map(|name| plain_name(&name).to_owned());
            match directive.word {
                "HOOK" => pass.hooks.push(name()?),
                "BIND" => {
                    ensure!(pass.binds.len() < limits::BINDS, "a pass binds at most {} textures", limits::BINDS);
                    pass.binds.push(name()?);
                }
                "SAVE" => pass.save = Some(name()?).filter(|name| name != "HOOKED"),
                "DESC" => pass.about = directive.rest.to_owned(),
                "WIDTH" => pass.size[0] = Some(Expression::read(directive)?),
                "HEIGHT" => pass.size[1] = Some(Expression::read(directive)?),
                "WHEN" => pass.when = Some(Expression::read(directive)?),
                "OFFSET" if directive.rest == "ALIGN" => pass.aligns = true,
                "OFFSET" => {
                    let numbers: Vec<f32> = directive.numbers(&[2])?;
                    ensure!(numbers.iter().all(|number| number.abs() <= limits::SIDE as f32), "it is too far");
                    pass.offset = [numbers[0], numbers[1]];
                }
                // Files rely on libplacebo's keeping all four.
                "COMPONENTS" => ensure!((1..=4).contains(&directive.numbers::<u32>(&[1])?[0]), "expected 1 to 4"),
                "COMPUTE" => {
                    let sides: Vec<u32> = directive.numbers(&[2, 4])?;
                    ensure!(
                        sides.iter().all(|side| (1..=limits::SIDE).contains(side)),
                        "a side is 1 to {}",
                        limits::SIDE
                    );
                    pass.compute = Some([0, sides.len() - 2].map(|first| [sides[first], sides[first + 1]]));
                }
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(pass)
    }

    pub fn hooks(&self, stage: &str) -> bool {
        self.hooks.iter().any(|hooked| hooked == stage)
    }
}
