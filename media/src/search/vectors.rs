//! Any of Arrow's lists of numbers, as slices of floats.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, GenericListArray, GenericListViewArray, OffsetSizeTrait};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

pub fn is_vector(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            item.data_type().is_numeric() || item.data_type().is_null()
        }
        other => other.is_null(),
    }
}

pub(super) struct Vectors {
    /// Of one of the three float types.
    pub numbers: ArrayRef,
    /// Where each row lies among them.
    spans: Vec<Range<usize>>,
    rows: ArrayRef,
}

impl Vectors {
    /// The type of `rows` passes [`is_vector`].
    pub fn of(rows: &ArrayRef) -> Result<Self, ArrowError> {
        fn of_list<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> (&ArrayRef, Vec<Range<usize>>) {
            (lists.values(), lists.offsets().windows(2).map(|ends| ends[0].as_usize()..ends[1].as_usize()).collect())
        }
        fn of_view<O: OffsetSizeTrait>(views: &GenericListViewArray<O>) -> (&ArrayRef, Vec<Range<usize>>) {
            let span = |(start, size): (&O, &O)| start.as_usize()..start.as_usize() + size.as_usize();
            (views.values(), views.offsets().iter().zip(views.sizes()).map(span).collect())
        }
        let none: ArrayRef = Arc::new(Float64Array::new_null(0));
        let (numbers, spans) = match rows.data_type() {
            DataType::List(_) => of_list(rows.as_list::<i32>()),
            DataType::LargeList(_) => of_list(rows.as_list::<i64>()),
            DataType::ListView(_) => of_view(rows.as_list_view::<i32>()),
            DataType::LargeListView(_) => of_view(rows.as_list_view::<i64>()),
            &DataType::FixedSizeList(_, size) => {
                let span = |row: usize| row * size as usize..(row + 1) * size as usize;
                (rows.as_fixed_size_list().values(), (0..rows.len()).map(span).collect())
            }
            _ => (&none, Vec::new()),
        };
        let floats = if numbers.data_type().is_floating() { numbers.data_type() } else { &DataType::Float64 };
        let numbers = if numbers.data_type() == floats { Arc::clone(numbers) } else { cast(numbers, floats)? };
        Ok(Self { numbers, spans, rows: Arc::clone(rows) })
    }

    /// `None` for a NULL. An array of one row has it in every row.
    #[inline]
    pub fn span(&self, row: usize) -> Option<Range<usize>> {
        let row = if self.spans.len() == 1 { 0 } else { row };
        self.spans.get(row).filter(|_| self.rows.is_valid(row)).cloned()
    }

    /// Whether every row is the same vector.
    pub fn is_constant(&self) -> bool {
        self.spans.first() == self.spans.last()
    }

    pub fn holds_null(&self, span: &Range<usize>) -> bool {
        self.numbers.nulls().is_some_and(|nulls| nulls.slice(span.start, span.len()).null_count() > 0)
    }
}
