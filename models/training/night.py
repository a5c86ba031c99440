"""Turns day into night, when a camera shows little of a vehicle but its lamps."""

import cv2
import numpy as np

LARGEST = 130  # pixels; a nearer vehicle is plain to see at night, and painted lamps would look wrong on it
SIDE_ON = 2.1  # the least width of a vehicle that is seen from the side, in heights
HEADLIGHT, TAIL_LIGHT = np.array([1.0, 0.97, 0.9]), np.array([1.0, 0.3, 0.22])


def render_night(image: np.ndarray, vehicles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A dark picture in which the vehicles with the given boxes fade into the road, and have lamps that glare."""
    scene = image.astype(np.float32)
    lamps, glow = np.zeros_like(scene), np.zeros_like(scene)
    fade = rng.uniform(0, 0.9)
    for box in vehicles[(vehicles[:, 2:] - vehicles[:, :2]).max(axis=1) < LARGEST]:
        _fade(scene, box, fade * rng.uniform(0.5, 1))
        _light(lamps, glow, box, rng)
    for _ in range(rng.integers(0, 9)):  # street lamps, so that a light alone is no vehicle
        centre, radius = rng.uniform(size=2) * image.shape[1::-1], rng.uniform(1, 5)
        if not ((vehicles[:, :2] < centre) & (centre < vehicles[:, 2:])).all(axis=1).any():
            _lamp(lamps, glow, centre, radius, rng.uniform([0.9, 0.6, 0.3], 1) * rng.uniform(150, 500))

    saturation = rng.uniform(0.3, 0.9)
    colour = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.uniform(0.85, 1.15, (3, 1)) * rng.uniform(0.25, 0.65)
    scene = cv2.transform(scene, colour) + np.float32(rng.uniform(0, 45))  # the camera's gain lifts the blacks
    blur = rng.uniform(0.6, 1.6)
    scene += cv2.GaussianBlur(lamps, (0, 0), blur * rng.uniform(1, 1.8), sigmaY=blur)
    scene += cv2.blur(cv2.blur(glow, (9, 9)), (7, 7))
    streak = int(rng.choice([2, 3, 4, 12, 40]))  # an analogue camera's noise runs along its lines
    grain = rng.standard_normal((len(image) // 2, max(1, image.shape[1] // streak), 3), np.float32)
    scene += cv2.resize(grain * np.float32(rng.uniform(0, 7)), image.shape[1::-1])
    return np.clip(scene, 0, 255).astype(np.uint8)


def _fade(scene: np.ndarray, box: np.ndarray, share: float) -> None:
    """Blends a box toward the colour of its rim, softly, so that no rectangle gives it away."""
    x1, y1, x2, y2 = np.maximum(0, box + np.array([-2, -2, 2, 2])).astype(int)
    patch = scene[y1:y2, x1:x2]
    road = np.median(np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]]), axis=0)
    rows, columns = (np.minimum(1, 4 * (1 - np.abs(np.linspace(-1, 1, side)))) for side in patch.shape[:2])
    patch += (road - patch) * (share * np.outer(rows, columns)[..., None])


def _light(lamps: np.ndarray, glow: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> None:
    width, height = box[2:] - box[:2]
    oncoming = rng.random() < 0.55
    colour = HEADLIGHT * rng.uniform(250, 650) if oncoming else TAIL_LIGHT * rng.uniform(120, 520)
    # Seen at an angle, a vehicle's front fills only a part of its box.
    spacing = width * (rng.uniform(0.1, 0.25) if width > SIDE_ON * height else rng.uniform(0.35, 0.7))
    slack = max(0, 0.85 * width - spacing) / 2
    middle = (box[0] + box[2]) / 2 + slack * rng.choice([-1, 1]) * rng.uniform(0.3, 1)
    level = box[3] - min(height, width) * rng.uniform(0.18, 0.42)
    radius = max(0.8, spacing * (rng.uniform(0.12, 0.3) if oncoming else rng.uniform(0.08, 0.17)))
    for x in (middle - spacing / 2, middle + spacing / 2):
        _lamp(lamps, glow, np.array([x, level]), radius, colour)
    if oncoming and rng.random() < 0.5:  # the pool of light on the road
        centre = (int(middle + rng.uniform(-0.5, 0.5) * width), int(box[3] + rng.uniform(0.3, 0.9) * height))
        axes = (int(0.5 * width), int(rng.uniform(0.2, 0.5) * height))
        cv2.ellipse(glow, centre, axes, 0, 0, 360, (HEADLIGHT * rng.uniform(15, 70)).tolist(), -1)


def _lamp(lamps: np.ndarray, glow: np.ndarray, centre: np.ndarray, radius: float, colour: np.ndarray) -> None:
    point = (int(centre[0] * 4), int(centre[1] * 4))  # in quarters of a pixel
    cv2.circle(lamps, point, int(radius * 4), colour.tolist(), -1, shift=2)
    cv2.circle(glow, point, int(radius * 8), (colour * 0.12).tolist(), -1, shift=2)
