#!/usr/bin/env python3
"""Make PEFT adapters of less usual shapes for the tiny models, with what PEFT computes with them.

Each is a folder in tests/fixtures/adapters, whose expected.json has the base model, some tokens, and the start of the
last row's logits, or of its hidden state for an encoder.

Needs torch, transformers 5 and peft, but no network.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import peft
import torch
from transformers import AutoModel, AutoModelForCausalLM

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
TOKENS, KEPT = [5, 60, 17, 41, 33, 8], 24

CASES: dict[str, tuple[str, torch.dtype, dict[str, Any]]] = {
    "rslora-patterns": ("text/llama", torch.bfloat16, dict(
        r=3, lora_alpha=5, use_rslora=True, target_modules=["q_proj", "k_proj", "down_proj"],
        rank_pattern={"k_proj": 1, r"layers\.1\..*q_proj": 5, "proj": 9},
        alpha_pattern={"^model.layers.0.mlp.down_proj": 0, "down_proj": 11.5})),
    "embeddings-and-head": ("text/llama-yarn", torch.float16, dict(
        r=3, lora_alpha=4, target_modules=["embed_tokens", "lm_head"])),
    "scaled-tied-embeddings": ("text/gemma3", torch.float32, dict(
        r=1, lora_alpha=2, target_modules=r".*embed_tokens|.*layers\.2\..*(q|up)_proj")),
    "qwen2-one-layer": ("text/qwen2", torch.float32, dict(
        r=2, lora_alpha=3, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"], layers_to_transform=[1])),
    "bert": ("embed/bert", torch.float32, dict(
        r=1, lora_alpha=2, target_modules=["word_embeddings", "query", "value", "dense"])),
}


def build(folder: Path, base: str, precision: torch.dtype, settings: dict[str, Any]) -> None:
    is_encoder = base.startswith("embed")
    model = (AutoModel if is_encoder else AutoModelForCausalLM).from_pretrained(
        FIXTURES / base / "hf", dtype=torch.float32, attn_implementation="eager")
    adapted = peft.get_peft_model(model, peft.LoraConfig(**settings)).eval()
    torch.manual_seed(0)
    for name, tensor in adapted.named_parameters():
        if "lora_" in name:
            tensor.copy_((0.15 * torch.randn_like(tensor)).to(precision))
    output = adapted(torch.tensor([TOKENS]))
    row = (output.last_hidden_state if is_encoder else output.logits)[0, -1, :KEPT]

    shutil.rmtree(folder, ignore_errors=True)
    adapted.peft_config["default"].base_model_name_or_path = base
    adapted.to(precision).save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    expected = dict(base=base, tokens=TOKENS, row=[round(value, 6) for value in row.tolist()])
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")


def main() -> None:
    torch.set_grad_enabled(False)
    for name, case in CASES.items():
        build(FIXTURES / "adapters" / name, *case)


if __name__ == "__main__":
    main()
