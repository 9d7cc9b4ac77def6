"""Comparison of runs: gather them, group their seeds, judge the differences, and write the result out."""
