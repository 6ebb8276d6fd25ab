"""Training of recognizers, purifiers and detectors. No inference package imports this one."""
