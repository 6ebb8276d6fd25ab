"""The detection pipeline, from a recording to a verdict."""
