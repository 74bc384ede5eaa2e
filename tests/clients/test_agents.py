"""OpenAI's and Anthropic's own clients call a tool through `chaski serve` and a real model. CHASKI_BIN names the program."""
import json
import unittest
from typing import Any, ClassVar, Literal

import anthropic
import jsonschema
import openai
import pydantic
from test_openai import CHAT_MODEL, FRANCE, KEY, City, serving, user

QUESTION = "What is the weather in Paris?"
TOOL = {"name": "get_weather", "description": "Get the weather in a city."}
RESULT = "It is snowing in Paris."


class Place(pydantic.BaseModel, extra="forbid"):
    city: Literal["Lima", "Paris"]


SCHEMA = Place.model_json_schema()


class Agents(unittest.TestCase):
    """Each client checks every answer and event against its types. A call is forced, since the model is too small to choose."""

    openai_client: ClassVar[openai.OpenAI]
    anthropic_client: ClassVar[anthropic.Anthropic]

    @classmethod
    def setUpClass(cls) -> None:
        cls.openai_client = cls.enterClassContext(serving(CHAT_MODEL, "-c", "1024"))
        url = str(cls.openai_client.base_url.join("/"))
        client = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0, _strict_response_validation=True)
        cls.anthropic_client = cls.enterClassContext(client)

    def check_arguments(self, pieces: list[str], whole: object) -> None:
        self.assertGreater(len(pieces), 1)
        self.assertEqual(json.loads("".join(pieces)), whole)
        jsonschema.validate(whole, SCHEMA)

    def test_chat_completions_round_trip(self) -> None:
        messages: list[Any] = [user(QUESTION)]
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA, "strict": True}}]
        options: dict[str, Any] = {"model": "smol", "tools": tools, "temperature": 0, "max_completion_tokens": 60}
        completions = self.openai_client.chat.completions
        with completions.stream(messages=messages, tool_choice="required", **options) as stream:
            pieces = [event.arguments_delta for event in stream if event.type == "tool_calls.function.arguments.delta"]
            choice = stream.get_final_completion().choices[0]
        (call,) = choice.message.tool_calls or []
        self.assertEqual((choice.finish_reason, call.function.name), ("tool_calls", TOOL["name"]))
        self.check_arguments(pieces, call.function.parsed_arguments)

        messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
        with completions.stream(messages=messages, tool_choice="none", **options) as stream:
            self.assertIn("snow", "".join(event.delta for event in stream if event.type == "content.delta"))

    def test_responses_round_trip(self) -> None:
        items: list[Any] = [user(QUESTION)]
        tools = [TOOL | {"type": "function", "parameters": SCHEMA, "strict": True}]
        options: dict[str, Any] = {"model": "smol", "tools": tools, "temperature": 0, "max_output_tokens": 60}
        responses = self.openai_client.responses
        with responses.stream(input=items, tool_choice="required", **options) as stream:
            pieces = [event.delta for event in stream if event.type == "response.function_call_arguments.delta"]
            (call,) = stream.get_final_response().output
        assert call.type == "function_call"
        self.assertEqual((call.name, call.status), (TOOL["name"], "completed"))
        self.check_arguments(pieces, call.parsed_arguments)

        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
        with responses.stream(input=items, tool_choice="none", **options) as stream:
            text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            self.assertEqual(stream.get_final_response().output_text, text)
        self.assertIn("snow", text)

    def test_messages_round_trip(self) -> None:
        messages: list[Any] = [user(QUESTION)]
        tools = [TOOL | {"input_schema": SCHEMA}]
        options: dict[str, Any] = {"model": "smol", "tools": tools, "max_tokens": 60, "extra_body": {"temperature": 0}}
        forced: Any = {"type": "any"}
        with self.anthropic_client.messages.stream(messages=messages, tool_choice=forced, **options) as stream:
            pieces = [event.partial_json for event in stream if event.type == "input_json"]
            message = stream.get_final_message()
        (call,) = message.content
        assert call.type == "tool_use"
        self.assertEqual((message.stop_reason, call.name), ("tool_use", TOOL["name"]))
        self.check_arguments(pieces, call.input)

        result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
        messages += [{"role": "assistant", "content": message.content}, user([result])]
        with self.anthropic_client.messages.stream(messages=messages, tool_choice={"type": "none"}, **options) as stream:
            self.assertIn("snow", "".join(stream.text_stream))

    def test_messages_are_counted_and_continued(self) -> None:
        begun = [user(FRANCE), {"role": "assistant", "content": "The capital of France is"}]
        options: dict[str, Any] = {"model": "smol", "system": "Be brief.", "messages": begun}
        messages = self.anthropic_client.beta.messages
        message = messages.create(max_tokens=9, stop_sequences=["."], extra_body={"temperature": 0}, **options)
        self.assertEqual([block.to_dict() for block in message.content], [{"type": "text", "text": " Paris"}])
        self.assertEqual((message.stop_reason, message.stop_sequence), ("stop_sequence", "."))
        read = message.usage.input_tokens + (message.usage.cache_read_input_tokens or 0)
        self.assertEqual(messages.count_tokens(**options).input_tokens, read)

    def test_anthropics_client_lists_the_model(self) -> None:
        (model,) = self.anthropic_client.models.list()
        self.assertEqual((model.id, model.max_input_tokens), (CHAT_MODEL, 1024))
        self.assertEqual(self.anthropic_client.models.retrieve(CHAT_MODEL).display_name, CHAT_MODEL)

    def test_a_response_is_counted_and_parsed(self) -> None:
        responses = self.openai_client.responses
        response = responses.parse(model="smol", input="Describe Paris.", text_format=City, temperature=0)
        self.assertIsInstance(response.output_parsed, City)
        assert response.usage
        self.assertEqual(responses.input_tokens.count(input="Describe Paris.").input_tokens, response.usage.input_tokens)

    def test_errors_are_each_clients_own(self) -> None:
        options: dict[str, Any] = {"model": "smol", "max_tokens": 4, "messages": [user(FRANCE)]}
        with self.assertRaises(anthropic.AuthenticationError):
            self.anthropic_client.with_options(api_key="other").messages.create(**options)
        with self.assertRaises(openai.BadRequestError) as caught:
            self.openai_client.responses.create(model="smol", input=FRANCE, previous_response_id="resp_1")
        self.assertEqual(caught.exception.param, "previous_response_id")

        # The grammar's only token is banned, which shows when the stream has begun.
        doomed = {"grammar": 'root ::= "7"', "logit_bias": [["7", False]]}
        with self.assertRaises(anthropic.APIStatusError) as failure:
            list(self.anthropic_client.messages.create(stream=True, extra_body=doomed, **options))
        self.assertEqual(failure.exception.status_code, 200)
        events = self.openai_client.responses.create(model="smol", input=FRANCE, stream=True, extra_body=doomed)
        self.assertRaises(openai.APIError, list, events)
