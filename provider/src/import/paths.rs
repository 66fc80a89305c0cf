//! From files, folders, globs and brace ranges to a list of files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ferrosql_dataset::{Error, Location, Result};

use super::kind::folder_and_name;
use super::walk;
use super::work::Stop;

const MAX_EXPANSIONS: usize = 1_000_000;

/// The files to take from a folder.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub what: &'static str,
    pub endings: &'static [&'static str],
}

impl Wanted {
    pub fn matches(&self, path: &str) -> bool {
        let end = |ending: &str| path.get(path.len().checked_sub(ending.len())?..);
        self.endings.iter().any(|ending| end(ending).is_some_and(|end| end.eq_ignore_ascii_case(ending)))
    }
}

pub(super) fn local(path: &str) -> Result<PathBuf> {
    Location::parse(path)?.local_path().ok_or_else(|| Error::argument("only local files can be imported").at(path))
}

/// The absolute path of each file, once, in the order given. What a folder or a glob gives is sorted.
pub(super) fn expand(patterns: &[String], wanted: Wanted, stop: &Stop) -> Result<Vec<String>> {
    if patterns.is_empty() {
        return Err(Error::argument("the list of paths is empty"));
    }
    let mut files = Vec::new();
    for pattern in patterns {
        // A name may hold braces or stars of its own.
        let texts = if local(pattern)?.exists() { vec![pattern.clone()] } else { braces(pattern)? };
        for text in texts {
            stop.check()?;
            let found = files_of(&text, wanted, stop)?;
            if found.is_empty() {
                return Err(Error::not_found(format_args!("{text} holds no {}", wanted.what)));
            }
            files.extend(found);
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
    Ok(files)
}

fn files_of(text: &str, wanted: Wanted, stop: &Stop) -> Result<Vec<String>> {
    let path = local(text)?;
    if path.is_dir() {
        let below = walk::files(&path, |name| wanted.matches(name), stop)?;
        let whole = |name: &String| path.join(name).display().to_string();
        return Ok(below.iter().filter(|name| wanted.matches(name)).map(whole).collect());
    }
    if path.exists() {
        // A link keeps its own name, which tells its format and its split; in a download cache its target does not.
        let (_, name) = folder_and_name(text);
        let is_link = Path::new(text).is_symlink();
        let path = if is_link { local(&format!("{}.", &text[..text.len() - name.len()]))?.join(name) } else { path };
        return Ok(vec![path.display().to_string()]);
    }
    if !text.contains(['*', '?', '[']) {
        return Err(Error::not_found(format_args!("{text} does not exist")));
    }
    // The working folder's own name is no pattern.
    let pattern = if text.starts_with("~/") || text.contains("://") { path.display().to_string() } else { text.into() };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut files = Vec::new();
    for found in glob::glob_with(&pattern, options).map_err(|error| Error::argument(error).at(text))? {
        let found = found.map_err(|error| Error::from(std::io::Error::from(error)).at(text))?;
        if !found.exists() {
            return Err(Error::not_found(format_args!("{} is a broken link", found.display())));
        }
        files.extend(files_of(&found.to_string_lossy(), wanted, stop)?);
    }
    // `shards/*` also matches their lists and statistics.
    if files.iter().any(|file| wanted.matches(file)) {
        files.retain(|file| wanted.matches(file));
    }
    if files.is_empty() { Err(Error::not_found(format_args!("no file matches {text}"))) } else { Ok(files) }
}

/// Expands each `{000..009}` and `{train,val}`, as a shell does.
fn braces(pattern: &str) -> Result<Vec<String>> {
    let (mut texts, mut rest) = (vec![String::new()], pattern);
    while let Some((before, (inside, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let range = inside.split_once("..").and_then(|(a, b)| Some((a, a.parse::<u32>().ok()?, b, b.parse().ok()?)));
        let count = range.map_or(inside.split(',').count(), |(_, first, _, last)| first.abs_diff(last) as usize + 1);
        if count.saturating_mul(texts.len()) > MAX_EXPANSIONS {
            return Err(Error::argument(format_args!("{pattern} names more than {MAX_EXPANSIONS} files")));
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
    Ok(texts.into_iter().map(|text| text + rest).collect())
}
