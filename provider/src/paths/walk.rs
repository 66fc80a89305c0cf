//! The files below a folder.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ferrosql_dataset::{Error, Result, runtime};
use walkdir::{DirEntry, WalkDir};

use super::is_clutter;

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| is_clutter(&name.to_string_lossy()))
}

/// Their paths below `root`, sorted folder by folder. Links are followed, to each folder once.
///
/// A broken link or a name that is not UTF-8 is an error if the file `matters`, and else left out.
pub(crate) fn files(root: &Path, matters: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let root = root.canonicalize().map_err(|error| Error::from(error).at(root.display()))?;
    // A link to a folder that is reached anyway would list its files twice.
    let mut linked: HashSet<PathBuf> = HashSet::new();
    let mut is_new = |entry: &DirEntry| {
        let is_walked = |target: &Path| target.strip_prefix(&root).is_ok_and(|below| !below.ancestors().any(is_hidden));
        !(entry.path_is_symlink() && entry.file_type().is_dir())
            || entry
                .path()
                .canonicalize()
                .is_ok_and(|target| !is_walked(&target) && !root.starts_with(&target) && linked.insert(target))
    };
    // Neighbours differ only in their names, and whole paths compare faster than names can be cut out of them.
    let walk = WalkDir::new(&root).sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    let walk = walk.min_depth(1).follow_links(true).into_iter();
    let (mut files, below_root) = (Vec::new(), root.join("").as_os_str().len());
    for entry in walk.filter_entry(|entry| !is_hidden(entry.path()) && is_new(entry)) {
        runtime::check_stop()?;
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                match str::from_utf8(&entry.path().as_os_str().as_bytes()[below_root..]) {
                    Ok(relative) => files.push(relative.to_owned()),
                    _ if matters(&entry.path().to_string_lossy()) => {
                        return Err(Error::argument("its name is not UTF-8; rename it").at(entry.path().display()));
                    }
                    _ => {}
                }
            }
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(&root).to_owned();
                let is_harmless = error.loop_ancestor().is_some()
                    || (path != root && is_hidden(&path))
                    || !(matters(&path.to_string_lossy()) || path.is_dir());
                if let Some(cause) = error.into_io_error().filter(|_| !is_harmless) {
                    return Err(Error::from(cause).at(path.display()));
                }
            }
        }
    }
    Ok(files)
}
