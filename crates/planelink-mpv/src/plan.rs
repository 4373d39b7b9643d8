//! Makes a list of dispatches of a frame's graph.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;

use crate::{
    Argument, Dispatch, Encoding, File, Frame, Image, Sampling, glsl,
    graph::{Bound, Graph, Node, Rect, Source},
    hooks::{Hooks, Turn},
    resources::Resource,
    stages::{self, Finished},
};

/// What some files do to frames of one size.
#[derive(Debug, Default)]
pub struct Plan {
    /// Those between passes serve several in turn.
    pub images: Vec<Image>,
    /// What each buffer starts with.
    pub buffers: Vec<Arc<[u8]>>,
    /// In order.
    pub dispatches: Vec<Dispatch>,
    /// A line for each file of which no pass runs.
    pub notes: Vec<String>,
}

/// Each file comes with a number for each of its parameters.
type Files<'a> = [(&'a File, Vec<f64>)];

fn run<'a>(files: &'a Files<'a>, frame: &Frame) -> Result<(Hooks<'a>, Finished)> {
    let turn = |(file, values): &'a (&'a File, Vec<f64>)| Turn {
        file,
        values,
        textures: HashMap::new(),
        count: 0,
        skipped: None,
    };
    let (turns, reference) = (files.iter().map(turn).collect(), Rect::whole(frame.input));
    let mut hooks = Hooks { graph: Graph::default(), turns, reference, output: frame.output };
    stages::run(&mut hooks, frame).map(|finished| (hooks, finished))
}

/// How many times as large these files want a picture, if they ever enlarge one.
///
/// Most enlarge only where the output is larger than the input, so they are offered a few sizes.
pub fn usual_scale(files: &[&File]) -> Option<f64> {
    const INPUT: [u32; 2] = [640, 360];
    let defaults = |file: &File| file.parameters.iter().map(|parameter| parameter.default).collect();
    let files = Vec::from_iter(files.iter().map(|file| (*file, defaults(file))));
    let offered = |scale: u32| {
        let frame = Frame {
            input: INPUT,
            output: INPUT.map(|side| scale * side),
            depth: Some(INPUT),
            motion: Some(INPUT),
            ..Frame::default()
        };
        let (hooks, finished) = run(&files, &frame).ok()?;
        let scale = (f64::from(finished.unscaled[0]) / f64::from(INPUT[0]))
            .min(f64::from(finished.unscaled[1]) / f64::from(INPUT[1]));
        Some((scale, hooks.turns.iter().map(|turn| turn.count).sum::<usize>()))
    };
    let at_one = offered(1)?;
    let (scale, count) = [2, 3, 4].into_iter().filter_map(offered).find(|(scale, _)| *scale > 1.0)?;
    Some(if count > at_one.1 { scale } else { at_one.0.max(1.0) })
}

impl Plan {
    /// Errors start with a file's name and a line.
    pub fn new(files: &Files<'_>, frame: &Frame) -> Result<Self> {
        let (Hooks { mut graph, turns, .. }, Finished { colour, alpha, .. }) = run(files, frame)?;
        let has_effects = |node: &Node<'_>| {
            node.origin
                .is_some_and(|(file, _)| node.resources.iter().any(|at| files[file].0.resources[*at].1.is_storage()))
        };
        // The pass that makes the final picture writes the output itself, if it can wait until all others have run.
        let last = match colour.source {
            Source::Node(last) if graph.nodes[last].compute.is_none() && !colour.hides_alpha && alpha.1 == 'a' => {
                Some(last)
            }
            _ => None,
        };
        let last = last.filter(|last| !graph.nodes[last + 1..].iter().any(has_effects)).unwrap_or_else(|| {
            graph.map(colour, 4, "TEXEL");
            graph.nodes.len() - 1
        });
        graph.nodes.truncate(last + 1);
        graph.nodes[last].textures.push(Bound::new(glsl::ALPHA, alpha.0));

        let mut last_reader = HashMap::new();
        let mut live = Vec::new();
        for (place, node) in graph.nodes.iter().enumerate().rev() {
            if place == last || last_reader.contains_key(&place) || has_effects(node) {
                live.push(place);
                node.reads().for_each(|read| _ = last_reader.entry(read).or_insert(place));
            }
        }

        let mut plan = Self { notes: turns.iter().filter_map(|turn| note(turn, frame)).collect(), ..Self::default() };
        let (mut image_of, mut free, mut resources) = (HashMap::new(), Vec::new(), HashMap::new());
        for place in live.into_iter().rev() {
            let (node, mut arguments) = (&graph.nodes[place], Vec::new());
            let linear = Some(Sampling { is_linear: true, ..Sampling::default() });
            arguments.extend(node.textures.iter().map(|bound| match bound.texture.source {
                Source::Plane(plane) => Argument::Plane(plane),
                Source::Node(read) => Argument::Image(image_of[&read], linear),
            }));
            let file = node.origin.map(|(file, _)| file);
            for (file, at) in file.iter().flat_map(|file| node.resources.iter().map(|at| (*file, *at))) {
                let resource = resources.entry((file, at)).or_insert_with(|| plan.add(&files[file].0.resources[at].1));
                arguments.push(resource.clone());
            }
            let image = node.image();
            if place != last {
                let known =
                    free.iter().position(|free: &usize| plan.images[*free] == image).map(|at| free.swap_remove(at));
                plan.images.extend(known.is_none().then(|| image.clone()));
                arguments.push(Argument::Image(
                    *image_of.entry(place).or_insert(known.unwrap_or(plan.images.len() - 1)),
                    None,
                ));
            }
            let is_done = |made: &usize| last_reader.get(made).is_none_or(|reader| *reader == place);
            let done = node.reads().chain([place]).filter(is_done);
            free.extend(Vec::from_iter(done).iter().filter_map(|made| image_of.remove(made)));
            let target =
                if place == last { glsl::Target::Output { alpha: alpha.1 } } else { glsl::Target::Image(image) };
            let file = file.map(|file| (files[file].0, &files[file].1[..]));
            plan.dispatches.push(glsl::dispatch(node, file, frame, &target, arguments));
        }
        Ok(plan)
    }

    fn add(&mut self, resource: &Resource) -> Argument {
        match resource {
            Resource::Texture(image, sampling) => {
                self.images.push(image.clone());
                Argument::Image(self.images.len() - 1, *sampling)
            }
            Resource::Buffer { contents, .. } => {
                self.buffers.push(contents.clone());
                Argument::Buffer(self.buffers.len() - 1)
            }
        }
    }
}

impl Node<'_> {
    fn reads(&self) -> impl Iterator<Item = usize> {
        self.textures
            .iter()
            .filter_map(|bound| if let Source::Node(read) = bound.texture.source { Some(read) } else { None })
    }

    fn image(&self) -> Image {
        Image { size: self.size.to_vec(), channels: self.channels, encoding: Encoding::Float16, contents: None }
    }
}

fn note(Turn { file, count, skipped, .. }: &Turn<'_>, Frame { input, output, .. }: &Frame) -> Option<String> {
    let why = skipped.clone().unwrap_or_else(|| format!("these frames have no stage {}", file.passes[0].hooks[0]));
    let sizes = format!("{}x{} to {}x{}", input[0], input[1], output[0], output[1]);
    (*count == 0).then(|| format!("{}: it does nothing from {sizes}, since {why}", file.name))
}
