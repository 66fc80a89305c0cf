//! `image_error`, `image_phash`, `image_sharpness` and `image_brightness`, which share one decoding of each image.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};

use super::{Memo, Tools};
use crate::image::Signals;

pub type Measured = crate::Result<Signals>;

/// An engine calls each function on a whole batch before the next, and some in a filter and others in a projection.
static RECENT: Memo<Measured> = Memo::new();

/// A function is not told what else its query calls. So once sharpness is asked for, this many images get theirs too.
static SHARPNESS_AHEAD: AtomicU32 = AtomicU32::new(0);
const ROWS_AHEAD: u32 = 1 << 14;

pub(super) fn expect_sharpness() {
    SHARPNESS_AHEAD.store(ROWS_AHEAD, Relaxed);
}

pub(super) fn is_sharpness_expected() -> bool {
    SHARPNESS_AHEAD.fetch_update(Relaxed, Relaxed, |rows| rows.checked_sub(1)).is_ok()
}

impl Tools {
    pub fn measure(&mut self, image: &[u8], with_sharpness: bool) -> Measured {
        let key = RECENT.key(image);
        let lacks_sharpness = |known: &Measured| known.as_ref().is_ok_and(|signals| signals.sharpness.is_none());
        let known = RECENT.get(key).filter(|known| !(with_sharpness && lacks_sharpness(known)));
        known.unwrap_or_else(|| RECENT.put(key, self.meter.measure(image, with_sharpness)))
    }
}

pub(super) fn image_error(measured: &Measured) -> ArrayRef {
    Arc::new(StringArray::from_iter([measured.as_ref().err().map(ToString::to_string)]))
}

/// Signed, because every engine, format and framework has that type.
pub(super) fn image_phash(measured: &Measured) -> ArrayRef {
    Arc::new(Int64Array::from_iter([measured.as_ref().ok().map(|signals| signals.phash.cast_signed())]))
}

pub(super) fn image_sharpness(measured: &Measured) -> ArrayRef {
    Arc::new(Float64Array::from_iter([measured.as_ref().ok().and_then(|signals| signals.sharpness)]))
}

pub(super) fn image_brightness(measured: &Measured) -> ArrayRef {
    Arc::new(Float64Array::from_iter([measured.as_ref().ok().map(|signals| signals.brightness)]))
}
