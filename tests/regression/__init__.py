"""Regression tests that compare seeded results, public interfaces and stored formats with snapshots."""
