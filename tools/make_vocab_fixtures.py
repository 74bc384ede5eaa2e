#!/usr/bin/env python3
"""Keep only the vocabulary of fixtures that make_text_fixtures.py built.

    make_vocab_fixtures.py tests/fixtures/vocab FIXTURE...

Writes NAME/vocab.gguf and NAME/tokenizer.json for each. Needs the `gguf` package.
"""

import argparse
import json
from pathlib import Path

import gguf


def extract(fixture: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    fields = gguf.GGUFReader(fixture / "model.gguf").fields
    writer = gguf.GGUFWriter(out / "vocab.gguf", fields["general.architecture"].contents())
    for key, field in fields.items():
        if key.startswith("tokenizer.ggml."):
            writer.add_key_value(key, field.contents(), *field.types)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    tokenizer = json.loads((fixture / "hf/tokenizer.json").read_bytes())
    (out / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("fixtures", type=Path, nargs="+")
    args = parser.parse_args()
    for fixture in args.fixtures:
        extract(fixture, args.out / fixture.name)


if __name__ == "__main__":
    main()
