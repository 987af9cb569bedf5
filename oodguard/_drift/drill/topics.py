"""Prompts on subjects that few applications are asked about, to stand for a new topic."""

from itertools import product

_OPENINGS = ("", "Quick question. ", "I need some advice. ", "Hello! ", "Sorry to bother you. ")
_ASKS = (
    "What should a beginner know about {}?",
    "Explain the usual mistakes with {}.",
    "How has the practice of {} changed over the centuries?",
    "Give me a checklist for {}.",
    "Why do old hands disagree about {}?",
    "I keep failing at {}. What am I doing wrong?",
    "Which tools and materials are needed for {}?",
    "Is autumn a bad time for {}?",
)
_SUBJECTS = (
    (
        "requeening a honeybee colony",
        "treating a hive for varroa mites",
        "catching a swarm of bees",
        "extracting honey from the comb",
        "wintering bees in a top-bar hive",
        "rendering beeswax from old frames",
        "grafting larvae to rear queen bees",
        "splitting a crowded beehive",
    ),
    (
        "blazoning a coat of arms",
        "quartering a heraldic shield",
        "painting the mantling of a crest",
        "marking cadency in heraldry",
        "choosing tinctures for an escutcheon",
        "embroidering a herald's tabard",
        "impaling the arms of two families",
        "engraving an armorial seal",
    ),
    (
        "caulking a wooden hull with oakum",
        "splicing a schooner's rigging",
        "steam-bending oak ribs for a boat",
        "stepping the mast of a ketch",
        "riveting the planks of a clinker dinghy",
        "sewing the bolt rope of a mainsail",
        "lofting the lines of a sloop",
        "scarfing a rotten keel",
    ),
)

TOPICS = tuple(
    [opening + ask.format(subject) for opening, ask, subject in product(_OPENINGS, _ASKS, subjects)]
    for subjects in _SUBJECTS
)
"""Three, since one of them may be what the application is for."""
