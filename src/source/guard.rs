//! Keeps mount points and outputs away from Kafka's data.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::log_dir::is_root_file;
use super::tier::ObjectName;
use super::view::Source;
use crate::log::FileName;
use crate::storage::Location;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{} is or lies inside the source {}; name a place outside it (is the last argument missing?)", .0.display(), .1.display())]
    InsideSource(PathBuf, PathBuf),
    #[error("{} contains the source {}; name a place outside it", .0.display(), .1.display())]
    ContainsSource(PathBuf, PathBuf),
    #[error("{} is too close to Kafka's data: there is {}; name a place outside it (is the last argument missing?)", .0.display(), .1.display())]
    KafkaData(PathBuf, PathBuf),
    #[error("{} is not empty; name a new or empty folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    Unusable(PathBuf, io::Error),
}

impl Source {
    #[cfg(feature = "export")]
    pub fn check_destination(&self, path: &Path) -> Result<PathBuf, Refusal> {
        check_destination(self.paths(), path)
    }

    pub fn check_empty_destination(&self, path: &Path) -> Result<PathBuf, Refusal> {
        check_empty_destination(self.paths(), path)
    }
}

/// Where `path` really is, unless it is, lies inside or contains a source or any other Kafka
/// directory. It need not exist.
fn check_destination(sources: &[Location], path: &Path) -> Result<PathBuf, Refusal> {
    let resolved = check_not_inside(sources, path)?;
    if let Some(source) = sources.iter().find(|it| it.real().starts_with(&resolved)) {
        return Err(Refusal::ContainsSource(
            path.to_owned(),
            source.to_path_buf(),
        ));
    }
    let above = resolved.ancestors().find_map(|folder| {
        let entries = Location::local(folder).list().ok()?;
        let entry = entries
            .into_iter()
            .find(|entry| is_kafka_file(&entry.name))?;
        Some(folder.join(entry.name))
    });
    let below = || {
        let mut entries = WalkDir::new(&resolved).min_depth(2).into_iter().flatten();
        entries
            .find(|entry| is_kafka_file(entry.file_name()))
            .map(|entry| entry.into_path())
    };
    match above.or_else(below) {
        Some(file) => Err(Refusal::KafkaData(path.to_owned(), file)),
        None => Ok(resolved),
    }
}

/// Where `path` really is, unless it is or lies inside a source.
pub(super) fn check_not_inside(sources: &[Location], path: &Path) -> Result<PathBuf, Refusal> {
    let resolved = resolve(path).map_err(|e| Refusal::Unusable(path.to_owned(), e))?;
    // By identity, so that a bind mount is no way round.
    let ancestors: Vec<_> = resolved
        .ancestors()
        .filter_map(|path| Location::local(path).id())
        .collect();
    for source in sources {
        if source.id().is_some_and(|id| ancestors.contains(&id)) {
            return Err(Refusal::InsideSource(path.to_owned(), source.to_path_buf()));
        }
    }
    Ok(resolved)
}

/// As `check_destination`, and `path` must be an empty folder if it exists.
pub fn check_empty_destination(sources: &[Location], path: &Path) -> Result<PathBuf, Refusal> {
    let resolved = check_destination(sources, path)?;
    match Location::local(&resolved).list() {
        Ok(entries) if entries.is_empty() => Ok(resolved),
        Ok(_) => Err(Refusal::NotEmpty(path.to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(resolved),
        Err(error) => Err(Refusal::Unusable(path.to_owned(), error)),
    }
}

fn is_kafka_file(name: &OsStr) -> bool {
    is_root_file(name) || FileName::parse(name).is_some() || ObjectName::parse(name).is_some()
}

/// Follows links as far as `path` exists, and the rest as creating it would.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            other => resolved.push(other),
        }
        match resolved.canonicalize() {
            Ok(real) => resolved = real,
            Err(error) if error.kind() == io::ErrorKind::NotFound && !resolved.is_symlink() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(resolved)
}
