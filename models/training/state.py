"""What a run changes as it goes, and the checkpoint that lets it survive a kill."""

import copy
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from streetgrid.models.networks.base import Network, Targets
from streetgrid.models.training.depthwise import speed_up_depthwise
from streetgrid.models.training.graphs import GraphedStep
from streetgrid.models.training.muon import Muon, suits_muon
from streetgrid.models.training.recipe import Recipe
from streetgrid.schemas.errors import UsageError

MAX_GRADIENT = 10.0
MAX_AVERAGE_DECAY = 0.9995

Loss = Callable[[Tensor, Targets], Tensor]


class Checkpoint(NamedTuple):
    facts: dict[str, Any]
    parts: dict[str, dict[str, Tensor]]

    @classmethod
    def read(cls, path: Path, identity: dict[str, Any]) -> "Checkpoint":
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["facts"])
        for name, value in json.loads(json.dumps(identity)).items():
            if (before := facts["identity"].get(name)) != value:
                raise UsageError(
                    f"{path.parent} holds an unfinished run with {name} {before}, not {value}; "
                    "repeat its command, or choose another --output"
                )
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(path).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        return cls(facts, parts)


class TrainingState:
    def __init__(self, network: Network, recipe: Recipe, device: str, loss: Loss | None = None) -> None:
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval()  # the weights that are validated and kept
        if device == "cpu":
            speed_up_depthwise(self.network)
        self.network.train(not recipe.frozen_norms)
        if not recipe.backbone_rate:
            self.network.backbone.eval().requires_grad_(False)
        if recipe.frozen_pyramid:
            self.network.pyramid.eval().requires_grad_(False)
        for layer in self.network.backbone.stem() if recipe.frozen_stem else ():
            layer.eval().requires_grad_(False)
        self.step, self.elapsed_s = 0, 0.0
        self.history: list[dict[str, Any]] = []
        self._recipe, self._device, self._loss = recipe, device, loss or network.loss
        self._precision = _precision(device)
        has_bfloat16 = self._precision == torch.bfloat16
        # Scaling a float16 loss reads the gradients back, which a graph can't hold.
        is_graphed = device == "cuda" and has_bfloat16 and loss is None
        self._descend = GraphedStep(self._one_step) if is_graphed else self._one_step
        adam, muon = (_parameter_groups(self.network, recipe, device, for_muon) for for_muon in (False, True))
        self._optimizers = [torch.optim.AdamW(adam, fused=True, capturable=is_graphed), Muon(muon, has_bfloat16)]
        self._groups = [(each, group) for each in self._optimizers for group in each.param_groups]
        self._scaler = torch.amp.GradScaler(device, enabled=self._precision == torch.float16)
        self._averaged, self._current = (
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.average, self.network)
        )

    def compile(self) -> None:
        """Fuses the network's layers. That needs a C++ compiler, and takes minutes for each size of crop."""
        self.network.predict = torch.compile(self.network.predict, dynamic=False)

    def learn(self, frames: Tensor, targets: Targets, progress: float) -> Tensor:
        """Takes one step on a batch that is on the device. The loss stays there, since reading it would stall a GPU."""
        for _, group in self._groups:
            group["lr"].fill_(self._recipe.rate(self.step, progress) * group["share"])
        loss = self._descend(frames, targets)
        self.step += 1
        decay = min(MAX_AVERAGE_DECAY, self.step / (self.step + 15))
        get_ema_multi_avg_fn(decay)(self._averaged, self._current, self.step)
        return loss

    def _one_step(self, frames: Tensor, targets: Targets) -> Tensor:
        with torch.autocast(self._device, self._precision, enabled=self._precision is not None, cache_enabled=False):
            loss = self._loss(frames, targets)
        self.network.zero_grad()
        self._scaler.scale(loss).backward()
        working = [each for each in self._optimizers if any(group["params"] for group in each.param_groups)]
        for optimizer in working:
            self._scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT)
        for optimizer in working:
            self._scaler.step(optimizer)
        self._scaler.update()
        return loss.detach()

    @torch.no_grad()
    def blend(self, other: Network, share: float) -> None:
        """Moves the averaged weights toward another network's."""
        for ours, theirs in zip(self.average.parameters(), other.parameters(), strict=True):
            ours.lerp_(theirs.to(self._device), share)

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        parts = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        parts |= {f"moments{index}": each.state[parameter] for index, (each, parameter) in enumerate(self._learners())}
        tensors = {f"{part}/{name}": v.cpu().contiguous() for part, named in parts.items() for name, v in named.items()}
        facts = {"identity": identity, "step": self.step, "elapsed_s": self.elapsed_s, "history": self.history}
        save_file(tensors, path.with_suffix(".partial"), {"facts": json.dumps(facts)})
        path.with_suffix(".partial").replace(path)

    def restore(self, checkpoint: Checkpoint) -> None:
        facts, parts = checkpoint.facts, dict(checkpoint.parts)
        self.network.load_state_dict(parts.pop("network"))
        self.average.load_state_dict(parts.pop("average"))
        learners = self._learners()
        for part, moments in parts.items():
            optimizer, parameter = learners[int(part.removeprefix("moments"))]
            # The fused optimiser needs its moments in the parameter's own memory layout.
            optimizer.state[parameter] = {
                name: value.to(self._device) if name == "step" else torch.empty_like(parameter).copy_(value)
                for name, value in moments.items()
            }
        self.step, self.elapsed_s, self.history = facts["step"], facts["elapsed_s"], facts["history"]

    def _learners(self) -> list[tuple[torch.optim.Optimizer, Tensor]]:
        return [(optimizer, parameter) for optimizer, group in self._groups for parameter in group["params"]]


def _parameter_groups(network: Network, recipe: Recipe, device: str, for_muon: bool) -> list[dict[str, Any]]:
    chosen = {
        name: parameter
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and (recipe.muon and suits_muon(parameter)) == for_muon
    }
    return [
        {
            "params": [
                parameter
                for name, parameter in chosen.items()
                if name.startswith("backbone.") == in_backbone and (parameter.ndim > 1) == is_kernel
            ],
            "lr": torch.zeros((), device=device),  # a tensor, so that a graph sees it change
            "share": recipe.backbone_rate if in_backbone else 1.0,
            "weight_decay": recipe.weight_decay if is_kernel else 0.0,
        }
        for in_backbone in (True, False)
        for is_kernel in (True, False)
    ]


def _precision(device: str) -> torch.dtype | None:
    """The 16-bit type that this processor computes in natively, if any."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
