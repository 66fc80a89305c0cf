use std::str::FromStr;

use crate::{Access, Error, Progress, Result};

const MAX_NAME_BYTES: usize = 256;

/// What to do with the rows that are there: those of the dataset, or of the layer if one is named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Mode {
    /// There must be none.
    #[default]
    Create,
    Append,
    Overwrite,
    /// Changes small columns where they live.
    Update,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "create" => Ok(Self::Create),
            "append" => Ok(Self::Append),
            "overwrite" => Ok(Self::Overwrite),
            "update" => Ok(Self::Update),
            _ => Err(Error::argument(format_args!(
                "mode must be 'create', 'append', 'overwrite' or 'update', not '{text}'"
            ))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub mode: Mode,
    /// Adds columns to rows that are there, in place of rows.
    pub layer: Option<String>,
    /// Stands for the function that computes the layer. Rows are appended only under the key that it has.
    pub key: Option<String>,
    /// Points at the source's shards, and copies no blob.
    pub link: bool,
    /// Tags the datasets that own linked shards, so that a vacuum spares them.
    pub pin: bool,
    /// Repeating a write with the same id changes nothing.
    pub commit_id: Option<String>,
    /// The head of the target that the source reads, if it reads one. An overwrite or an update must lose no
    /// later change, and ids must not have been renumbered since.
    pub read_version: Option<u64>,
    /// A shard is closed once it has reached this size.
    pub shard_bytes: u64,
    pub access: Access,
    /// Counts rows.
    pub progress: Progress,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            layer: None,
            key: None,
            link: false,
            pin: true,
            commit_id: None,
            read_version: None,
            shard_bytes: 512 << 20,
            access: Access::default(),
            progress: Progress::default(),
        }
    }
}

impl WriteOptions {
    /// One option of a `COPY`, in either engine.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let flag = || {
            let unusable =
                |_| Error::argument(format_args!("{} takes true or false, not '{value}'", name.to_lowercase()));
            value.to_lowercase().parse::<bool>().map_err(unusable)
        };
        match name.to_lowercase().as_str() {
            "mode" => self.mode = value.parse()?,
            "layer" => self.layer = Some(value.to_owned()),
            "link" => self.link = flag()?,
            "pin" => self.pin = flag()?,
            "commit_id" => self.commit_id = Some(value.to_owned()),
            _ => {
                let message =
                    format!("'{name}' is none of the options of a ferroload COPY: mode, layer, link, pin, commit_id");
                return Err(Error::argument(message));
            }
        }
        Ok(())
    }

    /// Whether the source's rows name samples that are there.
    pub(super) fn is_by_id(&self) -> bool {
        self.layer.is_some() || self.mode == Mode::Update
    }

    pub(super) fn check(&self) -> Result<()> {
        for (option, name) in [("layer", &self.layer), ("commit_id", &self.commit_id), ("key", &self.key)] {
            if name.as_ref().is_some_and(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
                return Err(Error::argument(format_args!("{option} must have from 1 to {MAX_NAME_BYTES} bytes")));
            }
        }
        if self.link && self.mode == Mode::Update {
            return Err(Error::argument("an update changes no blob, so it has nothing to link"));
        }
        Ok(())
    }
}
