"""Detection of audio that is not synchronized with the lip movements in its video."""
