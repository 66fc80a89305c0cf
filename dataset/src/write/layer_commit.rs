//! The commit of a layer's new rows, whether one writer has written them or many.

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Column};
use super::layer_entries::grow;
use super::shape::stripes;
use super::{Mode, WriteOptions};
use crate::commit::{Pins, Transaction, conflict};
use crate::manifest::{LayerEntry, Manifest, Operation};
use crate::table::Source;
use crate::{Dataset, Result, Table};

/// Finished files. No id is in two of them, or in the layer as it was when the write began.
#[derive(Serialize, Deserialize)]
pub(super) struct NewEntries {
    pub columns: Vec<Column>,
    pub entries: Vec<LayerEntry>,
}

/// Those of the layer's entries that a write leaves in place.
pub(super) fn kept_entries(dataset: &Dataset, name: &str, mode: Mode) -> Result<Vec<Source>> {
    let entries = dataset.manifest.entries_of(name).filter(|_| mode == Mode::Append);
    entries.map(|entry| Source::of_entry(dataset, entry)).collect()
}

impl NewEntries {
    pub fn extend(&mut self, next: Self) {
        self.columns.iter_mut().zip(&next.columns).for_each(|(column, other)| column.widen_to(other));
        self.entries.extend(next.entries);
    }

    pub fn commit(&self, transaction: &Transaction, name: &str, options: &WriteOptions, pins: &Pins) -> Result<u64> {
        if self.entries.is_empty() {
            return transaction.unchanged();
        }
        transaction.commit(Operation::Layer, |head| {
            transaction.require_same_ids(head)?;
            if !head.manifest.entries_of(name).eq(transaction.start.manifest.entries_of(name)) {
                let layer = kept_entries(head, name, options.mode)?;
                let has_other_key = options.key.as_ref().is_some_and(|key| head.has_layer_under(name, key).is_err());
                if layer.is_empty() || has_other_key || self.shares_a_row_with(transaction, &layer)? {
                    return Err(conflict(head, format_args!("layer '{name}' was changed")));
                }
            }
            let (mut manifest, mut catalog) =
                (Manifest::clone(&head.manifest), Catalog::of(&Table::new(head.clone(), None)?));
            if options.mode == Mode::Overwrite && head.manifest.entries_of(name).next().is_some() {
                manifest.layers.retain(|entry| entry.name != name);
                manifest.extension_mut().layers.remove(name);
                catalog.forget(name);
                transaction.forget_unused_shards(&mut manifest)?;
            }
            catalog.absorb(self.columns.iter(), head)?;
            grow(transaction, &mut manifest, &catalog, self.entries.clone())?;
            let ours = manifest.extension_mut();
            ours.files.extend(pins.digests.clone());
            let facts = ours.layers.get_mut(name).expect("it has just been declared");
            facts.key = options.key.clone().or(facts.key.take());
            Ok(manifest)
        })
    }

    fn shares_a_row_with(&self, transaction: &Transaction, layer: &[Source]) -> Result<bool> {
        let draft = transaction.draft(&mut Manifest::clone(&transaction.start.manifest))?;
        for entry in &self.entries {
            let own = [Source::of_entry(&draft, entry)?];
            for ids in stripes(draft.manifest.ids_in(entry).unwrap_or(0..draft.rows()), 0) {
                if own[0].may_hold(&ids)?
                    && (&Source::covered(&own, &ids)? & &Source::covered(layer, &ids)?).count_set_bits() > 0
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
