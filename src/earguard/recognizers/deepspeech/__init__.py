"""Mozilla's DeepSpeech (after Hannun et al., 2014), the victim model of both reproduced papers."""
