//! Routes, and the choice between them.

mod choose;

use std::{fmt, str::FromStr};

pub(crate) use choose::{Machine, Mover, Needs, Path, Refusal, Request, ShaderNeeds, Verdict, path_on};

use crate::Error;

/// Where the work finds a plane, fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// In the texture itself, with no copy.
    Image,
    /// In a linear buffer on the GPU.
    Buffer,
    /// In mapped host memory.
    Host,
}

/// How the graphics queue and the work wait for each other, fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Synchronization {
    /// The shaders and kernels are recorded among the graphics commands.
    Inline,
    /// Both sides wait on the GPU.
    Semaphore,
    /// A thread of the link waits and signals.
    Worker,
}

/// How a frame travels, written `MEMORY+SYNC`. It is named after the frame's slowest plane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    memory: Memory,
    sync: Synchronization,
}

impl Route {
    /// `image+inline`
    pub const IMAGE_INLINE: Self = Self { memory: Memory::Image, sync: Synchronization::Inline };
    /// `buffer+inline`
    pub const BUFFER_INLINE: Self = Self { memory: Memory::Buffer, sync: Synchronization::Inline };
    /// `image+semaphore`
    pub const IMAGE_SEMAPHORE: Self = Self { memory: Memory::Image, sync: Synchronization::Semaphore };
    /// `buffer+semaphore`
    pub const BUFFER_SEMAPHORE: Self = Self { memory: Memory::Buffer, sync: Synchronization::Semaphore };
    /// `image+worker`
    pub const IMAGE_WORKER: Self = Self { memory: Memory::Image, sync: Synchronization::Worker };
    /// `buffer+worker`
    pub const BUFFER_WORKER: Self = Self { memory: Memory::Buffer, sync: Synchronization::Worker };
    /// `host+worker`
    pub const HOST_WORKER: Self = Self { memory: Memory::Host, sync: Synchronization::Worker };

    /// Every route, in the order that a link tries them.
    pub const ALL: &[Route] = &[
        Self::IMAGE_INLINE,
        Self::BUFFER_INLINE,
        Self::IMAGE_SEMAPHORE,
        Self::BUFFER_SEMAPHORE,
        Self::IMAGE_WORKER,
        Self::BUFFER_WORKER,
        Self::HOST_WORKER,
    ];

    /// The memory of the slowest plane.
    pub const fn memory(self) -> Memory {
        self.memory
    }

    /// How the two sides wait.
    pub const fn sync(self) -> Synchronization {
        self.sync
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Image => "image",
            Self::Buffer => "buffer",
            Self::Host => "host",
        })
    }
}

impl fmt::Display for Synchronization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Inline => "inline",
            Self::Semaphore => "semaphore",
            Self::Worker => "worker",
        })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}+{}", self.memory, self.sync))
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|route| route.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            let names: Vec<String> = Self::ALL.iter().map(Route::to_string).collect();
            Error::invalid(format!("\"{text}\" is not a route; the routes are {}", names.join(", ")))
        })
    }
}

/// The route that a frame takes, and why no faster one will do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The route taken.
    pub route: Route,
    /// Each plane's name and memory.
    pub planes: Vec<(String, Memory)>,
    /// Each faster route, and the reason against it.
    pub passed_over: Vec<(Route, String)>,
    /// What else slows the frame, such as an OpenGL driver that shares no memory.
    pub notes: Vec<String>,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let planes: Vec<String> = self.planes.iter().map(|(name, memory)| format!("{name}: {memory}")).collect();
        write!(f, "{} ({})", self.route, planes.join(", "))?;
        self.passed_over.chunk_by(|one, next| one.1 == next.1).try_for_each(|alike| {
            let routes: Vec<String> = alike.iter().map(|(route, _)| route.to_string()).collect();
            write!(f, "\n  not {}: {}", routes.join(", "), alike[0].1)
        })?;
        self.notes.iter().try_for_each(|note| write!(f, "\n  {note}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_gives_each_reason_once() {
        let passed_over = Route::ALL.iter().copied().zip(["a", "a", "b"].map(String::from)).collect();
        let (planes, notes) = (vec![("in".into(), Memory::Buffer)], vec!["c".into()]);
        let choice = Choice { route: Route::ALL[3], planes, passed_over, notes };
        assert_eq!(
            choice.to_string(),
            "buffer+semaphore (in: buffer)\n  not image+inline, buffer+inline: a\n  not image+semaphore: b\n  c"
        );
    }
}
