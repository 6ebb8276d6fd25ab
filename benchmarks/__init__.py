"""The benchmark configs, their custom experiments, and the tools that build the corpus and the built-in profiles."""
