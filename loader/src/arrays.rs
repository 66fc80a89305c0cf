//! A `.npy` blob as a tensor, in this machine's byte order and in row-major order.

use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use ferrosql_dataset::{Error, ErrorKind, Result};
use ferrosql_media::npy::{Element, Header};

use crate::Tensor;

pub(crate) fn tensor_of(blob: &[u8]) -> Result<Tensor> {
    let (header, stored) = Header::parse(blob).map_err(crate::decode::undecodable)?;
    let (data_type, width) = (data_type(header.element)?, header.element.bytes());
    let mut data = MutableBuffer::new(stored.len());
    if header.is_fortran_order {
        for element in 0..stored.len() / width {
            data.extend_from_slice(&stored[header.in_fortran_order(element) * width..][..width]);
        }
    } else {
        data.extend_from_slice(stored);
    }
    if header.is_big_endian != cfg!(target_endian = "big") {
        data.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    if header.element == Element::Bool {
        data.iter_mut().for_each(|flag| *flag = u8::from(*flag != 0));
    }
    Ok(Tensor::new(data_type, header.shape, data))
}

fn data_type(element: Element) -> Result<DataType> {
    Ok(match element {
        Element::Bool => DataType::Boolean,
        Element::I8 => DataType::Int8,
        Element::I16 => DataType::Int16,
        Element::I32 => DataType::Int32,
        Element::I64 => DataType::Int64,
        Element::U8 => DataType::UInt8,
        Element::U16 => DataType::UInt16,
        Element::U32 => DataType::UInt32,
        Element::U64 => DataType::UInt64,
        Element::F16 => DataType::Float16,
        Element::F32 => DataType::Float32,
        Element::F64 => DataType::Float64,
        Element::Complex64 | Element::Complex128 => {
            let message = "the array holds complex numbers; store their two parts along a last axis";
            return Err(Error::new(ErrorKind::Decode, message));
        }
    })
}
