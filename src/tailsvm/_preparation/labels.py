"""A classifier's labels as class numbers, and the factors on the weights of its classes."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.losses._base import positive


def distinct_labels(y: Array) -> Array:
    try:
        labels = np.unique(y)
    except TypeError:
        raise InputError("y mixes labels of different types; make them all of one.") from None
    if y.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError("y holds infinity; every row needs a label.")
    if y.dtype.kind == "f" and len(labels) > 2 and type_of_target(labels[:20]) == "continuous":
        raise InputError("Unknown label type: continuous. To predict a number, use RobustSVR.")
    return labels


def class_numbers(y: Array, classes: Array) -> Array:
    """Each label's position in `classes`."""
    labels, inverse = np.unique(y, return_inverse=True)
    known = {label: number for number, label in enumerate(classes.tolist())}
    for label in labels.tolist():
        if label not in known:
            raise InputError(f"y holds the class {label!r}, which was not seen in training.")
    return np.array([known[label] for label in labels.tolist()])[inverse]


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """The factor for each class, whose rows have these total weights."""
    if isinstance(class_weight, str):
        return totals.mean() / np.where(totals > 0, totals, 1)
    given, labels = class_weight or {}, classes.tolist()
    unknown = [label for label in given if label not in labels]
    if unknown and any(label not in given for label in labels):
        raise InputError(f"class_weight names {unknown}, but the classes are {labels}.")
    return np.array(
        [positive(f"class_weight[{c!r}]", given.get(c, 1.0), allow_zero=True) for c in labels]
    )


def check_classes(classes: Array, totals: Array) -> None:
    """Refuse to train on fewer than two classes, or on one without weight."""
    labels = classes.tolist()
    if len(labels) < 2:
        raise InputError(f"y has only one class, {labels[0]!r}; a classifier needs two.")
    if not np.all(totals > 0):
        label = labels[np.argmin(totals)]
        raise InputError(f"All rows of class {label!r} have weight zero; leave them out.")
