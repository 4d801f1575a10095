"""The teacher: a Bayesian model of hero strengths, synergies and counters, which builds on earlier models.

`fitting.fit_posterior` gives its `Posterior`. For each patch, `retention` judges how much of the histories still holds,
and `shrinkage` fits the terms around that. `practice` makes up line-ups for a student, and `handover` gives the
student's saved model what the advisor and later teachers need.
"""
