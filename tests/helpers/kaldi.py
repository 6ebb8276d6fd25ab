"""A writer for a tiny Vosk model with random weights. Vosk and Kaldi's programs load it too."""

import math
import struct

import numpy as np

CEPSTRUM_SIZE = 5
IVECTOR_SIZE = 3
PDF_COUNT = 6
PHONE_IDS = (1, 2, 3)
"""Phone 1 is silence. Phone p enters with PDF 2p - 2 and transition ID 2p, and loops with PDF and ID 2p - 1."""
WORD_LABELS = {"<eps>": 0, "one": 1, "two": 2, "unreachable": 3}
GRAPH_ARCS = [
    # The source, destination, transition ID and word label. "one" is phone 2, and "two" is phones 3 and 2.
    [(0, 1, 2, 0), (0, 2, 4, 1), (0, 3, 6, 0)],
    [(1, 1, 1, 0), (1, 0, 0, 0)],
    [(2, 2, 3, 0), (2, 0, 0, 0)],
    [(3, 3, 5, 0), (3, 2, 4, 2)],
]
NETWORK_CONFIG = f"""
input-node name=ivector dim={IVECTOR_SIZE}
input-node name=input dim={CEPSTRUM_SIZE}
dim-range-node name=slice input-node=input dim-offset=1 dim=2
component-node name=affine component=affine input=Append(Offset(input, -1), Offset(slice, 1), \
ReplaceIndex(ivector, t, 0))
component-node name=relu component=relu input=affine
component-node name=norm component=norm input=relu
component-node name=tdnn component=tdnn input=norm
output-node name=output input=Sum(Scale(0.5, norm), tdnn) objective=linear
"""
_GAUSSIAN_COUNT = 8
_LDA_SIZE = 4


def serialize_values(*values):
    """Serialize tokens, scalars, lists of integers and arrays in Kaldi's binary format. Bytes are copied."""
    return b"".join(map(_serialize_value, values))


def _serialize_value(value):
    match value:
        case bytes():
            return value
        case str():
            return "".join(f"{token} " for token in value.split()).encode()
        case bool():
            return b"T" if value else b"F"
        case int():
            return struct.pack("<bi", 4, value)
        case float():
            return struct.pack("<bf", 4, value)
        case list():
            return struct.pack(f"<bi{len(value)}i", 4, len(value), *value)
    return serialize_values("FV" if value.ndim == 1 else "FM", *value.shape, value.astype("<f4").tobytes())


def create_network_weights():
    rng = np.random.default_rng(0)
    affine_weight = rng.normal(0, 0.05, (PDF_COUNT, CEPSTRUM_SIZE + 2 + IVECTOR_SIZE))
    affine_weight[:, -IVECTOR_SIZE:] *= 10
    return {
        "affine_weight": affine_weight,
        "affine_bias": rng.normal(2, 1, PDF_COUNT),
        "mean": rng.normal(2, 1, PDF_COUNT // 2),
        "variance": rng.uniform(1, 4, PDF_COUNT // 2),
        "tdnn_weight": rng.normal(0, 0.3, (PDF_COUNT, 2 * PDF_COUNT)),
    }


def serialize_network(config=NETWORK_CONFIG):
    weights = create_network_weights()
    empty = np.zeros(0)
    return serialize_values(
        *("<Nnet3>", f"{config}\n".encode(), "<NumComponents>", 4),
        *("<ComponentName> affine <AffineComponent> <LearningRate>", 0.1, "<LinearParams>", weights["affine_weight"]),
        *("<BiasParams>", weights["affine_bias"], "</AffineComponent>"),
        *("<ComponentName> relu <RectifiedLinearComponent> <Dim>", PDF_COUNT, "<ValueAvg>", empty),
        *("<DerivAvg>", empty, "<Count>", 0.0, "</RectifiedLinearComponent>"),
        *("<ComponentName> norm <BatchNormComponent> <Dim>", PDF_COUNT, "<BlockDim>", PDF_COUNT // 2),
        *("<Epsilon>", 0.001, "<TargetRms>", 2.0, "<TestMode>", False, "<Count>", 100.0),
        *("<StatsMean>", weights["mean"], "<StatsVar>", weights["variance"], "</BatchNormComponent>"),
        *("<ComponentName> tdnn <TdnnComponent> <LearningRate>", 0.1, "<TimeOffsets>", [-3, 3]),
        *("<LinearParams>", weights["tdnn_weight"], "<BiasParams>", empty, "<OrthonormalConstraint>", 0.0),
        *("<UseNaturalGradient>", True, "<NumSamplesHistory>", 2000.0, "<AlphaInOut>", 4.0, 4.0),
        *("<RankInOut>", 2, 2, "</TdnnComponent> </Nnet3>"),
    )


def serialize_fst_header(fst_type, state_count=0, arc_count=0, symbols=None):
    def serialize_string(text):
        return struct.pack("<i", len(text)) + text.encode()

    header = struct.pack("<i", 2_125_659_606) + serialize_string(fst_type) + serialize_string("standard")
    header += struct.pack("<iiQqqq", 2, 2 if symbols else 0, 1, 0, state_count, arc_count)
    if symbols:
        header += struct.pack("<i", 2_125_658_996) + serialize_string("words")
        header += struct.pack("<qq", len(symbols), len(symbols))
        header += b"".join(serialize_string(word) + struct.pack("<q", label) for word, label in symbols.items())
    return header


def write_tiny_model(directory, silence_phones="1"):
    """Write the model into `directory`, and return that path."""
    files = {
        "conf/mfcc.conf": f"--use-energy=false # A comment.\n--num-mel-bins=8\n--num-ceps={CEPSTRUM_SIZE}\n".encode(),
        "conf/model.conf": (
            "--lattice-beam=0.1\n"
            f"--acoustic-scale=0.5\n--frame-subsampling-factor=3\n--endpoint.silence-phones={silence_phones}\n"
        ).encode(),
        "am/final.mdl": serialize_values(
            *(b"\0B", _serialize_transition_model(), serialize_network(), "<LeftContext>", 4, "<RightContext>", 4),
            *("<Priors>", np.arange(1, PDF_COUNT + 1) / 21),
        ),
        "graph/HCLG.fst": _serialize_graph(),
        "graph/words.txt": "".join(f"{word} {label}\n" for word, label in WORD_LABELS.items()).encode(),
        **_serialize_ivector_files(),
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def _serialize_transition_model():
    tuples = [value for phone in PHONE_IDS for value in (phone, 0, 2 * phone - 2, 2 * phone - 1)]
    return serialize_values(
        *("<TransitionModel> <Topology>", list(PHONE_IDS), [-1, 0, 0, 0], -1, 1),
        *(2, 0, 1, 2, 0, 0.5, 1, 0.5, -1, -1, 0, "</Topology>"),
        *("<Tuples>", len(PHONE_IDS), *tuples, "</Tuples>"),
        *("<LogProbs>", np.full(PDF_COUNT + 1, math.log(0.5)), "</LogProbs> </TransitionModel>"),
    )


def _serialize_graph():
    states = b""
    arcs = []
    for state, state_arcs in enumerate(GRAPH_ARCS):
        epsilon_counts = [sum(arc[index] == 0 for arc in state_arcs) for index in (2, 3)]
        states += struct.pack("<f4I", math.inf if state else 0, len(arcs), len(state_arcs), *epsilon_counts)
        arcs += [struct.pack("<iifi", label, word, 0, destination) for _, destination, label, word in state_arcs]
    return serialize_fst_header("const", len(GRAPH_ARCS), len(arcs)) + states + b"".join(arcs)


def _serialize_ivector_files():
    rng = np.random.default_rng(1)
    means = rng.normal(0, 1, (_GAUSSIAN_COUNT, _LDA_SIZE))
    constants = -math.log(_GAUSSIAN_COUNT) - 0.5 * (_LDA_SIZE * math.log(2 * math.pi) + np.square(means).sum(1))
    precision = (np.eye(_LDA_SIZE) + 0.1)[np.tril_indices(_LDA_SIZE)]
    packed_precision = serialize_values("DP", _LDA_SIZE, precision.tobytes())
    return {
        "ivector/splice.conf": b"--left-context=1\n--right-context=2\n",
        "ivector/online_cmvn.conf": b"--cmn-window=150\n--speaker-frames=150\n--global-frames=50\n",
        "ivector/global_cmvn.stats": b" [\n  500 -50 10 0 20 10\n  1 1 1 1 1 0 ]\n",
        "ivector/final.mat": serialize_values(b"\0B", rng.normal(0, 0.02, (_LDA_SIZE, 4 * CEPSTRUM_SIZE + 1))),
        "ivector/final.dubm": serialize_values(
            *(b"\0B", "<DiagGMM> <GCONSTS>", constants, "<WEIGHTS>", np.full(_GAUSSIAN_COUNT, 1 / _GAUSSIAN_COUNT)),
            *("<MEANS_INVVARS>", means, "<INV_VARS>", np.ones_like(means), "</DiagGMM>"),
        ),
        "ivector/final.ie": serialize_values(
            *(b"\0B", "<IvectorExtractor> <w>", np.zeros((0, 0)), "<w_vec>", np.zeros(_GAUSSIAN_COUNT)),
            *("<M>", _GAUSSIAN_COUNT, *rng.normal(0, 1, (_GAUSSIAN_COUNT, _LDA_SIZE, IVECTOR_SIZE))),
            *("<SigmaInv>", *[packed_precision] * _GAUSSIAN_COUNT, "<IvectorOffset>", 2.0, "</IvectorExtractor>"),
        ),
    }
