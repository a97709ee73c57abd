"""Fits with the additive kernel, in time linear in the rows.

The kernel has finitely many features, Z. A row meets one cell of each part's table, so Z v and Zᵀu
cost one look-up for each part (`design`). Newton's steps come from conjugate gradients (`hessian`).
`engine` solves for a given kernel and certifies; `learning` chooses the parts and their weights.
"""
