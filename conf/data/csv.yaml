defaults: [_series, _self_]

_target_: lcx.tasks.ltsf.data.UserTable
_about_:
  summary: Your own table (CSV, TSV, Parquet or xlsx), wide or long
  offers: [time_series]

path: ???  # the file that holds your table
