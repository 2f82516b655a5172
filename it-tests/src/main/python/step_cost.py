"""step_cost.py LOCK LIBRARY SIZE:ROUNDS... MODE,...: times training steps in modes that take turns. LIBRARY is libmode_switch.so."""
import ctypes
import fcntl
import gc
import random
import statistics
import sys
import time

import gpt

# As in libmode_switch.c. The control is a second bare mode, and shows the noise.
MODES = {"bare": 0, "control": 0, "watched": 1, "events": 2, "floor": 3}

lock, library, *sizes, modes = sys.argv[1:]
modes = modes.split(",")
turns = ctypes.CDLL(library)
shuffle = random.Random(1).shuffle

# Processes start side by side, but measure one at a time, and only once all have started.
with open(lock + ".start", "w") as starting, open(lock, "w") as measuring:
    fcntl.flock(starting, fcntl.LOCK_SH)
    trainer = gpt.Trainer()
    for size in gpt.SIZES:
        trainer.step(size)
    fcntl.flock(starting, fcntl.LOCK_UN)
    fcntl.flock(measuring, fcntl.LOCK_EX)
    fcntl.flock(starting, fcntl.LOCK_EX)
    gc.disable()
    for size, rounds in (word.split(":") for word in sizes):
        times = {mode: [] for mode in modes}
        for _ in range(int(rounds)):
            shuffle(modes)
            for mode in modes:
                turns.set_instrumentation_mode(MODES[mode])
                start = time.perf_counter()
                trainer.step(size)
                times[mode].append(time.perf_counter() - start)
        print(f"{size}.bare={1000 * statistics.median(times['bare']):.3f}")
        for mode in set(modes) - {"bare"}:
            ratios = [other / bare for other, bare in zip(times[mode], times["bare"])]
            print(f"{size}.{mode}={100 * (statistics.median(ratios) - 1):.3f}")
    turns.set_instrumentation_mode(MODES["watched"])
