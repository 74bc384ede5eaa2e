"""What the fixture generators share: their command line, writing JSON, and running llama.cpp's converter."""

import argparse
import json
import logging
import runpy
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="fixtures of the same name in it are replaced")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="a llama.cpp source checkout")
    return parser


def start(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """Read the arguments, of which the last choose among `names`, and set the libraries up."""
    parser.add_argument("names", nargs="*", default=list(names), help=f"default: {' '.join(names)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(names):
        parser.error(f"unknown fixtures: {' '.join(sorted(unknown))}")

    sys.path[:0] = [str(args.llama_cpp), str(args.llama_cpp / "gguf-py")]
    logging.basicConfig(level=logging.ERROR)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return args


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def run_script(script: Path, arguments: list[str]) -> None:
    """Run it in this process, where the caller's patches reach it."""
    with mock.patch.object(sys, "argv", ["", *arguments]):
        runpy.run_path(str(script), run_name="__main__")
