"""Trains the published method: the tree UBM and the code table."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN
from tembr.core.gender.code_table import CodeTable, code_evidence
from tembr.core.gender.mfcc import MFCC_FRONT_END, speech_cepstra
from tembr.core.gender.model import MIN_GENDER_SECONDS, confidence_terms
from tembr.core.model_file import ModelFile
from tembr.manifest import Clip
from tembr.training.gender.fit_tree import fit_tree
from tembr.training.gender.labels import fit_confidence, labelled, measured, treatments_for


def fit_codes(
    train: Sequence[Clip], dev: Sequence[Clip], clip_reader: ClipReader, header: dict[str, Any]
) -> tuple[ModelFile, ModelFile]:
    """The tree learns from every clip, and the table from those with a gender."""
    labelled(train)
    dev = labelled(dev)
    cepstra = {
        clip: speech_cepstra(speech.narrow_samples, speech.is_speech)
        for clip, speech in clip_reader.each(train, CLEAN)
    }
    labelled(list(cepstra))
    # Unscaled, the level and the tilt would take most of the bits, and they say least of gender.
    scaled = np.concatenate(list(cepstra.values()))
    scaled /= (scales := scaled.std(axis=0))
    ubm = replace(fit_tree(scaled, seed=header["provenance"]["seed"]), scales=scales)
    male, female = (
        np.concatenate(
            [ubm.codes(frames) for clip, frames in cepstra.items() if clip.gender == gender]
        )
        for gender in ("male", "female")
    )
    table = CodeTable.count(male, female).pruned()
    treatments, rows, is_female = treatments_for(clip_reader), [], []
    for clip, _, speech in clip_reader.each_way(dev, treatments, MIN_GENDER_SECONDS):
        codes = ubm.codes(speech_cepstra(speech.narrow_samples, speech.is_speech))
        rows.append(confidence_terms(code_evidence(table, codes), speech.seconds))
        is_female.append(clip.gender == "female")
    terms, truth = np.array(rows), np.array(is_female)
    ubm_file = ModelFile.pack(
        "tree_ubm", {**header, "front_end": asdict(MFCC_FRONT_END)}, asdict(ubm)
    )
    errors = measured(terms[:, 0], truth, header["provenance"]["dev_manifest"], treatments)
    table_file = ModelFile.pack(
        "code_table",
        {**header, "made_from": ubm_file.fingerprint, "measured": errors},
        {**asdict(table), "confidence": fit_confidence(terms, truth)},
    )
    return ubm_file, table_file
