use super::*;
use crate::image::raster::Raster;

/// The most by which a pixel differs from the library's.
fn difference(jpeg: &Jpeg<'_>, divisor: u32, ours: &Raster) -> u8 {
    let mut theirs = Raster::default();
    jpeg.decode_luma(divisor, &mut theirs).unwrap();
    assert_eq!(ours.size, theirs.size);
    ours.pixels().iter().zip(theirs.pixels()).map(|(ours, theirs)| ours.abs_diff(*theirs)).max().unwrap()
}

#[test]
fn the_luma_is_the_librarys_and_is_read_only_from_files_that_it_takes() {
    let (mut reader, mut coarse, mut fine, mut read) = (LumaReader::default(), Raster::default(), Raster::default(), 0);
    for case in cases(120) {
        let random = &mut StdRng::seed_from_u64(case);
        let (_, mut file) = any_jpeg(random, 100..450);
        let jpeg = Jpeg::parse(&file).unwrap();
        if !(jpeg.has_luma() && jpeg.read_luma(&mut reader, &mut coarse, Some((1, &mut fine)))) {
            continue;
        }
        read += 1;
        assert_eq!(difference(&jpeg, 8, &coarse), 0, "case {case}");
        assert!(difference(&jpeg, 1, &fine) <= 2, "case {case}");
        drop(jpeg);

        let at = random.random_range(2..if case % 2 == 0 { 700 } else { file.len() });
        file[at] = random.random();
        if let Ok(jpeg) = Jpeg::parse(&file)
            && jpeg.has_luma()
            && jpeg.read_luma(&mut reader, &mut coarse, Some((2 << (case % 2), &mut fine)))
        {
            assert_eq!(jpeg.decode_luma(8, &mut fine), Ok(()), "case {case}");
        }
    }
    assert!(read > cases(120).end / 3, "{read}");
}
