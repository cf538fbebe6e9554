"""mgcv's point fits, which need `Rscript` on the path."""

import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd


def gam(tables, formula, family, repeats=1):
    """Return the seconds and the linear predictor for each table."""
    with tempfile.TemporaryDirectory() as folder:
        joined = pd.concat([table.assign(table=j) for j, table in enumerate(tables)])
        joined.to_csv(path := f"{folder}/tables.csv", index=False)
        command = [
            "Rscript",
            Path(__file__).with_name("gam.R"),
            path,
            formula,
            family,
            str(repeats),
        ]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]
