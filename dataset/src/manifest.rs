//! `manifest.json`, as `docs/format.md` describes it.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use arrow::ipc::convert::IpcSchemaEncoder;
use arrow::ipc::writer::DictionaryTracker;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::storage::Object;
use crate::{Error, ErrorKind, Location, Result};

pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const READER_VERSION: u32 = 2;
/// The version of what we add under `extensions.ferrosql`.
pub(crate) const EXTENSION_VERSION: u32 = 1;
const MAX_JSON_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format_version: u32,
    #[serde(default)]
    pub min_reader_version: u32,
    pub name: String,
    #[serde(default)]
    pub created_utc: String,
    #[serde(default = "first_version")]
    pub version: u64,
    #[serde(default)]
    pub modalities: BTreeMap<String, Modality>,
    #[serde(default)]
    pub index: IndexTotals,
    #[serde(default)]
    pub index_shards: Vec<IndexPart>,
    #[serde(default)]
    pub shards: ShardTotals,
    #[serde(default)]
    pub schema: Vec<SchemaEntry>,
    #[serde(default)]
    pub layers: Vec<LayerEntry>,
    #[serde(default)]
    pub extensions: Extensions,
}

fn first_version() -> u64 {
    1
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Modality {
    pub ext: String,
    pub kind: String,
    pub codec: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct IndexTotals {
    pub rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct IndexPart {
    pub path: String,
    pub start_id: u64,
    pub rows: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ShardTotals {
    pub dir: String,
    pub count: u32,
    pub shard_bytes_target: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SchemaEntry {
    pub name: String,
    pub dtype: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attrs: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LayerEntry {
    pub name: String,
    pub index: String,
    pub shards_dir: String,
    #[serde(default)]
    pub modalities: BTreeMap<String, Modality>,
    #[serde(default)]
    pub rows: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extensions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ferrosql: Option<Extension>,
}

/// What we record beyond ferroload's own fields. ferroload carries it along unchanged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Extension {
    pub extension_version: u32,
    pub commit: Commit,
    pub columns: DeclaredColumns,
    /// By path inside the dataset.
    pub files: BTreeMap<String, FileDigest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    /// Differs from the manifest's own version where ferroload made a later commit.
    pub version: u64,
    pub id: String,
}

/// The columns as their writer gave them, which spares opening the index and restores the types that were widened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeclaredColumns {
    arrow_schema: String,
    /// The name in the index of each column that could not be stored under its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    stored_as: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileDigest {
    pub size: u64,
    pub sha256: String,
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
    pub fn load(location: &Location) -> Result<Self> {
        // Versions come first: a newer manifest may have any shape.
        let json: Value = load_json(location)?;
        for (pointer, known) in
            [("/min_reader_version", READER_VERSION), ("/extensions/ferrosql/extension_version", EXTENSION_VERSION)]
        {
            if let Some(needed) = json.pointer(pointer).and_then(Value::as_u64).filter(|&v| v > u64::from(known)) {
                let key = pointer.rsplit('/').next().unwrap_or(pointer);
                let message = format!("it needs a newer reader ({key} is {needed}, and this one reads up to {known})");
                return Err(Error::new(ErrorKind::Unsupported, message).at(location));
            }
        }
        let manifest: Self = serde_json::from_value(json)
            .map_err(|error| Error::corrupt(format_args!("it is not a Ferroload manifest: {error}")).at(location))?;
        manifest.check_ids().map_err(|error| error.at(location))?;
        Ok(manifest)
    }

    fn check_ids(&self) -> Result<()> {
        let mut next = 0u64;
        for part in &self.index_shards {
            if part.start_id != next {
                let message = format!("the index part {} starts at id {}, not at {next}", part.path, part.start_id);
                return Err(Error::corrupt(message));
            }
            next = next.saturating_add(part.rows);
        }
        if next != self.index.rows || i64::try_from(next).is_err() {
            return Err(Error::corrupt(format_args!(
                "it declares {} rows, but its parts hold {next}",
                self.index.rows
            )));
        }
        Ok(())
    }

    /// The id of the commit that made this version, if the commit protocol made it.
    pub fn commit_id(&self) -> Option<&str> {
        let commit = &self.extensions.ferrosql.as_ref()?.commit;
        (commit.version == self.version).then_some(&commit.id)
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("a manifest has only text keys")
    }
}

pub(crate) fn load_json<T: DeserializeOwned>(location: &Location) -> Result<T> {
    let file = Object::open(location)?;
    if file.size > MAX_JSON_BYTES {
        return Err(Error::corrupt(format_args!("it is larger than the limit of {MAX_JSON_BYTES} bytes")).at(location));
    }
    let bytes = file.read_ranges(std::slice::from_ref(&(0..file.size))).map_err(|error| error.at(location))?;
    serde_json::from_slice(&bytes[0])
        .map_err(|error| Error::corrupt(format_args!("it is not valid JSON: {error}")).at(location))
}
