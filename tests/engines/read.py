"""Reads an export with a query engine, and prints its column types and then its rows as JSON lines.

    python3 tests/engines/read.py duckdb|spark OUT [CONDITION]

Binary values are printed in hex, and the timestamp in milliseconds.
"""

import json
import sys
from typing import Any

Table = tuple[dict[str, str], list[dict[str, Any]]]


def with_duckdb(out: str, condition: str) -> Table:
    import duckdb

    records = duckdb.read_parquet(f"{out}/**/*.parquet", hive_partitioning=True)
    types = dict(zip(records.columns, map(str, records.types), strict=True))
    rows = records.filter(condition).select(
        '* replace (epoch_ms("timestamp") as "timestamp")'
    )
    return types, [dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]


def with_spark(out: str, condition: str) -> Table:
    from pyspark.sql import SparkSession, functions

    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    records = spark.read.parquet(out)
    rows = records.where(condition).withColumn(
        "timestamp", functions.unix_millis("timestamp")
    )
    return dict(records.dtypes), [row.asDict(recursive=True) for row in rows.collect()]


def main(engine: str, out: str, condition: str = "true") -> None:
    types, rows = {"duckdb": with_duckdb, "spark": with_spark}[engine](out, condition)
    rows.sort(key=lambda row: (row["topic"], row["partition"], row["offset"]))
    for line in (types, *rows):
        print(json.dumps(line, default=lambda binary: binary.hex()))


if __name__ == "__main__":
    main(*sys.argv[1:])
