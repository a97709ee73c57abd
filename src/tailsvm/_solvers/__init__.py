"""Arrays in; an expansion, its multipliers and a certificate out.

Every engine minimises  Σ p_i L(y_i, f(x_i) + b + offset_i) + λ‖f‖².  Inside, that is divided by 2λ:

    Σ cost_i L(y_i, t_i + offset_i) + ½‖f‖²,    cost_i = p_i / 2λ,    t_i = f(x_i) + b.

Row i has a multiplier u_i and a coefficient α_i = cost_i · u_i. For any feasible u (Σα = 0 if
there is an intercept) and g = Σ α_i k(x_i, ·), the distance to the minimum is at most

    gap = loss gap + ½‖f − g‖²,

where the loss gap sums cost_i times each row's slack in the Fenchel-Young inequality.
`driver.Driver` is the way in, and `workspace.Workspace` is the driver for rows in this process.
"""
