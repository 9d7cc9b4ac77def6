"""Language modelling: train on short sequences, and test on long ones."""
