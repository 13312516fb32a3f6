"""Small sets of examples, made by rule for these tests."""

import itertools

import numpy as np
from PIL import Image, ImageDraw

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

WEATHER = {
    "rain": ["rain is pouring", "a wet drizzle falls", "showers soak us", "puddles keep growing",
             "bring an umbrella"],
    "sun": ["the sun is shining", "it is bright and hot", "clear blue skies",
            "wear your sunglasses", "warm sunshine all day"],
}  # fmt: skip
WHEN = ["today", "in town", "this morning", "by the sea", "again", "on the hills"]
PEOPLE = ["Anna", "Peter", "Maria", "John", "Emma", "David"]
CITIES = ["Oslo", "Paris", "Madrid", "Berlin", "Rome"]


def weather():
    """Give 60 texts and their labels, 30 of each."""
    rows = [(f"{a} {b}", label) for label, own in WEATHER.items() for a in own for b in WHEN]
    return [text for text, _ in rows], [label for _, label in rows]


def marked(text, **words):
    """Give the spans of these words, as LOC="Oslo"."""
    starts = {label: text.index(word) for label, word in words.items()}
    return [
        {"start": s, "end": s + len(words[label]), "label": label} for label, s in starts.items()
    ]


def trips():
    frames = itertools.cycle(["{} flew to {} .", "{} lives in {} now", "so {} left {} early"])
    pairs = list(itertools.product(PEOPLE, CITIES))
    texts = [next(frames).format(*pair) for pair in pairs]
    return texts, [marked(t, PER=p, LOC=c) for t, (p, c) in zip(texts, pairs, strict=True)]


def clusters(count=60, seed=0, width=8):
    """Give vectors around three fixed centres, and the number of each one's centre."""
    groups = np.arange(count) % 3
    noise = np.random.default_rng(seed).normal(size=(count, width))
    return (4 * np.eye(width)[groups] + 0.6 * noise).astype(np.float32), groups


def shape(name, seed):
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (48, 48), "white")
    x, y = random.integers(2, 14, 2).tolist()
    draw = ImageDraw.Draw(image)
    colour = tuple(random.integers(0, 160, 3).tolist())
    (draw.ellipse if name == "disc" else draw.rectangle)((x, y, x + 30, y + 30), fill=colour)
    return image


def products(count, seed):
    """Give vectors whose label says whether their first two numbers have the same sign."""
    vectors = np.random.default_rng(seed).normal(size=(count, 24)).astype(np.float32)
    return vectors, np.where(vectors[:, 0] * vectors[:, 1] > 0, "same", "apart").tolist()
