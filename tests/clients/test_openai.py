"""OpenAI's own client against `chaski serve` and real models. CHASKI_BIN names the program."""
import base64
import json
import math
import os
import re
import struct
import subprocess
import tempfile
import time
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import openai
import pydantic
from openai.types.chat import ChatCompletion

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
KEY = "open-sesame"
CONTEXT = 512
FRANCE = "What is the capital of France? Answer in one word."
STORY = "Tell me a story about a llama."


def is_ready(client: openai.OpenAI) -> bool:
    try:
        client.get(str(client.base_url.join("/health")), cast_to=object)
    except openai.InternalServerError as error:
        if error.status_code != 503:
            raise
        return False
    return True


@contextmanager
def serving(model: str, *flags: str) -> Iterator[openai.OpenAI]:
    """Runs a server, and yields a client that checks each response against OpenAI's types."""
    command = [os.environ["CHASKI_BIN"], "serve", "-m", model, "--port", "0", "--api-key", KEY, *flags]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while process.poll() is None:
                if found := re.search(r"(http://127\.0\.0\.1:\d+)\D", Path(log.name).read_text()):
                    with connect(f"{found[1]}/v1", strict=True) as client:
                        if is_ready(client):
                            yield client
                            return
                time.sleep(0.2)
            raise RuntimeError(f"the server ended:\n{Path(log.name).read_text()}")
        finally:
            process.kill()


def connect(url: object, strict: bool) -> openai.OpenAI:
    return openai.OpenAI(base_url=str(url), api_key=KEY, max_retries=0, _strict_response_validation=strict)


def user(content: object) -> dict[str, object]:
    return {"role": "user", "content": content}


def text_of(reply: ChatCompletion) -> str:
    return reply.choices[0].message.content or ""


class City(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=20)
    continent: Literal["Africa", "Asia", "Europe"]
    is_capital: bool


class ServerCase(unittest.TestCase):
    client: openai.OpenAI
    # For the responses of OpenAI's own that its types reject: base64 vectors, and nulls in legacy completions.
    lenient: openai.OpenAI

    @classmethod
    def serve(cls, model: str, *flags: str) -> None:
        cls.client = cls.enterClassContext(serving(model, *flags))
        cls.lenient = cls.enterClassContext(connect(cls.client.base_url, strict=False))

    def tokenize(self, text: str, add_special: bool = False) -> Any:
        url, body = str(self.client.base_url.join("/tokenize")), {"content": text, "add_special": add_special}
        response: Any = self.client.post(url, body=body, cast_to=object)
        return response["tokens"]


class Generation(ServerCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.serve(CHAT_MODEL, "--alias", "smol", "-c", str(CONTEXT), "-np", "2")

    def options(self, question: object, **changes: Any) -> dict[str, Any]:
        greedy = {"model": "smol", "messages": [user(question)], "temperature": 0, "max_completion_tokens": 12}
        return greedy | changes

    def chat(self, question: object = FRANCE, **changes: Any) -> Any:
        return self.client.chat.completions.create(**self.options(question, **changes))

    def complete(self, prompt: object, strict: bool = True, **changes: Any) -> Any:
        options: dict[str, Any] = {"model": "smol", "prompt": prompt, "temperature": 0, "max_tokens": 6} | changes
        return (self.client if strict else self.lenient).completions.create(**options)

    def test_models(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], ["smol"])
        self.assertEqual(self.client.models.retrieve("smol").id, "smol")

    def test_chat(self) -> None:
        reply = self.chat()
        self.assertIn("Paris", text_of(reply))
        self.assertEqual((reply.model, reply.choices[0].finish_reason), ("smol", "stop"))
        self.assertEqual(reply.usage.total_tokens, reply.usage.prompt_tokens + reply.usage.completion_tokens)

    def test_deltas_join_to_the_unstreamed_text(self) -> None:
        whole = self.chat(STORY)
        *chunks, last = self.chat(STORY, stream=True, stream_options={"include_usage": True})
        choices = [chunk.choices[0] for chunk in chunks]
        self.assertEqual("".join(choice.delta.content or "" for choice in choices), text_of(whole))
        self.assertEqual(choices[0].delta.role, "assistant")
        self.assertEqual([choice.finish_reason for choice in choices], [None] * (len(choices) - 1) + ["length"])
        self.assertEqual({(chunk.id, chunk.usage) for chunk in chunks}, {(last.id, None)})
        self.assertEqual((last.choices, last.usage.total_tokens), ([], whole.usage.total_tokens))

    def test_stream_helper(self) -> None:
        with self.client.chat.completions.stream(**self.options(FRANCE)) as stream:
            text = "".join(event.delta for event in stream if event.type == "content.delta")
            self.assertEqual(text_of(stream.get_final_completion()), text)
        self.assertEqual(text, text_of(self.chat()))

    def test_max_completion_tokens(self) -> None:
        reply = self.chat(STORY, max_completion_tokens=3)
        self.assertEqual((reply.usage.completion_tokens, reply.choices[0].finish_reason), (3, "length"))

    def test_several_choices(self) -> None:
        sampling: dict[str, Any] = {"n": 2, "temperature": 1.5, "seed": 1}
        reply = self.chat(STORY, **sampling)
        texts = [choice.message.content for choice in reply.choices]
        self.assertEqual([choice.index for choice in reply.choices], [0, 1])
        self.assertNotEqual(*texts)
        self.assertEqual(reply.usage.completion_tokens, 24)
        streamed = ["", ""]
        for chunk in self.chat(STORY, stream=True, **sampling):
            for choice in chunk.choices:
                streamed[choice.index] += choice.delta.content or ""
        self.assertEqual(streamed, texts)

    def test_stop(self) -> None:
        expected, found, _ = text_of(self.chat()).partition("nce is")
        self.assertTrue(found)
        reply = self.chat(stop=["never said", "nce is"])
        self.assertEqual((text_of(reply), reply.choices[0].finish_reason), (expected, "stop"))
        chunks = self.chat(stop="nce is", stream=True)
        self.assertEqual("".join(chunk.choices[0].delta.content or "" for chunk in chunks), expected)

    def test_seed(self) -> None:
        first, other, again = (text_of(self.chat(STORY, temperature=1.5, seed=seed)) for seed in (1, 2, 1))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_logprobs(self) -> None:
        reply = self.chat(logprobs=True, top_logprobs=3, max_completion_tokens=5)
        entries = reply.choices[0].logprobs.content
        self.assertEqual(b"".join(bytes(entry.bytes) for entry in entries).decode(), text_of(reply))
        self.assertEqual([entry.id for entry in entries], self.tokenize(text_of(reply)))
        for entry in entries:
            top = [other.logprob for other in entry.top_logprobs]
            self.assertEqual((len(top), top), (3, sorted(top, reverse=True)))
            self.assertEqual((entry.top_logprobs[0].id, top[0]), (entry.id, entry.logprob))
            self.assertLessEqual(sum(map(math.exp, top)), 1 + 1e-5)

    def test_logit_bias(self) -> None:
        [paris], [cat] = self.tokenize(" Paris"), self.tokenize(" cat")
        self.assertEqual(text_of(self.chat(logit_bias={str(cat): 100}, max_completion_tokens=2)), " cat cat")
        self.assertNotIn(" Paris", text_of(self.chat(logit_bias={str(paris): -100}, max_completion_tokens=7)))

    def assert_same_prompt(self, one: list[object], other: list[object]) -> None:
        a, b = (self.chat(messages=m, logprobs=True, max_completion_tokens=2) for m in (one, other))
        self.assertEqual((a.usage.prompt_tokens, a.choices), (b.usage.prompt_tokens, b.choices))

    def test_content_parts(self) -> None:
        self.assert_same_prompt([user([{"type": "text", "text": FRANCE}])], [user(FRANCE)])

    def test_developer_role(self) -> None:
        developer, system = ({"role": role, "content": "Be brief."} for role in ("developer", "system"))
        self.assert_same_prompt([developer, user(FRANCE)], [system, user(FRANCE)])

    def test_second_turn_is_cached(self) -> None:
        question = "Name a fruit that grows in the mountains of Peru."
        first = self.chat(question)
        second = self.chat(messages=[user(question), first.choices[0].message, user("Another?")])
        self.assertLess(first.usage.prompt_tokens_details.cached_tokens, first.usage.prompt_tokens - 5)
        self.assertGreaterEqual(second.usage.prompt_tokens_details.cached_tokens, first.usage.prompt_tokens)
        self.assertLess(second.usage.prompt_tokens_details.cached_tokens, second.usage.prompt_tokens)

    def test_json_object(self) -> None:
        question = 'Repeat this JSON: {"city": "Paris"}'
        reply = self.chat(question, response_format={"type": "json_object"}, max_completion_tokens=100)
        self.assertIsInstance(json.loads(text_of(reply)), dict)

    def test_parse(self) -> None:
        options = self.options("Describe Paris in JSON.", max_completion_tokens=100)
        reply = self.client.chat.completions.parse(response_format=City, **options)
        self.assertIsInstance(reply.choices[0].message.parsed, City)

    def test_completion(self) -> None:
        prompt = "The capital of France is"
        reply = self.complete(prompt)
        self.assertIn("Paris", reply.choices[0].text)
        self.assertEqual(reply.usage.prompt_tokens, len(self.tokenize(prompt)))
        self.assertEqual(self.complete(self.tokenize(prompt)).choices, reply.choices)
        choices = [chunk.choices[0] for chunk in self.complete(prompt, strict=False, stream=True)]
        self.assertEqual("".join(choice.text for choice in choices), reply.choices[0].text)
        self.assertEqual(choices[-1].finish_reason, "length")

    def test_list_of_prompts(self) -> None:
        prompts = ["One, two, three,", "Monday, Tuesday,"]
        alone = [(i, self.complete(prompt).choices[0].text) for i, prompt in enumerate(prompts)]
        self.assertEqual([(choice.index, choice.text) for choice in self.complete(prompts).choices], alone)

    def test_legacy_logprobs(self) -> None:
        [choice] = self.complete("One, two, three,", logprobs=2).choices
        logprobs = choice.logprobs
        self.assertEqual("".join(logprobs.tokens), choice.text)
        starts = [offset - logprobs.text_offset[0] for offset in logprobs.text_offset]
        self.assertEqual(starts, [len("".join(logprobs.tokens[:i])) for i in range(6)])
        for token, logprob, top in zip(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs, strict=True):
            self.assertEqual((len(top), top[token], max(top.values())), (2, logprob, logprob))

    def test_prompt_over_the_context(self) -> None:
        prompt = " cat" * (CONTEXT + 88)
        with self.assertRaisesRegex(openai.BadRequestError, f"(?=.*{CONTEXT + 88})(?=.*{CONTEXT})"):
            self.complete(prompt)
        for stream in (False, True):
            with self.assertRaisesRegex(openai.BadRequestError, str(CONTEXT)):
                self.chat(prompt, stream=stream)

    def test_wrong_key(self) -> None:
        with self.assertRaises(openai.AuthenticationError) as caught:
            self.client.with_options(api_key="wrong").chat.completions.create(**self.options(FRANCE))
        self.assertTrue(caught.exception.type)

    def test_unknown_model(self) -> None:
        with self.assertRaises(openai.NotFoundError) as caught:
            self.client.models.retrieve("no-such-model")
        self.assertTrue(caught.exception.type)


class Embeddings(ServerCase):
    TEXTS = ("A cat sleeps on the sofa.", "A kitten naps on a couch.", "Interest rates rose again.")

    @classmethod
    def setUpClass(cls) -> None:
        cls.serve(EMBEDDER, "--embeddings")

    def embed(self, inputs: Any) -> list[list[float]]:
        data = self.client.embeddings.create(model=EMBEDDER, input=inputs, encoding_format="float").data
        self.assertEqual([item.index for item in data], list(range(len(data))))
        return [item.embedding for item in data]

    def test_list(self) -> None:
        cat, kitten, rates = vectors = self.embed(self.TEXTS)
        self.assertEqual(vectors, [self.embed(text)[0] for text in self.TEXTS])
        self.assertEqual(len(cat), 384)
        self.assertAlmostEqual(math.hypot(*cat), 1, places=5)
        self.assertLess(math.dist(cat, kitten), math.dist(cat, rates))

    def test_base64_equals_float(self) -> None:
        [floats] = self.embed(self.TEXTS[0])
        packed = struct.pack("<384f", *floats)
        explicit: Any = self.lenient.embeddings.create(model=EMBEDDER, input=self.TEXTS[0], encoding_format="base64")
        self.assertEqual(base64.b64decode(explicit.data[0].embedding), packed)
        # Left to itself, the client asks for base64 and decodes it.
        decoded = self.lenient.embeddings.create(model=EMBEDDER, input=self.TEXTS[0])
        self.assertEqual(struct.pack("<384f", *decoded.data[0].embedding), packed)

    def test_token_arrays(self) -> None:
        tokens = [self.tokenize(text, add_special=True) for text in self.TEXTS]
        self.assertEqual(self.embed(tokens), self.embed(self.TEXTS))
        self.assertEqual(self.embed(tokens[0]), self.embed(self.TEXTS[0]))
        usage = self.client.embeddings.create(model=EMBEDDER, input=self.TEXTS, encoding_format="float").usage
        self.assertEqual(usage.prompt_tokens, sum(map(len, tokens)))


class Media(ServerCase):
    """A tiny model with random weights, whose replies transformers has given."""

    FOLDER = Path(__file__).parents[1] / "fixtures/media/qwen25omni"

    @classmethod
    def setUpClass(cls) -> None:
        cls.serve(str(cls.FOLDER / "model.gguf"), "--mmproj", str(cls.FOLDER / "mmproj.gguf"))

    def case(self, name: str) -> Any:
        [case] = [case for case in json.loads((self.FOLDER / "more.json").read_text()) if case["name"] == name]
        for part in case["request"]["messages"][0]["content"]:
            if image := part.get("image_url"):
                image.update(url="data:image/png;base64," + self.encoded(image["url"]), detail="auto")
            elif audio := part.get("input_audio"):
                audio["data"] = self.encoded(audio["data"])
        return case

    def encoded(self, file: str) -> str:
        return base64.b64encode((self.FOLDER / file).read_bytes()).decode()

    def test_images_and_audio(self) -> None:
        for case in map(self.case, ["resized", "odd-frames", "image-and-audio"]):
            with self.subTest(case["name"]):
                reply = self.client.chat.completions.create(model="tiny", **case["request"])
                self.assertEqual(reply.usage.prompt_tokens, case["prompt_tokens"])
                for found, step in zip(reply.choices[0].logprobs.content, case["steps"], strict=True):
                    self.assertAlmostEqual(found.logprob, step["top"][0][1], delta=0.01)
                chunks = self.client.chat.completions.create(model="tiny", stream=True, **case["request"])
                self.assertEqual("".join(chunk.choices[0].delta.content or "" for chunk in chunks), text_of(reply))

    def test_undecodable_image(self) -> None:
        messages: Any = [user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])]
        with self.assertRaises(openai.BadRequestError) as caught:
            self.client.chat.completions.create(model="tiny", messages=messages)
        self.assertEqual(caught.exception.param, "messages[0].content[0]")
