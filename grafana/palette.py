"""Okabe and Ito's colours, which stay apart under the common kinds of colour blindness."""

BLUE = "#0072B2"
SKY = "#56B4E9"
GREEN = "#009E73"
ORANGE = "#E69F00"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
# Replaces the palette's black, which Grafana's dark theme would hide.
GREY = "#999999"

# Colours by a regular expression on the series' name, so that a series looks the same in every panel.
STATES = {"pending": GREY, "running": SKY, "succeeded": BLUE, "lost": VERMILION}
POLICIES = {
    "isolated.*": GREY,
    "sequential.*": ORANGE,
    "fixed.*": SKY,
    "unbounded.*": VERMILION,
    "adaptive.*": GREEN,
    "agent.*": PURPLE,
}
