"""Transcription helpers for comparing a recognizer with its reference implementation."""

import transformers


def transcribe_with_pipeline(model_name, clips, **options):
    pipeline = transformers.pipeline("automatic-speech-recognition", model_name)
    return [pipeline(clip.copy(), **options)["text"].strip() for clip in clips]


def transcribe_texts(recognizer, clips):
    return [transcript.text for transcript in recognizer.transcribe(clips)]
