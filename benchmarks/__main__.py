"""Print the timings as a Markdown table. To run a subset: `python -m benchmarks sda_grid`."""

import sys
import warnings

import matplotlib

from benchmarks import (
    command_line,
    default_model,
    evaluation,
    large_rasters,
    models,
    neighbourhoods,
    reading,
)

MODULES = default_model, neighbourhoods, reading, models, evaluation, large_rasters, command_line


def main(names):
    matplotlib.use("agg")
    warnings.simplefilter("ignore")
    benchmarks = {
        function.__name__.removeprefix("benchmark_"): function
        for module in MODULES
        for function in module.BENCHMARKS
    }
    unknown_names = set(names) - set(benchmarks)
    if unknown_names:
        sys.exit(f"Unknown: {', '.join(unknown_names)}. Choose from {', '.join(benchmarks)}.")
    print("| Job | xspatial2d | Compared with | Result | Target |\n|---|---|---|---|---|")
    for name in names or benchmarks:
        for row in benchmarks[name]():
            print(row.format_markdown(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
