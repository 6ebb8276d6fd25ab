"""Commands that generate files of the package."""
