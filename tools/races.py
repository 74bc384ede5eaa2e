"""Times chaski and llama.cpp in turns, on each kind of work. Every race needs a quiet machine."""
import base64
import json
import random
import shlex
import statistics
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from serving import Server, serving

PROMPT, REPLY = 512, 64
CLIENTS, CLIENT_PROMPT, CLIENT_REPLY = 8, 16, 128
TEXTS, TEXT_WORDS = 64, 100
WORDS = ["river", "stone", "cord", "knot", "road", "runs", "over", "under", "the", "a", "high", "cold", "messengers"]
CLOSE = 0.9
FLASH_ATTENTION = [["-fa", "on"], ["-fa", "off"]]
# The peer would spend time saving prompts that never come again.
PEER_SERVER_FLAGS = ["--cache-ram", "0", "--fit", "off"]

# Gives one or more figures, in each of which more is better.
Contestant = Callable[[], list[float]]


@dataclass
class Setup:
    chaski: Path
    peer_bin: Path
    limits: Path
    threads: int
    rounds: int

    def ours(self, command: str, model: Path, *flags: str) -> list[str]:
        return [str(self.chaski), command, "-m", str(model), "-t", str(self.threads), "--device", "cpu", *flags]

    def peers(self, program: str, model: Path, *flags: str) -> list[str]:
        own_flags = PEER_SERVER_FLAGS if program == "llama-server" else []
        return [str(self.peer_bin / program), "-m", str(model), "-t", str(self.threads), "-dev", "none", *own_flags, *flags]

    def ceilings(self) -> dict[str, float]:
        text = subprocess.run([self.limits, str(self.threads)], capture_output=True, text=True, check=True).stdout
        return {name: float(value) for name, value in map(str.split, text.splitlines())}


@dataclass
class Score:
    """Medians over the rounds."""

    ours: float
    peer: float
    ratio: float


def race(rounds: int, ours: Contestant, peers: list[Contestant]) -> list[Score]:
    """The sides take turns to go first. A setting of the peer's is dropped once it is far from the best at everything."""
    results = []
    for number in range(rounds):
        first = [] if number % 2 else ours()
        tried = [peer() for peer in peers]
        our_figures, best = first or ours(), [max(figures) for figures in zip(*tried)]
        peers = [peer for peer, figures in zip(peers, tried) if any(a >= CLOSE * b for a, b in zip(figures, best))]
        results.append([(a, b, a / b) for a, b in zip(our_figures, best)])
    return [Score(*map(statistics.median, zip(*figure))) for figure in zip(*results)]


def race_servers(
    setup: Setup, commands: list[list[str]], warm_up: Callable[[Server], object], work: Callable[[Server], float]
) -> Score:
    """The first command is ours, and the others are the peer's."""
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(command)) for command in commands]
        for server in servers:
            warm_up(server)
        ours, *peers = (partial(lambda server: [work(server)], server) for server in servers)
        return race(setup.rounds, ours, list(peers))[0]


def bench(command: list[str], depth: int) -> list[float]:
    """Tokens a second in prefill and in decode."""
    flags = f"-p {PROMPT} -n {REPLY} -d {depth} -r 1 -o json".split()
    run = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    if run.returncode:
        raise SystemExit(f"{shlex.join(command)} failed: {run.stderr[-300:]}")
    return [float(row["avg_ts"]) for row in json.loads(run.stdout)]


def prefill_and_decode(setup: Setup, model: Path, depth: int) -> tuple[list[Score], list[float]]:
    """Also gives our tokens for each G multiply-adds, and for each GB, that the machine could do right afterwards."""
    against_ceilings = []

    def ours() -> list[float]:
        prefill, decode = bench(setup.ours("bench", model), depth)
        ceilings = setup.ceilings()
        against_ceilings.append([prefill / ceilings["int8_gmac_per_s"], decode / ceilings["read_gb_per_s"]])
        return [prefill, decode]

    # Filling a context takes minutes, so there the peer keeps its default of repacking the weights.
    repacking = [[]] if depth else [["--repack", "1"], ["--repack", "0"]]
    commands = [setup.peers("llama-bench", model, *a, *b) for a in FLASH_ATTENTION for b in repacking]
    scores = race(setup.rounds, ours, [partial(bench, command, depth) for command in commands])
    return scores, [statistics.median(figures) for figures in zip(*against_ceilings)]


def fresh_tokens(count: int) -> list[int]:
    return random.choices(range(1000, 20000), k=count)


def complete(server: Server, prompt: list[int], reply: int, cached: int = 0) -> float:
    """The seconds that it takes. Nothing is streamed, so the client sleeps while the server works."""
    body = {"prompt": prompt, "n_predict": reply, "ignore_eos": True, "temperature": 0}
    start = time.monotonic()
    timings = json.loads(server.text("/completion", body))["timings"]
    seconds = time.monotonic() - start
    # A prompt may happen to start as an earlier one did.
    if not 0 <= len(prompt) - cached - timings["prompt_n"] <= 1 or timings["predicted_n"] != reply:
        raise SystemExit(f"a server was asked for {len(prompt) - cached} + {reply} tokens, but did {timings}")
    return seconds


def served(setup: Setup, model: Path, depth: int) -> list[float]:
    """Our prefill and decode through the server, by the client's clock."""
    with serving(setup.ours("serve", model, "-c", str(depth + PROMPT + 32))) as server:
        context = fresh_tokens(depth)
        complete(server, context or fresh_tokens(PROMPT), 1)

        def rate(prompt: int, reply: int) -> float:
            return max(prompt, reply) / complete(server, context + fresh_tokens(prompt), reply, depth)

        return [statistics.median(rate(*shape) for _ in range(setup.rounds)) for shape in [(PROMPT, 1), (1, REPLY)]]


def clients(setup: Setup, model: Path) -> Score:
    """Generated tokens a second in all, with the time for the prompts included."""

    def rate(server: Server, reply: int = CLIENT_REPLY) -> float:
        start = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(lambda _: complete(server, fresh_tokens(CLIENT_PROMPT), reply), range(CLIENTS)))
        return CLIENTS * reply / (time.monotonic() - start)

    # The peer divides its context among the slots.
    context, slots = CLIENT_PROMPT + CLIENT_REPLY + 32, ["-np", str(CLIENTS)]
    peers = [setup.peers("llama-server", model, *slots, "-c", str(context * CLIENTS), *fa) for fa in FLASH_ATTENTION]
    commands = [setup.ours("serve", model, *slots, "-c", str(context)), *peers]
    return race_servers(setup, commands, partial(rate, reply=4), rate)


def check_tokens(reply: str, counts: list[int]) -> None:
    """Adds the reply's prompt tokens to those of the race so far, which must all be about the same."""
    counts.append(json.loads(reply)["usage"]["prompt_tokens"])
    if max(counts) > 1.03 * min(counts):
        raise SystemExit(f"the servers did not do the same work: their prompts had {counts} tokens")


def embeddings(setup: Setup, model: Path) -> Score:
    """Texts a second."""
    counts: list[int] = []

    def rate(server: Server) -> float:
        texts = [" ".join(random.choices(WORDS, k=TEXT_WORDS)) for _ in range(TEXTS)]
        start = time.monotonic()
        reply = server.text("/v1/embeddings", {"input": texts})
        seconds = time.monotonic() - start
        check_tokens(reply, counts)
        return TEXTS / seconds

    batches = [["-np", str(slots), "-c", str(512 * slots), "-ub", str(max(512, 128 * slots))] for slots in (1, 4, 16)]
    peers = [setup.peers("llama-server", model, "--embeddings", *a, *b) for a in FLASH_ATTENTION for b in batches]
    return race_servers(setup, [setup.ours("serve", model, "--embeddings"), *peers], rate, rate)


def noise(width: int, height: int) -> str:
    """A BMP that no cache has seen, as a data URL."""
    pixels = random.randbytes((3 * width + 3) // 4 * 4 * height)
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, width, height, 1, 24)
    return "data:image/bmp;base64," + base64.b64encode(header + pixels).decode()


def image(setup: Setup, model: Path, projector: Path) -> Score:
    """Pictures a second, each up to its first token."""
    counts: list[int] = []

    def rate(server: Server) -> float:
        content = [{"type": "image_url", "image_url": {"url": noise(640, 480)}}, {"type": "text", "text": "What is this?"}]
        start = time.monotonic()
        reply = server.text("/v1/chat/completions", {"messages": [{"role": "user", "content": content}], "max_tokens": 1})
        seconds = time.monotonic() - start
        check_tokens(reply, counts)
        return 1 / seconds

    flags = ["--mmproj", str(projector), "-np", "1"]
    peers = [setup.peers("llama-server", model, *flags, *fa) for fa in FLASH_ATTENTION]
    commands = [setup.ours("serve", model, *flags), *peers]
    return race_servers(setup, commands, lambda server: complete(server, fresh_tokens(8), 1), rate)


def warm_starts(setup: Setup, model: Path) -> Iterator[list[Score]]:
    """Starts a second, and starts for each MB of peak memory; beside the peer's defaults, and then without repacking."""

    def start(command: list[str]) -> list[float]:
        begun = time.monotonic()
        with serving([*command, "-c", "512"]) as server:
            complete(server, fresh_tokens(4), 1)
            return [1 / (time.monotonic() - begun), 1e6 / server.memory_bytes("VmHWM")]

    ours = partial(start, setup.ours("serve", model))
    for flags in [], ["--no-repack"]:
        peer = partial(start, setup.peers("llama-server", model, "--no-warmup", *flags))
        race(1, ours, [peer])  # Brings the files into memory.
        yield race(3 * setup.rounds, ours, [peer])
