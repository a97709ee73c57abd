"""What a tariff and a scorecard share: the fit, and the ways to read it."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.protocol import spec_of
from tailsvm._estimators.tariff import export, intervals, tables, trends
from tailsvm._estimators.tariff.controls import with_controls
from tailsvm._estimators.tariff.fitting import fit_locally
from tailsvm._estimators.tariff.policies import PolicyData, power_of
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._preparation.table import is_frame
from tailsvm._rating.table import RatingTable
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import is_distributed, without_remote_rows
from tailsvm._runtime.threads import serial_blas


class TariffModel(KernelMachine):
    """A base times a relativity for each column and for some interactions."""

    __metadata_request__fit: ClassVar = {"groups": True}

    def _fit(self, data: PolicyData) -> None:
        spec, began, fit = spec_of(self), time.monotonic(), fit_locally
        own = Settings.of(self, without_remote_rows(data.X))
        if is_distributed(*data) and data.y is not None:
            from tailsvm._estimators.tariff.cluster import fit_on_cluster as fit
        with serial_blas():
            fitted = fit(spec, own, data, self._fitted if spec.warm_start else None, began)
        tariff = replace(fitted.tariff, has_exposure=data.exposure is not None)
        self.__tailsvm_adopt__(replace(fitted, tariff=tariff))

    def _encoded(self, X: Any) -> Array:
        fitted = self._model
        encoded, remarks = fitted.encode(self._with_controls(X), self.missing, type(self).__name__)
        for remark in remarks:
            if remark.column not in self.controls_:
                warnings.warn(remark, stacklevel=4)
        return encoded

    def _with_controls(self, X: Any) -> Any:
        """X with some value in each control, which no price needs or depends on."""
        fitted = self._model
        controls = [at for at, role in fitted.tariff.roles.items() if role.is_control]
        is_filled = not controls or (fitted.reader is not None and is_frame(X))
        return X if is_filled else with_controls(X, fitted.units.encoder, controls)

    def _log_limits(self, encoded: Array, t: Array, confidence: float) -> Array:
        """Two columns, around the values t at encoded rows."""
        with serial_blas():
            down, up = intervals.row_reach(self._model, encoded, confidence)
        return np.column_stack([t - down, t + up])

    def relativities(
        self, column: str | int, at: ArrayLike | None = None, confidence: float = 0.95
    ) -> dict[str, Array]:
        """Tabulate the factor by which a column multiplies the rate, or the odds.

        A relativity of 1 is the column's `base`, or else its geometric mean over the exposure.

        Parameters
        ----------
        column : str or int
            Its name, or its position.
        at : array-like, optional
            The values wanted. By default, all those of training, or about 100 if a number had
            more than 1,000. An ordered category keeps its order. A missing value comes last,
            as None, NaN or NaT.
        confidence : float, default=0.95

        Returns
        -------
        dict of arrays
            "value", "relativity", "lower" and "upper"; and the training totals "exposure",
            "observed" and "expected", where a number counts for the nearest default value.
            With fewer than `min_rows`, "observed" is NaN, or is shared with neighbouring numbers.
        """
        return tables.relativities(self._model, column, at, confidence)

    def contributions(self, X: Any) -> dict[str | int, Array]:
        """Split each row's rate, or its odds, into factors.

        Parameters
        ----------
        X : array or frame with the columns of training

        Returns
        -------
        dict of arrays of shape (n_rows,)
            "base", which includes any loading; each column's relativity; and "interactions".
        """
        return tables.contributions(self._model, self._encoded(X), settings.resources(self))

    def rating_table(
        self, tolerance: float = 0.005, at: Mapping[str | int, Any] | None = None
    ) -> RatingTable:
        """Make the table of bands and relativities that can be filed and deployed.

        Parameters
        ----------
        tolerance : float, default=0.005
            The share by which a training row's price may differ from the model's. Banded columns
            are exact.
        at : dict, optional
            Values at which columns are folded into the base, such as ``{"year": 2027}``.

        Returns
        -------
        RatingTable
        """
        return export.rating_table(self._model, tolerance, at, power_of(spec_of(self)))

    @property
    def importances_(self) -> dict[str | int, float]:
        """Each factor's share in the summed variances of the factors' logarithms."""
        variances = tables.variances(self._model)
        whole = sum(variances.values()) or 1.0
        return {name: variance / whole for name, variance in variances.items()}

    @property
    def interactions_(self) -> list[tuple[tuple[str | int, ...], float]]:
        """The sets of columns that interact, each with its importance, the strongest first."""
        names, joint = self._model.units.encoder.names, self._model.tariff.effects.joint
        whole = (sum(tables.variances(self._model).values()) if joint else 0.0) or 1.0
        ranked = sorted(joint, key=lambda columns: -joint[columns])
        return [(tuple(names[at] for at in each), joint[each] / whole) for each in ranked]

    @property
    def trends_(self) -> dict[str | int, dict[str, float]]:
        """For each column of dates or years, the "rate" a year with its 95% "lower" and "upper"."""
        return trends.trends(self._model)

    @property
    def heterogeneity_(self) -> float:
        """The variance of a policyholder's own factor, which no column explains; 0 if unclear."""
        return self._model.tariff.heterogeneity

    @property
    def controls_(self) -> list[str | int]:
        """The columns that were fitted and then averaged out."""
        fitted = self._model
        return [
            fitted.units.encoder.columns[at].name
            for at, r in fitted.tariff.roles.items()
            if r.is_control
        ]
