"""The colours that all figures share: for the method, its baseline, the truth, and what only guides the eye."""

BLUE = "#1f6feb"
ORANGE = "#d9822b"
INK = "#30343b"
GREY = "#8b929b"
