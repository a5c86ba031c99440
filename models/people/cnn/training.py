"""The paper's schedule: five times two epochs, each followed by a harvest of mistakes, then ten of fine tuning."""

import numpy as np
import torch
import torch.nn.functional as F

from streetgrid.models.people.cnn.network import WindowNetwork
from streetgrid.models.people.cnn.scanner import WINDOW, CnnScanner, patch
from streetgrid.models.people.sampling import Samples, jittered
from streetgrid.models.people.windows import Weights
from streetgrid.models.training.export import export_graph

HARVESTS, TUNING_ROUNDS, EPOCHS_PER_ROUND = 5, 5, 2
BATCH, RHO, EPSILON, TUNING_EPSILON = 25, 0.99, 1e-6, 1e-8
SHIFT_X, SHIFT_Y = 7, 10  # a 60 x 45 window moves that far in the 80 x 60 region
SIZES_EACH, SIZE_JITTER = 4, 0.17  # the five scales are far apart, so people come in all sizes between them
FIRST_NEGATIVES, NEW_NEGATIVES, PER_IMAGE = 8000, 3000, 8
HARD_ABOVE = -1.0
MOMENTS = ("square_avg", "acc_delta")


class CnnTrainer:
    rounds = HARVESTS + TUNING_ROUNDS

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def run_round(self, number: int, state: Weights, rng: np.random.Generator) -> None:
        samples = self._samples
        torch.manual_seed(int(rng.integers(1 << 31)))
        if not number:
            people = (
                (image, jittered(box, 0, SIZE_JITTER, rng))
                for image, box in samples.people()
                for _ in range(SIZES_EACH)
            )
            state["positives"] = np.array([patch(*each, margin=SHIFT_Y) for each in people])
            state["negatives"] = np.array([patch(*each) for each in samples.random_windows(FIRST_NEGATIVES, rng)])
        network = _network(state) if number else WindowNetwork()
        named = dict(network.named_parameters())
        optimizer = torch.optim.Adadelta(named.values(), rho=RHO, eps=EPSILON if number < HARVESTS else TUNING_EPSILON)
        for name, value in named.items() if number else ():
            moments = {moment: torch.tensor(state[f"{moment}.{name}"]) for moment in MOMENTS}
            optimizer.state[value] = moments | {"step": torch.zeros(())}
        for _ in range(EPOCHS_PER_ROUND):
            _epoch(network, optimizer, state["positives"], state["negatives"], rng)
        for name, value in named.items():
            state |= {
                name: value.detach().numpy(),
                **{f"{m}.{name}": optimizer.state[value][m].numpy() for m in MOMENTS},
            }
        if number < HARVESTS:
            scanner = CnnScanner(torch.no_grad()(lambda pixels: network(torch.from_numpy(pixels)).numpy()))
            found = samples.hard_negatives(scanner, HARD_ABOVE, NEW_NEGATIVES, PER_IMAGE, rng)
            state["negatives"] = np.array([*state["negatives"], *found])

    def weights(self, state: Weights) -> tuple[Weights, bytes | None]:
        network = _network(state).eval()
        sides = dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC)
        graph = export_graph(network, torch.zeros(1, 120, 100, 3), {"pixels": sides}, ["responses"])
        return {name: state[name] for name in network.state_dict()}, graph.SerializeToString()


def _network(state: Weights) -> WindowNetwork:
    network = WindowNetwork()
    network.load_state_dict({name: torch.tensor(state[name]) for name in network.state_dict()})
    return network


def _epoch(
    network: WindowNetwork,
    optimizer: torch.optim.Optimizer,
    positives: np.ndarray,
    negatives: np.ndarray,
    rng: np.random.Generator,
) -> None:
    def draw(row: int) -> np.ndarray:
        if row >= len(positives):
            return negatives[row - len(positives)][:, :: rng.choice([-1, 1])]
        x, y = SHIFT_Y + rng.integers(-SHIFT_X, SHIFT_X + 1), rng.integers(2 * SHIFT_Y + 1)
        return positives[row, y : y + WINDOW.height, x : x + WINDOW.width]

    order = rng.permutation(len(positives) + len(negatives))
    for rows in np.split(order, range(BATCH, len(order), BATCH)):
        odds = network(torch.from_numpy(np.array([draw(row) for row in rows])).float()).flatten()
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(odds, torch.from_numpy(rows < len(positives)).float()).backward()
        optimizer.step()
