"""Published detectors that need no training, as baselines for the default detector."""
