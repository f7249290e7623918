import numpy as np

from benchmarks.population import Population
from tembr.service.arrivals import KeptVoiceprints
from tembr.service.gallery import Gallery


def test_the_shortlist_of_a_large_gallery_holds_the_exact_best_and_follows_erasures(model):
    people, gallery, models = Population(model), Gallery(), {model.graph_id: model}
    speakers = people.speakers(20_000)
    for start in range(0, len(speakers), 5000):
        gallery.update((), speakers[start : start + 5000], models)
    gone, speakers = speakers[:100], speakers[100:]
    gallery.update([each.serial for each in gone], (), models)
    probes = people.probes(gone + speakers[-300:])
    scores = model.scores(probes, [each.voiceprint for each in speakers])
    found = [gallery.shortlist(KeptVoiceprints({model.graph_id: each}), 7) for each in probes]
    best = [speakers[row].serial for row in scores.argmax(axis=1)]
    is_found = np.array([serial in own for serial, own in zip(best, found, strict=True)])
    is_own = np.array(best) == [each.serial for each in gone + speakers[-300:]]
    assert 50 < is_own.sum() < 290
    assert is_found[is_own].all()
    assert is_found.mean() > 0.98
    assert not {each.serial for each in gone} & set(np.ravel(found))
