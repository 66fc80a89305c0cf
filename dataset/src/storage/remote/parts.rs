use std::sync::Arc;

use object_store::{ObjectStoreExt, PutMode, WriteMultipart};

use super::{Client, Remote};
use crate::runtime::{self, wait};
use crate::{ErrorKind, Location, Result};

const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// A file on its way into a store, where it appears only once it is whole. A small one takes a single request.
pub(crate) struct Parts {
    location: Location,
    remote: Arc<Remote>,
    first: Vec<u8>,
    multipart: Option<(Arc<Client>, WriteMultipart)>,
}

impl Parts {
    pub fn new(location: &Location) -> Self {
        let remote = location.remote.clone().expect("it is in a store");
        Self { location: location.clone(), remote, first: Vec::new(), multipart: None }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.multipart.is_none() && self.first.len() + bytes.len() < PART_BYTES {
            self.first.extend_from_slice(bytes);
            return Ok(());
        }
        let (client, parts) = match &mut self.multipart {
            Some(started) => started,
            none => {
                let client = wait(self.remote.client())?;
                let upload = wait(client.store.put_multipart(self.location.key()))
                    .map_err(|error| self.remote.explain(&client, error))?;
                none.insert((client, WriteMultipart::new_with_chunk_size(upload, PART_BYTES)))
            }
        };
        wait(parts.wait_for_capacity(PARTS_IN_FLIGHT)).map_err(|error| self.remote.explain(client, error))?;
        let _runtime = runtime::handle().enter();
        parts.put(std::mem::take(&mut self.first).into());
        parts.write(bytes);
        Ok(())
    }

    pub fn finish(mut self, size: u64) -> Result<()> {
        let Some((client, parts)) = self.multipart.take() else {
            return self.location.put(std::mem::take(&mut self.first), PutMode::Overwrite);
        };
        match wait(parts.finish()).map_err(|error| self.remote.explain(&client, error)) {
            // The request was repeated after it had taken effect.
            Err(error) if error.kind() == ErrorKind::NotFound && self.location.size()? == Some(size) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        // The write has already failed, and its own error is the one to report.
        let _ = self.multipart.take().map(|(_, parts)| wait(parts.abort()));
    }
}
