//! Hands pages that were made here to the library's readers.

use std::collections::VecDeque;

use arrow::array::ArrayRef;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::{Error, Result};

pub(super) struct MadePages(pub VecDeque<Page>);

impl Iterator for MadePages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.pop_front().map(Ok)
    }
}

impl PageReader for MadePages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.pop_front())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let about =
            |page: &Page| PageMetadata { num_rows: None, num_levels: Some(page.num_values() as usize), is_dict: false };
        Ok(self.0.front().map(about))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}

struct OneChunk(Option<MadePages>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}

impl PageIterator for OneChunk {}

struct OneGroup<'a> {
    bare: &'a ParquetMetaData,
    pages: Vec<(usize, Vec<Page>)>,
    rows: usize,
}

impl RowGroups for OneGroup<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let pages = self.pages.iter().filter(|(own, _)| *own == leaf).flat_map(|(_, pages)| pages).cloned();
        Ok(Box::new(OneChunk(Some(MadePages(pages.collect())))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.bare
    }
}

/// The one column that `levels` describes, from the pages of each of its leaves.
pub(super) fn array(
    bare: &ParquetMetaData,
    levels: &FieldLevels,
    pages: Vec<(usize, Vec<Page>)>,
    rows: usize,
) -> Result<ArrayRef> {
    let mut reader =
        ParquetRecordBatchReader::try_new_with_row_groups(levels, &OneGroup { bare, pages, rows }, rows, None)?;
    match reader.next().transpose()? {
        Some(batch) if batch.num_rows() == rows => Ok(batch.column(0).clone()),
        _ => Err(Error::corrupt("its pages hold fewer rows than its footer says")),
    }
}
