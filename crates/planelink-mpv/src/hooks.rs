//! Gives each file its turn at one stage.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::{
    File, Parameter,
    expression::Known,
    file::{Pass, plain_name},
    graph::{Bound, Graph, Node, Rect, Texture},
    limits,
};

/// The stages whose texture a pass may give another size.
const RESIZABLE: [&str; 6] = ["RGB", "LUMA", "CHROMA", "ALPHA", "NATIVE", "MAIN"];

/// One file on its way through a frame.
pub struct Turn<'a> {
    pub file: &'a File,
    /// One for each of its parameters.
    pub values: &'a [f64],
    /// What it has saved, and each stage as it last saw that.
    pub textures: HashMap<String, Texture>,
    /// How many of its passes run, and why the first that did not was left out.
    pub count: usize,
    pub skipped: Option<String>,
}

pub struct Hooks<'a> {
    pub graph: Graph<'a>,
    pub turns: Vec<Turn<'a>>,
    /// Where the picture lies in the luma.
    pub reference: Rect,
    pub output: [u32; 2],
}

struct Scope<'a> {
    turn: &'a Turn<'a>,
    hooked: Texture,
    reference: Rect,
    output: [u32; 2],
}

impl Known for Scope<'_> {
    fn size(&self, texture: &str) -> Option<[f32; 2]> {
        let size = match plain_name(texture) {
            "NATIVE_CROPPED" => return Some(self.reference.extent),
            "HOOKED" => self.hooked.size,
            "OUTPUT" => self.output,
            name => self.turn.textures.get(name)?.size,
        };
        Some(size.map(|side| side as f32))
    }

    fn number(&self, name: &str) -> Option<f32> {
        let number = |(parameter, value): (&Parameter, &f64)| {
            let choice = parameter.words.iter().position(|word| word == name).map(|place| place as f32);
            (parameter.name == name).then_some(*value as f32).or(choice)
        };
        self.turn.file.parameters.iter().zip(self.turn.values).find_map(number)
    }
}

impl File {
    /// mpv gives a frame either as RGB or as luma and chroma, and we give both. So that no pass runs twice, a file gets RGB
    /// only if all that it does to the others it can do to that too.
    fn runs(&self, pass: &Pass, stage: &str) -> bool {
        let has_planes = |pass: &Pass| pass.hooks("LUMA") || pass.hooks("CHROMA");
        let takes_rgb = || self.passes.iter().all(|pass| !has_planes(pass) || pass.hooks("RGB"));
        pass.hooks(stage)
            && match stage {
                "RGB" => !has_planes(pass) || takes_rgb(),
                "LUMA" | "CHROMA" => !takes_rgb(),
                _ => true,
            }
    }
}

impl<'a> Hooks<'a> {
    pub fn are_at(&self, stage: &str) -> bool {
        self.turns.iter().any(|turn| turn.file.passes.iter().any(|pass| pass.hooks(stage)))
    }

    /// Lets every file bind a texture.
    pub fn offer(&mut self, name: &str, texture: Texture) {
        self.turns.iter_mut().for_each(|turn| _ = turn.textures.insert(name.to_owned(), texture));
    }

    /// Runs the passes of a stage, and gives what they make of its texture.
    pub fn run(&mut self, stage: &str, mut hooked: Texture) -> Result<Texture> {
        for place in 0..self.turns.len() {
            let file = self.turns[place].file;
            self.turns[place].textures.insert(stage.to_owned(), hooked);
            for pass in file.passes.iter().filter(|pass| file.runs(pass, stage)) {
                let made =
                    self.add(place, pass, stage, hooked).with_context(|| format!("{}:{}", file.name, pass.line))?;
                let (turn, name) = (&mut self.turns[place], pass.save.as_deref().unwrap_or(stage));
                match made {
                    Ok(made) => {
                        turn.textures.insert(name.to_owned(), made);
                        (turn.count, hooked) = (turn.count + 1, if name == stage { made } else { hooked });
                    }
                    Err(why) => _ = turn.skipped.get_or_insert(why),
                }
            }
        }
        Ok(hooked)
    }

    /// Gives the pass's result, or why it is left out.
    fn add(&mut self, place: usize, pass: &'a Pass, stage: &str, hooked: Texture) -> Result<Result<Texture, String>> {
        let (turn, reference) = (&self.turns[place], self.reference);
        let scope = Scope { turn, hooked, reference, output: self.output };
        if let Some(when) = &pass.when {
            match when.evaluate(&scope) {
                Ok(0.0) => return Ok(Err(format!("the WHEN of line {} is false: {}", when.line, when.text))),
                Err(why) => return Ok(Err(format!("for the WHEN of line {}, {why}", when.line))),
                Ok(_) => {}
            }
        }
        // How far the hooked texture's picture lies from where the luma's does.
        let drift = [0, 1].map(|axis| {
            let drift =
                hooked.rect.start[axis] - reference.start[axis] * hooked.rect.extent[axis] / reference.extent[axis];
            if pass.aligns { drift } else { 0.0 }
        });
        let (mut textures, mut resources) = (Vec::<Bound>::new(), Vec::new());
        for given in &pass.binds {
            let name = if given == "HOOKED" { stage } else { given };
            if let Some(resource) = turn.file.resources.iter().position(|(known, _)| known == name) {
                resources.extend((!resources.contains(&resource)).then_some(resource));
                continue;
            }
            let Some(texture) = turn.textures.get(name) else {
                return Ok(Err(format!("the pass of line {} binds {name}, which there is none of", pass.line)));
            };
            let aliases = [(name == stage).then_some("HOOKED"), (name == "MAIN").then_some("MAINPRESUB")];
            let names = Vec::from_iter([name].into_iter().chain(aliases.into_iter().flatten()).map(str::to_owned));
            // Files bind textures only to name their sizes, and those need not be made.
            if names.iter().any(|name| pass.body.contains(name)) && textures.iter().all(|known| known.names != names) {
                textures.push(Bound { names, texture: *texture, shift: if name == stage { drift } else { [0.0; 2] } });
            }
        }
        let mut size = hooked.size;
        for ((side, given), word) in size.iter_mut().zip(&pass.size).zip(["WIDTH", "HEIGHT"]) {
            let number = given.as_ref().map_or(Ok(*side as f32), |given| given.evaluate(&scope)).context(word)?.round();
            ensure!(
                number <= limits::SIDE as f32 && number >= 0.0,
                "its {word} is {number}, and the most is {}",
                limits::SIDE
            );
            *side = (number as u32).max(1);
        }
        let is_hooked = pass.save.as_ref().is_none_or(|name| name == stage);
        ensure!(
            !is_hooked || size == hooked.size || RESIZABLE.contains(&stage),
            "a pass cannot change the size of {stage}"
        );
        ensure!(self.graph.nodes.len() < limits::PASSES, "at most {} passes run for a frame", limits::PASSES);
        let scale = [0, 1].map(|axis| size[axis] as f32 / hooked.size[axis] as f32);
        let rect = Rect {
            start: [0, 1].map(|axis| scale[axis] * (hooked.rect.start[axis] - drift[axis]) + pass.offset[axis]),
            extent: [0, 1].map(|axis| scale[axis] * hooked.rect.extent[axis]),
        };
        let (origin, body, compute) = (Some((place, pass.body_line)), (&*pass.body).into(), pass.compute);
        let made = self.graph.add(Node { origin, body, textures, resources, compute, size, channels: 4, reference });
        Ok(Ok(Texture { rect, ..made }))
    }
}
