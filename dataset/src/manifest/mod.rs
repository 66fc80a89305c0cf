//! `manifest.json`, as `docs/format.md` describes it.

mod extension;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::extension::{
    Adoption, Commit, DeclaredColumns, EXTENSION_VERSION, Extension, LayerFacts, Operation,
};
use crate::{Error, ErrorKind, Location, Result, limits};

const FORMAT_VERSION: u32 = 1;
const READER_VERSION: u32 = 2;
/// Where the base's shards lie, and those of every layer that we write.
pub(crate) const SHARDS_DIR: &str = "shards/";
pub(crate) const MAX_JSON_BYTES: u64 = 256 << 20;
/// A value takes two bytes of text at least, and a hundred once it is parsed. Real manifests spend over 20 on each.
const MAX_JSON_VALUES: usize = 1 << 24;
/// More than the parts of the largest manifest hold. Plans take room for each run of ids.
const MAX_ROWS: u64 = 100_000_000_000;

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
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

fn first_version() -> u64 {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Modality {
    pub ext: String,
    pub kind: String,
    pub codec: String,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

impl Modality {
    pub fn new(ext: &str, codec: &str) -> Self {
        Self { ext: ext.to_owned(), kind: "tensor".to_owned(), codec: codec.to_owned(), other_keys: Map::new() }
    }
}

impl Default for Modality {
    fn default() -> Self {
        Self::new("bin", "raw")
    }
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SchemaEntry {
    pub name: String,
    pub dtype: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attrs: Map<String, Value>,
    #[serde(flatten)]
    pub other_keys: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Manifest {
    /// Of a dataset that has no version yet.
    pub fn empty(name: &str) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            min_reader_version: READER_VERSION,
            name: name.to_owned(),
            shards: ShardTotals { dir: SHARDS_DIR.to_owned(), ..ShardTotals::default() },
            ..Self::default()
        }
    }

    pub fn load(location: &Location) -> Result<Self> {
        let bytes = json_bytes(location)?;
        let is_known = |manifest: &Self| {
            manifest.min_reader_version <= READER_VERSION
                && manifest.extension().is_none_or(|ours| ours.extension_version <= EXTENSION_VERSION)
        };
        let manifest = match serde_json::from_slice(&bytes).ok().filter(is_known) {
            Some(manifest) => manifest,
            None => Self::of_any_json(parse_json(&bytes, location)?, location)?,
        };
        manifest.check_ids().map_err(|error| error.at(location))?;
        Ok(manifest)
    }

    /// The slow way, which can tell what is wrong. Versions come first: a newer manifest may have any shape.
    fn of_any_json(json: Value, location: &Location) -> Result<Self> {
        if json.get("expired").is_some() && json.get("format_version").is_none() {
            return Err(Error::not_found("it has expired").at(location));
        }
        for (pointer, known) in
            [("/min_reader_version", READER_VERSION), ("/extensions/ferrosql/extension_version", EXTENSION_VERSION)]
        {
            if let Some(needed) = json.pointer(pointer).and_then(Value::as_u64).filter(|&v| v > u64::from(known)) {
                let key = pointer.rsplit('/').next().unwrap_or(pointer);
                let message = format!("it needs a newer reader ({key} is {needed}, and this one reads up to {known})");
                return Err(Error::new(ErrorKind::Unsupported, message).at(location));
            }
        }
        serde_json::from_value(json)
            .map_err(|error| Error::corrupt(format_args!("it is not a Ferroload manifest: {error}")).at(location))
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
        if i64::try_from(self.version).is_err() {
            return Err(Error::corrupt(format_args!("no dataset can have version {}", self.version)));
        }
        if self.index.rows > MAX_ROWS {
            return Err(limits::refusal(format_args!(
                "it declares {} rows, over the limit of {MAX_ROWS}",
                self.index.rows
            )));
        }
        if next != self.index.rows {
            return Err(Error::corrupt(format_args!(
                "it declares {} rows, but its parts hold {next}",
                self.index.rows
            )));
        }
        Ok(())
    }

    /// The entries of one layer.
    pub fn entries_of<'a>(&'a self, layer: &'a str) -> impl Iterator<Item = &'a LayerEntry> {
        self.layers.iter().filter(move |entry| entry.name == layer)
    }

    /// The path of each part and layer file, with the folder in which its shards lie.
    pub fn index_files(&self) -> impl Iterator<Item = (&str, &str)> {
        let parts = self.index_shards.iter().map(|part| (part.path.as_str(), SHARDS_DIR));
        parts.chain(self.layers.iter().map(|entry| (entry.index.as_str(), entry.shards_dir.as_str())))
    }

    /// All that is left of it once it has expired. That keeps its number taken, so that no slow writer can commit it.
    pub fn tombstone(&self) -> Vec<u8> {
        serde_json::json!({ "expired": self.identity() }).to_string().into_bytes()
    }

    /// The identity of the version at `location`, expired or not.
    pub fn identity_at(location: &Location) -> Result<String> {
        match load_json::<Value>(location)?.get("expired").and_then(Value::as_str) {
            Some(identity) => Ok(identity.to_owned()),
            None => Ok(Self::load(location)?.identity()),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("a manifest has only text keys")
    }
}

pub(crate) fn load_json<T: DeserializeOwned>(location: &Location) -> Result<T> {
    parse_json(&json_bytes(location)?, location)
}

fn json_bytes(location: &Location) -> Result<impl std::ops::Deref<Target = [u8]>> {
    let bytes = location.get(MAX_JSON_BYTES)?;
    let values = || bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    if bytes.len() > MAX_JSON_VALUES && values() > MAX_JSON_VALUES {
        return Err(limits::refusal(format_args!("it has over {MAX_JSON_VALUES} values")).at(location));
    }
    Ok(bytes)
}

fn parse_json<T: DeserializeOwned>(bytes: &[u8], location: &Location) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::corrupt(format_args!("it is not valid JSON: {error}")).at(location))
}
