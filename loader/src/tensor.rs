use std::sync::{Arc, Weak};

use arrow::buffer::MutableBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use parking_lot::Mutex;

/// A dense array in row-major order. It owns its memory, so a framework can take it without a copy.
pub struct Tensor {
    pub data_type: DataType,
    pub shape: Vec<usize>,
    data: MutableBuffer,
    home: Weak<BufferPool>,
}

impl Tensor {
    pub(crate) fn new(data_type: DataType, shape: Vec<usize>, data: MutableBuffer) -> Self {
        Self { data_type, shape, data, home: Weak::new() }
    }

    pub(crate) fn of_values<T: ArrowNativeType>(data_type: DataType, shape: Vec<usize>, values: &[T]) -> Self {
        let mut data = MutableBuffer::new(0);
        data.extend_from_slice(values);
        Self::new(data_type, shape, data)
    }

    /// The buffer may be longer, so that it can serve a full batch again.
    fn length(&self) -> usize {
        self.shape.iter().product::<usize>() * self.data_type.primitive_width().unwrap_or(1)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.data[..self.length()]
    }

    /// Leaves only the rows that are marked.
    pub(crate) fn retain(&mut self, kept: &[bool]) {
        let (row_bytes, mut rows) = (self.data.len() / kept.len().max(1), 0);
        for row in (0..kept.len()).filter(|&row| kept[row]) {
            if row > rows {
                self.data.copy_within(row * row_bytes..(row + 1) * row_bytes, rows * row_bytes);
            }
            rows += 1;
        }
        self.shape[0] = rows;
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let length = self.length();
        &mut self.data[..length]
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if let Some(pool) = self.home.upgrade()
            && let Some(mut spare) = pool.spare.try_lock()
        {
            let surplus = (spare.len() + 1).saturating_sub(pool.capacity).min(spare.len());
            spare.drain(..surplus);
            spare.push(std::mem::take(&mut self.data));
        }
    }
}

/// Takes back the memory of tensors that have been dropped, which spares faulting in and zeroing each batch.
pub(crate) struct BufferPool {
    /// Nothing waits for this lock, because after a fork it may be held for ever.
    spare: Mutex<Vec<MutableBuffer>>,
    capacity: usize,
}

impl BufferPool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { spare: Mutex::default(), capacity })
    }

    /// A tensor of `bytes` bytes, with whatever content it had before.
    pub fn tensor(self: &Arc<Self>, data_type: DataType, shape: Vec<usize>, bytes: usize) -> Tensor {
        let reused = self.spare.try_lock().and_then(|mut spare| {
            spare.iter().rposition(|buffer| buffer.len() == bytes).map(|position| spare.remove(position))
        });
        let data = reused.unwrap_or_else(|| MutableBuffer::from_len_zeroed(bytes));
        Tensor { data_type, shape, data, home: Arc::downgrade(self) }
    }
}

/// A tensor whose rows several threads fill at once.
pub(crate) struct SharedRows {
    tensor: Tensor,
    start: *mut u8,
    row_bytes: usize,
}

// SAFETY: the pointer is into the tensor's own allocation, and `row` leaves exclusion to its caller.
unsafe impl Send for SharedRows {}
// SAFETY: as above.
unsafe impl Sync for SharedRows {}

impl SharedRows {
    pub fn new(mut tensor: Tensor) -> Self {
        Self { start: tensor.data.as_mut_ptr(), row_bytes: tensor.data.len() / tensor.shape[0].max(1), tensor }
    }

    /// # Safety
    /// No other slice of this row may be alive.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn row(&self, row: usize) -> &mut [u8] {
        assert!(row < self.tensor.shape[0]);
        // SAFETY: the row lies inside the allocation, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.row_bytes), self.row_bytes) }
    }

    pub fn into_tensor(self) -> Tensor {
        self.tensor
    }
}
