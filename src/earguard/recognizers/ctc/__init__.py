"""Recognizers that were trained with connectionist temporal classification (CTC)."""
