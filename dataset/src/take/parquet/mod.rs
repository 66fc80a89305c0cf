//! Rows of a Parquet file.
//!
//! The library can skip only whole pages, and a page may hold thousands of rows or a hundred photos. So each page gets
//! a map, by which the wanted rows' levels and values are cut out of it. They make a small page of their own, from which
//! the library builds the arrays.

mod assemble;
mod data;
mod footer;
mod gather;
mod hybrid;
mod map;
mod page;
mod pages;
mod plain;
mod snappy;
mod tensors;

use arrow::array::ArrayRef;
use parquet::schema::types::ColumnDescPtr;

use self::footer::{Chunk, Footer};
use self::gather::Excerpt;
use super::source::Reader;
use super::{Survey, by_part, spread};
use crate::Result;

/// A column of single values, in one row group.
struct Leaf<'a> {
    file: &'a Reader<'a>,
    column: ColumnDescPtr,
    chunk: &'a Chunk,
    rows: u64,
}

pub(super) fn survey(file: &Reader<'_>) -> Result<Survey> {
    let footer = Footer::of(file)?;
    let names = footer.fields.iter().map(|field| field.name().clone());
    Ok(Survey { columns: names.zip(footer.extents.iter().copied().map(Some)).collect(), digest: footer.digest })
}

pub(super) fn rows(file: &Reader<'_>) -> Result<u64> {
    Ok(Footer::of(file)?.group_starts.last().copied().unwrap_or(0))
}

pub(super) fn take(file: &Reader<'_>, column: usize, rows: &[u64]) -> Result<ArrayRef> {
    let footer = Footer::of(file)?;
    let (shape, groups) = (footer.shape(file, column)?, by_part(&footer.group_starts, rows)?);
    let wanted: Vec<_> = shape.leaves.iter().flat_map(|&leaf| groups.iter().map(move |group| (leaf, group))).collect();
    let excerpts = spread(&wanted, file.is_remote(), |&(leaf, &(group, rows))| {
        let (first, end) = (footer.group_starts[group], footer.group_starts[group + 1]);
        let rows: Vec<u64> = rows.iter().map(|row| row - first).collect();
        let leaf = Leaf { file, column: footer.column(leaf), chunk: footer.chunk(group, leaf), rows: end - first };
        leaf.gather(&rows).map_err(|error| error.at(format_args!("column {}, row group {group}", leaf.column.path())))
    })?;
    if let [leaf] = shape.leaves[..] {
        let (data_type, excerpts) = (footer.fields[column].data_type(), Vec::from_iter(excerpts.iter().flatten()));
        if let Some(array) = tensors::array(data_type, &footer.column(leaf), &excerpts, rows.len()) {
            return Ok(array);
        }
    }
    let pages = excerpts.into_iter().map(|excerpts| excerpts.into_iter().map(Excerpt::into_page).collect());
    let pages = wanted.iter().map(|(leaf, _)| *leaf).zip(pages).collect();
    assemble::array(&footer.bare, &shape.levels, pages, rows.len())
}
