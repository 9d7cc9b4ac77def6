"""The one reader of CSV, TSV, Parquet and workbook files. `lcx.data.table` makes time series of what it reads."""
