//! Which file becomes which. Every clash is found here, before anything is written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use same_file::Handle;

use crate::images::{self, Container, KINDS_READ};
use crate::{output, video};

pub struct Job {
    pub input: PathBuf,
    pub output: PathBuf,
    /// `None` for a video.
    pub container: Option<Container>,
}

pub struct Plan {
    pub jobs: Vec<Job>,
    /// Where the results go, if the output is a folder. It may not exist yet.
    pub folder: Option<PathBuf>,
}

impl Plan {
    pub fn new(inputs: &[PathBuf], output: &Path) -> anyhow::Result<Self> {
        let mut files = Vec::new();
        for input in inputs {
            let named = || input.display().to_string();
            match input.metadata().with_context(named)?.is_dir() {
                true => files.extend(images_in(input).with_context(named)?),
                false => files.push(input.clone()),
            }
        }

        let wants_folder = output.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator);
        let plan = match inputs {
            [input] if !input.is_dir() && !wants_folder => Self { jobs: vec![single(input, output)?], folder: None },
            _ => Self { jobs: several(files, output)?, folder: Some(output.to_owned()) },
        };
        plan.spare_inputs()?;
        Ok(plan)
    }

    /// Refuses to replace an input, under whatever name or link.
    fn spare_inputs(&self) -> anyhow::Result<()> {
        let inputs: HashMap<u64, &Path> =
            self.jobs.iter().filter_map(|job| Some((identity(&job.input)?, &*job.input))).collect();
        for Job { output, .. } in &self.jobs {
            if let Some(input) = identity(output).and_then(|identity| inputs.get(&identity)) {
                bail!(
                    "{}: writing it would replace the input {}; choose another output",
                    output.display(),
                    input.display()
                );
            }
        }
        Ok(())
    }
}

/// The same number for every name of one file. A hash, as thousands of handles could not all stay open.
fn identity(path: &Path) -> Option<u64> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let handle = path.is_file().then(|| Handle::from_path(path).ok())??;
    Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(handle))
}

/// A file that only its name calls an image is taken too, so that its damage is reported.
fn images_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    alphanumeric_sort::sort_path_slice(&mut paths);
    paths.retain(|path| {
        if path.is_dir() || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            return false;
        }
        let is_image = Container::of_name(path).is_some() || matches!(Container::of_content(path), Ok(Some(_)));
        if !is_image && let Some((kind, _)) = images::kind_of(path) {
            output::note(format_args!("note: {} is left out, as it is of the kind {kind}", path.display()));
        }
        is_image
    });
    ensure!(!paths.is_empty(), "the folder holds no image: no {KINDS_READ}");
    Ok(paths)
}

fn single(input: &Path, output: &Path) -> anyhow::Result<Job> {
    let container = match Container::of_name(output) {
        Some(container @ (Container::Png | Container::Exr | Container::Npy)) => Some(container),
        _ if video::is_named(output) && Container::of_content(input).is_ok_and(|found| found.is_none()) => None,
        _ => bail!(
            "{}: the output must end in .png, .exr or .npy, or in / for a folder; or for a video, as in .mp4",
            output.display()
        ),
    };
    if let Some(folder) = output.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        ensure!(folder.is_dir(), "{}: there is no folder {}", output.display(), folder.display());
    }
    Ok(Job { input: input.to_owned(), output: output.to_owned(), container })
}

fn several(inputs: Vec<PathBuf>, folder: &Path) -> anyhow::Result<Vec<Job>> {
    let is_file = folder.exists()
        || matches!(Container::of_name(folder), Some(Container::Png | Container::Jpeg | Container::Exr))
            && !folder.to_string_lossy().ends_with(std::path::is_separator);
    ensure!(
        folder.is_dir() || !is_file,
        "{}: with several inputs or a folder, the output must be a folder",
        folder.display()
    );

    let mut jobs: Vec<Job> = inputs.into_iter().map(|input| in_folder(input, folder)).collect();
    // Beside a.png, a.jpg becomes a.jpg.png.
    let mut claims = HashMap::new();
    jobs.iter().for_each(|job| *claims.entry(name_key(&job.output)).or_insert(0) += 1);
    for job in jobs.iter_mut().filter(|job| claims[&name_key(&job.output)] > 1) {
        if job.input.extension() != job.output.extension() {
            job.output =
                folder.join(job.input.file_name().unwrap_or_default()).with_added_extension(extension(job.container));
        }
    }

    let mut owners = HashMap::new();
    for Job { input, output, .. } in &jobs {
        if let Some(other) = owners.insert(name_key(output), input) {
            bail!("{} and {} would both be written to {}", other.display(), input.display(), output.display());
        }
    }
    Ok(jobs)
}

fn in_folder(input: PathBuf, folder: &Path) -> Job {
    let container = Some(Container::of_content(&input).ok().flatten().map_or(Container::Png, Container::for_result));
    // In a name such as frame.0001, what follows the dot is no extension.
    let stem = if Container::of_name(&input).is_some() { input.file_stem() } else { input.file_name() };
    let output = folder.join(stem.unwrap_or_default()).with_added_extension(extension(container));
    Job { input, output, container }
}

fn extension(container: Option<Container>) -> &'static str {
    match container {
        Some(Container::Exr) => "exr",
        Some(Container::Npy) => "npy",
        _ => "png",
    }
}

/// Equal for two paths that the system takes as one.
fn name_key(path: &Path) -> PathBuf {
    if cfg!(windows) { path.to_string_lossy().to_lowercase().into() } else { path.to_owned() }
}
