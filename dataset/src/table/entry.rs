//! One entry of a layer. A long job leaves thousands, so they are opened only when a row of theirs is wanted.

use std::ops::Range;

use once_cell::sync::OnceCell;

use super::layer::Layer;
use crate::manifest::LayerEntry;
use crate::{Dataset, Result};

/// So many are opened at once, in about the time that one takes.
const FEW_ENTRIES: usize = 64;

#[derive(Debug)]
pub(crate) struct Entry {
    pub declared: LayerEntry,
    /// Outside these it has no row.
    ids: Option<Range<u64>>,
    dataset: Dataset,
    layer: OnceCell<Box<Layer>>,
}

impl Entry {
    pub fn new(dataset: &Dataset, declared: &LayerEntry) -> Result<Self> {
        let entry = Self {
            declared: declared.clone(),
            ids: dataset.manifest.ids_in(declared),
            dataset: dataset.clone(),
            layer: OnceCell::new(),
        };
        if entry.ids.is_none() || dataset.manifest.layers.len() <= FEW_ENTRIES {
            entry.layer()?;
        }
        Ok(entry)
    }

    pub(super) fn layer(&self) -> Result<&Layer> {
        Ok(self.layer.get_or_try_init(|| Layer::open(&self.dataset, &self.declared).map(Box::new))?)
    }

    /// `None` if the manifest shows that it has none of `ids`.
    pub(super) fn layer_for(&self, ids: &Range<u64>) -> Result<Option<&Layer>> {
        let may_hold = self.ids.as_ref().is_none_or(|own| own.start < ids.end && ids.start < own.end);
        may_hold.then(|| self.layer()).transpose()
    }

    /// Its ids, if the manifest shows that it has a row for each.
    pub fn dense_ids(&self) -> Option<Range<u64>> {
        self.ids.clone().filter(|ids| ids.end.checked_sub(ids.start) == Some(self.declared.rows))
    }
}
