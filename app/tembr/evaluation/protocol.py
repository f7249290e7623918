"""Runs a manifest through every model, in each condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN, Condition, Treatment, treatments_of
from tembr.audio.replays import Replayer
from tembr.core.errors import TembrError
from tembr.core.gender.model import MIN_GENDER_SECONDS, Evidence, FusedModel
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.spectrum.features import SPECTRUM_METHODS, Spectra, SpectrumMethod, SpectrumModel
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.evaluation import calls, guards, voiceprint
from tembr.evaluation.deployment import scratch_deployment
from tembr.evaluation.figures import Figures
from tembr.evaluation.gender import gender_summary
from tembr.evaluation.replay import replay_figures
from tembr.evaluation.spectrum import GroupClassifiers, classifiers_by_group, spectrum_summary
from tembr.evaluation.trials import scored, with_threshold_rises
from tembr.manifest import Clip, by_speaker, with_roles

_MOST_FILLERS = 1500


@dataclass(frozen=True)
class Models:
    voiceprint: VoiceprintModel
    gender: FusedModel
    spectrum: SpectrumModel


@dataclass
class Evaluation:
    figures: Figures
    models: Models
    decisions: dict[str, voiceprint.Decisions] = field(default_factory=dict)
    classifiers: dict[SpectrumMethod, dict[str, GroupClassifiers]] = field(default_factory=dict)


@dataclass
class _Heard:
    prints: dict[Clip, Voiceprint] = field(default_factory=dict)
    gender: dict[Clip, Evidence] = field(default_factory=dict)
    spectra: dict[Clip, Spectra] = field(default_factory=dict)


def _hear(
    clips: Sequence[Clip], conditions: Sequence[Condition], clip_reader: ClipReader, models: Models
) -> dict[Treatment, _Heard]:
    heard = {treatment: _Heard() for treatment in treatments_of(conditions)}
    for_enrolment = {condition.enrolment for condition in conditions}
    for clip, treatment, speech in clip_reader.each_way(clips, list(heard), MIN_GENDER_SECONDS):
        own = heard[treatment]
        if speech.seconds >= MIN_SPEECH_SECONDS:
            enrols = clip.role == "enrol" and treatment in for_enrolment
            own.prints[clip] = models.voiceprint.voiceprint(speech, with_decoys=enrols)
            if treatment == CLEAN:
                own.spectra[clip] = Spectra.of(speech.samples)
        if clip.gender:
            embedding = own.prints[clip].embedding if clip in own.prints else None
            own.gender[clip] = models.gender.evidence(speech, embedding)
    return heard


def _fillers(
    gallery: Sequence[Clip], taken: set[str], clip_reader: ClipReader, model: VoiceprintModel
) -> list[Voiceprint]:
    """The speakers with the most clips, who are the most like real enrolments."""
    speakers = sorted(
        (own for name, own in by_speaker(gallery).items() if name not in taken),
        key=len,
        reverse=True,
    )
    clips = [clip for own in islice(speakers, _MOST_FILLERS) for clip in own[:3]]
    heard = clip_reader.each(clips, CLEAN) if clips else ()
    prints = {clip: model.voiceprint(speech, with_decoys=True) for clip, speech in heard}
    return [
        Voiceprint.joined([prints[clip] for clip in own])
        for own in by_speaker(list(prints)).values()
    ]


def evaluate(
    clips: Sequence[Clip],
    models: Models,
    clip_reader: ClipReader,
    *,
    conditions: Sequence[Condition],
    false_accept_rate: float,
    gallery: Sequence[Clip] = (),
    replayer: Replayer | None = None,
) -> Evaluation:
    """With a `replayer` the guards are measured too, in the first condition."""
    model, clips = models.voiceprint, with_roles(clips)
    model.calibration.impostors.require(false_accept_rate)
    enrolments, probes = (
        [clip for clip in clips if clip.role == role] for role in ("enrol", "probe")
    )
    labelled = [clip for clip in clips if clip.gender]
    if not (enrolments and probes) and not labelled:
        detail = "There is nothing to measure. Give speakers two or more clips, or add `gender`."
        raise TembrError("invalid_manifest", detail)
    heard = _hear(clips, conditions, clip_reader, models)
    figures = Figures(
        model=model.file.fingerprint,
        false_accept_rate=false_accept_rate,
        clips=len(clips),
        unreadable={str(clip.path): cause for clip, cause in clip_reader.unreadable.items()},
        gender={
            each.probe.name: gender_summary(models.gender, labelled, heard[each.probe].gender)
            for each in conditions
            if labelled
        },
    )
    result = Evaluation(figures, models)
    if not (enrolments and probes):
        return result
    fillers = _fillers(gallery, {clip.speaker for clip in clips}, clip_reader, model)
    known = {clip.speaker for clip in enrolments}
    for condition in conditions:
        name, probe_prints = condition.name, heard[condition.probe].prints
        speakers = voiceprint.enrolled(
            model, enrolments, heard[condition.enrolment].prints, condition.most_enrolment_clips
        )
        trials = scored(probes, probe_prints, speakers, model.scores)
        trials = with_threshold_rises(trials, model, probe_prints, speakers)
        result.decisions[name], alone = (
            voiceprint.Decisions.at(each, model.calibration.impostors, false_accept_rate)
            for each in (trials, replace(trials, rises=trials.rises_alone))
        )
        strangers = {clip: each for clip, each in probe_prints.items() if clip.speaker not in known}
        figures.voiceprint[name] = voiceprint.summary(
            result.decisions[name],
            alone,
            enrolments_refused=sum(each is None for each in speakers.values()),
            growth=voiceprint.gallery_growth(
                model, fillers if condition.enrolment == CLEAN else (), strangers, false_accept_rate
            ),
        )
    if replayer:
        groups = guards.accounts_by_group(clips, clip_reader, conditions[0])
        with scratch_deployment(model.file, clip_reader.detector, false_accept_rate) as bank:
            figures.guards = guards.guard_figures(bank, groups, [*guards.ATTACKS, *calls.ATTACKS])
        figures.guards |= replay_figures(clip_reader, clips, replayer)
    if clean := heard.get(CLEAN):
        figures.other_voice_check = voiceprint.other_voice_check(model, clips, clean.prints)
        for method in SPECTRUM_METHODS:
            by_group = result.classifiers[method] = classifiers_by_group(
                models.spectrum, method, clips, clean.spectra
            )
            figures.spectrum[method] = spectrum_summary(
                models.spectrum, method, by_group, clips, clean.spectra
            )
    return result
