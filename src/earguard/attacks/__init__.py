"""Adversarial attacks for evaluating a recognizer and its defenses."""

from earguard.registry import Registry

ATTACKS = Registry(
    "attack",
    {
        "fgsm": "earguard.attacks.fgsm:Fgsm",
        "pgd": "earguard.attacks.pgd:Pgd",
        "houdini": "earguard.attacks.houdini:Houdini",
        "cocaine-noodles": "earguard.attacks.cocaine_noodles:CocaineNoodles",
        "cw": "earguard.attacks.cw:CarliniWagner",
        "staged": "earguard.attacks.adaptive.staged:StagedAttack",
        "restoration": "earguard.attacks.adaptive.restoration:RestorationAttack",
        "yakura": "earguard.attacks.yakura:Yakura",
        "imperceptible": "earguard.attacks.imperceptible:Imperceptible",
        "robust": "earguard.attacks.robust:Robust",
        "imperio": "earguard.attacks.imperio:Imperio",
        "metamorph": "earguard.attacks.metamorph:Metamorph",
        "cipm": "earguard.attacks.cipm:Cipm",
        "mooa": "earguard.attacks.mooa:Mooa",
        "gaa": "earguard.attacks.gaa:Gaa",
        "dolphin": "earguard.attacks.dolphin:Dolphin",
        "mute-prefix": "earguard.attacks.mute_prefix:MutePrefix",
    },
)
