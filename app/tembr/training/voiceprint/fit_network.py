"""Teaches the voiceprint network to tell the training speakers apart."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tembr.core.atomic_file import replacing
from tembr.core.model_file import reading
from tembr.progress import remark
from tembr.training.augment import Augmenter
from tembr.training.muon import Muon
from tembr.training.voiceprint.batches import Batches
from tembr.training.voiceprint.network import EmbeddingNetwork
from tembr.training.voiceprint.recipe import Recipe
from tembr.training.voices import Voice

CHECKPOINT_SECONDS = 120


def _margin_loss(
    embeddings: Tensor, centres: Tensor, classes: Tensor, margin: float, scale: float
) -> Tensor:
    """Additive-margin softmax."""
    cosines = (embeddings.bfloat16() @ functional.normalize(centres).bfloat16().T).float()
    cosines = cosines.scatter_add(1, classes[:, None], cosines.new_full((len(classes), 1), -margin))
    return functional.cross_entropy(scale * cosines, classes)


def _pair_loss(embeddings: Tensor, classes: Tensor, scale: float) -> Tensor:
    """Each crop must find its twin in the batch. This teaches long before the centres settle."""
    rows = torch.arange(len(classes), device=classes.device)
    twins = rows.roll(len(rows) // 2)
    no_rivals = (classes[:, None] == classes) & (twins[:, None] != rows)
    cosines = embeddings @ embeddings.T
    return functional.cross_entropy((scale * cosines).masked_fill(no_rivals, -1e4), twins)


def _run_id(voices: Sequence[Voice], augment: Augmenter, recipe: Recipe) -> str:
    sizes = [[len(clip) for clip in voice.clips] for voice in voices]
    sounds = [len(sound) for sound in (*augment.noises, *augment.rooms)]
    return hashlib.sha256(repr((recipe, sizes, sounds)).encode()).hexdigest()[:12]


class Training:
    """Goes on from the checkpoint in `folder` that the same recipe and data left, if any."""

    def __init__(
        self, voices: Sequence[Voice], augment: Augmenter, recipe: Recipe, folder: Path
    ) -> None:
        self._recipe = recipe
        self._device = device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._batches = Batches(voices, augment, recipe, device)
        torch.manual_seed(recipe.seed)
        self.network = network = EmbeddingNetwork()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        centres = 0.03 * torch.randn(self._batches.classes, network.size)
        self._centres = nn.Parameter(centres.to(device))
        self._optimiser = Muon(
            list(network.parameters()), (self._centres,), weight_decay=recipe.weight_decay
        )
        self._checkpoint = folder / f"voiceprint-{_run_id(voices, augment, recipe)}.checkpoint"
        self.steps_done = 0
        if self._checkpoint.exists():
            self._load()
            remark(f"Going on from step {self.steps_done} of {self._checkpoint}")

    def losses(self) -> Iterator[Tensor]:
        """Takes the steps that are left, and yields the loss of each."""
        recipe, saved_at = self._recipe, time.monotonic()
        on_processor = self._device.type == "cpu"
        torch.set_float32_matmul_precision("highest" if on_processor else "high")
        embed = torch.compile(self.network.train(), dynamic=False, disable=on_processor)
        for step in range(self.steps_done, recipe.steps):
            log_mels, classes = self._batches.at(step)
            embeddings = functional.normalize(embed(log_mels))
            loss = _margin_loss(
                embeddings, self._centres, classes, recipe.margin(step), recipe.scale
            )
            loss = loss + recipe.pair_weight * _pair_loss(embeddings, classes, recipe.pair_scale)
            loss.backward()  # type: ignore[no-untyped-call]
            self._optimiser.step(recipe.learning_rate(step))
            self.steps_done += 1
            if self.steps_done == recipe.steps or time.monotonic() > saved_at + CHECKPOINT_SECONDS:
                self._save()
                saved_at = time.monotonic()
            yield loss.detach()

    def _save(self) -> None:
        state: dict[str, Any] = {"network": self.network.state_dict(), "steps": self.steps_done}
        if self.steps_done < self._recipe.steps:  # these are ten times the network's size
            state |= {"centres": self._centres.data, "optimiser": self._optimiser.state_dict()}
        with replacing(self._checkpoint) as temporary:
            torch.save(state, temporary)

    def _load(self) -> None:
        with reading(str(self._checkpoint)):
            state = torch.load(self._checkpoint, self._device, weights_only=True)
            self.network.load_state_dict(state["network"])
            self.steps_done = state["steps"]
            if self.steps_done < self._recipe.steps:
                self._centres.data.copy_(state["centres"])
                self._optimiser.load_state_dict(state["optimiser"])
