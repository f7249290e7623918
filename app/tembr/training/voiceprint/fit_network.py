"""Teaches the voiceprint network to tell the training speakers apart."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from tembr.core.atomic_file import replacing
from tembr.core.model_file import reading
from tembr.progress import remark
from tembr.training.augment import Augmenter
from tembr.training.muon import Muon
from tembr.training.voiceprint.batches import Batch, batches
from tembr.training.voiceprint.network import VoiceNetwork, pooled
from tembr.training.voiceprint.recipe import Recipe
from tembr.training.voices import Voice

CHECKPOINT_STEPS = 250


class _Learner(nn.Module):
    """The network, and the layers that only its training needs."""

    def __init__(self, classes: int, recipe: Recipe) -> None:
        super().__init__()
        self.network = VoiceNetwork()
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * VoiceNetwork.width),
            nn.Linear(2 * VoiceNetwork.width, recipe.embedding_size, bias=False),
            nn.BatchNorm1d(recipe.embedding_size, affine=False),
        )
        self.centres = nn.Parameter(0.03 * torch.randn(classes, recipe.embedding_size))

    def forward(self, log_mel: Tensor) -> tuple[Tensor, Tensor]:
        """Embeddings of length one, and their cosines with every class's centre."""
        with torch.autocast("cpu", torch.bfloat16):
            embeddings = functional.normalize(self.head(pooled(self.network(log_mel))).float())
            return embeddings, (embeddings @ functional.normalize(self.centres).T).float()


def _margin_loss(cosines: Tensor, labels: Tensor, margin: float, scale: float) -> Tensor:
    """Additive-margin softmax."""
    cosines = cosines.scatter_add(1, labels[:, None], torch.full((len(labels), 1), -margin))
    return functional.cross_entropy(scale * cosines, labels)


def _pair_loss(embeddings: Tensor, scale: float) -> Tensor:
    """Each crop must find its twin in the batch. This teaches long before the centres settle."""
    twins = torch.arange(len(embeddings)).roll(len(embeddings) // 2)
    return functional.cross_entropy((scale * embeddings @ embeddings.T).fill_diagonal_(-1e4), twins)


def _one_ahead(coming: Iterator[Batch]) -> Iterator[Batch]:
    """A thread makes the next batch while the network learns from this one."""
    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(next, coming, None)
        while batch := following.result():
            following = thread.submit(next, coming, None)
            yield batch


def _run_id(voices: Sequence[Voice], augment: Augmenter, recipe: Recipe) -> str:
    sizes = [[len(clip) for clip in voice.clips] for voice in voices]
    sounds = [len(sound) for sound in (*augment.noises, *augment.rooms)]
    return hashlib.sha256(repr((recipe, sizes, sounds)).encode()).hexdigest()[:12]


class Training:
    """Goes on from the checkpoint in `folder` that the same recipe and data left, if any."""

    def __init__(
        self, voices: Sequence[Voice], augment: Augmenter, recipe: Recipe, folder: Path
    ) -> None:
        self._voices, self._augment, self._recipe = voices, augment, recipe
        torch.manual_seed(recipe.seed)
        self._learner = learner = _Learner(len(voices) * len(recipe.speeds), recipe)
        learner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network = learner.network
        weights = [*learner.network.parameters(), *learner.head.parameters()]
        self._optimiser = Muon(weights, (learner.centres,), weight_decay=recipe.weight_decay)
        self._checkpoint = folder / f"voiceprint-{_run_id(voices, augment, recipe)}.checkpoint"
        self.steps_done = 0
        if self._checkpoint.exists():
            with reading(str(self._checkpoint)):
                state = torch.load(self._checkpoint, weights_only=True)
                learner.load_state_dict(state["learner"])
                self._optimiser.load_state_dict(state["optimiser"])
                self.steps_done = state["steps_done"]
            remark(f"Going on from step {self.steps_done} of {self._checkpoint}")

    def losses(self) -> Iterator[float]:
        """Takes the steps that are left, and yields the loss of each."""
        recipe = self._recipe
        self._learner.train()
        coming = batches(self._voices, self._augment, recipe, self.steps_done)
        for features, classes in _one_ahead(coming):
            embeddings, cosines = self._learner(torch.from_numpy(features))
            margin = recipe.margin(self.steps_done)
            loss = _margin_loss(cosines, torch.from_numpy(classes), margin, recipe.scale)
            loss = loss + recipe.pair_weight * _pair_loss(embeddings, recipe.pair_scale)
            loss.backward()  # type: ignore[no-untyped-call]
            self._optimiser.step(recipe.learning_rate(self.steps_done))
            self.steps_done += 1
            if self.steps_done % CHECKPOINT_STEPS == 0 or self.steps_done == recipe.steps:
                self._save()
            yield loss.item()

    def _save(self) -> None:
        state = {
            "learner": self._learner.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "steps_done": self.steps_done,
        }
        with replacing(self._checkpoint) as temporary:
            torch.save(state, temporary)
