//! What earlier epochs have learnt of a column's JPEGs, which spares later ones the search for their crops.
//!
//! The first rows to come keep their tables. Epochs visit all rows evenly, so to replace one would gain nothing.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ferrosql_media::image::{Crop, SeekTable};
use parking_lot::Mutex;

use crate::Decoder;

/// For the whole process. It is enough for about 5 GB of photos.
static BUDGET: Budget = Budget { limit: 128 << 20, held: AtomicUsize::new(0) };
/// About as many as the budget has room for.
const MOST_ROWS: u64 = 1 << 17;

struct Budget {
    limit: usize,
    held: AtomicUsize,
}

pub(crate) struct SeekTables {
    /// Nothing waits for these locks, because after a fork they may be held for ever.
    rows: Box<[Mutex<SeekTable>]>,
    budget: &'static Budget,
}

impl SeekTables {
    pub fn new(decoder: Option<&Decoder>, rows: u64) -> Self {
        // A whole image needs no seeking.
        let crops =
            matches!(decoder, Some(Decoder::Image(image)) if image.options.crop != Crop::Whole || image.like.is_some());
        Self {
            rows: (0..if crops { rows.min(MOST_ROWS) } else { 0 }).map(|_| Mutex::default()).collect(),
            budget: &BUDGET,
        }
    }

    /// Lends `decode` the table of a row of the list, if it has one or there is room for one.
    pub fn lend<T>(&self, row: u64, decode: impl FnOnce(Option<&mut SeekTable>) -> T) -> T {
        let (Budget { limit, held }, table) = (self.budget, self.rows.get(row as usize).and_then(Mutex::try_lock));
        // The rest is for tables to grow in, as crops reach further down.
        let has_room = || held.load(Relaxed) < limit / 8 * 7;
        let Some(mut table) = table.filter(|table| table.bytes() > 0 || has_room()) else {
            return decode(None);
        };
        let (before, decoded) = (table.bytes(), decode(Some(&mut table)));
        let growth = table.bytes().wrapping_sub(before);
        if growth != 0 && held.fetch_add(growth, Relaxed).wrapping_add(growth) > *limit {
            held.fetch_sub(std::mem::take(&mut *table).bytes(), Relaxed);
        }
        decoded
    }
}

impl Drop for SeekTables {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.rows.iter_mut().map(|table| table.get_mut().bytes()).sum(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use ferrosql_media::Random;
    use ferrosql_media::image::{ImageDecoder, ImageOptions, Size};

    use super::*;

    /// 2,048 pixels square. Each Huffman table has the one code 0, so a block is two zeros.
    fn grey_jpeg() -> Vec<u8> {
        let huffman = |name: u8| [&[0xff, 0xc4, 0, 20, name, 1][..], &[0; 16]].concat();
        let (start, frame) = ([0xff, 0xd8, 0xff, 0xdb, 0, 67, 0], [0xff, 0xc0, 0, 11, 8, 8, 0, 8, 0, 1, 1, 0x11, 0]);
        let scan = [0xff, 0xda, 0, 8, 1, 1, 0, 0, 63, 0];
        [&start[..], &[1; 64], &frame, &huffman(0), &huffman(16), &scan, &[0; 256 * 256 / 4], &[0xff, 0xd9]].concat()
    }

    #[test]
    fn tables_stay_within_the_budget_and_give_it_back() {
        static SMALL: Budget = Budget { limit: 4000, held: AtomicUsize::new(0) };
        let file = grey_jpeg();
        let crop = Crop::Random { scale: (0.05, 0.3), ratio: (1.0, 1.0) };
        let options = ImageOptions { size: Some(Size { width: 99, height: 99 }), crop, ..Default::default() };
        let tables = SeekTables { rows: (0..40).map(|_| Mutex::default()).collect(), budget: &SMALL };
        let (mut decoder, mut lent) = (ImageDecoder::default(), 0);
        for draw in 0..200 {
            tables.lend(draw % 50, |table| {
                lent += usize::from(table.as_ref().is_some_and(|table| table.bytes() > 0));
                decoder.decode_with(&file, &options, Random::new(draw).into(), table).unwrap();
            });
            let held: usize = tables.rows.iter().map(|table| table.lock().bytes()).sum();
            assert!(held <= SMALL.limit && held == SMALL.held.load(Relaxed));
        }
        assert!((15..100).contains(&lent), "{lent}");
        drop(tables);
        assert_eq!(SMALL.held.load(Relaxed), 0);
    }
}
