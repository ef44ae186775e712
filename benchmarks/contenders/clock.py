"""Notes when each round ends. A module of its own, so that the peers' workers can import it."""

import time


def note(path: str, done: int) -> None:
    with open(path, "a") as times:
        times.write(f"{done} {time.time()}\n")


def callback(path: str):
    import xgboost

    class Clock(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            note(path, epoch + 1)
            return False

    return Clock()
