//! The commit protocol: whoever creates `versions/vN.json` has made version N.

use object_store::PutMode;

use super::files::{NewFiles, is_ours};
use crate::manifest::Manifest;
use crate::versions::{head, published_file, version_file};
use crate::{Error, ErrorKind, Location, Result};

pub(super) fn check_vacant(root: &Location) -> Result<()> {
    let refuse =
        |why: String| Err(Error::new(ErrorKind::Exists, format_args!("cannot create a dataset at {root}: {why}")));
    if root.local_path().is_some_and(|path| path.is_file()) {
        return refuse("it is a file".to_owned());
    }
    match (root.find(|path| !is_ours(path))?, head(root)) {
        (None, _) => Ok(()),
        (Some(_), Ok(Some(_))) => {
            // A writer that was killed just after its commit left this undone. A read-only dataset needs none.
            let _ = publish(root);
            refuse("it already holds one".to_owned())
        }
        (Some(path), _) => refuse(format!("it holds other files, such as '{path}'")),
    }
}

/// The version that the commit `id` made, if it did.
pub(super) fn find(root: &Location, id: &str) -> Result<Option<u64>> {
    let Some(head) = head(root)? else { return Ok(None) };
    let made = head.extensions.ferrosql.map(|extension| extension.commit).filter(|commit| commit.id == id);
    made.map(|commit| publish(root).map(|()| commit.version)).transpose()
}

pub(super) fn commit(root: &Location, manifest: &Manifest, files: &mut NewFiles) -> Result<u64> {
    let created = version_file(root, manifest.version)?.put(manifest.to_json(), PutMode::Create);
    if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::Exists) {
        let repeated = find(root, manifest.commit_id().expect("our manifests name their commit"))?;
        let message = format!("cannot create a dataset at {root}: another writer has just created one");
        return repeated.ok_or_else(|| Error::new(ErrorKind::Exists, message));
    }
    // After any other failure the version may exist all the same, and then it needs its files.
    files.keep();
    created?;
    publish(root)?;
    Ok(manifest.version)
}

/// Copies the head to `manifest.json`, which is all that ferroload reads. It repeats until the two agree, because a
/// slower committer may put an older copy there.
fn publish(root: &Location) -> Result<()> {
    let file = published_file(root)?;
    while let Some(head) = head(root)? {
        if Manifest::load(&file).is_ok_and(|published| published.version == head.version) {
            break;
        }
        file.put(head.to_json(), PutMode::Overwrite)?;
    }
    Ok(())
}
