//! Every function on media.

use arrow::datatypes::DataType;

use super::{Body, Function, Kind, info, resize, signals, values};

const IMAGE: &[(&str, Kind)] = &[("image", Kind::Blob)];
const IMAGE_AND_SIDE: &[(&str, Kind)] = &[("image", Kind::Blob), ("max_side", Kind::Integer)];

pub static FUNCTIONS: &[Function] = &[
    Function {
        name: "image_info",
        description: "An image's format, upright size and channels, from its header. NULL if it is no image.",
        parameters: IMAGE,
        result: || DataType::Struct(info::image_fields()),
        body: Body::Header(info::image_info),
    },
    Function {
        name: "audio_info",
        description: "A recording's format, sample rate, channels and seconds, from its header. NULL if it has no sound.",
        parameters: &[("audio", Kind::Blob)],
        result: || DataType::Struct(info::audio_fields()),
        body: Body::Header(info::audio_info),
    },
    Function {
        name: "video_info",
        description: "A video's format, upright size, frame rate and seconds, from its header. NULL if it is no video.",
        parameters: &[("video", Kind::Blob)],
        result: || DataType::Struct(info::video_fields()),
        body: Body::Header(info::video_info),
    },
    Function {
        name: "image_error",
        description: "NULL if the whole image decodes, and else the reason.",
        parameters: IMAGE,
        result: || DataType::Utf8,
        body: Body::Signal { pick: signals::image_error, needs_sharpness: false },
    },
    Function {
        name: "image_phash",
        description: "A 64-bit perceptual hash, as of the imagehash package. NULL if the image does not decode.",
        parameters: IMAGE,
        result: || DataType::Int64,
        body: Body::Signal { pick: signals::image_phash, needs_sharpness: false },
    },
    Function {
        name: "image_sharpness",
        description: "The variance of the Laplacian of the luma at 224 pixels. NULL if the image does not decode.",
        parameters: IMAGE,
        result: || DataType::Float64,
        body: Body::Signal { pick: signals::image_sharpness, needs_sharpness: true },
    },
    Function {
        name: "image_brightness",
        description: "The mean luma, from 0 to 1. NULL if the image does not decode.",
        parameters: IMAGE,
        result: || DataType::Float64,
        body: Body::Signal { pick: signals::image_brightness, needs_sharpness: false },
    },
    Function {
        name: "image_resize",
        description: "An image encoded again, reduced so that no side exceeds max_side.",
        parameters: IMAGE_AND_SIDE,
        result: || DataType::LargeBinary,
        body: Body::Conversion { convert: resize::image_resize, result_bytes: |_| 0 },
    },
    Function {
        name: "image_tensor",
        description: "An image's upright RGB pixels as a .npy blob, reduced so that no side exceeds max_side.",
        parameters: IMAGE_AND_SIDE,
        result: || DataType::LargeBinary,
        body: Body::Conversion { convert: resize::image_tensor, result_bytes: resize::tensor_bytes },
    },
    Function {
        name: "npy_values",
        description: "The numbers of a .npy blob, flattened in C order.",
        parameters: &[("blob", Kind::Blob)],
        result: || DataType::new_list(DataType::Float64, true),
        body: Body::Conversion { convert: values::npy_values, result_bytes: values::list_bytes },
    },
];
