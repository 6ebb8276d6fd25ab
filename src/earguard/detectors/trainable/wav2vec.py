"""Classifiers of wav2vec 2.0's convolutional features, which are independent of the protected model.

They are the controls of the paper on detecting Carlini and Wagner's attack from DeepSpeech's logits, with its layer
sizes and learning rates.
"""

from typing import cast

from torch import Tensor, nn

from earguard.detectors.trainable.classifier import ClassifierDetector, ClassifierTrainingConfig
from earguard.detectors.trainable.heads import LstmHead, MlpHead
from earguard.recognizers import DEFAULT_CTC
from earguard.recognizers.base import Recognizer
from earguard.recognizers.ctc.recognizer import TransformersCtcRecognizer
from earguard.recognizers.loading import load_cached_recognizer


class _Wav2VecFeatureClassifier(ClassifierDetector):
    reads_logits = False
    default_config = ClassifierTrainingConfig(chunk_frames=52)

    def prepare_feature_extraction(self, recognizer: Recognizer | None) -> None:
        self._extractor = cast(TransformersCtcRecognizer, load_cached_recognizer(DEFAULT_CTC, self.device))

    def compute_features(self, waveform: Tensor, logits: Tensor) -> Tensor:
        return self._extractor.pytorch_model.get_value().extract_convolutional_features(waveform)


class Wav2VecLinear(_Wav2VecFeatureClassifier):
    stored_name = "Wav2vecLinear"

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return MlpHead(chunk_frames * feature_count)


class Wav2VecLstm(_Wav2VecFeatureClassifier):
    stored_name = "Wav2vecLstm"
    default_config = ClassifierTrainingConfig(chunk_frames=52, epoch_count=30)
    pads_left = True

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return LstmHead(feature_count, layer_count=1)
