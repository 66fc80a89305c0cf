//! Names for versions. A tagged version never expires.

use std::collections::BTreeMap;

use object_store::PutMode;
use serde::{Deserialize, Serialize};

use crate::error::unless_missing;
use crate::manifest::{Manifest, load_json};
use crate::versions::version_file;
use crate::{Dataset, Error, ErrorKind, Location, Result};

const MAX_NAME_BYTES: usize = 128;

#[derive(Serialize, Deserialize)]
struct Tag {
    version: u64,
}

pub(crate) fn is_tag_character(character: char) -> bool {
    character.is_alphanumeric() || "._-+ ".contains(character)
}

fn check_name(name: &str) -> Result<()> {
    let is_number = name.bytes().all(|byte| byte.is_ascii_digit());
    if is_number
        || name.len() > MAX_NAME_BYTES
        || !name.starts_with(char::is_alphanumeric)
        || !name.chars().all(is_tag_character)
    {
        return Err(Error::argument(format_args!(
            "{name:?} cannot be a tag: it must start with a letter or digit, go on with those, spaces or . _ - +, be \
             no plain number, and have at most {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

/// A tag that users do not see, and that lasts only while a commit needs the version's files.
pub(crate) struct Hold(Location);

impl Drop for Hold {
    fn drop(&mut self) {
        // A vacuum removes one that stays behind.
        let _ = self.0.delete();
    }
}

impl Dataset {
    /// The version that each tag names.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        self.tags_and_holds().map(|all| all.into_iter().filter(|(name, _)| !name.starts_with('.')).collect())
    }

    pub(crate) fn tags_and_holds(&self) -> Result<BTreeMap<String, u64>> {
        let mut tags = BTreeMap::new();
        for file in self.root.resolve("tags")?.file_names()?.unwrap_or_default() {
            if let Some(name) = file.strip_suffix(".json")
                && !name.starts_with("._")
            {
                tags.extend(self.read_tag(name)?.map(|version| (name.to_owned(), version)));
            }
        }
        Ok(tags)
    }

    pub(crate) fn tagged(&self, name: &str) -> Result<u64> {
        let version = if check_name(name).is_ok() { self.read_tag(name)? } else { None };
        version.ok_or_else(|| Error::not_found(format_args!("dataset {} has no tag '{name}'", self.root)))
    }

    fn tag_file(&self, name: &str) -> Result<Location> {
        self.access.admit(self.root.resolve(&format!("tags/{name}.json"))?)
    }

    fn read_tag(&self, name: &str) -> Result<Option<u64>> {
        Ok(unless_missing(load_json::<Tag>(&self.tag_file(name)?))?.map(|tag| tag.version))
    }

    /// Gives this version a name. Only with `replace` is the name taken from another version.
    pub fn tag(&self, name: &str, replace: bool) -> Result<()> {
        check_name(name)?;
        self.root.require_writable()?;
        match self.put_tag(name, if replace { PutMode::Overwrite } else { PutMode::Create }) {
            Err(error) if error.kind() == ErrorKind::Exists => match self.tagged(name)? {
                same if same == self.version() => Ok(()),
                other => Err(Error::exists(format_args!(
                    "dataset {}: the tag '{name}' names version {other}; to move it, ask to replace it",
                    self.root
                ))),
            },
            other => other.map(drop),
        }
    }

    pub fn untag(&self, name: &str) -> Result<()> {
        self.tagged(name)?;
        self.tag_file(name)?.delete()
    }

    pub(crate) fn hold(&self) -> Result<Hold> {
        self.put_tag(&format!(".{}", uuid::Uuid::new_v4().simple()), PutMode::Create).map(Hold)
    }

    /// A vacuum expires a version and then reads the tags, and this does the reverse, so one of them sees the other.
    fn put_tag(&self, name: &str, mode: PutMode) -> Result<Location> {
        let (file, tag) = (self.tag_file(name)?, Tag { version: self.version() });
        file.put(serde_json::to_vec(&tag).expect("a tag is a number"), mode)?;
        let version = version_file(&self.root, self.version())?;
        if version.exists()? && unless_missing(Manifest::load(&version))?.is_none() {
            file.delete()?;
            return Err(Error::not_found(format_args!(
                "dataset {}: version {} has expired",
                self.root,
                self.version()
            )));
        }
        Ok(file)
    }
}
