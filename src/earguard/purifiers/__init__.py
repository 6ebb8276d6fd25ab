"""Purifiers, which remove an adversarial perturbation from a clip and preserve its speech."""

from earguard.registry import Registry

PURIFIERS = Registry(
    "purifier",
    {
        "dompteur": "earguard.purifiers.dompteur:Dompteur",
        "floor": "earguard.purifiers.spectral_floor:SpectralFloor",
        "low-pass": "earguard.purifiers.filters:LowPass",
        "lpc": "earguard.purifiers.lpc:Lpc",
        "mask": "earguard.purifiers.filters:TimeFrequencyMask",
        "mel": "earguard.purifiers.mel:MelInversion",
        "mrca": "earguard.purifiers.mrca:Mrca",
        "noise": "earguard.purifiers.filters:AdditiveNoise",
        "quantize": "earguard.purifiers.filters:Quantize",
        "a-gan": "earguard.purifiers.gan.purifier:AGan",
        "ccd-gan": "earguard.purifiers.gan.purifier:CcdGan",
        "cd-gan": "earguard.purifiers.gan.purifier:CdGan",
        "sd-gan": "earguard.purifiers.gan.purifier:SdGan",
        "rsd-gan": "earguard.purifiers.gan.purifier:RsdGan",
    },
)
