#!/usr/bin/env python3
"""Draw pictures, and record what transformers makes of them with SmolVLM-256M in float32.

Every picture gets a checksum of each tile's pixels. Some also get the first token's logprobs, and the first gets the
start of its greedy description. Needs torch, torchvision, pillow and transformers 5.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image, ImageDraw

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "Describe this picture."
# Width, height, and how many tokens are generated.
CASES = [(640, 300, 24), (250, 1001, 1), (2600, 500, 1), (1, 1, 0), (512, 512, 0), (1023, 769, 0), (3, 700, 0)]


def draw(width: int, height: int) -> Image.Image:
    """A house on a lawn, under the sun."""
    image = Image.new("RGB", (width, height), "skyblue")
    pen = ImageDraw.Draw(image)

    def at(*shares: float) -> list[float]:
        return [share * (width, height)[index % 2] for index, share in enumerate(shares)]

    pen.rectangle(at(0, 0.75, 1, 1), fill="green")
    pen.ellipse(at(0.8, 0.06, 0.92, 0.32), fill="yellow")
    pen.rectangle(at(0.25, 0.45, 0.55, 0.85), fill="white")
    pen.polygon(at(0.2, 0.45, 0.4, 0.12, 0.6, 0.45), fill="red")
    pen.rectangle(at(0.42, 0.6, 0.49, 0.85), fill="saddlebrown")
    pen.rectangle(at(0.29, 0.55, 0.37, 0.7), fill="navy")
    return image


def record(model: Any, processor: Any, image: Image.Image, steps: int) -> dict[str, Any]:
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=prompt, images=[image], return_tensors="pt")
    levels = ((inputs["pixel_values"][0] + 1) * 127.5).round().long()
    case = {"prompt_tokens": inputs["input_ids"].shape[1], "squares": levels.square().sum((1, 2, 3)).tolist()}
    if steps:
        made = model.generate(**inputs, max_new_tokens=steps, output_logits=True, return_dict_in_generate=True)
        logprobs, tokens = made.logits[0][0].log_softmax(-1).topk(10)
        case["top"] = [[token, round(logprob, 5)] for token, logprob in zip(tokens.tolist(), logprobs.tolist())]
        case |= {"max_tokens": steps, "reply": processor.decode(made.sequences[0, case["prompt_tokens"]:])}
    return case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    model = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    cases = []
    for width, height, steps in CASES:
        image, name = draw(width, height), f"{width}x{height}.png"
        image.save(out / name, optimize=True)
        cases.append(json.dumps({"image": name, "question": QUESTION} | record(model, processor, image, steps)))
    (out / "expected.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


if __name__ == "__main__":
    main()
