"""Forecasting rows of attention, which trains the network of `memory=attention_predictor`."""
