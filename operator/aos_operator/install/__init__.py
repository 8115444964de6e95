"""Implements `aosctl install`, which builds the images and installs the chart on any cluster."""
