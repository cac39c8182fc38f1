"""Print NannyML's accuracy by month of a log. `audit_log.py` runs this in a Python that has NannyML.

It gets its fastest setting: Arrow reads only the three columns that it needs, classes become small integers,
and only the first 10,000 rows are the reference.
"""

import json
import os
import sys

import pandas as pd
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

COLUMNS = ["time", "label", "predicted"]


def main(file: str) -> None:
    os.environ["NML_DISABLE_USAGE_LOGGING"] = os.environ["NML_DISABLE_USER_ANALYTICS"] = "1"
    import nannyml

    if file.endswith(".parquet"):
        table = pyarrow.parquet.read_table(file, columns=COLUMNS)
    else:
        options = pyarrow.csv.ConvertOptions(include_columns=COLUMNS, strings_can_be_null=True)
        table = pyarrow.csv.read_csv(file, convert_options=options)
    table = table.drop_null()
    classes = pc.unique(table["label"])
    log = pd.DataFrame({name: pc.index_in(table[name], classes).to_numpy() for name in COLUMNS[1:]})
    log["time"] = table["time"].to_numpy()
    calculator = nannyml.PerformanceCalculator(
        metrics=["accuracy"],
        y_true="label",
        y_pred="predicted",
        y_pred_proba={number: f"p{number}" for number in range(len(classes))},  # Demanded, but never read.
        timestamp_column_name="time",
        problem_type="classification_multiclass",
        chunk_period="M",
    )
    result = calculator.fit(log[:10_000]).calculate(log).filter(period="analysis").to_df()
    print(json.dumps({"periods": [{"plain_accuracy": each} for each in result["accuracy", "value"]]}))


if __name__ == "__main__":
    main(sys.argv[1])
