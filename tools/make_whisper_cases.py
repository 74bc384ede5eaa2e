#!/usr/bin/env python3
"""Make tests/fixtures/whisper/{expected.json,speech}: what transformers makes of sound, with greedy decoding.

The tiny checkpoint hears a sweep that the tests compute too. OpenAI's models hear clips spoken by espeak-ng.

Needs torch, transformers 5, espeak-ng and ffmpeg.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf

RATE = 16_000
SWEEPS: list[dict[str, Any]] = [
    {"seconds": 4},
    {"seconds": 4, "language": "es", "task": "translate", "prompt": "the lazy dog", "timestamps": True},
    {"seconds": 70, "prompt": "forest", "timestamps": True},
]
ENGLISH = "Please remember to close the window before you leave. The children are playing football in the garden."
GERMAN = "Guten Morgen. Das Wetter ist heute sehr schön, und wir gehen in die Stadt."
SENTENCES = """\
The quick brown fox jumps over the lazy dog.
My brother bought a new bicycle last summer.
Please remember to close the window before you leave.
The weather today is sunny with a light wind.
We are going to the market to buy some apples.
The library opens at nine in the morning.
She plays the piano every evening after dinner.
A large ship arrived in the harbor yesterday.
The children are playing football in the garden.
Our teacher explained the history of the country.
The train to London leaves from the second platform.
He forgot his umbrella at the restaurant.
The mountains are covered with snow in winter.
Doctors recommend drinking plenty of water.
The museum has a beautiful collection of paintings.
My grandmother makes the best chocolate cake.
The computer stopped working during the meeting.
Elephants are the largest animals on land.
The company will open a new office next year.
You should always read the question carefully.
The river flows through the middle of the city.
They watched a movie about a famous scientist.
The farmer keeps chickens behind his house.
Nobody knows the answer to this problem.
The president gave a speech about education.
A cup of coffee helps me to wake up.
The airport was closed because of the storm.
Her birthday is on the first day of December.
The students are waiting for their results.
We painted the kitchen yellow and white.
The telephone rang in the middle of the night.
Music brings people together around the world.
The police found the stolen car near the bridge.
I would like to order a bowl of vegetable soup.
The hospital is next to the university.
Everyone enjoyed the holiday on the island.""".splitlines()


def sweep(seconds: int) -> Any:
    time = np.arange(seconds * RATE) / RATE
    return np.round(9000 * np.sin(time * 7) * np.sin(time * 5000 + 2000 * np.sin(time * 1.3))) / 32768


def generate(model: Any, samples: Any, **options: Any) -> Any:
    whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
    features = hf.WhisperFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt", **whole)
    return model.generate(features.input_features, **options)


def sweep_case(folder: Path, case: dict[str, Any]) -> dict[str, Any]:
    model, tokenizer = load(str(folder))
    best: list[float] = []
    model.proj_out.register_forward_hook(lambda _, __, logits: best.append(logits[0, -1].log_softmax(-1).max().item()))
    segments = generate(
        model,
        sweep(case["seconds"]),
        language=case.get("language"),
        task=case.get("task", "transcribe"),
        prompt_ids=tokenizer.get_prompt_ids(case["prompt"], "pt") if "prompt" in case else None,
        return_timestamps="timestamps" in case,
        return_segments=True,
    )["segments"][0]
    found = []
    for segment in segments:
        tokens = [token for token in segment["tokens"].tolist() if token < tokenizer.eos_token_id]
        times = {edge: round(float(segment[edge]) * 1000) for edge in ("start", "end")}
        found.append(times | {"text": tokenizer.decode(tokens)})
    # The first pass detects the language, unless that is given.
    return case | {"segments": found, "best_logprobs": [round(x, 4) for x in best["language" not in case :]]}


def load(name: str) -> tuple[Any, Any]:
    return hf.WhisperForConditionalGeneration.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)


def run(*command: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def speak(file: Path, voice: str, sentences: list[str], encoding: str) -> None:
    header_len, pause = 44, bytes(2 * 13_230)
    spoken = [run("espeak-ng", "-v", voice, "-s", "150", "--stdout", text)[header_len:] for text in sentences]
    source = "-v error -y -f s16le -ar 22050 -i - -bitexact"
    run("ffmpeg", *source.split(), *encoding.split(), file, given=pause.join(spoken))


def transcript(name: str, file: Path, **options: Any) -> str:
    model, tokenizer = load(f"openai/{name}")
    samples = np.frombuffer(run("ffmpeg", "-v", "error", "-i", file, *f"-ac 1 -ar {RATE} -f s16le -".split()), "<i2")
    return str(tokenizer.decode(generate(model, samples / 32768, **options)[0], skip_special_tokens=True).strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder that has the checkpoint tiny")
    out = parser.parse_args().out
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.set_num_threads(1)

    speech = out / "speech"
    speech.mkdir(exist_ok=True)
    speak(speech / "english.flac", "en-us", [ENGLISH], "-ar 16000")
    speak(speech / "stereo.mp3", "en-us", [ENGLISH], "-ar 44100 -ac 2 -b:a 64k")
    speak(speech / "german.flac", "de", [GERMAN], "-ar 16000")
    speak(speech / "long.opus", "en-us", SENTENCES, "-b:a 20k")
    expected = {
        "sweeps": [sweep_case(out / "tiny", case) for case in SWEEPS],
        "english": transcript("whisper-tiny", speech / "english.flac"),
        "english_only": transcript("whisper-tiny.en", speech / "english.flac"),
        "german": transcript("whisper-tiny", speech / "german.flac"),
        "translated": transcript("whisper-tiny", speech / "german.flac", task="translate"),
        "sentences": SENTENCES,
        "long": transcript("whisper-tiny", speech / "long.opus", return_timestamps=True),
    }
    (out / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
