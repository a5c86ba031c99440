"""The network that a run begins with, or carries on with."""

import copy
import logging
import math

from streetgrid.models.catalog import is_trained, open_trained
from streetgrid.models.networks.base import Backbone, Network
from streetgrid.models.networks.build import new_network
from streetgrid.models.networks.street import Street
from streetgrid.models.networks.widths import adopt
from streetgrid.models.record import ModelRecord
from streetgrid.models.training.batches import Batches
from streetgrid.models.training.class_drift import ClassKeepingLoss
from streetgrid.models.training.new_classes import change_classes
from streetgrid.models.training.pruning.distillation import Distillation
from streetgrid.models.training.pruning.surgeon import prune
from streetgrid.models.training.recipe import Recipe
from streetgrid.models.training.state import Checkpoint, Loss, TrainingState

PRUNING_PICTURES = 384

log = logging.getLogger(__name__)


def starting_state(
    recipe: Recipe, record: ModelRecord, pictures: Batches, device: str, saved: Checkpoint | None
) -> TrainingState:
    network = _starting_network(recipe, record, resumes=saved is not None)
    loss: Loss | None = None
    if recipe.class_drift:
        loss = ClassKeepingLoss(network, len(record.classes), recipe.class_drift, device)
    if recipe.prune:
        assert isinstance(network, Street)
        loss = Distillation(network, copy.deepcopy(network), device)
        if saved is None:
            log.info("Choosing the channels to drop")
            batches = (pictures[step][0] for step in range(math.ceil(PRUNING_PICTURES / recipe.batch_size)))
            log.info("Dropped %.0f%% of the arithmetic", 100 * prune(network.to(device), batches, recipe.prune))
    if saved:
        adopt(network, saved.parts["network"])
    state = TrainingState(network, recipe, device, loss)
    if saved:
        state.restore(saved)
        log.info("Resuming at step %d", state.step)
    return state


def _starting_network(recipe: Recipe, record: ModelRecord, resumes: bool) -> Network:
    if not recipe.backbone:
        model = open_trained(recipe.model)
        network = model.network()
        if model.classes != record.classes:
            change_classes(network, model.classes, record.classes)
        return network
    if not is_trained(recipe.backbone):
        return new_network(record, Backbone(record.backbone, pretrained=not resumes))
    donor = open_trained(recipe.backbone).network()
    network = new_network(record, donor.backbone)
    if record.inherits_pyramid:
        network.pyramid = donor.pyramid
    return network
