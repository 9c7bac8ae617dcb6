# SPDX-License-Identifier: GPL-2.0-only
"""The inputs of the built-in programs. Each is generated, and is the same every time."""

import functools
import random
import struct
import subprocess

import numpy as np
from numpy.typing import NDArray

from dna_workloads.program import find_executable


def log_lines(count: int) -> bytes:
    """Something like a sensor log: repetitive enough to compress, and unsorted."""
    draw = random.Random(1).random
    states = ("ok", "ok", "ok", "stale", "drift", "fault")
    return "".join(
        f"unit{int(draw() * 900) + 100} sensor={int(draw() * 64)} "
        f"value={int(draw() * 100000)} state={states[int(draw() * len(states))]} seq={number}\n"
        for number in range(count)
    ).encode()


def queries() -> bytes:
    """Fill a table, index it in a scattered order, then probe the index."""
    return b"""
CREATE TABLE reading(id INTEGER PRIMARY KEY, sensor INTEGER, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
INSERT INTO reading SELECT i, i * 7919 % 3001, zeroblob(500) FROM n;
CREATE INDEX by_sensor ON reading(sensor);
SELECT sum(length(a.note)) FROM reading a JOIN reading b ON a.sensor = b.id;
"""


@functools.cache
def clip() -> bytes:
    """Four frames of 720p in VP8: a smooth picture that pans."""
    y, x = np.mgrid[:1080, :1280]
    frames = (128 + 60 * np.sin((x + 4 * n) / 90) * np.cos(y / 70) for n in range(4))
    # Without a negative --cpu-used, the encoder would adapt its output to this machine's load.
    options = "--codec=vp8 --ivf --rt --cpu-used=-4 --threads=1 --quiet -w 1280 -h 720 -o - -"
    return subprocess.run(
        [find_executable("vpxenc"), *options.split()],
        input=b"".join(frame.astype(np.uint8).tobytes() for frame in frames),
        capture_output=True,
        check=True,
    ).stdout


def _texture(height: int, width: int, seed: int) -> NDArray[np.uint8]:
    """Patches of 32, 8 and 2 pixels laid over each other, which gives detail at several scales."""
    draw, total = random.Random(seed), np.zeros((height, width), np.uint8)
    for size, levels in ((32, 160), (8, 48), (2, 12)):
        rows, columns = height // size + 1, width // size + 1
        patches = np.frombuffer(draw.randbytes(rows * columns), np.uint8).reshape(rows, columns)
        total += (patches % levels).repeat(size, 0).repeat(size, 1)[:height, :width]
    return total


def raw_video(width: int, height: int, frames: int) -> bytes:
    """A Y4M clip, in which the camera pans and a square moves the other way."""
    scene = _texture(height + frames, width + 3 * frames, 1)
    square, colour = _texture(height // 3, height // 3, 2), _texture(height, width // 2, 3)
    parts = [f"YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 C420jpeg\n".encode()]
    for n in range(frames):
        luma = scene[n : n + height, 3 * n : 3 * n + width].copy()
        luma[len(square) : 2 * len(square), 5 * n : 5 * n + len(square)] = square
        parts += [b"FRAME\n", luma.tobytes(), (colour // 8 + 112).tobytes()]
    return b"".join(parts)


def lab_image(width: int, height: int) -> bytes:
    """A picture in the format of VIPS, with the packed Lab pixels that its benchmark takes."""
    magic, bands, labq_coding, labq_colours = b"\xb6\xa6\xf2\x08", 4, 2, 16
    header = struct.pack("<7i2f", width, height, bands, 8, 0, labq_coding, labq_colours, 1, 1)
    lightness, a, b = (_texture(height, width, seed) for seed in range(3))
    pixels = np.dstack([lightness, a // 4, b // 4, np.zeros_like(a)])
    return (magic + header).ljust(64, b"\0") + pixels.tobytes()
