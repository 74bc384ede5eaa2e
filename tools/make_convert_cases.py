#!/usr/bin/env python3
"""Writes what the tests of conversion expect.

    PYTHONPATH=llama.cpp/gguf-py make_convert_cases.py llama.cpp/build/bin/llama-quantize

configs.json  changes to the fixtures' configurations, with the settings that transformers then uses
mixes.txt     tensors of made-up models, with the types that llama-quantize gives them
"""

import argparse
import copy
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

# The shape of each tensor, with the length of a row first.
Shapes = dict[str, tuple[int, ...]]

ROOT = Path(__file__).parent.parent
OUT = ROOT / "crates/hub/tests/hub/convert"
QUANTIZATIONS = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K"]

OLD_ROPE = ["rope_theta", "rope_scaling"]
MISTRAL = {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 2.0, "high_freq_factor": 8.0}
SLIDING, FULL = "sliding_attention", "full_attention"

# The fixture, the fields to remove, and the fields to set.
CHANGES: list[tuple[str, list[str], dict[str, Any]]] = [
    ("llama", [*OLD_ROPE, "rms_norm_eps", "max_position_embeddings", "hidden_act", "architectures"], {}),
    ("llama", [], {"rope_scaling": {"type": "linear", "factor": 2.5}, "sliding_window": 8}),
    ("llama", OLD_ROPE, {"rope_parameters": LLAMA3 | {"rope_theta": 5e5, "original_max_position_embeddings": 2048}}),
    ("llama", ["rope_scaling"], MISTRAL),
    ("llama", ["rope_scaling"], MISTRAL | {"sliding_window": None}),
    ("llama", OLD_ROPE, {"rope_parameters": YARN | {"rope_theta": 3e4, "beta_fast": 16.0, "beta_slow": 2.0}}),
    ("llama", [], {"rope_scaling": YARN | {"attention_factor": 1.5}}),
    ("llama", [], {"rope_scaling": YARN | {"mscale": 0.7, "mscale_all_dim": 1.2}}),
    ("llama", [], {"rope_scaling": YARN | {"mscale": 0.7, "factor": None}}),
    ("qwen2", [], {"rope_scaling": {"type": "yarn", "factor": 4.0}}),
    ("qwen2", ["layer_types"], {"sliding_window": 8, "max_window_layers": 1}),
    ("qwen2", ["layer_types"], {"sliding_window": 8, "max_window_layers": 1, "use_sliding_window": True}),
    ("qwen3", [], {"sliding_window": 8, "use_sliding_window": True, "layer_types": [SLIDING, FULL]}),
    ("qwen3", ["rope_theta", "max_position_embeddings"], {"rope_scaling": None}),
    ("gemma3", [*OLD_ROPE, "rope_local_base_freq", "layer_types", "sliding_window", "query_pre_attn_scalar",
                "max_position_embeddings", "tie_word_embeddings", "hidden_activation"], {}),
    ("gemma3", ["layer_types"], {"sliding_window_pattern": 2, "final_logit_softcapping": 30.0}),
    ("gemma3", [*OLD_ROPE, "rope_local_base_freq"], {"rope_parameters": {
        FULL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 2e5},
        SLIDING: {"rope_type": "default", "rope_theta": 3e3}}}),
]


def settings(fields: dict[str, Any]) -> dict[str, Any]:
    """What the model that transformers builds uses, under GGUF's keys. None stands for a key that must be absent."""
    config = AutoConfig.for_model(**copy.deepcopy(fields))
    model = AutoModelForCausalLM.from_config(config).model
    attentions = [layer.self_attn for layer in model.layers]
    everywhere = config.sliding_window if config.model_type == "mistral" else None
    windows = [getattr(attention, "sliding_window", everywhere) for attention in attentions]
    rope = config.rope_parameters.get(FULL, config.rope_parameters)
    head_len = attentions[0].head_dim
    found = {
        "context_length": config.max_position_embeddings,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.scale": attentions[0].scaling if config.model_type == "gemma3_text" else None,
        "attention.sliding_window": next(filter(None, windows), None),
        "attention.sliding_window_pattern": [bool(window) for window in windows] if any(windows) else None,
        "final_logit_softcapping": getattr(config, "final_logit_softcapping", None),
        "rope.freq_base": rope["rope_theta"],
        "rope.freq_base_swa": config.rope_parameters.get(SLIDING, {}).get("rope_theta"),
        "rope.scaling.type": rope["rope_type"] if rope["rope_type"] in ("linear", "yarn") else None,
    }
    if rope["rope_type"] != "default" and SLIDING not in config.rope_parameters:
        plain = rope["rope_theta"] ** (-torch.arange(0, head_len, 2, dtype=torch.float64) / head_len)
        divisors = (plain / model.rotary_emb.inv_freq).tolist()
        found |= {"rope_freqs": divisors} if rope["rope_type"] == "llama3" else {"rope.scaling.factor": divisors[-1]}
    elif rope["rope_type"] == "linear":
        found["rope.scaling.factor"] = rope["factor"]
    if rope["rope_type"] == "yarn":
        correction = model.rotary_emb.attention_scaling / (1 + 0.1 * np.log(found["rope.scaling.factor"]))
        found |= {
            "rope.scaling.original_context_length": rope["original_max_position_embeddings"],
            "rope.scaling.attn_factor": None if np.isclose(correction, 1) else correction,
            "rope.scaling.yarn_attn_factor": None,
            "rope.scaling.yarn_beta_fast": rope.get("beta_fast"),
            "rope.scaling.yarn_beta_slow": rope.get("beta_slow"),
        }
    return found


def config_cases() -> Iterator[str]:
    for fixture, removed, changed in CHANGES:
        fields = json.loads((ROOT / "tests/fixtures/text" / fixture / "hf/config.json").read_text())
        fields = {key: value for key, value in fields.items() if key not in removed} | changed
        yield json.dumps({"fixture": fixture, "remove": removed, "set": changed, "expected": settings(fields)})


def dense(layers: int, width: int, tied: bool) -> Shapes:
    names = ["token_embd", "blk.0.attn_q", "blk.0.attn_output", "blk.0.ffn_up"] + ([] if tied else ["output"])
    names += [f"blk.{layer}.{name}" for layer in range(layers) for name in ("attn_v", "ffn_down")]
    return {"output_norm.weight": (width,)} | {f"{name}.weight": (width, 2) for name in names}


def sparse(layers: int, experts: int) -> Shapes:
    """The odd tensors of several families in one model, in which only every other layer has values."""
    names = ["token_embd", "per_layer_token_embd"]
    names += [f"blk.0.{name}" for name in ("attn_k", "attn_output", "attn_gate", "ffn_gate_inp", "ffn_down_shexp",
                                           "ssm_conv1d", "shortconv.conv", "ssm_out", "attn_kv_a_mqa")]
    names += [f"blk.{layer}.{'attn_v' if layer % 4 == 1 else 'attn_qkv'}" for layer in range(1, layers, 2)]
    stacks = ["blk.0.ffn_gate_exps", "blk.0.attn_v_b", *(f"blk.{layer}.ffn_down_exps" for layer in range(layers))]
    shapes: Shapes = {f"{name}.weight": (256, 2) for name in names}
    shapes |= {f"{name}.weight": (256, 2, experts) for name in stacks}
    return shapes | {"blk.0.attn_k_b.weight": (128, 2, 2), "blk.0.ffn_up_exps.bias": (256, experts)}


def mix(llama_quantize: str, folder: Path, shapes: Shapes, experts: int = 0) -> str:
    layers = 1 + max(int(name.split(".")[1]) for name in shapes if name.startswith("blk."))
    writer = gguf.GGUFWriter(folder / "in.gguf", "llama")
    writer.add_block_count(layers)
    writer.add_context_length(64)
    writer.add_embedding_length(shapes["token_embd.weight"][0])
    writer.add_expert_count(experts)
    writer.add_expert_used_count(min(experts, 2))
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, shape in shapes.items():
        writer.add_tensor(name, np.ones(shape[::-1], np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    columns = []
    for quantization in QUANTIZATIONS:
        out = folder / f"{quantization}.gguf"
        subprocess.run([llama_quantize, folder / "in.gguf", out, quantization], check=True, capture_output=True)
        reader = gguf.GGUFReader(out)
        column = {tensor.name: tensor.tensor_type.name for tensor in reader.tensors}
        columns.append(column | {"": f"{quantization}={reader.fields['general.file_type'].contents()}"})
    lines = [(f"{name} {'x'.join(map(str, shape))}", name) for name, shape in shapes.items()]
    return "".join(f"{start} {' '.join(column[name] for column in columns)}\n"
                   for start, name in [(f"experts {experts}", ""), *lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_quantize")
    args = parser.parse_args()
    (OUT / "configs.json").write_text("[\n" + ",\n".join(config_cases()) + "\n]\n")
    with tempfile.TemporaryDirectory() as folder:
        models = [(18, 256, True), (80, 256, False), (4, 96, True), (4, 96, False), (2, 40, False)]
        tables = [mix(args.llama_quantize, Path(folder), dense(*model)) for model in models]
        tables += [mix(args.llama_quantize, Path(folder), sparse(*model), model[1]) for model in [(18, 4), (4, 8)]]
        (OUT / "mixes.txt").write_text("\n".join(tables))


if __name__ == "__main__":
    main()
