//! The files that a URL names: itself, those below a prefix, or those that match a glob. Messages show a `Location`
//! and never the URL as it was written, which may hold a password or a signature.

use ferrosql_dataset::{Error, ErrorKind, Listed, Location, Result, runtime};
use glob::{MatchOptions, Pattern};

use super::{Found, Wanted, is_clutter, is_glob};

const AS_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Cuts the query string off a web address. Elsewhere a question mark is part of a glob.
pub(crate) fn before_and_query(text: &str) -> (&str, &str) {
    let is_web = text.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()));
    text.split_at(text.find('?').filter(|_| is_web).unwrap_or(text.len()))
}

pub(super) fn files_of(text: &str, location: Location, wanted: Wanted) -> Result<Vec<Found>> {
    if location.is_on_the_web() {
        return on_the_web(before_and_query(text).0, location, wanted).map(|file| vec![file]);
    }
    if let Some(files) = named(&location, wanted)? {
        return Ok(files);
    }
    let (top, url) = (location.resolve("/")?, location.to_string());
    let parts: Vec<&str> = url[top.to_string().len()..].split('/').collect();
    if !parts.iter().any(|part| is_glob(part)) {
        return Err(Error::not_found(format_args!("{location} does not exist")));
    }
    wanted.among_matches(matching(top, &parts, wanted)?, &location)
}

fn on_the_web(path: &str, location: Location, wanted: Wanted) -> Result<Found> {
    if path.contains('*') || path.ends_with('/') || location.name().is_empty() {
        location.require_listable()?;
    }
    match Found::at(location.clone()) {
        // Servers answer for a folder in all sorts of ways.
        Err(error) if !wanted.matches(location.name()) && error.kind() != ErrorKind::Interrupted => {
            let advice = "if it is a folder, name its files, because those on the web and at hf:// cannot be listed";
            Err(Error::new(error.kind(), format_args!("{error}; {advice}")))
        }
        found => found,
    }
}

/// The file of this very name, or the wanted ones below it. `None` if nothing is there.
pub(super) fn named(location: &Location, wanted: Wanted) -> Result<Option<Vec<Found>>> {
    let size = if location.name().is_empty() { None } else { location.size()? };
    let file = size.map(|size| vec![Found { location: location.clone(), size }]);
    // An empty object may only mark a folder.
    if size.is_some_and(|size| size > 0) {
        return Ok(file);
    }
    Ok(below(location, |path| wanted.matches(path))?.or(file))
}

/// `None` if the prefix has no files at all.
fn below(prefix: &Location, is_wanted: impl Fn(&str) -> bool) -> Result<Option<Vec<Found>>> {
    let all = visible_files(prefix)?;
    let wanted = all.iter().filter(|file| is_wanted(&file.path));
    let found = wanted.map(|file| Ok(Found { location: prefix.resolve(&file.path)?, size: file.size }));
    (!all.is_empty()).then(|| found.collect()).transpose()
}

/// Goes down a level at a time, so that only folders which can hold a match are listed.
fn matching(folder: Location, parts: &[&str], wanted: Wanted) -> Result<Vec<Found>> {
    runtime::check_stop()?;
    let pattern = |text: &str| Pattern::new(text).map_err(|error| Error::argument(error).at(format_args!("'{text}'")));
    match parts {
        [] | ["**"] => Ok(named(&folder, wanted)?.unwrap_or_default()),
        ["**", ..] => {
            let pattern = pattern(&parts.join("/"))?;
            let is_match = |path: &str| pattern.matches_with(path, AS_A_SHELL);
            let is_in_a_match = |path: &str| path.match_indices('/').any(|(end, _)| is_match(&path[..end]));
            Ok(below(&folder, |path| is_match(path) || wanted.matches(path) && is_in_a_match(path))?
                .unwrap_or_default())
        }
        [name, rest @ ..] if !is_glob(name) => matching(folder.resolve(name)?, rest, wanted),
        [glob, rest @ ..] => {
            let (pattern, mut files) = (pattern(glob)?, Vec::new());
            for (name, size) in folder.entries()?.into_iter().filter(|(name, _)| pattern.matches_with(name, AS_A_SHELL))
            {
                let location = folder.resolve(&name)?;
                match size {
                    Some(size) => files.extend(rest.is_empty().then_some(Found { location, size })),
                    None => files.extend(matching(location, rest, wanted)?),
                }
            }
            Ok(files)
        }
    }
}

/// The files below a prefix, but for the hidden ones.
pub(crate) fn visible_files(prefix: &Location) -> Result<Vec<Listed>> {
    let mut files = prefix.files_below(usize::MAX)?;
    files.retain(|file| !file.path.split('/').any(is_clutter));
    Ok(files)
}
