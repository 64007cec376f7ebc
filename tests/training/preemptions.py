"""Makes `train` meet a SIGTERM at each of many moments, and start again after each, without a new process."""

import json
import os
import signal
import sys
import threading
from functools import cache

import jax

import polyp_jax
from polyp_jax.training import checkpoints, trainer
from polyp_jax.training.evaluation import Evaluator
from polyp_jax.training.stopping import TrainingStopped


def install(moments):
    """A moment is the process that gets the signal, where that process is, and how many seconds later it comes."""
    armed, losses, seen, timers = [], [], {}, []

    def send():
        seen["signalled"] = seen["resumed"] + sum(loss.is_ready() for loss in losses) + 1  # the step under way
        os.kill(os.getpid(), signal.SIGTERM)

    def reach(place):
        if armed and armed[0][:2] == [jax.process_index(), place]:
            timers.append(threading.Timer(delay := armed.pop()[2], send))
            timers[-1].start()
            if not delay:
                timers[-1].join()

    def watch(owner, name, place):
        function = getattr(owner, name)

        def watched(*arguments, **options):
            reach(place)
            return function(*arguments, **options)

        setattr(owner, name, watched)

    def step(self, *arguments):
        state, loss = compiled_call(self, *arguments)
        losses.append(loss)
        reach("step")
        return state, loss

    def note_start(now):
        seen.setdefault("resumed", now.step)

    def train(stage, data, out, **options):
        trainer.train(stage, data, f"{out}/whole", **options)
        for moment in moments:
            armed.append(moment), losses.clear(), seen.clear()
            try:
                trainer.train(stage, data, f"{out}/preempted", **options | {"progress": note_start})
            except TrainingStopped:
                print("STOPPED", json.dumps(seen | {"stopped": seen["resumed"] + len(losses)}), flush=True)
            armed.clear()
        trainer.train(stage, data, f"{out}/preempted", **options)

    compiled_call, jax.stages.Compiled.__call__ = jax.stages.Compiled.__call__, step
    watch(checkpoints, "save", "save")
    watch(checkpoints, "restore", "restore")
    watch(Evaluator, "score", "scoring")
    sys.addaudithook(lambda event, given: event == "os.rename" and "checkpoints/" in str(given[1]) and reach("commit"))
    trainer.Programs = cache(trainer.Programs)  # so that the step is traced only once
    polyp_jax.train = train
