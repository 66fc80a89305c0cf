//! The library is the judge: an excerpt must hold what it finds in the same part of the original.

mod library;
mod luma;

use rand::prelude::*;

use self::library::{any_jpeg, coefficients};
use super::excerpt::zigzag;
use super::*;
use crate::image::jpeg::Jpeg;
use crate::image::jpeg::turbo::{Format, Turbo};

/// Multiplies the number of cases, for a longer search.
fn cases(usual: u64) -> Range<u64> {
    0..usual * std::env::var("FERROSQL_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap())
}

/// With `reduces` false, nothing may be lost.
fn any_wanted(random: &mut StdRng, size: Size, reduces: bool) -> Wanted {
    let divisor = *[1, 1, 2, 4, 8].choose(random).unwrap();
    let mut range = |length: u32| {
        let length = length.div_ceil(divisor);
        let start = if random.random_bool(0.2) { 0 } else { random.random_range(0..length) };
        let end = if random.random_bool(0.3) { length } else { random.random_range(start + 1..=length) };
        start * divisor..end * divisor
    };
    let (columns, rows) = (range(size.width), range(size.height));
    let mut reduction = || if reduces { f64::from(divisor) * random.random_range(0.9..3.0) } else { 1.0 };
    Wanted { columns, rows, divisor, reduction: (reduction(), reduction()) }
}

/// The wanted pixels, from a file that starts at `origin` of the image.
fn pixels(file: &[u8], origin: (u32, u32), wanted: &Wanted) -> crate::Result<Vec<u8>> {
    let (jpeg, divisor) = (Jpeg::parse(file)?, wanted.divisor);
    let mut turbo = Turbo::open(&jpeg.stream, jpeg.size)?;
    turbo.shrink(divisor)?;
    let scaled = |range: &Range<u32>, from: u32| (range.start - from) / divisor..(range.end - from) / divisor;
    let (columns, rows) = (scaled(&wanted.columns, origin.0), scaled(&wanted.rows, origin.1));
    if !turbo.crop(columns.start - columns.start % (8 * jpeg.unit.0 / divisor)..columns.end, rows) {
        return Err(crate::DecodeError::new("the library cannot crop it"));
    }
    let format = if jpeg.components == 4 { Format::Cmyk } else { Format::Rgba };
    let mut pixels = vec![0; turbo.output_size().pixels() * 4];
    turbo.decompress(format, 8, &mut pixels).map(|()| pixels)
}

/// For a file that may be damaged. Where the library reads more than the excerpt holds, it may find more damage.
fn agrees_with_library(file: &[u8], size: Size, wanted: &Wanted, excerpt: &Spliced<'_>) -> bool {
    let coding = Coding::parse(file, size).unwrap();
    match (pixels(excerpt.file, excerpt.origin, wanted), pixels(file, (0, 0), wanted)) {
        // It reads all intervals above the crop.
        (Ok(_), Err(_)) if coding.restart_interval.is_some() => true,
        // It may read on for a row of units, to interpolate colour that it then drops.
        (Ok(_), Err(_)) if coding.unit.height > 8 && wanted.rows.end < size.height => {
            let rows = 0..wanted.rows.end.saturating_sub(coding.unit.height);
            rows.is_empty()
                || pixels(file, (0, 0), &Wanted { rows, columns: wanted.columns.clone(), ..*wanted }).is_ok()
        }
        (ours, theirs) => ours.ok() == theirs.ok(),
    }
}

fn excerpt_of(file: &[u8], size: Size, wanted: &Wanted, table: Option<&mut SeekTable>) -> Option<Vec<u8>> {
    Splicer::default().splice(file, size, wanted, table).map(|spliced| spliced.file.to_vec())
}

#[test]
fn an_excerpt_decodes_to_the_very_pixels_of_the_librarys_crop() {
    let (mut splicer, mut spliced) = (Splicer::default(), 0);
    for case in cases(120) {
        let random = &mut StdRng::seed_from_u64(case);
        let (size, file) = any_jpeg(random, 100..450);
        for _ in 0..4 {
            let wanted = any_wanted(random, size, false);
            let Some(excerpt) = splicer.splice(&file, size, &wanted, None) else { continue };
            let expected = pixels(&file, (0, 0), &wanted).unwrap();
            assert!(
                pixels(excerpt.file, excerpt.origin, &wanted).unwrap() == expected,
                "case {case}: {wanted:?} of {size:?}, unit {:?}",
                Jpeg::parse(&file).unwrap().unit
            );
            spliced += 1;
        }
    }
    assert!(spliced > 2 * cases(120).end, "{spliced}");
}

#[test]
fn a_cut_block_keeps_its_coarse_coefficients_and_at_most_one_more() {
    let order: [usize; 64] = std::array::from_fn(|at| zigzag(at % 8, at / 8));
    assert_eq!((&order[..8], &order[56..]), (&[0, 1, 5, 6, 14, 15, 27, 28][..], &[35, 36, 48, 49, 57, 58, 62, 63][..]));
    let (mut splicer, mut shortened) = (Splicer::default(), 0);
    for case in cases(100) {
        let random = &mut StdRng::seed_from_u64(case);
        let (size, file) = any_jpeg(random, 100..350);
        let (wanted, coding) = (any_wanted(random, size, true), Coding::parse(&file, size).unwrap());
        let Some(spliced) = splicer.splice(&file, size, &wanted, None) else { continue };
        let mut bits = Bits::default();
        bits.read(&file[coding.scan.end..]).unwrap();
        let excerpt = Excerpt::new(&coding, size, bits.count() as usize / 8, &wanted).unwrap();
        let planes = coefficients(spliced.file).into_iter().zip(coefficients(&file));
        for (((ours, originals), component), &kept) in planes.zip(&coding.components).zip(&excerpt.kept) {
            let left = (spliced.origin.0 / coding.unit.width * component.blocks.0) as usize;
            let top = (spliced.origin.1 / coding.unit.height * component.blocks.1) as usize;
            let rows = ours
                .iter()
                .zip(&originals[top..])
                .take((spliced.size.height * component.blocks.1).div_ceil(coding.unit.height) as usize);
            for (block, original) in rows.flat_map(|(ours, originals)| ours.iter().zip(&originals[left..])) {
                let first_fine =
                    (0..64).filter(|&at| order[at] >= kept && original[at] != 0).min_by_key(|&at| order[at]);
                let is_right = |at: usize| match order[at] < kept {
                    true => block[at] == original[at],
                    false => block[at] == 0 || (Some(at) == first_fine && block[at] == original[at]),
                };
                assert!((0..64).all(is_right), "case {case}: {block:?} is not {kept} of {original:?}");
                shortened += usize::from(block != original);
            }
        }
    }
    assert!(shortened > 5000, "{shortened}");
}

#[test]
fn a_table_never_changes_an_excerpt_even_if_it_came_from_another_file() {
    let (mut table, mut reused) = (SeekTable::default(), 0);
    for case in cases(40) {
        let random = &mut StdRng::seed_from_u64(case);
        let (size, file) = any_jpeg(random, 100..600);
        // The same length and the same header, but for one bit.
        let mut twin = file.clone();
        twin[file.len() * 3 / 5] ^= 1;
        for file in [[&file; 5], [&twin; 5]].concat() {
            let (reduces, before) = (random.random(), table.units);
            let wanted = any_wanted(random, size, reduces);
            let excerpt = excerpt_of(file, size, &wanted, Some(&mut table));
            assert!(excerpt == excerpt_of(file, size, &wanted, None), "case {case}");
            reused += u64::from(excerpt.is_some() && before > 0 && table.units == before);
        }
    }
    assert!(reused > 2 * cases(40).end, "{reused}");
}

#[test]
fn a_table_spares_the_survey_and_takes_a_fortieth_of_the_file() {
    let mut files = (0..).map(|seed| any_jpeg(&mut StdRng::seed_from_u64(seed), 500..600));
    let (size, file) =
        files.find(|(size, file)| Coding::parse(file, *size).unwrap().restart_interval.is_none()).unwrap();
    let mut table = SeekTable::default();
    let surveys = [100, 50, 200, 400, 100].map(|bottom| {
        let (mut splicer, wanted) =
            (Splicer::default(), Wanted { columns: 40..120, rows: 20..bottom, divisor: 1, reduction: (1.0, 1.0) });
        assert!(splicer.splice(&file, size, &wanted, Some(&mut table)).is_some());
        !splicer.surveyed.is_empty()
    });
    assert_eq!(surveys, [true, false, true, false, false]);
    assert!((1..=file.len() / 39).contains(&table.bytes()), "{} of {}", table.bytes(), file.len());
}

fn damage(random: &mut StdRng, file: &mut Vec<u8>) {
    let reach = if random.random_bool(0.4) { file.len().min(700) } else { file.len() };
    let at = random.random_range(2..reach);
    let run = at..file.len().min(at + random.random_range(1..300));
    match random.random_range(0..7) {
        0 => file[at] ^= 1 << random.random_range(0..8),
        1 => file[at] = random.random(),
        2 => file[run].fill(*[0, 0xfe].choose(random).unwrap()),
        3 => drop(file.drain(run)),
        4 => drop(file.splice(at..at, [0xff, 0, 0xff, 0, 0xff, 0])),
        5 => drop(file.splice(at..at, [0xff, random.random_range(0xd0..=0xd9)])),
        _ => drop(file.splice(at.., [0xff, 0xd9])),
    }
}

#[test]
fn a_damaged_file_is_left_to_the_library_or_spliced_as_the_library_reads_it() {
    let (mut splicer, mut spliced, mut left) = (Splicer::default(), 0, 0);
    for case in cases(60) {
        let random = &mut StdRng::seed_from_u64(case);
        let (_, sound) = any_jpeg(random, 100..220);
        for attempt in 0..60 {
            let mut file = sound.clone();
            damage(random, &mut file);
            let Ok(Jpeg { size, stream, lacked_end: false, .. }) = Jpeg::parse(&file) else { continue };
            if !(1..1 << 22).contains(&size.pixels()) {
                continue;
            }
            let mut table = SeekTable::default();
            for reduces in [true, false, false] {
                let wanted = any_wanted(random, size, reduces);
                let with_table = splicer.splice(&stream, size, &wanted, Some(&mut table)).map(|it| it.file.to_vec());
                let excerpt = splicer.splice(&stream, size, &wanted, None);
                assert!(with_table.as_deref() == excerpt.as_ref().map(|it| it.file), "case {case}, {attempt}");
                left += u64::from(excerpt.is_none());
                let Some(excerpt) = excerpt.filter(|_| !reduces) else { continue };
                assert!(agrees_with_library(&stream, size, &wanted, &excerpt), "case {case}, {attempt}: {wanted:?}");
                spliced += 1;
            }
        }
    }
    assert!(spliced.min(left) > 15 * cases(60).end, "{spliced} and {left}");
}
