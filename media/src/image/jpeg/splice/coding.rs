//! How a plain JPEG is coded: 8-bit samples, Huffman codes, and all components in one sequential scan.

use super::huffman::Huffman;
use crate::image::Size;
use crate::image::jpeg::segments::{HUFFMAN_TABLES, RESTART_INTERVAL, START_OF_SCAN, Segment, is_frame, segments};

pub(super) const MOST_COMPONENTS: usize = 4;
pub(super) const MOST_UNIT_BLOCKS: usize = 10;
/// Of each kind, DC and AC.
pub(super) const MOST_TABLES: usize = 4;

pub(super) struct Component {
    /// Its blocks across and down in a unit.
    pub blocks: (u32, u32),
    pub dc_table: usize,
    pub ac_table: usize,
}

/// A *unit* is what the standard calls an MCU: the blocks of all components that cover one patch of the image.
pub(super) struct Coding<'a> {
    /// Those before the scan.
    pub segments: Vec<Segment<'a>>,
    pub scan: Segment<'a>,
    pub components: Vec<Component>,
    /// The component of each block of a unit.
    pub unit_blocks: Vec<usize>,
    /// In pixels.
    pub unit: Size,
    /// In units.
    pub grid: Size,
    pub restart_interval: Option<usize>,
    /// The DC tables, and then the AC tables.
    tables: [Option<Huffman>; 2 * MOST_TABLES],
}

impl<'a> Coding<'a> {
    /// `None` for any other kind of JPEG, and for anything unusual.
    pub fn parse(file: &'a [u8], size: Size) -> Option<Self> {
        let (mut header, mut frame, mut restart_interval) = (Vec::new(), None, 0);
        let (mut tables, mut all) = (<[Option<Huffman>; 2 * MOST_TABLES]>::default(), segments(file, 2));
        let scan = loop {
            let segment = all.next()?;
            let mut body = segment.body;
            match segment.marker {
                START_OF_SCAN => break segment,
                0xc0 | 0xc1 if frame.is_none() => frame = Some(body),
                marker if is_frame(marker) => return None,
                RESTART_INTERVAL => restart_interval = u16::from_be_bytes(body.try_into().ok()?).into(),
                HUFFMAN_TABLES => {
                    while let Some(&name) = body.split_off_first() {
                        let (table, is_ac) = (Huffman::parse(&mut body)?, name >= 16);
                        if name & !0x13 != 0 || !is_ac && table.codes().iter().any(|code| code.symbol > 15) {
                            return None;
                        }
                        tables[usize::from(is_ac) * MOST_TABLES + usize::from(name & 3)] = Some(table);
                    }
                }
                _ => {}
            }
            header.push(segment);
        };
        let components = components(frame?, scan.body)?;
        let blocks_of = |(number, component): (usize, &Component)| {
            std::iter::repeat_n(number, (component.blocks.0 * component.blocks.1) as usize)
        };
        let unit_blocks: Vec<usize> = components.iter().enumerate().flat_map(blocks_of).collect();
        let most = |side: fn(&Component) -> u32| 8 * components.iter().map(side).fold(1, u32::max);
        let unit = Size { width: most(|component| component.blocks.0), height: most(|component| component.blocks.1) };
        let has_tables = |of: &Component| tables[of.dc_table].is_some() && tables[MOST_TABLES + of.ac_table].is_some();
        (unit_blocks.len() <= MOST_UNIT_BLOCKS && components.iter().all(has_tables)).then(|| Self {
            segments: header,
            scan,
            components,
            unit_blocks,
            unit,
            grid: Size { width: size.width.div_ceil(unit.width), height: size.height.div_ceil(unit.height) },
            restart_interval: Some(restart_interval).filter(|&units| units > 0),
            tables,
        })
    }

    pub fn dc_table(&self, component: usize) -> &Huffman {
        self.tables[self.components[component].dc_table].as_ref().expect("`parse` has seen it")
    }

    pub fn ac_table(&self, component: usize) -> &Huffman {
        self.tables[MOST_TABLES + self.components[component].ac_table].as_ref().expect("`parse` has seen it")
    }

    pub fn blocks(&self) -> usize {
        self.grid.pixels() * self.unit_blocks.len()
    }
}

fn components(frame: &[u8], scan: &[u8]) -> Option<Vec<Component>> {
    let (&[8, _, _, _, _, count, ref declared @ ..], &[scanned_count, ref scanned @ .., 0, 63, 0]) = (frame, scan)
    else {
        return None;
    };
    let ((declared, []), (scanned, [])) = (declared.as_chunks(), scanned.as_chunks()) else { return None };
    let counts = [scanned_count.into(), declared.len(), scanned.len()];
    if !(1..=MOST_COMPONENTS).contains(&count.into()) || counts != [usize::from(count); 3] {
        return None;
    }
    let component = |(&[name, sampling, _], &[scanned_name, tables]): (&[u8; 3], &[u8; 2])| {
        let blocks = (u32::from(sampling >> 4), u32::from(sampling & 15));
        let is_named_once = name == scanned_name && declared.iter().filter(|other| other[0] == name).count() == 1;
        let is_usual =
            is_named_once && tables & !0x33 == 0 && (1..=4).contains(&blocks.0) && (1..=4).contains(&blocks.1);
        // Alone, a component is coded block by block, whatever its sampling.
        let blocks = if count == 1 { (1, 1) } else { blocks };
        is_usual.then_some(Component { blocks, dc_table: (tables >> 4).into(), ac_table: (tables & 15).into() })
    };
    declared.iter().zip(scanned).map(component).collect()
}
