"""One recording in every audio encoding."""

import functools

from support.recordings import by_ffmpeg, by_soundfile, tones

SECONDS = 3.21
# The container, the codec and the muxer's options.
ENCODINGS = {
    "wav": ("wav", "pcm_s16le", {}),
    "piped wav": ("wav", "pcm_s16le", {"is_piped": True}),
    "aiff": ("aiff", "pcm_s16be", {}),
    "flac": ("flac", "flac", {}),
    "piped flac": ("flac", "flac", {"is_piped": True}),
    "ogg flac": ("ogg", "flac", {}),
    "mp3": ("mp3", "libmp3lame", {}),
    "bare mp3": ("mp3", "libmp3lame", {"write_xing": "0", "id3v2_version": "0"}),
    "opus": ("opus", "libopus", {}),
    "adts": ("adts", "aac", {}),
    "m4a": ("ipod", "aac", {}),
    "fragmented m4a": ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "500000"}),
    "alac": ("ipod", "alac", {}),
    "mp4 opus": ("mp4", "libopus", {}),
    "mp4 mp3": ("mp4", "libmp3lame", {}),
    "webm opus": ("webm", "libopus", {}),
    "live webm": ("webm", "libopus", {"is_piped": True, "live": "1"}),
    "mkv aac": ("matroska", "aac", {}),
    "mkv flac": ("matroska", "flac", {}),
    "mkv ac3": ("matroska", "ac3", {}),
    "mp4 eac3": ("mp4", "eac3", {}),
    "vorbis": None,
}
# These record no delay, so nothing can trim it.
DELAYED = {"bare mp3", "adts", "fragmented m4a"}
# And these no padding.
PADDED = {"mkv aac", "mkv ac3", "mp4 eac3"}


@functools.cache
def encoded(name, channels=2, rate=48000, seconds=SECONDS):
    if name == "vorbis":
        return by_soundfile(tones(seconds, rate, channels), rate, "OGG", "VORBIS")
    format, codec, options = ENCODINGS[name]
    return by_ffmpeg(tones(seconds, rate, channels), rate, format, codec, **options)
