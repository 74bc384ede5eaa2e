"""Two replicas of a tiny model behind vllm-router, set up as docs/scaling.md says. CHASKI_BIN names the program."""
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openai
from openai.types.chat import ChatCompletionChunk, ChatCompletionMessageParam
from prometheus_client.parser import text_string_to_metric_families

MODEL = Path(__file__).parents[1] / "fixtures/text/qwen3/model.gguf"
NAME = 'a "tiny" \\ model'  # A label must escape it.
KEY = "open-sesame"
PATIENCE = 300  # It only turns a test that would hang into one that fails.
LLAMAS = "Llamas carry loads along the roads of the Andes. " * 5
KNOTS = "Knots in a khipu count the stores of a village. " * 5


def connect(port: int | str) -> openai.OpenAI:
    direct = openai.DefaultHttpxClient(trust_env=False)  # Or a proxy of the user's would get the requests.
    url = f"http://127.0.0.1:{port}/v1"
    return openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, timeout=PATIENCE, http_client=direct)


def get(client: openai.OpenAI, path: str) -> str:
    return client.get(str(client.base_url.join(path)), cast_to=str)


def is_ready(client: openai.OpenAI) -> bool:
    try:
        get(client, "/health")
    except (openai.APIConnectionError, openai.InternalServerError):
        return False
    return True


def chat(system: str, question: str) -> list[ChatCompletionMessageParam]:
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


class Program:
    """It is killed when the test ends."""

    def __init__(self, test: unittest.TestCase, command: list[str]) -> None:
        self.log = Path(test.enterContext(tempfile.TemporaryDirectory()), "log")
        no_proxy = {**os.environ, "NO_PROXY": "*", "no_proxy": "*"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=no_proxy)
        test.addCleanup(self.kill)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait_for(self, condition: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + PATIENCE
        while not (outcome := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"{self.process.args!r} did not come up:\n{self.log.read_text()}")
            time.sleep(0.01)
        return outcome


class Replica(Program):
    def __init__(self, test: unittest.TestCase) -> None:
        flags = ["--port", "0", "--api-key", KEY, "--alias", NAME, "-t", "1", "-c", "1000000", "--kv-memory", "1G"]
        super().__init__(test, [os.environ["CHASKI_BIN"], "serve", str(MODEL), "--chat-template", "chatml", *flags])
        self.port = self.wait_for(lambda: re.search(r"http://127\.0\.0\.1:(\d+)\D", self.log.read_text()))[1]
        self.client = test.enterContext(connect(self.port))
        self.wait_for(lambda: is_ready(self.client))

    def families(self) -> dict[str, Any]:
        return {family.name: family for family in text_string_to_metric_families(get(self.client, "/metrics"))}

    def finished(self) -> float:
        samples = self.families()["vllm:e2e_request_latency_seconds"].samples
        return float(next(sample.value for sample in samples if sample.name.endswith("_count")))


@dataclass
class Reply:
    replica: Replica
    tokens: list[dict[str, Any]]
    cached: int


class Router(unittest.TestCase):
    def setUp(self) -> None:
        self.replicas = [Replica(self), Replica(self)]
        port = self.reserve_port()
        router = Program(self, [
            sys.executable, "-m", "vllm_router.launch_router", "--policy", "cache_aware", "--api-key", KEY,
            "--worker-urls", *(f"http://127.0.0.1:{replica.port}" for replica in self.replicas),
            "--balance-abs-threshold", "4", "--cb-failure-threshold", "2", "--cb-timeout-duration-secs", "10",
            "--health-check-interval-secs", "2", "--worker-startup-check-interval", "1",
            "--host", "127.0.0.1", "--port", str(port),
            "--prometheus-host", "127.0.0.1", "--prometheus-port", str(self.reserve_port()),
        ])
        self.client = self.enterContext(connect(port))
        router.wait_for(lambda: is_ready(self.client))

    def reserve_port(self) -> int:
        """The router cannot choose one. It may listen on one that is only bound, which nobody else is given."""
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])

    def stream(self, system: str, question: str, max_tokens: int) -> openai.Stream[ChatCompletionChunk]:
        return self.client.chat.completions.create(
            model=NAME, messages=chat(system, question), max_tokens=max_tokens, seed=1, logprobs=True, top_logprobs=3,
            stream=True, stream_options={"include_usage": True}, extra_body={"ignore_eos": True})

    def ask(self, system: str, question: str) -> Reply:
        before = {replica: replica.finished() for replica in self.replicas}
        *chunks, last = self.stream(system, question, 12)
        [replica] = [replica for replica, count in before.items() if replica.finished() > count]
        odds = [choice.logprobs.content for chunk in chunks for choice in chunk.choices if choice.logprobs]
        tokens = [token.model_dump() for content in odds for token in content or []]
        self.assertEqual(len(tokens), 12)
        assert last.usage and last.usage.prompt_tokens_details
        return Reply(replica, tokens, last.usage.prompt_tokens_details.cached_tokens or 0)

    def test_a_chat_goes_back_to_its_replica_and_gets_the_same_bits_from_another_once_that_is_killed(self) -> None:
        llamas = self.ask(LLAMAS, "How far?")
        with self.stream(LLAMAS, "Go on for hours.", 900_000) as endless:
            next(endless)
            # A new chat goes where there is least to do, and a known one to its cache, even if it is busier there.
            knots = self.ask(KNOTS, "How many?")
            self.assertIsNot(knots.replica, llamas.replica)
            more_llamas, more_knots = self.ask(LLAMAS, "Why?"), self.ask(KNOTS, "Why?")
        self.assertEqual([more_llamas.replica, more_knots.replica], [llamas.replica, knots.replica])
        # The model's tokens are mostly single bytes.
        self.assertGreater(min(more_llamas.cached, more_knots.cached), len(KNOTS) // 2)

        llamas.replica.kill()
        self.replicas.remove(llamas.replica)
        for question, expected in [("Why?", more_llamas), ("How far?", llamas), ("Why?", more_llamas)]:
            self.assertEqual(self.ask(LLAMAS, question).tokens, expected.tokens)


class Metrics(unittest.TestCase):
    def test_the_parser_of_prometheus_finds_the_names_types_and_labels_that_gateways_read(self) -> None:
        replica = Replica(self)
        replica.client.chat.completions.create(
            model=NAME, messages=chat(KNOTS, "Why?"), max_tokens=5, extra_body={"ignore_eos": True})
        families, labels = replica.families(), {"engine": "0", "model_name": NAME}
        for name in ["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc", "gpu_cache_usage_perc"]:
            family = families[f"vllm:{name}"]
            self.assertEqual((family.type, [sample[1:3] for sample in family.samples]), ("gauge", [(labels, 0)]))

        [config] = families["vllm:cache_config_info"].samples
        self.assertEqual((config.labels["block_size"], config.value), ("32", 1))
        self.assertGreaterEqual(32 * int(config.labels["num_gpu_blocks"]), 1_000_000)

        for name, count in [("time_to_first_token", 1), ("inter_token_latency", 4), ("e2e_request_latency", 1)]:
            family = families[f"vllm:{name}_seconds"]
            in_all = [sample.value for sample in family.samples if sample.labels == {**labels, "le": "+Inf"}]
            self.assertEqual((family.type, in_all), ("histogram", [count]))

        counter = families["llamacpp:tokens_predicted"]
        self.assertEqual(counter.type, "counter")
        self.assertEqual(counter.samples[0][:3], ("llamacpp:tokens_predicted_total", {}, 5))
