//! The formats whose files do not declare their columns, so that these are learnt from a sample of their lines.

mod csv;
mod json;
mod lines;

use std::sync::Arc;

use arrow::datatypes::Fields;
use ferrosql_dataset::{Location, OpenFile, Result, parallel, runtime};

use super::options::Options;
use super::pieces::Pieces;
use super::{Format, reading};
use crate::formats::chunks::Chunks;
use crate::paths::{self, Found};

/// Files that together are no larger are read to their ends, or to so many times that once they are unpacked.
const SMALL_BYTES: u64 = 16 << 20;
const SMALL_RATIO: u64 = 8;
/// Of larger ones, so much text is read, from the starts of so many files.
const SAMPLE_BYTES: u64 = 4 << 20;
const SAMPLE_FILES: usize = 64;

/// How the files' text becomes the table's stored columns, which are the same for every file.
pub(crate) trait Layout: Send + Sync {
    /// They emit the sorted `columns`.
    fn pieces(self: Arc<Self>, file: &OpenFile, name: &str, columns: Vec<usize>) -> Result<Pieces>;
}

pub(super) struct Surveyed {
    /// Already renamed and chosen.
    pub fields: Fields,
    pub layout: Arc<dyn Layout>,
    pub warnings: Vec<String>,
}

/// Is told the size of each chunk that has been looked at, and says whether to go on.
type More<'a> = &'a mut dyn FnMut(usize) -> Result<bool>;

pub(super) fn survey(format: Format, files: &[Found], options: &Options) -> Result<Surveyed> {
    let sample = Sample { files, options };
    match format {
        Format::Csv => csv::survey(&sample),
        Format::Json => json::survey(&sample),
        _ => Ok(lines::survey(options)),
    }
}

struct Sample<'a> {
    files: &'a [Found],
    options: &'a Options,
}

impl Sample<'_> {
    /// Shows `look` each file of the sample, in order. Returns whether that was all there is.
    fn each(&self, mut look: impl FnMut(&Location, Chunks, More<'_>) -> Result<()>) -> Result<bool> {
        let (files, count) = (self.files, self.files.len());
        let is_small = files.iter().map(|file| file.size).sum::<u64>() <= SMALL_BYTES;
        let taken = if is_small || self.options.infer_all { count } else { count.min(SAMPLE_FILES) };
        let chosen: Vec<&Found> = (0..taken).map(|at| &files[at * (count - 1) / (taken - 1).max(1)]).collect();
        let (mut is_all, mut total, at_once) = (taken == count, 0, paths::parallelism(files));
        for group in chosen.chunks(at_once) {
            let open = |Found { location, .. }: &&Found| {
                runtime::check_stop()?;
                reading(location, || Chunks::open(&OpenFile::open(location)?, self.options.encoding))
            };
            let threads = if group[0].location.is_remote() { at_once } else { 1 };
            for (file, chunks) in group.iter().zip(parallel::concurrently(group, threads, open)?) {
                let mut own = 0;
                let mut more = |bytes: usize| {
                    (own, total) = (own + bytes as u64, total + bytes as u64);
                    let has_room =
                        if is_small { total < SMALL_RATIO * SMALL_BYTES } else { own < SAMPLE_BYTES / taken as u64 };
                    is_all &= has_room || self.options.infer_all;
                    runtime::check_stop().map(|()| has_room || self.options.infer_all)
                };
                reading(&file.location, || look(&file.location, chunks, &mut more))?;
            }
        }
        Ok(is_all)
    }

    /// The stored names that the options speak of, which lines outside the sample may have.
    fn expected(&self, is_all: bool) -> Vec<&str> {
        let renamed = self.options.rename.iter().map(|(old, _)| old);
        renamed.chain(self.options.columns.iter().flatten()).filter(|_| !is_all).map(String::as_str).collect()
    }
}
