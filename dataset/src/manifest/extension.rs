//! What we record beyond ferroload's own fields. ferroload carries it along unchanged.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::datatypes::Schema;
use arrow::ipc::convert::IpcSchemaEncoder;
use arrow::ipc::writer::DictionaryTracker;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{LayerEntry, Manifest};
use crate::storage::FileDigest;
use crate::{Error, Result};

pub(crate) const EXTENSION_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extension {
    pub extension_version: u32,
    pub commit: Commit,
    /// The version that each `commit_id` made, but for those that have moved into lists.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commit_ids: BTreeMap<String, u64>,
    /// Two versions that agree in this give the same ids to the rows that they share.
    #[serde(default)]
    pub numbering: String,
    /// Of the base. `None` while it is as ferroload wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<DeclaredColumns>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub layers: BTreeMap<String, LayerFacts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopted: Vec<Adoption>,
    /// By path from the dataset's folder.
    pub files: BTreeMap<String, FileDigest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Commit {
    /// Differs from the manifest's own version where ferroload made a later commit.
    pub version: u64,
    pub id: String,
    #[serde(default)]
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operation {
    #[default]
    Create,
    Append,
    Overwrite,
    Update,
    Layer,
    DropLayer,
    Delete,
    Restore,
    /// One that a later release has added.
    #[serde(other)]
    Other,
}

impl Operation {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LayerFacts {
    pub columns: DeclaredColumns,
    /// Stands for the function that computes the layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// A layer file that ferroload may rewrite, and our copy of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Adoption {
    /// The last version that names the original.
    pub version: u64,
    pub original: LayerEntry,
    pub copy: LayerEntry,
}

/// The columns as their writer gave them, which spares opening the index and restores the types that were widened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeclaredColumns {
    arrow_schema: String,
    /// The name in the index of each column that could not be stored under its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    stored_as: BTreeMap<String, String>,
}

impl DeclaredColumns {
    pub fn new(schema: &Schema, stored_as: BTreeMap<String, String>) -> Self {
        let mut dictionaries = DictionaryTracker::new(false);
        let encoded = IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries).schema_to_fb(schema);
        Self { arrow_schema: BASE64_STANDARD.encode(encoded.finished_data()), stored_as }
    }

    pub fn schema(&self) -> Result<Schema> {
        let damaged = |cause: String| Error::corrupt(format_args!("the manifest's schema is damaged: {cause}"));
        let bytes = BASE64_STANDARD.decode(&self.arrow_schema).map_err(|error| damaged(error.to_string()))?;
        let schema = arrow::ipc::root_as_schema(&bytes).map_err(|error| damaged(error.to_string()))?;
        Error::catching(|| Ok(arrow::ipc::convert::fb_to_schema(schema))).map_err(|error| damaged(error.to_string()))
    }

    pub fn stored_name<'a>(&'a self, column: &'a str) -> &'a str {
        self.stored_as.get(column).map_or(column, String::as_str)
    }
}

impl Manifest {
    pub fn extension(&self) -> Option<&Extension> {
        self.extensions.ferrosql.as_ref()
    }

    pub fn extension_mut(&mut self) -> &mut Extension {
        self.extensions.ferrosql.get_or_insert_default()
    }

    /// The commit that made this version, if the commit protocol made it.
    pub fn commit(&self) -> Option<&Commit> {
        self.extension().map(|ours| &ours.commit).filter(|commit| commit.version == self.version)
    }

    /// Tells this version from one of the same number in another dataset. Its copies have the same.
    pub fn identity(&self) -> String {
        match self.commit() {
            Some(commit) => format!("{} {}", commit.id, self.numbering()),
            None => format!(
                "{} {} {:?}",
                self.created_utc,
                self.index.rows,
                self.layers.iter().map(|entry| (&entry.name, entry.rows)).collect::<Vec<_>>()
            ),
        }
    }

    pub fn numbering(&self) -> &str {
        self.extension().map_or("", |ours| &ours.numbering)
    }

    pub fn digest(&self, path: &str) -> Option<&FileDigest> {
        self.extension()?.files.get(path)
    }

    /// The span of the ids in a layer's file, where that is recorded.
    pub fn ids_in(&self, entry: &LayerEntry) -> Option<Range<u64>> {
        self.digest(&entry.index)?.ids.map(|(start, end)| start..end)
    }

    /// `None` where ferroload has written the layer, perhaps in place of one of ours.
    pub fn layer_facts(&self, entry: &LayerEntry) -> Option<&LayerFacts> {
        self.digest(&entry.index).and(self.extension()?.layers.get(&entry.name))
    }

    pub fn adoptions(&self) -> &[Adoption] {
        self.extension().map_or(&[], |ours| &ours.adopted)
    }

    /// Points ferroload's layers at the copies that later commits made of them.
    pub fn use_copies(&mut self, adoptions: &[Adoption]) {
        for entry in &mut self.layers {
            let is_its =
                |adoption: &&Adoption| adoption.version >= self.version && adoption.original.index == entry.index;
            if let Some(Adoption { original, copy, .. }) = adoptions.iter().find(is_its) {
                // A count that differs shows that the layer had grown in place by then, which reading reports.
                *entry = LayerEntry {
                    rows: if entry.rows == original.rows { copy.rows } else { entry.rows },
                    ..copy.clone()
                };
            }
        }
    }
}
