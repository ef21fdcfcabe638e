"""Start any learner from a least-squares fit."""

import numpy as np

from online_lr.learners.bank import Bank, Recipe
from online_lr.learners.estimates import triangle
from online_lr.learners.state import FIRST_MOVES

FIRST_SOLVE = 100
"""sgd's regression on changes starts from nothing, and needs some records before it is solved."""


def convert(fit: Bank, recipe: Recipe) -> Bank:
    """A bank of another recipe that has the θ, scores and experience of the `rls` bank `fit`."""
    bank, keys, d = Bank(recipe, fit.width), fit.keys, fit.width
    bank.reserve(keys)
    models, columns = bank.models[:keys], bank.columns
    quantile = models["quantile"].copy()
    models[:], bank.tickets = fit.models[:keys], fit.tickets
    for name, values in fit.columns.items():
        columns[name][:] = values
    models["quantile"] = quantile
    theta = fit.estimates()
    if bank.learner == "rls":
        bank.matrices[:keys] = fit.matrices[:keys]
    elif bank.learner == "lms":
        columns["theta"][:] = np.c_[theta.coefficients, theta.intercept]
    elif bank.learner == "sgd":
        members = bank.members[:keys]
        members["centre"] = columns["mean"][:, :, None]
        members["slope"][:, :d] = theta.coefficients[:, :, None]
        models["blend_variance"] = models["variance"]
        variances = columns["spread"] / np.maximum(models["weight"], 1)[:, None]
        members["scale"] = variances[:, :, None]
        columns["moves"][:] = FIRST_MOVES  # The fit's scales are a first guess at each member's.
        if bank.matrices.size:
            r = triangle(fit.matrices[:keys, 0])
            products = (r[:, :, :d] * columns["pivot"][:, :d, None]).transpose(0, 2, 1) @ r
            bank.matrices[:keys, 0, :, : d + 1] = products
        models["until_solve"] = FIRST_SOLVE
    return bank
