# What all time-series sources share. docs/tables.md explains the options from time_column on.
split: [0.7, 0.1, 0.2]
season: null
eval_stride: 1
columns_as_series: false

time_column: null
id_column: null
targets: null
sheet: null
encoding: utf-8-sig
decimal: null
dayfirst: null
timezone: null
frequency: null
duplicates: error
missing: error
