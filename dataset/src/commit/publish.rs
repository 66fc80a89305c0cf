use object_store::PutMode;

use super::originals::retire;
use crate::manifest::Manifest;
use crate::versions::{newest, published_file};
use crate::{ErrorKind, Location, Result};

/// Copies the head to `manifest.json`, which is all that ferroload reads. It repeats until the two agree, because a
/// slower committer may put an older copy there.
pub(crate) fn publish(root: &Location) -> Result<()> {
    let file = published_file(root)?;
    while let (Some(head), _) = newest(root)? {
        match Manifest::load(&file) {
            Ok(published) if published.version == head.version => break,
            Ok(published) if published.version > head.version => continue,
            Ok(published) => retire(root, published, &head)?,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {}
            Err(error) => return Err(error),
        }
        file.put(head.to_json(), PutMode::Overwrite)?;
    }
    Ok(())
}
