"""Signal processing: levels, spectra, features, psychoacoustics and room acoustics."""
