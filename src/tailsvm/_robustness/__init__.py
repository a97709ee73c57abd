"""How a fit answers to its data: derivatives, refits, bounds and bands.

In the solver's terms the fit is f = Σ α_i k(x_i, ·), with α_i = cost_i · u_i and cost_i = p_i / 2λ.
Under (1 − ε)P + εQ its derivative at ε = 0+ is

    v + Σ_J s_j k(x_j, ·) + ḃ,    v = −f + Σ_Q q_k u_k k(x_k, ·) / 2λ,

where s and ḃ solve the solvers' Newton system over the rows J that have curvature or sit on a kink.
`influence.Influence` and `theorems.guarantees` are the ways in.
"""
