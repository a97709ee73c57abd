"""The linear kernel on wide or sparse rows, where f(x) = ⟨w, x⟩ is held by its weights w.

A product with the kernel matrix then costs two passes over the rows. A box loss is solved by dual
coordinate descent; a smooth one, or one on which that proves slow, by Newton's method on w.
"""
