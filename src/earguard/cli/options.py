"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[str], Argument(metavar="INPUT...", help="Audio files, directories or manifests; - for standard input.")
]
Asr = Annotated[
    str, Option("--asr", help="The recognizer: a Whisper or CTC model, or ENGINE:MODEL (see `earguard list`).")
]
Detector = Annotated[
    str,
    Option(
        "--detector", help="A detector from `earguard list`: NAME, NAME:OPTION=VALUE, or NAME:DIRECTORY if trained."
    ),
]
ProfilePath = Annotated[Path | None, Option("--profile", help="A calibration profile from `earguard calibrate`.")]
Language = Annotated[
    str | None,
    Option(
        "--language", help="Force the output language of Whisper or a server, or declare the language of another model."
    ),
]
Device = Annotated[str | None, Option("--device", help="cpu, cuda or cuda:N. The default is CUDA if available.")]
DefenseSeed = Annotated[
    int | None,
    Option(
        "--seed",
        help="Seed the random transforms instead of using the secret key. For experiments only: an attacker who "
        "knows the seed can optimize against them.",
    ),
]
CriticalWords = Annotated[
    list[str] | None,
    Option(
        "--critical-words",
        metavar="WORDS",
        help="Comma-separated English words to test as strictly as numbers, negations and common opposites.",
    ),
]
TrainingSeed = Annotated[int, Option("--seed", min=0, help="The seed for weight initialization and data sampling.")]
TrainingSteps = Annotated[int, Option("--steps", min=1, help="The number of training steps.")]
FalsePositiveRate = Annotated[
    float, Option("--rate", help="The target false-positive rate: the fraction of benign clips that may be flagged.")
]
ImpulseResponsePath = Annotated[
    Path | None, Option("--rooms", help="Measured room impulse responses (RIRs) to use instead of simulated ones.")
]
WorkerCount = Annotated[
    int | None,
    Option("--jobs", min=1, help="The number of worker processes. The default depends on workload, cores and memory."),
]
RayAddress = Annotated[
    str | None, Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster. The audio is sent to its nodes.")
]
JsonOutput = Annotated[bool, Option("--json", help="Print one line of JSON for each clip.")]
