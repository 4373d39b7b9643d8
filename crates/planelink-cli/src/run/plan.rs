//! Which file becomes which. Every clash is found here, before anything is written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use same_file::Handle;

use super::numbered::Numbered;
use crate::images::{self, Container, ENDINGS_WRITTEN, KINDS_READ, Series};
use crate::{output, video};

pub struct Job {
    pub input: PathBuf,
    pub output: PathBuf,
    pub source: Source,
    pub sink: Sink,
}

pub enum Source {
    /// One or more, each of which is a frame.
    Images(Vec<PathBuf>),
    Series(Series),
    Video,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Image(Container),
    Series(Container),
    /// A file for each frame.
    Numbered(Container),
    Video,
}

/// What the user says of folders.
#[derive(clap::Args)]
pub struct Folders {
    /// Take the subfolders of a folder too, and make the same ones for the results
    #[arg(short, long)]
    recursive: bool,

    /// The ending of the results in a folder, such as jpg or mkv [default: png for most images, and a video's own]
    #[arg(long, value_name = "ENDING", value_parser = parse_ending)]
    format: Option<String>,
}

fn parse_ending(text: &str) -> anyhow::Result<String> {
    let ending = text.trim().trim_start_matches('.').to_ascii_lowercase();
    let name = Path::new("a").with_extension(ending.replace(std::path::is_separator, "_"));
    ensure!(written_as(&name).is_some() || video::is_named(&name), "expected {ENDINGS_WRITTEN}, or a video's ending");
    Ok(ending)
}

fn written_as(path: &Path) -> Option<Container> {
    Container::of_name(path).filter(|container| container.ending().is_some())
}

impl Source {
    /// What is no image is taken for a video if it looks like one, or if `is_video_wanted`.
    fn of(path: &Path, is_video_wanted: bool) -> Self {
        let is_image = Container::of_content(path).is_ok_and(|found| found.is_some());
        match Series::of(path) {
            Some(series) => Self::Series(series),
            None if !is_image && (is_video_wanted || looks_like_video(path)) => Self::Video,
            None => Self::Images(vec![path.to_owned()]),
        }
    }

    /// How it is written under this name, if it can be.
    fn sink(&self, output: &Path) -> Option<Sink> {
        let is_one = matches!(self, Self::Images(paths) if paths.len() == 1);
        Some(match (self, written_as(output)) {
            (_, Some(container)) if !is_one && Numbered::of(output).is_some() => Sink::Numbered(container),
            (Self::Images(_), Some(container)) if is_one => Sink::Image(container),
            (Self::Images(_), Some(container)) => Sink::Series(container),
            (Self::Series(series), Some(container)) if container.holds(*series) => Sink::Series(container),
            (Self::Series(_), Some(container)) => Sink::Image(container),
            _ => return video::is_named(output).then_some(Sink::Video),
        })
    }
}

fn looks_like_video(path: &Path) -> bool {
    images::kind_of(path).map_or(video::is_named(path) && Container::of_name(path).is_none(), |(_, is_video)| is_video)
}

impl Sink {
    pub fn container(self) -> Option<Container> {
        match self {
            Self::Image(container) | Self::Series(container) | Self::Numbered(container) => Some(container),
            Self::Video => None,
        }
    }
}

impl Job {
    pub fn make_folder(&self) -> io::Result<()> {
        self.output.parent().filter(|folder| !folder.as_os_str().is_empty()).map_or(Ok(()), fs::create_dir_all)
    }
}

pub struct Plan {
    pub jobs: Vec<Job>,
    /// Where the results go, if the output is a folder. It may not exist yet.
    pub folder: Option<PathBuf>,
}

impl Plan {
    pub fn new(inputs: &[PathBuf], output: &Path, folders: &Folders) -> anyhow::Result<Self> {
        // Each with the subfolder that it was found in.
        let mut files = Vec::new();
        for input in inputs {
            let named = || input.display().to_string();
            match Numbered::of(input).filter(|_| !input.exists()) {
                Some(names) => {
                    let found = names.files().with_context(named)?;
                    ensure!(!found.is_empty(), "{}: no file has such a name", named());
                    files.extend(found.into_iter().map(|path| (path, PathBuf::new())));
                }
                None if input.metadata().with_context(named)?.is_dir() => {
                    files.extend(files_in(input, folders.recursive, output).with_context(named)?);
                }
                None => files.push((input.clone(), PathBuf::new())),
            }
        }
        let wants_folder = output.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator);
        let is_joined = video::is_named(output) || written_as(output).is_some() && Numbered::of(output).is_some();
        let source = match inputs {
            _ if wants_folder => None,
            [input] if !input.is_dir() && input.exists() => Some(Source::of(input, video::is_named(output))),
            _ => is_joined.then(|| Source::Images(files.iter().map(|(path, _)| path.clone()).collect())),
        };
        let plan = match source {
            Some(source) => Self { jobs: vec![single(&inputs[0], source, output)?], folder: None },
            None => Self { jobs: several(files, output, folders.format.as_deref())?, folder: Some(output.to_owned()) },
        };
        plan.spare_inputs()?;
        Ok(plan)
    }

    /// Refuses to replace an input, under whatever name or link.
    fn spare_inputs(&self) -> anyhow::Result<()> {
        let files = self.jobs.iter().flat_map(|job| {
            if let Source::Images(paths) = &job.source { paths } else { std::slice::from_ref(&job.input) }
        });
        let inputs: HashMap<u64, &Path> = files.filter_map(|path| Some((identity(path)?, &**path))).collect();
        let outputs = |job: &Job| match Numbered::of(&job.output).filter(|_| matches!(job.sink, Sink::Numbered(_))) {
            Some(names) => names.files().unwrap_or_default(),
            None => vec![job.output.clone()],
        };
        for output in &Vec::from_iter(self.jobs.iter().flat_map(outputs)) {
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

/// A file that only its name calls an image is taken too, so that its damage is reported. Earlier results in a
/// subfolder are not.
fn files_in(folder: &Path, is_recursive: bool, output: &Path) -> anyhow::Result<Vec<(PathBuf, PathBuf)>> {
    let is_passed_over = |entry: &walkdir::DirEntry| {
        let is_output = entry.file_type().is_dir() && same_file::is_same_file(entry.path(), output).unwrap_or(false);
        is_output || entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = walkdir::WalkDir::new(folder).min_depth(1).max_depth(if is_recursive { usize::MAX } else { 1 });
    let walk = walk.sort_by(|one, other| alphanumeric_sort::compare_path(one.path(), other.path()));
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_passed_over(entry)) {
        let path = entry?.into_path();
        let is_image = || Container::of_name(&path).is_some() || matches!(Container::of_content(&path), Ok(Some(_)));
        if !path.is_dir() && (is_image() || looks_like_video(&path)) {
            let within =
                path.parent().and_then(|parent| parent.strip_prefix(folder).ok()).unwrap_or(Path::new("")).to_owned();
            files.push((path, within));
        } else if let Some((kind, _)) = images::kind_of(&path) {
            output::note(format_args!("note: {} is left out, as it is of the kind {kind}", path.display()));
        }
    }
    ensure!(!files.is_empty(), "the folder holds no image or video: no {KINDS_READ}");
    Ok(files)
}

fn single(input: &Path, source: Source, output: &Path) -> anyhow::Result<Job> {
    let (name, endings) = (output.display(), ENDINGS_WRITTEN);
    let sink = source.sink(output).with_context(|| match source {
        Source::Video => format!("{name}: a video's result is named as out.mp4 is, or as frames/%05d.png"),
        _ => format!("{name}: the output must end in {endings}, or in / for a folder; or for a video, as in .mp4"),
    })?;
    if let Some(folder) = output.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        ensure!(
            folder.is_dir() || matches!(sink, Sink::Numbered(_)),
            "{name}: there is no folder {}",
            folder.display()
        );
    }
    Ok(Job { input: input.to_owned(), output: output.to_owned(), source, sink })
}

fn several(inputs: Vec<(PathBuf, PathBuf)>, folder: &Path, format: Option<&str>) -> anyhow::Result<Vec<Job>> {
    let is_file =
        folder.exists() || written_as(folder).is_some() && !folder.to_string_lossy().ends_with(std::path::is_separator);
    ensure!(
        folder.is_dir() || !is_file,
        "{}: with several inputs or a folder, the output must be a folder",
        folder.display()
    );
    let mut jobs =
        Vec::from_iter(inputs.into_iter().map(|(input, within)| in_folder(input, &folder.join(within), format)));

    // Beside a.png, a.jpg becomes a.jpg.png.
    let mut claims = HashMap::new();
    jobs.iter().for_each(|job| *claims.entry(name_key(&job.output)).or_insert(0) += 1);
    for job in jobs.iter_mut().filter(|job| claims[&name_key(&job.output)] > 1) {
        if job.input.extension() != job.output.extension() {
            let name = job.output.with_file_name(job.input.file_name().unwrap_or_default());
            job.output = name.with_added_extension(job.output.extension().unwrap_or_default());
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

/// `format` is for the files that can be written so: images by an image's ending, and videos by a video's.
fn in_folder(input: PathBuf, folder: &Path, format: Option<&str>) -> Job {
    let (source, container) = (Source::of(&input, false), Container::of_content(&input).ok().flatten());
    let usual = match source {
        Source::Video if video::is_named(&input) => input.extension().and_then(|ending| ending.to_str()),
        Source::Video => Some("mkv"),
        Source::Series(_) => container.and_then(Container::ending),
        Source::Images(_) => container.map(Container::for_result).and_then(Container::ending),
    };
    // In a name such as frame.0001, what follows the dot is no extension.
    let has_ending = Container::of_name(&input).is_some() || matches!(source, Source::Video);
    let stem = folder.join(if has_ending { input.file_stem() } else { input.file_name() }.unwrap_or_default());
    let written = |ending: &str| {
        let output = stem.with_added_extension(ending);
        let sink = match source {
            Source::Images(_) => written_as(&output).map(Sink::Image),
            _ => source.sink(&output).filter(|sink| !matches!(sink, Sink::Numbered(_))),
        };
        sink.map(|sink| (output, sink))
    };
    let found = format.and_then(written).or_else(|| usual.and_then(written));
    let (output, sink) = found.unwrap_or_else(|| (stem.with_added_extension("png"), Sink::Image(Container::Png)));
    Job { input, output, source, sink }
}

/// Equal for two paths that the system takes as one.
fn name_key(path: &Path) -> PathBuf {
    if cfg!(windows) { path.to_string_lossy().to_lowercase().into() } else { path.to_owned() }
}
