//! A model of either kind, which is told by its contents.

use std::{fmt, fs::File, io::Read, path::Path, sync::Arc};

use planelink::{Error, Link, Plane, Result, Step, Value, Work};
use planelink_network::limits;

use crate::{
    Network, Summary, invalid, planes_named,
    recording::{MAGIC, Recording},
};

/// An ONNX file starts with its version, as field 1 of a protocol buffer.
const ONNX_START: u8 = 0x08;

/// A model file that has been read and checked. None of its code has run.
#[derive(Clone)]
pub struct Model(Kind);

#[derive(Clone)]
enum Kind {
    Network(Network),
    Recording(Arc<Recording>),
}

impl Model {
    /// Reads and checks a file. It runs none of its code.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let facts = path.metadata().map_err(invalid)?;
            if !facts.is_file() {
                return Err(invalid("not a regular file"));
            }
            let folder = std::path::absolute(path).map_err(invalid)?;
            Self::read_from(File::open(path).map_err(invalid)?, facts.len(), folder.parent())
        };
        read().map_err(|error| Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// Whether a file starts as a model does.
    pub fn is_model(path: impl AsRef<Path>) -> bool {
        let mut start = [0; MAGIC.len()];
        path.as_ref().is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && (start == *MAGIC || start[0] == ONNX_START)
    }

    /// Reads and checks a file's bytes. An ONNX file must hold its own weights.
    pub fn read(file: impl Read) -> Result<Self> {
        Self::read_from(file, 0, None)
    }

    fn read_from(mut file: impl Read, least_bytes: u64, folder: Option<&Path>) -> Result<Self> {
        let (mut bytes, cannot_read) = (Vec::new(), |error| invalid(format!("the model cannot be read: {error}")));
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes).map_err(cannot_read)?;
        if bytes == MAGIC {
            return Recording::read(bytes.chain(file)).map(|recording| Self(Kind::Recording(recording.into())));
        }
        if bytes.first() != Some(&ONNX_START) {
            return Err(invalid(match &bytes[..] {
                b"version " => "not a model, but a pointer that Git LFS left; download the file itself",
                [b'P', b'K', ..] | [0x80, ..] => {
                    "not a model, but perhaps PyTorch's weights; planelink.export makes ONNX of a network"
                }
                _ => "not a model; give an ONNX file, or one from planelink.export",
            }));
        }
        if least_bytes <= limits::FILE_BYTES {
            file.take(limits::FILE_BYTES).read_to_end(&mut bytes).map_err(cannot_read)?;
        }
        if least_bytes.max(bytes.len() as u64) > limits::FILE_BYTES {
            return Err(invalid(format!("an ONNX file has at most {} MiB", limits::FILE_BYTES >> 20)));
        }
        Network::read(bytes, folder).map(|network| Self(Kind::Network(network)))
    }

    /// Checks a recording's description in JSON and the data that it refers to, as docs/model-format.md has them.
    pub fn from_parts(description: &[u8], data: Vec<u8>) -> Result<Self> {
        Recording::from_parts(description, data).map(|recording| Self(Kind::Recording(recording.into())))
    }

    /// The bytes of a recording's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        match &self.0 {
            Kind::Recording(recording) => recording.to_bytes(),
            Kind::Network(_) => Err(invalid("an ONNX file is only ever read")),
        }
    }

    /// The network, if it came from ONNX.
    pub fn network(&self) -> Option<&Network> {
        if let Kind::Network(network) = &self.0 { Some(network) } else { None }
    }

    /// Describes the model.
    pub fn summary(&self) -> Summary {
        match &self.0 {
            Kind::Network(network) => network.summary(),
            Kind::Recording(recording) => recording.summary(),
        }
    }

    /// The width and height of its first input when it was exported, if it says.
    pub fn example_size(&self) -> Option<[u32; 2]> {
        match &self.0 {
            Kind::Network(network) => network.0.example_size(),
            Kind::Recording(recording) => {
                Some(&recording.summary().programs[0].inputs[0]).map(|input| [input.width, input.height])
            }
        }
    }

    /// About how many times as wide its first output is as its first input.
    pub fn scale(&self) -> f64 {
        match &self.0 {
            Kind::Network(network) => Some(network.0.scale()).filter(|scale| *scale > 0.0).unwrap_or(1.0),
            Kind::Recording(recording) => {
                let first = &recording.summary().programs[0];
                f64::from(first.outputs[0].width) / f64::from(first.inputs[0].width)
            }
        }
    }

    /// The width and height of the plane `name`, for a frame whose first input has this size.
    pub fn plane_size(&self, name: &str, first_input: [u32; 2]) -> Result<[u32; 2]> {
        match &self.0 {
            Kind::Network(network) => network.plane_size(name, first_input),
            Kind::Recording(recording) => recording.plane_size(name, first_input),
        }
    }

    /// Each value that it takes with a frame, with the numbers that it was exported with.
    pub fn values(&self) -> Result<Vec<(String, Value)>> {
        match &self.0 {
            Kind::Network(network) => network.values(),
            Kind::Recording(recording) => recording.values(),
        }
    }

    /// Whether the link's GPU can run the model. The error says why not.
    pub fn runs_on(&self, link: &Link) -> Result<()> {
        match &self.0 {
            Kind::Network(_) => link.shader_support().map(drop),
            Kind::Recording(recording) => recording.runs_on(link),
        }
    }

    /// Whether its work would run inline, on inputs and then outputs of these sizes.
    pub fn runs_inline(&self, link: &Link, sizes: &[[u32; 2]]) -> bool {
        match &self.0 {
            Kind::Network(_) => link.shader_support().is_ok(),
            Kind::Recording(recording) => recording.runs_inline(link, sizes),
        }
    }

    /// Loads the model as work on `planes`, which has each of its inputs and outputs by name.
    ///
    /// The work serves frames of the planes' sizes now, and smaller ones where it can do so rightly. It refuses any
    /// other. A value that the link lacks is as the model was exported. Each work has a state of its own.
    ///
    /// # Safety
    /// A recording is from someone whom you would let run a program: its kernels can reach all of the GPU's memory. Any
    /// ONNX file will do, and [`Network::work`] takes one safely.
    pub unsafe fn work(&self, link: &mut Link, planes: &[(&str, Plane)]) -> Result<Work> {
        let (steps, why_stream) = self.steps(link, planes, &[])?;
        // SAFETY: our own code keeps to its tensors. The caller trusts a recording's.
        unsafe {
            match why_stream {
                Some(reason) => link.program_on_stream(steps, &reason),
                None => link.program(steps),
            }
        }
    }

    /// The steps of that work, and the reason if they are faster on a stream than inline.
    ///
    /// A value that the link has as `SCOPE.NAME`, for one of `scopes`, takes the place of the one named `NAME`.
    pub fn steps(
        &self,
        link: &mut Link,
        planes: &[(&str, Plane)],
        scopes: &[String],
    ) -> Result<(Vec<Step>, Option<String>)> {
        match &self.0 {
            Kind::Network(network) => Ok((network.compile(link, planes, scopes)?.into_steps(), None)),
            Kind::Recording(recording) => {
                let summary = recording.summary();
                let names = Vec::from_iter(summary.inputs.iter().chain(&summary.outputs).map(|plane| &*plane.name));
                recording.steps(link, &planes_named(&names, planes)?, scopes)
            }
        }
    }
}

impl Network {
    /// Reads and checks an ONNX file, and refuses a model of any other kind.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let network = Model::open(&path)?.network().cloned();
        network.ok_or_else(|| invalid(format!("{}: it is a recording, and not ONNX", path.as_ref().display())))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("is_onnx", &self.network().is_some()).finish_non_exhaustive()
    }
}
