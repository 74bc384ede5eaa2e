#!/usr/bin/env python3
"""Print random texts, and the tokens that Hugging Face's `tokenizers` gives for them with Unigram models, as JSON.

    make_unigram_cases.py tests/fixtures/t5/gated/hf/tokenizer.json > tests/fixtures/vocab/unigram.json
    make_unigram_cases.py --count 1000 google/flan-t5-small FacebookAI/xlm-roberta-base

A model is a file, or a repository to download that file from. Each suite has its vocabulary and its rules too.
Needs `tokenizers`.
"""

import argparse
import base64
import json
import random
from pathlib import Path

from tokenizers import Tokenizer, normalizers, pre_tokenizers

from make_tokenizer_cases import FIXED_TEXTS, FRAGMENTS, Json, encode

NORMALIZED = ["ﬁ", "Ａｂ", "ｶﾞ", "e\u0323\u0302", "½", "™", "\u200b", "\u200c", "\ufeff", "\ufdfa", "<extra_id_1>"]


def suites(model: str, texts: list[str]) -> Json:
    tokenizer = Tokenizer.from_file(model) if Path(model).exists() else Tokenizer.from_pretrained(model)
    file = json.loads(tokenizer.to_str())
    tokens, scores = zip(*file["model"]["vocab"])
    rules = file["normalizer"].get("normalizers", [file["normalizer"]])[0]["precompiled_charsmap"]
    tokenizer.post_processor = None
    # transformers builds the first of these for both families, whatever the file has.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    folded = encode(tokenizer, texts)
    tokenizer.normalizer = normalizers.Precompiled(base64.b64decode(rules))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return dict(
        tokens=tokens,
        scores=scores,
        controls=[token["id"] for token in file["added_tokens"]],
        charsmap=list(base64.b64decode(rules)),
        folded=folded,
        unfolded=encode(tokenizer, texts),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=100, help="the number of random texts")
    parser.add_argument("models", nargs="+")
    args, rng = parser.parse_args(), random.Random(0)
    texts = FIXED_TEXTS + ["".join(rng.choices(FRAGMENTS + NORMALIZED, k=rng.randint(2, 12))) for _ in range(args.count)]
    print(json.dumps(dict(texts=texts, models=[suites(model, texts) for model in args.models]), separators=(",", ":")))


if __name__ == "__main__":
    main()
