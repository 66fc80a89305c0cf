//! Reading many ranges of remote files: from memory or the cache, or else in few requests that run at once.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinSet;

use super::RemoteFile;
use super::cache::{PAGE_BYTES, SEGMENT_BYTES, by_segment};
use crate::runtime::{self, wait_interruptibly};
use crate::storage::FileLock;
use crate::{Error, ErrorKind, Result};

/// Each takes a descriptor for its lock.
const SEGMENTS_AT_ONCE: usize = 24;

pub(crate) type Wanted = (Arc<RemoteFile>, Range<u64>);

/// Fetches each of `spans` into the cache and hands it to `take`, as they come. An error has its span's position.
fn fetch_all(spans: &[Wanted], mut take: impl FnMut(usize, Bytes)) -> Result<(), (usize, Error)> {
    let mut running = JoinSet::new();
    for (position, (file, range)) in spans.iter().enumerate() {
        let fetch = Arc::clone(file).fetch(range.clone());
        running.spawn_on(async move { (position, fetch.await) }, runtime::handle());
    }
    let mut next =
        async || running.join_next().await.transpose().map_err(|error| Error::new(ErrorKind::Internal, error));
    while let Some((position, bytes)) = wait_interruptibly(next()).map_err(|error| (0, error))? {
        let (bytes, (file, range)) = (bytes.map_err(|error| (position, error))?, &spans[position]);
        file.cached.iter().for_each(|cached| cached.write(range.start, &bytes));
        take(position, bytes);
    }
    Ok(())
}

/// The bytes of each range, which must lie inside its file. What is fetched is widened to multiples of `granule`.
/// An error comes with the position of a range that it concerns.
pub(crate) fn load(wanted: &[Wanted], granule: u64) -> Result<Vec<Bytes>, (usize, Error)> {
    let at_hand = |(file, range): &Wanted| if range.is_empty() { Some(Bytes::new()) } else { file.at_hand(range) };
    let mut found: Vec<Option<Bytes>> = wanted.iter().map(at_hand).collect();
    let mut missing: Vec<usize> = (0..wanted.len()).filter(|&at| found[at].is_none()).collect();
    missing.sort_unstable_by_key(|&at| (Arc::as_ptr(&wanted[at].0), wanted[at].1.start));

    // Each span with the ranges that it serves.
    let (mut spans, mut gap): (Vec<(Wanted, Vec<usize>)>, _) = (Vec::new(), 0);
    for at in missing {
        let (file, range) = &wanted[at];
        let granule = if file.cached.is_some() { granule.max(PAGE_BYTES) } else { 1 };
        let range = range.start - range.start % granule..range.end.next_multiple_of(granule).min(file.meta.size);
        if spans.is_empty() {
            gap = wait_interruptibly(file.remote.client()).map_err(|error| (at, error))?.pace.gap();
        }
        match spans.last_mut() {
            Some(((last, span), served))
                if Arc::ptr_eq(last, file)
                    && range.start <= span.end + gap
                    && range.end - span.start <= SEGMENT_BYTES =>
            {
                span.end = span.end.max(range.end);
                served.push(at);
            }
            _ => spans.push(((Arc::clone(file), range), vec![at])),
        }
    }
    // Only a range that is large by itself takes several requests.
    let (mut requests, mut owners) = (Vec::new(), Vec::new());
    for (owner, ((file, span), _)) in spans.iter().enumerate() {
        for start in span.clone().step_by(SEGMENT_BYTES as usize) {
            requests.push((Arc::clone(file), start..span.end.min(start + SEGMENT_BYTES)));
            owners.push(owner);
        }
    }
    let mut pieces = vec![Bytes::new(); requests.len()];
    fetch_all(&requests, |position, bytes| pieces[position] = bytes)
        .map_err(|(position, error)| (spans[owners[position]].1[0], error))?;

    let mut pieces = pieces.into_iter();
    for ((_, span), served) in spans {
        let own: Vec<Bytes> = pieces.by_ref().take((span.end - span.start).div_ceil(SEGMENT_BYTES) as usize).collect();
        let bytes = if let [only] = &own[..] { only.clone() } else { own.concat().into() };
        for at in served {
            let range = &wanted[at].1;
            found[at] = Some(bytes.slice((range.start - span.start) as usize..(range.end - span.start) as usize));
        }
    }
    Ok(found.into_iter().flatten().collect())
}

/// Brings the whole segments around the ranges into the cache. Of the threads and processes that want one, only one
/// fetches it, and the others wait.
pub(crate) fn fill(wanted: &[Wanted]) -> Result<(), (usize, Error)> {
    let (mut seen, mut missing) = (HashSet::new(), Vec::new());
    for (at, (file, range)) in wanted.iter().enumerate().filter(|(_, (file, _))| file.cached.is_some()) {
        for start in by_segment(range).map(|piece| piece.start - piece.start % SEGMENT_BYTES) {
            if seen.insert((Arc::as_ptr(file), start)) && !file.is_filled(start) {
                missing.push((at, (Arc::clone(file), start..file.meta.size.min(start + SEGMENT_BYTES))));
            }
        }
    }
    let mut busy = Vec::new();
    for wave in missing.chunks(SEGMENTS_AT_ONCE) {
        let mut own = Vec::new();
        for segment in wave {
            match claim(&segment.1, false) {
                Some(claim) => own.push((segment, claim)),
                None => busy.push(segment),
            }
        }
        fetch_claimed(own)?;
    }
    busy.into_iter().try_for_each(|segment| {
        fetch_claimed(claim(&segment.1, true).map(|claim| (segment, claim)).into_iter().collect())
    })
}

fn claim((file, segment): &Wanted, waits: bool) -> Option<FileLock> {
    let segment = file.cached.as_ref()?.segment_lock(segment.start)?;
    if waits { FileLock::wait_for(segment).ok() } else { FileLock::if_free(segment).ok() }
}

fn fetch_claimed(mut claimed: Vec<(&(usize, Wanted), FileLock)>) -> Result<(), (usize, Error)> {
    claimed.retain(|((_, (file, segment)), _)| !file.is_filled(segment.start));
    let (segments, mut claims): (Vec<_>, Vec<_>) =
        claimed.into_iter().map(|(segment, claim)| (segment, Some(claim))).unzip();
    let spans: Vec<Wanted> = segments.iter().map(|(_, span)| span.clone()).collect();
    fetch_all(&spans, |position, _| claims[position] = None).map_err(|(position, error)| (segments[position].0, error))
}
