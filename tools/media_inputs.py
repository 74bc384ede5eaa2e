"""The images, sounds and chats of the media fixtures."""

import wave
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

SAMPLE_RATE = 16000
BEFORE, AFTER = "Here is the thing I found.", "What is in it? Answer in a few words."

Json = dict[str, Any]
Media = Any  # a Pillow image, or an array of samples


@dataclass(frozen=True)
class Picture:
    width: int
    height: int

    def make(self, rng: np.random.Generator) -> Media:
        """Shapes on a gradient."""
        width, height = self.width, self.height
        ramp = np.linspace(0, 255, width)[None, :], np.linspace(0, 255, height)[:, None], 90
        image = Image.fromarray(np.stack(np.broadcast_arrays(*ramp), axis=-1).astype(np.uint8))
        pen = ImageDraw.Draw(image)
        for draw in [pen.ellipse, pen.rectangle] * 20:
            x, y, w, h = (rng.random(4) * [width, height, width / 3, height / 3]).tolist()
            draw((x - w / 2, y - h / 2, x + w / 2, y + h / 2), fill=tuple(rng.integers(256, size=3).tolist()))
        return image


@dataclass(frozen=True)
class Sound:
    samples: int

    def make(self, rng: np.random.Generator) -> Media:
        """Overlapping chirps above faint noise, as 16-bit samples."""
        t, seconds = np.arange(self.samples) / SAMPLE_RATE, self.samples / SAMPLE_RATE
        signal = rng.normal(0, 0.002, t.size)
        for centre in np.linspace(0, seconds, round(8 * seconds)):
            phase = rng.uniform(200, 4000) * (t - centre) + rng.uniform(-2000, 2000) * (t - centre) ** 2
            signal += np.exp(-(((t - centre) / 0.1) ** 2)) * np.sin(2 * np.pi * phase)
        return (signal / np.abs(signal).max() * 24000).astype("<i2")


Part = str | Picture | Sound
Chat = list[list[Part]]  # the user's turns and the assistant's, in turn


def about(*parts: Part) -> Chat:
    return [[BEFORE, *parts, AFTER]]


IMAGE_CHATS: dict[str, Chat] = {
    "resized": about(Picture(301, 173)),
    "upright": about(Picture(101, 150)),
    "several": [
        [BEFORE, Picture(90, 60), AFTER],
        ["A red circle."],
        ["And these?", Picture(64, 130), "and", Picture(120, 85), AFTER],
    ],
    "tiny": about(Picture(5, 3)),
    "oblong": about(Picture(700, 11)),
}
# Attention windows are 112 pixels a side.
WINDOW_CHATS: dict[str, Chat] = {"windows": about(Picture(28 * 10, 28 * 9))}
# A frame is 160 samples, and a chunk 200 frames.
SOUND_CHATS: dict[str, Chat] = {
    "odd-frames": about(Sound(160 * 137)),
    "one-frame-over": about(Sound(160 * 200 + 57)),
    "two-frames-over": about(Sound(160 * 202)),
    "image-and-audio": about(Picture(150, 90), "and", Sound(160 * 90)),
    "audio-and-image": about(Sound(160 * 51 + 3), Picture(84, 140), Sound(160 * 40)),
}


def is_image(media: Media) -> bool:
    return isinstance(media, Image.Image)


def media_of(chat: Chat, rng: np.random.Generator) -> list[Media]:
    return [part.make(rng) for turn in chat for part in turn if not isinstance(part, str)]


def messages(chat: Chat, media_parts: list[Json], gap: str) -> list[Json]:
    """The chat with these parts for its media, and with `gap` between a text and a medium."""
    unused = iter(media_parts)

    def content(turn: list[Part], index: int) -> Json:
        if not isinstance(text := turn[index], str):
            return next(unused)
        return {"type": "text", "text": gap * (index > 0) + text + gap * (index < len(turn) - 1)}

    return [
        {"role": "assistant" if number % 2 else "user", "content": [content(turn, i) for i in range(len(turn))]}
        for number, turn in enumerate(chat)
    ]


def save(media: Media, stem: Path) -> Json:
    """Write the file and return the message part that names it."""
    if is_image(media):
        media.save(path := stem.with_suffix(".png"))
        return {"type": "image_url", "image_url": {"url": path.name}}
    with wave.open(str(path := stem.with_suffix(".wav")), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(media.tobytes())
    return {"type": "input_audio", "input_audio": {"data": path.name, "format": "wav"}}
