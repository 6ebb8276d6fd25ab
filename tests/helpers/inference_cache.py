"""Reuse of the encoders' results between tests, most of which check the same few clips with the same key."""

import hashlib
from functools import wraps
from importlib.util import find_spec

import numpy as np

MAX_RESULT_COUNT = 24
_results = {}


def install_inference_cache(monkeypatch):
    if find_spec("onnxruntime"):
        from earguard.backends.onnx.wav2vec2 import OnnxWav2Vec2
        from earguard.backends.onnx.whisper import OnnxWhisper

        monkeypatch.setattr(OnnxWhisper, "encode", _memoize_method(OnnxWhisper.encode))
        monkeypatch.setattr(OnnxWav2Vec2, "compute_logits", _memoize_method(OnnxWav2Vec2.compute_logits))


def _memoize_method(method):
    @wraps(method)
    def call_method(model, inputs, *arguments, **options):
        if options:
            return method(model, inputs, *arguments, **options)
        digest = hashlib.sha256(np.ascontiguousarray(inputs)).digest()
        key = model, digest, *map(id, arguments)
        # The entry keeps the arguments alive, so that their IDs stay unique.
        entry = _results.pop(key, None) or (method(model, inputs, *arguments), arguments)
        _results[key] = entry
        for oldest_key in list(_results)[:-MAX_RESULT_COUNT]:
            _results.pop(oldest_key, None)
        return entry[0]

    return call_method
