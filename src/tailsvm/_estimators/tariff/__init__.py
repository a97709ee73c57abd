"""The steps of `KernelTweedieRegressor` that come before and after the shared solve."""
