"""Classifiers of a CTC model's logits.

They follow the paper on detecting Carlini and Wagner's attack from DeepSpeech's logits and MFCC window, with its layer
sizes and learning rates. It specifies neither the batch size nor which frames the LSTM receives.
"""

from torch import Tensor, nn

from earguard.detectors.base import require_recognizer
from earguard.detectors.trainable.classifier import ClassifierDetector, ClassifierTrainingConfig
from earguard.detectors.trainable.heads import LstmHead, MlpHead
from earguard.recognizers.base import Recognizer
from earguard.recognizers.capabilities import require_frame_logits

_MLP_HIDDEN_SIZE = 282


class _LogitClassifier(ClassifierDetector):
    default_config = ClassifierTrainingConfig(chunk_frames=1128)

    def prepare_feature_extraction(self, recognizer: Recognizer | None) -> None:
        require_frame_logits(require_recognizer(recognizer), "a logit detector")

    def compute_features(self, waveform: Tensor, logits: Tensor) -> Tensor:
        return logits


class LogitLinear(_LogitClassifier):
    stored_name = "LogitLinear"

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return MlpHead(chunk_frames * feature_count)


class LogitMlp(_LogitClassifier):
    stored_name = "LogitMlp"

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return MlpHead(chunk_frames * feature_count, _MLP_HIDDEN_SIZE)


class LogitLstm(_LogitClassifier):
    stored_name = "LogitLstm"
    default_config = ClassifierTrainingConfig(chunk_frames=100)
    pads_left = True

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return LstmHead(feature_count, layer_count=2)
