"""Fixed settings give the fits that the first release gave."""

import json

import numpy as np
import pytest
from release.calls import CALLS, RECORDED

FIGURES = json.loads(RECORDED.read_text())
# These follow from the data by a formula, or by a fit to 1e-9, so no solver's path moves them.
SETTINGS = ("lam_", "width_", "epsilon_", "support", "holds", "converged")


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_a_call_gives_what_it_gave(name, monkeypatch):
    # Some calls leave a setting automatic, and that release took no repeat for a copy.
    for module in ("_preparation.copies", "_robustness.curve"):
        monkeypatch.setattr(f"tailsvm.{module}.copies_of", lambda X, y, counts: 1.0)
    found = CALLS[name]()
    assert FIGURES[name].keys() <= found.keys()
    for key, recorded in FIGURES[name].items():
        expected = np.asarray(recorded, float)
        if key == "gap":  # Small fits aim at 1e-10, and the long ones here at 1e-8.
            assert found[key] <= max(2 * expected, 1e-8)
            continue
        # Two fits within a gap g of the minimum differ by up to 2√(g / λ).
        share = 1e-5 if key in SETTINGS else 2e-3 if name.startswith("long") else 3e-4
        size = np.abs(expected[np.isfinite(expected)]).max(initial=1e-6)
        assert np.shape(found[key]) == expected.shape, key
        np.testing.assert_allclose(found[key], expected, rtol=0, atol=share * size, err_msg=key)
