"""One film in every video encoding."""

import functools

from support.recordings import film

COUNT = 60
# The container, the codec and the options of `film`.
ENCODINGS = {
    "mp4": ("mp4", "libx264", {"g": "25"}),
    "one key frame": ("mp4", "libx264", {"x264-params": "keyint=infinite:scenecut=0"}),
    "many b-frames": ("mp4", "libx264", {"x264-params": "keyint=30:bframes=16:b-adapt=0"}),
    "open groups": ("mp4", "libx264", {"x264-params": "keyint=9:bframes=3:b-adapt=0:open-gop=1"}),
    "gradual refresh": ("mp4", "libx264", {"x264-params": "keyint=12:intra-refresh=1"}),
    "fragmented": ("mp4", "libx264", {"g": "10", "muxer": {"movflags": "frag_keyframe+empty_moov"}}),
    "10 bits": ("mp4", "libx264", {"pixels": "yuv420p10le"}),
    "hevc": ("mp4", "libx265", {"x265-params": "log-level=none:keyint=10"}),
    "hevc layers": ("mp4", "libx265", {"x265-params": "log-level=none:temporal-layers=3"}),
    "mov": ("mov", "libx264", {"g": "25"}),
    "mjpeg": ("mov", "mjpeg", {"pixels": "yuvj422p"}),
    "mkv": ("matroska", "libx264", {"x264-params": "keyint=9:bframes=3:b-adapt=0:open-gop=1"}),
    "vp8": ("webm", "libvpx", {"g": "25", "cpu-used": "8"}),
    "vp9": ("webm", "libvpx-vp9", {"g": "25", "cpu-used": "8"}),
    "live webm": ("webm", "libvpx", {"g": "25", "cpu-used": "8", "is_piped": True, "muxer": {"live": "1"}}),
    "av1": ("mp4", "libsvtav1", {"g": "25", "preset": "12"}),
    "avi": ("avi", "mpeg4", {"bf": "2"}),
}


@functools.cache
def encoded(name):
    format, codec, options = ENCODINGS[name]
    return film(COUNT, format, codec, **options)


def enlarged(data):
    """With bytes after its end that make it a large file, which is read by seeking."""
    size = 2 << 20
    return data + (size.to_bytes(4, "big") + b"free" if data[4:8] == b"ftyp" else b"\xec\x10\x1f\xff\xfb").ljust(
        size, b"\0"
    )
