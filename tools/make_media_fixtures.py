#!/usr/bin/env python3
"""Build tiny random-weight multimodal models, with the outputs transformers gives for them.

Each fixture is a folder:
  model.gguf, mmproj.gguf  written by llama.cpp's converter
  expected.json            a chat request, and its greedy continuation with the top logprobs of each step
  more.json                a list of the same, each with a name, for inputs of other sizes and numbers
  *.png, *.wav             the files that the requests name
  hf/, import.json         the checkpoint without its weights, and what the converter makes of it (see `import_case`)

A seed is kept only if every step is clear-cut and every ablation, which stands for a likely mistake in an engine,
visibly moves the logprobs.

Needs torch, torchvision, pillow, sentencepiece, transformers 5 and a llama.cpp checkout, but no network.
"""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers as hf
from PIL import ImageOps
from safetensors.torch import load, save_file

from fixture_command import command_line, run_script, start
from media_inputs import Chat, Json, Media, about, is_image, media_of, messages, save
from media_models import BUILDERS, SHAPES, Fixture, Inputs

STEPS, MORE_STEPS, TOP = 8, 4, 5
MIN_GAP, MORE_MIN_GAP = 0.2, 0.1  # between the two best logprobs, at every step
MIN_EFFECT = 0.5  # of an ablation on the logprobs
WEIGHTS, GGUFS = "model.safetensors", {"model.gguf": [], "mmproj.gguf": ["--mmproj"]}


def randomise(model: Any, seed: int, printable: torch.Tensor) -> None:
    """Keep activations near unit size. Values fit in F16, which the converter forces on a few tensors."""
    torch.manual_seed(seed)
    head, embedding = model.get_output_embeddings().weight, model.get_input_embeddings().weight
    for name, weight in model.named_parameters():
        owner, noise = model.get_submodule(name.rpartition(".")[0]), torch.randn(weight.shape)
        if weight is head:  # special and non-ASCII tokens get small logits
            value = noise * torch.where(printable, 2.0, 0.6)[:, None] / weight.shape[1] ** 0.5
        elif isinstance(owner, torch.nn.Embedding):
            value = noise * 0.5
        elif weight.ndim > 1:
            value = noise * (1.3 if "q_proj" in name or "qkv" in name else 1.0) / weight[0].numel() ** 0.5
        elif name.endswith("bias"):
            value = noise * 0.1
        else:  # a norm; Gemma's store their scale minus one
            value = 1 + noise * 0.2
            if head is embedding and owner is model.get_decoder().norm:
                value *= torch.randn(weight.shape).sign()  # or a tied head would echo its input
            if type(owner).__name__ == "Gemma3RMSNorm":
                value -= 1
        weight.copy_(value.half())


def gap(f: Fixture) -> str:
    return "\n\n" if f.model.config.model_type == "gemma3" else ""


def encode(f: Fixture, chat: Chat, media: list[Media]) -> Inputs:
    text = f.processor.tokenizer.apply_chat_template(
        messages(chat, [{"type": "image" if is_image(m) else "audio"} for m in media], gap(f)),
        chat_template=f.oracle_template or f.processor.chat_template, add_generation_prompt=True, tokenize=False,
    )
    data = {"images": [m for m in media if is_image(m)], "audio": [m / 32768 for m in media if not is_image(m)]}
    given = {kind: values for kind, values in data.items() if values}
    return dict(f.processor(text=[text], **given, add_special_tokens=False, return_tensors="pt"))


def extend(inputs: Inputs, tokens: list[int]) -> Inputs:
    new = torch.tensor([tokens], dtype=torch.long)
    zeros = torch.zeros_like(new)
    tails = {"input_ids": new, "attention_mask": zeros + 1, "token_type_ids": zeros, "mm_token_type_ids": zeros}
    return {key: torch.cat([value, tails[key]], 1) if key in tails else value for key, value in inputs.items()}


def greedy(model: Any, prompt: Inputs, printable: torch.Tensor, count: int, min_gap: float) -> Json | None:
    """Nothing unless every token is printable, clearly the best, and chosen at most twice."""
    tokens: list[int] = []
    steps = []
    for _ in range(count):
        values, ids = model(**extend(prompt, tokens)).logits[0, -1].log_softmax(-1).topk(TOP)
        if values[0] - values[1] < min_gap or not printable[ids[0]] or tokens.count(int(ids[0])) > 1:
            return None
        tokens.append(int(ids[0]))
        steps.append({"token": tokens[-1], "top": [[i, round(v, 5)] for i, v in zip(ids.tolist(), values.tolist())]})
    return {"prompt_tokens": prompt["input_ids"].shape[1], "steps": steps}


def search(f: Fixture, media: Media, printable: torch.Tensor, first_seed: int) -> tuple[Json, dict[str, float]]:
    """Leave the first good seed's weights in the model; return its results and the ablations' effects."""
    prompt = encode(f, about(f.media), [media])
    other = encode(f, about(f.media), [ImageOps.mirror(media) if is_image(media) else media[::-1]])
    for seed in range(first_seed, first_seed + 1000):
        randomise(f.model, seed, printable)
        if not (results := greedy(f.model, prompt, printable, STEPS, MIN_GAP)):
            continue
        tokens = [step["token"] for step in results["steps"]][:-1]
        ids, values = torch.tensor([step["top"] for step in results["steps"]]).unbind(-1)
        logits = {"reversed input": f.model(**extend(other, tokens)).logits}
        logits |= {name: run(f.model, extend(prompt, tokens)) for name, run in f.ablations.items()}
        effects = {name: float((x[0, -STEPS:].log_softmax(-1).gather(1, ids.long()) - values).abs().max())
                   for name, x in logits.items()}
        if min(effects.values()) > MIN_EFFECT:
            return results, effects
    raise RuntimeError("no seed gave a clear and sensitive continuation")


def expectation(f: Fixture, chat: Chat, parts: list[Json], results: Json) -> Json:
    request = {"messages": messages(chat, parts, gap(f)), "max_tokens": len(results["steps"]),
               "temperature": 0, "logprobs": True, "top_logprobs": TOP}
    return {"args": [], "request": request, **results}


def further(f: Fixture, name: str, chat: Chat, printable: torch.Tensor, out: Path) -> Json:
    """With the weights settled, it is the media that are drawn until the continuation is clear-cut."""
    for seed in range(1000):
        media = media_of(chat, np.random.default_rng(seed))
        if results := greedy(f.model, encode(f, chat, media), printable, MORE_STEPS, MORE_MIN_GAP):
            parts = [save(m, out / f"{name}-{number}") for number, m in enumerate(media, 1)]
            return {"name": name} | expectation(f, chat, parts, results)
    raise RuntimeError(f"no media gave a clear continuation for {name}")


def save_checkpoint(f: Fixture, checkpoint: Path) -> None:
    """In the layout of the released checkpoints, which the converter expects."""
    f.processor.save_pretrained(checkpoint)
    f.model.save_pretrained(checkpoint)
    tensors = load((checkpoint / WEIGHTS).read_bytes())
    if f.model.config.model_type == "gemma3":
        tensors = {k.replace("vision_tower.", "vision_tower.vision_model."): v for k, v in tensors.items()}
    elif f.model.config.model_type == "qwen2_5_omni_thinker":
        tensors = {f"thinker.{k}": v for k, v in tensors.items()}
        config = hf.Qwen2_5OmniConfig(thinker_config=f.model.config.to_dict(), architectures=["Qwen2_5OmniModel"])
        config.save_pretrained(checkpoint)
    save_file(tensors, checkpoint / WEIGHTS)


def convert(checkpoint: Path, out: Path, llama_cpp: Path) -> None:
    """Run llama.cpp's converter, which cannot recognise a tiny tokenizer by its hash."""
    from conversion.base import TextModel

    for file, flags in GGUFS.items():
        arguments = [str(checkpoint), "--outtype", "f32", "--outfile", str(out / file), *flags]
        with patch.object(TextModel, "get_vocab_base_pre", return_value="qwen2"):
            run_script(llama_cpp / "convert_hf_to_gguf.py", arguments)


def pattern(number: int, count: int) -> torch.Tensor:
    """Values that a test can make again, and that every float type holds."""
    x = (np.arange(count, dtype=np.uint32) + np.uint32(number << 20)) * np.uint32(0x9E3779B1)
    x = (x ^ x >> 15) * np.uint32(0x85EBCA6B)
    return torch.from_numpy((x >> 24).astype(np.float32) / 128 - 1)


def import_case(checkpoint: Path, llama_cpp: Path) -> Json:
    """Replace the weights by a pattern, so that they need not be kept, and take a digest of each converted tensor."""
    from gguf import GGUFReader

    stored = dict(sorted(load((checkpoint / WEIGHTS).read_bytes()).items()))
    patterned = {name: pattern(number, x.numel()).view(x.shape) for number, (name, x) in enumerate(stored.items())}
    save_file(patterned, checkpoint / WEIGHTS)
    convert(checkpoint, checkpoint.parent, llama_cpp)
    digests = {
        file: {tensor.name: hashlib.sha256(tensor.data.astype("<f4").tobytes()).hexdigest()[:8]
               for tensor in GGUFReader(checkpoint.parent / file).tensors}
        for file in GGUFS
    }
    return {"shapes": {name: list(x.shape) for name, x in stored.items()}, "digests": digests}


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content) + "\n")


def build(name: str, variant: int, out: Path, checkpoint: Path, llama_cpp: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    checkpoint.mkdir()
    f = BUILDERS[name](SHAPES[variant % len(SHAPES)], checkpoint)
    f.model.eval().set_attn_implementation("eager")
    texts = [f.processor.tokenizer.decode([i], skip_special_tokens=True) for i in range(f.model.lm_head.out_features)]
    printable = torch.tensor([bool(text) and text.isascii() and text.isprintable() for text in texts])

    media = f.media.make(np.random.default_rng(variant))
    results, effects = search(f, media, printable, 1000 * variant)
    part = save(media, out / ("image" if is_image(media) else "audio"))
    write_json(out / "expected.json", expectation(f, about(f.media), [part], results))
    write_json(out / "more.json", [further(f, title, chat, printable, out) for title, chat in f.more.items()])

    save_checkpoint(f, checkpoint)
    convert(checkpoint, out, llama_cpp)
    shutil.copytree(checkpoint, out / "hf", ignore=shutil.ignore_patterns(WEIGHTS))
    write_json(out / "import.json", import_case(checkpoint, llama_cpp))
    print(f"{name}: logprobs move by", ", ".join(f"{x:.2f} ({what})" for what, x in effects.items()), flush=True)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--variant", type=int, default=0, help="selects the seeds, the shapes and the first input")
    args = start(parser, BUILDERS)
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            # The folder's name becomes general.name.
            build(name, args.variant, args.out / name, Path(scratch) / f"tiny-{name}", args.llama_cpp)


if __name__ == "__main__":
    main()
