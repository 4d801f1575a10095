"""Inputs: the columns that a model sees besides the heroes and the rank.

`encoding` turns a column into a tensor, and says how much of it a board shows. A network that names an input in its
`forward` gets that tensor. Every other input acts through one `term`, which is added to the network's logit, and
which `fitting` fits before the network trains.
"""
