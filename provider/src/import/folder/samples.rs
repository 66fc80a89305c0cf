//! Which files make up each row.

use std::collections::HashMap;

use ferrosql_dataset::{Error, Result};

use super::metadata::{Entry, is_metadata_file};
use crate::import::fields::Fields;
use crate::import::kind::Kind;
use crate::paths::stem_and_extension;

#[derive(Clone)]
pub(super) struct Row {
    /// The file that gives the row its name, split and class.
    pub file: usize,
    /// Whether the name needs its extension, because another row has the same stem.
    pub keeps_extension: bool,
    /// Each field with its file.
    pub parts: Vec<(usize, usize)>,
    /// Its row in the metadata.
    pub entry: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Media,
    /// The first file that a metadata row names, whatever its kind.
    Named,
    /// Only ever a further file of a metadata row, as a mask is.
    Attached,
    Other,
}

/// The samples that the names of the files give, before any metadata is joined on.
struct Samples<'a> {
    files: &'a [String],
    rows: Vec<Row>,
    /// The rows of each stem, which are neighbours in `rows`.
    by_stem: HashMap<&'a str, std::ops::Range<usize>>,
}

/// The rows in the order of their files. A file that several metadata rows name has a row for each.
pub(super) fn rows(files: &[String], entries: &[Entry], sidecars: bool, fields: &mut Fields) -> Result<Vec<Row>> {
    let kinds: Vec<Kind> = files.iter().map(|file| Kind::of_path(file)).collect();
    let mut roles: Vec<Role> =
        kinds.iter().map(|kind| if kind.is_media() { Role::Media } else { Role::Other }).collect();
    entries.iter().flat_map(|entry| &entry.files[1..]).for_each(|(_, file)| roles[*file] = Role::Attached);
    entries.iter().for_each(|entry| roles[entry.files[0].1] = Role::Named);

    let mut samples = Samples::group(files, &kinds, &roles, fields)?;
    for file in (0..files.len()).filter(|&file| sidecars && roles[file] == Role::Other) {
        samples.attach(file, fields)?;
    }
    let mut rows = if entries.is_empty() { samples.rows } else { samples.join(entries, fields)? };
    rows.sort_by_key(|row| row.file);
    for row in &rows {
        fields.note_together(row.parts.iter().map(|(field, _)| *field));
        for (position, (field, file)) in row.parts.iter().enumerate() {
            if let Some((_, other)) = row.parts[..position].iter().find(|(other, _)| other == field) {
                let (one, other) = (&files[*other], &files[*file]);
                return Err(Error::argument(format_args!("{one} and {other} would fill one cell; remove one")));
            }
        }
    }
    Ok(rows)
}

impl<'a> Samples<'a> {
    /// Files of one stem are one sample, unless two are of one kind or have metadata rows: then each is its own.
    fn group(files: &'a [String], kinds: &[Kind], roles: &[Role], fields: &mut Fields) -> Result<Self> {
        let stem = |file: usize| stem_and_extension(&files[file]).0;
        let is_main = |&file: &usize| matches!(roles[file], Role::Media | Role::Named);
        let mut mains: Vec<(&str, usize)> = (0..files.len()).filter(is_main).map(|file| (stem(file), file)).collect();
        mains.sort();
        let (mut rows, mut by_stem) = (Vec::with_capacity(mains.len()), HashMap::with_capacity(mains.len()));
        for group in mains.chunk_by(|a, b| a.0 == b.0) {
            let are_rivals = |a: usize, b: usize| kinds[a] == kinds[b] || [roles[a], roles[b]] == [Role::Named; 2];
            let is_parted = (1..group.len()).any(|at| group[..at].iter().any(|other| are_rivals(other.1, group[at].1)));
            let first_row = rows.len();
            for sample in group.chunks(if is_parted { 1 } else { group.len() }) {
                let part = |&(_, file): &(_, usize)| Ok((field_of("", &files[file], fields)?, file));
                let parts = sample.iter().map(part).collect::<Result<_>>()?;
                let (_, file) = *sample.iter().find(|(_, file)| roles[*file] == Role::Named).unwrap_or(&sample[0]);
                rows.push(Row { file, keeps_extension: is_parted, parts, entry: None });
            }
            by_stem.insert(group[0].0, first_row..rows.len());
        }
        Ok(Self { files, rows, by_stem })
    }

    /// `x.txt` and `x.en.txt` belong to every sample of the stem `x`, and `x.jpg.txt` to the one with `x.jpg`.
    fn attach(&mut self, file: usize, fields: &mut Fields) -> Result<()> {
        let path = self.files[file].as_str();
        let (stem, extension) = stem_and_extension(path);
        if extension.is_empty() || is_metadata_file(path) {
            return Ok(());
        }
        let (owners, field) = match (self.by_stem.get(stem), self.by_stem.get(stem_and_extension(stem).0)) {
            (Some(rows), _) => (rows.clone(), extension),
            (None, Some(rows)) => {
                let has_file = |&row: &usize| self.rows[row].parts.iter().any(|(_, file)| self.files[*file] == stem);
                let prefixed = (rows.clone(), &path[stem_and_extension(stem).0.len() + 1..]);
                rows.clone().find(has_file).map_or(prefixed, |row| (row..row + 1, extension))
            }
            (None, None) => return Ok(()),
        };
        let field = fields.find_or_add(field)?;
        self.rows[owners].iter_mut().for_each(|row| row.parts.push((field, file)));
        Ok(())
    }

    fn join(self, entries: &[Entry], fields: &mut Fields) -> Result<Vec<Row>> {
        let by_file: HashMap<usize, usize> = self.rows.iter().enumerate().map(|(at, row)| (row.file, at)).collect();
        let (mut rows, mut is_named) = (Vec::with_capacity(self.rows.len()), vec![false; self.rows.len()]);
        for (position, entry) in entries.iter().enumerate() {
            let sample = by_file[&entry.files[0].1];
            is_named[sample] = true;
            let mut row = Row { entry: Some(position), ..self.rows[sample].clone() };
            row.parts.retain(|(_, file)| *file != row.file);
            for (column, file) in &entry.files {
                row.parts.push((field_of(column, &self.files[*file], fields)?, *file));
            }
            rows.push(row);
        }
        rows.extend(self.rows.into_iter().zip(is_named).filter(|(_, is_named)| !is_named).map(|(row, _)| row));
        Ok(rows)
    }
}

/// `column` is what stands before `_file_name` in the metadata, if anything does.
fn field_of(column: &str, path: &str, fields: &mut Fields) -> Result<usize> {
    let extension = Some(stem_and_extension(path).1).filter(|extension| !extension.is_empty()).unwrap_or("file");
    if column.is_empty() { fields.find_or_add(extension) } else { fields.find_or_add(&format!("{column}.{extension}")) }
}
