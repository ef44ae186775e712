"""What `--help` prints for the commands that have many flags. Each text fits 24 lines of 80 columns."""

import argparse

_ADDRESS = "  --address URL         Ray dashboard. Default: $RAY_ADDRESS, or a local Ray."
SHORT_HELP = {
    "train": f"""\
Trains a model on DATA, a Parquet or CSV file or folder, and stores it with its
report in the folder OUTPUT. Both are s3:// URLs or paths.

  --target COLUMN       The column to predict.
  --effort EFFORT       quick, standard (the default), best or manual.
  --exclude COLUMN ...  Columns that are not available at prediction time.
  --time-column COLUMN  Measure the model on the latest rows by this column.
  --split-by COLUMN     Hold out whole groups, such as customers.
  --validation DATA     Measure it on these rows, in place of a hold-out.
  --budget-minutes N    End the search in time to finish within N minutes.
{_ADDRESS}

Examples:
  dku-ray train customers.csv model --target churn
  dku-ray train sales.csv model --target units --time-column week --effort best
  dku-ray train s3://lake/in s3://lake/model --target y --address ray-head:8265""",
    "train-ludwig": f"""\
Trains a Ludwig network on DATA, a Parquet or CSV file or folder, and stores it
with its report in the folder OUTPUT. The cluster needs Python 3.12.

  --targets COLUMN ...  The columns to predict, all with one model.
  --exclude COLUMN ...  Columns that are not available at prediction time.
  --config FILE         Ludwig's YAML: a file, or the text itself.
  --epochs N            Most passes over the rows. Default: 100, stopping early.
  --workers N           Processes that share the rows and the gradients.
{_ADDRESS}

Examples:
  dku-ray train-ludwig reviews.csv model --targets liked topic
  dku-ray train-ludwig reviews.csv model --config network.yaml --workers 4""",
    "retrain": f"""\
Trains on DATA into the folder MODEL, with the settings of its run in use.
Any flag of train replaces that setting.
{_ADDRESS}

Examples:
  dku-ray retrain model customers.csv
  dku-ray retrain model customers.csv --effort best""",
    "score": f"""\
Applies the model in use in the folder MODEL to DATA, and writes Parquet files
to the folder OUTPUT, or one file if it ends in .csv. All may be s3:// URLs.

  --columns COLUMN ...  Input columns to keep. Default: all.
  --explain N           Add N reasons for each prediction.
  --run ID              Apply this run, in place of the one in use.
  --allow-changed COLUMN ...
                        Score even if these columns look broken.
{_ADDRESS}

Examples:
  dku-ray score model new.csv scored
  dku-ray score model new.csv scored.csv --columns customer --explain 3""",
    "evaluate": f"""\
Measures the model in use in the folder MODEL on DATA, and finds the columns
that drifted. The folder OUTPUT gets report.html and evaluation.json.

  --segments COLUMN ... Break the metrics down by these columns.
  --reference DATA      Compare with these rows, not with the training rows.
  --fail-on drift|degraded|either
                        Exit with 1 for that, after writing the report.
  --run ID              Evaluate this run, in place of the one in use.
{_ADDRESS}

Examples:
  dku-ray evaluate model march.csv evaluation
  dku-ray evaluate model march.csv evaluation --segments country""",
    "forecast": f"""\
Forecasts each series in HISTORY, which has a row for each series and period.
The folder OUTPUT gets forecast/ (Parquet), report.html and metrics.json.

  --target COLUMN       The column of numbers to forecast.
  --time-column COLUMN  Each row's date, time or period number.
  --series COLUMN ...   The columns that name a series. Default: one series.
  --horizon N           Periods to forecast. Default: one season.
  --future DATA         Columns that are known in advance, such as price.
  --point mean|median   mean (the default) adds up; median errs least.
{_ADDRESS}

Examples:
  dku-ray forecast sales.csv out --target units --time-column week \\
      --series store brand --horizon 8 --future prices.csv""",
    "doctor": f"""\
Runs one small job that tries all that a training needs.

  --data DATA           A table for the workers to read.
  --output FOLDER       A folder for them to write in. Nothing stays there.
  --json                Print JSON.
{_ADDRESS}

Examples:
  dku-ray doctor --address ray-head:8265 --data s3://lake/in""",
}


class ShortHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        text = SHORT_HELP[parser.prog.split()[-1]]
        print(f"{parser.format_usage()}\n{text}\n\n{parser.prog} --help-all lists every flag.")
        parser.exit()
