"""Headlights that dazzle a camera: they bloom, light up the road and the haze, and wash out their own vehicles.

Light adds up, so all of it is done in linear light, which the camera's curve then squeezes into 8 bits.
"""

import cv2
import numpy as np

from streetgrid.models.training.augment import LUMA
from streetgrid.models.training.night import SIDE_ON
from streetgrid.schemas.classes import Kind
from streetgrid.schemas.labels import Labels

GAMMA = 2.2
LINEAR = np.linspace(0, 1, 256, dtype=np.float32) ** GAMMA
HIGHLIGHT = np.clip((np.arange(256, dtype=np.float32) - 235) / 20, 0, 1)
WHITE, HALOGEN, LED, AMBER, RED = np.array([[1, 1, 1], [1, 0.8, 0.55], [0.5, 0.7, 1], [1, 0.5, 0.08], [1, 0.08, 0.05]])
HEADLIGHTS = (WHITE, WHITE, HALOGEN, HALOGEN, LED)
OTHER_LIGHTS = (WHITE, HALOGEN, LED, AMBER, RED, np.array([0.1, 1, 0.6]), np.array([0.1, 0.15, 1]))
OCTAVES = 6  # of scattered light, each spread twice as far as the last
CORE = 4  # the most light that a lamp keeps in its own outline, which is as good as white
MOST_LIGHT = 0.5  # the mean that lamps may add to a picture, since a camera would close its iris
DARK = 0.05  # the median light of a picture that was taken at night, and has lamps of its own


def suits_glare(labels: Labels) -> bool:
    """Glare is for traffic. Elsewhere it would teach little, and hide the people."""
    kinds = labels.class_list.kinds[labels.classes[~labels.ignore]]
    return bool((kinds == Kind.VEHICLE).sum() > (kinds == Kind.PERSON).sum() / 2)


def render_glare(image: np.ndarray, labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """The picture by night, with lamps on its vehicles, through air or a lens that scatters their light."""
    size, objects = image.shape[1::-1], labels[~labels.ignore]
    kinds, scene = labels.class_list.kinds[objects.classes], cv2.LUT(image, LINEAR)
    level = float(np.median(scene[::8, ::8, 1]))
    lamps = np.zeros((size[1] // 2, size[0] // 2, 3), np.float32)  # light is smooth, so half the size serves
    road = np.zeros_like(lamps)
    if level < DARK and rng.random() < 0.7:
        lamps += cv2.LUT(cv2.resize(image, lamps.shape[1::-1]), HIGHLIGHT) * np.float32(rng.uniform(1, 8))
    else:
        power, oncoming = _between(rng, 8, 140), rng.choice([0.4, 0.8, 1, 1])
        for row in np.argsort(objects.boxes[:, 3]):  # the farthest first
            if kinds[row] in (Kind.VEHICLE, Kind.TWO_WHEELER) and rng.random() < 0.93:
                box = objects.boxes[row] / 2
                _light(lamps, road, box, kinds[row] == Kind.VEHICLE, rng.random() < oncoming, power, rng)
        for row in np.flatnonzero((kinds == Kind.VEHICLE) & (rng.random(len(kinds)) < 0.5)):
            _dim(scene, objects.boxes[row], rng.uniform(0.2, 0.8))
    for centre in rng.uniform(size=(rng.integers(0, 6), 2)) * size:  # so that a light alone is no vehicle
        if not ((objects.boxes[:, :2] < centre) & (centre < objects.boxes[:, 2:])).all(axis=1).any():
            colour = OTHER_LIGHTS[rng.integers(len(OTHER_LIGHTS))] * _between(rng, 4, 50)
            _spot(lamps, centre / 2, np.full(2, rng.uniform(0.7, 3)), colour)

    haze = rng.uniform(0.15, 1)
    light = cv2.GaussianBlur(np.minimum(lamps, CORE), (0, 0), 0.8) + haze * _scattered(lamps, rng.uniform(0.8, 1.6))
    light += _scattered(road, 1.2)
    light *= min(1, MOST_LIGHT / max(sum(cv2.mean(light)) / 3, 1e-6))
    tint = rng.uniform(0.8, 1.2, 3) * (HALOGEN if rng.random() < 0.25 else WHITE)
    light += (tint * haze * _between(rng, 0.004, 0.12)).astype(np.float32)

    saturation, exposure = rng.uniform(0.4, 1), min(1.5, _between(rng, 0.02, 0.2) / max(level, 1e-3))
    scene = cv2.transform(scene, (saturation * np.eye(3) + (1 - saturation) * LUMA) * tint[:, None] * exposure)
    pools = cv2.resize(rng.uniform(0.3, 1.5, (3, 3, 1)).repeat(3, axis=2).astype(np.float32), size)
    scene = scene * pools + cv2.resize(light, size)
    shown = cv2.sqrt(1 - cv2.exp(-scene))
    grain = rng.standard_normal((size[1] // 2, size[0] // 2), np.float32) * np.float32(rng.uniform(0, 0.015))
    image = cv2.convertScaleAbs(shown + cv2.merge([cv2.resize(grain, size)] * 3), alpha=255)
    is_infrared = rng.random() < 0.12
    return cv2.merge([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] * 3) if is_infrared else image


def _light(
    lamps: np.ndarray,
    road: np.ndarray,
    box: np.ndarray,
    has_two: bool,
    is_oncoming: bool,
    power: float,
    rng: np.random.Generator,
) -> None:
    """Draws one vehicle's lamps, and what they light on the road."""
    width, height = box[2:] - box[:2]
    # Seen at an angle, a vehicle's front fills only a part of its box.
    front = width * (0.25 if width > SIDE_ON * height else rng.uniform(0.7 if width < 1.2 * height else 0.45, 1))
    middle = (box[0] + box[2]) / 2 + rng.choice([-1, 1]) * (width - front) / 2
    level = box[3] - min(height, 1.3 * front) * rng.uniform(0.14, 0.36) * (1 if has_two else 2)
    colour = HEADLIGHTS[rng.integers(len(HEADLIGHTS))] if is_oncoming else RED * 0.12
    radii = np.clip(front * rng.uniform(0.04, 0.085, 2) * (1 if has_two else 1.8), 0.5, 5)
    brightness, has_fog_lamps = power * _between(rng, 0.4, 2), is_oncoming and rng.random() < 0.2
    for x in middle + front * rng.uniform(0.3, 0.4) * np.array([-1, 1] if has_two else [0]):
        _spot(lamps, np.array([x, level]), radii, colour * brightness * rng.uniform(0.7, 1.3))
        if has_fog_lamps:
            _spot(lamps, np.array([x, (level + 2 * box[3]) / 3]), 0.6 * radii, colour * brightness)
        if is_oncoming and rng.random() < 0.2:  # a wet road mirrors the lamp
            streak = np.array([radii[0], height * rng.uniform(0.3, 0.7)])
            _spot(road, np.array([x, box[3] + streak[1]]), streak, colour * rng.uniform(0.3, 2))
    if is_oncoming and rng.random() < 0.6:
        pool = front * rng.uniform([0.5, 0.3], [0.9, 1])
        centre = np.array([middle + rng.uniform(-0.3, 0.3) * front, box[3] + pool[1] * rng.uniform(0.6, 1.3)])
        _spot(road, centre, pool, colour * _between(rng, 0.05, 0.9))


def _dim(scene: np.ndarray, box: np.ndarray, share: float) -> None:
    """Darkens a vehicle, softly, so that no rectangle gives it away. Street lamps light its face less than the sun."""
    x1, y1, x2, y2 = box.astype(int)
    patch = scene[y1:y2, x1:x2]
    rows, columns = (np.minimum(1, 3 * (1 - np.abs(np.linspace(-1, 1, side)))) for side in patch.shape[:2])
    patch *= 1 - share * np.outer(rows, columns)[..., None]


def _spot(canvas: np.ndarray, centre: np.ndarray, radii: np.ndarray, colour: np.ndarray) -> None:
    (x, y), (across, down) = (4 * centre).astype(int).tolist(), (4 * radii).astype(int).tolist()  # in quarter pixels
    cv2.ellipse(canvas, (x, y), (across, down), 0, 0, 360, colour.tolist(), -1, shift=2)


def _scattered(lamps: np.ndarray, reach: float) -> np.ndarray:
    """Spreads light with a long tail, as a lens does. Each octave gets `reach` times the light of the one before."""
    levels, shares = [lamps], reach ** np.arange(OCTAVES)
    for _ in range(OCTAVES):
        levels.append(cv2.pyrDown(levels[-1]))
    spread = np.zeros_like(levels[-1])
    for octave in reversed(range(OCTAVES)):
        spread += levels[octave + 1] * np.float32(shares[octave] / shares.sum())
        spread = cv2.pyrUp(spread, dstsize=levels[octave].shape[1::-1])
    return spread


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
