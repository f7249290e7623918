"""Scores a voice against stored speakers, and says what each of them would have to reach."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from tembr.core.voiceprint.calibration import Threshold
from tembr.core.voiceprint.unfamiliar import threshold_rises
from tembr.core.voiceprint.verdict import Candidate
from tembr.core.voiceprint.voices import HasVoiceprints, Voice
from tembr.service.gallery import Gallery
from tembr.service.roster import Roster
from tembr.store.records import StoredSpeaker

# An index ranks roughly, so it is asked for a few more than are wanted.
_SPARE_PLACES = 6
# How often a caller may be taken for staff: if alone, and if there seems to be another voice.
_STAFF_RATE_ALONE, _STAFF_RATE_BESIDE = 0.002, 0.06
_STAFF_SHORTLIST = 3


@dataclass(frozen=True)
class Comparer:
    roster: Roster
    false_accept_rate: float
    looks: float = 1  # a live call is judged again and again, and counts as so many comparisons

    def threshold(self, graph_id: str, searched: int) -> Threshold:
        """The calibration's, before any rise for unfamiliar audio."""
        impostors = self.roster.model_of(graph_id).calibration.impostors
        return impostors.threshold(self.false_accept_rate / self.looks, max(searched, 1))

    def candidates(
        self,
        probe: HasVoiceprints,
        speakers: Sequence[StoredSpeaker],
        searched: int,
        *,
        with_sample: bool = True,
    ) -> list[Candidate]:
        """Best first. The speakers are the best of so many ready ones who were `searched`."""
        candidates = []
        by_model = sorted(speakers, key=lambda each: each.graph_id)
        for graph_id, group in groupby(by_model, lambda each: each.graph_id):
            own, model = list(group), self.roster.model_of(graph_id)
            # The probe's decoys stand in for those that an enrolment of format 1 lacks.
            with_decoys = any(each.voiceprint.decoys is None for each in own)
            heard = probe.voiceprint(model, with_decoys=with_decoys)
            prints = model.normalised([heard, *(each.voiceprint for each in own)])
            calibration, probes, enrolled = model.calibration, prints[:1], prints[1:]
            sample = self.roster.sample(graph_id) if with_sample else None
            findings = sample.findings(calibration, probes, enrolled) if sample else None
            scores = calibration.scorer.exact(probes, enrolled)[0].tolist()
            rises = threshold_rises(calibration, probes, enrolled, findings)[0].tolist()
            threshold = self.threshold(graph_id, searched)
            candidates += [
                Candidate(each.id, score, threshold.raised(rise), each.voiceprint.ready, graph_id)
                for each, score, rise in zip(own, scores, rises, strict=True)
            ]
        return sorted(candidates, key=lambda each: (-each.score, each.speaker_id))

    def shortlisted(
        self, probe: HasVoiceprints, gallery: Gallery, count: int
    ) -> list[StoredSpeaker]:
        """At least the best `count`, as they are stored now."""
        if not (serials := gallery.shortlist(probe, count + max(count // 2, _SPARE_PLACES))):
            return []
        with self.roster.store.reading() as reader:
            return reader.with_serials(serials)

    def hits(self, probe: HasVoiceprints, gallery: Gallery, count: int = 1) -> list[Candidate]:
        """Those of about the best `count` who pass."""
        found, searched = self.shortlisted(probe, gallery, count), gallery.ready_count
        # A threshold only ever rises, so most searches end here.
        close = [
            each
            for each in found
            if self.score(probe, each) >= self.threshold(each.graph_id, searched).score
        ]
        return [each for each in self.candidates(probe, close, searched) if each.passes]

    def score(self, probe: HasVoiceprints, speaker: StoredSpeaker) -> float:
        model = self.roster.model_of(speaker.graph_id)
        return model.score(probe.voiceprint(model), speaker.voiceprint)

    def watchlist_hit(
        self, probes: Sequence[HasVoiceprints], but: str | None = None
    ) -> Candidate | None:
        shared = replace(self, looks=self.looks * max(len(probes), 1))
        hits = [hit for probe in probes for hit in shared.hits(probe, self.roster.watchlist)]
        return max(
            (hit for hit in hits if hit.speaker_id != but), key=lambda hit: hit.score, default=None
        )


def staff_among(roster: Roster, but: str | None, parts: Sequence[Voice]) -> list[str | None]:
    """It asks no database, and so does without the gallery's sample."""
    best, count = [], roster.staff_gallery.ready_count
    alone, beside = Comparer(roster, _STAFF_RATE_ALONE), Comparer(roster, _STAFF_RATE_BESIDE)
    for part in parts:
        serials = roster.staff_gallery.shortlist(part, _STAFF_SHORTLIST)
        found = [roster.staff[serial] for serial in serials if serial in roster.staff]
        candidates = alone.candidates(part, found, count, with_sample=False)
        if not (ready := [each for each in candidates if each.ready and each.speaker_id != but]):
            return [None] * len(parts)
        best.append(ready[0])
    is_staff = [each.score >= beside.threshold(each.graph_id, count).score for each in best]
    # The looser rate is for telling staff from a caller, so it always leaves one.
    if all(is_staff) and not all(each.passes for each in best):
        is_staff[np.argmin([each.score - each.threshold for each in best])] = False
    return [each.speaker_id if own else None for each, own in zip(best, is_staff, strict=True)]
