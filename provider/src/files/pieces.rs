//! Pieces of files, decoded side by side and delivered in order, in bounded memory.

use arrow::array::RecordBatch;
use ferrosql_dataset::{Error, ErrorKind, Result, runtime};
use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc::{self, Receiver};

/// A piece waits once so many of its batches do.
const BATCHES_AHEAD: usize = 8;

/// It fails once the query has ended.
pub(super) type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// Emits some consecutive rows.
pub(super) type Piece = Box<dyn FnOnce(Emit<'_>) -> Result<()> + Send>;

/// Those of one file. Cutting them may read, and is done on one thread.
pub(super) type Pieces = Box<dyn Iterator<Item = Result<Piece>> + Send>;

/// Each with the number of its first row in the file.
pub(super) type NumberedPieces = Box<dyn Iterator<Item = Result<(u64, Piece)>> + Send>;

fn ended<T>(_: T) -> Error {
    Error::new(ErrorKind::Interrupted, "the query has ended")
}

fn received<T>(mut receiver: Receiver<T>) -> impl Stream<Item = T> {
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

/// The batches of the pieces that `cut` hands over, of which so many run `ahead` of the one that is being taken.
pub(super) fn in_order(
    ahead: usize,
    cut: impl FnOnce(&mut dyn FnMut(Piece) -> Result<()>) -> Result<()> + Send + 'static,
) -> impl Stream<Item = Result<RecordBatch>> + Send {
    let (line, waiting) = mpsc::channel(ahead);
    runtime::handle().spawn_blocking(move || {
        let watcher = line.clone();
        let mut start = |piece: Piece| {
            let (sender, batches) = mpsc::channel(BATCHES_AHEAD);
            line.blocking_send(batches).map_err(ended)?;
            runtime::handle().spawn_blocking(move || {
                let (watcher, mut emit) = (sender.clone(), |batch| sender.blocking_send(Ok(batch)).map_err(ended));
                if let Err(error) = runtime::until(move || watcher.is_closed(), || piece(&mut emit)) {
                    drop(sender.blocking_send(Err(error)));
                }
            });
            Ok(())
        };
        // An error comes after the rows before it.
        if let Err(error) = runtime::until(move || watcher.is_closed(), || cut(&mut start)) {
            drop(start(Box::new(|_| Err(error))));
        }
    });
    received(waiting).flat_map(received)
}
