//! Reading a remote file from front to back, with the next requests already on their way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinHandle;

use super::RemoteFile;
use super::cache::{PAGE_BYTES, SEGMENT_BYTES};
use crate::runtime::{self, wait_interruptibly};
use crate::{Error, ErrorKind, Result};

/// All that is fetched for a reader that looks at one place and jumps on.
const FIRST_BYTES: u64 = 64 << 10;
/// A reader is ahead by so many times what it has come through without a jump, and by at most so many pieces.
const GROWTH: u64 = 8;
const MAX_PIECES: usize = 8;

enum Piece {
    AtHand(Bytes),
    Coming(JoinHandle<Result<Bytes>>),
}

impl Drop for Piece {
    fn drop(&mut self) {
        if let Self::Coming(request) = self {
            request.abort();
        }
    }
}

pub(crate) struct Ahead {
    file: Arc<RemoteFile>,
    /// What will be read, in order.
    spans: Vec<Range<u64>>,
    most_bytes: u64,
    pieces: VecDeque<(Range<u64>, Piece)>,
    /// From the last jump to the end of what has been asked for.
    run: Range<u64>,
}

impl Ahead {
    /// It holds about `most_bytes`, and makes no request yet.
    pub fn new(file: Arc<RemoteFile>, spans: Vec<Range<u64>>, most_bytes: u64) -> Self {
        Self { file, spans, most_bytes: most_bytes.max(FIRST_BYTES), pieces: VecDeque::new(), run: 0..0 }
    }

    /// Asks for the start of the first span.
    pub fn start(&mut self) {
        if let Some(first) = self.spans.first().filter(|first| first.start < self.file.meta.size) {
            self.move_to(first.start);
        }
    }

    /// At least one byte from `position` on, which must lie inside the file.
    pub fn at(&mut self, position: u64) -> Result<&[u8]> {
        if !matches!(self.pieces.front(), Some((range, Piece::AtHand(_))) if range.contains(&position)) {
            self.move_to(position);
        }
        let (range, mut piece) = self.pieces.pop_front().expect("one has been asked for");
        if let Piece::Coming(request) = &mut piece {
            let bytes = wait_interruptibly(async { request.await.map_err(|e| Error::new(ErrorKind::Internal, e))? })?;
            self.file.cached.iter().for_each(|cached| cached.write(range.start, &bytes));
            piece = Piece::AtHand(bytes);
        }
        self.pieces.push_front((range, piece));
        let (range, Piece::AtHand(bytes)) = &self.pieces[0] else { unreachable!("it has just come") };
        Ok(&bytes[(position - range.start) as usize..])
    }

    /// Makes the first piece the one that holds `position`, and asks for those after it.
    fn move_to(&mut self, position: u64) {
        self.pieces.retain(|(range, _)| range.end > position);
        let is_asked_for = self.pieces.front().is_some_and(|(range, _)| range.start <= position);
        // To fetch what lies between takes about as long as to wait for one more answer.
        let is_near = (self.run.end..self.run.end + SEGMENT_BYTES).contains(&position);
        if !is_asked_for && !is_near {
            self.run = position..position;
        }
        let window = position.saturating_sub(self.run.start).saturating_mul(GROWTH).clamp(FIRST_BYTES, self.most_bytes);
        let piece_bytes = (window / 4).clamp(FIRST_BYTES, SEGMENT_BYTES);
        if !is_asked_for {
            self.pieces.clear();
            self.ask(position, piece_bytes);
        }
        while self.pieces.len() < MAX_PIECES
            && self.pieces.iter().map(|(range, _)| range.end - range.start).sum::<u64>() < window
            && let Some(start) = self.span_after(self.run.end).map(|span| span.start.max(self.run.end))
            && start < self.file.meta.size
        {
            self.ask(start, piece_bytes);
        }
    }

    fn span_after(&self, position: u64) -> Option<&Range<u64>> {
        self.spans.get(self.spans.partition_point(|span| span.end <= position))
    }

    /// Pieces are whole pages, which the cache can keep.
    fn ask(&mut self, start: u64, length: u64) {
        let end = self.span_after(start).map_or(u64::MAX, |span| span.end).clamp(start + 1, start + length);
        let range = start - start % PAGE_BYTES..end.next_multiple_of(PAGE_BYTES).min(self.file.meta.size);
        let fetch = || Piece::Coming(runtime::handle().spawn(Arc::clone(&self.file).fetch(range.clone())));
        let piece = self.file.at_hand(&range).map_or_else(fetch, Piece::AtHand);
        self.run.end = range.end;
        self.pieces.push_back((range, piece));
    }
}
