import argparse
from functools import partial
from pathlib import Path

from .accuracy import EFFORTS, accuracy, unseen
from .dated import dated
from .forecast import forecast_accuracy, forecast_scale
from .ludwig import ludwig
from .parts import PARTS
from .serving import serving

names = ["accuracy", "unseen", "dated", "ludwig", "forecast", "forecast-scale", "serving", *PARTS]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints the results as Markdown.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: all of {', '.join(names)}.")
parser.add_argument("--repeats", type=int, default=3, help="For accuracy and unseen, the splits of each fetched table.")
parser.add_argument("--tables", type=Path, help="For accuracy, ludwig and serving: a folder with an index.json.")
parser.add_argument("--dated-tables", type=Path, help="For dated: a folder of tables, with an index.json.")
parser.add_argument("--series", type=Path, nargs="+", default=[], help="For forecast: folders with an index.json.")
parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=list(EFFORTS), help="For accuracy.")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(names):
    parser.error(f"no such part: {', '.join(unknown)}")
parts = PARTS | {"accuracy": partial(accuracy, folder=arguments.tables, efforts=arguments.efforts)}
parts["unseen"] = unseen
parts["dated"] = partial(dated, folder=arguments.dated_tables)
parts["ludwig"] = partial(ludwig, folder=arguments.tables)
parts["forecast"] = partial(forecast_accuracy, folders=arguments.series)
parts["forecast-scale"] = forecast_scale
parts["serving"] = partial(serving, folder=arguments.tables)
for name in arguments.parts or names:
    print(f"\n## {name}\n", flush=True)
    for line in parts[name](arguments.repeats):
        print(line, flush=True)
