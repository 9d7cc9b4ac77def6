"""The colours that all figures share: for the method, its baseline, the truth, and what only guides the eye."""

BLUE, ORANGE, INK, GREY = "#1f6feb", "#d9822b", "#30343b", "#8b929b"
