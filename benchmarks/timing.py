"""Shared by the timing scripts. Import it first: it pins the numerical libraries to one thread."""

import os
import time

for library in "OMP", "OPENBLAS", "MKL", "NUMBA", "TF_NUM_INTRAOP", "TF_NUM_INTEROP":
    os.environ[f"{library}_THREADS" if library.startswith("TF") else f"{library}_NUM_THREADS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(entrants, rounds=9):
    """The least time per call of each function, once warm. They take turns, to meet the same load."""
    calls = {}
    for name, function in entrants.items():
        function()
        calls[name] = max(1, int(0.02 / seconds(function)))
    best = dict.fromkeys(entrants, float("inf"))
    for turn in range(rounds):
        for name, function in entrants.items():
            if turn < 3 or best[name] < 0.3:
                start = time.perf_counter()
                for _ in range(calls[name]):
                    function()
                best[name] = min(best[name], (time.perf_counter() - start) / calls[name])
    return best


def shown(time):
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)) if time >= s)
    return f"{time / (size or 1e-9):.3g} {unit}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
