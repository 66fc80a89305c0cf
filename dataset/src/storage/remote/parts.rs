use std::sync::Arc;
use std::time::Duration;

use object_store::{MultipartUpload, ObjectStoreExt, PutMode};
use tokio::task::JoinSet;

use super::{Client, Remote};
use crate::runtime::{self, wait, wait_interruptibly};
use crate::{Error, ErrorKind, Location, Result};

/// Some stores want all parts but the last to be of one size, so this is a multiple of what `write` is given.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
const ABORT_TIME: Duration = Duration::from_secs(5);

/// A file on its way into a store, where it appears only once it is whole. A small one takes a single request.
pub(crate) struct Parts {
    location: Location,
    remote: Arc<Remote>,
    pending: Vec<u8>,
    /// `None` before the first part, and once it is complete.
    upload: Option<(Arc<Client>, Box<dyn MultipartUpload>)>,
    in_flight: JoinSet<Result<()>>,
}

impl Parts {
    pub fn new(location: &Location) -> Self {
        let remote = location.remote.clone().expect("it is in a store");
        Self { location: location.clone(), remote, pending: Vec::new(), upload: None, in_flight: JoinSet::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending.len() >= PART_BYTES && !bytes.is_empty() {
            self.send_pending(PARTS_IN_FLIGHT - 1)?;
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    fn send_pending(&mut self, leaving_in_flight: usize) -> Result<()> {
        let (client, upload) = match &mut self.upload {
            Some(started) => started,
            none => {
                let client = wait_interruptibly(self.remote.client())?;
                let upload = wait_interruptibly(async { Ok(client.store.put_multipart(self.location.key()).await) })?;
                none.insert((Arc::clone(&client), upload.map_err(|error| self.remote.explain(&client, error))?))
            }
        };
        let (part, remote, client) =
            (upload.put_part(std::mem::take(&mut self.pending).into()), Arc::clone(&self.remote), Arc::clone(client));
        self.in_flight
            .spawn_on(async move { part.await.map_err(|error| remote.explain(&client, error)) }, runtime::handle());
        while self.in_flight.len() > leaving_in_flight {
            wait_interruptibly(async { Ok(self.in_flight.join_next().await) })?
                .expect("one is in flight")
                .map_err(|error| Error::new(ErrorKind::Internal, error))??;
        }
        Ok(())
    }

    pub fn finish(mut self, size: u64) -> Result<()> {
        if self.upload.is_none() {
            return self.location.put(std::mem::take(&mut self.pending), PutMode::Overwrite);
        }
        self.send_pending(0)?;
        let (client, upload) = self.upload.as_mut().expect("it has been started");
        match wait_interruptibly(async { Ok(upload.complete().await) })?
            .map_err(|error| self.remote.explain(client, error))
        {
            // The request was repeated after it had taken effect.
            Err(error) if error.kind() == ErrorKind::NotFound && self.location.size()? == Some(size) => {}
            outcome => drop(outcome?),
        }
        self.upload = None;
        Ok(())
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        wait(self.in_flight.shutdown());
        // The write has already failed, and its own error is the one to report.
        let _ = self
            .upload
            .as_mut()
            .map(|(_, upload)| wait(async { tokio::time::timeout(ABORT_TIME, upload.abort()).await }));
    }
}
