import clock
import lightgbm
import numpy as np
import pandas as pd
from common import MODEL, ROUNDS, TABLE, TIMES, WORKERS, report


def predict(test, ends):
    margins = 0
    for end in ends:
        margins += booster.predict(test, start_iteration=end - ends.step, num_iteration=ends.step, raw_score=True)
        yield end, 1 / (1 + np.exp(-margins))


frame = pd.read_parquet(TABLE / "train")
labels = frame.pop("y")
rows = lightgbm.Dataset(frame, labels)
del frame
parameters = {"objective": "binary", "num_threads": WORKERS}
booster = lightgbm.train(parameters, rows, ROUNDS, callbacks=[lambda state: clock.note(TIMES, state.iteration + 1)])
booster.save_model(MODEL)
report(predict)
