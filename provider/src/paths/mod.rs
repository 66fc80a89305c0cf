//! From files, folders, globs and brace ranges to a list of files.

mod names;
pub(crate) mod splits;
pub(crate) mod urls;
pub(crate) mod walk;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use ferrosql_dataset::{Access, Error, Location, OpenFile, Result, parallel, runtime};

pub(crate) use self::names::{folder_and_name, is_clutter, stem_and_extension};

const MAX_EXPANSIONS: usize = 1_000_000;

/// The files to take from a folder.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub what: &'static str,
    pub endings: &'static [&'static str],
}

impl Wanted {
    pub fn matches(&self, path: &str) -> bool {
        let end = |ending: &str| path.get(path.len().checked_sub(ending.len())?..);
        self.endings.iter().any(|ending| end(ending).is_some_and(|end| end.eq_ignore_ascii_case(ending)))
    }

    /// What to take of the files that match `glob`: `shards/*` also matches their lists and statistics.
    pub fn among_matches(&self, mut files: Vec<Found>, glob: impl Display) -> Result<Vec<Found>> {
        if files.iter().any(|file| self.matches(file.location.name())) {
            files.retain(|file| self.matches(file.location.name()));
        }
        if files.is_empty() { Err(Error::not_found(format_args!("no file matches {glob}"))) } else { Ok(files) }
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Found {
    #[serde(with = "ferrosql_dataset::wire::location")]
    pub location: Location,
    pub size: u64,
}

impl Found {
    pub fn at(location: Location) -> Result<Self> {
        Ok(Self { size: OpenFile::open(&location).map_err(|error| error.at(&location))?.size(), location })
    }
}

/// How many of these files are worth reading at once.
pub(crate) fn parallelism(files: &[Found]) -> usize {
    files.iter().find(|file| file.location.is_remote()).or(files.first()).map_or(1, |file| file.location.parallelism())
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Each file once, in the order given. What a folder or a glob gives is sorted.
pub(crate) fn expand(patterns: &[String], wanted: Wanted, access: &Access) -> Result<Vec<Found>> {
    if patterns.is_empty() {
        return Err(Error::argument("the list of paths is empty"));
    }
    let (mut texts, mut threads) = (Vec::new(), 1);
    for pattern in patterns {
        runtime::check_stop()?;
        let (location, (path, query)) = (access.locate(pattern)?, urls::before_and_query(pattern));
        threads = if location.is_remote() { location.parallelism() } else { threads };
        // A name may hold braces of its own.
        if !path.contains('{') || exists(&location, wanted) {
            texts.push(pattern.clone());
        } else {
            let too_many = || Error::argument(format_args!("{location} names more than {MAX_EXPANSIONS} files"));
            texts.extend(braces(path).ok_or_else(too_many)?.into_iter().map(|text| text + query));
        }
    }
    let files = parallel::concurrently(&texts, threads, |text| {
        runtime::check_stop()?;
        let location = access.locate(text)?;
        let found = match location.local_path() {
            Some(path) => on_disk(text, &path, wanted)?,
            None => urls::files_of(text, location.clone(), wanted)?,
        };
        if found.is_empty() {
            Err(Error::not_found(format_args!("{location} holds no {}", wanted.what)))
        } else {
            Ok(found)
        }
    })?;
    let mut seen = HashSet::new();
    Ok(files.into_iter().flatten().filter(|file| seen.insert(file.location.to_string())).collect())
}

fn exists(location: &Location, wanted: Wanted) -> bool {
    match location.local_path() {
        Some(path) => path.exists(),
        None => !location.is_on_the_web() && matches!(urls::named(location, wanted), Ok(Some(_))),
    }
}

/// `path` is `text`, absolute and with its links resolved.
fn on_disk(text: &str, path: &Path, wanted: Wanted) -> Result<Vec<Found>> {
    if path.is_dir() {
        let (folder, below) = (Location::parse(text)?, walk::files(path, |name| wanted.matches(name))?);
        return below.iter().filter(|name| wanted.matches(name)).map(|name| Found::at(folder.resolve(name)?)).collect();
    }
    if let Ok(about) = path.metadata() {
        // A link keeps its own name, which tells its format and its split; in a download cache its target does not.
        let (_, name) = folder_and_name(text);
        let of_link = || Location::parse(&format!("{}.", &text[..text.len() - name.len()]))?.resolve(name);
        let location = if Path::new(text).is_symlink() { of_link() } else { Location::parse(text) }?;
        return Ok(vec![Found { location, size: about.len() }]);
    }
    if !is_glob(text) {
        return Err(Error::not_found(format_args!("{text} does not exist")));
    }
    // The working folder's own name is no pattern.
    let pattern = if text.starts_with("~/") || text.contains("://") { path.display().to_string() } else { text.into() };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut files = Vec::new();
    for found in glob::glob_with(&pattern, options).map_err(|error| Error::argument(error).at(text))? {
        let found = found.map_err(|error| Error::from(std::io::Error::from(error)).at(text))?;
        let Ok(target) = found.canonicalize() else {
            return Err(Error::not_found(format_args!("{} is a broken link", found.display())));
        };
        files.extend(on_disk(&found.to_string_lossy(), &target, wanted)?);
    }
    wanted.among_matches(files, text)
}

/// Expands each `{000..009}` and `{train,val}`, as a shell does. `None` if that gives too many.
fn braces(pattern: &str) -> Option<Vec<String>> {
    let (mut texts, mut rest) = (vec![String::new()], pattern);
    while let Some((before, (inside, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let range = inside.split_once("..").and_then(|(a, b)| Some((a, a.parse::<u32>().ok()?, b, b.parse().ok()?)));
        let count = range.map_or(inside.split(',').count(), |(_, first, _, last)| first.abs_diff(last) as usize + 1);
        if count.saturating_mul(texts.len()) > MAX_EXPANSIONS {
            return None;
        }
        let choices: Vec<String> = match range {
            Some((a, first, b, last)) => {
                let is_padded = [a, b].iter().any(|bound| bound.len() > 1 && bound.starts_with('0'));
                let width = if is_padded { a.len().max(b.len()) } else { 0 };
                let number = |step| if first <= last { first + step } else { first - step };
                (0..count as u32).map(|step| format!("{:0width$}", number(step))).collect()
            }
            None if count > 1 => inside.split(',').map(str::to_owned).collect(),
            None => vec![format!("{{{inside}}}")],
        };
        texts = texts.iter().flat_map(|text| choices.iter().map(move |end| format!("{text}{before}{end}"))).collect();
        rest = after;
    }
    Some(texts.into_iter().map(|text| text + rest).collect())
}
