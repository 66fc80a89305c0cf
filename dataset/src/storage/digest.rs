use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileDigest {
    pub size: u64,
    pub sha256: String,
    /// Of a layer's file: its lowest id, and one more than its highest. A reader of other ids need not open it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ids: Option<(u64, u64)>,
}

impl FileDigest {
    pub fn new(size: u64, hasher: sha2::Sha256) -> Self {
        let sha256 = sha2::Digest::finalize(hasher).iter().map(|byte| format!("{byte:02x}")).collect();
        Self { size, sha256, ids: None }
    }
}
