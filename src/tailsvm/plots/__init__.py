"""Plots. A single plot draws on the `ax` that it is given, or on a new figure, and returns it."""

from tailsvm.plots._annual import plot_exceedance_curve, plot_tower
from tailsvm.plots._curves import plot_curves
from tailsvm.plots._distributions import plot_layer_prices, plot_pit, plot_quantile_fan
from tailsvm.plots._relativities import plot_relativities
from tailsvm.plots._robustness import (
    plot_bias,
    plot_confidence_band,
    plot_influence_surface,
    plot_influential_rows,
)
from tailsvm.plots._search import plot_validation_surface
from tailsvm.plots._tails import (
    plot_excess_distribution,
    plot_gpd_diagnostics,
    plot_tail,
    plot_tail_qq,
    plot_tail_residuals,
)
from tailsvm.plots._tariffs import plot_interaction, plot_lift
from tailsvm.plots._thresholds import plot_mean_excess, plot_shape_by_threshold

__all__ = [
    "plot_bias",
    "plot_confidence_band",
    "plot_curves",
    "plot_exceedance_curve",
    "plot_excess_distribution",
    "plot_gpd_diagnostics",
    "plot_influence_surface",
    "plot_influential_rows",
    "plot_interaction",
    "plot_layer_prices",
    "plot_lift",
    "plot_mean_excess",
    "plot_pit",
    "plot_quantile_fan",
    "plot_relativities",
    "plot_shape_by_threshold",
    "plot_tail",
    "plot_tail_qq",
    "plot_tail_residuals",
    "plot_tower",
    "plot_validation_surface",
]
