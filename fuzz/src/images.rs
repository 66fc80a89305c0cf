//! Images and arrays. Where our own decoder and the library both take a file, their pixels must agree.

use std::cell::RefCell;
use std::io::{Cursor, Write};

use ferrosql_media::Random;
use ferrosql_media::image::{self, Crop, Filter, ImageDecoder, ImageOptions, Mode, SeekTable, SignalMeter, Size};
use ferrosql_media::npy::Header;
use flate2::Compression;
use flate2::write::ZlibEncoder;

const RANDOM_CROP: Crop = Crop::Random { scale: (0.05, 1.0), ratio: (0.75, 1.33) };

thread_local! {
    /// They last from input to input, as in a loader.
    static DECODER: RefCell<ImageDecoder> = RefCell::default();
    static METER: RefCell<SignalMeter> = RefCell::default();
}

/// Whether it is within the limit, and yet so large that it would slow the search.
fn is_slow(file: &[u8]) -> bool {
    image::info(Cursor::new(file))
        .is_some_and(|info| (1 << 19..=image::MAX_PIXELS).contains(&(info.size.pixels() as u64)))
}

fn cropping(side: u32, crop: Crop, filter: Filter) -> ImageOptions {
    ImageOptions { size: Some(Size { width: side, height: side }), crop, filter, flip: true, ..ImageOptions::default() }
}

fn pixels(file: &[u8], options: &ImageOptions, seed: usize, table: Option<&mut SeekTable>) -> Option<Vec<u8>> {
    DECODER.with_borrow_mut(|decoder| {
        let picture = decoder.decode_with(file, options, Random::new(seed as u64).into(), table).ok()?;
        let mut pixels = vec![0; options.bytes(picture.size())];
        picture.store(&mut pixels);
        Some(pixels)
    })
}

pub fn jpeg(file: &[u8]) {
    if is_slow(file) {
        return;
    }
    let (seed, mut table, exact) = (file.len(), SeekTable::default(), cropping(96, RANDOM_CROP, Filter::Nearest));
    if seed.is_multiple_of(3) {
        return drop(METER.with_borrow_mut(|meter| meter.measure(file, true)));
    }
    let Some(spliced) = pixels(file, &exact, seed, Some(&mut table)) else { return };
    // A comment after the scan leaves all of the file to the library.
    if let Some(end) = memchr::memmem::find(file, b"\xff\xd9").filter(|end| end + 2 == file.len())
        && let Some(whole) = pixels(&[&file[..end], b"\xff\xfe\0\x02\xff\xd9"].concat(), &exact, seed, None)
    {
        assert!(spliced == whole, "a spliced crop differs from the library's");
    }
    let reduced = cropping(16 << (seed % 4), RANDOM_CROP, Filter::Bilinear);
    let [with_table, without] = [Some(&mut table), None].map(|table| pixels(file, &reduced, seed + 1, table));
    assert!(with_table == without, "a seek table changes the pixels");
}

fn chunk(kind: &[u8], data: &[u8]) -> Vec<u8> {
    let covered = [kind, data].concat();
    [&(data.len() as u32).to_be_bytes()[..], &covered, &crc32fast::hash(&covered).to_be_bytes()].concat()
}

/// A PNG is built around the input, because no mutation would get past its checksums.
pub fn png(input: &[u8]) {
    let &[width, height, color, ref rows @ ..] = input else { return };
    let mut packer = ZlibEncoder::new(Vec::new(), Compression::none());
    packer.write_all(rows).expect("it writes to memory");
    let packed = packer.finish().expect("it writes to memory");
    let header = chunk(b"IHDR", &[0, 0, 0, width, 0, 0, 0, height, 8, color, 0, 0, 0]);
    let (first, second) = packed.split_at(packed.len() / 2);
    let rest = [chunk(b"IDAT", first), chunk(b"IDAT", second), chunk(b"IEND", b"")].concat();
    // Any EXIF leaves the file to the library.
    let [ours, theirs] = [Vec::new(), chunk(b"eXIf", b"II*\0\x08\0\0\0\0\0")].map(|exif| {
        let options = ImageOptions { mode: Mode::Rgba, ..ImageOptions::default() };
        pixels(&[b"\x89PNG\r\n\x1a\n", &header[..], &exif, &rest].concat(), &options, 0, None)
    });
    assert!(ours == theirs, "the plain path differs from the library");
}

fn with_png_checksums(file: &[u8]) -> Vec<u8> {
    let Some(mut rest) = file.strip_prefix(b"\x89PNG\r\n\x1a\n") else { return file.to_vec() };
    let mut mended = file[..8].to_vec();
    while let Some(length) = rest.first_chunk().map(|length| u32::from_be_bytes(*length) as usize)
        && let Some(whole) = rest.split_off(..12 + length)
    {
        mended.extend(chunk(&whole[4..8], &whole[8..8 + length]));
    }
    [&mended, rest].concat()
}

pub fn any(input: &[u8]) {
    let file = &with_png_checksums(input);
    if is_slow(file) {
        return;
    }
    match file.len() % 4 {
        0 => drop(METER.with_borrow_mut(|meter| meter.measure(file, true))),
        1 => drop(DECODER.with_borrow_mut(|decoder| decoder.reduce(file, 9))),
        2 => drop(pixels(file, &cropping(9, Crop::Center { short_side: Some(11) }, Filter::Bicubic), 0, None)),
        _ => drop(pixels(
            file,
            &ImageOptions { mode: Mode::Index, ..cropping(9, RANDOM_CROP, Filter::Nearest) },
            0,
            None,
        )),
    }
    pixels(file, &cropping(9, RANDOM_CROP, Filter::Bilinear), file.len(), None);
}

pub fn npy(file: &[u8]) {
    if let Ok((header, data)) = Header::parse(file) {
        let count = data.len() / header.element.bytes();
        assert!((0..count.min(64)).all(|position| header.in_fortran_order(position) < count));
    }
    any(file);
}
