//! What has changed between two versions.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::SortOptions;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::blob::{Cell, Member, Scratch};
use crate::table::Content;
use crate::{BlobReader, Dataset, Progress, Result, Rows, Table, convert};

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub old: u64,
    pub new: u64,
    pub rows_added: u64,
    pub rows_removed: u64,
    /// Rows of both versions that differ in a column of both.
    pub rows_changed: u64,
    /// How many of them differ in each column.
    pub changed: BTreeMap<String, u64>,
    pub columns_added: Vec<String>,
    pub columns_removed: Vec<String>,
    pub layers_added: Vec<String>,
    pub layers_removed: Vec<String>,
}

/// Finds each row of the new version in the old one.
enum Matcher {
    ById {
        rows: u64,
    },
    /// The hash of each basename with its id, sorted. Of namesakes, the first matches the first.
    ByBasename {
        rows: Vec<(u64, u64)>,
        matched: Vec<u32>,
    },
}

impl Matcher {
    fn new(old: &Table, new: &Table) -> Result<Self> {
        if old.dataset().manifest.numbering() == new.dataset().manifest.numbering() {
            return Ok(Self::ById { rows: old.dataset().rows() });
        }
        let mut rows = Vec::with_capacity(old.dataset().rows() as usize);
        for ids in old.runs(1) {
            rows.extend(name_hashes(old, &ids)?.into_iter().zip(ids));
        }
        rows.sort_unstable();
        Ok(Self::ByBasename { matched: vec![0; rows.len()], rows })
    }

    /// The old ids and the new ids of those of `ids` that both versions have.
    fn pairs(&mut self, new: &Table, ids: Range<u64>) -> Result<(Vec<u64>, Vec<u64>)> {
        Ok(match self {
            Self::ById { rows } => ids.filter(|id| id < rows).map(|id| (id, id)).unzip(),
            Self::ByBasename { rows, matched } => {
                let hashes = name_hashes(new, &ids)?;
                let find = |(hash, id)| {
                    let first = rows.partition_point(|row| row.0 < hash);
                    let &(_, old_id) = rows.get(first + *matched.get(first)? as usize).filter(|row| row.0 == hash)?;
                    matched[first] += 1;
                    Some((old_id, id))
                };
                hashes.into_iter().zip(ids).filter_map(find).unzip()
            }
        })
    }
}

fn name_hashes(table: &Table, ids: &Range<u64>) -> Result<Vec<u64>> {
    let names = table.read(&Rows::all(ids.clone()), &[1], &BlobReader::default())?.remove(0);
    Ok(names.as_string::<i32>().iter().map(|name| xxh3_64(name.unwrap_or_default().as_bytes())).collect())
}

/// The position of each blob and value column, by name.
fn content_columns(table: &Table) -> Vec<(&str, usize)> {
    let columns = table.columns.iter().enumerate();
    let content = columns.filter(|(_, column)| matches!(column.content, Content::Blob { .. } | Content::Value { .. }));
    content.map(|(position, column)| (column.field.name().as_str(), position)).collect()
}

/// The index files from which a column takes its values for the stripe that starts at `id`.
fn files_of(table: &Table, column: usize, id: u64) -> Result<Vec<String>> {
    let file = |&source: &usize| Ok(table.sources[source].layout_at(id)?.file.location().to_string());
    table.columns[column].sources.iter().map(file).collect()
}

fn only_in(these: &[&str], others: &[&str]) -> Vec<String> {
    these.iter().filter(|name| !others.contains(name)).map(|&name| name.to_owned()).collect()
}

impl Dataset {
    /// From this version to `new`. `progress` counts rows.
    pub fn diff(&self, new: &Self, progress: &Progress) -> Result<Diff> {
        let (old_layers, new_layers) = (self.layer_names(), new.layer_names());
        let (old, new) = (Table::new(self.clone(), None)?, Table::new(new.clone(), None)?);
        let (old_columns, new_columns) = (content_columns(&old), content_columns(&new));
        let [old_names, new_names] =
            [&old_columns, &new_columns].map(|columns| columns.iter().map(|column| column.0).collect::<Vec<_>>());
        let mut diff = Diff {
            old: self.version(),
            new: new.dataset().version(),
            columns_added: only_in(&new_names, &old_names),
            columns_removed: only_in(&old_names, &new_names),
            layers_added: only_in(&new_layers, &old_layers),
            layers_removed: only_in(&old_layers, &new_layers),
            ..Diff::default()
        };
        let in_both =
            |&(name, at): &(&str, usize)| Some((name.to_owned(), old_columns.iter().find(|old| old.0 == name)?.1, at));
        let shared: Vec<(String, usize, usize)> = new_columns.iter().filter_map(in_both).collect();
        let (mut matcher, blobs, mut matched) = (Matcher::new(&old, &new)?, BlobReader::default(), 0);
        progress.expect(new.dataset().rows());
        for ids in new.runs(1) {
            let (old_ids, new_ids) = matcher.pairs(&new, ids.clone())?;
            let mut is_changed = vec![false; new_ids.len()];
            for (name, old_column, new_column) in shared.iter().filter(|_| !new_ids.is_empty()) {
                if old_ids == new_ids
                    && files_of(&old, *old_column, old_ids[0])? == files_of(&new, *new_column, new_ids[0])?
                {
                    continue;
                }
                let (before, after) =
                    (old.take(&old_ids, *old_column, &blobs)?, new.take(&new_ids, *new_column, &blobs)?);
                let rows = match (old.yields_cells(*old_column), new.yields_cells(*new_column)) {
                    (true, true) => differing_blobs(&before, &after, &blobs, progress)?,
                    _ => differing_values(&before, &after),
                };
                if !rows.is_empty() {
                    *diff.changed.entry(name.clone()).or_default() += rows.len() as u64;
                }
                rows.into_iter().for_each(|row| is_changed[row] = true);
            }
            diff.rows_changed += is_changed.iter().filter(|&&changed| changed).count() as u64;
            matched += new_ids.len() as u64;
            progress.advance(ids.end - ids.start)?;
        }
        Ok(Diff { rows_added: new.dataset().rows() - matched, rows_removed: self.rows() - matched, ..diff })
    }
}

fn differing_values(before: &ArrayRef, after: &ArrayRef) -> Vec<usize> {
    // Where the type has changed, a value is the same if it is so in both types.
    let compare_as = |own: &ArrayRef, other: &ArrayRef| {
        make_comparator(own, &convert(other, own.data_type()).ok()?, SortOptions::default()).ok()
    };
    let comparators = [compare_as(before, after), compare_as(after, before)];
    let is_null = |array: &ArrayRef, row| array.data_type().is_null() || array.is_null(row);
    let is_same = |row: usize| {
        (is_null(before, row) && is_null(after, row))
            || comparators.iter().all(|compare| compare.as_ref().is_some_and(|compare| compare(row, row).is_eq()))
    };
    (0..after.len()).filter(|&row| !is_same(row)).collect()
}

/// Only blobs of one size that lie in different places are read.
fn differing_blobs(before: &ArrayRef, after: &ArrayRef, blobs: &BlobReader, progress: &Progress) -> Result<Vec<usize>> {
    let (mut rows, mut rooms) = (Vec::new(), (Scratch::default(), Scratch::default()));
    for (row, (before, after)) in before.as_binary::<i64>().iter().zip(after.as_binary::<i64>()).enumerate() {
        let is_same = match (before.map(Cell::unpack), after.map(Cell::unpack)) {
            (Some(Cell::Member(a)), Some(Cell::Member(b))) if (Member { sample_id: b.sample_id, ..a }) == b => true,
            (Some(a), Some(b)) if a.length() == b.length() => {
                progress.check()?;
                blobs.read(a, &mut rooms.0)? == blobs.read(b, &mut rooms.1)?
            }
            (a, b) => a.is_none() && b.is_none(),
        };
        rows.extend((!is_same).then_some(row));
    }
    Ok(rows)
}
