"""Choosing hyperparameters by the shifted loss on held-out rows.

A strategy proposes `Trial`s: settings that share one kernel matrix, with a path of penalties.
The `Validator` runs each on each fold, as a task that can travel to another process or machine.
"""
