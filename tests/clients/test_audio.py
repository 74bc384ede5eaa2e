"""OpenAI's own client against `chaski serve` and whisper-tiny. CHASKI_BIN names the program."""
import json
import unittest
from pathlib import Path
from typing import ClassVar

import openai
from test_openai import serving

FIXTURES = Path(__file__).parents[1] / "fixtures" / "whisper"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))
ENGLISH, GERMAN = FIXTURES / "speech" / "stereo.mp3", FIXTURES / "speech" / "german.flac"
MODEL = "whisper-1"


class Audio(unittest.TestCase):
    client: ClassVar[openai.OpenAI]

    @classmethod
    def setUpClass(cls) -> None:
        cls.client = cls.enterClassContext(serving("openai/whisper-tiny"))

    def test_a_transcript_is_that_of_transformers(self) -> None:
        self.assertEqual(self.client.audio.transcriptions.create(model=MODEL, file=ENGLISH).text, EXPECTED["english"])
        text = self.client.audio.transcriptions.create(
            model=MODEL, file=ENGLISH, language="en", temperature=0, response_format="text"
        )
        self.assertEqual(text, EXPECTED["english"] + "\n")

    def test_a_translation_is_that_of_transformers(self) -> None:
        self.assertEqual(self.client.audio.translations.create(model=MODEL, file=GERMAN).text, EXPECTED["translated"])

    def test_segments_come_as_json_and_as_subtitles(self) -> None:
        create = self.client.audio.transcriptions.create
        verbose = create(model=MODEL, file=GERMAN, response_format="verbose_json", timestamp_granularities=["segment"])
        self.assertEqual(verbose.language, "german")
        subtitles = create(model=MODEL, file=GERMAN, response_format="srt")
        cues = [cue.splitlines()[2] for cue in subtitles.strip().split("\n\n")]
        self.assertEqual(cues, [segment.text.strip() for segment in verbose.segments or []])

    def test_times_of_words_are_refused(self) -> None:
        with self.assertRaises(openai.BadRequestError):
            self.client.audio.transcriptions.create(
                model=MODEL, file=ENGLISH, response_format="verbose_json", timestamp_granularities=["word"]
            )
