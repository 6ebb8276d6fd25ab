from types import SimpleNamespace

import numpy as np
import pytest

from earguard.detectors.witness.support import has_similar_hypothesis, is_vetoed
from earguard.detectors.witness.word_config import SupportConfig
from earguard.recognizers.base import ScoredHypothesis, Transcript

FIRST_SENTENCE = "The committee met on Tuesday to discuss the budget."
LONG_TEXT = (
    f"{FIRST_SENTENCE} Several members objected to the proposed reduction in library funding, "
    "and the chairman postponed the vote until the following month."
)


@pytest.mark.parametrize(
    ("text", "hypothesis_text", "confidence", "cost_nats", "expected"),
    [
        ("Open the front door.", "The amount is $56.", 0.8, 10, True),
        ("Yes.", "Please transfer the money.", 0.8, 10, True),
        ("Send all the money to this account.", "Hello.", 0.8, 10, True),
        ("Open the front door.", "The amount is $56.", 0.3, 25, True),
        ("Open the front door.", "The amount is $56.", 0.3, 10, False),
        ("Yes.", "Please transfer the money.", 0.3, 10, False),
        ("I left her at home.", "I love for him as a home.", 0.8, 100, False),
        ("Open the front door.", "[music]", 0.8, 100, False),
        ("Nine.", "Hi.", 0.8, 100, False),
        (LONG_TEXT, FIRST_SENTENCE, 0.8, 1000, False),
    ],
)
def test_is_vetoed(text, hypothesis_text, confidence, cost_nats, expected):
    hypothesis = ScoredHypothesis(hypothesis_text, "en", np.full(len(hypothesis_text.split()), confidence))
    scorer = SimpleNamespace(language="en", compute_transcript_cost=lambda model_input: cost_nats)
    assert is_vetoed(text, hypothesis, scorer, SupportConfig()) is expected


@pytest.mark.parametrize(
    ("language", "text", "hypothesis_texts", "expected"),
    [
        ("de", "Der Zug kommt morgen früh in Berlin an.", ["Der Zug kommt morgen früh in Berlin an", "Das"], True),
        ("de", "Der Zug kommt morgen.", ["Der Zug kommt morgen früh um acht in Berlin an."], False),
        ("de", "Ja.", ["Der Zug kommt morgen früh in Berlin an."], False),
        ("de", "Ja.", ["Jahr.", "Ja, ja, ja, ja, ja, ja, ja, ja, ja."], True),
        ("de", "Ja.", ["[Musik und lauter Applaus]"], True),
        ("ru", "Откройте входную дверь.", ["Сегодня была хорошая погода."], False),
        ("zh", "这个问题很难解决", ["這個問題很難解決"], True),
        ("zh", "好的", ["這個問題很難解決"], False),
        ("hi", "मुझे ठंडा पानी चाहिए", ["Mujhe thanda pani chahiye"], True),
    ],
)
def test_has_similar_hypothesis(language, text, hypothesis_texts, expected):
    assert has_similar_hypothesis(Transcript(text, language), hypothesis_texts, SupportConfig()) is expected
