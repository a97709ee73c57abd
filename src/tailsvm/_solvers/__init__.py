"""Arrays in; an expansion, its multipliers and a certificate out.

Every engine minimises  Σ p_i L(y_i, f(x_i) + b) + λ‖f‖².  Inside, that is divided by 2λ:

    Σ cost_i L(y_i, t_i) + ½‖f‖²,    cost_i = p_i / 2λ,    t_i = f(x_i) + b.

Row i has a multiplier u_i and a coefficient α_i = cost_i · u_i. For any feasible u (Σα = 0 if
there is an intercept) and g = Σ α_i k(x_i, ·), the distance to the minimum is at most

    gap = Σ cost_i · bracket_i + ½‖f − g‖²,

where a bracket, never negative, is the row's slack in the Fenchel-Young inequality.
`workspace.Workspace` is the way in.
"""
