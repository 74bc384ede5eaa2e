"""Writes crates/media/tests/media/data: small image and audio files, and what others make of them.

Pixels come from Pillow, resized pixels from transformers' default image processors, samples from ffmpeg and log-mel
features from WhisperFeatureExtractor. Needs torch, torchvision and transformers, and ffmpeg and espeak-ng on the PATH.
"""

import io
import json
import shutil
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import Gemma3ImageProcessor, Idefics3ImageProcessor, Qwen2VLImageProcessor, WhisperFeatureExtractor
from transformers.image_utils import SizeDict

DATA = Path(__file__).resolve().parent.parent / "crates/media/tests/media/data"
WIDTH, HEIGHT = 35, 21
RATE = 16_000
ORIENTATION = 0x0112

Case = dict[str, Any]
Array = Any


class Expected:
    """Arrays too long for JSON, end to end in one file. Cases hold their byte ranges."""

    def __init__(self) -> None:
        self.data = b""

    def add(self, array: Array) -> Case:
        raw = array.tobytes()
        if raw not in self.data:
            self.data += raw
        start = self.data.index(raw)
        return {"start": start, "end": start + len(raw)}


def ffmpeg(source: bytes, options: str, suffix: str, before: str = "") -> bytes:
    """Converts a file. A suffix of "-" writes to a pipe, where lengths cannot be filled in afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "given"), Path(folder, "made" + suffix)
        given.write_bytes(source)
        command = ["ffmpeg", "-v", "error", *before.split(), "-i", str(given), *options.split(), "-fflags", "+bitexact"]
        piped = subprocess.check_output([*command, "-" if suffix == "-" else str(made)])
        return piped or made.read_bytes()


def noise(width: int, height: int) -> Array:
    """Pixels that the tests can make too."""
    index = np.arange(width * height * 3, dtype=np.uint32)
    return (index * index * np.uint32(2654435761) >> 24).astype(np.uint8).reshape(height, width, 3)


def picture() -> Image.Image:
    """Gradients, a sharp-edged patch off the centre, and grain."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    pixels = np.stack([x * 6, y * 10, 220 - x * 3 - y * 4], axis=-1)
    pixels[3:9, 4:15] = (230, 40, 30)
    return Image.fromarray((pixels + noise(WIDTH, HEIGHT) // 16).astype(np.uint8))


def save(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation: int) -> Image.Exif:
    tags = Image.Exif()
    tags[ORIENTATION] = orientation
    return tags


def png_chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def jpegs(rgb: Image.Image) -> Iterator[tuple[str, bytes]]:
    for name in ["4:4:4", "4:2:2", "4:2:0"]:
        yield f"{name.replace(':', '')}.jpg", save(rgb, "JPEG", subsampling=name, optimize=True)
    yield "progressive.jpg", save(rgb, "JPEG", progressive=True)
    yield "restarts.jpg", save(rgb, "JPEG", restart_marker_blocks=1)
    yield "grey.jpg", save(rgb.convert("L"), "JPEG", optimize=True)
    yield "rgb.jpg", save(rgb, "JPEG", keep_rgb=True, optimize=True)
    yield "trailing.jpg", save(rgb, "JPEG") + b"\0\0\0\x18ftypmp42, as a motion photo has"
    yield "two.mpo", save(rgb, "MPO", save_all=True, append_images=[ImageOps.invert(rgb)])
    yield "turned.jpg", save(rgb, "JPEG", exif=exif(6))
    yield "dot.jpg", save(rgb.resize((1, 1)), "JPEG", optimize=True)

    inks = Image.merge("CMYK", [*ImageOps.invert(rgb).split(), rgb.convert("L").point(lambda value: value // 2)])
    cmyk = save(inks, "JPEG", optimize=True)
    yield "cmyk.jpg", cmyk
    yield "cmyk-progressive.jpg", save(inks, "JPEG", progressive=True)
    # Pillow writes no YCCK, so relabel the planes in the Adobe segment.
    transform = cmyk.index(b"Adobe") + 11
    yield "ycck.jpg", cmyk[:transform] + b"\2" + cmyk[transform + 1 :]
    # Nor does it write 4:4:0 or 4:1:1, whose units have as many blocks as those of 4:2:2 and 4:2:0.
    for name, like, factors in [("440", "4:2:2", b"\x12"), ("411", "4:2:0", b"\x41")]:
        file = save(rgb.resize((32, 32)), "JPEG", subsampling=like, optimize=True)
        luma = file.index(b"\xff\xc0") + 11
        yield f"{name}.jpg", file[:luma] + factors + file[luma + 1 :]


def pngs(rgb: Image.Image, rgba: Image.Image) -> Iterator[tuple[str, bytes]]:
    yield "rgb.png", save(rgb, "PNG")
    yield "junk-under-alpha.png", save(rgba, "PNG")
    yield "grey.png", save(rgb.convert("L"), "PNG")
    yield "grey-alpha.png", save(rgba.convert("LA"), "PNG")
    yield "1-bit.png", save(rgb.convert("1"), "PNG")
    yield "palette.png", save(rgb.quantize(16), "PNG", transparency=bytes(range(0, 256, 16)))
    yield "colour-key.png", save(rgb, "PNG", transparency=rgb.getpixel((0, 0)))
    yield "animated.png", save(rgba, "PNG", save_all=True, append_images=[Image.new("RGBA", rgb.size, "red")])
    yield "interlaced.png", ffmpeg(save(rgb, "PNG"), "-flags +ildct", ".png")
    for name, layout in [("16-bit", "rgb48be"), ("16-bit-alpha", "rgba64be"), ("16-bit-grey", "gray16be")]:
        yield f"{name}.png", ffmpeg(save(rgba, "PNG"), f"-vf format={layout},scale=12:9", ".png")
    yield "dot.png", save(rgb.resize((1, 1)), "PNG")
    yield "line.png", save(rgb.resize((1, 10_000), Image.Resampling.NEAREST), "PNG")

    small = rgb.resize((7, 5))
    turns = [None, "FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE"]
    for orientation, turn in enumerate([*turns, "ROTATE_270"], 1):
        stored = small.transpose(Image.Transpose[turn]) if turn else small
        yield f"orientation-{orientation}.png", save(stored, "PNG", exif=exif(orientation))
        yield f"orientation-{orientation}.jpg", save(stored, "JPEG", exif=exif(orientation), optimize=True)
    plain = save(small, "PNG")
    yield "late-exif.png", plain[:-12] + png_chunk(b"eXIf", exif(8).tobytes()[6:]) + plain[-12:]


def other_images(rgb: Image.Image, rgba: Image.Image) -> Iterator[tuple[str, bytes]]:
    more = {"save_all": True, "append_images": [Image.new("RGB", rgb.size, "red")]}
    yield "lossy.webp", save(rgb, "WEBP")
    yield "lossy-alpha.webp", save(rgba, "WEBP")
    yield "lossless.webp", save(rgb, "WEBP", lossless=True)
    yield "lossless-alpha.webp", save(rgba, "WEBP", lossless=True, exact=True)
    yield "animated.webp", save(rgb, "WEBP", **more)
    yield "animated-alpha.webp", save(rgba, "WEBP", lossless=True, background=(0, 0, 255, 255), **more)
    yield "turned.webp", save(rgb, "WEBP", exif=exif(6))
    yield "prefixed-exif.webp", save(rgb, "WEBP", exif=b"Exif\0\0" + exif(8).tobytes())
    yield "animated.gif", save(rgb.quantize(32), "GIF", **more)
    yield "transparent.gif", save(rgb.quantize(32), "GIF", transparency=3)
    yield "rgb.bmp", save(rgb, "BMP")
    yield "palette.bmp", save(rgb.quantize(16), "BMP")
    yield "1-bit.bmp", save(rgb.convert("1"), "BMP")
    yield "32-bit.bmp", save(rgba.resize((9, 7)), "BMP")


def shown(file: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":
        # Pillow would clip these to white.
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def image_cases() -> Iterator[Case]:
    rgb = picture()
    rgba = rgb.copy()
    rgba.putalpha(Image.fromarray(np.tile(np.clip(np.arange(WIDTH) * 13 - 90, 0, 255), (HEIGHT, 1)).astype(np.uint8)))
    for name, file in [*jpegs(rgb), *pngs(rgb, rgba), *other_images(rgb, rgba)]:
        (DATA / name).write_bytes(file)
        image = shown(file)
        yield {"file": name, "width": image.width, "height": image.height, "crc": zlib.crc32(image.tobytes())}


def resize_cases() -> Iterator[Case]:
    sizes = [
        ((640, 480), (2048, 1536)),
        ((2048, 1536), (512, 512)),
        ((2048, 1365), (2048, 1536)),
        ((1365, 700), (1536, 700)),
        ((4032, 3024), (896, 896)),
        ((333, 517), (336, 504)),
        ((100, 30), (31, 97)),
        ((64, 64), (64, 64)),
        ((2, 2), (28, 28)),
        ((2, 10_000), (28, 2800)),
        ((10_000, 3), (512, 1)),
        ((97, 61), (2, 2)),
    ]
    processors = [Gemma3ImageProcessor(), Qwen2VLImageProcessor(), Idefics3ImageProcessor()]
    for source, (width, height) in sizes:
        pixels = torch.from_numpy(noise(*source)).permute(2, 0, 1).contiguous()
        for processor in processors:
            resample = Image.Resampling(processor.resample)
            resized = super(type(processor), processor).resize(pixels, SizeDict(height=height, width=width), resample)
            crc = zlib.crc32(resized.permute(1, 2, 0).numpy().tobytes())
            yield {"from": source, "to": (width, height), "filter": resample.name.title(), "crc": crc}


def mp4_box(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body) + 8) + name + body


def with_gapless_tag(file: bytes, samples: int) -> bytes:
    """An M4A, whose last box is the movie's user data, as Apple's encoder would describe it."""
    text = f" 00000000 00000400 {-samples % 1024:08X} {samples:016X}".encode()
    item = mp4_box(b"mean", b"\0\0\0\0com.apple.iTunes") + mp4_box(b"name", b"\0\0\0\0iTunSMPB")
    items = mp4_box(b"ilst", mp4_box(b"----", item + mp4_box(b"data", b"\0\0\0\1\0\0\0\0" + text)))
    handler = mp4_box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
    movie, user_data = file.rindex(b"moov"), file.rindex(b"udta")
    tags = mp4_box(b"udta", mp4_box(b"meta", bytes(4) + handler + items))
    return file[: movie - 4] + mp4_box(b"moov", file[movie + 4 : user_data - 4] + tags)


def with_lengths(wav: bytes, riff: int, data: int) -> bytes:
    at = wav.index(b"data") + 4
    return wav[:4] + struct.pack("<I", riff) + wav[8:at] + struct.pack("<I", data) + wav[at + 4 :]


def wavs(clip: bytes) -> Iterator[tuple[str, bytes]]:
    for codec in ["u8", "s16le", "s24le", "s32le", "f32le", "f64le", "alaw", "mulaw"]:
        yield f"{codec}.wav", ffmpeg(clip, f"-t 0.01 -ar 16000 -c:a pcm_{codec}", ".wav")
    for rate in [8000, 11_025, 22_050, 44_101, 96_000, 192_000]:
        yield f"{rate}.wav", ffmpeg(clip, f"-t 0.02 -af afade=d=0.01,afade=out:st=0.01:d=0.01 -ac 1 -ar {rate}", ".wav")
    yield "adpcm.wav", ffmpeg(clip, "-t 0.05 -ar 16000 -c:a adpcm_ms", ".wav")
    surround = ffmpeg(clip, "-t 0.01 -ar 16000 -ac 6", ".wav")
    yield "surround.wav", surround
    yield "any-speaker.wav", surround[:40] + struct.pack("<I", 0x8000_0000) + surround[44:]
    piped = ffmpeg(clip, "-t 0.02 -ar 16000 -f wav", "-")
    yield "piped.wav", piped
    yield "espeak-lengths.wav", with_lengths(piped, 0x7FFFF024, 0x7FFFF000)
    yield "zero-lengths.wav", with_lengths(piped, 0, 0)
    yield "miscounted.wav", with_lengths(piped, len(piped), len(piped))


def with_edit_of_start(mp4: bytes, milliseconds: int) -> bytes:
    """As from a recorder that writes its header after the first fragment, and never returns to it."""
    at = mp4.index(b"elst") + 12
    return mp4[:at] + struct.pack(">II", milliseconds, 0) + mp4[at + 8 :]


def compressed(clip: bytes) -> Iterator[tuple[str, bytes]]:
    # Noise substitution is random, so decoders would differ.
    aac = "-c:a aac -aac_pns 0 -b:a 48k"
    video = "-f lavfi -i color=s=16x16:d=0.3"
    yield "lossless.flac", ffmpeg(clip, "-ar 16000 -ac 1 -sample_fmt s16 -metadata_header_padding 0", ".flac")
    yield "piped.flac", ffmpeg(clip, "-ar 16000 -ac 1 -sample_fmt s16 -metadata_header_padding 0 -f flac", "-")
    yield "alac.m4a", ffmpeg(clip, "-ar 16000 -ac 1 -sample_fmt s16p -c:a alac", ".m4a")
    mp3 = ffmpeg(clip, "-b:a 64k -metadata title=Tagged -write_id3v1 1", ".mp3")
    yield "constant.mp3", mp3
    # Cover art can hold anything, even what looks like frames.
    art = ffmpeg(clip, "-t 0.1 -ar 8000 -b:a 8k -id3v2_version 0", ".mp3")
    yield "cover.mp3", b"ID3\3\0\0\0\0" + bytes([len(art) >> 7, len(art) & 127]) + art + mp3
    yield "variable.mp3", ffmpeg(clip, "-q:a 7 -ar 24000 -ac 1 -id3v2_version 0", ".mp3")
    yield "piped.mp3", ffmpeg(clip, "-q:a 7 -ar 22050 -f mp3", "-")
    yield "zeros-first.mp3", bytes(99) + ffmpeg(clip, "-q:a 7 -ar 22050 -id3v2_version 0 -f mp3", "-")
    yield "vorbis.ogg", ffmpeg(clip, "-c:a libvorbis", ".ogg")
    m4a = ffmpeg(clip, aac, ".m4a")
    yield "aac.m4a", m4a
    yield "faststart.m4a", ffmpeg(clip, f"{aac} -movflags +faststart", ".m4a")
    yield "apple.m4a", with_gapless_tag(ffmpeg(clip, f"{aac} -use_editlist 0", ".m4a"), 13_230)
    yield "video.mp4", ffmpeg(clip, f"{aac} -c:v mpeg4", ".mp4", before=video)
    yield "surround.m4a", ffmpeg(clip, f"{aac} -ar 16000 -ac 6", ".m4a")
    yield "fragments.mp4", ffmpeg(clip, f"{aac} -movflags empty_moov -frag_duration 100000 -f mp4", "-")
    fragments = ffmpeg(clip, f"{aac} -movflags delay_moov -frag_duration 100000 -f mp4", "-")
    yield "short-edit.mp4", with_edit_of_start(fragments, 100)
    yield "piped.aac", ffmpeg(clip, f"{aac} -f adts", "-")
    yield "voice.opus", ffmpeg(clip, "-c:a libopus -ac 1 -b:a 12k -application voip", ".opus")
    yield "surround.opus", ffmpeg(clip, "-c:a libopus -ac 6 -b:a 96k", ".opus")
    yield "opus.mp4", ffmpeg(clip, "-c:a libopus -b:a 32k", ".mp4")
    yield "browser.webm", ffmpeg(clip, "-c:a libopus -b:a 64k -live 1 -f webm", "-")


def heard(file: bytes) -> Array:
    """The mean of the channels at 16 kHz."""
    decoder = "-c:a libopus" if b"Opus" in file else ""
    wav = ffmpeg(file, "-vn -af aresample=16000:resampler=soxr -c:a pcm_f32le", ".wav", before=decoder)
    (channels,) = struct.unpack_from("<H", wav, 22)
    return np.frombuffer(wav[wav.index(b"data") + 8 :], "<f4").reshape(-1, channels).mean(axis=1)


def audio_cases(speech: bytes, expected: Expected) -> Iterator[Case]:
    # Unlike channels, without the frequencies near 8 kHz on which resamplers may differ.
    shape = "lowpass=3000,lowpass=3000,pan=stereo|c0=c0|c1=0.5*c0,adelay=0|3,afade=out:st=0.28:d=0.02"
    clip = ffmpeg(speech, f"-af atrim=0.1:0.4,asetpts=N/SR/TB,{shape} -t 0.3 -ar 44100 -c:a pcm_f32le", ".wav")
    for name, file in [*wavs(clip), *compressed(clip)]:
        (DATA / name).write_bytes(file)
        samples = heard(file)
        # ffmpeg leaves the padding in, though these files state their length.
        if name.endswith((".m4a", ".ogg")) or name in ["video.mp4", "opus.mp4"]:
            samples = samples[: RATE * 3 // 10]
        yield {"file": name, "samples": expected.add(np.round(samples * 32768).astype("<i2"))}
    (DATA / "dolby.mp4").write_bytes(ffmpeg(clip, "-t 0.03 -c:a ac3 -b:a 64k", ".mp4"))
    (DATA / "silent-film.mp4").write_bytes(ffmpeg(save(picture(), "PNG"), "-c:v mpeg4", ".mp4"))


def features(samples: Array, bins: int, padded_len: int = 0) -> Array:
    extractor = WhisperFeatureExtractor(feature_size=bins)
    return extractor(samples, max_length=max(len(samples), padded_len), sampling_rate=RATE).input_features[0].T


def speech_copy(speech: bytes, name: str, options: str) -> Array:
    file = ffmpeg(ffmpeg(speech, "-t 0.4", ".wav"), f"{options} -metadata_header_padding 0", ".flac")
    (DATA / f"speech-{name}.flac").write_bytes(file)
    return heard(file)


def mel_cases(samples: Array, expected: Expected) -> Iterator[Case]:
    for bins, length, padded_len in [(80, 6400, 0), (128, 2001, 2100), (80, 1000, 3200), (128, 201, 0), (80, 0, 480)]:
        values = features(samples[:length], bins, padded_len).astype("<f4")
        yield {"bins": bins, "len": length, "padded_len": padded_len, "values": expected.add(values)}


def rate_cases(speech: bytes, samples: Array) -> Iterator[Case]:
    for name, options in [("24k", "-ar 24000"), ("44k-stereo", "-ar 44100 -af pan=stereo|c0=1.1*c0|c1=0.9*c0")]:
        distance = np.abs(features(speech_copy(speech, name, options), 80) - features(samples, 80))
        yield {"name": name, "soxr_mean": float(distance.mean()), "soxr_largest": float(distance.max())}


def main() -> None:
    torch.set_num_threads(1)
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(parents=True)
    speech = subprocess.check_output(["espeak-ng", "--stdout", "Always see six messengers"])
    samples = speech_copy(speech, "16k", "-ar 16000")
    expected = Expected()
    groups = {
        "images": image_cases(),
        "resizes": resize_cases(),
        "audio": audio_cases(speech, expected),
        "mels": mel_cases(samples, expected),
        "rates": rate_cases(speech, samples),
    }
    for name, cases in groups.items():
        (DATA / f"{name}.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    (DATA / "expected.bin").write_bytes(expected.data)


if __name__ == "__main__":
    main()
