"""The additive model, on which tariffs, scorecards, distributions and the search all stand.

A term is a function of one column or of a few, held as a table over their cells (`axes`, `kernel`).
A row meets one cell of each table, so the features Z act by look-ups (`design`), in time linear in
the rows. `learning` adds terms and sets their prior variances by the evidence, `engine` solves and
certifies for given ones, and `posterior` gives the error. The result is an `AdditiveFunction`.
"""
