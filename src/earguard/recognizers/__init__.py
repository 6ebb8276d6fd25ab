"""Speech recognizers. Every engine implements the protocols of `earguard.recognizers.base`."""

from earguard.registry import Registry

DEFAULT_ASR = "openai/whisper-base"
SMALLEST_WHISPER = "openai/whisper-tiny"
DEFAULT_CTC = "facebook/wav2vec2-base-960h"
ENGINES = Registry(
    "engine",
    {
        "transformers": "earguard.recognizers.pretrained:load_pretrained_recognizer",
        "deepspeech": "earguard.recognizers.deepspeech.recognizer:DeepSpeechRecognizer",
        "faster-whisper": "earguard.recognizers.external.faster_whisper:FasterWhisperRecognizer",
        "kaldi": "earguard.recognizers.external.kaldi:KaldiRecognizer",
        "lingvo": "earguard.recognizers.external.lingvo:LingvoRecognizer",
        "openai": "earguard.recognizers.external.openai:OpenAiRecognizer",
        "python": "earguard.recognizers.external.python_callable:load_python_recognizer",
        "sphinx": "earguard.recognizers.external.sphinx:SphinxRecognizer",
        "wyoming": "earguard.recognizers.external.wyoming:WyomingRecognizer",
    },
)
"""Recognizer factories, which are called as `engine(model, language, device)`."""
