use ferrosql_media::npy::{Element, Header, MAGIC, Start, USUAL_HEADER_BYTES, write_header};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

fn blob(version: u8, text: &str, data: &[u8]) -> Vec<u8> {
    let length = (text.len() as u32).to_le_bytes();
    [&MAGIC[..], &[version, 0], &length[..if version == 1 { 2 } else { 4 }], text.as_bytes(), data].concat()
}

fn dict(descr: &str, shape: &str) -> String {
    format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n")
}

fn refusal(blob: &[u8]) -> String {
    Header::parse(blob).unwrap_err().to_string()
}

#[test]
fn a_written_header_is_numpys() {
    let text = "{'descr': '|u1', 'fortran_order': False, 'shape': (480, 640, 3), }";
    let header = write_header(Element::U8, &[480, 640, 3]);
    assert_eq!(header, blob(1, &format!("{text:<117}\n"), &[]));
    assert_eq!(header.len(), USUAL_HEADER_BYTES);
    assert!(String::from_utf8_lossy(&write_header(Element::F32, &[7])).contains("'<f4'"));
    assert!(String::from_utf8_lossy(&write_header(Element::F32, &[7])).contains("(7,)"));
}

#[test]
fn written_headers_read_back_from_exactly_the_bytes_asked_for() {
    let mut random = StdRng::seed_from_u64(1);
    for element in Element::ALL.into_iter().cycle().take(300) {
        let shape: Vec<usize> = (0..random.random_range(0..9)).map(|_| random.random_range(0..40)).collect();
        let written = write_header(element, &shape);
        let (data_offset, data_bytes) = (written.len(), shape.iter().product::<usize>() * element.bytes());
        assert_eq!(data_offset % 64, 0);
        let expected =
            Header { element, is_big_endian: false, is_fortran_order: false, shape, data_offset, data_bytes };
        assert_eq!(Header::parse_start(&written), Ok(Start::Header(expected)));
        for given in 0..written.len() {
            let needed = if given < 12 { 12 } else { written.len() };
            assert_eq!(Header::parse_start(&written[..given]), Ok(Start::Needs(needed)));
        }
    }
}

#[test]
fn every_version_and_spelling_is_read() {
    for version in 1..=3 {
        let text = "{ \"shape\":(2L,3L),\n\"fortran_order\" : True,'descr':'>i2'}  ";
        let stored = blob(version, text, &[7; 13]);
        let (header, data) = Header::parse(&stored).unwrap();
        assert_eq!((header.element, header.is_big_endian, header.is_fortran_order), (Element::I16, true, true));
        assert_eq!((header.shape, header.data_offset, data), (vec![2, 3], stored.len() - 13, &[7; 12][..]));
    }
    let scalar = blob(1, &dict("'>u1'", "()"), &[9]);
    let (header, data) = Header::parse(&scalar).unwrap();
    assert_eq!((header.is_big_endian, header.shape.len(), data), (false, 0, &[9][..]));
}

#[test]
fn what_is_not_an_array_of_numbers_is_refused() {
    for (text, reason) in [
        (dict("'|O'", "(1,)"), "pickled Python objects"),
        (dict("[('a', '<i4')]", "(1,)"), "records"),
        (dict("'<U3'", "(1,)"), "the type '<U3'"),
        (dict("'<f4'", "(-1,)"), "expected a length"),
        (dict("'<f4'", "(99999999999999999999999,)"), "expected a length"),
        (dict("'<f4'", "(4294967296, 4294967296)"), "too large"),
        (dict("'<f4'", "(0, 4294967296, 4294967296)"), "too large"),
        (dict("'<f4'", &format!("({})", "1,".repeat(65))), "over 64 dimensions"),
        (dict("'<f4'", "(2, 2)"), "truncated: it has 70 bytes, and needs at least 86"),
        (dict("'<f4'", "(0,)") + "import os", "expected the end"),
        ("{'descr': '<f4', 'shape': (0,)}".to_owned(), "lacks"),
        ("{'other': 1}".to_owned(), "unknown key 'other'"),
        ("{'descr".to_owned(), "no end"),
    ] {
        let message = refusal(&blob(1, &text, &[]));
        assert!(message.contains(reason), "{text}: {message}");
    }
    assert!(refusal(b"").contains("it has 0 bytes"));
    assert!(refusal(b"PK\x03\x04").contains("not a .npy array"));
    assert!(refusal(&blob(4, "{}", &[])).contains("version 4.0"));
    assert!(refusal(b"\x93NUMPY\x02\x00\xff\xff\xff\xff").contains("over the limit"));
}

#[test]
fn damage_never_gives_data_of_the_wrong_size() {
    let mut random = StdRng::seed_from_u64(2);
    let whole = [write_header(Element::F32, &[3, 5]), vec![0; 60]].concat();
    for _ in 0..20_000 {
        let mut damaged = whole.clone();
        for _ in 0..random.random_range(1..3) {
            damaged[random.random_range(0..80)] = b"0189(),' {}:L\x00\xff"[random.random_range(0..15)];
        }
        if let Ok((header, data)) = Header::parse(&damaged) {
            assert_eq!(data.len(), header.shape.iter().product::<usize>() * header.element.bytes());
        }
    }
}
