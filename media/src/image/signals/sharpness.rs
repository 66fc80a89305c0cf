//! The variance of the Laplacian.

use crate::image::Size;

/// Every larger image is measured at this size, so that its resolution does not count.
pub(super) const SIDE: u32 = 224;

/// Over the pixels that have all four neighbours, or 0 if none has. No side exceeds [`SIDE`].
pub(super) fn of(pixels: &[u8], size: Size) -> f64 {
    let (width, height) = (size.width as usize, size.height as usize);
    if width < 3 || height < 3 {
        return 0.0;
    }
    let (mut sum, mut squares) = (0i64, 0i64);
    for rows in pixels.windows(3 * width).step_by(width) {
        let run = |start: usize| &rows[start..][..width - 2];
        let (above, left, middle, right, below) =
            (run(1), run(width), run(width + 1), run(width + 2), run(2 * width + 1));
        let (mut row_sum, mut row_squares) = (0i32, 0i32);
        for x in 0..width - 2 {
            let around = i16::from(above[x]) + i16::from(left[x]) + i16::from(right[x]) + i16::from(below[x]);
            let laplacian = i32::from(around - 4 * i16::from(middle[x]));
            (row_sum, row_squares) = (row_sum + laplacian, row_squares + laplacian * laplacian);
        }
        (sum, squares) = (sum + i64::from(row_sum), squares + i64::from(row_squares));
    }
    let count = ((width - 2) * (height - 2)) as i64;
    (count * squares - sum * sum) as f64 / (count * count) as f64
}
