"""Shared by the timing scripts. Import it first: it pins the numerical libraries to one thread."""

import os
import time

for library in "OMP", "OPENBLAS", "MKL", "NUMBA", "TF_NUM_INTRAOP", "TF_NUM_INTEROP":
    os.environ[f"{library}_THREADS" if library.startswith("TF") else f"{library}_NUM_THREADS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

clock = time.perf_counter


def seconds(function):
    start = clock()
    function()
    return clock() - start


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
                start = clock()
                for _ in range(calls[name]):
                    function()
                best[name] = min(best[name], (clock() - start) / calls[name])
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


def report(task, times, note=""):
    """A row of ours against each peer, and against NumPy's "floor" if there is one."""
    ours, floor = times.pop("ours"), times.pop("floor", None)
    peers = ", ".join(f"{name} {shown(time)} ({time / ours:.1f}x)" for name, time in times.items())
    over_floor = f"{ours / floor:.2f}x ({shown(floor)})" if floor else ""
    row(task, shown(ours), f"{min(times.values()) / ours:.1f}x", over_floor, peers + note)
