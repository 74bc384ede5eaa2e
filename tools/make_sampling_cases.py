#!/usr/bin/env python3
"""Writes what llama.cpp's samplers make of seeded logits and histories, for the tests of crates/api.

    make_sampling_cases.py llama.cpp/build/bin/libllama.so tests/fixtures

Each line of sampling/cases.jsonl has a vocabulary, llama-server's JSON fields, the possible tokens with their logits,
a history, and the final distribution of each draw. Mirostat's cases have several draws, and say which token llama.cpp
took in each. A token that a sampler bans is taken off the list before the next sampler sees it, as in chaski: llama.cpp
would count it towards a dynamic temperature, and gets NaN from it in typical-p.
"""

import argparse
import ctypes
import json
import math
import random
from collections.abc import Iterator
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

Fields = dict[str, Any]
Distribution = list[tuple[int, float]]

VOCABULARIES = ["vocab/qwen35/vocab.gguf", "vocab/phi3/vocab.gguf"]
DEFAULTS: Fields = {
    "samplers": "edskypmxt",
    "temperature": 0.8,
    "dynatemp_range": 0.0,
    "dynatemp_exponent": 1.0,
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "typical_p": 1.0,
    "top_n_sigma": -1.0,
    "xtc_probability": 0.0,
    "xtc_threshold": 0.1,
    "min_keep": 0,
    "repeat_last_n": 64,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "dry_multiplier": 0.0,
    "dry_base": 1.75,
    "dry_allowed_length": 2,
    "dry_penalty_last_n": 64,
    "dry_sequence_breakers": ["\n", ":", '"', "*"],
    "mirostat": 0,
    "mirostat_tau": 5.0,
    "mirostat_eta": 0.1,
}
CHOICES: dict[str, dict[str, list[Any]]] = {
    "e": {
        "repeat_penalty": [0.8, 1.1, 1.5],
        "presence_penalty": [-0.5, 0, 0.7],
        "frequency_penalty": [0, 0.2],
        "repeat_last_n": [0, 5, 20, 64],
    },
    "d": {
        "dry_multiplier": [-0.2, 0.3, 0.8],
        "dry_base": [1, 1.1, 1.3],
        "dry_allowed_length": [0, 1, 2, 3],
        "dry_penalty_last_n": [12, 30, 500],
    },
    "s": {"top_n_sigma": [0.5, 1, 2, 3]},
    "k": {"top_k": [0, 3, 10, 20]},
    "y": {"typical_p": [0, 0.3, 0.7, 0.9, 0.98]},
    "p": {"top_p": [0, 0.5, 0.9, 0.99]},
    "m": {"min_p": [0.001, 0.02, 0.2, 1]},
    "x": {"xtc_probability": [1], "xtc_threshold": [0, 0.03, 0.05, 0.1, 0.2, 0.6]},
    "t": {"temperature": [0, 0.4, 0.7, 1, 2], "dynatemp_range": [0, 0, 0.3, 1], "dynatemp_exponent": [0.5, 1, 2]},
}
PHRASES = ["the river then", "on the other", "ring: there", "in the end\n", "a ferry"]
# Whole tokens, parts of tokens, texts that run from one token into the next, and one inside another.
BREAKERS = [[], ["\n", ":"], ["h"], ["er"], ["rry"], ["ver", "nd"], ["ring", "in"], ["ther", "rive"], ["ng:"]]


class Token(ctypes.Structure):
    _fields_ = (("id", c_int32), ("logit", c_float), ("p", c_float))


class Tokens(ctypes.Structure):
    _fields_ = (("data", POINTER(Token)), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool))


class ModelParams(ctypes.Structure):
    _fields_ = (
        ("devices_and_overrides", c_void_p * 2),
        ("layers_and_modes", c_int32 * 5),
        ("split_callback_and_metadata", c_void_p * 4),
        ("vocab_only", c_bool),
        ("other_flags", c_bool * 7),
    )


class Llama:
    """llama.cpp's library, with one vocabulary."""

    def __init__(self, library: ctypes.CDLL, vocabulary: Path) -> None:
        self.library = library
        params = self.call("model_default_params", ModelParams)
        params.vocab_only = True
        model = self.pointer("model_load_from_file", bytes(vocabulary), params)
        self.vocab = self.pointer("model_get_vocab", model)
        self.size: int = self.call("vocab_n_tokens", c_int32, self.vocab)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        function = getattr(self.library, f"llama_{name}")
        function.restype = result
        return function(*args)

    def pointer(self, name: str, *args: Any) -> c_void_p:
        address = self.call(name, c_void_p, *args)
        assert address, name
        return c_void_p(address)

    def tokenize(self, text: str) -> list[int]:
        data, tokens = text.encode(), (c_int32 * 1024)()
        return tokens[: self.call("tokenize", c_int32, self.vocab, data, len(data), tokens, 1024, False, False)]

    def chain(self, fields: Fields, seed: c_uint32) -> list[c_void_p]:
        """The samplers that common_sampler_init would make."""
        given = DEFAULTS | fields
        keep = c_size_t(given["min_keep"])
        texts = [text.encode() for text in given["dry_sequence_breakers"]]
        breakers = (c_char_p * len(texts))(*texts), c_size_t(len(texts))
        dry_lengths = given["dry_allowed_length"], given["dry_penalty_last_n"]

        def floats(*names: str) -> list[c_float]:
            return [c_float(given[name]) for name in names]

        penalties = floats("repeat_penalty", "frequency_penalty", "presence_penalty")
        by_letter: dict[str, list[Any]] = {
            "e": ["penalties", self.size, given["repeat_last_n"], *penalties],
            "d": ["dry", self.vocab, *floats("dry_multiplier", "dry_base"), *dry_lengths, *breakers],
            "s": ["top_n_sigma", *floats("top_n_sigma")],
            "k": ["top_k", given["top_k"]],
            "y": ["typical", *floats("typical_p"), keep],
            "p": ["top_p", *floats("top_p"), keep],
            "m": ["min_p", *floats("min_p"), keep],
            "x": ["xtc", *floats("xtc_probability", "xtc_threshold"), keep, seed],
            "t": ["temp_ext", *floats("temperature", "dynatemp_range", "dynatemp_exponent")],
        }
        steering = floats("mirostat_tau", "mirostat_eta")
        by_version: list[list[list[Any]]] = [
            [*(by_letter[letter] for letter in given["samplers"]), ["dist", seed]],
            [["temp", *floats("temperature")], ["mirostat", self.size, seed, *steering, 100]],
            [["temp", *floats("temperature")], ["mirostat_v2", seed, *steering]],
        ]
        return [self.pointer(f"sampler_init_{name}", *args) for name, *args in by_version[given["mirostat"]]]

    def draw(self, chain: list[c_void_p], logits: Distribution) -> tuple[Distribution, int]:
        """The final distribution, best first, and the token that was drawn from it."""
        tokens, is_sorted = [Token(token, logit, 0) for token, logit in logits], False
        for sampler in chain:
            possible = [token for token in tokens if token.logit > -math.inf]
            array = Tokens((Token * len(possible))(*possible), len(possible), -1, is_sorted)
            self.call("sampler_apply", None, sampler, ctypes.byref(array))
            tokens, is_sorted = [Token.from_buffer_copy(array.data[at]) for at in range(array.size)], array.sorted
        kept = [(token.id, float(f"{token.p:.6g}")) for token in sorted(tokens, key=lambda token: -token.p) if token.p]
        return kept, tokens[array.selected].id


def some_fields(rng: random.Random, letters: str) -> Fields:
    fields = {name: rng.choice(values) for letter in letters for name, values in CHOICES[letter].items()}
    if "d" in letters and rng.random() < 0.8:
        fields["dry_sequence_breakers"] = rng.choice(BREAKERS)
    if set(letters) & set("ypmx") and rng.random() < 0.4:
        fields["min_keep"] = rng.choice([1, 4, 12, 22, 99])
    return fields


def all_fields(rng: random.Random) -> Iterator[Fields]:
    order = DEFAULTS["samplers"]
    yield from [{}, {}, {"samplers": ""}]
    for letter in order + "dyxt":
        yield from (some_fields(rng, letter) | {"samplers": letter} for _ in range(6))
    for breakers in BREAKERS * 4:
        yield {"samplers": "d", "dry_multiplier": 0.4, "dry_base": 1.2, "dry_sequence_breakers": breakers}
    for _ in range(24):
        yield some_fields(rng, "".join(rng.sample(order, rng.randint(2, 9))))
    for _ in range(40):
        letters = "".join(rng.choices(order, k=rng.randint(2, 5)))
        yield some_fields(rng, letters) | {"samplers": letters}
    for letters in ["te", "tet", "ktde"]:
        yield {"samplers": letters, "temperature": 0.6, "repeat_penalty": 1.4, "presence_penalty": 0.3}
    for version in [1, 2] * 6:
        steering = {"mirostat": version, "mirostat_tau": rng.choice([1.5, 2.5]), "mirostat_eta": rng.choice([0.1, 0.9])}
        yield steering | {"temperature": rng.choice([0.8, 1.2])} | some_fields(rng, "ek")


def some_history(rng: random.Random, llama: Llama, breakers: list[str]) -> list[int]:
    """Text that ends part of the way through a repeat, which has one of the breakers in it."""
    broken = [phrase for phrase in PHRASES if any(breaker in phrase for breaker in breakers)]
    repeated = " ".join([rng.choice(broken or PHRASES), rng.choice(PHRASES)])
    tokens = llama.tokenize(" ".join([repeated, rng.choice(PHRASES), repeated]))
    return tokens[: len(tokens) - rng.randint(1, 6)]


def make_case(rng: random.Random, llama: Llama, fields: Fields) -> Fields:
    letters, mirostat = fields.get("samplers", "ed"), fields.get("mirostat")
    history = some_history(rng, llama, fields.get("dry_sequence_breakers", [])) if set(letters) & set("ed") else []
    # More than top-k's default where that may run, and more than Mirostat 1 looks at.
    count = 120 if mirostat == 1 else 24 if "samplers" in fields else 48
    ids = set(history)
    while len(ids) < count:
        ids.add(rng.randrange(llama.size))
    spread = 2 if mirostat else rng.choice([0.7, 1.5, 3])
    values: set[float] = set()
    while len(values) < len(ids):
        values.add(round(rng.gauss(1, spread), 3))
    logits = list(zip(sorted(ids), rng.sample(sorted(values), len(ids)), strict=True))
    while True:
        chain = llama.chain(fields, c_uint32(rng.getrandbits(31)))
        for sampler in chain:
            for token in history:
                llama.call("sampler_accept", None, sampler, token)
        draws = [llama.draw(chain, logits) for _ in range(3 if mirostat else 1)]
        # The test must find a seed of its own that takes the same way.
        if math.prod(dict(kept)[drawn] for kept, drawn in draws[:-1]) > 0.005:
            break
    taken = [drawn for _, drawn in draws[:-1]]
    return {"fields": fields, "logits": logits, "history": history, "taken": taken, "kept": [kept for kept, _ in draws]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("fixtures", type=Path)
    args = parser.parse_args()
    library, rng = ctypes.CDLL(args.library), random.Random(1)
    llamas = {name: Llama(library, args.fixtures / name) for name in VOCABULARIES}
    (args.fixtures / "sampling").mkdir(exist_ok=True)
    with (args.fixtures / "sampling/cases.jsonl").open("w") as output:
        for fields in all_fields(rng):
            name = rng.choice(VOCABULARIES)
            case = {"vocabulary": name} | make_case(rng, llamas[name], fields)
            print(json.dumps(case, separators=(",", ":")), file=output)


if __name__ == "__main__":
    main()
