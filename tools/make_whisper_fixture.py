#!/usr/bin/env python3
"""Make tests/fixtures/whisper/tiny: a Whisper checkpoint with random weights, as transformers saves it.

It has the released models' kinds of tokens in their order, and like them holds F16 values in an F32 file.

Needs torch and transformers 5.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers

CORPUS = [
    "The quick brown fox jumps over the lazy dog, and then it runs into the forest.",
    "Der schnelle braune Fuchs springt über den faulen Hund und läuft dann in den Wald.",
    "Le renard brun saute par-dessus le chien et court dans la forêt.",
]
TEXT_TOKENS = 320
LANGUAGES = ["<|en|>", "<|zh|>", "<|de|>", "<|es|>"]  # transformers counts on this order
END, START = "<|endoftext|>", "<|startoftranscript|>"
TASKS = ["translate", "transcribe"]
SPECIAL = [END, START, *LANGUAGES, *(f"<|{task}|>" for task in TASKS)]
SPECIAL += ["<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"]
TIMESTAMPS = [f"<|{step * 0.02:.2f}|>" for step in range(1501)]


def make_tokenizer() -> Any:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=TEXT_TOKENS, initial_alphabet=alphabet, show_progress=False)
    trained.train_from_iterator(CORPUS, trainer)
    bpe = json.loads(trained.to_str())["model"]
    tokenizer = hf.WhisperTokenizer(bpe["vocab"], [tuple(merge) for merge in bpe["merges"]])
    tokenizer.add_special_tokens({"extra_special_tokens": SPECIAL})
    tokenizer.add_tokens([AddedToken(text, special=False) for text in TIMESTAMPS])
    assert tokenizer.convert_tokens_to_ids(SPECIAL + TIMESTAMPS) == list(range(TEXT_TOKENS, len(tokenizer)))
    tokenizer.set_prefix_tokens()
    return tokenizer


def make_model(tokenizer: Any) -> Any:
    id_of = tokenizer.convert_tokens_to_ids
    ends = {f"{role}_token_id": id_of(END) for role in ("bos", "eos", "pad")} | {"decoder_start_token_id": id_of(START)}
    sizes = dict(d_model=32, encoder_layers=2, encoder_attention_heads=2, encoder_ffn_dim=64)
    sizes |= dict(decoder_layers=3, decoder_attention_heads=4, decoder_ffn_dim=96, max_target_positions=96)
    model = hf.WhisperForConditionalGeneration(hf.WhisperConfig(vocab_size=len(tokenizer), **sizes, **ends))
    model.generation_config = hf.GenerationConfig(
        **ends,
        max_length=model.config.max_target_positions,
        is_multilingual=True,
        lang_to_id={language: id_of(language) for language in LANGUAGES},
        task_to_id={task: id_of(f"<|{task}|>") for task in TASKS},
        prev_sot_token_id=id_of("<|startofprev|>"),
        no_timestamps_token_id=id_of("<|notimestamps|>"),
        max_initial_timestamp_index=50,
        suppress_tokens=id_of([*'"#()*', START, *SPECIAL[2 + len(LANGUAGES) : -1]]),
        begin_suppress_tokens=id_of(["Ġ", END]),
    )
    return model.eval()


def randomise(model: Any, seed: int) -> None:
    """Keep activations near unit size."""
    torch.manual_seed(seed)
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape)
        if "encoder.embed_positions" in name:
            value = weight
        elif "embed_" in name:
            value = noise * 0.5
        elif weight.ndim > 1:
            value = noise / weight[0].numel() ** 0.5
        elif name.endswith("bias"):
            value = noise * 0.1
        else:
            value = 1 + noise * 0.2
            if name == "model.decoder.layer_norm.weight":
                value *= torch.randn(weight.shape).sign()  # or the tied head would echo its input
        weight.copy_(value.half())


def save(model: Any, tokenizer: Any, folder: Path) -> None:
    for part in model, tokenizer, hf.WhisperFeatureExtractor():
        part.save_pretrained(folder)
    file = folder / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()), separators=(",", ":")) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder tiny in it is replaced")
    args = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)

    tokenizer = make_tokenizer()
    model = make_model(tokenizer)
    randomise(model, 0)
    save(model, tokenizer, args.out / "tiny")


if __name__ == "__main__":
    main()
