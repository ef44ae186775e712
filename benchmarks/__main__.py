import argparse

from .parts import PARTS

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints the results as Markdown.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: all of {', '.join(PARTS)}.")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - PARTS.keys():
    parser.error(f"no such part: {', '.join(unknown)}")
for name in arguments.parts or PARTS:
    print(f"\n## {name}\n", flush=True)
    for line in PARTS[name](arguments.repeats):
        print(line, flush=True)
