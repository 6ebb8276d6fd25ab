"""Metrics of a benchmark run, as report tables with 95% confidence intervals."""
