# What all time-series sources share. docs/guides/forecasting.md explains the first group, and docs/reference/tables.md the second.
split: auto  # three fractions, three row counts, or the dates on which validation and the test begin; auto is 70/10/20%
test_windows: null  # if set, the test is this many horizons at the end of each series, with one forecast each
season: null  # time steps in the data's cycle; null infers it
calendar: true  # whether models get calendar features, such as the time of day and the weekday
holidays: null  # a country or region whose holidays become a covariate, such as US or DE-BY
eval_stride: auto  # time steps between scored windows; auto scores all, or thins a large split to `eval_windows`
eval_windows: 50000  # in a large split, eval_stride=auto scores about this many windows times columns
columns_as_series: false  # whether each column is a separate series, instead of a channel of one sample
short_series: true  # whether to keep series with less than a lookback of history, or a horizon of rows in a split
non_negative: true  # whether forecasts stay at 0 or above for a series that has never been negative
mase_history: all  # the rows that give MASE its divisor: all rows before the forecast, or the training rows
saved_forecasts: 500000  # the most test values that tables/predictions.csv holds, unless `test_windows` is set

time_column: null  # the column of timestamps, or their parts as in year+month+day; null finds it
numbered: null  # whether the time column holds step numbers instead of dates; null infers it
id_column: null  # the column or columns that name each row's series; null searches for them, and [] does not
targets: null  # the columns to forecast; null takes every numeric column that has no other role
known: null  # covariate columns that are known in advance, such as a planned price
observed: null  # covariate columns that are known only up to the present
static: null  # covariate columns that are constant within a series
sheet: null  # the sheet of an Excel workbook to read; null finds the one that holds a table
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
decimal: null  # the decimal mark: point or comma; null infers it
dayfirst: null  # whether 01/02/2024 means 1 February; null infers it
timezone: null  # the time zone of the timestamps, such as Europe/Berlin
frequency: null  # the spacing of the rows as a pandas alias, such as 15min or B; null infers it
resample: null  # if set, rows are aggregated to this period, a pandas alias such as D or W
aggregate: mean  # how `resample` combines target values: mean, sum, median, min, max, first or last
duplicates: error  # what to do with repeated timestamps: error, first, last, mean or sum
missing: error  # what to do with missing target values: error, mask (leave out), fill (repeat the last) or zero
