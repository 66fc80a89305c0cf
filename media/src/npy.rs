//! The header of NumPy's `.npy` format, versions 1 to 3. Only arrays of numbers are read, so nothing is unpickled.

use crate::{DecodeError, Result};

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// The header that NumPy, or [`write_header`], gives any image is this long, so it makes a good first read.
pub const USUAL_HEADER_BYTES: usize = 128;
const MAX_HEADER_BYTES: usize = 1 << 16;
const MAX_DIMENSIONS: usize = 64;
const ALIGNMENT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    Complex64,
    Complex128,
}

impl Element {
    pub const ALL: [Self; 14] = {
        use Element::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, Complex64, Complex128]
    };

    /// NumPy's code, without the byte order: a letter for the kind, then the size.
    pub fn code(self) -> &'static str {
        ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"][self as usize]
    }

    pub fn bytes(self) -> usize {
        self.code()[1..].parse().expect("a code ends in a size")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub element: Element,
    /// Never true for elements of one byte.
    pub is_big_endian: bool,
    /// Whether the first index changes fastest, and not the last.
    pub is_fortran_order: bool,
    pub shape: Vec<usize>,
    /// Where the elements start in the blob, and their size. The sum of the two does not overflow.
    pub data_offset: usize,
    pub data_bytes: usize,
}

/// What the first bytes of a blob tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Header(Header),
    /// Ask again with at least this many bytes.
    Needs(usize),
}

impl Header {
    pub fn parse_start(start: &[u8]) -> Result<Start> {
        if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
            let start = start[..start.len().min(16)].escape_ascii();
            return Err(DecodeError::new(format!("it is not a .npy array; it starts with \"{start}\"")));
        }
        // Even the shortest header is longer than the longest preamble.
        let Some(&[.., major, minor, a, b, c, d]) = start.first_chunk::<12>() else { return Ok(Start::Needs(12)) };
        let (text_offset, text_bytes) = match (major, minor) {
            (1, 0) => (10, usize::from(u16::from_le_bytes([a, b]))),
            (2 | 3, 0) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            _ => return Err(DecodeError::new(format!("version {major}.{minor} of the .npy format is not supported"))),
        };
        if text_bytes > MAX_HEADER_BYTES {
            return Err(malformed(format_args!("it has {text_bytes} bytes, over the limit of {MAX_HEADER_BYTES}")));
        }
        let data_offset = text_offset + text_bytes;
        match start.get(text_offset..data_offset) {
            Some(text) => Text(text).header(data_offset).map(Start::Header),
            None => Ok(Start::Needs(data_offset)),
        }
    }

    /// The header of a whole blob, and its elements, which may not be aligned.
    pub fn parse(blob: &[u8]) -> Result<(Self, &[u8])> {
        let header = match Self::parse_start(blob)? {
            Start::Header(header) => header,
            Start::Needs(needed) => return Err(truncated(blob.len() as u64, needed)),
        };
        header.check_length(blob.len() as u64)?;
        let data = &blob[header.data_offset..][..header.data_bytes];
        Ok((header, data))
    }

    /// Where Fortran order, in which the first index changes fastest, has the element that C order has at `position`.
    pub fn in_fortran_order(&self, position: usize) -> usize {
        let step = |(rest, at): (usize, usize), &length: &usize| (rest / length, at * length + rest % length);
        self.shape.iter().rev().fold((position, 0), step).1
    }

    /// Fails if a blob of this length cannot hold the elements. Like NumPy, it lets bytes follow them.
    pub fn check_length(&self, blob_bytes: u64) -> Result<()> {
        let needed = self.data_offset + self.data_bytes;
        if blob_bytes < needed as u64 { Err(truncated(blob_bytes, needed)) } else { Ok(()) }
    }
}

/// What goes in front of little-endian elements in C order.
pub fn write_header(element: Element, shape: &[usize]) -> Vec<u8> {
    assert!(shape.len() <= MAX_DIMENSIONS, "NumPy reads at most {MAX_DIMENSIONS} dimensions");
    let lengths = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let (order, comma) = (if element.bytes() == 1 { '|' } else { '<' }, if shape.len() == 1 { "," } else { "" });
    let text =
        format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({lengths}{comma}), }}", element.code());
    let total = (10 + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header = [&MAGIC[..], &[1, 0], &((total - 10) as u16).to_le_bytes(), text.as_bytes()].concat();
    header.resize(total - 1, b' ');
    header.push(b'\n');
    header
}

fn truncated(has: u64, needed: usize) -> DecodeError {
    DecodeError::new(format!("the .npy array is truncated: it has {has} bytes, and needs at least {needed}"))
}

fn malformed(why: impl std::fmt::Display) -> DecodeError {
    DecodeError::new(format!("the .npy header is malformed: {why}"))
}

/// The rest of a header's text, which is a Python dict literal.
struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    fn header(mut self, data_offset: usize) -> Result<Header> {
        let (mut element, mut is_fortran_order, mut shape) = (None, None, None);
        self.items("{", "}", |text| {
            let key = text.string()?;
            text.expect(":")?;
            match key {
                b"descr" => element = Some(text.element()?),
                b"fortran_order" => is_fortran_order = Some(text.flag()?),
                b"shape" => shape = Some(text.shape()?),
                _ => return Err(malformed(format_args!("it has the unknown key '{}'", key.escape_ascii()))),
            }
            Ok(())
        })?;
        if !self.0.trim_ascii().is_empty() {
            return Err(self.unexpected("the end"));
        }
        let (Some((element, is_big_endian)), Some(is_fortran_order), Some(shape)) = (element, is_fortran_order, shape)
        else {
            return Err(malformed("it lacks one of descr, fortran_order and shape"));
        };
        // Counting an empty dimension as 1 keeps every stride in range too.
        let span = shape.iter().try_fold(element.bytes(), |bytes, &length| bytes.checked_mul(length.max(1)));
        let span = span.filter(|&span| span <= isize::MAX as usize - data_offset);
        let span = span.ok_or_else(|| malformed(format_args!("the shape {shape:?} is too large")))?;
        let data_bytes = if shape.contains(&0) { 0 } else { span };
        Ok(Header { element, is_big_endian, is_fortran_order, shape, data_offset, data_bytes })
    }

    fn element(&mut self) -> Result<(Element, bool)> {
        let refuse = |what: &str| DecodeError::new(format!("the .npy array holds {what}; only numbers are supported"));
        if self.take("[") {
            return Err(refuse("records"));
        }
        let name = self.string()?;
        let (is_big_endian, code) = match name {
            [order @ (b'<' | b'>' | b'|' | b'='), code @ ..] => (*order == b'>', code),
            code => (false, code),
        };
        match Element::ALL.into_iter().find(|element| element.code().as_bytes() == code) {
            Some(element) => Ok((element, is_big_endian && element.bytes() > 1)),
            None if code.starts_with(b"O") => Err(refuse("pickled Python objects")),
            None => Err(refuse(&format!("the type '{}'", name[..name.len().min(16)].escape_ascii()))),
        }
    }

    fn flag(&mut self) -> Result<bool> {
        if self.take("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let mut shape = Vec::new();
        self.items("(", ")", |text| {
            let rest = text.0.trim_ascii_start();
            let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            shape.push(length.ok_or_else(|| text.unexpected("a length"))?);
            // Python 2 marked long integers.
            text.0 = rest.strip_prefix(b"L").unwrap_or(rest);
            Ok(())
        })?;
        if shape.len() > MAX_DIMENSIONS {
            return Err(malformed(format_args!("it has over {MAX_DIMENSIONS} dimensions")));
        }
        Ok(shape)
    }

    fn items(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(open)?;
        while !self.take(close) {
            item(self)?;
            if !self.take(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        let [quote @ (b'\'' | b'"'), rest @ ..] = self.0.trim_ascii_start() else {
            return Err(self.unexpected("a string"));
        };
        let length = memchr::memchr(*quote, rest).ok_or_else(|| malformed("a string has no end"))?;
        self.0 = &rest[length + 1..];
        Ok(&rest[..length])
    }

    fn take(&mut self, token: &str) -> bool {
        self.0.trim_ascii_start().strip_prefix(token.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected(token)) }
    }

    fn unexpected(&self, wanted: &str) -> DecodeError {
        let found = self.0.trim_ascii();
        malformed(format_args!("expected {wanted} at \"{}\"", found[..found.len().min(24)].escape_ascii()))
    }
}
