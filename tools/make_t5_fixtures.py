#!/usr/bin/env python3
"""Build tiny random-weight T5 models, with the outputs transformers gives for them in f32.

`gated` is shaped like Flan-T5. `relu` is shaped like the original, whose output is tied and scaled. Each is a folder:
  hf/            config, bf16 safetensors and tokenizer, as in a hub repository
  model.gguf     the same values in F32, written by llama.cpp's converter
  expected.json  `cases`, each with a `prompt`, its `ids`, the `mean` of the encoder's output, and the greedy reply:
                 its `tokens`, their `logprobs` and its `text`
`real` writes real.json instead: such cases for a published model, which it downloads.

Needs torch, transformers 5, sentencepiece and a llama.cpp checkout.
"""

import json
import shutil
import zlib
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, T5Tokenizer

from fixture_command import run_script
from make_embed_fixtures import ACCENTS, CJK, SENTENCES, SHORT, Json, draw, make, rounded, write_expected, write_unigram

MIN_LEAD = 0.1  # of each greedy token over the next best, so that rounding cannot change a reply
REPLY_LEN = 10

SHARED = dict(d_model=32, d_kv=32, d_ff=64, num_heads=2, n_positions=256, decoder_start_token_id=0)
CONFIGS: dict[str, Json] = {
    "gated": dict(num_layers=3, num_decoder_layers=2, feed_forward_proj="gated-gelu", tie_word_embeddings=False),
    "relu": dict(num_layers=2, num_decoder_layers=1),
}
PROMPTS = [SHORT, " ".join(SENTENCES[:4]), f"{ACCENTS}\n{CJK} "]

REAL = "google/flan-t5-small"
REAL_PROMPTS = [
    "translate English to German: How old are you?",
    "Answer the following question. What is the boiling point of water?",
    "summarize: " + " ".join(SENTENCES * 2),
    "Write a story about a lighthouse keeper and his dog.",
    f"Translate to English:\n{ACCENTS} ",
]


def reply(model: Any, tokenizer: Any, prompt: str, most: int) -> tuple[Json, float]:
    """A case, and the least lead of one of its tokens."""
    ids = torch.tensor([tokenizer.encode(prompt)])
    output = model.generate(ids, do_sample=False, max_new_tokens=most, output_logits=True, return_dict_in_generate=True)
    best = torch.cat(output.logits).log_softmax(-1).topk(2).values
    tokens = output.sequences[0, 1:].tolist()
    text = tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    case = dict(prompt=prompt, ids=ids[0].tolist(), tokens=tokens, logprobs=rounded(best[:, 0]), text=text)
    return case, float((best[:, 0] - best[:, 1]).min())


def redraw(model: Any) -> None:
    # T5 does not scale its scores.
    gains = {".q.": 0.25, "relative_attention_bias": 2, "shared": 4, "lm_head": 2, ".o.": 2, "decoder.final": 2}
    for key, tensor in model.named_parameters():
        tensor.copy_(draw(key, tensor) * next((gain for part, gain in gains.items() if part in key), 1))
    if model.config.scale_decoder_outputs:
        model.decoder.final_layer_norm.weight *= 4
    # Or else a tied model would repeat its input.
    model.decoder.final_layer_norm.weight[::2] *= -1


def clear_cases(model: Any, tokenizer: Any) -> list[Json] | None:
    """None unless the replies are varied and certain, and the first starts with a space that has to go."""
    cases: list[Json] = []
    for prompt in PROMPTS:
        case, lead = reply(model, tokenizer, prompt, REPLY_LEN)
        cases.append(case)
        if lead < MIN_LEAD or len(set(case["tokens"])) < 5 or max(case["tokens"]) >= len(tokenizer):
            return None
        if not tokenizer.convert_ids_to_tokens(cases[0]["tokens"][0]).startswith("▁"):
            return None
    return cases


def build(name: str, folder: Path, llama_cpp: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (hf := folder / "hf").mkdir(parents=True)
    write_unigram(hf / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    T5Tokenizer.from_pretrained(hf, extra_ids=4).save_pretrained(hf)
    tokenizer = AutoTokenizer.from_pretrained(hf)
    config = AutoConfig.for_model("t5", vocab_size=len(tokenizer) + 4, **SHARED, **CONFIGS[name])
    model = AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32).eval()
    if name == "gated":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for attempt in range(500):
        torch.manual_seed(zlib.crc32(name.encode()) + attempt)
        redraw(model)
        if cases := clear_cases(model, tokenizer):
            break
    else:
        raise RuntimeError("no acceptable seed: adjust the gains")
    assert max(len(case["ids"]) for case in cases) > config.relative_attention_max_distance
    for case in cases:
        case["mean"] = rounded(model.encoder(torch.tensor([case["ids"]])).last_hidden_state[0].mean(0))
    write_expected(folder / "expected.json", dict(cases=cases))
    model.bfloat16().save_pretrained(hf)
    (hf / "tokenizer.json").write_text(json.dumps(json.loads((hf / "tokenizer.json").read_bytes())) + "\n")
    arguments = [str(hf), "--outfile", str(folder / "model.gguf"), "--outtype", "f32", "--model-name", f"tiny-{name}"]
    run_script(llama_cpp / "convert_hf_to_gguf.py", arguments)
    print(f"{name}: {(folder / 'model.gguf').stat().st_size // 1000} KB after {attempt + 1} seeds", flush=True)


def real() -> Json:
    model = AutoModelForSeq2SeqLM.from_pretrained(REAL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(REAL)
    return dict(model=REAL, cases=[reply(model, tokenizer, prompt, 40)[0] for prompt in REAL_PROMPTS])


if __name__ == "__main__":
    make(__doc__, list(CONFIGS), build, real)
