"""Attack detectors, which score a transcript against its audio."""

from earguard.registry import Registry

DEFAULT_DETECTOR = "witness"
DETECTORS = Registry(
    "detector",
    {
        "witness": "earguard.detectors.witness.detector:WitnessDetector",
        "window": "earguard.detectors.baselines.window:WindowDetector",
        "decoy": "earguard.detectors.baselines.input_transformation:Decoy",
        "temporal": "earguard.detectors.baselines.temporal:TemporalDependencyDetector",
        "waveguard": "earguard.detectors.baselines.input_transformation:WaveGuard",
        "ensemble": "earguard.detectors.baselines.ensemble:EnsembleDetector",
        "syncnet": "earguard.detectors.syncnet.detector:SyncNetDetector",
        "distriblock": "earguard.detectors.trainable.distriblock:DistriBlock",
        "distriblock-gaussian": "earguard.detectors.trainable.distriblock:GaussianDistriBlock",
        "logit-rbf": "earguard.detectors.trainable.rbf:LogitRbf",
        "logit-linear": "earguard.detectors.trainable.logits:LogitLinear",
        "logit-mlp": "earguard.detectors.trainable.logits:LogitMlp",
        "logit-lstm": "earguard.detectors.trainable.logits:LogitLstm",
        "wav2vec-linear": "earguard.detectors.trainable.wav2vec:Wav2VecLinear",
        "wav2vec-lstm": "earguard.detectors.trainable.wav2vec:Wav2VecLstm",
    },
)
