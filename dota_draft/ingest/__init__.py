"""Files and frames to matches. `intake.ingest` is the way in, and a match passes these modules in turn:

formats/     bytes become tables of cells that nothing has interpreted yet (`tables` has the types)
fields/      which column holds which field, and what its cells mean (`headers` and `values` have the words)
assembling   whole tables are appended, and partial ones joined by match id (`joining`)
parsing      a piece of a table becomes typed rows, which `gathering` collects, and `rejects` lists the others
freeze       `repeats` are merged, the `cohort` is chosen, and the snapshot is written and described

`sheets` reads a table of boards for `predict` by the same route.
"""
