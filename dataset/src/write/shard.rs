use infer::MatcherType;
use tar::{EntryType, Header};

use super::files::{NewFiles, SHARD};
use crate::blob::{BLOCK, NAME_BYTES};
use crate::manifest::Modality;
use crate::storage::Upload;
use crate::{Location, Result};

/// What a blob is, going by its first bytes.
#[derive(Clone, Copy)]
pub(super) struct Content {
    extension: &'static str,
    codec: &'static str,
}

impl Default for Content {
    fn default() -> Self {
        Self { extension: "bin", codec: "raw" }
    }
}

impl Content {
    /// `None` for an empty blob, which says nothing about its column.
    pub fn of(blob: &[u8]) -> Option<Self> {
        if blob.starts_with(b"\x93NUMPY") {
            return Some(Self { extension: "npy", codec: "npy" });
        }
        let media = infer::get(blob).and_then(|found| {
            let codec = match found.matcher_type() {
                MatcherType::Image => "image",
                MatcherType::Audio => "audio",
                MatcherType::Video => "video",
                _ => return None,
            };
            Some(Self { extension: found.extension(), codec })
        });
        (!blob.is_empty()).then(|| media.unwrap_or_default())
    }
}

impl From<Content> for Modality {
    fn from(content: Content) -> Self {
        Self { ext: content.extension.to_owned(), kind: "tensor".to_owned(), codec: content.codec.to_owned() }
    }
}

/// One tar file. It is made when its first member comes.
pub(super) struct ShardWriter {
    path: String,
    location: Location,
    upload: Option<Upload>,
}

impl ShardWriter {
    pub fn new(files: &NewFiles, number: usize) -> Result<Self> {
        let path = files.path(SHARD, number);
        Ok(Self { location: files.location(&path)?, path, upload: None })
    }

    pub fn name(&self) -> &str {
        self.location.name()
    }

    pub fn size(&self) -> u64 {
        self.upload.as_ref().map_or(0, Upload::size)
    }

    /// Adds `{basename}.{extension}`, and returns its offset and length. `qualifier` keeps modalities apart.
    pub fn append(
        &mut self,
        basename: &str,
        qualifier: Option<&str>,
        content: Option<Content>,
        blob: &[u8],
    ) -> Result<(i64, i64)> {
        let upload = match &mut self.upload {
            Some(upload) => upload,
            none => none.insert(Upload::start(&self.location)?),
        };
        let extension = content.unwrap_or_default().extension;
        let name = match qualifier {
            Some(modality) => [basename, ".", &modality.replace('/', "_"), ".", extension].concat(),
            None => [basename, ".", extension].concat(),
        };
        if name.len() > NAME_BYTES {
            append_entry(upload, EntryType::XHeader, b"PaxHeader", &pax_path_record(&name))?;
        }
        let offset = upload.size() + BLOCK as u64;
        append_entry(upload, EntryType::Regular, name.as_bytes(), blob)?;
        Ok((offset as i64, blob.len() as i64))
    }

    pub fn finish(self, files: &mut NewFiles) -> Result<()> {
        let Some(mut upload) = self.upload else { return Ok(()) };
        upload.append(&[0; 2 * BLOCK])?;
        files.finish(&self.path, upload)
    }
}

// `tar::Builder` refuses names with `..`, which are legal basenames, and does not tell offsets.
fn append_entry(upload: &mut Upload, kind: EntryType, name: &[u8], data: &[u8]) -> Result<()> {
    let mut header = Header::new_ustar();
    let name = &name[..name.len().min(NAME_BYTES)];
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(data.len() as u64);
    header.set_cksum();
    upload.append(header.as_bytes())?;
    upload.append(data)?;
    upload.append(&[0; BLOCK][..data.len().next_multiple_of(BLOCK) - data.len()])
}

/// A PAX record starts with its own length, and that length counts its own digits.
fn pax_path_record(name: &str) -> Vec<u8> {
    let body = format!(" path={name}\n");
    let mut length = body.len();
    while length != body.len() + length.to_string().len() {
        length = body.len() + length.to_string().len();
    }
    format!("{length}{body}").into_bytes()
}
