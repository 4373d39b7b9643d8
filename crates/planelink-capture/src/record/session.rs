//! Turns what the hook says into a capture.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::net::UnixStream;

use planelink_driver::Api;
use planelink_hook_wire::{self as wire, ATTRIBUTE_BYTES, Counter, Kind, Message};
use regex_lite::Regex;

use planelink_driver::{Code, Survey};

use super::Selection;
use super::hook::Hook;
use super::reach::Reach;
use super::setup::HookSetup;
use crate::error::refused;
use crate::format::Writer;
use crate::model::printable;
use crate::{Attribute, Blob, Error, Launch, Parameter, Result, Skipped, Summary, module};

/// Beyond this many kernels and reasons, the kernels' names are dropped.
const MOST_SKIPPED: usize = 1000;

struct Module {
    blob: Blob,
    variables: Vec<String>,
    layouts: HashMap<String, Option<Vec<Parameter>>>,
}

pub struct Session {
    pub writer: Writer,
    filter: Regex,
    all_memory: bool,
    remaining: u64,
    /// By the hook's ID.
    modules: HashMap<u64, Module>,
    skipped: BTreeMap<(String, String), u64>,
    stopped: Option<String>,
    scratch: Vec<u8>,
}

impl Session {
    pub fn new(writer: Writer, filter: Regex, selection: &Selection) -> Self {
        Self {
            writer,
            filter,
            all_memory: selection.all_memory,
            remaining: selection.limit.unwrap_or(u64::MAX),
            modules: HashMap::new(),
            skipped: BTreeMap::new(),
            stopped: None,
            scratch: Vec::new(),
        }
    }

    /// Deals with one connection. Whatever goes wrong, closing it lets the program go on.
    pub fn serve(&mut self, setup: &HookSetup, connection: &UnixStream) {
        let Ok(message) = wire::receive(connection) else { return };
        let mut texts = message.bytes.split(|&byte| byte == 0).map(printable);
        let kernel = texts.next().unwrap_or_default();
        match message.kind {
            Kind::Filter => drop(wire::send(connection, Kind::Done, &[self.filter.is_match(&kernel).into()], &[])),
            Kind::Skipped => self.skip(kernel, texts.next().unwrap_or_default()),
            Kind::Launch if self.remaining > 0 => {
                match self.capture(Hook { setup, connection }, &kernel, &message) {
                    Ok(()) => self.remaining -= 1,
                    Err(error @ Error::Io { .. }) => (self.remaining, self.stopped) = (0, Some(describe(&error))),
                    Err(error) => self.skip(kernel, describe(&error)),
                }
                if self.remaining == 0 {
                    // If this fails, the hook keeps asking and we keep declining.
                    let _ = setup.set(Counter::Closed, 1);
                }
            }
            _ => {}
        }
    }

    fn skip(&mut self, kernel: String, reason: String) {
        let mut key = (kernel, reason);
        if self.skipped.len() >= MOST_SKIPPED && !self.skipped.contains_key(&key) {
            key.0 = "(others)".into();
        }
        *self.skipped.entry(key).or_default() += 1;
    }

    fn capture(&mut self, hook: Hook<'_>, kernel: &str, opening: &Message) -> Result<()> {
        let &[hip, process, ordinal, stream, module, gx, gy, gz, bx, by, bz, shared] = opening.words.as_slice() else {
            return Err(refused!("the hook is of another version"));
        };
        let (blob, variables, parameters) = self.module(hook, module, kernel)?;
        let layout: Vec<_> = parameters.iter().flatten().flat_map(|at| [at.offset, at.size]).map(u64::from).collect();
        let mut arguments = hook.ask_with(Kind::Arguments, &layout, &[parameters.is_some().into()])?.bytes;
        // A packed buffer may stop short of trailing padding.
        let end = layout.chunks(2).map(|at| (at[0] + at[1]) as usize).max().unwrap_or(0);
        arguments.resize(arguments.len().max(end), 0);
        let attributes = hook.ask(Kind::Attributes, &[])?;
        let function_attribute = |&[id, value]: &[u64; 2]| Attribute { id: id as u32, value: vec![value as u32] };
        let mut launch = Launch {
            compute_device: hook.ask(Kind::Device, &[]).ok().map(|name| printable(&name.bytes)),
            process: process as u32,
            stream,
            ordinal,
            module: blob,
            grid: [gx, gy, gz].map(|side| side as u32),
            block: [bx, by, bz].map(|side| side as u32),
            shared_bytes: shared as u32,
            attributes: attributes.bytes.as_chunks().0.iter().filter_map(launch_attribute).collect(),
            function_attributes: attributes.words.as_chunks().0.iter().map(function_attribute).collect(),
            arguments,
            parameters,
            ..Launch::new(kernel.into(), if hip == 0 { Api::Cuda } else { Api::Hip })
        };

        let mut reach = Reach::new(hook, &mut launch, &variables, self.all_memory)?;
        reach.save_before(&mut self.writer, &mut self.scratch)?;
        // A launch that faults, hangs or takes the program with it is the one that its user most wants to have.
        match hook.ask(Kind::Run, &[]).and_then(|_| reach.save_after(&mut self.writer, &mut self.scratch)) {
            Err(error @ Error::Io { .. }) => return Err(error),
            outcome => launch.failure = outcome.err().map(|error| describe(&error)),
        }
        self.writer.launch(&launch)
    }

    /// The module's bytes, the names that may be its variables, and the kernel's parameters.
    fn module(
        &mut self,
        hook: Hook<'_>,
        key: u64,
        kernel: &str,
    ) -> Result<(Blob, Vec<String>, Option<Vec<Parameter>>)> {
        let mut image = None;
        let module = match self.modules.entry(key) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(place) => {
                let image = image.insert(hook.ask(Kind::Image, &[])?.bytes);
                let (blob, variables) = (self.writer.blob([Ok(&image)])?, Survey::variables(image));
                place.insert(Module { blob, variables: variables.into_iter().collect(), layouts: HashMap::new() })
            }
        };
        if !module.layouts.contains_key(kernel) {
            let parameter = |&[offset, size]: &[u64; 2]| Parameter { offset: offset as u32, size: size as u32 };
            let layout = match (hook.ask(Kind::Layout, &[]), image) {
                (Ok(answer), _) if !answer.words.is_empty() => {
                    Some(answer.words.as_chunks().0.iter().map(parameter).collect())
                }
                (answer, image) => {
                    let image = image.map_or_else(|| hook.ask(Kind::Image, &[]).map(|answer| answer.bytes), Ok)?;
                    Code::new(&image)
                        .ok()
                        .and_then(|code| module::parameters(&code, kernel))
                        .or(answer.ok().map(|_| Vec::new()))
                }
            };
            module.layouts.insert(kernel.into(), layout);
        }
        Ok((module.blob.clone(), module.variables.clone(), module.layouts[kernel].clone()))
    }

    pub fn finish(self, setup: &HookSetup) -> Summary {
        let skipped = self.skipped.into_iter().map(|((kernel, reason), count)| Skipped { kernel, reason, count });
        let mut summary = Summary {
            captured: 0,
            seen: setup.get(Counter::Seen),
            graph_launches: setup.get(Counter::Graphs),
            entered_graph_launches: setup.get(Counter::EnteredGraphs),
            skipped: skipped.collect(),
            stopped: self.stopped,
        };
        if let Err(error) = self.writer.finish(&mut summary) {
            summary.stopped.get_or_insert(describe(&error));
        }
        summary
    }
}

fn describe(error: &Error) -> String {
    printable(error.to_string().as_bytes())
}

/// The value is a union, and only the member in use is kept: the rest is whatever the program's stack held.
fn launch_attribute(bytes: &[u8; ATTRIBUTE_BYTES]) -> Option<Attribute> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let length = match words[0] {
        0 => return None,
        2 | 3 | 5 | 6 | 8 | 10 | 14 => 1,
        4 | 11 => 3,
        _ => 16,
    };
    Some(Attribute { id: words[0], value: words[2..][..length].into() })
}
