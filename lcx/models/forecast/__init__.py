"""Forecasters: [batch, lookback, channels] in, [batch, horizon, channels] out."""
